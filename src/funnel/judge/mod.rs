//! Verdicts and task statements, from rules and from models.
//!
//! The operator `judge` fills a [`rubric`] with a row, sends it to an [`endpoint`] or a [`batch`]
//! file, keeps the raw [`reply`] and reads an [`answer`] from it. Which rows are asked about, and
//! what their verdicts lead to, is SQL. The other operators here need no model.

mod answer;
mod batch;
mod budget;
mod clean;
mod connection;
mod corrections;
mod diffs;
mod endpoint;
mod fit;
#[cfg(test)]
mod fuzz;
mod leaks;
mod models;
mod operator;
mod ports;
mod question;
mod redact;
mod refusal;
mod reply;
mod reply_limit;
mod rubric;
pub mod spend;
pub mod supplied;

pub use self::connection::Connection;
pub use self::models::Models;
use crate::engine::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Fills a rubric with the row and asks a model.
    registry.operator("judge", operator::operator);
    // Turns a change's own title and body into a task statement, without a model.
    registry.operator("clean_text", clean::operator);
    // Finds what a statement says that only the later fix brought.
    registry.operator("scan_leaks", leaks::operator);
    // Deletes from a statement the sentences that hold given passages.
    registry.operator("redact", redact::operator);
    // Gives the code that a model reads in order to port a fix.
    registry.operator("port_excerpts", ports::excerpts_operator);
    // Turns a model's edits into a patch.
    registry.operator("apply_edits", ports::edits_operator);
    // Gives changes as a judge reads them, with wide context.
    registry.source("diffs", diffs::source);
    // Reads a reviewer's verdicts and edits from `params.corrections`.
    registry.source("corrections", supplied::corrections);
    // Reads ported fixes from `params.ports`.
    registry.source("supplied_patches", supplied::patches);
}
