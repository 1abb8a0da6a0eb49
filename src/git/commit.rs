//! Reads a commit's files without checking it out.

use std::path::Path;

use anyhow::Result;
use chrono::{DateTime, NaiveDate};
use git2::Repository;

use super::files::{File, Files, SUBMODULE};
use crate::engine::text;

const MAX_FILE_BYTES: usize = 8 << 20;

pub struct Commit {
    repository: Repository,
    seconds: i64,
    files: Files,
}

pub fn day_of(seconds: i64) -> NaiveDate {
    DateTime::from_timestamp(seconds, 0).unwrap_or_default().date_naive()
}

impl Commit {
    pub fn open(clone: &Path, sha: &str) -> Result<Self> {
        let repository = super::open(clone)?;
        let files = Files::of_commit(&repository, sha)?;
        let seconds = repository.revparse_single(sha)?.peel_to_commit()?.time().seconds();
        Ok(Self { repository, seconds, files })
    }

    /// The latest of the first parents of `sha` that landed before `day`.
    pub fn last_before(clone: &Path, sha: &str, day: NaiveDate) -> Result<Option<Self>> {
        let repository = super::open(clone)?;
        let first = repository.revparse_single(sha)?.peel_to_commit()?;
        let mut line = std::iter::successors(Some(first), |commit| commit.parent(0).ok());
        let found = line.find(|commit| day_of(commit.time().seconds()) < day);
        found.map(|commit| Self::open(clone, &commit.id().to_string())).transpose()
    }

    pub fn first_parent(clone: &Path, sha: &str) -> Result<Option<String>> {
        let repository = super::open(clone)?;
        let commit = repository.revparse_single(sha)?.peel_to_commit()?;
        Ok(commit.parent_ids().next().map(|id| id.to_string()))
    }

    /// The same commit, with `folder` as its root.
    pub fn within(self, folder: &str) -> Self {
        if folder.is_empty() {
            return self;
        }
        let mut files = Files::default();
        for path in self.files.under(folder) {
            files.set(&path[folder.len() + 1..], self.files.get(path));
        }
        Self { files, ..self }
    }

    /// The path of each submodule, and the commit that is recorded for it.
    pub fn submodules(&self) -> Vec<(String, String)> {
        self.files.submodules()
    }

    fn file(&self, path: &str) -> Option<&File> {
        self.files.get(path).filter(|file| file.mode != SUBMODULE)
    }

    /// The day on which it landed, in UTC.
    pub fn date(&self) -> NaiveDate {
        day_of(self.seconds)
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.paths().filter(|path| self.has(path))
    }

    pub fn has(&self, path: &str) -> bool {
        self.file(path).is_some()
    }

    /// Names a file's content.
    pub fn id(&self, path: &str) -> Option<String> {
        Some(self.file(path)?.stored_id()?.to_string())
    }

    /// A file's text; empty if it is missing, or too large to be a manifest.
    pub fn read(&self, path: &str) -> String {
        text::normalise(&text::decode(&self.bytes(path)))
    }

    pub fn bytes(&self, path: &str) -> Vec<u8> {
        let bytes = self.file(path).and_then(|file| file.read(&self.repository).ok()?);
        bytes.filter(|bytes| bytes.len() <= MAX_FILE_BYTES).unwrap_or_default().into_owned()
    }

    /// The names of the tags on commits that are no later than this one.
    pub fn tags_so_far(&self) -> Vec<String> {
        let tags = self.repository.references_glob("refs/tags/*").into_iter().flatten().flatten();
        tags.filter(|tag| tag.peel_to_commit().is_ok_and(|c| c.time().seconds() <= self.seconds))
            .map(|tag| String::from_utf8_lossy(tag.shorthand_bytes()).into_owned())
            .collect()
    }
}
