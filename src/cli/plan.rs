//! `foresight plan`

use anyhow::Result;
use serde_json::json;
use tracing::info;

use super::terminal::print;
use super::{Global, run};
use crate::engine::pipeline::{self, StageReport};
use crate::engine::sql::output::Format;
use crate::engine::table::{Table, column};

pub fn execute(global: &Global, args: &run::Args) -> Result<()> {
    let (pipeline, _) = args.pipeline(&global.store()?.latest()?)?;
    let reports =
        pipeline::run(&pipeline, &mut global.store()?.dry_run()?, &args.options(global)?)?;
    let is_shown = |report: &&StageReport| {
        report.computed > 0
            || report.is_operator && report.waits_for.is_some()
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

fn row(report: &StageReport) -> serde_json::Value {
    let why = match (&report.waits_for, &report.cause) {
        (Some(earlier), _) => format!("depends on the results of `{earlier}`"),
        (None, Some(cause)) => cause.clone(),
        (None, None) => "up to date".to_owned(),
    };
    // Behind unfinished work, a count of none would only mean "not known yet".
    let known = |count: u64| {
        Some(count).filter(|_| report.waits_for.is_none() || report.is_operator && count > 0)
    };
    json!({
        "stage": report.stage,
        "to compute": known(report.computed),
        "to reuse": known(report.reused),
        "why": why,
        "cost": report.estimate,
    })
}
