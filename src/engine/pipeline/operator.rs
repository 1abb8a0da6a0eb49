//! What a stage can be besides a query: a [`Source`] of tables or an [`Operator`] on rows.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub use super::waiting::Rows;
use crate::engine::error::problem;
use crate::engine::project::Project;
use crate::engine::store::Snapshot;
use crate::engine::table::column::Field;
use crate::engine::table::{Row, Table};

/// Where and how work runs. None of it may change a result, so none of it enters a key.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Context {
    /// The store's directory, for what must be kept beside the tables (`logs/`, raw replies).
    pub store_dir: PathBuf,
    /// For what can be rebuilt, shared between stores: clones, environments, indexes.
    pub cache_dir: PathBuf,
    pub jobs: usize,
    /// How operators confine what they run. The engine only passes it on.
    pub isolation: Value,
}

/// What became of one row. A failure is an `Err` instead: it is retried, and never an answer.
#[derive(Debug, Serialize, Deserialize)]
pub enum Outcome {
    Done(Row),
    /// A final answer too, with a short `snake_case` reason and any columns that explain it.
    Rejected {
        reason: String,
        row: Row,
    },
    /// No answer yet (a batch file is out, a budget is spent). It is asked for again next run.
    Pending(String),
}

impl Outcome {
    pub fn done(output: &impl Serialize) -> Result<Self> {
        Ok(Self::Done(serde_json::from_value(serde_json::to_value(output)?)?))
    }

    pub fn rejected(reason: impl Into<String>, output: &impl Serialize) -> Result<Self> {
        let row = serde_json::from_value(serde_json::to_value(output)?)?;
        Ok(Self::Rejected { reason: reason.into(), row })
    }
}

/// Work that SQL cannot do, one row at a time.
///
/// A result is remembered under the operator's name, its [`fingerprint`](Self::fingerprint) and
/// the row's values, so stages that use the same operator share results. The stage's table has
/// one row per input row: the stage's `carry` columns (the pipeline's `key` by default), which
/// the operator never sees, then [`output`](Self::output), `status` (`done`, `rejected`, `failed`
/// or `pending`) and `reason`.
pub trait Operator: Send + Sync {
    /// All that decides a result besides the row: a version, and settings such as a prompt.
    fn fingerprint(&self) -> String;

    /// Columns that the input query must select.
    fn required(&self) -> Vec<String>;

    /// Input columns that say where or how to work, such as a clone's path. They stay out of the key.
    fn unkeyed(&self) -> &[&str] {
        &[]
    }

    fn output(&self) -> Vec<Field>;

    /// Limits that decide a result only where they are reached, if they are not the usual ones. They
    /// are kept with each result, and stay out of its key.
    fn limits(&self) -> Option<Value> {
        None
    }

    /// Whether a `result` that was made under other [`limits`](Self::limits) would be the same now.
    fn holds(&self, _result: &Row, _made_under: Option<&Value>) -> bool {
        true
    }

    /// Whether `--retry-failed` works on a row again although it has this `result`.
    fn is_worth_retrying(&self, _result: &Row) -> bool {
        false
    }

    /// Called once before any of `rows`, the ones not yet remembered. An error stops the run.
    fn prepare(&self, _rows: &Rows, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// The columns that say what a row needs from the network; none if it needs nothing.
    fn fetched_columns(&self) -> &[&str] {
        &[]
    }

    /// Puts that into the cache before rows go to a cluster's nodes. Called for one row of each value.
    fn fetch(&self, _row: &Row, _context: &Context) -> Result<()> {
        Ok(())
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome>;

    /// Called once after the last row, if there was one.
    fn finish(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    /// How many rows may run at once.
    fn concurrency(&self, context: &Context) -> usize {
        context.jobs
    }

    /// How often a failing row is tried in one run.
    fn attempts(&self) -> usize {
        2
    }

    /// What `rows` would cost, for `plan`.
    fn estimate(&self, _rows: &Rows) -> Option<String> {
        None
    }
}

/// What a source is given.
pub struct SourceInput<'a> {
    /// The rows of the stage's `input` query, if it has one.
    pub rows: &'a [Row],
    /// The store as it is when the stage starts. Later stages' tables are as they were last left.
    pub snapshot: &'a Snapshot,
    pub stage: &'a str,
    /// Counts what could not be read. The tables are then unfinished, and the next run reads again.
    pub left_out: Cell<u64>,
    /// By place, what the tables do without and may never get. Each run asks [`Source::has_arrived`].
    pub awaited: RefCell<BTreeMap<String, Vec<String>>>,
}

impl SourceInput<'_> {
    /// The rows of the stage's own table, as the last run left it.
    pub fn previous<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        self.snapshot.rows(self.stage)
    }
}

/// Reads the world into whole tables.
pub trait Source: Send {
    /// The name and columns of each table. An empty name stands for the stage's own.
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)>;

    /// A version and settings, if the same input always gives the same tables; the stage is then
    /// skipped while neither changes. `None` reads on every run.
    fn fingerprint(&self) -> Option<String>;

    /// Columns that the input query must select.
    fn required(&self) -> Vec<String> {
        Vec::new()
    }

    /// One table for each of [`tables`](Self::tables), in that order.
    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>>;

    /// Whether `place` may now have any of the things that the last read `awaited` from it.
    fn has_arrived(&self, _place: &str, _awaited: &[String]) -> bool {
        false
    }

    /// Whether it only hands on what earlier runs stored, which is no work and no news. It then reads
    /// again before each wave.
    fn echoes_the_store(&self) -> bool {
        false
    }

    /// Whether `plan` may call [`read`](Self::read): it is quick, free and only fills caches.
    fn is_cheap(&self) -> bool {
        false
    }
}

/// What a source or operator is built from.
pub struct Settings<'a> {
    pub stage: &'a str,
    /// The stage's keys that the engine does not know. Read them with [`parse`](Self::parse).
    pub keys: &'a Row,
    /// The pipeline's `[params]`, with the command line's values.
    pub params: &'a Row,
    pub project: &'a Project,
}

impl Settings<'_> {
    /// Give `T` `#[serde(deny_unknown_fields)]`, so that a misspelt key is an error.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        T::deserialize(self.keys).map_err(|error| {
            problem(error.to_string(), "docs/reference/pipeline.md lists the keys of each stage")
        })
    }

    /// The stage's keys, with the pipeline's `[params]` standing in for those of `shared` that it lacks.
    pub fn parse_with_params<T: DeserializeOwned>(&self, shared: &[&str]) -> Result<T> {
        let mut keys = self.params.clone();
        keys.retain(|key, _| shared.contains(&key.as_str()));
        keys.extend(self.keys.clone());
        Settings { keys: &keys, ..*self }.parse()
    }

    /// One of the pipeline's `[params]`; its default if absent.
    pub fn param<T: DeserializeOwned + Default>(&self, name: &str) -> Result<T> {
        match self.params.get(name) {
            None | Some(Value::Null) => Ok(T::default()),
            Some(value) => T::deserialize(value).map_err(|error| {
                problem(
                    format!("params.{name}: {error}"),
                    "docs/reference/pipeline.md lists the parameters",
                )
            }),
        }
    }
}

/// For a source or operator that takes no keys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoKeys {}

pub(super) type Factory<T> = fn(&Settings) -> Result<Box<T>>;

/// The sources and operators that a pipeline can name.
///
/// docs/reference/pipeline.md is made from the comment above each call of [`source`](Self::source)
/// and [`operator`](Self::operator), and from those on the fields that keys are parsed into.
#[derive(Default)]
pub struct Registry {
    pub(super) sources: BTreeMap<&'static str, Factory<dyn Source>>,
    pub(super) operators: BTreeMap<&'static str, Factory<dyn Operator>>,
}

impl Registry {
    pub fn source(&mut self, name: &'static str, factory: Factory<dyn Source>) {
        self.sources.insert(name, factory);
    }

    pub fn operator(&mut self, name: &'static str, factory: Factory<dyn Operator>) {
        self.operators.insert(name, factory);
    }
}
