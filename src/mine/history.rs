//! The `history` source: the tables `changes` and `history_edges`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context as _, Result};
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, Int64Builder, ListBuilder, RecordBatch,
    StringArray, StringBuilder, TimestampMicrosecondArray,
};
use indicatif::{ProgressBar, ProgressStyle};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Deserialize;

use super::changes::Changes;
use super::edges::{self, Edge};
use super::landing::{self, PullRequest};
use super::message::title_and_body;
use super::trace::{self, Commit, Footprint, Traced};
use crate::error::problem;
use crate::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::table::column::{Field, boolean, float, int, int_list, text, text_list, timestamp};
use crate::table::{Table, from_row};

/// With [`trace::RULES`], the code that decides the tables. Any edit to it has them made again.
const RULES: &[&str] = &[
    include_str!("changes.rs"),
    include_str!("edges.rs"),
    include_str!("history.rs"),
    include_str!("landing.rs"),
    include_str!("ranking.rs"),
];
/// Merges nest as deep as a history likes, and grouping recurses through them.
const STACK_BYTES: usize = 256 << 20;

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
                    for (table, columns) in tables.iter_mut().zip(mined) {
                        table.batches.push(RecordBatch::try_new(table.schema.clone(), columns)?);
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

fn mine(rows: &[Input], cache_dir: &Path) -> Result<[Vec<ArrayRef>; 2]> {
    let Input { repo, clone_path, tip, .. } = &rows[0];
    let tip = trace::parse_id(tip).with_context(|| format!("`{tip}` is not a full sha"))?;
    let Traced { index, tip, ignored } = trace::trace(repo, clone_path, tip, cache_dir)?;
    let landings = landing::locate(&index, repo, rows.iter().map(|row| &row.pull_request));
    let changes = Changes::group(&index, tip, &landings);
    let missing: FxHashSet<_> = (0..changes.all.len())
        .flat_map(|at| changes.commits(at))
        .flat_map(|c| &c.missing)
        .collect();
    if !missing.is_empty() {
        eprintln!("warning: {repo}: skipped {} file versions that the clone lacks", missing.len());
    }
    let heads: Vec<String> = (0..changes.all.len()).map(|at| sha(changes.head(at))).collect();
    let (change_columns, edge_columns) = rayon::join(
        || change_columns(repo, &changes, &heads),
        || edge_columns(repo, &edges::find(&changes, &ignored), &heads),
    );
    drop(changes);
    // Freeing it takes half as long as loading it, and nothing need wait for that.
    rayon::spawn(move || drop(index));
    Ok([change_columns, edge_columns])
}

/// Several times quicker than `hex::encode`, which builds its text a character at a time.
fn sha(commit: &Commit) -> String {
    let mut digits = [0; 40];
    hex::encode_to_slice(commit.id, &mut digits).expect("two digits for each byte");
    String::from_utf8_lossy(&digits).into_owned()
}

fn change_fields() -> Vec<Field> {
    vec![
        text("repo"),
        int("pr"),
        text("label"),
        text("numbering"),
        int("pull_request"),
        text("kind"),
        int("position"),
        text("base_sha"),
        text("head_sha"),
        text_list("commits"),
        text("title"),
        text("body"),
        text("author"),
        timestamp("created_at"),
        timestamp("landed_at"),
        text("language"),
        int("n_files"),
        int("n_source_files"),
        int("n_test_files"),
        int("n_missing_blobs"),
        int("lines_added"),
        int("lines_removed"),
        int_list("closes"),
        text("changelog"),
        text("changelog_kind"),
        boolean("is_revert"),
        boolean("is_backport"),
    ]
}

/// The columns of [`change_fields`]. They are built directly, as this runs for every new commit.
fn change_columns(repo: &str, changes: &Changes, heads: &[String]) -> Vec<ArrayRef> {
    let all = || 0..changes.all.len();
    let sum =
        |of: fn(&Commit) -> u32| ints(all().map(|at| Some(changes.commits(at).map(of).sum())));
    let count = |of: fn(&Footprint) -> &[u32]| {
        ints(all().map(|at| match changes.footprints(at).collect::<Vec<_>>()[..] {
            [only] => Some(of(only).len() as u32),
            ref all => Some(all.iter().flat_map(|f| of(f)).collect::<FxHashSet<_>>().len() as u32),
        }))
    };
    let language = |at: usize| {
        let mut counts: FxHashMap<&str, u32> = FxHashMap::default();
        for (language, files) in changes.footprints(at).flat_map(|f| &f.languages) {
            *counts.entry(language).or_default() += files;
        }
        counts.into_iter().max_by_key(|&(language, files)| (files, language)).map(|(name, _)| name)
    };
    let (mut commits, mut closes) =
        (ListBuilder::new(StringBuilder::new()), ListBuilder::new(Int64Builder::new()));
    for at in all() {
        commits.append_value(changes.commits(at).map(|commit| Some(sha(commit))));
        let issues = changes.messages(at).flat_map(|message| &message.closes);
        let issues: std::collections::BTreeSet<_> = issues.map(|&n| Some(i64::from(n))).collect();
        closes.append_value(issues);
    }
    let numbering = if changes.by_ticket { "ticket" } else { "pull_request" };
    vec![
        texts(all().map(|_| Some(repo))),
        ints(changes.all.iter().map(|change| change.number)),
        texts(all().map(|at| Some(changes.label(at)))),
        texts(changes.all.iter().map(|change| change.number.map(|_| numbering))),
        ints(all().map(|at| {
            let stated = changes.landing(at).map(|landing| landing.number);
            stated.or(changes.all[at].number.filter(|_| !changes.by_ticket))
        })),
        texts(changes.all.iter().map(|change| Some(change.kind.name()))),
        ints(all().map(|at| Some(at as u32))),
        texts(changes.all.iter().map(|change| Some(sha(&changes.index[change.base?])))),
        texts(heads.iter().map(Some)),
        Arc::new(commits.finish()),
        texts(all().map(|at| Some(changes.title(at)))),
        texts(all().map(|at| Some(body(changes, at)))),
        texts(all().map(|at| changes.commits(at).map(|c| &c.author).find(|name| !name.is_empty()))),
        times(all().map(|at| {
            let opened = changes.landing(at).and_then(|landing| landing.created_at);
            opened.or(changes.commits(at).map(|commit| commit.authored_at).min())
        })),
        times(all().map(|at| Some(changes.head(at).committed_at))),
        texts(all().map(language)),
        count(|footprint| &footprint.files),
        count(|footprint| &footprint.source_files),
        count(|footprint| &footprint.test_files),
        sum(|commit| commit.missing.len() as u32),
        sum(|commit| commit.lines_added),
        sum(|commit| commit.lines_removed),
        Arc::new(closes.finish()),
        texts(all().map(|at| Some(paragraphs(changes.commits(at).map(|c| &*c.message.changelog))))),
        texts(all().map(|at| changes.commits(at).find_map(|c| c.message.changelog_kind.as_ref()))),
        flags(all().map(|at| changes.titled(at).message.is_revert)),
        flags(all().map(|at| changes.commits(at).any(|commit| commit.message.is_backport))),
    ]
}

/// The pull request's; or the rest of the message that gave the title, then the other commits'.
fn body(changes: &Changes, change: usize) -> String {
    if let Some(stated) = changes.landing(change).and_then(|landing| landing.body.clone()) {
        return stated;
    }
    let titled = changes.titled(change);
    let (title, rest) = title_and_body(&titled.text);
    let others = changes.commits(change).filter(|c| c.id != titled.id && c.parents.len() < 2);
    let others = others.map(|commit| match title_and_body(&commit.text) {
        (same, rest) if same == title => rest,
        _ => &commit.text,
    });
    paragraphs(std::iter::once(rest).chain(others))
}

fn paragraphs<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

fn edge_fields() -> Vec<Field> {
    let names = ["repo", "pr1_head_sha", "pr2_head_sha", "source"].map(text);
    let rest = [int("rank"), text("category"), text("evidence"), float("share"), int("lines")];
    names.into_iter().chain(rest).collect()
}

fn edge_columns(repo: &str, edges: &[Edge], heads: &[String]) -> Vec<ArrayRef> {
    let rounded = |share: f32| (f64::from(share) * 1000.0).round() / 1000.0;
    vec![
        texts(edges.iter().map(|_| Some(repo))),
        texts(edges.iter().map(|edge| Some(&heads[edge.earlier]))),
        texts(edges.iter().map(|edge| Some(&heads[edge.later]))),
        texts(edges.iter().map(|edge| Some(edge.source))),
        ints(edges.iter().map(|edge| Some(edge.rank))),
        texts(edges.iter().map(|edge| Some(edge.category))),
        texts(edges.iter().map(|edge| Some(&edge.evidence))),
        Arc::new(edges.iter().map(|edge| edge.share.map(rounded)).collect::<Float64Array>()),
        ints(edges.iter().map(|edge| edge.lines)),
    ]
}

fn texts<T: AsRef<str>>(values: impl Iterator<Item = Option<T>>) -> ArrayRef {
    Arc::new(values.collect::<StringArray>())
}

fn ints(values: impl Iterator<Item = Option<u32>>) -> ArrayRef {
    Arc::new(values.map(|value| value.map(i64::from)).collect::<Int64Array>())
}

fn flags(values: impl Iterator<Item = bool>) -> ArrayRef {
    Arc::new(values.map(Some).collect::<BooleanArray>())
}

fn times(seconds: impl Iterator<Item = Option<i64>>) -> ArrayRef {
    let micros: TimestampMicrosecondArray = seconds.map(|s| s.map(|s| s * 1_000_000)).collect();
    Arc::new(micros.with_timezone("UTC"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::mine::random_history;

    /// Tips come in a random order, so most steps are force pushes.
    #[test]
    fn a_cache_from_other_tips_changes_no_table() {
        for seed in 0..8 {
            let dir = tempfile::tempdir().unwrap();
            let clone = dir.path().join("clone");
            let commits = random_history::write(&clone, seed, 80);
            let tables = |tip: &str, cache: &str| {
                let input = json!({"repo": "a/b", "clone_path": clone, "tip": tip});
                mine(&[serde_json::from_value(input).unwrap()], &dir.path().join(cache)).unwrap()
            };
            let mut random = fastrand::Rng::with_seed(seed);
            for step in 0..6 {
                let tip = &commits[random.usize(20..40 + 8 * step)].sha;
                let fresh = tables(tip, &format!("fresh-{step}"));
                assert!(!fresh[1][0].is_empty(), "seed {seed} has no edges to compare");
                assert_eq!(tables(tip, "kept"), fresh, "seed {seed}, step {step}");
                if step == 3 {
                    let mut files = std::fs::read_dir(dir.path().join("kept/history")).unwrap();
                    let file = files.next().unwrap().unwrap().path();
                    let mut bytes = std::fs::read(&file).unwrap();
                    bytes[100] ^= 1;
                    std::fs::write(file, bytes).unwrap();
                }
            }
        }
    }
}
