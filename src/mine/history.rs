//! The `history` source: the tables `changes` and `history_edges`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use datafusion::arrow::array::RecordBatch;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;

use super::cache::Cache;
use super::changes::Changes;
use super::checkpoint::Checkpoint;
use super::landing::{self, PullRequest};
use super::rows::{self, change_fields, edge_fields};
use super::trace::{self, Id};
use crate::error::problem;
use crate::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::table::column::Field;
use crate::table::{Table, from_row};

/// With [`trace::RULES`], the code that decides the tables. Any edit to it has them made again.
const RULES: &[&str] = &[
    include_str!("changes.rs"),
    include_str!("checkpoint.rs"),
    include_str!("edges.rs"),
    include_str!("history.rs"),
    include_str!("landing.rs"),
    include_str!("ranking.rs"),
    include_str!("rows.rs"),
    include_str!("../common/table.rs"),
];
/// Merges nest as deep as a history likes, and grouping recurses through them.
const STACK_BYTES: usize = 256 << 20;
/// Every snapshot lists a clone's missing blobs. One that lacks more lists none, and is read on every run.
const MOST_AWAITED: usize = 200;

pub fn build(settings: &Settings) -> Result<Box<dyn Source>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(History))
}

struct History;

/// A repository, and perhaps one of its pull requests.
#[derive(Deserialize)]
struct Input {
    repo: String,
    clone_path: PathBuf,
    tip: String,
    #[serde(flatten)]
    pull_request: PullRequest,
}

impl Source for History {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("changes", change_fields()), ("history_edges", edge_fields())]
    }

    fn fingerprint(&self) -> Option<String> {
        Some(blake3::hash([RULES, trace::RULES].concat().concat().as_bytes()).to_string())
    }

    fn required(&self) -> Vec<String> {
        ["repo", "clone_path", "tip"].map(String::from).into()
    }

    fn is_cheap(&self) -> bool {
        true
    }

    fn has_come(&self, clone: &str, blobs: &[String]) -> bool {
        let ids = blobs.iter().filter_map(|blob| trace::parse_id(blob));
        blobs.is_empty() || trace::has_any(Path::new(clone), ids)
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let mut repositories: BTreeMap<String, Vec<Input>> = BTreeMap::new();
        for row in input.rows {
            let row: Input = from_row(row)?;
            repositories.entry(row.repo.clone()).or_default().push(row);
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(context.jobs)
            .stack_size(STACK_BYTES)
            .build()?;
        let mut tables = [Table::empty(change_fields()), Table::empty(edge_fields())];
        for (repo, rows) in &repositories {
            match pool.install(|| mine(rows, &context.cache_dir)) {
                Ok(mined) => {
                    for (table, batches) in tables.iter_mut().zip(mined.tables) {
                        table.batches.extend(batches);
                    }
                    if !mined.missing.is_empty() {
                        let clone = rows[0].clone_path.display().to_string();
                        input.awaited.borrow_mut().insert(clone, awaited(&mined.missing));
                    }
                }
                Err(error) if repositories.len() > 1 => {
                    eprintln!("warning: {repo} is left out: {error:#}");
                    input.left_out.update(|count| count + 1);
                }
                Err(error) => {
                    return Err(problem(
                        format!("{}: {error:#}", rows[0].clone_path.display()),
                        "check the clone with `git fsck`, or clone it again without a filter",
                    ));
                }
            }
        }
        Ok(tables.into())
    }
}

pub(super) fn progress(repo: &str, commits: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {pos}/{len} commits, {eta} left");
    ProgressBar::new(commits as u64)
        .with_style(style.expect("a valid template"))
        .with_message(repo.to_owned())
}

fn awaited(missing: &BTreeSet<Id>) -> Vec<String> {
    if missing.len() > MOST_AWAITED {
        Vec::new()
    } else {
        missing.iter().map(hex::encode).collect()
    }
}

#[derive(Debug, PartialEq)]
struct Mined {
    tables: [Vec<RecordBatch>; 2],
    /// The blobs that the clone lacks.
    missing: BTreeSet<Id>,
}

fn rows_cache(input: &Input, cache_dir: &Path) -> Cache {
    Cache::new(cache_dir, (&input.repo, &input.clone_path), "rows", &[RULES, trace::RULES])
}

fn mine(rows: &[Input], cache_dir: &Path) -> Result<Mined> {
    let Input { repo, clone_path, tip, .. } = &rows[0];
    let tip = trace::parse_id(tip).with_context(|| format!("`{tip}` is not a full sha"))?;
    let cache = rows_cache(&rows[0], cache_dir);
    let (traced, saved) = rayon::join(
        || trace::trace(repo, clone_path, tip, cache_dir),
        || cache.load().and_then(Checkpoint::decode),
    );
    let traced = traced?;
    let landings = landing::locate(&traced.index, repo, rows.iter().map(|row| &row.pull_request));
    let changes = Changes::group(&traced, &landings);
    let len = changes.all.len();
    let missing = (0..len).flat_map(|at| changes.nodes(at)).flat_map(|node| &node.missing);
    let missing: BTreeSet<Id> = missing.chain(&traced.missing).copied().collect();
    if !missing.is_empty() {
        eprintln!("warning: {repo}: skipped {} file versions that the clone lacks", missing.len());
    }
    let mut checkpoint = saved.filter(|saved| saved.begins(&changes)).unwrap_or_default();
    let first = checkpoint.len();
    checkpoint.extend(rows::of(repo, &changes, first)?)?;
    cache.save(len - first, len, || checkpoint.encode(&changes));
    drop(changes);
    // Nothing need wait for it to be freed.
    rayon::spawn(move || drop(traced));
    Ok(Mined { tables: checkpoint.tables, missing })
}

#[cfg(test)]
mod tests;
