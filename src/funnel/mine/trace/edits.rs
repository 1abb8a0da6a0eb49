//! Works out, for a batch of commits at once, what each did to each file.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

use super::diff::{FileDiff, hunks};
use super::files::{self, Role};
use super::lines::{Syntax, Text};
use super::objects::{Difference, Id, Objects, Trees};
use super::{Footprint, Readers};
use crate::languages::inline;

/// Versions of one file that a thread diffs in a row, reading each once.
const VERSIONS_PER_TASK: usize = 64;
/// A commit that adds more changelog than this compiles a release; it does not describe itself.
const MAX_CHANGELOG_LINES: usize = 30;
const MAX_CHANGELOG_FILES: usize = 4;
/// How many files a merge tries as the former name of one.
const MAX_FORMER_NAMES: usize = 4;

/// A file in one of the commit's parents.
#[derive(Clone)]
pub struct Before {
    pub parent: usize,
    pub path: String,
    pub blob: Id,
}

pub enum Content {
    /// Not compared yet.
    Pending,
    Same,
    Differs(FileDiff),
    /// The lines that a changelog gained.
    Entry(String),
    /// One side is not text that a person wrote, or the clone lacks these blobs.
    Unreadable(Vec<Id>),
}

/// One file against one of its earlier versions. A merge has one for each parent that has the file.
pub struct Edit {
    pub path: String,
    pub role: Role,
    pub blob: Option<Id>,
    pub before: Option<Before>,
    pub content: Content,
}

impl Edit {
    pub fn diff(&self) -> Option<&FileDiff> {
        if let Content::Differs(diff) = &self.content { Some(diff) } else { None }
    }

    fn is_mixed(&self) -> bool {
        self.role == Role::Source && inline::is_possible_in(&self.path)
    }

    fn compare(&mut self, blobs: &mut Blobs) -> Result<()> {
        let syntax = files::syntax(&self.path).unwrap_or(Syntax::Hash);
        let before = self.before.as_ref().map(|before| before.blob);
        let (new, old) = (blobs.take(self.blob, syntax)?, blobs.take(before, syntax)?);
        self.content = match (&old, &new) {
            (Some(old), Some(new)) if self.role == Role::Changelog => {
                Content::Entry(entry(old, new))
            }
            (Some(old), Some(new)) => {
                let mut diff = FileDiff::new(old, new);
                if self.is_mixed() {
                    diff.mark_inline_tests(&self.path, old, new);
                }
                Content::Differs(diff)
            }
            _ => Content::Unreadable(
                [before, self.blob].into_iter().flatten().filter(|&b| blobs.lacks(b)).collect(),
            ),
        };
        blobs.last = before.zip(old);
        Ok(())
    }
}

/// Reads a file's versions from the newest back, when each old side is the next new side.
struct Blobs<'a> {
    objects: &'a Objects,
    last: Option<(Id, Text)>,
}

impl Blobs<'_> {
    fn take(&mut self, id: Option<Id>, syntax: Syntax) -> Result<Option<Text>> {
        let Some(id) = id else { return Ok(Some(Text::empty())) };
        if let Some((_, text)) = self.last.take_if(|(last, _)| *last == id) {
            return Ok(Some(text));
        }
        Ok(self.objects.read(id)?.and_then(|bytes| Text::new(bytes, syntax)))
    }

    fn lacks(&self, id: Id) -> bool {
        !self.objects.contains(id)
    }
}

fn entry(old: &Text, new: &Text) -> String {
    let lines: Vec<u32> = hunks(old, new).into_iter().flat_map(|hunk| hunk.after).collect();
    if lines.len() > MAX_CHANGELOG_LINES {
        return String::new();
    }
    let bytes: Vec<u8> = lines.into_iter().flat_map(|n| new.raw(n)).copied().collect();
    crate::engine::text::normalise(crate::engine::text::decode(&bytes).trim())
}

/// The files that a commit with this tree and these parents' trees changed.
pub fn list(
    objects: &Objects,
    trees: &mut Trees,
    tree: Id,
    parents: &[Id],
) -> Result<(Footprint, Vec<Edit>)> {
    let mut footprint = Footprint::default();
    let mut edits = Vec::new();
    for Difference { path, old, new } in trees.compare(parents.first().copied(), tree)? {
        let role = files::role(&path);
        footprint.count(&path, role);
        let is_entry = role == Role::Changelog && new.is_some() && parents.len() == 1;
        if is_entry || matches!(role, Role::Source | Role::Test | Role::SourceOrTest) {
            let before = old.map(|blob| Before { parent: 0, path: path.clone(), blob });
            edits.push(Edit { path, role, blob: new, before, content: Content::Pending });
        }
    }
    footprint.test_files.sort_unstable();
    if edits.iter().filter(|edit| edit.role == Role::Changelog).count() > MAX_CHANGELOG_FILES {
        edits.retain(|edit| edit.role != Role::Changelog);
    }
    if parents.len() > 1 {
        // A merge's own edits are not against its first parent, as its footprint is.
        for edit in edits.iter().filter(|edit| edit.is_mixed()) {
            let (path, before) = (edit.path.clone(), edit.before.clone());
            let mut edit = Edit { path, before, content: Content::Pending, ..*edit };
            edit.compare(&mut Blobs { objects, last: None })?;
            edit.diff().inspect(|diff| footprint.count_inline_tests(&edit.path, diff));
        }
        return Ok((footprint, against_every_parent(trees, tree, parents, edits)?));
    }
    let mut deleted: FxHashMap<Id, usize> = (edits.iter().enumerate())
        .filter(|(_, edit)| edit.blob.is_none())
        .filter_map(|(at, edit)| Some((edit.before.as_ref()?.blob, at)))
        .collect();
    for at in 0..edits.len() {
        let added = edits[at].blob.filter(|_| edits[at].before.is_none());
        if let Some(from) = added.and_then(|blob| deleted.remove(&blob)) {
            edits[at].before = edits[from].before.take();
            edits[at].content = Content::Same;
        }
    }
    edits.retain(|edit| edit.blob.is_some() || edit.before.is_some());
    Ok((footprint, edits))
}

/// A merge takes a file whole from a parent that has the same one, and otherwise from all of them.
fn against_every_parent(
    trees: &mut Trees,
    tree: Id,
    parents: &[Id],
    edits: Vec<Edit>,
) -> Result<Vec<Edit>> {
    let mut gone: FxHashMap<usize, Vec<Before>> = FxHashMap::default();
    let mut all = Vec::new();
    for edit in edits.into_iter().filter(|edit| edit.blob.is_some()) {
        let mut sources = Vec::from_iter(edit.before.clone());
        for (parent, &root) in parents.iter().enumerate().skip(1) {
            let blob = trees.file(root, &edit.path)?;
            sources.extend(blob.map(|blob| Before { parent, path: edit.path.clone(), blob }));
        }
        let is_same = |source: &Before| Some(source.blob) == edit.blob;
        for (parent, &root) in parents.iter().enumerate() {
            if sources.iter().any(|source| source.parent == parent || is_same(source)) {
                continue;
            }
            let gone = match gone.entry(parent) {
                std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                std::collections::hash_map::Entry::Vacant(slot) => {
                    slot.insert(deleted_files(trees, parent, root, tree)?)
                }
            };
            let stem = |path| Path::new(path).file_stem();
            let likely = gone.iter().filter(|old| {
                gone.len() <= MAX_FORMER_NAMES || stem(&old.path) == stem(&edit.path)
            });
            sources.extend(likely.take(MAX_FORMER_NAMES).cloned());
        }
        if let Some(same) = sources.iter().find(|source| is_same(source)) {
            all.push(Edit { before: Some(same.clone()), content: Content::Same, ..edit });
        } else if sources.is_empty() {
            all.push(edit);
        } else {
            all.extend(sources.into_iter().map(|source| Edit {
                path: edit.path.clone(),
                before: Some(source),
                content: Content::Pending,
                ..edit
            }));
        }
    }
    Ok(all)
}

fn deleted_files(trees: &mut Trees, parent: usize, old: Id, new: Id) -> Result<Vec<Before>> {
    let differences = trees.compare(Some(old), new)?.into_iter();
    Ok(differences
        .filter(|file| file.new.is_none() && files::syntax(&file.path).is_some())
        .filter_map(|file| Some(Before { parent, blob: file.old?, path: file.path }))
        .collect())
}

/// Fills in every edit's content, a file at a time, since git packs a file's versions together.
pub fn compare_all(readers: &Readers, commits: &mut [Vec<Edit>]) -> Result<()> {
    let mut by_path: BTreeMap<String, Vec<&mut Edit>> = BTreeMap::new();
    for edit in commits.iter_mut().rev().flatten() {
        if matches!(edit.content, Content::Pending) {
            by_path.entry(edit.path.clone()).or_default().push(edit);
        }
    }
    let tasks: Vec<_> =
        by_path.values_mut().flat_map(|e| e.chunks_mut(VERSIONS_PER_TASK)).collect();
    tasks.into_par_iter().with_max_len(4).try_for_each(|edits| {
        let mut blobs = Blobs { objects: readers.get(), last: None };
        edits.iter_mut().try_for_each(|edit| edit.compare(&mut blobs))
    })
}

/// Joins a deleted file and an added one that shares half its code into one edit.
pub fn pair_renames(objects: &Objects, edits: &mut Vec<Edit>) -> Result<()> {
    let mut homes: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
    let mut sizes = vec![0; edits.len()];
    let distinct = |edit: &Edit| -> FxHashSet<u64> {
        let regions = edit.diff().into_iter().flat_map(|diff| &diff.regions);
        let lines = regions.flat_map(|region| region.removed.iter().chain(&region.added));
        lines.filter(|line| line.letters > 0).map(|line| line.hash).collect()
    };
    for (at, edit) in edits.iter().enumerate().filter(|(_, edit)| edit.blob.is_none()) {
        let lines = distinct(edit);
        sizes[at] = lines.len();
        lines.into_iter().for_each(|line| homes.entry(line).or_default().push(at));
    }
    if homes.is_empty() {
        return Ok(());
    }
    let mut pairs = Vec::new();
    for (at, edit) in edits.iter().enumerate().filter(|(_, edit)| edit.before.is_none()) {
        let lines = distinct(edit);
        let mut shared: BTreeMap<usize, usize> = BTreeMap::new();
        let known = lines.iter().filter_map(|line| homes.get(line));
        for &from in known.filter(|homes| homes.len() <= 16).flatten() {
            *shared.entry(from).or_default() += 1;
        }
        let percent =
            |(from, count): (usize, usize)| (100 * count / lines.len().max(sizes[from]), from);
        pairs.extend(shared.into_iter().map(percent).map(|(alike, from)| (alike, from, at)));
    }
    pairs.retain(|&(alike, ..)| alike >= 50);
    pairs.sort_by_key(|&(alike, ..)| std::cmp::Reverse(alike));
    for (_, from, at) in pairs {
        if edits[at].before.is_none() && edits[from].before.is_some() {
            edits[at].before = edits[from].before.take();
            edits[at].compare(&mut Blobs { objects, last: None })?;
        }
    }
    edits.retain(|edit| edit.blob.is_some() || edit.before.is_some());
    Ok(())
}
