//! Reads a commit's files without checking it out.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, NaiveDate};
use git2::{Oid, Repository};

const MAX_FILE_BYTES: usize = 8 << 20;

pub struct Commit {
    repository: Repository,
    seconds: i64,
    files: BTreeMap<String, Oid>,
}

impl Commit {
    pub fn open(clone: &Path, sha: &str) -> Result<Self> {
        let repository = Repository::open(clone)?;
        let mut files = BTreeMap::new();
        let seconds = {
            let found = repository.revparse_single(sha).and_then(|found| found.peel_to_commit());
            let commit = found.with_context(|| format!("{} has no {sha}", clone.display()))?;
            let mut folders = vec![(String::new(), commit.tree()?)];
            while let Some((prefix, tree)) = folders.pop() {
                for entry in &tree {
                    let path = format!("{prefix}{}", String::from_utf8_lossy(entry.name_bytes()));
                    match entry.kind() {
                        Some(git2::ObjectType::Tree) => {
                            folders.push((path + "/", repository.find_tree(entry.id())?));
                        }
                        Some(git2::ObjectType::Blob) => drop(files.insert(path, entry.id())),
                        _ => {}
                    }
                }
            }
            commit.time().seconds()
        };
        Ok(Self { repository, seconds, files })
    }

    /// The day on which it landed, in UTC.
    pub fn date(&self) -> NaiveDate {
        DateTime::from_timestamp(self.seconds, 0).unwrap_or_default().date_naive()
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.keys().map(String::as_str)
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    /// Names a file's content.
    pub fn id(&self, path: &str) -> Option<String> {
        self.files.get(path).map(Oid::to_string)
    }

    /// A file's text; empty if it is missing, or too large to be a manifest.
    pub fn read(&self, path: &str) -> String {
        let blob = self.files.get(path).and_then(|id| self.repository.find_blob(*id).ok());
        let blob = blob.filter(|blob| blob.size() <= MAX_FILE_BYTES);
        blob.map(|blob| crate::text::normalise(&crate::text::decode(blob.content())))
            .unwrap_or_default()
    }

    /// The names of the tags on commits that are no later than this one.
    pub fn tags_so_far(&self) -> Vec<String> {
        let tags = self.repository.references_glob("refs/tags/*").into_iter().flatten().flatten();
        tags.filter(|tag| tag.peel_to_commit().is_ok_and(|c| c.time().seconds() <= self.seconds))
            .map(|tag| String::from_utf8_lossy(tag.shorthand_bytes()).into_owned())
            .collect()
    }
}
