//! The tables that keep every run. A run's rows are only ever replaced whole, so that two sets of
//! settings never share a name.

use anyhow::Result;
use serde_json::{Value, json};

use super::run::OWNER;
use super::{Grader, Run, Source};
use crate::engine::sql::{Query, Session, quote};
use crate::engine::store::{Entry, Snapshot, Transaction};
use crate::engine::table::{Row, Table, column};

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
        "mode": run.start.mode(),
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

/// The names of the settings in which an earlier run of this name differs.
pub fn changed_settings(snapshot: &Snapshot, settings: &Value) -> Result<Vec<String>> {
    let runs: Vec<Row> = snapshot.rows("runs")?;
    let earlier = runs.into_iter().find(|row| row.get("run") == settings.get("run"));
    let changed = earlier.into_iter().flatten().filter(|(name, value)| settings[name] != *value);
    Ok(changed.map(|(name, _)| name).collect())
}

/// Files what the pipeline has just made for the runs that have these `settings`.
pub fn record(transaction: &mut Transaction, settings: &[Value]) -> Result<()> {
    let mut columns =
        ["run", "model", "mode", "start", "source", "split", "release"].map(column::text).to_vec();
    columns.push(column::int("attempts"));
    columns.extend(["predictions_hash", "command", "prompt"].map(column::text));
    columns.extend([column::boolean("self_review"), column::int("timeout")]);
    columns.extend(["endpoints", "secrets", "mounts", "overrides"].map(column::text_list));
    let mut session = Session::over(transaction.snapshot())?;
    session.add_table("eval_runs", &Table::from_rows(columns, settings)?)?;

    let names: Vec<String> =
        settings.iter().filter_map(|run| run["run"].as_str()).map(quote).collect();
    let others = format!("run NOT IN ({})", names.join(", "));
    TABLES.iter().try_for_each(|(table, new)| extend(transaction, &session, table, &others, new))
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
    let (schema, batches) = session.stream(&Query::new(table, text))?;
    let mut writer = transaction.writer(schema)?;
    for batch in batches {
        writer.write(&batch?)?;
    }
    transaction.finish(table, writer, Entry { owner: OWNER.to_owned(), ..Entry::default() })
}
