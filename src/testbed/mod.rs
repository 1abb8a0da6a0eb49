//! Runs one state of a chain: its tree, environment, sandbox and test runner.

pub mod tree;

use crate::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    tree::register(registry);
}
