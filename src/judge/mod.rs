//! Verdicts and task statements, from rules and from models.

mod clean;

use crate::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    registry.operator("clean_text", clean::operator);
}
