//! `foresight show`

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::Global;
use crate::engine::error::{problem, suggest};
use crate::engine::project::Project;
use crate::engine::sql::dictionary::Dictionary;
use crate::engine::sql::output::cells;
use crate::engine::sql::template;
use crate::engine::sql::{Query, Session, quote};
use crate::engine::store::Snapshot;
use crate::engine::table::Row;
use crate::engine::text::printable;

const FUNNEL: [&str; 5] = ["candidates", "judged", "executable", "statement", "sample"];
/// In the order of the matrix. Tests in none of the first four are shown only on request.
const SETS: [&str; 6] = [
    "ANTICIPATION_FAIL_TO_PASS",
    "FAIL_TO_PASS",
    "PR2_FAIL_TO_PASS",
    "flaky_tests",
    "PASS_TO_PASS",
    "PR2_PASS_TO_PASS",
];
const MATRIX_ROWS: usize = 30;

#[derive(clap::Args)]
pub struct Args {
    /// The chain, such as tidbits__1-8
    instance_id: String,
    /// List every test, not only the first of those whose outcome changes
    #[arg(long)]
    all: bool,
    /// Print the logs of this state, or of `pr1_environment` or `pr2_environment`, and nothing else
    #[arg(long, value_name = "STATE")]
    log: Option<String>,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let snapshot = store.latest_with_tables()?;
    let (project, session) = (Project::current(), Session::over(&snapshot)?);
    let states =
        cells(&session.query(&template::load(&project, "queries/states.sql", &Row::new())?)?)?
            .concat();
    let dictionary = Dictionary::load(&project)?;
    let chain = Chain { session, snapshot: &snapshot, id: &args.instance_id, states, dictionary };
    let identity = chain.identity()?;
    let text = match &args.log {
        Some(state) => chain.logs(state, store.dir())?,
        None => [
            chain.summary(&identity)?,
            chain.evidence(&identity)?,
            chain.verdicts()?,
            chain.validation()?,
            chain.fairness(args.all)?,
            chain.matrix(args.all)?,
            chain.runs(store.dir())?,
        ]
        .concat(),
    };
    Ok(std::io::stdout().write_all(printable(&text).as_bytes())?)
}

/// Reads whatever the store has: a pipeline can be edited, or stopped after any stage.
struct Chain<'a> {
    session: Session,
    snapshot: &'a Snapshot,
    id: &'a str,
    states: Vec<String>,
    dictionary: Dictionary,
}

impl Chain<'_> {
    fn select(&self, columns: &str, table: &str, condition: &str) -> Result<Vec<Value>> {
        match self.snapshot.has(table) {
            true => self.session.rows(&Query::new(
                "show",
                format!("SELECT {columns} FROM {table} WHERE {condition}"),
            )),
            false => Ok(Vec::new()),
        }
    }

    fn rows(&self, table: &str) -> Result<Vec<Value>> {
        self.select("*", table, &format!("instance_id = {}", quote(self.id)))
    }

    fn row(&self, table: &str) -> Result<Value> {
        Ok(self.rows(table)?.pop().unwrap_or_default())
    }

    /// The mined chain, or else the imported one.
    fn identity(&self) -> Result<Value> {
        let mut known = Vec::new();
        for table in ["candidates", "chains", "instances"] {
            if let Some(row) = self.rows(table)?.pop() {
                return Ok(row);
            }
            known.extend(
                self.select("instance_id", table, "true")?
                    .iter()
                    .map(|row| text(&row["instance_id"])),
            );
        }
        let nearest = Some(suggest(self.id, known)).filter(|hint| hint.starts_with("did"));
        let list = "`foresight sql \"SELECT instance_id FROM candidates\"` lists the chains";
        Err(problem(
            format!("the store has no chain `{}`", self.id),
            nearest.unwrap_or(list.to_owned()),
        ))
    }

    fn summary(&self, identity: &Value) -> Result<String> {
        let mut fate = format!("not mined in this store ({})", text(&identity["provenance"]));
        // A chain that the tests led to enters at validation.
        let is_bisected = identity["mining_category"] == "bisection";
        for stage in FUNNEL.into_iter().skip(if is_bisected { 2 } else { 0 }) {
            let row = self.row(stage)?;
            match row["kept"].as_bool() {
                Some(true) if stage == "sample" => fate = "kept by every stage".to_owned(),
                Some(true) => {
                    fate = format!("kept as far as {stage}; no later stage has run on it")
                }
                Some(false) => {
                    let reason = text(&row["reason"]);
                    fate = format!("dropped at {stage}: {reason}");
                    fate.extend(
                        self.dictionary.reason(&reason).map(|meaning| format!("\n{meaning}")),
                    );
                    fate.extend(
                        row["detail"].as_str().map(|detail| format!("\n{}", detail.trim_end())),
                    );
                    break;
                }
                None => break,
            }
        }
        Ok(format!("{} ({})\n{fate}\n", self.id, text(&identity["repo"])))
    }

    fn evidence(&self, identity: &Value) -> Result<String> {
        let is = |column: &str, key: &str| format!("{column} = {}", quote(&text(&identity[key])));
        let mut lines = Vec::new();
        for pr in ["pr1", "pr2"] {
            let head = format!("{pr}_head_sha");
            let condition = format!("{} AND {}", is("repo", "repo"), is("head_sha", &head));
            let change = self.select("*", "changes", &condition)?.pop().unwrap_or_default();
            let [base, head] = [format!("{pr}_base_sha"), head].map(|sha| text(&identity[sha]));
            let (date, title) = (text(&change["created_at"]), text(&change["title"]));
            lines.push(vec![
                pr.to_uppercase(),
                format!("{base:.10}..{head:.10}  {date:.10}  {title}"),
            ]);
        }
        lines
            .extend(fields(identity, &["mining_category", "mining_evidence", "score", "gap_days"]));
        let condition =
            ["repo", "pr1_head_sha", "pr2_head_sha"].map(|key| is(key, key)).join(" AND ");
        for edge in self.select("*", "edges", &condition)? {
            let [source, rank, evidence] =
                ["source", "rank", "evidence"].map(|key| text(&edge[key]));
            lines.push(vec![format!("{source} edge, rank {rank}"), evidence]);
        }
        Ok(section("Evidence", &lines))
    }

    fn verdicts(&self) -> Result<String> {
        let judged = self.row("judged")?;
        let mut lines = Vec::new();
        for verdict in
            ["eligibility", "attribution"].into_iter().filter(|key| !judged[key].is_null())
        {
            let [value, judge, rationale] =
                ["", "_judge", "_rationale"].map(|end| text(&judged[format!("{verdict}{end}")]));
            lines.push(vec![verdict.to_owned(), format!("{value} (by {judge})  {rationale}")]);
        }
        lines.extend(fields(
            &self.row("statement")?,
            &["clarity_score", "pr1_code", "pr2_spec_code", "fairness"],
        ));
        let labels = [
            "severity",
            "impact",
            "reach",
            "failure_mode",
            "mechanism",
            "difficulty",
            "pr1_difficulty",
        ];
        lines.extend(fields(&self.row("labels")?, &labels));
        Ok(section("Verdicts", &lines))
    }

    fn validation(&self) -> Result<String> {
        let row = self.row("executable")?;
        let names = [
            "attainability",
            "transplant_origin",
            "overlay_form",
            "pr1_test_files",
            "anticipation_test_files",
        ];
        let mut lines = fields(&row, &names);
        for set in SETS.into_iter().chain([
            "attainable_tests",
            "regression_tests",
            "p2p_excluded_gold_fail",
        ]) {
            let size = row[set].as_array().map(Vec::len).filter(|size| *size > 0);
            lines.extend(size.map(|size| vec![set.to_owned(), size.to_string()]));
        }
        Ok(section("Validation", &lines))
    }

    /// What is graded, and each test that is not with the reason.
    fn fairness(&self, all: bool) -> Result<String> {
        let row = match self.row("instances")? {
            Value::Null => self.row("fair_sets")?,
            instance => instance,
        };
        let mut lines = fields(&row, &["fair", "unfair_reason"]);
        lines.extend(fields(&self.row("fair_sets")?, &["reworded"]));
        lines.extend(fields(&self.row("statement_findings")?, &["unstated_numbers"]));
        for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"] {
            let size = row[set].as_array().map(Vec::len);
            lines.extend(size.map(|size| vec![set.to_owned(), size.to_string()]));
        }
        let removed = row["removed_tests"].as_array().map_or(&[][..], Vec::as_slice);
        let shown = removed.iter().take(if all { usize::MAX } else { MATRIX_ROWS });
        let line =
            |test: &Value| ["reason", "test_set", "test_id"].map(|key| text(&test[key])).into();
        let listed: Vec<Vec<String>> = shown.map(line).collect();
        let mut shown = section("Graded on", &lines) + &section("Removed tests", &listed);
        if listed.len() < removed.len() {
            shown += &format!("  {} more with --all\n", removed.len() - listed.len());
        }
        Ok(shown)
    }

    fn matrix(&self, all: bool) -> Result<String> {
        let (chain, outcomes) = (self.row("executable")?, self.rows("test_outcomes")?);
        let mut tests: BTreeMap<String, BTreeMap<String, BTreeSet<String>>> = BTreeMap::new();
        for row in &outcomes {
            let states = tests.entry(text(&row["test_id"])).or_default();
            states.entry(text(&row["state"])).or_default().insert(text(&row["outcome"]));
        }
        let states: Vec<&str> = self
            .states
            .iter()
            .map(String::as_str)
            .filter(|state| outcomes.iter().any(|row| row["state"] == *state))
            .collect();
        let members = SETS.map(|set| {
            chain[set]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .collect::<BTreeSet<_>>()
        });
        let set_of =
            |test: &str| members.iter().position(|set| set.contains(test)).unwrap_or(SETS.len());
        let mut listed: Vec<&String> = tests.keys().collect();
        listed.sort_by_key(|test| set_of(test));
        if !all {
            // With nothing fixed, the tests that never pass are what there is to explain.
            let is_telling = |test: &&String| match members[1].is_empty() || members[2].is_empty() {
                true => !(4..SETS.len()).contains(&set_of(test)),
                false => set_of(test) < 4,
            };
            listed.retain(is_telling);
            listed.truncate(MATRIX_ROWS);
        }
        if listed.is_empty() {
            return Ok(String::new());
        }

        let mut lines =
            vec![states.iter().chain(&["test"]).map(|name| (*name).to_owned()).collect()];
        for test in &listed {
            let cell = |state: &&str| match tests[*test].get(*state) {
                Some(seen) => Vec::from_iter(seen.iter().cloned()).join("/"),
                None => "-".to_owned(),
            };
            lines.push(states.iter().map(cell).chain([(*test).clone()]).collect());
        }
        let mut shown = section("Outcomes", &lines);
        if listed.len() < tests.len() {
            shown += &format!("  {} more with --all\n", tests.len() - listed.len());
        }
        let failures = outcomes.iter().filter(|row| {
            row["state"] == "held_out"
                && row["attempt"] == 1
                && members[0].contains(text(&row["test_id"]).as_str())
        });
        let failures = failures.map(|row| vec![text(&row["test_id"]), text(&row["message"])]);
        let failures: Vec<_> = failures.take(if all { usize::MAX } else { MATRIX_ROWS }).collect();
        Ok(shown + &section("How PR1 fails the held-out tests", &failures))
    }

    /// Each install and each run of a state, by name.
    fn jobs(&self) -> Result<Vec<(String, Value)>> {
        let mut jobs = Vec::new();
        for name in ["pr1_environment", "pr2_environment"] {
            jobs.extend(
                self.rows(&format!("{name}s"))?.into_iter().map(|row| (name.to_owned(), row)),
            );
        }
        let mut runs = self.rows("state_runs")?;
        runs.sort_by_key(|run| self.states.iter().position(|state| run["state"] == *state));
        jobs.extend(runs.into_iter().map(|run| (text(&run["state"]), run)));
        Ok(jobs)
    }

    fn runs(&self, store: &Path) -> Result<String> {
        let mut lines = Vec::new();
        for (name, job) in self.jobs()? {
            let log = job["log"].as_str().map(|log| store.join(log).display().to_string());
            lines.push(vec![title(&name, &job), result(&job), log.unwrap_or_default()]);
        }
        Ok(section("Runs", &lines))
    }

    fn logs(&self, state: &str, store: &Path) -> Result<String> {
        let jobs = self.jobs()?;
        let mut shown = String::new();
        for (name, job) in jobs.iter().filter(|(name, _)| name == state) {
            let log = job["log"].as_str().and_then(|log| std::fs::read(store.join(log)).ok());
            let log = log.map_or("(no log)".to_owned(), |log| {
                crate::engine::text::normalise(&String::from_utf8_lossy(&log))
            });
            shown += &format!("== {}: {}\n{log}\n", title(name, job), result(job));
        }
        if shown.is_empty() {
            let hint = match jobs.is_empty() {
                true => "nothing ran for it; without --log, this command says why".to_owned(),
                false => suggest(state, jobs.iter().map(|(name, _)| name)),
            };
            return Err(problem(format!("`{state}` did not run for {}", self.id), hint));
        }
        Ok(shown)
    }
}

fn title(name: &str, job: &Value) -> String {
    let notes = [
        (!name.starts_with("pr1_") && job["tests_from"] == "pr1").then(|| "PR1's tests".to_owned()),
        (job["form"] == "hunks").then(|| "hunks".to_owned()),
        job["attempt_number"]
            .as_i64()
            .filter(|attempt| *attempt > 1)
            .map(|attempt| format!("attempt {attempt}")),
        (job["used"] == false).then(|| "not used".to_owned()),
    ];
    notes.into_iter().flatten().fold(name.to_owned(), |title, note| format!("{title}, {note}"))
}

fn result(job: &Value) -> String {
    let count = |key: &str| job[key].as_array().map_or(0, Vec::len);
    let passed =
        job["tests"].as_array().into_iter().flatten().filter(|test| test["outcome"] == "passed");
    match job["state_status"].as_str() {
        _ if job["status"] != "done" => text(&job["reason"]),
        None => text(&job["interpreter"]),
        Some("ran") if count("collection_errors") > 0 => {
            format!(
                "{} of {} passed, {} not collected",
                passed.count(),
                count("tests"),
                match count("collection_errors") {
                    1 => "1 file".to_owned(),
                    files => format!("{files} files"),
                }
            )
        }
        Some("ran") => format!("{} of {} passed", passed.count(), count("tests")),
        Some(status) => format!("{status}: {}", text(&job["detail"])),
    }
}

fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(text).collect::<Vec<_>>().join(", "),
        Value::Number(number) if number.is_f64() => {
            format!("{:.2}", number.as_f64().unwrap_or_default())
        }
        other => other.to_string(),
    }
}

/// The named columns that have a value, one to a line.
fn fields(row: &Value, names: &[&str]) -> Vec<Vec<String>> {
    let lines = names.iter().map(|name| vec![(*name).to_owned(), text(&row[name])]);
    lines.filter(|line| !line[1].is_empty()).collect()
}

/// Aligned columns under a heading; nothing if there are no lines. A cell keeps its first line.
fn section(heading: &str, lines: &[Vec<String>]) -> String {
    let Some(first) = lines.first() else { return String::new() };
    let cell =
        |line: &[String], column: usize| line[column].lines().next().unwrap_or("").to_owned();
    let width = |column| {
        lines.iter().map(|line| cell(line, column).chars().count()).max().unwrap_or(0).min(60)
    };
    let widths: Vec<usize> = (0..first.len()).map(width).collect();
    let mut shown = format!("\n{heading}\n");
    for line in lines {
        let cells = widths
            .iter()
            .enumerate()
            .map(|(column, width)| format!("  {:width$}", cell(line, column)));
        shown += cells.collect::<String>().trim_end();
        shown.push('\n');
    }
    shown
}
