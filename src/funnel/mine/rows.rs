//! The rows of `changes` and `history_edges`.

use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, Int64Builder, ListBuilder, RecordBatch,
    StringArray, StringBuilder, TimestampMicrosecondArray,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::changes::Changes;
use super::edges::{self, Edge};
use super::message::title_and_body;
use super::trace::{Commit, Footprint, Node};
use crate::engine::table::Table;
use crate::engine::table::column::{
    Field, boolean, float, int, int_list, text, text_list, timestamp,
};

/// The rows of both tables.
pub fn of(repo: &str, changes: &Changes) -> Result<[RecordBatch; 2]> {
    let (change_columns, edge_columns) = rayon::join(
        || change_columns(repo, changes),
        || edge_columns(repo, changes, &edges::find(changes)),
    );
    let batch = |fields, columns| RecordBatch::try_new(Table::empty(fields).schema, columns);
    Ok([batch(change_fields(), change_columns)?, batch(edge_fields(), edge_columns)?])
}

fn sha(node: &Node) -> String {
    hex::encode(node.id)
}

pub fn change_fields() -> Vec<Field> {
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

/// The columns of [`change_fields`].
fn change_columns(repo: &str, changes: &Changes) -> Vec<ArrayRef> {
    let (all, new) = (|| 0..changes.all.len(), &changes.all);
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
        commits.append_value(changes.nodes(at).map(|node| Some(sha(node))));
        let issues = changes.messages(at).flat_map(|message| &message.closes);
        let issues: std::collections::BTreeSet<_> = issues.map(|&n| Some(i64::from(n))).collect();
        closes.append_value(issues);
    }
    let numbering = if changes.by_ticket { "ticket" } else { "pull_request" };
    vec![
        texts(all().map(|_| Some(repo))),
        ints(new.iter().map(|change| change.number)),
        texts(all().map(|at| Some(changes.label(at)))),
        texts(new.iter().map(|change| change.number.map(|_| numbering))),
        ints(all().map(|at| {
            let stated = changes.landing(at).map(|landing| landing.number);
            stated.or(changes.all[at].number.filter(|_| !changes.by_ticket))
        })),
        texts(new.iter().map(|change| Some(change.kind.name()))),
        ints(all().map(|at| Some(at as u32))),
        texts(new.iter().map(|change| Some(sha(&changes.index[change.base?])))),
        texts(all().map(|at| Some(sha(changes.head(at))))),
        Arc::new(commits.finish()),
        texts(all().map(|at| Some(changes.title(at)))),
        texts(all().map(|at| Some(body(changes, at)))),
        texts(all().map(|at| changes.commits(at).map(|c| &c.author).find(|name| !name.is_empty()))),
        times(all().map(|at| {
            let opened = changes.landing(at).and_then(|landing| landing.created_at);
            opened.or(changes.commits(at).map(|commit| commit.authored_at).min())
        })),
        times(all().map(|at| Some(changes.landed_at(at)))),
        texts(all().map(language)),
        count(|footprint| &footprint.files),
        count(|footprint| &footprint.source_files),
        count(|footprint| &footprint.test_files),
        ints(all().map(|at| Some(changes.nodes(at).map(|node| node.missing.len() as u32).sum()))),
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
    let others = changes.plain_commits(change).filter(|&commit| !std::ptr::eq(commit, titled));
    let others = others.map(|commit| match title_and_body(&commit.text) {
        (same, rest) if same == title => rest,
        _ => &commit.text,
    });
    paragraphs(std::iter::once(rest).chain(others))
}

fn paragraphs<'a>(texts: impl Iterator<Item = &'a str>) -> String {
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join("\n\n")
}

pub fn edge_fields() -> Vec<Field> {
    let names = ["repo", "pr1_head_sha", "pr2_head_sha", "source"].map(text);
    let rest = [int("rank"), text("category"), text("evidence"), float("share"), int("lines")];
    names.into_iter().chain(rest).collect()
}

fn edge_columns(repo: &str, changes: &Changes, edges: &[Edge]) -> Vec<ArrayRef> {
    let rounded = |share: f32| (f64::from(share) * 1000.0).round() / 1000.0;
    vec![
        texts(edges.iter().map(|_| Some(repo))),
        texts(edges.iter().map(|edge| Some(sha(changes.head(edge.earlier))))),
        texts(edges.iter().map(|edge| Some(sha(changes.head(edge.later))))),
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
