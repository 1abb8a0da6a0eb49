//! Runs an operator on the rows that its memo lacks; the table is the input joined to the memo.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;

use anyhow::{Context as _, Result, anyhow};
use datafusion::arrow::datatypes::Schema;
use serde_json::Value;

use super::operator::{Context, Operator, Outcome};
use super::progress::Progress;
use super::report::StageReport;
use super::stage::OperatorWork;
use super::{RunOptions, cluster, digest};
use crate::error::Problem;
use crate::sql::Session;
use crate::store::memo::{Key, Memo, Record, Status};
use crate::store::{Entry, Transaction};
use crate::table::column::{self, Field};
use crate::table::{Row, Table};

/// Output rows held in memory at once.
const CHUNK_ROWS: usize = 256;

/// The columns of an operator stage's table.
pub fn columns(work: &OperatorWork, input: &Schema) -> Vec<Field> {
    let carried = work.carry.iter().filter_map(|name| input.field_with_name(name).ok().cloned());
    carried.chain(work.operator.output()).chain(["status", "reason"].map(column::text)).collect()
}

pub struct OperatorRun<'a> {
    pub stage: &'a str,
    pub work: &'a OperatorWork,
    /// The pipeline's key column.
    pub key: Option<&'a str>,
    pub options: &'a RunOptions,
}

struct Input {
    columns: Vec<Field>,
    /// Every input row's key and carried columns.
    carried: Vec<(Key, Row)>,
    /// What the operator sees of the rows that need it, each key once.
    missing: Vec<(Key, Row)>,
}

impl OperatorRun<'_> {
    /// In a rehearsal nothing is computed: missing rows are counted and left pending.
    pub fn run(
        &self,
        session: &Session,
        transaction: &mut Transaction,
        mut entry: Entry,
    ) -> Result<StageReport> {
        let mut memo = transaction.memo(&self.work.name)?;
        if let Some(damage) = memo.damage() {
            eprintln!("warning: {damage}; rows that were there are computed again");
        }
        let input = self.read_input(session, &memo)?;
        let rows: Vec<&Row> = input.missing.iter().map(|(_, row)| row).collect();
        let mut report = StageReport::default();
        let mut pending = HashMap::new();
        if transaction.is_rehearsal() {
            report.estimate =
                Some(&rows).filter(|r| !r.is_empty()).and_then(|r| self.work.operator.estimate(r));
            pending.extend(input.missing.iter().map(|(key, _)| (*key, "not_run".to_owned())));
        } else if !rows.is_empty() {
            self.work.operator.prepare(&rows, &self.options.context)?;
            pending = self.compute(&input.missing, &mut memo)?;
            self.work.operator.finish(&self.options.context)?;
        }

        let mut computed: HashSet<Key> = input.missing.iter().map(|(key, _)| *key).collect();
        if !transaction.is_rehearsal() {
            computed.retain(|key| !pending.contains_key(key));
        }
        report.computed = computed.len() as u64;
        report.computed_ids = self.ids(&input.carried, &computed);

        let mut writer = transaction.writer(Table::empty(input.columns.clone()).schema)?;
        for chunk in input.carried.chunks(CHUNK_ROWS) {
            let mut rows = Vec::with_capacity(chunk.len());
            for (key, carried) in chunk {
                let (status, Record { reason, mut row }) = match (pending.get(key), memo.get(key)?)
                {
                    (None, Some((status, record))) => (status.name(), record),
                    (reason, _) => ("pending", Record { reason: reason.cloned(), row: Row::new() }),
                };
                entry.pending += u64::from(status == "pending");
                entry.failed += u64::from(status == Status::Failed.name());
                row.extend(carried.clone());
                row.extend([("status".into(), status.into()), ("reason".into(), reason.into())]);
                rows.push(row);
            }
            let table = Table::from_rows(input.columns.clone(), &rows).with_context(|| {
                format!("stage `{}` gave a value of the wrong type", self.stage)
            })?;
            table.batches.iter().try_for_each(|batch| writer.write(batch))?;
        }
        let waiting = if transaction.is_rehearsal() { 0 } else { entry.pending };
        report.reused = input.carried.len() as u64 - report.computed - waiting;
        transaction.finish(self.stage, writer, entry)?;
        Ok(report)
    }

    fn read_input(&self, session: &Session, memo: &Memo) -> Result<Input> {
        let (schema, batches) = session.stream(&self.work.input)?;
        let mut input = Input {
            columns: columns(self.work, &schema),
            carried: Vec::new(),
            missing: Vec::new(),
        };
        let (fingerprint, unkeyed) =
            (self.work.operator.fingerprint(), self.work.operator.unkeyed());
        let mut seen = HashSet::new();
        for batch in batches {
            for mut row in
                (Table { schema: schema.clone(), batches: vec![batch?] }).rows::<Row>()?
            {
                let carried = self
                    .work
                    .carry
                    .iter()
                    .filter_map(|name| row.shift_remove_entry(name))
                    .collect();
                let key = row_key(&fingerprint, &row, unkeyed);
                let is_missing = match memo.status(&key) {
                    Some(Status::Failed) => self.options.retry_failed,
                    known => known.is_none(),
                };
                if is_missing && seen.insert(key) {
                    input.missing.push((key, row));
                }
                input.carried.push((key, carried));
            }
        }
        Ok(input)
    }

    /// Remembers each result as it arrives, and returns the rows left pending.
    fn compute(&self, missing: &[(Key, Row)], memo: &mut Memo) -> Result<HashMap<Key, String>> {
        let mut progress = Progress::rows(self.stage, missing.len());
        let mut pending = HashMap::new();
        let mut deliver = |key: Key, outcome: Result<Outcome>| {
            progress.advance();
            let (status, reason, row) = match outcome {
                Ok(Outcome::Done(row)) => (Status::Done, None, row),
                Ok(Outcome::Rejected { reason, row }) => (Status::Rejected, Some(reason), row),
                Ok(Outcome::Pending(reason)) => {
                    pending.insert(key, reason);
                    return Ok(());
                }
                Err(error) => {
                    let reason = failure_text(&error);
                    progress
                        .warn(&format!("a row failed: {}", reason.lines().next().unwrap_or("")));
                    (Status::Failed, Some(reason), Row::new())
                }
            };
            memo.append(key, status, &Record { reason, row })
        };
        let context = &self.options.context;
        match self.options.slurm.as_ref().filter(|slurm| slurm.operators.contains(&self.work.name))
        {
            Some(slurm) => cluster::run(slurm, self.work, missing, context, &mut deliver)?,
            None => run_here(self.work.operator.as_ref(), missing, context, &mut deliver)?,
        }
        Ok(pending)
    }

    /// The values of the pipeline's key column in the rows that were computed.
    fn ids(&self, carried: &[(Key, Row)], computed: &HashSet<Key>) -> BTreeSet<String> {
        let computed = carried.iter().filter(|(key, _)| computed.contains(key));
        computed.filter_map(|(_, row)| Some(row.get(self.key?)?.as_str()?.to_owned())).collect()
    }
}

fn run_here(
    operator: &dyn Operator,
    rows: &[(Key, Row)],
    context: &Context,
    deliver: &mut dyn FnMut(Key, Result<Outcome>) -> Result<()>,
) -> Result<()> {
    let next = &AtomicUsize::new(0);
    std::thread::scope(|scope| {
        // If the memo cannot be written, the receiver goes and the workers stop at their next send.
        let (sender, results) = mpsc::sync_channel(0);
        for _ in 0..operator.concurrency(context).clamp(1, rows.len()) {
            let sender = sender.clone();
            scope.spawn(move || {
                while let Some((key, row)) = rows.get(next.fetch_add(1, Ordering::Relaxed)) {
                    if sender.send((*key, attempt(operator, row, context))).is_err() {
                        break;
                    }
                }
            });
        }
        drop(sender);
        results.into_iter().try_for_each(|(key, outcome)| deliver(key, outcome))
    })
}

pub fn failure_text(error: &anyhow::Error) -> String {
    let hint = Problem::of(error).map(|problem| format!(" (hint: {})", problem.hint()));
    format!("{error:#}{}", hint.unwrap_or_default())
}

/// A panic is a bug, but one row's bug does not stop a run.
pub fn attempt(operator: &dyn Operator, row: &Row, context: &Context) -> Result<Outcome> {
    let once = || {
        catch_unwind(AssertUnwindSafe(|| operator.run(row, context)))
            .unwrap_or_else(|_| Err(anyhow!("the operator panicked; this is a bug in Foresight")))
    };
    (1..operator.attempts()).fold(once(), |outcome, _| outcome.or_else(|_| once()))
}

/// Hashes logical values: the order of columns, and columns that are null, make no difference, so
/// an optional column can be added to a query without losing its results.
fn row_key(fingerprint: &str, row: &Row, unkeyed: &[&str]) -> Key {
    let mut keyed: Vec<(&String, &Value)> = row
        .iter()
        .filter(|(name, value)| !value.is_null() && !unkeyed.contains(&name.as_str()))
        .collect();
    keyed.sort_by_key(|(name, _)| *name);
    let values = keyed.into_iter().flat_map(|(name, value)| [name.clone(), value.to_string()]);
    digest([fingerprint.to_owned()].into_iter().chain(values))
}
