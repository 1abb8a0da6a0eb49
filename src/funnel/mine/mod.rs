//! Finds changes, and the edges between them, in git history.
//!
//! [`trace`] reads each commit once and keeps what it learns in a cache, as facts that depend only
//! on the commit and its ancestors. All that depends on the tip ([`changes`], [`edges`]) is derived
//! from those facts, so a force push needs no special case.

mod cache;
mod changes;
pub mod demo;
pub mod earlier;
mod edges;
#[cfg(test)]
mod fuzz;
mod history;
mod landing;
mod message;
#[cfg(test)]
mod random_history;
mod ranking;
pub mod references;
pub mod repositories;
mod rewritten;
mod rows;
mod trace;

pub use self::trace::is_code;

use crate::engine::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Lists the chains that have had their turn, so that no later run loses them.
    registry.source("earlier_chains", earlier::source);
    // Clones or fetches the repositories of `params.repos` and those that the store holds.
    registry.source("repositories", repositories::build);
    // Reads git history into `changes` and `history_edges`.
    registry.source("history", history::build);
}
