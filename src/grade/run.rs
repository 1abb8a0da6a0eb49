//! What a run asks for, and the pipeline that answers it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::agent::Agent;
use super::predictions::Patches;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Registry;
use crate::engine::pipeline::spec::Spec;
use crate::engine::pipeline::{self, Pipeline, RunOptions, StageReport};
use crate::engine::project::Project;
use crate::engine::sql::{Session, template};
use crate::engine::store::{Snapshot, Transaction};
use crate::engine::table::{Table, column};
use crate::sandbox::Isolation;

/// The owner of the tables that the commands, not the pipeline, maintain.
pub(super) const OWNER: &str = "eval-command";

/// What the agent is asked.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// PR1's task alone
    Anticipate,
    /// PR1's task, and the behaviour that PR1 missed
    Told,
    /// PR2's task alone
    Direct,
}

/// The commit that a patch is against.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Start {
    #[value(skip)]
    Pr1Base,
    #[value(alias = "pr2_base")]
    Pr2Base,
    #[value(alias = "pr1_head")]
    Pr1Head,
}

/// Where a run's patches come from.
pub enum Source {
    Gold,
    Empty,
    /// PR1 with PR2's fix carried back to it.
    Transplant,
    /// The same, with other names and messages wherever the statement leaves them open.
    Reworded,
    /// One file for each attempt.
    Files(Vec<Patches>),
    Agent {
        attempts: usize,
    },
}

impl Source {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Gold => "gold",
            Self::Empty => "empty",
            Self::Transplant => "transplant",
            Self::Reworded => "reworded",
            Self::Files(_) => "file",
            Self::Agent { .. } => "agent",
        }
    }

    pub fn attempts(&self) -> usize {
        match self {
            Self::Files(files) => files.len(),
            Self::Agent { attempts } => *attempts,
            _ => 1,
        }
    }

    fn patch(&self, instance_id: &str, attempt: usize) -> Option<&String> {
        let Self::Files(files) = self else { return None };
        files[attempt - 1].get(instance_id)
    }
}

/// For a result's `detail`, by instance and attempt.
pub type Notes = BTreeMap<(String, usize), String>;

pub struct Run {
    pub name: String,
    pub model: String,
    pub mode: Mode,
    pub start: Start,
    pub source: Source,
    pub instances: Vec<String>,
    pub notes: Notes,
}

impl Run {
    /// One that is only looked at, and never filed.
    pub(super) fn unnamed(
        mode: Mode,
        start: Start,
        source: Source,
        instances: Vec<String>,
    ) -> Self {
        let (name, model) = (String::new(), String::new());
        Self { name, model, mode, start, source, instances, notes: Notes::new() }
    }

    /// A run of known answers, whose model is named after them.
    pub(super) fn known(name: &str, start: Start, source: Source, instances: Vec<String>) -> Self {
        let mode = if start == Start::Pr1Base { Mode::Anticipate } else { Mode::Direct };
        let (name, model) = (name.to_owned(), source.name().to_owned());
        Self { name, model, mode, start, source, instances, notes: Notes::new() }
    }
}

/// What a solver of one instance is given: part of a row of `eval_tasks`.
#[derive(Deserialize)]
pub struct Task {
    pub instance_id: String,
    pub instance_hash: String,
    pub repo: String,
    pub statement: Option<String>,
    pub start_sha: Option<String>,
    clone_path: Option<PathBuf>,
    pub not_ready: Option<String>,
}

impl Task {
    pub fn require_ready(&self) -> Result<()> {
        let Some(why) = &self.not_ready else { return Ok(()) };
        let id = &self.instance_id;
        Err(problem(format!("{id} is not ready: {why}"), format!("see `foresight show {id}`")))
    }

    /// The clone, and the commit in it that the solver starts from.
    pub fn origin(&self) -> Result<(&Path, &str)> {
        let origin = self.clone_path.as_deref().zip(self.start_sha.as_deref());
        origin.with_context(|| format!("{} has no clone or no commit", self.instance_id))
    }
}

/// The `eval` pipeline, ready to run.
pub struct Grader {
    pipeline: Pipeline,
    pub options: RunOptions,
    pub(super) agent: Option<Agent>,
    pub(super) sets: Vec<String>,
    /// The release whose instances it grades, if one was named.
    pub release: Option<String>,
}

impl Grader {
    pub fn new(
        project: Project,
        registry: &Registry,
        options: RunOptions,
        agent: Option<Agent>,
        sets: &[String],
        snapshot: &Snapshot,
    ) -> Result<Self> {
        let mut spec = Spec::load(&project, "pipelines/eval.toml")?;
        spec.set_param("agent", serde_json::to_value(&agent)?);
        Isolation::of(&options.context).apply_to(&mut spec);
        sets.iter().try_for_each(|assignment| spec.set(assignment))?;
        super::limits::inherit(&mut spec, snapshot)?;
        let pipeline = Pipeline::build(project, &spec, registry)?;
        Ok(Self { pipeline, options, agent, sets: sets.to_vec(), release: None })
    }

    pub fn project(&self) -> &Project {
        &self.pipeline.project
    }

    /// The rows that `eval_tasks` would have for `run`.
    pub fn tasks(&self, snapshot: &Snapshot, run: Run) -> Result<Table> {
        let mut session = Session::over(snapshot)?;
        session.add_table("eval_requests", &requests(&[run], None)?)?;
        session.query(&template::load(self.project(), "queries/eval/tasks.sql", &json!({}))?)
    }

    /// Leaves the answers to `runs` in the `eval_` tables. No test run is reused from another `round`.
    pub fn grade(
        &self,
        transaction: &mut Transaction,
        runs: &[Run],
        round: Option<i64>,
    ) -> Result<Vec<StageReport>> {
        transaction.put("eval_requests", OWNER, &requests(runs, round)?)?;
        pipeline::run(&self.pipeline, transaction, &self.options)
    }
}

/// A row for each run, instance and attempt.
fn requests(runs: &[Run], round: Option<i64>) -> Result<Table> {
    let texts = ["run", "model", "mode", "start", "source", "instance_id", "patch", "note"];
    let numbers = ["request", "attempt", "round"];
    let columns = texts.map(column::text).into_iter().chain(numbers.map(column::int));
    let mut requests = Vec::new();
    for Run { name, model, mode, start, source, instances, notes } in runs {
        for instance_id in instances {
            for attempt in 1..=source.attempts() {
                requests.push(json!({
                    "request": requests.len(),
                    "run": name,
                    "model": model,
                    "mode": mode,
                    "start": start,
                    "source": source.name(),
                    "instance_id": instance_id,
                    "attempt": attempt,
                    "round": round,
                    "patch": source.patch(instance_id, attempt),
                    "note": notes.get(&(instance_id.clone(), attempt)),
                }));
            }
        }
    }
    Table::from_rows(columns.collect(), &requests)
}
