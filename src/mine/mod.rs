//! Finds changes, and the edges between them, in git history.

use crate::pipeline::operator::Registry;

pub fn register(_registry: &mut Registry) {}
