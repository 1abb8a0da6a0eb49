//! What each stage did in one invocation, and the `stage_runs` table that keeps it.

use std::collections::BTreeSet;

use anyhow::Result;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use rustc_hash::FxHashSet;
use serde_json::json;

use super::stage::Work;
use super::{Pipeline, graph};
use crate::engine::store::{Snapshot, Transaction, parquet};
use crate::engine::table::{Table, column};

#[derive(Debug, Default)]
pub struct StageReport {
    pub stage: String,
    /// Why the stage had to run; none if it was up to date.
    pub cause: Option<String>,
    /// In a dry run, the rows that would be computed.
    pub computed: u64,
    pub reused: u64,
    pub pending: u64,
    pub failed: u64,
    pub seconds: f64,
    /// The stage's operator, if it has one: its rows cost time or money.
    pub operator: Option<String>,
    /// In a dry run, what the rows would cost.
    pub estimate: Option<String>,
    /// In a dry run, an earlier stage whose results may bring this one more work.
    pub waits_for: Option<String>,
    pub(super) computed_ids: BTreeSet<String>,
    pub(super) pending_before: u64,
}

impl StageReport {
    /// Counts in what the stage did in the `earlier` waves.
    pub(super) fn add(&mut self, earlier: Self) {
        let again = earlier.computed.min(self.reused);
        (self.computed, self.reused) = (self.computed + again, self.reused - again);
        self.seconds += earlier.seconds;
    }
}

/// Restates the funnel's stages in rows of their own. Each answers for the stages between it and
/// the one before: a row is computed if one of their operators ran for it or, where no operator
/// has rows, if it is new.
pub fn sum_up_funnel(
    pipeline: &Pipeline,
    before: &Snapshot,
    after: &Snapshot,
    reports: &mut [(usize, StageReport)],
) -> Result<()> {
    let Some(key) = &pipeline.key else { return Ok(()) };
    let mut claimed = BTreeSet::new();
    for at in 0..reports.len() {
        let (index, name) = (reports[at].0, reports[at].1.stage.clone());
        let Some(entry) = after.tables.get(&name).filter(|_| pipeline.funnel.contains(&name))
        else {
            continue;
        };
        let behind = &graph::ancestry(&pipeline.stages, index) - &claimed;
        claimed.extend(&behind);
        let behind: Vec<_> = reports.iter().filter(|(index, _)| behind.contains(index)).collect();
        let has_operator_rows = behind.iter().any(|(index, report)| {
            matches!(pipeline.stages[*index].work, Work::Operator(_))
                && report.computed + report.reused > 0
        });
        let ran = behind.iter().flat_map(|(_, report)| &report.computed_ids);
        let ran: FxHashSet<&str> = ran.map(String::as_str).collect();
        let is_unchanged =
            before.tables.get(&name).is_some_and(|old| old.checksum == entry.checksum);
        let computed = if has_operator_rows && !ran.is_empty() {
            distinct(&ids(after, &name, key)?).intersection(&ran).count()
        } else if has_operator_rows || is_unchanged {
            0
        } else {
            let (new, old) = rayon::join(|| ids(after, &name, key), || ids(before, &name, key));
            distinct(&new?).difference(&distinct(&old.unwrap_or_default())).count()
        } as u64;
        let seconds = behind.iter().map(|(_, report)| report.seconds).sum();
        let report = &mut reports[at].1;
        (report.computed, report.reused, report.seconds) =
            (computed, entry.rows - computed, seconds);
    }
    Ok(())
}

/// The key column, as text.
fn ids(snapshot: &Snapshot, table: &str, key: &str) -> Result<Vec<ArrayRef>> {
    let batches = parquet::read_column(&snapshot.path(table)?, key)?.batches;
    batches.iter().map(|batch| Ok(cast(batch.column(0), &DataType::Utf8)?)).collect()
}

fn distinct(ids: &[ArrayRef]) -> FxHashSet<&str> {
    ids.iter().flat_map(|ids| ids.as_string::<i32>()).map(Option::unwrap_or_default).collect()
}

/// Appends this invocation, or one wave of it, to `stage_runs`.
pub fn record(
    pipeline: &Pipeline,
    transaction: &mut Transaction,
    reports: &[StageReport],
) -> Result<()> {
    let snapshot = transaction.snapshot();
    let mut table = if snapshot.has("stage_runs") && snapshot.is_whole("stage_runs") {
        snapshot.read("stage_runs")?
    } else {
        let mut columns = vec![column::int("run_id"), column::text("stage")];
        columns.extend(["rows_computed", "rows_reused"].map(column::int));
        columns.push(column::float("seconds"));
        columns.extend(["rows_pending", "rows_failed"].map(column::int));
        columns.extend(["pipeline", "cause"].map(column::text));
        Table::empty(columns)
    };
    let rows = reports.iter().map(|report| {
        json!({
            "run_id": snapshot.number + 1,
            "stage": report.stage,
            "rows_computed": report.computed,
            "rows_reused": report.reused,
            "seconds": (report.seconds * 1000.0).round() / 1000.0,
            "rows_pending": report.pending,
            "rows_failed": report.failed,
            "pipeline": pipeline.name,
            "cause": report.cause,
        })
    });
    table.append(&rows.collect::<Vec<_>>())?;
    transaction.put("stage_runs", "engine", &table)
}
