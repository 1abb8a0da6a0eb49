//! Reads what git does not hold: GitHub, Trac and advisories.

use crate::pipeline::operator::Registry;

pub fn register(_registry: &mut Registry) {}
