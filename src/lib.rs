//! Foresight builds and runs the anticipation-gap benchmark. This crate is the `foresight` command;
//! its interface is the command line, the pipeline files and the Parquet tables. The `polars` feature
//! adds `scan`, which opens a table as a `LazyFrame`.
//!
//! # Architecture
//!
//! **SQL selects, operators work.** A pipeline is a TOML file of stages. Gates, reward sets, sampling
//! and scores are queries; Rust does only what SQL cannot, as *sources* that read the world and
//! *operators* that work on one row and whose results are remembered.
//!
//! The engine knows nothing of pull requests:
//!
//! - `pipeline` builds, orders, checks and runs stages.
//! - `store` keeps Parquet files, snapshots and each operator's memo.
//! - `sql` wraps DataFusion.
//! - `common` has what any module may use: errors, tables in memory, text, HTTP and the project's
//!   files. Its modules are named from the crate's root, as in `crate::error`.
//!
//! The benchmark registers its sources and operators with it:
//!
//! - `mine` and `forge` find chains, in git history and in GitHub, Trac and advisories.
//! - `judge` gives verdicts and writes task statements.
//! - `testbed` runs one state of a chain in a sandbox.
//! - `fair` asks the tests whether a task is fair: whose bug it is, and what a solution must know.
//! - `image` builds container images of a state's environment.
//! - `eval` runs and grades agents.
//! - `publish` exports, imports and reports.
//!
//! These share `layout`, which says what a path in a repository is, and `syntax`, which reads code.
//!
//! `cli` parses arguments and prints, `cache` keeps the cache within its limit, and `frames` is `scan`.

mod cache;
mod cli;
mod common;
mod eval;
mod fair;
mod forge;
#[cfg(feature = "polars")]
mod frames;
mod image;
mod judge;
mod layout;
mod mine;
mod pipeline;
mod publish;
mod sql;
mod store;
mod syntax;
mod testbed;

pub use cli::main;
#[cfg(test)]
use common::fuzz;
use common::{csv_file, error, http, project, table, text};
#[cfg(feature = "polars")]
pub use {frames::scan, polars};

/// Every source and operator that a pipeline can name.
fn registry() -> pipeline::operator::Registry {
    let mut registry = pipeline::operator::Registry::default();
    for register in [
        mine::register,
        forge::register,
        judge::register,
        testbed::register,
        fair::register,
        eval::register,
        publish::register,
    ] {
        register(&mut registry);
    }
    registry
}
