//! Verdicts and task statements, from rules and from models.

use crate::pipeline::operator::Registry;

pub fn register(_registry: &mut Registry) {}
