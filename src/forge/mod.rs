//! Reads what git does not hold: GitHub, Trac and advisories.
//!
//! Each source builds its table from an archive of replies in the store, and first brings that
//! archive up to date if its service is on. So what one run fetched serves every later one.

mod advisories;
mod archive;
mod discussion;
mod github;
mod links;
mod pull_requests;
mod service;
mod threads;
mod tickets;
mod trac;

pub use self::threads::thread_columns;
use crate::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    registry.source("pull_requests", pull_requests::build);
    registry.source("tickets", tickets::build);
    registry.source("advisories", advisories::build);
    registry.source("threads", threads::build_threads);
    registry.source("reports", threads::build_reports);
}
