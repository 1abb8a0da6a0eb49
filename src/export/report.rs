//! The HTML report: one file that loads nothing.
//!
//! The page's script builds it from JSON, and only ever sets text. What the list of chains needs is
//! plain JSON; the rest of each chain is compressed, and unpacked when someone opens it, so the
//! page is as quick with thousands of chains as with ten.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::Compression;
use flate2::write::GzEncoder;
use rayon::prelude::*;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::card;
use crate::engine::pipeline::map::Map;
use crate::engine::project::Project;
use crate::engine::sql::dictionary::Dictionary;
use crate::engine::sql::{Session, template};
use crate::engine::store::Snapshot;
use crate::engine::table::{Row, Table, text_of};
use crate::grade::attempts;
use crate::model::instance as columns;

const STYLE: &str = include_str!("templates/report.css");
const SCRIPT: &str =
    concat!(include_str!("templates/curation.js"), include_str!("templates/report.js"));

const STAGES: [&str; 5] = ["candidates", "judged", "executable", "statement", "sample"];
/// The columns of `queries/page/chains.sql` that the list shows and searches.
const LISTED: [&str; 10] = [
    "instance_id",
    "repo",
    "title",
    "standing",
    "reason",
    "attainability",
    "severity",
    "mining_category",
    "language",
    "gap_days",
];
/// Each query of `queries/page` that gives rows to a chain, and the tables that it needs.
const PARTS: [(&str, &[&str]); 5] = [
    ("tests", &[]),
    ("states", &["state_runs", "test_outcomes"]),
    ("rationales", &["judged"]),
    ("scores", &["results"]),
    ("attempts", &["results", "result_tests", "predictions"]),
];
/// Chains that are compressed together.
const PACK: usize = 16;
/// Characters of a patch that are shown.
const LONGEST_TEXT: usize = 60_000;
/// Characters of an attempt's patch, of its failures' messages, and of each of its logs.
const LONGEST_ATTEMPT: u64 = 12_000;
/// The same for all attempts together, so that more runs make each shorter and the page no larger.
const ALL_ATTEMPTS: u64 = 6_000_000;
/// Failed tests that an attempt lists.
const MOST_FAILURES: usize = 10;

pub fn page(
    project: &Project,
    snapshot: &Snapshot,
    store: &Path,
    release: Option<&str>,
) -> Result<String> {
    let mut session = Session::over(snapshot)?;
    if !snapshot.has("instances") {
        session.add_table("instances", &Table::empty(columns::fields()))?;
    }
    let stages: Vec<&str> = STAGES.into_iter().filter(|stage| snapshot.has(stage)).collect();
    let results = snapshot.tables.get("results").map_or(0, |results| results.rows);
    let longest_attempt = LONGEST_ATTEMPT.min(ALL_ATTEMPTS / results.max(1));
    let variables = json!({
        "longest_attempt": longest_attempt,
        "most_failures": MOST_FAILURES,
        "tables": snapshot.tables.keys().collect::<Vec<_>>(),
        "stages": stages,
        "split": "exported",
        "longest_text": LONGEST_TEXT,
    });
    let table = |name: &str| {
        session.query(&template::load(project, &format!("queries/{name}.sql"), &variables)?)
    };
    let rows_if = |wanted: bool, name: &str| -> Result<Vec<Row>> {
        if wanted { table(name)?.rows() } else { Ok(Vec::new()) }
    };
    // Of all results, and not only of the split's.
    let scores = |name: &str| -> Result<Vec<Row>> {
        let query = template::load(project, &format!("queries/reports/{name}.sql"), &json!({}))?;
        if snapshot.has("results") { session.query(&query)?.rows() } else { Ok(Vec::new()) }
    };

    let mut chains: Vec<Row> = table("page/chains")?.rows()?;
    let listed = |chain: &Row| LISTED.map(|column| chain.get(column).cloned());
    let index: Vec<_> = chains.iter().map(listed).collect();
    for (part, needs) in PARTS {
        let mut by_chain: BTreeMap<String, Vec<Row>> = BTreeMap::new();
        for mut row in
            rows_if(needs.iter().all(|name| snapshot.has(name)), &format!("page/{part}"))?
        {
            let id = text_of(&row, "instance_id").to_owned();
            row.shift_remove("instance_id");
            if part == "attempts" {
                row.insert("logs".to_owned(), json!(attempts::logs(&row, store, longest_attempt)));
            }
            by_chain.entry(id).or_default().push(row);
        }
        for chain in &mut chains {
            let rows = by_chain.remove(text_of(chain, "instance_id")).unwrap_or_default();
            chain.insert(part.to_owned(), rows.into());
        }
    }
    let (funnel, dictionary) =
        (rows_if(!stages.is_empty(), "reports/funnel")?, Dictionary::load(project)?);
    let codes = funnel.iter().chain(&chains).map(|row| text_of(row, "reason"));
    let reasons: BTreeMap<_, _> =
        codes.filter_map(|code| Some((code, dictionary.reason(code)?))).collect();
    let mut corrections: Vec<Row> = snapshot.rows("corrections")?;
    corrections.iter_mut().for_each(|row| drop(row.shift_remove("read_from")));
    let stale = snapshot.stale();
    let data = json!({
        "release": release,
        "graph": Map::of_snapshot(snapshot, &stages),
        "reasons": reasons,
        "store": crate::engine::digest(&store.canonicalize()?.to_string_lossy()),
        "snapshot": snapshot.number,
        "created_at": snapshot.created_at,
        "stale": STAGES.iter().chain(&["instances"]).filter(|name| stale.contains_key(*name)).collect::<Vec<_>>(),
        "demo": crate::model::instance::DEMO_REPO,
        "funnel": funnel,
        "leaderboard": scores("leaderboard")?,
        "gap": scores("gap")?,
        "overview": rows_if(true, "reports/overview")?,
        "composition": rows_if(true, "reports/composition")?,
        "exclusions": rows_if(true, "reports/exclusions")?,
        "labels": card::by_axis(&table("reports/labels")?)?.rows::<Row>()?,
        "corrections": corrections,
        "columns": LISTED,
        "chains": index,
        "pack": PACK,
        "longest_attempt": longest_attempt,
        "longest_text": LONGEST_TEXT,
    });
    let packs: Vec<String> = chains.par_chunks(PACK).map(pack).collect::<Result<_>>()?;
    Ok(assemble(&data, &packs))
}

fn pack(chains: &[Row]) -> Result<String> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::new(3));
    encoder.write_all(&serde_json::to_vec(chains)?)?;
    let text = BASE64_STANDARD.encode(encoder.finish()?);
    Ok(format!("<script class=\"pack\" type=\"application/octet-stream\">{text}</script>\n"))
}

fn assemble(data: &Value, packs: &[String]) -> String {
    let hash = |text: &str| BASE64_STANDARD.encode(Sha256::digest(text));
    let policy = format!(
        "default-src 'none'; base-uri 'none'; style-src 'sha256-{}'; script-src 'sha256-{}'",
        hash(STYLE),
        hash(SCRIPT)
    );
    // With no `<` in it, no text can end the element that holds it.
    let data = data.to_string().replace('<', "\\u003c");
    format!(
        include_str!("templates/report.html"),
        policy = policy,
        style = STYLE,
        data = data,
        packs = packs.concat(),
        script = SCRIPT
    )
}
