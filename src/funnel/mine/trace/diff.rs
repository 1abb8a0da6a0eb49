//! Compares two versions of one file.

use std::ops::Range;

use imara_diff::{Algorithm, Diff, Hunk, InternedInput};

use super::lines::{Kind, Line, Text};

/// Shared lines kept in view, so that a hunk can slide to where a person would put it.
const SLIDE_MARGIN: u32 = 24;
/// How many lines of logic on each side of an edit are its surroundings, and how far to look.
const NEIGHBOURS: usize = 6;
const REACH: u32 = 60;

/// Lines that are the same to the byte.
pub struct Kept {
    pub old: u32,
    pub new: u32,
    pub len: u32,
}

/// Hunks with no code between them, less their inert lines.
pub struct Region {
    pub removed: Vec<Line>,
    pub added: Vec<Line>,
    /// The old version's lines of logic in the same definition, nearest first.
    pub above: Vec<u32>,
    pub below: Vec<u32>,
}

pub struct FileDiff {
    pub new_len: u32,
    pub kept: Vec<Kept>,
    pub regions: Vec<Region>,
}

impl FileDiff {
    pub fn new(old: &Text, new: &Text) -> Self {
        let mut kept = Vec::new();
        let mut joined: Vec<Hunk> = Vec::new();
        let (mut old_at, mut new_at) = (0, 0);
        for hunk in hunks(old, new) {
            kept.push(Kept { old: old_at, new: new_at, len: hunk.before.start - old_at });
            let mut gap = old_at..hunk.before.start;
            let touches = gap.len() <= 3
                && gap.all(|n| matches!(old.kind(n), Kind::Inert | Kind::Punctuation));
            (old_at, new_at) = (hunk.before.end, hunk.after.end);
            match joined.last_mut() {
                Some(last) if touches => (last.before.end, last.after.end) = (old_at, new_at),
                _ => joined.push(hunk),
            }
        }
        kept.push(Kept { old: old_at, new: new_at, len: old.len() - old_at });
        kept.retain(|run| run.len > 0);
        let regions = joined.into_iter().map(|hunk| Region::new(old, new, hunk)).collect();
        Self { new_len: new.len(), kept, regions }
    }

    /// Marks the lines of the tests within a source file.
    pub fn mark_inline_tests(&mut self, path: &str, old: &Text, new: &Text) {
        let (removed, added): (Vec<_>, Vec<_>) =
            self.regions.iter_mut().map(|one| (&mut one.removed, &mut one.added)).unzip();
        for (text, lines) in [(old, removed), (new, added)] {
            let lines: Vec<&mut Line> = lines.into_iter().flatten().collect();
            let tests = text.inline_tests(path, lines.last().map(|line| line.number));
            for line in lines {
                line.is_test = tests.iter().any(|test| test.contains(&line.number));
            }
        }
    }

    /// Where a line of the old version is in the new one, if it was kept.
    pub fn kept_as(&self, old: u32) -> Option<u32> {
        let run = self.kept.get(self.kept.partition_point(|run| run.old + run.len <= old))?;
        Some(run.new + old.checked_sub(run.old)?)
    }
}

impl Region {
    /// Whether it changes inline tests and nothing else.
    pub fn is_of_tests(&self) -> bool {
        let mut lines = self.removed.iter().chain(&self.added).filter(|line| line.letters > 0);
        lines.next().is_some_and(|first| first.is_test) && lines.all(|line| line.is_test)
    }

    fn new(old: &Text, new: &Text, Hunk { before, after }: Hunk) -> Self {
        let lines = |text: &Text, range: Range<u32>| range.filter_map(|n| text.line(n)).collect();
        let logic = |n: u32| Some((n, old.kind(n))).filter(|(_, kind)| kind.is_logic());
        let mut above = Vec::new();
        for (n, kind) in (before.start.saturating_sub(REACH)..before.start).rev().filter_map(logic)
        {
            above.push(n);
            if kind == Kind::Definition || above.len() == NEIGHBOURS {
                break;
            }
        }
        let below = (before.end..old.len().min(before.end + REACH))
            .filter_map(logic)
            .take_while(|&(_, kind)| kind != Kind::Definition)
            .take(NEIGHBOURS)
            .map(|(n, _)| n)
            .collect();
        Self { removed: lines(old, before), added: lines(new, after), above, below }
    }
}

pub fn hunks(old: &Text, new: &Text) -> Vec<Hunk> {
    if old.len() == 0 || new.len() == 0 {
        return vec![Hunk { before: 0..old.len(), after: 0..new.len() }];
    }
    let (head, tail) = old.shared_ends(new);
    let (head, tail) = (head.saturating_sub(SLIDE_MARGIN), tail.saturating_sub(SLIDE_MARGIN));
    let mut input = InternedInput::default();
    input.reserve(old.len() - tail - head, new.len() - tail - head);
    input.update_before((head..old.len() - tail).map(|n| old.raw(n)));
    input.update_after((head..new.len() - tail).map(|n| new.raw(n)));
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_lines(&input);
    let shift = |range: Range<u32>| range.start + head..range.end + head;
    diff.hunks().map(|h| Hunk { before: shift(h.before), after: shift(h.after) }).collect()
}

/// The positions that a diff of two sequences of hashes pairs up.
pub fn common(
    old: impl Iterator<Item = u64>,
    new: impl Iterator<Item = u64>,
) -> Vec<(usize, usize)> {
    let mut input = InternedInput::default();
    input.update_before(old);
    input.update_after(new);
    let diff = Diff::compute(Algorithm::Myers, &input);
    let old = (0..input.before.len()).filter(|&at| !diff.is_removed(at as u32));
    let new = (0..input.after.len()).filter(|&at| !diff.is_added(at as u32));
    old.zip(new).collect()
}
