//! What one run did on a chain, and how it failed.

use std::path::Path;

use serde_json::Value;

use super::LONGEST_PASSAGE;
use super::layout::{ending, fields, passage, section, text};
use super::outcomes::MATRIX_ROWS;
use crate::engine::table::Row;
use crate::grade::attempts::{Log, logs};

const FIELDS: [&str; 12] = [
    "model",
    "mode",
    "start",
    "status",
    "x",
    "y",
    "resolved",
    "recalled_names",
    "exit_code",
    "agent_seconds",
    "cost_usd",
    "detail",
];
/// An agent that prints JSON has few lines, and long ones.
const LONGEST_LOG_BYTES: u64 = 16_000;

pub fn describe(attempt: Row, store: &Path, all: bool) -> String {
    let most = |limit| if all { usize::MAX } else { limit };
    let logs = logs(&attempt, store, if all { u64::MAX } else { LONGEST_LOG_BYTES });
    let attempt = Value::Object(attempt);
    let [id, run, number] = ["instance_id", "run", "attempt"].map(|key| text(&attempt[key]));
    let mut lines = fields(&attempt, &FIELDS);
    let folder = attempt["agent_log"].as_str().map(|log| store.join(log).display().to_string());
    lines.extend(folder.map(|folder| vec!["agent_log".to_owned(), folder]));

    let mut shown = section(&format!("{id}: run {run}, attempt {number}"), &lines);
    shown += &passage("Patch", &text(&attempt["patch"]), most(LONGEST_PASSAGE));
    shown += &failures(&attempt["failures"], most(MATRIX_ROWS));
    for Log { title, path, text, is_cut } in logs {
        let heading = format!("{title} ({})", store.join(path).display());
        let body = text.as_deref().unwrap_or("(the file is gone)");
        shown += &ending(&heading, body, most(LONGEST_PASSAGE), is_cut);
    }
    shown
}

fn failures(failures: &Value, most: usize) -> String {
    let failures = failures.as_array().map_or(&[][..], Vec::as_slice);
    let mut body = String::new();
    for test in failures.iter().take(most) {
        let [id, set, outcome] = ["test_id", "test_set", "outcome"].map(|key| text(&test[key]));
        let doubt = if test["in_doubt"] == true { ", flaky" } else { "" };
        body += &format!("{id}  {outcome} ({set}{doubt})\n");
        body.extend(text(&test["message"]).lines().map(|line| format!("    {line}\n")));
    }
    if failures.len() > most {
        body += &format!("{} more with --all\n", failures.len() - most);
    }
    passage("Failed tests", &body, usize::MAX)
}
