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

pub use self::github::check_token as check_github_token;
use crate::engine::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Reads merged pull requests from GitHub, and the links between them.
    registry.source("pull_requests", pull_requests::build);
    // Reads the Trac tickets that changes close, and the links between them.
    registry.source("tickets", tickets::build);
    // Reads security advisories, and finds the changes that fix them.
    registry.source("advisories", advisories::build);
    // Reads the discussion around a chain's two changes.
    registry.source("threads", threads::build_threads);
    // Reads what a change was asked to do, as that stood when it landed.
    registry.source("reports", threads::build_reports);
}
