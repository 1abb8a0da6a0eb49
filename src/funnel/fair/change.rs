//! The text files in which two trees differ.

use std::ops::Range;

use anyhow::Result;
use git2::Repository;

use crate::funnel::validate::tree::mixed;
use crate::git::files::{File, Files};
use crate::git::paths;
use crate::languages::layout::{Layout, is_documentation};
use crate::languages::syntax::Source;
use crate::languages::syntax::merge::differences;

pub struct ChangedFile {
    pub path: String,
    pub is_new: bool,
    pub old: String,
    pub new: String,
    /// The bytes of each run of added lines.
    pub added: Vec<Range<usize>>,
}

impl ChangedFile {
    /// The files of `head` that `is_wanted` and that are not as in `base`.
    pub fn all(
        repo: &Repository,
        base: &Files,
        head: &Files,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>> {
        let mut changed = Vec::new();
        for path in base.differences(head).into_iter().filter(|path| is_wanted(path)) {
            let Some(new) = text_of(repo, head.get(&path))? else { continue };
            let old = text_of(repo, base.get(&path))?.unwrap_or_default();
            let lines = new.split_inclusive('\n').scan(0, |end, line| {
                *end += line.len();
                Some(*end)
            });
            let starts: Vec<usize> = [0].into_iter().chain(lines).collect();
            let hunks = differences(old.lines(), new.lines()).into_iter();
            let added = hunks.map(|(_, lines)| starts[lines.start]..starts[lines.end]);
            let added = added.filter(|bytes| !bytes.is_empty()).collect();
            changed.push(Self { is_new: !base.contains(&path), path, old, new, added });
        }
        Ok(changed)
    }

    /// As [`Self::all`], for what is neither on the test side nor documentation.
    pub fn sources(repo: &Repository, base: &Files, head: &Files) -> Result<Vec<Self>> {
        let sides = Layout::read(repo, base, head);
        Self::all(repo, base, head, |path| !sides.is_test_side(path) && !is_documentation(path))
    }

    /// As [`Self::all`], for the test side: whole files, and the tests alone of mixed ones.
    pub fn tests(
        repo: &Repository,
        base: &Files,
        head: &Files,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Vec<Self>> {
        let layout = Layout::read(repo, base, head);
        let [_, old] = mixed::sides(repo, base, head, &layout)?;
        let [_, new] = mixed::sides(repo, head, base, &layout)?;
        let has_tests = |path: &str| layout.is_test_side(path) || layout.is_mixed(path);
        Self::all(repo, &old, &new, |path| has_tests(path) && is_wanted(path))
    }

    /// The file's name up to its first dot, by which it is imported.
    pub fn stem(&self) -> &str {
        paths::file_name(&self.path).split('.').next().unwrap_or_default()
    }

    pub fn parse(&self) -> Option<Source> {
        Source::parse(&self.path, self.new.as_str())
    }

    pub fn is_added(&self, byte: usize) -> bool {
        let at = self.added.partition_point(|bytes| bytes.end <= byte);
        self.added.get(at).is_some_and(|bytes| bytes.contains(&byte))
    }

    pub fn added_texts(&self) -> impl Iterator<Item = &str> {
        self.added.iter().map(|bytes| &self.new[bytes.clone()])
    }
}

/// `None` for what is absent or not UTF-8, which no edit could be written back to.
pub fn text_of(repo: &Repository, file: Option<&File>) -> Result<Option<String>> {
    let bytes = file.map(|file| file.read(repo)).transpose()?.flatten();
    Ok(bytes.and_then(|bytes| String::from_utf8(bytes.into_owned()).ok()))
}
