//! Lists a repository's merged pull requests, from where the last run stopped.
//!
//! A sweep goes from the most recently updated pull request back to where the last whole sweep
//! began. Each page reaches the journal together with its cursor, so a cut loses nothing.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tracing::{info, warn};

use super::post::{LABELS, Post, Repository, TIMELINE};
use super::shape::{List, Shape, open};
use super::{GitHub, Incomplete, repository_variables};
use crate::funnel::forge::archive::Archive;

const JOURNAL: &str = "pulls";
const PAGE_SIZE: usize = 50;

const PULLS: List = List {
    field: "pullRequests",
    arguments: "states: [MERGED], orderBy: {field: UPDATED_AT, direction: DESC}, ",
    first: PAGE_SIZE,
    item: Shape {
        type_name: "PullRequest",
        fields: "number url title body author { login } createdAt lastEditedAt mergedAt updatedAt \
                 mergeCommit { oid } repository { nameWithOwner }",
        lists: &[
            LABELS,
            TIMELINE,
            List::of("commits", 30, Shape::flat("commit { messageHeadline }")),
            List::of(
                "closingIssuesReferences",
                10,
                Shape::flat("number title body createdAt repository { nameWithOwner }"),
            ),
        ],
    },
};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Pull {
    #[serde(flatten)]
    pub post: Post,
    pub merged_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    pub merge_commit: Option<MergeCommit>,
    repository: Repository,
    pub commits: Vec<PullCommit>,
    closing_issues_references: Vec<ClosedIssue>,
}

impl Pull {
    /// Those of its own repository.
    pub fn closed_issues(&self) -> impl Iterator<Item = &ClosedIssue> {
        let home = &self.repository.name_with_owner;
        self.closing_issues_references
            .iter()
            .filter(move |issue| issue.repository.name_with_owner == *home)
    }
}

#[derive(Deserialize)]
pub struct MergeCommit {
    pub oid: String,
}

#[derive(Deserialize)]
pub struct PullCommit {
    pub commit: Option<Commit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Commit {
    pub message_headline: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClosedIssue {
    pub number: i64,
    pub title: Option<String>,
    pub body: Option<String>,
    pub created_at: DateTime<Utc>,
    repository: Repository,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
struct Progress {
    /// Everything updated before this time is in the journal.
    known_until: Option<DateTime<Utc>>,
    /// Where the sweep under way goes on.
    cursor: Option<String>,
    /// What `known_until` becomes when that sweep ends.
    sweep_start: Option<DateTime<Utc>>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    pulls: Vec<Value>,
    progress: Progress,
}

pub struct Listing {
    archive: Archive,
    /// Each one's hash too, so that only what has changed is written again.
    pulls: BTreeMap<i64, (Pull, blake3::Hash)>,
    progress: Progress,
}

impl Listing {
    pub fn open(archive: Archive) -> Result<Self> {
        let entries: Vec<Entry> = archive.journal(JOURNAL)?;
        let mut listing = Self { archive, pulls: BTreeMap::new(), progress: Progress::default() };
        for entry in entries {
            for node in &entry.pulls {
                listing.take_in(node);
            }
            listing.progress = entry.progress;
        }
        Ok(listing)
    }

    pub fn pulls(&self) -> impl Iterator<Item = &Pull> {
        self.pulls.values().map(|(pull, _)| pull)
    }

    pub fn update(&mut self, github: &GitHub, repo: &str, refetch: bool) -> Result<()> {
        if refetch {
            self.progress = Progress::default();
        }
        // What was updated since an interrupted sweep began lies behind its cursor.
        if self.progress.cursor.is_some() {
            match self.sweep(github, repo) {
                Err(error) if error.to_string().contains("valid cursor") => {
                    self.progress.cursor = None
                }
                result => result?,
            }
        }
        self.sweep(github, repo)
    }

    fn sweep(&mut self, github: &GitHub, repo: &str) -> Result<()> {
        let mut size = PAGE_SIZE;
        let mut skipped = None;
        loop {
            let mut progress = self.progress.clone();
            let (mut nodes, next) = match page(github, repo, size, progress.cursor.as_deref()) {
                Ok(Some(page)) => page,
                Ok(None) => {
                    info!("GitHub has no {repo} that this token can see");
                    return Ok(());
                }
                Err(mut error) => match error.downcast_mut::<Incomplete>() {
                    Some(_) if size > 1 => {
                        size = (size / 3).max(1);
                        continue;
                    }
                    // One pull request that GitHub cannot give must not hide those after it.
                    Some(Incomplete { message, data }) => match connection(data) {
                        Some(connection) => {
                            skipped = Some(message.clone());
                            (Vec::new(), open(connection).1)
                        }
                        None => return Err(error),
                    },
                    None => return Err(error),
                },
            };
            ensure!(next.is_none() || next != progress.cursor, "GitHub gave the same page twice");
            size = (size + 5).min(PAGE_SIZE);

            let updated = |node: &Value| DateTime::<Utc>::deserialize(&node["updatedAt"]).ok();
            if progress.cursor.is_none() {
                progress.sweep_start = nodes.iter().filter_map(updated).max();
            }
            let listed = nodes.len();
            nodes.retain(|node| updated(node) >= progress.known_until);
            progress.cursor = next.filter(|_| nodes.len() == listed);

            let mut whole = Vec::new();
            for mut node in nodes {
                let lists = github.complete(&mut node, &PULLS.item);
                match lists.and_then(|()| github.add_edits(&mut node, "PullRequest", "mergedAt")) {
                    Ok(()) => whole.push(node),
                    Err(error) => skipped = Some(error.downcast::<Incomplete>()?.message),
                }
            }
            if skipped.is_some() {
                progress.sweep_start = None;
            }
            if progress.cursor.is_none() {
                progress.known_until = progress.sweep_start.take().or(progress.known_until);
            }
            self.record(repo, whole, progress)?;
            match (&self.progress.cursor, &skipped) {
                (Some(_), _) => {}
                (None, None) => return Ok(()),
                (None, Some(reason)) => bail!("GitHub could not give every pull request: {reason}"),
            }
        }
    }

    fn record(&mut self, repo: &str, mut pulls: Vec<Value>, progress: Progress) -> Result<()> {
        let thousands = self.pulls.len() / 1000;
        pulls.retain(|node| self.take_in(node));
        if self.pulls.len() / 1000 > thousands {
            info!("{repo}: {} pull requests so far", self.pulls.len());
        }
        if !pulls.is_empty() || progress != self.progress {
            self.archive.append(JOURNAL, &Entry { pulls, progress: progress.clone() })?;
            self.progress = progress;
        }
        Ok(())
    }

    /// Whether `node` is news. One that cannot be read is news too, so that the journal keeps it.
    fn take_in(&mut self, node: &Value) -> bool {
        let hash = blake3::hash(node.to_string().as_bytes());
        match Pull::deserialize(node) {
            Ok(pull) => {
                self.pulls.insert(pull.post.number, (pull, hash)).is_none_or(|(_, old)| old != hash)
            }
            Err(error) => {
                warn!("left out pull request {}: {error}", node["number"]);
                true
            }
        }
    }
}

type Page = (Vec<Value>, Option<String>);

/// `None` if there is no such repository.
fn page(github: &GitHub, repo: &str, size: usize, after: Option<&str>) -> Result<Option<Page>> {
    let query = format!(
        "query Pulls($owner: String!, $name: String!, $size: Int!, $after: String) \
         {{ repository(owner: $owner, name: $name) {{ {} }} }}",
        PULLS.selection("first: $size, after: $after")
    );
    let mut variables = repository_variables(repo);
    variables["size"] = size.into();
    variables["after"] = after.into();
    Ok(connection(&mut github.query(&query, variables, size > 1)?).map(open))
}

fn connection(data: &mut Value) -> Option<&mut Value> {
    data.pointer_mut("/repository/pullRequests").filter(|connection| connection.is_object())
}
