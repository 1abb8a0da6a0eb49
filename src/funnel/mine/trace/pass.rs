//! The pass that adds new commits to an index. Only linking their versions is sequential.

use anyhow::Result;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::align::{Alignment, Fate};
use super::clues::{self, Bearing, Clue, Probe};
use super::diff::Region;
use super::edits::{self, Content, Edit};
use super::files::{self, Role};
use super::lines::Line;
use super::objects::{Id, RawCommit, Trees};
use super::provenance::{self, How, Run, VersionId};
use super::{Commit, Index, Node, Readers};
use crate::funnel::mine::message::Message;

/// Commits whose diffs are held in memory at once, and those that share a cache of trees.
const BATCH: usize = 1024;
const COMMITS_PER_TASK: usize = 32;
/// How many commits back a line's history is remembered.
const LINEAGE: usize = 6;
const LINEAGE_OF_SURROUNDINGS: usize = 3;

/// Lines of a new version that came from one of the commit's edits.
#[derive(Clone, Copy)]
struct Link {
    new: u32,
    len: u32,
    how: How,
    edit: usize,
    old: u32,
}

/// What one commit did, before its files' earlier versions are looked up.
#[derive(Default)]
struct Reading {
    /// For each edit, the lines that have a source and were not simply kept.
    links: Vec<Vec<Link>>,
    probes: Vec<Probe>,
}

impl Index {
    /// Adds the ancestors of `tip` that are not here yet, and says how many those were.
    pub(super) fn extend(&mut self, readers: &Readers, tip: Id, repo: &str) -> Result<usize> {
        let first = self.len();
        let raw = self.discover(readers, tip)?;
        let described: Vec<_> = raw
            .into_par_iter()
            .map(|(id, raw)| (id, Message::parse(&raw.message, repo), raw))
            .collect();
        for (id, message, raw) in described {
            self.push(id, raw, message);
        }
        let progress = crate::funnel::mine::history::progress(repo, self.len() - first);
        for start in (first..self.len()).step_by(BATCH) {
            let end = self.len().min(start + BATCH);
            self.read_batch(readers, start, end, repo)?;
            progress.inc((end - start) as u64);
        }
        progress.finish_and_clear();
        Ok(self.len() - first)
    }

    /// New commits, each after its parents.
    fn discover(&self, readers: &Readers, tip: Id) -> Result<Vec<(Id, RawCommit)>> {
        let mut seen = rustc_hash::FxHashSet::default();
        let mut found = Vec::new();
        let mut stack = vec![(tip, None)];
        while let Some((id, read)) = stack.pop() {
            if let Some(commit) = read {
                found.push((id, commit));
            } else if !self.by_id.contains_key(&id) && seen.insert(id) {
                let commit = readers.get().commit(id)?;
                let parents = commit.parents.clone();
                stack.push((id, Some(commit)));
                stack.extend(parents.into_iter().rev().map(|parent| (parent, None)));
            }
        }
        Ok(found)
    }

    fn read_batch(
        &mut self,
        readers: &Readers,
        start: usize,
        end: usize,
        repo: &str,
    ) -> Result<()> {
        let listed: Vec<Vec<_>> = (Vec::from_iter(start as u32..end as u32))
            .par_chunks(COMMITS_PER_TASK)
            .map(|commits| {
                let (mut trees, tree) = (Trees::new(readers.get()), |at| self.commit(at).tree);
                let list = |&at: &u32| {
                    let parents: Vec<_> = self[at].parents.iter().copied().map(tree).collect();
                    edits::list(readers.get(), &mut trees, tree(at), &parents)
                };
                commits.iter().map(list).collect()
            })
            .collect::<Result<_>>()?;
        let (footprints, mut edits): (Vec<_>, Vec<_>) = listed.into_iter().flatten().unzip();
        edits::compare_all(readers, &mut edits)?;

        let (nodes, commits) = (&mut self.nodes[start..end], &mut self.commits[start..]);
        let readings: Vec<Reading> = (nodes, commits, &mut edits, footprints)
            .into_par_iter()
            .map(|(node, commit, edits, footprint)| {
                commit.footprint = footprint;
                read_changelog(node, commit, edits, repo);
                if node.parents.len() > 1 {
                    return Ok(Reading::default());
                }
                edits::pair_renames(readers.get(), edits)?;
                for edit in edits.iter() {
                    edit.diff()
                        .inspect(|diff| commit.footprint.count_inline_tests(&edit.path, diff));
                }
                Ok(read_edits(commit, edits))
            })
            .collect::<Result<_>>()?;

        let sources: Vec<_> = (start..end)
            .zip(edits.iter().zip(&readings))
            .map(|(at, (edits, reading))| self.link(at as u32, edits, reading))
            .collect();
        let clues: Vec<_> = (readings, sources, edits)
            .into_par_iter()
            .map(|(reading, sources, _)| self.follow(&reading.probes, &sources))
            .collect();
        for (commit, clues) in self.commits[start..].iter_mut().zip(clues) {
            commit.clues = clues;
        }
        Ok(())
    }

    /// Records the commit's versions, and gives the path and version that each edit started from.
    fn link(
        &mut self,
        at: u32,
        edits: &[Edit],
        reading: &Reading,
    ) -> Vec<Option<(u32, VersionId)>> {
        let source = |edit: &Edit| {
            let before = edit.before.as_ref()?;
            self.version_at(self[at].parents[before.parent], &before.path)
        };
        let sources: Vec<_> = edits.iter().map(source).collect();
        let mut first = 0;
        for same_file in edits.chunk_by(|a, b| a.path == b.path) {
            let positions = first..first + same_file.len();
            first = positions.end;
            let mut links = Vec::new();
            let mut unexplained = How::New;
            for edit in positions.clone() {
                if let Content::Unreadable(missing) = &edits[edit].content {
                    self.nodes[at as usize].missing.extend(missing);
                    unexplained = How::Unknown;
                }
                links.extend(reading.links.get(edit).into_iter().flatten());
                let kept = edits[edit].diff().into_iter().flat_map(|diff| &diff.kept);
                let how = How::Kept;
                links.extend(kept.map(|k| Link { new: k.new, len: k.len, how, edit, old: k.old }));
            }
            let edit = &same_file[0];
            if edit.blob.is_none() {
                continue;
            }
            let version = match (&edit.content, sources[positions.start]) {
                (Content::Same, Some((_, version))) => version,
                _ => {
                    let len = same_file.iter().find_map(Edit::diff).map_or(0, |diff| diff.new_len);
                    self.provenance.add(at, len, runs(len, &links, &sources, unexplained))
                }
            };
            self.record(at, &edit.path, version);
        }
        sources
    }

    fn follow(&self, probes: &[Probe], sources: &[Option<(u32, VersionId)>]) -> Vec<Clue> {
        let mut clues: Vec<Clue> = Vec::new();
        let mut known: FxHashMap<_, usize> = FxHashMap::default();
        for &Probe { file, line, bearing, weight } in probes {
            let Some((path, version)) = sources[file] else { continue };
            let depth = match bearing {
                Bearing::Near | Bearing::Test => LINEAGE_OF_SURROUNDINGS,
                _ => LINEAGE,
            };
            let steps = self.provenance.lineage(version, line);
            // Reformatting earns no blame, and must not use up the steps that are remembered.
            let lineage: Vec<_> =
                steps.filter(|step| step.1 != How::Reformatted).take(depth).collect();
            let at = *known.entry((bearing, lineage)).or_insert_with_key(|(_, lineage)| {
                let lineage = lineage.clone();
                clues.push(Clue { bearing, path, line, lines: 0, weight: 0.0, lineage });
                clues.len() - 1
            });
            clues[at].lines += 1;
            clues[at].weight += weight;
        }
        clues
    }
}

/// Takes the changelog's edits out of `edits`, and into the commit's message.
fn read_changelog(node: &mut Node, commit: &mut Commit, edits: &mut Vec<Edit>, repo: &str) {
    for edit in edits.extract_if(.., |edit| edit.role == Role::Changelog) {
        match edit.content {
            Content::Entry(text) => {
                let kind = files::fragment_kind(&edit.path).filter(|_| edit.before.is_none());
                commit.message.add_changelog(&text, kind, repo);
            }
            Content::Unreadable(missing) => node.missing.extend(missing),
            _ => {}
        }
    }
}

fn read_edits(commit: &mut Commit, edits: &[Edit]) -> Reading {
    let diffs = edits.iter().enumerate().filter_map(|(at, edit)| Some((at, edit.diff()?)));
    let alignment = Alignment::new(diffs);
    let is_source = |file: usize| edits[file].role != Role::Test;
    let is_code = |file: usize, line: &Line| is_source(file) && !line.is_test;
    let mut links = vec![Vec::new(); edits.len()];
    for new in &alignment.added {
        let is_carried = matches!(new.from, Some((_, How::Reformatted | How::Moved)));
        commit.lines_added +=
            u32::from(is_code(new.file, new.line) && new.line.letters > 0 && !is_carried);
        if let Some((from, how)) = new.from {
            let old = &alignment.removed[from];
            let (edit, old) = (old.file, old.line.number);
            links[new.file].push(Link { new: new.line.number, len: 1, how, edit, old });
        }
    }
    for deletion in alignment.regions.iter().filter(|region| alignment.only_deletes(region)) {
        let (edit, Region { above, below, .. }) = (deletion.file, deletion.region);
        for &old in above.first().into_iter().chain(below.first()) {
            let new = edits[edit].diff().and_then(|diff| diff.kept_as(old));
            links[edit].extend(new.map(|new| Link { new, len: 1, how: How::Bereft, edit, old }));
        }
    }
    let removed = alignment.removed.iter().filter(|old| old.fate == Fate::Changed);
    commit.lines_removed =
        removed.filter(|old| is_code(old.file, old.line) && old.line.letters > 0).count() as u32;
    commit.names = (alignment.touched().filter(|&(file, line)| is_code(file, line)))
        .flat_map(|(_, line)| line.tokens.iter().filter(|token| token.is_name))
        .map(|token| token.hash)
        .collect();
    Reading { links, probes: clues::probes(&alignment, |file| !is_source(file)) }
}

/// A version's runs. Where links overlap, the earlier one holds: a merge's first parent.
fn runs(
    len: u32,
    links: &[Link],
    sources: &[Option<(u32, VersionId)>],
    unexplained: How,
) -> Vec<Run> {
    let mut waiting: Vec<usize> = (0..links.len()).collect();
    waiting.sort_by_key(|&at| std::cmp::Reverse(links[at].new));
    let (mut open, mut runs, mut start) = (Vec::new(), Vec::new(), 0);
    while start < len {
        open.extend(std::iter::from_fn(|| waiting.pop_if(|at| links[*at].new <= start)));
        open.retain(|&at| links[at].new + links[at].len > start);
        let mut end = waiting.last().map_or(len, |&at| links[at].new);
        let mut run = Run::without_source(start, unexplained);
        if let Some(link) = open.iter().min().map(|&at| links[at]) {
            end = end.min(link.new + link.len);
            run = match sources[link.edit] {
                Some((_, from)) => {
                    Run { start, how: link.how, from, line: link.old + start - link.new }
                }
                None => Run::without_source(start, How::Unknown),
            };
        }
        provenance::extend(&mut runs, run);
        start = end;
    }
    runs
}
