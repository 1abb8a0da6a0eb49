//! `foresight plan`

use std::time::Duration;

use anyhow::Result;
use indicatif::HumanDuration;
use serde::Deserialize;
use serde_json::json;
use tracing::info;

use super::Global;
use super::settings::{Args, Prepared};
use super::terminal::print;
use crate::engine::pipeline::{self, StageReport};
use crate::engine::sql::output::Format;
use crate::engine::sql::{Session, template};
use crate::engine::store::Snapshot;
use crate::engine::table::{Table, column};

/// What one job takes for a chain of a small Python project. See docs/figures.md.
const USUAL_SECONDS: f64 = 17.0;

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let prepared = args.prepare(&global.store()?.latest()?)?;
    let (pipeline, options) = (&prepared.pipeline, prepared.options(global)?);
    let mut trial = global.store()?.dry_run()?;
    let reports = pipeline::run(pipeline, &mut trial, &options)?;
    print_totals(&prepared, trial.snapshot(), &reports, options.context.jobs)?;
    let is_shown = |report: &&StageReport| {
        report.computed > 0
            || report.operator.is_some() && report.waits_for.is_some()
            || pipeline.funnel.contains(&report.stage)
    };
    let rows: Vec<_> = reports.iter().filter(is_shown).map(row).collect();
    let columns = vec![
        column::text("stage"),
        column::int("to compute"),
        column::int("to reuse"),
        column::text("why"),
        column::text("cost"),
    ];
    print(&Table::from_rows(columns, &rows)?, Format::Table)?;
    if reports.iter().all(|report| report.computed == 0) {
        info!("No row needs computing.");
    }
    let failed: u64 = reports.iter().map(|report| report.failed).sum();
    if failed > 0 {
        info!("{failed} row(s) failed earlier, and run again only with --retry-failed.");
    }
    Ok(())
}

fn print_totals(
    prepared: &Prepared,
    snapshot: &Snapshot,
    reports: &[StageReport],
    jobs: usize,
) -> Result<()> {
    #[derive(Deserialize)]
    struct Totals {
        chains: u32,
        installs: u32,
        seconds_each: Option<f64>,
    }
    let Some(wave) = reports.iter().find(|report| report.stage == "wave") else { return Ok(()) };
    let param = |name| prepared.spec.param(name).cloned().unwrap_or_default();
    let awaits_judges = wave.waits_for.is_some() && param("models") != json!([]);
    let variables = json!({
        "has_history": snapshot.has("stage_runs"), "awaits_judges": awaits_judges, "limit": param("limit"),
    });
    let query = template::load(&prepared.pipeline.project, "queries/plan.sql", &variables)?;
    let Some(Totals { chains, installs, seconds_each }) =
        Session::over(snapshot)?.rows(&query)?.pop()
    else {
        return Ok(());
    };
    let judges = || reports.iter().filter(|report| report.operator.as_deref() == Some("judge"));
    let calls: u64 = judges().map(|report| report.computed).sum();
    let later = judges().filter(|report| report.waits_for.is_some()).count();
    let bound = match () {
        () if awaits_judges => "up to ",
        () if chains > 0 && param("target").as_u64() > Some(0) => "at least ",
        () => "",
    };
    let time = seconds_each.unwrap_or(USUAL_SECONDS / jobs as f64) * f64::from(chains);
    println!("chains       {bound}{chains} to validate");
    println!("installs     {}{installs}", if installs > 0 { "up to " } else { "" });
    match later > 0 && param("models") != json!([]) {
        true => println!("model calls  {calls} now, and up to {later} more for each chain"),
        false => println!("model calls  {calls}"),
    }
    if chains > 0 {
        let basis =
            if seconds_each.is_some() { "at this store's pace" } else { "for small projects" };
        println!("time         about {}, {basis}", HumanDuration(Duration::from_secs_f64(time)));
    }
    Ok(())
}

fn row(report: &StageReport) -> serde_json::Value {
    let why = match (&report.waits_for, &report.cause) {
        (Some(earlier), _) => format!("depends on the results of `{earlier}`"),
        (None, Some(cause)) => cause.clone(),
        (None, None) => "up to date".to_owned(),
    };
    // Behind unfinished work, a count of none would only mean "not known yet".
    let known = |count: u64| {
        Some(count).filter(|_| report.waits_for.is_none() || report.operator.is_some() && count > 0)
    };
    json!({
        "stage": report.stage,
        "to compute": known(report.computed),
        "to reuse": known(report.reused),
        "why": why,
        "cost": report.estimate,
    })
}
