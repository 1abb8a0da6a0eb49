//! Brings the store's tables up to date with a pipeline, skipping what has not changed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;
use tracing::{debug, warn};

use super::cluster::Slurm;
use super::operator::{Context, Source, SourceInput};
use super::progress::Progress;
use super::report::{self, StageReport};
use super::rows::OperatorRun;
use super::stage::{Stage, Work};
use super::{Pipeline, check, digest, graph};
use crate::engine::error::{problem, suggest, usage};
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Entry, Snapshot, Transaction};
use crate::engine::table::{Row, Table};

pub struct RunOptions {
    pub context: Context,
    /// Run only this stage and what it reads.
    pub until: Option<String>,
    pub retry_failed: bool,
    /// Where the heavy operators run, if not here.
    pub slurm: Option<Slurm>,
}

/// Runs `pipeline` within `transaction`, which the caller commits. In a dry run it only says
/// what would run.
pub fn run(
    pipeline: &Pipeline,
    transaction: &mut Transaction,
    options: &RunOptions,
) -> Result<Vec<StageReport>> {
    let selected = select(pipeline, options.until.as_deref())?;
    let before = transaction.snapshot().clone();
    let recipes = pipeline.stages.iter().flat_map(|stage| [&stage.name, &stage.recipe]);
    let fingerprint = hex::encode(digest(recipes.chain(&pipeline.funnel)));
    if before.checked.get(&pipeline.name) != Some(&fingerprint) {
        check::check(pipeline, &before)?;
        transaction.mark_checked(&pipeline.name, fingerprint);
    }
    let declared: BTreeSet<&str> =
        pipeline.stages.iter().flat_map(|stage| &stage.writes).map(String::as_str).collect();
    transaction.retain(|name, entry| entry.owner != pipeline.name || declared.contains(name));

    let session = Session::over(transaction.snapshot())?;
    let unsettled = BTreeMap::new();
    let mut runner = Runner { pipeline, options, transaction, session, unsettled };
    let mut reports = Vec::new();
    for index in selected {
        reports.push((index, runner.update(&pipeline.stages[index])?));
    }
    if transaction.is_dry_run() {
        return Ok(reports.into_iter().map(|(_, report)| report).collect());
    }
    report::sum_up_funnel(pipeline, &before, transaction.snapshot(), &mut reports)?;
    let reports: Vec<StageReport> = reports.into_iter().map(|(_, report)| report).collect();
    report::record(pipeline, transaction, &reports)?;
    Ok(reports)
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

struct Runner<'a> {
    pipeline: &'a Pipeline,
    options: &'a RunOptions,
    transaction: &'a mut Transaction,
    session: Session,
    /// In a dry run, tables that a real run would change, and the stage that would do it.
    unsettled: BTreeMap<String, String>,
}

impl Runner<'_> {
    fn update(&mut self, stage: &Stage) -> Result<StageReport> {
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
        let cause = cause(stage, snapshot, &entry, self.options.retry_failed);

        debug!("{}: {}", stage.name, cause.as_deref().unwrap_or("up to date"));
        let mut report = match (&cause, &stage.work) {
            (None, _) => {
                StageReport { reused: self.total(stage, |entry| entry.rows), ..Default::default() }
            }
            (Some(_), Work::Query(query)) => self.run_query(stage, query, entry)?,
            (Some(_), Work::Source { source, input }) => {
                self.run_source(stage, source.as_ref(), input.as_ref(), entry)?
            }
            (Some(_), Work::Operator(work)) => {
                let key = self.pipeline.key.as_deref();
                OperatorRun { stage: &stage.name, work, key, options: self.options }.run(
                    &self.session,
                    self.transaction,
                    entry,
                )?
            }
        };
        report.is_operator = matches!(stage.work, Work::Operator(_));
        let has_work_left =
            self.transaction.is_dry_run() && report.is_operator && report.computed > 0;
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

    fn run_query(&mut self, stage: &Stage, query: &Query, entry: Entry) -> Result<StageReport> {
        let (schema, batches) = self.session.stream(query)?;
        let mut writer = self.transaction.writer(schema)?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        let before = self.checksums(stage);
        self.transaction.finish(&stage.name, writer, entry)?;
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
                    && old.pending == 0
                    && place_with_news(stage, old).is_none()
            })
        };
        if source.fingerprint().is_some() && stage.writes.iter().all(was_given_this) {
            for table in &stage.writes {
                let old = snapshot.tables[table].clone();
                self.transaction.set_entry(table, Entry { inputs: entry.inputs.clone(), ..old });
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
            let input = SourceInput { rows: &rows, previous: &previous, left_out, awaited };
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
        const MOST_SHOWN: usize = 10;
        let Some(audit) = &stage.audit else { return Ok(()) };
        let findings: Vec<Finding> = self.session.rows(audit)?;
        let Some(first) = findings.first() else { return Ok(()) };
        let mut lines: Vec<String> = findings
            .iter()
            .take(MOST_SHOWN)
            .map(|f| f.problem.clone().unwrap_or_default())
            .collect();
        if findings.len() > MOST_SHOWN {
            lines.push(format!("and {} more", findings.len() - MOST_SHOWN));
        }
        let hint = first.hint.clone().unwrap_or_else(|| format!("the rule is in {}", audit.origin));
        Err(problem(format!("stage `{}`: {}", stage.name, lines.join("\n  ")), hint))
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

/// Why `stage` must run, if it must.
fn cause(stage: &Stage, snapshot: &Snapshot, wanted: &Entry, retry_failed: bool) -> Option<String> {
    let reads_the_world =
        matches!(&stage.work, Work::Source { source, .. } if source.fingerprint().is_none());
    stage.writes.iter().find_map(|table| {
        let Some(old) = snapshot.tables.get(table) else {
            return Some("it has not run yet".to_owned());
        };
        let changed =
            wanted.inputs.iter().find(|(input, checksum)| old.inputs.get(*input) != Some(checksum));
        if !snapshot.is_whole(table) {
            let cause = format!("{} is missing or cut short", snapshot.path(table).ok()?.display());
            warn!("table `{table}`: {cause}");
            Some(cause)
        } else if old.recipe != wanted.recipe {
            Some("its SQL or settings changed".to_owned())
        } else if let Some((input, _)) = changed {
            Some(format!("`{input}` changed"))
        } else if old.pending > 0 {
            Some(format!("{} row(s) are pending", old.pending))
        } else if let Some(place) = place_with_news(stage, old) {
            Some(format!("{place} may now have what it lacked"))
        } else if retry_failed && old.failed > 0 {
            Some(format!("{} failed row(s) are tried again", old.failed))
        } else {
            reads_the_world.then(|| "it looks for news on every run".to_owned())
        }
    })
}
