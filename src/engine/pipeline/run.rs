//! Brings the store's tables up to date with a pipeline, a wave at a time.

use std::collections::BTreeSet;

use anyhow::Result;
use tracing::info;

use super::cluster::Slurm;
use super::operator::Context;
use super::report::{self, StageReport};
use super::runner::Runner;
use super::stage::Stage;
use super::waves::Waves;
use super::{Pipeline, check, digest, graph};
use crate::engine::error::{suggest, usage};
use crate::engine::sql::{Query, Session, identifier, output};
use crate::engine::store::{Snapshot, Transaction};

pub struct RunOptions {
    pub context: Context,
    /// Run only this stage and what it reads.
    pub until: Option<String>,
    pub retry_failed: bool,
    /// Where the heavy operators run, if not here.
    pub slurm: Option<Slurm>,
}

/// Runs `pipeline` within `transaction`. It commits after each wave but the last, which is left to
/// the caller. In a dry run it only says what would run.
pub fn run(
    pipeline: &Pipeline,
    transaction: &mut Transaction,
    options: &RunOptions,
) -> Result<Vec<StageReport>> {
    let selected = select(pipeline, options.until.as_deref())?;
    let recipes = pipeline.stages.iter().flat_map(|stage| [&stage.name, &stage.recipe]);
    let fingerprint = hex::encode(digest(recipes.chain(&pipeline.funnel)));
    if transaction.snapshot().checked.get(&pipeline.name) != Some(&fingerprint) {
        check::check(pipeline, transaction.snapshot())?;
        transaction.mark_checked(&pipeline.name, fingerprint);
    }
    // A run that stops short has no finished rows to show early.
    let is_whole = options.until.is_none() && !transaction.is_dry_run();
    let gate = pipeline.stages.iter().position(|stage| stage.waves).filter(|_| is_whole);
    let mut waves = Waves::new(options.slurm.as_ref().map_or(options.context.jobs, Slurm::width));
    let mut total: Vec<StageReport> = Vec::new();
    loop {
        let before = transaction.snapshot().clone();
        let mut runner = Runner::new(pipeline, options, transaction, !total.is_empty())?;
        runner.waves = gate.map(|_| &mut waves);
        let update = |&index: &usize| Ok((index, runner.update(&pipeline.stages[index])?));
        let mut reports = selected.iter().map(update).collect::<Result<Vec<_>>>()?;
        if transaction.is_dry_run() {
            return Ok(reports.into_iter().map(|(_, report)| report).collect());
        }
        report::sum_up_funnel(pipeline, &before, transaction.snapshot(), &mut reports)?;
        let mut reports: Vec<StageReport> = reports.into_iter().map(|(_, report)| report).collect();
        report::record(pipeline, transaction, &reports)?;
        reports.iter_mut().zip(total).for_each(|(report, earlier)| report.add(earlier));
        total = reports;

        let Some(gate) = gate else { return Ok(total) };
        waves.finish();
        if waves.waiting == 0 && !has_more(pipeline, transaction, options, gate, &waves)? {
            return Ok(total);
        }
        announce(pipeline, &transaction.commit(Snapshot::WAVE)?, &waves)?;
    }
}

/// Whether the stages up to the one at `gate` have more to do, now that a wave's results are known.
fn has_more(
    pipeline: &Pipeline,
    transaction: &Transaction,
    options: &RunOptions,
    gate: usize,
    waves: &Waves,
) -> Result<bool> {
    let mut trial = transaction.fork()?;
    let mut runner = Runner::new(pipeline, options, &mut trial, true)?;
    for index in graph::ancestry(&pipeline.stages, gate) {
        let report = runner.update(&pipeline.stages[index])?;
        if report.operator.is_some() && report.computed > report.pending_before {
            return Ok(true);
        }
    }
    let offered = trial.snapshot().read(&pipeline.stages[gate].name)?;
    waves.has_new(&offered, pipeline.key.as_deref().unwrap_or_default())
}

fn announce(pipeline: &Pipeline, snapshot: &Snapshot, waves: &Waves) -> Result<()> {
    let mut notes = Vec::from_iter(waves.standing());
    if let Some(last) = pipeline.funnel.last() {
        let query = format!("SELECT count(*) FROM {} WHERE kept", identifier(last));
        let kept = Session::over(snapshot)?.query(&Query::new("progress", query))?;
        notes.push(format!("`{last}` keeps {}", output::cells(&kept)?.concat().concat()));
    }
    info!("Wave {} is in snapshot {}: {}.", waves.number, snapshot.number, notes.join("; "));
    Ok(())
}

fn select(pipeline: &Pipeline, until: Option<&str>) -> Result<BTreeSet<usize>> {
    let stages = &pipeline.stages;
    let Some(until) = until else { return Ok((0..stages.len()).collect()) };
    let is_it =
        |stage: &Stage| stage.name == until || stage.writes.iter().any(|table| table == until);
    let target = stages.iter().position(is_it).ok_or_else(|| {
        let hint = suggest(until, stages.iter().map(|stage| &stage.name));
        usage(format!("--until {until}: no such stage"), hint)
    })?;
    Ok(graph::ancestry(stages, target))
}
