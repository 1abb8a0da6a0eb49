//! What it takes to bring a dataset on the Hub up to date, and doing it.

use anyhow::Result;
use hf_hub::repository::CommitOperation;

use super::dataset::Dataset;
use crate::engine::error::{problem, usage};
use crate::release::hub::{self, Files, Head, Hub};

pub struct Upload<'a> {
    hub: &'a Hub,
    dataset: &'a Dataset,
    /// None if the repository is yet to be created.
    head: Option<Head>,
    private: bool,
    changes: Vec<Change>,
    /// A tag that does not exist yet.
    tag: Option<&'a str>,
}

enum Change {
    Write(String),
    Delete(String),
}

impl<'a> Upload<'a> {
    /// Only reads. Unless told otherwise, a new repository is private and an old one stays as it is.
    pub fn plan(
        hub: &'a Hub,
        dataset: &'a Dataset,
        private: Option<bool>,
        mut tag: Option<&'a str>,
    ) -> Result<Self> {
        if let Some(tag) = tag.filter(|tag| !is_tag_name(tag)) {
            return Err(usage(
                format!("--tag {tag}: git does not take that name"),
                "use one such as v1.0",
            ));
        }
        hub.check_card(&dataset.files[hub::README])?;
        let head = hub.head()?;
        let commit = head.as_ref().and_then(|head| head.commit.as_deref());
        let files = commit.map(|commit| hub.files(commit)).transpose()?.unwrap_or_default();
        if let Some(name) = tag
            && head.is_some()
            && hub.has_tag(name)?
        {
            if !changes(dataset, &hub.files(name)?).is_empty() {
                return Err(problem(
                    format!("{}: the tag `{name}` already names other data", hub.url()),
                    "results that cite a tag depend on it, so choose a new one",
                ));
            }
            tag = None;
        }
        let private = private.or(head.as_ref().map(|head| head.private)).unwrap_or(true);
        Ok(Self { hub, dataset, head, private, changes: changes(dataset, &files), tag })
    }

    /// A line for each thing that [`carry_out`](Self::carry_out) does.
    pub fn steps(&self) -> Vec<String> {
        let visibility = if self.private { "private" } else { "public" };
        let repository = match &self.head {
            None => Some(format!("create the repository, {visibility}")),
            Some(head) => (head.private != self.private).then(|| format!("make it {visibility}")),
        };
        let files = self.changes.iter().map(|change| match change {
            Change::Write(path) => {
                format!("write {path} ({} bytes)", self.dataset.files[path].len())
            }
            Change::Delete(path) => format!("delete {path}"),
        });
        repository
            .into_iter()
            .chain(files)
            .chain(self.tag.map(|tag| format!("tag {tag}")))
            .collect()
    }

    /// Gives the commit that holds the dataset.
    pub fn carry_out(self, message: &str) -> Result<String> {
        let hub = self.hub;
        let head = match self.head {
            Some(head) => head,
            None => {
                hub.create(self.private)?;
                hub.head()?.unwrap_or(Head { commit: None, private: self.private })
            }
        };
        // Rows that are meant to be private are never public, not even between two requests.
        if self.private && !head.private {
            hub.set_private(true)?;
        }
        let mut commit = head.commit;
        if !self.changes.is_empty() {
            let operation = |change| match change {
                Change::Write(path) => {
                    CommitOperation::add_bytes(&path, self.dataset.files[&path].clone())
                }
                Change::Delete(path) => CommitOperation::delete(path),
            };
            let operations = self.changes.into_iter().map(operation).collect();
            // If only the answer was lost, the commit is there and its repeat was refused.
            commit = (hub.commit(commit.as_deref(), operations, message))
                .or_else(|error| landed(hub, self.dataset).map(Some).ok_or(error))?;
        }
        let commit = commit.unwrap_or_else(|| "main".to_owned());
        if let Some(tag) = self.tag
            && let Err(error) = hub.tag(tag, &commit)
            && !hub.files(tag).is_ok_and(|files| changes(self.dataset, &files).is_empty())
        {
            return Err(error);
        }
        if !self.private && head.private {
            hub.set_private(false)?;
        }
        Ok(commit)
    }
}

fn is_tag_name(tag: &str) -> bool {
    tag != "main"
        && !tag.starts_with('-')
        && git2::Reference::is_valid_name(&format!("refs/tags/{tag}"))
}

fn changes(dataset: &Dataset, remote: &Files) -> Vec<Change> {
    let is_there =
        |path: &str, bytes: &[u8]| remote.get(path).is_some_and(|oid| hub::is_same(oid, bytes));
    let written = dataset.files.iter().filter(|(path, bytes)| !is_there(path, bytes));
    let deleted = remote.keys().filter(|path| dataset.supersedes(path));
    (written.map(|(path, _)| Change::Write(path.clone())))
        .chain(deleted.cloned().map(Change::Delete))
        .collect()
}

/// The branch's commit, if it holds the dataset.
fn landed(hub: &Hub, dataset: &Dataset) -> Option<String> {
    let commit = hub.head().ok()??.commit?;
    changes(dataset, &hub.files(&commit).ok()?).is_empty().then_some(commit)
}
