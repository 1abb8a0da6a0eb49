//! `foresight run`

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::json;
use tracing::{info, warn};

use super::settings::{Args, Prepared};
use super::terminal::print;
use super::{Global, show};
use crate::engine::error::listed;
use crate::engine::pipeline::{self, Pipeline, StageReport};
use crate::engine::sql::dictionary::Dictionary;
use crate::engine::sql::output::{self, Format};
use crate::engine::sql::{Query, Session, quote, template};
use crate::engine::store::Snapshot;
use crate::funnel::judge::spend;
use crate::grade::demo;

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let prepared = args.prepare(&store.latest()?)?;
    let Prepared { pipeline, settings, origin, .. } = &prepared;
    let mut transaction = store.begin()?;
    settings.save(&mut transaction)?;
    origin.save(pipeline, &mut transaction)?;
    let leftovers = pipeline.leftovers(transaction.snapshot());
    let names = listed(leftovers.iter().cloned());
    if args.prune && !leftovers.is_empty() {
        transaction.retain(|table, _| leftovers.iter().all(|name| name != table));
        info!("These tables are dropped:{names}");
    } else if !leftovers.is_empty() {
        warn!(
            "the pipeline no longer makes these tables; they stay until --prune drops them:{names}"
        );
    }
    let options = prepared.options(global)?;
    let reports = pipeline::run(pipeline, &mut transaction, &options);
    spend::report().iter().for_each(|line| info!("{line}"));
    let reports = reports?;
    let is_whole = reports.iter().any(|report| report.stage == "instances");
    let demo_scores = match is_whole {
        true => demo::scores(&pipeline.project, &super::registry(), &mut transaction, options),
        false => Ok(None),
    };
    let snapshot = transaction.commit("run")?;
    drop(transaction);
    print_funnel(pipeline, &snapshot, &reports)?;
    print_unfinished(&reports);
    if is_whole {
        print_requests(&prepared, &args.add, &snapshot)?;
    }
    if let Some(scores) = demo_scores? {
        info!("{}", demo::CAPTION);
        print(&scores, Format::Table)?;
    }
    Ok(())
}

/// Says what became of the chains that were asked for, by name or by number.
fn print_requests(prepared: &Prepared, added: &[String], snapshot: &Snapshot) -> Result<()> {
    let first_column = |table: &str, query: &str| -> Result<Vec<String>> {
        if snapshot.tables.get(table).is_none_or(|entry| entry.rows == 0) {
            return Ok(Vec::new());
        }
        Ok(output::cells(&Session::over(snapshot)?.query(&Query::new(table, query))?)?.concat())
    };
    let unheeded = first_column(
        "curation",
        "SELECT instance_id FROM curation WHERE decision = 'accept' AND instance_id IN (SELECT instance_id FROM judged)
           AND instance_id NOT IN (SELECT instance_id FROM instances WHERE in_sample)",
    )?;
    let named = Vec::from_iter(added.iter().map(|id| quote(id))).join(", ");
    let query = format!("SELECT instance_id FROM candidates WHERE named_as IN ({named})");
    let added = if added.is_empty() { Vec::new() } else { first_column("candidates", &query)? };
    for id in added.iter().chain(&unheeded) {
        info!(
            "{id}: {}",
            show::fate(&prepared.pipeline.project, snapshot, id)?.replace('\n', "; ")
        );
    }
    if let Some(target @ 1..) = prepared.spec.param("target").and_then(|target| target.as_u64()) {
        let sampled = first_column("sample", "SELECT instance_id FROM sample WHERE kept")?.len();
        if (sampled as u64) < target {
            info!(
                "The sample has {sampled} of the {target} chains of its target, and no other can have a turn now."
            );
        }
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
        info!("{} stage(s) are up to date in snapshot {}", reports.len(), snapshot.number);
        return Ok(());
    }
    let query =
        template::load(&pipeline.project, "queries/summary.sql", &json!({"stages": stages}))?;
    let summary = Session::over(snapshot)?.query(&query)?;
    print(&summary, Format::Table)?;
    let (dictionary, cells) = (Dictionary::load(&pipeline.project)?, output::cells(&summary)?);
    let words =
        cells.iter().filter_map(|row| row.last()).flat_map(|reasons| reasons.split([' ', ',']));
    for code in BTreeSet::from_iter(words) {
        if let Some(meaning) = dictionary.reason(code) {
            info!("  {code}: {meaning}");
        }
    }
    Ok(())
}

/// Says which stages have rows without an answer, and how to get one.
pub(super) fn print_unfinished(reports: &[StageReport]) {
    for StageReport { stage, failed, pending, operator, .. } in reports {
        let see = |status| format!("SELECT * FROM {stage} WHERE status = '{status}'");
        if *failed > 0 {
            info!("{stage}: {failed} row(s) failed, and run again only with --retry-failed");
            info!("  foresight sql \"{}\"", see("failed"));
        }
        if *pending > 0 && operator.is_none() {
            info!("{stage}: something was left out, and the next run reads it again");
        } else if *pending > 0 {
            info!("{stage}: {pending} row(s) are pending, and the next run asks for them again");
            info!("  foresight sql \"{}\"", see("pending"));
        }
    }
}
