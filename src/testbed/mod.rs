//! Runs one state of a chain: its tree, environment, sandbox and test runner.

use crate::pipeline::operator::Registry;

pub fn register(_registry: &mut Registry) {}
