//! The score table with which a run on the demo ends.

use anyhow::Result;

use super::run::OWNER;
use super::{Grader, Run, Source, Start, ledger, scores, split};
use crate::engine::pipeline::RunOptions;
use crate::engine::pipeline::operator::Registry;
use crate::engine::project::Project;
use crate::engine::sql::output::{Format, cells};
use crate::engine::store::{Entry, Transaction, parquet};
use crate::engine::table::Table;

const TABLE: &str = "demo_scores";

pub const CAPTION: &str = "Scores of known patches on the synthetic demo: PR1 as its author wrote it \
    (gold), no change (empty), and PR1 with the later fix where that applies (foresight).";

/// Grades the known answers if the store's instances are the demo's, unless that is done already.
pub fn scores(
    project: &Project,
    registry: &Registry,
    transaction: &mut Transaction,
    options: RunOptions,
) -> Result<Option<Table>> {
    let snapshot = transaction.snapshot();
    let Some(instances) = snapshot.tables.get("instances").filter(|_| options.until.is_none())
    else {
        return Ok(None);
    };
    let given = instances.checksum.clone();
    let is_current =
        snapshot.tables.get(TABLE).is_some_and(|entry| entry.given == given && entry.failed == 0);
    if is_current && snapshot.is_whole(TABLE) {
        return snapshot.read(TABLE).map(Some);
    }
    let synthetic = parquet::read_column(&snapshot.path("instances")?, "synthetic");
    if !synthetic.is_ok_and(|column| {
        cells(&column).is_ok_and(|rows| rows.iter().all(|row| row == &["true"]))
    }) {
        return Ok(None);
    }
    let sample = split::select(snapshot, "in_sample")?;
    if sample.is_empty() {
        return Ok(None);
    }

    let known = [
        ("demo-gold", Source::Gold),
        ("demo-empty", Source::Empty),
        ("demo-foresight", Source::Transplant),
    ];
    let runs = known.map(|(name, source)| Run::known(name, Start::Pr1Base, source, sample.clone()));
    let grader = Grader::new(project.clone(), registry, options, None, &[], snapshot)?;
    let failed = grader.grade(transaction, &runs, None)?.iter().map(|report| report.failed).sum();
    ledger::record(
        transaction,
        &runs.each_ref().map(|run| ledger::settings(run, &grader, "in_sample")),
        &[],
    )?;
    let table = scores::table(
        project,
        transaction.snapshot(),
        &runs.map(|run| run.name),
        &Default::default(),
        Format::Table,
    )?;
    transaction.put_with(
        TABLE,
        &table,
        Entry { owner: OWNER.to_owned(), given, failed, ..Entry::default() },
    )?;
    Ok(Some(table))
}
