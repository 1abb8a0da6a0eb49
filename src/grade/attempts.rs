//! What the store keeps of a past run's attempts at an instance.

use std::io::{Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use serde_json::{Value, json};

use super::ledger;
use crate::engine::error::{suggest, usage};
use crate::engine::project::Project;
use crate::engine::sql::{Session, template};
use crate::engine::store::Snapshot;
use crate::engine::table::Row;
use crate::engine::text::normalise;
use crate::sandbox::files::open_within;

/// pytest's own frames are nine tenths of a traceback, and would crowd out the rest.
static RUNNER_FRAME: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"(?m)^  File "[^"\n]*/(_pytest|pluggy)/.*\n(    .*\n)*"#).expect("a valid pattern")
});

/// The rows of `queries/page/attempts.sql`, uncut; an error if there are none.
pub fn of(snapshot: &Snapshot, run: &str, id: &str, attempt: Option<u16>) -> Result<Vec<Row>> {
    ledger::require(snapshot, run)?;
    let variables = json!({"run": run, "instance_id": id});
    let query = template::load(&Project::current(), "queries/page/attempts.sql", &variables)?;
    let mut rows: Vec<Row> = Session::over(snapshot)?.rows(&query)?;
    let count = rows.len();
    if count == 0 {
        let results: Vec<Value> = snapshot.rows("results")?;
        let own = results.iter().filter(|result| result["run"] == run);
        let nearest = suggest(id, own.filter_map(|result| result["instance_id"].as_str()));
        let hint = match nearest.starts_with("did") {
            true => nearest,
            false => format!("`foresight show {id}` lists the runs that have one"),
        };
        bail!(usage(format!("run `{run}` has no result for {id}"), hint));
    }
    rows.retain(|row| attempt.is_none_or(|attempt| row["attempt"] == attempt));
    if rows.is_empty() {
        let message = format!("run `{run}` made {count} attempt(s) at {id}");
        bail!(usage(message, format!("give --attempt a number from 1 to {count}")));
    }
    Ok(rows)
}

/// The end of a file in the store.
#[derive(serde::Serialize)]
pub struct Log {
    pub title: String,
    /// Within the store.
    pub path: String,
    /// `None` if the file is gone.
    pub text: Option<String>,
    pub is_cut: bool,
}

/// The output of each test run that had a failure, then that of each of the agent's turns. Each
/// is cut to its last `most_bytes`.
pub fn logs(attempt: &Row, store: &Path, most_bytes: u64) -> Vec<Log> {
    let mut paths = Vec::new();
    for (column, title) in [("own_log", "PR1's tests"), ("held_out_log", "PR2's tests")] {
        let path = attempt.get(column).and_then(Value::as_str);
        paths.extend(path.map(|path| (format!("Output of {title}"), path.to_owned())));
    }
    if let Some(folder) = attempt.get("agent_log").and_then(Value::as_str) {
        let turns = (1..).map(|turn| (turn, format!("{folder}/turn-{turn}/output.log")));
        let taken = turns.take_while(|(turn, path)| *turn == 1 || store.join(path).exists());
        paths.extend(taken.map(|(turn, path)| (format!("The agent's log, turn {turn}"), path)));
    }
    let log = |(title, path): (String, String)| {
        let (text, is_cut) = read_end(store, &path, most_bytes).unzip();
        Log { title, path, text, is_cut: is_cut.unwrap_or(false) }
    };
    paths.into_iter().map(log).collect()
}

fn read_end(store: &Path, path: &str, most_bytes: u64) -> Option<(String, bool)> {
    let (mut file, mut bytes) = (open_within(store, path)?, Vec::new());
    let start = file.metadata().ok()?.len().saturating_sub(most_bytes.saturating_mul(10));
    file.seek(SeekFrom::Start(start)).ok()?;
    file.read_to_end(&mut bytes).ok()?;
    let text = normalise(&String::from_utf8_lossy(&bytes));
    let text = RUNNER_FRAME.replace_all(&text, "");
    let excess = text.len().saturating_sub(most_bytes.try_into().unwrap_or(usize::MAX));
    Some((text[text.floor_char_boundary(excess)..].to_owned(), start > 0 || excess > 0))
}
