//! Datasets in and out: export, import, the Hub and the report.

use crate::pipeline::operator::Registry;

pub fn register(_registry: &mut Registry) {}
