//! Runs agents and grades their patches.

use crate::pipeline::operator::Registry;

pub fn register(_registry: &mut Registry) {}
