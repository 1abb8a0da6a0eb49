//! Runs an operator on the rows that its memo lacks; the table is the input joined to the memo.

use std::collections::{HashMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, anyhow};
use datafusion::arrow::array::{ArrayRef, AsArray, RecordBatch, StringArray};
use datafusion::arrow::datatypes::Schema;
use datafusion::arrow::json::ReaderBuilder;
use serde::Deserialize;
use serde_json::Value;
use tracing::warn;

use super::operator::{Context, Operator, Outcome, Rows};
use super::progress::Progress;
use super::report::StageReport;
use super::stage::OperatorWork;
use super::{RunOptions, cluster, digest};
use crate::engine::error::Problem;
use crate::engine::sql::Session;
use crate::engine::store::memo::{Key, Memo, Record, Status};
use crate::engine::store::{Entry, Transaction};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, Table};

/// Rows held as JSON at once.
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
    pub retry_failed: bool,
    /// Where the whole run stands.
    pub standing: Option<String>,
}

struct Input {
    columns: Vec<Field>,
    /// Every input row's key and carried columns, in chunks.
    carried: Vec<(Vec<Key>, RecordBatch)>,
    /// What the operator sees of the rows that need it, each key once.
    missing: Rows,
}

impl OperatorRun<'_> {
    /// In a dry run nothing is computed: missing rows are counted and left pending.
    pub fn run(
        &self,
        session: &Session,
        transaction: &mut Transaction,
        mut entry: Entry,
    ) -> Result<StageReport> {
        let mut memo = transaction.memo(&self.work.name)?;
        if let Some(damage) = memo.damage() {
            warn!("{damage}; rows that were there are computed again");
        }
        let Input { columns, carried, missing } = self.read_input(session, &memo)?;
        let mut report = StageReport::default();
        let mut pending = HashMap::new();
        if !missing.is_empty() && transaction.is_dry_run() {
            report.estimate = self.work.operator.estimate(&missing);
            pending.extend(missing.keys().map(|key| (key, "not_run".to_owned())));
        } else if !missing.is_empty() {
            self.work.operator.prepare(&missing, &self.options.context)?;
            pending = self.compute(&missing, &self.ids(&carried).collect(), &mut memo)?;
            self.work.operator.finish(&self.options.context)?;
        }

        let mut computed: HashSet<Key> = missing.keys().collect();
        if !transaction.is_dry_run() {
            computed.retain(|key| !pending.contains_key(key));
        }
        report.computed = computed.len() as u64;
        let ran = self.ids(&carried).filter(|(key, _)| computed.contains(key));
        report.computed_ids = ran.map(|(_, id)| id.to_owned()).collect();

        let schema = Table::empty(columns).schema;
        let mut writer = transaction.writer(schema.clone())?;
        for (keys, carried) in &carried {
            let answers = self.answers(keys, &memo, &pending, &mut entry)?;
            let columns = [carried.columns(), &answers].concat();
            writer.write(&RecordBatch::try_new(schema.clone(), columns)?)?;
        }
        let rows: u64 = carried.iter().map(|(keys, _)| keys.len() as u64).sum();
        let waiting = if transaction.is_dry_run() { 0 } else { entry.pending };
        report.reused = rows - report.computed - waiting;
        transaction.finish(self.stage, writer, entry)?;
        Ok(report)
    }

    fn read_input(&self, session: &Session, memo: &Memo) -> Result<Input> {
        let (schema, batches) = session.stream(&self.work.input)?;
        let mut input = Input {
            columns: columns(self.work, &schema),
            carried: Vec::new(),
            missing: Rows::default(),
        };
        let carry = Vec::from_iter(self.work.carry.iter().flat_map(|name| schema.index_of(name)));
        let (fingerprint, unkeyed) =
            (self.work.operator.fingerprint(), self.work.operator.unkeyed());
        let mut seen = HashSet::new();
        for batch in batches {
            let batch = batch?;
            for start in (0..batch.num_rows()).step_by(CHUNK_ROWS) {
                let chunk = batch.slice(start, CHUNK_ROWS.min(batch.num_rows() - start));
                let (mut keys, carried) = (Vec::new(), chunk.project(&carry)?);
                for mut row in
                    (Table { schema: schema.clone(), batches: vec![chunk] }).rows::<Row>()?
                {
                    row.retain(|name, _| !self.work.carry.contains(name));
                    let key = row_key(&fingerprint, &row, unkeyed);
                    if seen.insert(key) && !self.is_answered(&key, memo)? {
                        input.missing.push(key, &row)?;
                    }
                    keys.push(key);
                }
                input.carried.push((keys, carried));
            }
        }
        Ok(input)
    }

    fn is_answered(&self, key: &Key, memo: &Memo) -> Result<bool> {
        /// Most results need not be parsed whole.
        #[derive(Deserialize)]
        struct Made {
            limits: Option<Value>,
        }
        let operator = &self.work.operator;
        let Some((status, json)) = memo.get(key)? else { return Ok(false) };
        let Made { limits } = serde_json::from_slice(&json)?;
        let is_alike = limits == operator.limits();
        if is_alike && !self.retry_failed {
            return Ok(true);
        }
        let Record { row, .. } = serde_json::from_slice(&json)?;
        Ok(status != Status::Failed
            && (is_alike || operator.holds(&row, limits.as_ref()))
            && !(self.retry_failed && operator.is_worth_retrying(&row)))
    }

    /// The operator's columns, `status` and `reason` for `keys`. Adds to the counts in `entry`.
    fn answers(
        &self,
        keys: &[Key],
        memo: &Memo,
        pending: &HashMap<Key, String>,
        entry: &mut Entry,
    ) -> Result<Vec<ArrayRef>> {
        let row = Field::new_struct("row", self.work.operator.output(), true);
        let mut records = ReaderBuilder::new(Schema::new(vec![row, column::text("reason")]).into())
            .with_coerce_primitive(true)
            .with_batch_size(keys.len())
            .build_decoder()?;
        let mut statuses = Vec::new();
        for key in keys {
            let (status, json) = match (pending.get(key), memo.get(key)?) {
                (None, Some((status, json))) => (status.name(), json),
                (reason, _) => {
                    let record = Record { reason: reason.cloned(), ..Record::default() };
                    ("pending", serde_json::to_vec(&record)?)
                }
            };
            entry.pending += u64::from(status == "pending");
            entry.failed += u64::from(status == Status::Failed.name());
            statuses.push(status);
            records.decode(&json)?;
        }
        let records = (records.flush().transpose().context("a chunk has no rows")?)
            .with_context(|| format!("stage `{}` gave a value of the wrong type", self.stage))?;
        let mut columns = records.column(0).as_struct().columns().to_vec();
        columns
            .extend([Arc::new(StringArray::from(statuses)) as ArrayRef, records.column(1).clone()]);
        Ok(columns)
    }

    /// Remembers each result as it arrives, and returns the rows left pending.
    fn compute(
        &self,
        missing: &Rows,
        ids: &HashMap<Key, &str>,
        memo: &mut Memo,
    ) -> Result<HashMap<Key, String>> {
        let progress = Progress::rows(self.stage, missing.len(), self.standing.as_deref());
        let report = |running: &HashMap<Key, Instant>| {
            let named =
                |(key, started): (&Key, &Instant)| Some((*ids.get(key)?, started.elapsed()));
            progress.report(&Vec::from_iter(running.iter().filter_map(named)));
        };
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
            memo.append(key, status, &Record { reason, row, limits: self.work.operator.limits() })
        };
        let context = &self.options.context;
        match self.options.slurm.as_ref().and_then(|slurm| slurm.for_operator(&self.work.name)) {
            Some(slurm) => {
                cluster::run(&slurm, self.work, missing, context, &mut |key, outcome| {
                    deliver(key, outcome).inspect(|()| report(&HashMap::new()))
                })?
            }
            None => run_here(self.work.operator.as_ref(), missing, context, &mut deliver, &report)?,
        }
        Ok(pending)
    }

    /// Each row's key, with its value of the pipeline's key column.
    fn ids<'c>(
        &'c self,
        carried: &'c [(Vec<Key>, RecordBatch)],
    ) -> impl Iterator<Item = (Key, &'c str)> {
        carried.iter().flat_map(|(keys, carried)| {
            let ids = self.key.and_then(|key| carried.column_by_name(key)?.as_string_opt::<i32>());
            keys.iter().zip(ids.into_iter().flatten()).filter_map(|(key, id)| Some((*key, id?)))
        })
    }
}

fn run_here(
    operator: &dyn Operator,
    rows: &Rows,
    context: &Context,
    deliver: &mut dyn FnMut(Key, Result<Outcome>) -> Result<()>,
    report: &dyn Fn(&HashMap<Key, Instant>),
) -> Result<()> {
    let (next, running) = (&AtomicUsize::new(0), Mutex::new(HashMap::new()));
    let running = &|| running.lock().expect("no holder panics");
    std::thread::scope(|scope| {
        // If the memo cannot be written, the receiver goes and the workers stop at their next send.
        let (sender, results) = mpsc::sync_channel(0);
        for _ in 0..operator.concurrency(context).clamp(1, rows.len()) {
            let sender = sender.clone();
            scope.spawn(move || {
                let indices = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                for index in indices.take_while(|&index| index < rows.len()) {
                    running().insert(rows.key(index), Instant::now());
                    let outcome = rows.row(index).map(|row| attempt(operator, &row, context));
                    if sender.send((rows.key(index), outcome)).is_err() {
                        break;
                    }
                }
            });
        }
        drop(sender);
        loop {
            match results.recv_timeout(Duration::from_secs(1)) {
                Ok((key, outcome)) => {
                    running().remove(&key);
                    deliver(key, outcome?)?;
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            report(&running());
        }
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
