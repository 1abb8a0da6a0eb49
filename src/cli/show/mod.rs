//! `foresight show`

mod attempts;
mod jobs;
mod layout;
mod outcomes;

use std::io::Write;

use anyhow::Result;
use serde_json::{Value, json};

use self::layout::{fields, passage, section, text};
use self::outcomes::{MATRIX_ROWS, SETS};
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
const LONGEST_PASSAGE: usize = 80;

#[derive(clap::Args)]
pub struct Args {
    /// The chain, such as tidbits__1-8
    instance_id: String,
    /// List every test, and print long statements, patches and logs whole
    #[arg(long)]
    all: bool,
    /// Print the logs of this state, or of `pr1_environment` or `pr2_environment`, and nothing else
    #[arg(long, value_name = "STATE")]
    log: Option<String>,
    /// Print what this run did on the chain: its patch, the failed tests, their output and the agent's log
    #[arg(long, value_name = "NAME", conflicts_with = "log")]
    run: Option<String>,
    /// Only this one of the run's attempts
    #[arg(long, value_name = "N", requires = "run")]
    attempt: Option<u16>,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let snapshot = store.latest_with_tables()?;
    let print = |text: &str| Ok(std::io::stdout().write_all(printable(text).as_bytes())?);
    // A result outlives its chain, so the chain is not looked for.
    if let Some(run) = &args.run {
        let found = crate::grade::attempts::of(&snapshot, run, &args.instance_id, args.attempt)?;
        let described = found.into_iter().map(|one| attempts::describe(one, store.dir(), args.all));
        return print(described.collect::<String>().trim_start());
    }
    let chain = Chain::open(&global.project()?, &snapshot, &args.instance_id)?;
    let identity = chain.identity()?;
    let text = match &args.log {
        Some(state) => chain.logs(state, store.dir())?,
        None => [
            format!("{} ({})\n{}\n", chain.id, text(&identity["repo"]), chain.fate(&identity)?),
            chain.evidence(&identity)?,
            chain.texts(args.all)?,
            chain.verdicts()?,
            chain.corrections()?,
            chain.validation()?,
            chain.fairness(args.all)?,
            chain.matrix(args.all)?,
            chain.runs(store.dir())?,
            chain.results()?,
        ]
        .concat(),
    };
    print(&text)
}

/// How far the chain `id` got, and why no further.
pub fn fate(project: &Project, snapshot: &Snapshot, id: &str) -> Result<String> {
    let chain = Chain::open(project, snapshot, id)?;
    chain.fate(&chain.identity()?)
}

/// Reads whatever the store has: a pipeline can be edited, or stopped after any stage.
struct Chain<'a> {
    session: Session,
    snapshot: &'a Snapshot,
    id: &'a str,
    states: Vec<String>,
    dictionary: Dictionary,
}

impl<'a> Chain<'a> {
    fn open(project: &Project, snapshot: &'a Snapshot, id: &'a str) -> Result<Self> {
        let session = Session::over(snapshot)?;
        let states = session.query(&template::load(project, "queries/states.sql", &Row::new())?)?;
        let (states, dictionary) = (cells(&states)?.concat(), Dictionary::load(project)?);
        Ok(Self { session, snapshot, id, states, dictionary })
    }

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

    fn fate(&self, identity: &Value) -> Result<String> {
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
        Ok(fate)
    }

    fn evidence(&self, identity: &Value) -> Result<String> {
        let is = |column: &str, key: &str| format!("{column} = {}", quote(&text(&identity[key])));
        let mut lines = Vec::new();
        for (pr, landed) in [("pr1", "created_at"), ("pr2", "pr2_created_at")] {
            let head = format!("{pr}_head_sha");
            let condition = format!("{} AND {}", is("repo", "repo"), is("head_sha", &head));
            let change = self.select("*", "changes", &condition)?.pop().unwrap_or_default();
            let [base, head] = [format!("{pr}_base_sha"), head].map(|sha| text(&identity[sha]));
            let (date, title) = (text(&identity[landed]), text(&change["title"]));
            lines.push(vec![
                pr.to_uppercase(),
                format!("{base:.10}..{head:.10}  landed {date:.10}  {title}"),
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
        let tested = self.row("validated_rules")?;
        if let Some(rationale) = tested["rationale"].as_str() {
            let verdicts = ["eligibility", "attribution"].map(|key| tested[key].as_str());
            let verdicts = Vec::from_iter(verdicts.into_iter().flatten()).join(", ");
            lines.push(vec![
                "after the tests".to_owned(),
                format!("{verdicts} (by rules)  {rationale}"),
            ]);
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
            "pr1_selected_tests",
            "anticipation_selected_tests",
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

    /// The statements and both patches, as far as the chain has them.
    fn texts(&self, all: bool) -> Result<String> {
        let mut row = self.row("instances")?;
        if row.is_null() {
            let (one, two) = (self.row("pr1_diffs")?, self.row("pr2_diffs")?);
            row = json!({"patch": one["patch"], "anticipation_patch": two["patch"]});
        }
        let parts = [
            ("PR1's statement", "problem_statement"),
            ("PR1's patch", "patch"),
            ("PR2's statement", "pr2_problem_statement"),
            ("PR2's patch", "anticipation_patch"),
        ];
        let most = if all { usize::MAX } else { LONGEST_PASSAGE };
        Ok(parts.map(|(heading, column)| passage(heading, &text(&row[column]), most)).concat())
    }

    fn corrections(&self) -> Result<String> {
        let line = |row: &Value| {
            ["reviewer", "verdict", "value", "note"].map(|key| text(&row[key])).into()
        };
        Ok(section("Corrections", &Vec::from_iter(self.rows("corrections")?.iter().map(line))))
    }

    fn results(&self) -> Result<String> {
        let columns = ["run", "attempt", "mode", "status", "x", "y", "resolved"];
        let line = |row: &Value| columns.map(|key| text(&row[key])).into();
        let mut lines: Vec<Vec<String>> = self.rows("results")?.iter().map(line).collect();
        lines.sort();
        if !lines.is_empty() {
            lines.insert(0, columns.map(String::from).into());
        }
        Ok(section("Results", &lines))
    }
}
