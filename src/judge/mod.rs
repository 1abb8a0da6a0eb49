//! Verdicts and task statements, from rules and from models.
//!
//! The operator `judge` fills a [`rubric`] with a row, sends it to an [`endpoint`] or a [`batch`]
//! file, keeps the raw [`reply`] and reads an [`answer`] from it. Which rows are asked about, and
//! what their verdicts lead to, is SQL. The other operators here need no model.

mod answer;
mod batch;
mod budget;
mod clean;
mod diffs;
mod endpoint;
mod fit;
#[cfg(test)]
mod fuzz;
mod leaks;
mod operator;
mod ports;
mod reply;
mod rubric;
mod supplied;

use crate::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    registry.operator("judge", operator::operator);
    registry.operator("clean_text", clean::operator);
    registry.operator("scan_leaks", leaks::operator);
    registry.operator("port_excerpts", ports::excerpts_operator);
    registry.operator("apply_edits", ports::edits_operator);
    registry.source("diffs", diffs::source);
    registry.source("corrections", supplied::corrections);
    registry.source("supplied_patches", supplied::patches);
}
