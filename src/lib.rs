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
//! Data flows one way, through releases that never change:
//!
//! ```text
//! history ─ funnel ─┬─ release ─┬─ eval ─ scores, report
//!           import ─┘           └─ export, publish, images
//! ```
//!
//! A module uses only those below it:
//!
//! - `cli` parses arguments and prints. The others log through `tracing`.
//! - `export` writes datasets, Harbor tasks, images and the report.
//! - `release` audits and freezes instances, and imports other people's.
//! - `grade` runs agents and grades patches, here and inside exported tasks.
//! - `funnel` finds chains (`mine`, `forge`), judges them, validates them and checks that they are `fair`.
//! - `languages` has a folder for each language: its tests, installs, runners and grammar.
//! - `sandbox` confines a command.
//! - `git` has clones, trees, diffs and patches.
//! - `model` has the plain types that the rest share.
//! - `engine` has pipelines, the store and SQL.

mod cli;
mod engine;
mod export;
#[cfg(feature = "polars")]
mod frames;
mod funnel;
mod git;
mod grade;
mod languages;
mod model;
mod release;
mod sandbox;

pub use cli::main;
#[cfg(feature = "polars")]
pub use {frames::scan, polars};
