//! The score queries, asked about runs by name.

use anyhow::Result;
use chrono::NaiveDate;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use crate::engine::error::{problem, suggest, usage};
use crate::engine::project::Project;
use crate::engine::sql::output::Format;
use crate::engine::sql::{Session, template};
use crate::engine::store::Snapshot;
use crate::engine::table::Table;
use crate::engine::text::printable;

#[derive(Deserialize)]
struct Recorded {
    run: String,
    mode: String,
    start: String,
    attempts: i64,
}

#[derive(Default)]
pub struct Scope<'a> {
    /// Counts only the results on this split's instances, as they now are.
    pub split: Option<&'a str>,
    /// A model's cut-off: the scores also say how many chains were opened before it.
    pub cutoff: Option<NaiveDate>,
}

/// The scores of the runs `names`, or of all: laid out for reading, or as numbers, to suit `format`.
pub fn table(
    project: &Project,
    snapshot: &Snapshot,
    names: &[String],
    scope: &Scope,
    format: Format,
) -> Result<Table> {
    let runs = recorded(snapshot, names)?;
    let variables = json!({
        "cutoff": scope.cutoff,
        "split": scope.split,
        "runs": runs.iter().map(|run| &run.run).collect::<Vec<_>>(),
        "several_attempts": runs.iter().any(|run| run.attempts > 1),
    });
    let path =
        if is_for_reading(format) { "queries/scores/table.sql" } else { "queries/scores/long.sql" };
    Session::over(snapshot)?.query(&template::load(project, path, &variables)?)
}

/// Warns of each of the runs `names`, or of all, whose scores are not those of the test split.
pub fn warn_of_drift(project: &Project, snapshot: &Snapshot, names: &[String]) -> Result<()> {
    if snapshot.has("results") && snapshot.has("instances") {
        warn_from(project, snapshot, "queries/scores/drift.sql", &json!({"runs": names}))?;
    }
    Ok(())
}

/// Says what to know before believing the scores of the run that has just been graded.
pub fn warn_of_latest_run(project: &Project, snapshot: &Snapshot) -> Result<()> {
    warn_from(project, snapshot, "queries/eval/warnings.sql", &json!({}))
}

fn warn_from(project: &Project, snapshot: &Snapshot, path: &str, variables: &Value) -> Result<()> {
    #[derive(Deserialize)]
    struct Warning {
        warning: String,
    }
    let query = template::load(project, path, variables)?;
    for Warning { warning } in Session::over(snapshot)?.rows(&query)? {
        warn!("{}", printable(&warning));
    }
    Ok(())
}

/// Run `b` less run `a`, paired by instance.
pub fn compare(
    project: &Project,
    snapshot: &Snapshot,
    [a, b]: &[String; 2],
    format: Format,
) -> Result<Table> {
    let [first, second] = &recorded(snapshot, &[a.clone(), b.clone()])?[..] else {
        return Err(usage(format!("`{a}` is compared with itself"), "name two runs"));
    };
    if (&first.mode, &first.start) != (&second.mode, &second.start) {
        warn!(
            "`{a}` is in mode {} from {} and `{b}` in mode {} from {}, so they had different tasks",
            first.mode, first.start, second.mode, second.start
        );
    }
    let variables = json!({"a": a, "b": b, "as_text": is_for_reading(format)});
    let query = template::load(project, "queries/scores/compare.sql", &variables)?;
    let table = Session::over(snapshot)?.query(&query)?;
    if table.is_empty() {
        let message = format!("no instance has a score in both `{a}` and `{b}`");
        return Err(problem(
            message,
            "run both on the same --split and --release; an instance that has changed is another",
        ));
    }
    Ok(table)
}

/// Fails unless the store has runs, and among them all of `names`.
pub fn require_runs(snapshot: &Snapshot, names: &[String]) -> Result<()> {
    recorded(snapshot, names).map(drop)
}

fn is_for_reading(format: Format) -> bool {
    matches!(format, Format::Table | Format::Markdown)
}

/// The runs `names` in that order, each once; every run if there are no names.
fn recorded(snapshot: &Snapshot, names: &[String]) -> Result<Vec<Recorded>> {
    if !snapshot.has("runs") {
        return Err(problem("nothing has been graded in this store", "`foresight eval` does that"));
    }
    let mut runs: Vec<Recorded> = snapshot.read("runs")?.rows()?;
    if let Some(name) = names.iter().find(|name| runs.iter().all(|run| run.run != **name)) {
        let hint = suggest(name, runs.iter().map(|run| &run.run));
        return Err(usage(format!("there is no run `{name}`"), hint));
    }
    runs.retain(|run| names.is_empty() || names.contains(&run.run));
    runs.sort_by_key(|run| (names.iter().position(|name| *name == run.run), run.run.clone()));
    Ok(runs)
}
