//! The `history` source: the tables `changes` and `history_edges`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use datafusion::arrow::array::RecordBatch;
use indicatif::{ProgressBar, ProgressStyle};
use serde::Deserialize;
use tracing::warn;

use super::changes::Changes;
use super::landing::{self, PullRequest};
use super::rows::{self, change_fields, edge_fields};
use super::trace::{self, Id};
use super::{earlier, rewritten};
use crate::engine::error::problem;
use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::table::column::Field;
use crate::engine::table::{Table, from_row};

/// Raise it when the same index would give other tables.
const VERSION: u32 = 2;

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
        Some(format!("{VERSION} {}", trace::VERSION))
    }

    fn required(&self) -> Vec<String> {
        ["repo", "clone_path", "tip"].map(String::from).into()
    }

    fn is_cheap(&self) -> bool {
        true
    }

    fn has_arrived(&self, clone: &str, blobs: &[String]) -> bool {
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
        let mut validated = earlier::validated(input.snapshot)?;
        validated.retain(|[repo, ..]| repositories.contains_key(repo));
        for (repo, rows) in &repositories {
            let has_chains = validated.iter().any(|[of, ..]| of == repo);
            match pool.install(|| mine(rows, &context.cache_dir)) {
                Ok(mined) => {
                    for (table, batch) in tables.iter_mut().zip(mined.tables) {
                        table.batches.push(batch);
                    }
                    if !mined.missing.is_empty() {
                        let clone = rows[0].clone_path.display().to_string();
                        input.awaited.borrow_mut().insert(clone, awaited(&mined.missing));
                    }
                }
                Err(error) if repositories.len() > 1 && !has_chains => {
                    warn!("{repo} is left out: {error:#}");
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
        rewritten::keep(&mut tables, &validated, input.snapshot)?;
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
    tables: [RecordBatch; 2],
    /// The blobs that the clone lacks.
    missing: BTreeSet<Id>,
}

fn mine(rows: &[Input], cache_dir: &Path) -> Result<Mined> {
    let Input { repo, clone_path, tip, .. } = &rows[0];
    let tip = trace::parse_id(tip).with_context(|| format!("`{tip}` is not a full sha"))?;
    let traced = trace::trace(repo, clone_path, tip, cache_dir)?;
    let landings = landing::locate(&traced.index, repo, rows.iter().map(|row| &row.pull_request));
    let changes = Changes::group(&traced, &landings);
    let len = changes.all.len();
    let missing = (0..len).flat_map(|at| changes.nodes(at)).flat_map(|node| &node.missing);
    let missing: BTreeSet<Id> = missing.chain(&traced.missing).copied().collect();
    if !missing.is_empty() {
        warn!("{repo}: skipped {} file versions that the clone lacks", missing.len());
    }
    Ok(Mined { tables: rows::of(repo, &changes)?, missing })
}

#[cfg(test)]
mod tests;
