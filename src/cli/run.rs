//! `foresight run`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;
use tracing::info;

use super::terminal::print;
use super::{Global, Workers};
use crate::engine::pipeline::settings::Remembered;
use crate::engine::pipeline::{self, Pipeline, RunOptions, StageReport};
use crate::engine::sql::dictionary::Dictionary;
use crate::engine::sql::output::{self, Format};
use crate::engine::sql::{Session, template};
use crate::engine::store::Snapshot;
use crate::grade::demo;

/// Requests to do something once, and what the store remembers in tables of their own.
const FOR_ONE_RUN: [&str; 6] = [
    "params.only",
    "params.refetch",
    "repositories.forget",
    "params.repos",
    "params.corrections",
    "params.ports",
];

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file [default: pipelines/default.toml if it exists, else the built-in one]
    pipeline: Option<PathBuf>,
    /// A repository to mine: a path (bare or not), a git URL, owner/name or a file that lists them
    #[arg(long = "repo", value_name = "[OWNER/NAME=]SOURCE")]
    repos: Vec<String>,
    /// Stop after this stage
    #[arg(long, value_name = "STAGE")]
    until: Option<String>,
    /// Validate no new chain but this one, past the miner's and the judges' gates
    #[arg(long, value_name = "INSTANCE_ID")]
    only: Vec<String>,
    /// Validate only the N likeliest chains of each repository
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Turn on the model judges; a second model is the second fairness judge
    #[arg(long = "model", value_name = "NAME")]
    models: Vec<String>,
    /// Override a key of a stage, or of [params]. The store keeps this, --model and --limit
    #[arg(long = "set", value_name = "STAGE.KEY=VALUE")]
    sets: Vec<String>,
    /// Forget a setting of an earlier run, such as params.models or params.limit
    #[arg(long = "unset", value_name = "STAGE.KEY")]
    unsets: Vec<String>,
    #[command(flatten)]
    workers: Workers,
}

impl Args {
    /// The pipeline with the store's settings and these flags, and the settings to keep.
    pub(super) fn pipeline(&self, snapshot: &Snapshot) -> Result<(Pipeline, Remembered)> {
        let (project, mut spec) = super::load_pipeline(self.pipeline.as_deref())?;
        for (name, values) in [("repos", &self.repos), ("only", &self.only)] {
            if !values.is_empty() {
                spec.set_param(name, values.clone());
            }
        }
        spec.default_param("models", json!([]));
        spec.default_param("limit", json!(0));
        self.workers.isolation()?.apply_to(&mut spec);
        let models =
            (!self.models.is_empty()).then(|| format!("params.models={}", json!(self.models)));
        let limit = self.limit.map(|limit| format!("params.limit={limit}"));
        let assignments: Vec<String> =
            models.into_iter().chain(limit).chain(self.sets.clone()).collect();
        let mut settings = Remembered::of(snapshot)?;
        settings
            .apply(&mut spec, &self.unsets, &assignments, |name| !FOR_ONE_RUN.contains(&name))?;
        Ok((Pipeline::build(project, &spec, &super::registry())?, settings))
    }

    pub(super) fn options(&self, global: &Global) -> Result<RunOptions> {
        Ok(RunOptions { until: self.until.clone(), ..global.run_options(&self.workers)? })
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let (pipeline, settings) = args.pipeline(&store.latest()?)?;
    let mut transaction = store.begin()?;
    settings.save(&mut transaction)?;
    let options = args.options(global)?;
    let reports = pipeline::run(&pipeline, &mut transaction, &options)?;
    let demo_scores = match reports.iter().any(|report| report.stage == "instances") {
        true => demo::scores(&pipeline.project, &super::registry(), &mut transaction, options),
        false => Ok(None),
    };
    let snapshot = transaction.commit("run")?;
    drop(transaction);
    print_funnel(&pipeline, &snapshot, &reports)?;
    print_unfinished(&reports);
    if let Some(scores) = demo_scores? {
        info!("{}", demo::CAPTION);
        print(&scores, Format::Table)?;
    }
    Ok(())
}

fn print_funnel(pipeline: &Pipeline, snapshot: &Snapshot, reports: &[StageReport]) -> Result<()> {
    let ran = |name: &String| reports.iter().find(|report| report.stage == *name);
    let stages: Vec<_> = pipeline
        .funnel
        .iter()
        .filter_map(ran)
        .map(|report| json!({"name": report.stage, "computed": report.computed}))
        .collect();
    if stages.is_empty() {
        info!("{} stage(s) are up to date in snapshot {}", reports.len(), snapshot.number);
        return Ok(());
    }
    let query =
        template::load(&pipeline.project, "queries/summary.sql", &json!({"stages": stages}))?;
    let summary = Session::over(snapshot)?.query(&query)?;
    print(&summary, Format::Table)?;
    let (dictionary, cells) = (Dictionary::load(&pipeline.project)?, output::cells(&summary)?);
    let words =
        cells.iter().filter_map(|row| row.last()).flat_map(|reasons| reasons.split([' ', ',']));
    for code in BTreeSet::from_iter(words) {
        if let Some(meaning) = dictionary.reason(code) {
            info!("  {code}: {meaning}");
        }
    }
    Ok(())
}

/// Says which stages have rows without an answer, and how to get one.
pub(super) fn print_unfinished(reports: &[StageReport]) {
    for StageReport { stage, failed, pending, is_operator, .. } in reports {
        let see = |status| format!("SELECT * FROM {stage} WHERE status = '{status}'");
        if *failed > 0 {
            info!("{stage}: {failed} row(s) failed, and run again only with --retry-failed");
            info!("  foresight sql \"{}\"", see("failed"));
        }
        if *pending > 0 && !is_operator {
            info!("{stage}: something was left out, and the next run reads it again");
        } else if *pending > 0 {
            info!("{stage}: {pending} row(s) are pending, and the next run asks for them again");
            info!("  foresight sql \"{}\"", see("pending"));
        }
    }
}
