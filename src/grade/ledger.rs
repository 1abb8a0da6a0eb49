//! The tables that keep every run. A run's rows are replaced whole, or some of them under the same
//! settings, so that two sets of settings never share a name.

use anyhow::Result;
use serde_json::{Value, json};

use super::run::OWNER;
use super::{Grader, Run, Source};
use crate::engine::error::{suggest, usage};
use crate::engine::sql::{Query, Session, quote};
use crate::engine::store::{Entry, Snapshot, Transaction};
use crate::engine::table::{Row, Table, column, text_of};

/// Each kept table, and the query for its new rows.
pub const TABLES: [(&str, &str); 4] = [
    ("runs", "SELECT * FROM eval_runs"),
    ("results", "SELECT * FROM eval_results"),
    ("result_tests", "SELECT * EXCLUDE (request) FROM eval_result_tests"),
    ("predictions", "SELECT run, instance_id, attempt, patch FROM eval_predictions"),
];

/// All that decides what `run` measures, as its row of `runs`.
pub fn settings(run: &Run, grader: &Grader, split: &str) -> Value {
    let agent = grader.agent.as_ref();
    let files = match &run.source {
        Source::Files(files) => Some(blake3::hash(json!(files).to_string().as_bytes())),
        _ => None,
    };
    json!({
        "run": run.name,
        "model": run.model,
        "mode": run.mode,
        "start": run.start,
        "source": run.source.name(),
        "split": split,
        "release": grader.release,
        "attempts": run.source.attempts(),
        "predictions_hash": files.map(|hash| hash.to_string()),
        "command": agent.map(|agent| &agent.command),
        "prompt": agent.map(|agent| &agent.prompt),
        "self_review": agent.map(|agent| agent.self_review),
        "timeout": agent.map(|agent| agent.timeout),
        "endpoints": agent.map(|agent| &agent.endpoints),
        "secrets": agent.map(|agent| &agent.secrets),
        "mounts": agent.map(|agent| &agent.mounts),
        "overrides": grader.sets,
    })
}

/// The settings that say which instances a run covers, and not what it measures.
const COVERAGE: [&str; 2] = ["split", "predictions_hash"];

pub fn find(snapshot: &Snapshot, name: &str) -> Result<Option<Row>> {
    Ok(snapshot.rows("runs")?.into_iter().find(|row| text_of(row, "run") == name))
}

/// The settings of the run `name`, which must be there.
pub fn require(snapshot: &Snapshot, name: &str) -> Result<Row> {
    let runs: Vec<Row> = snapshot.rows("runs")?;
    let hint = || match runs.is_empty() {
        true => "`foresight eval` makes one".to_owned(),
        false => suggest(name, runs.iter().map(|run| text_of(run, "run"))),
    };
    let run = runs.iter().find(|run| text_of(run, "run") == name).cloned();
    run.ok_or_else(|| usage(format!("there is no run `{name}`"), hint()))
}

/// The names of the settings in which a run differs from an `earlier` one.
pub fn changed_settings(earlier: &Row, settings: &Value) -> Vec<String> {
    let changed = earlier.iter().filter(|(name, value)| settings[name] != **value);
    changed.map(|(name, _)| name.clone()).collect()
}

/// The settings of one run that has the results of both, or the names of those that forbid it.
pub fn joined(earlier: &Row, settings: &Value) -> Result<Value, Vec<String>> {
    let (coverage, others): (Vec<_>, Vec<_>) = changed_settings(earlier, settings)
        .into_iter()
        .partition(|name| COVERAGE.contains(&&**name));
    let mut joined = settings.clone();
    for name in coverage {
        let (old, new) = (text_of(earlier, &name), settings[&name].as_str().unwrap_or_default());
        joined[&name] = match name.as_str() {
            "split" if old.contains(new) => old.into(),
            "split" => format!("({old}\n) OR ({new}\n)").into(),
            _ => blake3::hash(format!("{old}{new}").as_bytes()).to_string().into(),
        };
    }
    if others.is_empty() { Ok(joined) } else { Err(others) }
}

pub fn runs_table(settings: &[Value]) -> Result<Table> {
    let mut columns =
        ["run", "model", "mode", "start", "source", "split", "release"].map(column::text).to_vec();
    columns.push(column::int("attempts"));
    columns.extend(["predictions_hash", "command", "prompt"].map(column::text));
    columns.extend([column::boolean("self_review"), column::int("timeout")]);
    columns.extend(["endpoints", "secrets", "mounts", "overrides"].map(column::text_list));
    Table::from_rows(columns, settings)
}

/// Files what the pipeline has just made for the runs that have these `settings`. It replaces all
/// their results or, if any are named, those of the instances `only`.
pub fn record(transaction: &mut Transaction, settings: &[Value], only: &[String]) -> Result<()> {
    let mut session = Session::over(transaction.snapshot())?;
    session.add_table("eval_runs", &runs_table(settings)?)?;
    let others = not_among("run", settings.iter().filter_map(|run| run["run"].as_str()));
    for (table, new) in TABLES {
        let kept = match only.is_empty() || table == "runs" {
            true => others.clone(),
            false => format!("{others} OR {}", not_among("instance_id", only)),
        };
        extend(transaction, &session, table, &kept, new)?;
    }
    Ok(())
}

pub fn delete(transaction: &mut Transaction, names: &[String]) -> Result<()> {
    let runs: Vec<Row> = transaction.snapshot().rows("runs")?;
    let known = Vec::from_iter(runs.iter().map(|run| text_of(run, "run")));
    names.iter().try_for_each(|name| require(transaction.snapshot(), name).map(drop))?;
    let session = Session::over(transaction.snapshot())?;
    for (table, _) in TABLES {
        let query = format!("SELECT * FROM {table} WHERE {}", not_among("run", names));
        let entry = Entry { owner: OWNER.to_owned(), ..Entry::default() };
        transaction.put_batches(table, session.stream(&Query::new(table, query))?, entry)?;
    }
    // The working tables hold the latest run's rows too, and those of the latest audit its patches.
    let is_working = |table: &str| table.starts_with("eval_") || table.starts_with("failure");
    transaction.retain(|table, entry| !(super::owns(entry) && is_working(table)));
    if known.iter().all(|run| names.iter().any(|name| name == run)) {
        transaction.retain(|table, _| TABLES.iter().all(|(kept, _)| *kept != table));
    }
    Ok(())
}

fn not_among<S: AsRef<str>>(column: &str, values: impl IntoIterator<Item = S>) -> String {
    let quoted = Vec::from_iter(values.into_iter().map(|value| quote(value.as_ref())));
    format!("{column} NOT IN ({})", quoted.join(", "))
}

/// Makes `table` its rows that meet `kept`, and then those of the query `new`.
pub(super) fn extend(
    transaction: &mut Transaction,
    session: &Session,
    table: &str,
    kept: &str,
    new: &str,
) -> Result<()> {
    let text = match transaction.snapshot().has(table) {
        true => {
            format!("SELECT * FROM {table} WHERE {kept} UNION ALL BY NAME SELECT * FROM ({new}\n)")
        }
        false => new.to_owned(),
    };
    let entry = Entry { owner: OWNER.to_owned(), ..Entry::default() };
    transaction.put_batches(table, session.stream(&Query::new(table, text))?, entry)
}
