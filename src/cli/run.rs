//! `foresight run`

use std::path::PathBuf;

use anyhow::Result;
use serde_json::json;

use super::{Global, Workers};
use crate::eval::demo;
use crate::pipeline::spec::Spec;
use crate::pipeline::{self, Pipeline, RunOptions, StageReport};
use crate::project::Project;
use crate::sql::output::{self, Format};
use crate::sql::{Session, template};
use crate::store::Snapshot;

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
    /// Take only this chain, past the miner's and the judges' gates
    #[arg(long, value_name = "INSTANCE_ID")]
    only: Vec<String>,
    /// Validate only the N likeliest chains of each repository
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Turn on the model judges; a second model is the second fairness judge
    #[arg(long = "model", value_name = "NAME")]
    models: Vec<String>,
    /// Override a key of a stage, or of [params]
    #[arg(long = "set", value_name = "STAGE.KEY=VALUE")]
    sets: Vec<String>,
    #[command(flatten)]
    workers: Workers,
}

impl Args {
    pub(super) fn pipeline(&self) -> Result<Pipeline> {
        let (project, path) = match &self.pipeline {
            Some(path) => Project::of_pipeline(path),
            None => (Project::current(), "pipelines/default.toml".to_owned()),
        };
        let mut spec = Spec::load(&project, &path)?;
        for (name, values) in
            [("repos", &self.repos), ("only", &self.only), ("models", &self.models)]
        {
            if !values.is_empty() {
                spec.set_param(name, values.clone());
            }
        }
        if let Some(limit) = self.limit {
            spec.set_param("limit", limit);
        }
        spec.set_containers(self.workers.containers()?.as_ref());
        self.sets.iter().try_for_each(|assignment| spec.set(assignment))?;
        Pipeline::build(project, &spec, &crate::registry())
    }

    pub(super) fn options(&self, global: &Global) -> Result<RunOptions> {
        Ok(RunOptions { until: self.until.clone(), ..global.run_options(&self.workers)? })
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let pipeline = args.pipeline()?;
    let mut transaction = global.store()?.begin()?;
    let options = args.options(global)?;
    let reports = pipeline::run(&pipeline, &mut transaction, &options)?;
    let demo_scores = match reports.iter().any(|report| report.stage == "instances") {
        true => demo::scores(&pipeline.project, &mut transaction, options),
        false => Ok(None),
    };
    let snapshot = transaction.commit("run")?;
    drop(transaction);
    print_funnel(&pipeline, &snapshot, &reports)?;
    print_unfinished(&reports);
    if let Some(scores) = demo_scores? {
        eprintln!("{}", demo::CAPTION);
        output::print(&scores, Format::Table)?;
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
        eprintln!("{} stage(s) are up to date in snapshot {}", reports.len(), snapshot.number);
        return Ok(());
    }
    let query =
        template::load(&pipeline.project, "queries/summary.sql", &json!({"stages": stages}))?;
    output::print(&Session::over(snapshot)?.query(&query)?, Format::Table)
}

/// Says which stages have rows without an answer, and how to get one.
pub(super) fn print_unfinished(reports: &[StageReport]) {
    for StageReport { stage, failed, pending, is_operator, .. } in reports {
        let see = |status| format!("SELECT * FROM {stage} WHERE status = '{status}'");
        if *failed > 0 {
            eprintln!("{stage}: {failed} row(s) failed, and run again only with --retry-failed");
            eprintln!("  foresight sql \"{}\"", see("failed"));
        }
        if *pending > 0 && !is_operator {
            eprintln!("{stage}: something was left out, and the next run reads it again");
        } else if *pending > 0 {
            eprintln!(
                "{stage}: {pending} row(s) are pending, and the next run asks for them again"
            );
            eprintln!("  foresight sql \"{}\"", see("pending"));
        }
    }
}
