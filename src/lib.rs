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
//!
//! The benchmark registers its sources and operators with it:
//!
//! - `mine` and `forge` find chains, in git history and in GitHub, Trac and advisories.
//! - `judge` gives verdicts and writes task statements.
//! - `testbed` runs one state of a chain in a sandbox.
//! - `image` builds container images of a state's environment.
//! - `eval` runs and grades agents.
//! - `publish` exports, imports and reports.
//!
//! `cli` parses arguments and prints.

mod cache;
mod cli;
mod csv_file;
mod demo;
mod error;
mod eval;
mod forge;
#[cfg(feature = "polars")]
mod frames;
#[cfg(test)]
mod fuzz;
mod http;
mod image;
mod judge;
mod layout;
mod mine;
mod pipeline;
mod publish;
mod sql;
mod store;
mod table;
mod testbed;
mod text;

pub use cli::main;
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
        eval::register,
        publish::register,
    ] {
        register(&mut registry);
    }
    registry
}
