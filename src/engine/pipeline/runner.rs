//! Brings one stage after another up to date, skipping what has not changed.

use std::collections::BTreeMap;
use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;
use tracing::{debug, warn};

use super::operator::{Source, SourceInput};
use super::progress::Progress;
use super::report::StageReport;
use super::rows::OperatorRun;
use super::stage::{Stage, Work};
use super::waves::Waves;
use super::{Pipeline, RunOptions, digest};
use crate::engine::error::{listed, problem};
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Entry, Snapshot, Transaction};
use crate::engine::table::{Row, Table};

pub struct Runner<'a> {
    pipeline: &'a Pipeline,
    options: &'a RunOptions,
    transaction: &'a mut Transaction,
    session: Session,
    /// In a dry run, tables that a real run would change, and the stage that would do it.
    unsettled: BTreeMap<String, String>,
    /// Without it, a stage that has `waves` lets all its rows through.
    pub waves: Option<&'a mut Waves>,
    /// The run has read the world and retried what it would, in an earlier wave.
    is_later_wave: bool,
}

impl<'a> Runner<'a> {
    pub fn new(
        pipeline: &'a Pipeline,
        options: &'a RunOptions,
        transaction: &'a mut Transaction,
        is_later_wave: bool,
    ) -> Result<Self> {
        let (session, unsettled) = (Session::over(transaction.snapshot())?, BTreeMap::new());
        Ok(Self { pipeline, options, transaction, session, unsettled, waves: None, is_later_wave })
    }

    pub fn update(&mut self, stage: &Stage) -> Result<StageReport> {
        let started = Instant::now();
        let snapshot = self.transaction.snapshot();
        let checksum =
            |table: &String| Some((table.clone(), snapshot.tables.get(table)?.checksum.clone()));
        let entry = Entry {
            owner: self.pipeline.name.clone(),
            recipe: stage.recipe.clone(),
            inputs: stage.reads.iter().filter_map(checksum).collect(),
            ..Entry::default()
        };
        let waits_for = stage.reads.iter().find_map(|table| self.unsettled.get(table)).cloned();
        let cause = self.cause(stage, snapshot, &entry);
        let pending_before = self.total(stage, |entry| entry.pending);
        stage.add_files(&mut self.session)?;

        debug!("{}: {}", stage.name, cause.as_deref().unwrap_or("up to date"));
        let mut report = match (&cause, &stage.work) {
            (None, _) => {
                for table in &stage.writes {
                    let old = self.transaction.snapshot().tables[table].clone();
                    self.transaction.set_entry(table, Entry { owner: entry.owner.clone(), ..old });
                }
                StageReport { reused: self.total(stage, |entry| entry.rows), ..Default::default() }
            }
            (Some(_), Work::Query(query)) => self.run_query(stage, query, entry)?,
            (Some(_), Work::Source { source, input }) => {
                self.run_source(stage, source.as_ref(), input.as_ref(), entry)?
            }
            (Some(_), Work::Operator(work)) => {
                let run = OperatorRun {
                    stage: &stage.name,
                    work,
                    key: self.pipeline.key.as_deref(),
                    options: self.options,
                    retry_failed: self.retries(),
                    standing: self.waves.as_ref().and_then(|waves| waves.standing()),
                };
                run.run(&self.session, self.transaction, entry)?
            }
        };
        report.pending_before = pending_before;
        if let Work::Operator(work) = &stage.work {
            report.operator = Some(work.name.clone());
        }
        let has_work_left =
            self.transaction.is_dry_run() && report.operator.is_some() && report.computed > 0;
        if let Some(origin) = has_work_left.then(|| stage.name.clone()).or(waits_for.clone()) {
            self.unsettled.extend(stage.writes.iter().map(|table| (table.clone(), origin.clone())));
        }
        if cause.is_some() {
            for table in &stage.writes {
                self.session.add_file(table, self.transaction.snapshot().path(table)?)?;
            }
            if !self.unsettled.contains_key(&stage.writes[0]) {
                self.audit(stage)?;
            }
        }
        Ok(StageReport {
            stage: stage.name.clone(),
            cause,
            pending: self.total(stage, |entry| entry.pending),
            failed: self.total(stage, |entry| entry.failed),
            seconds: started.elapsed().as_secs_f64(),
            waits_for,
            ..report
        })
    }

    fn retries(&self) -> bool {
        self.options.retry_failed && !self.is_later_wave
    }

    fn looks_for_news(&self, source: &dyn Source) -> bool {
        source.fingerprint().is_none() && (!self.is_later_wave || source.echoes_the_store())
    }

    /// Why `stage` must run, if it must.
    fn cause(&self, stage: &Stage, snapshot: &Snapshot, wanted: &Entry) -> Option<String> {
        let reads_the_world = matches!(&stage.work, Work::Source { source, .. } if self.looks_for_news(source.as_ref()));
        stage.writes.iter().find_map(|table| {
            let Some(old) = snapshot.tables.get(table) else {
                return Some("it has not run yet".to_owned());
            };
            let mut inputs = wanted.inputs.iter();
            let changed = inputs.find(|(input, checksum)| old.inputs.get(*input) != Some(checksum));
            if !snapshot.is_whole(table) {
                let path = snapshot.path(table).ok()?;
                let cause = format!("{} is missing or cut short", path.display());
                warn!("table `{table}`: {cause}");
                Some(cause)
            } else if old.recipe != wanted.recipe {
                Some("its SQL or settings changed".to_owned())
            } else if let Some((input, _)) = changed {
                Some(format!("`{input}` changed"))
            } else if reads_the_world {
                Some("it looks for news on every run".to_owned())
            } else if stage.waves {
                Some("it looks for rows that wait".to_owned())
            } else if self.is_later_wave {
                None
            } else if old.pending > 0 {
                Some(format!("{} row(s) are pending", old.pending))
            } else if let Some(place) = place_with_news(stage, old) {
                Some(format!("{place} may now have what it lacked"))
            } else {
                let has_rows = matches!(stage.work, Work::Operator(_)) && old.rows > 0;
                (self.retries() && has_rows).then(|| "failed rows are tried again".to_owned())
            }
        })
    }

    fn run_query(&mut self, stage: &Stage, query: &Query, entry: Entry) -> Result<StageReport> {
        let before = self.checksums(stage);
        match (self.waves.as_mut().filter(|_| stage.waves), &self.pipeline.key) {
            (Some(waves), Some(key)) => {
                let was_wave = self
                    .transaction
                    .snapshot()
                    .tables
                    .get(&stage.name)
                    .is_some_and(|old| old.is_wave);
                if was_wave && let Ok(taken) = self.transaction.snapshot().read(&stage.name) {
                    waves.remember(&taken, key)?;
                }
                let wave = waves.take(&self.session.query(query)?, key)?;
                self.transaction.put_with(&stage.name, &wave, Entry { is_wave: true, ..entry })?;
                // A first wave can take long, and a run that is stopped in it must not forget its flags.
                // Only a new store has no finished tables that the others would make stale.
                let is_new = before.is_empty();
                if waves.is_first_with_work(is_new) {
                    self.transaction
                        .commit_some(Snapshot::WAVE, |entry| is_new || entry.owner == "engine")?;
                }
            }
            _ => self.transaction.put_batches(&stage.name, self.session.stream(query)?, entry)?,
        }
        Ok(self.whole_tables(stage, &before))
    }

    fn run_source(
        &mut self,
        stage: &Stage,
        source: &dyn Source,
        input: Option<&Query>,
        mut entry: Entry,
    ) -> Result<StageReport> {
        let rows: Vec<Row> =
            input.map(|query| self.session.rows(query)).transpose()?.unwrap_or_default();
        entry.is_echo = source.echoes_the_store();
        entry.given = hex::encode(digest([serde_json::to_vec(&rows)?]));
        let snapshot = self.transaction.snapshot().clone();
        let before = self.checksums(stage);
        let was_given_this = |table: &String| {
            let old = snapshot.tables.get(table).filter(|_| snapshot.is_whole(table));
            old.is_some_and(|old| {
                old.recipe == entry.recipe
                    && old.given == entry.given
                    && (self.is_later_wave
                        || old.pending == 0 && place_with_news(stage, old).is_none())
            })
        };
        if !self.looks_for_news(source) && stage.writes.iter().all(was_given_this) {
            for table in &stage.writes {
                let old = snapshot.tables[table].clone();
                let Entry { inputs, owner, .. } = entry.clone();
                self.transaction.set_entry(table, Entry { inputs, owner, ..old });
            }
            return Ok(self.whole_tables(stage, &before));
        }
        let previous = |table: &str| {
            let table = if table.is_empty() { &stage.name } else { table };
            snapshot.has(table).then(|| snapshot.read(table)).transpose()
        };
        let tables = if self.transaction.is_dry_run() && !source.is_cheap() {
            self.unsettled
                .extend(stage.writes.iter().map(|table| (table.clone(), stage.name.clone())));
            let as_it_was =
                |(name, columns)| previous(name).map(|old| old.unwrap_or(Table::empty(columns)));
            source.tables().into_iter().map(as_it_was).collect::<Result<_>>()?
        } else {
            let _progress = Progress::waiting(&stage.name);
            let (left_out, awaited) = Default::default();
            let input = SourceInput {
                rows: &rows,
                snapshot: &snapshot,
                stage: &stage.name,
                left_out,
                awaited,
            };
            let tables = source.read(&input, &self.options.context)?;
            (entry.pending, entry.awaited) = (input.left_out.get(), input.awaited.take());
            tables
        };
        for (name, table) in stage.writes.iter().zip(&tables) {
            self.transaction.put_with(name, table, entry.clone())?;
        }
        Ok(self.whole_tables(stage, &before))
    }

    fn audit(&self, stage: &Stage) -> Result<()> {
        #[derive(Deserialize)]
        struct Finding {
            problem: Option<String>,
            hint: Option<String>,
        }
        let Some(audit) = &stage.audit else { return Ok(()) };
        let findings: Vec<Finding> = self.session.rows(audit)?;
        let Some(first) = findings.first() else { return Ok(()) };
        let lines = listed(findings.iter().map(|one| one.problem.clone().unwrap_or_default()));
        let hint = first.hint.clone().unwrap_or_else(|| format!("the rule is in {}", audit.origin));
        Err(problem(format!("stage `{}`: {}", stage.name, lines.trim_start()), hint))
    }

    /// Queries and sources make whole tables: all their rows count as computed, unless the result
    /// is what it was.
    fn whole_tables(&self, stage: &Stage, before: &[String]) -> StageReport {
        let rows = self.total(stage, |entry| entry.rows);
        let is_echo = self.entries(stage).iter().any(|entry| entry.is_echo);
        let computed = if is_echo || self.checksums(stage) == before { 0 } else { rows };
        StageReport { computed, reused: rows - computed, ..StageReport::default() }
    }

    fn entries(&self, stage: &Stage) -> Vec<&Entry> {
        stage
            .writes
            .iter()
            .filter_map(|table| self.transaction.snapshot().tables.get(table))
            .collect()
    }

    fn checksums(&self, stage: &Stage) -> Vec<String> {
        self.entries(stage).into_iter().map(|entry| entry.checksum.clone()).collect()
    }

    fn total(&self, stage: &Stage, count: impl Fn(&Entry) -> u64) -> u64 {
        self.entries(stage).into_iter().map(count).sum()
    }
}

/// A place that may now have something that a source made its `old` table without.
fn place_with_news<'e>(stage: &Stage, old: &'e Entry) -> Option<&'e String> {
    let Work::Source { source, .. } = &stage.work else { return None };
    let mut places = old.awaited.iter();
    places.find(|(place, awaited)| source.has_arrived(place, awaited)).map(|(place, _)| place)
}
