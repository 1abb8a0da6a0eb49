//! Pairs the lines that one commit adds with those it removes: reformatted, moved or rewritten.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::diff::{FileDiff, Region, common};
use super::lines::{Kind, Line, Token};
use super::provenance::How;

/// The letters a block needs to count as moved, as for `git blame -M` and `-C`.
const MOVE_WITHIN_FILE: u32 = 20;
const MOVE_ACROSS_FILES: u32 = 40;
/// How many removed lines with the same text are tried as the start of a moved block.
const MOVE_STARTS: usize = 16;
const MAX_TOKENS: usize = 6000;

/// What became of a removed line.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Changed,
    /// Moved, or indented differently.
    Shifted,
    Reformatted,
}

pub struct Removed<'a> {
    pub file: usize,
    pub line: &'a Line,
    pub fate: Fate,
}

pub struct Added<'a> {
    pub file: usize,
    pub line: &'a Line,
    /// Its place in [`Alignment::removed`].
    pub from: Option<(usize, How)>,
}

impl Added<'_> {
    pub fn is_reformatted(&self) -> bool {
        matches!(self.from, Some((_, How::Reformatted)))
    }
}

pub struct AlignedRegion<'a> {
    pub file: usize,
    pub region: &'a Region,
    pub removed: Range<usize>,
    pub added: Range<usize>,
}

#[derive(Default)]
pub struct Alignment<'a> {
    pub removed: Vec<Removed<'a>>,
    pub added: Vec<Added<'a>>,
    pub regions: Vec<AlignedRegion<'a>>,
}

impl<'a> Alignment<'a> {
    /// `files` are numbered by the caller.
    pub fn new(files: impl Iterator<Item = (usize, &'a FileDiff)>) -> Self {
        let mut this = Self::default();
        for (file, diff) in files {
            for region in &diff.regions {
                let (old, new) = (this.removed.len(), this.added.len());
                let fate = Fate::Changed;
                this.removed.extend(region.removed.iter().map(|line| Removed { file, line, fate }));
                this.added.extend(region.added.iter().map(|line| Added { file, line, from: None }));
                let (removed, added) = (old..this.removed.len(), new..this.added.len());
                this.regions.push(AlignedRegion { file, region, removed, added });
            }
        }
        let replacements: Vec<_> = (this.regions.iter())
            .filter(|region| !region.removed.is_empty() && !region.added.is_empty())
            .map(|region| (region.removed.clone(), region.added.clone()))
            .collect();
        for (removed, added) in replacements.iter().cloned() {
            this.match_lines(removed, added);
        }
        this.match_moves();
        for (removed, added) in replacements {
            this.match_tokens(removed, added);
        }
        this
    }

    /// The lines of both sides, each with its file, less those that were only reformatted.
    pub fn touched(&self) -> impl Iterator<Item = (usize, &'a Line)> {
        let removed = self.removed.iter().filter(|old| old.fate != Fate::Reformatted);
        let added = self.added.iter().filter(|new| !new.is_reformatted());
        removed.map(|old| (old.file, old.line)).chain(added.map(|new| (new.file, new.line)))
    }

    /// Whether logic went from inside a definition, and none came in its place.
    pub fn only_deletes(&self, region: &AlignedRegion) -> bool {
        let mut removed = self.removed[region.removed.clone()].iter();
        let first = removed.find(|old| old.line.kind.is_logic() && old.fate != Fate::Reformatted);
        first.is_some_and(|old| old.line.kind == Kind::Code)
            && self.added[region.added.clone()]
                .iter()
                .all(|new| !new.line.kind.is_logic() || new.is_reformatted())
    }

    fn match_lines(&mut self, removed: Range<usize>, added: Range<usize>) {
        let old = self.removed[removed.clone()].iter().map(|old| old.line.hash);
        let new = self.added[added.clone()].iter().map(|new| new.line.hash);
        for (old, new) in common(old, new) {
            let (old, new) = (removed.start + old, added.start + new);
            let in_place = self.removed[old].line.indent == self.added[new].line.indent;
            self.removed[old].fate = if in_place { Fate::Reformatted } else { Fate::Shifted };
            self.added[new].from = Some((old, How::Reformatted));
        }
    }

    fn match_moves(&mut self) {
        let mut starts: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for (at, old) in self.removed.iter().enumerate() {
            if old.fate == Fate::Changed && old.line.letters > 0 {
                starts.entry(old.line.hash).or_default().push(at);
            }
        }
        for new in 0..self.added.len() {
            let Some(starts) = starts.get_mut(&self.added[new].line.hash) else { continue };
            if self.added[new].from.is_some() {
                continue;
            }
            // Dropping used starts from the front keeps a run of identical lines linear.
            let used = starts.iter().take_while(|&&at| self.removed[at].fate != Fate::Changed);
            starts.drain(..used.count());
            let blocks = starts.iter().take(MOVE_STARTS).filter_map(|&old| self.block(old, new));
            let Some((old, len)) = blocks.rev().max_by_key(|&(_, len)| len) else { continue };
            for step in 0..len {
                self.removed[old + step].fate = Fate::Shifted;
                self.added[new + step].from.get_or_insert((old + step, How::Moved));
            }
        }
    }

    /// The start and length of the block that moved from `old` to `new`, if it is long enough.
    fn block(&self, old: usize, new: usize) -> Option<(usize, usize)> {
        let (from, to) = (&self.removed[old], &self.added[new]);
        let (len, letters) = (self.removed[old..].iter().zip(&self.added[new..]))
            .take_while(|(a, b)| {
                a.line.hash == b.line.hash && (a.file, b.file) == (from.file, to.file)
            })
            .fold((0, 0), |(len, letters), (a, _)| (len + 1, letters + a.line.letters));
        let needed = if from.file == to.file { MOVE_WITHIN_FILE } else { MOVE_ACROSS_FILES };
        (from.fate == Fate::Changed && letters >= needed).then_some((old, len))
    }

    /// Compares what is left of a region token by token, which sees through wrapped lines.
    fn match_tokens(&mut self, removed: Range<usize>, added: Range<usize>) {
        let removed: Vec<_> =
            removed.filter(|&at| self.removed[at].fate == Fate::Changed).collect();
        let added: Vec<_> = added.filter(|&at| self.added[at].from.is_none()).collect();
        if removed.is_empty() || added.is_empty() {
            return;
        }
        let mut old = Side::new(removed.iter().map(|&at| self.removed[at].line));
        let mut new = Side::new(added.iter().map(|&at| self.added[at].line));
        let too_long = old.tokens.len().max(new.tokens.len()) > MAX_TOKENS;
        let pairs = if too_long { Vec::new() } else { common(old.hashes(), new.hashes()) };
        let interrupted: Vec<usize> = (pairs.windows(2))
            .filter(|two| old.tokens[two[0].0].0 == old.tokens[two[1].0].0)
            .filter(|two| new.tokens[two[0].1 + 1..two[1].1].iter().any(|(_, t)| !t.is_layout))
            .map(|two| old.tokens[two[0].0].0)
            .collect();
        let pairs: Vec<_> = (pairs.into_iter())
            .map(|(a, b)| (old.matched(a), new.matched(b), new.tokens[b].1.is_word))
            .collect();

        let (mut old_intact, mut new_intact) = (old.intact(), new.intact());
        // A line is changed by what is put into it, even if that is wrapped onto a line of its own.
        interrupted.into_iter().for_each(|line| old_intact[line] = false);
        let mut sources = vec![None; added.len()];
        let mut shared_words = vec![0; added.len()];
        for &(a, b, is_word) in &pairs {
            old_intact[a] &= new.unmatched[b] == 0;
            new_intact[b] &= old.unmatched[a] == 0;
            if is_word {
                sources[b].get_or_insert(a);
                shared_words[b] += 1;
            }
        }
        for (&at, _) in removed.iter().zip(old_intact).filter(|(_, intact)| *intact) {
            self.removed[at].fate = Fate::Reformatted;
        }
        for (b, &at) in added.iter().enumerate() {
            let line = self.added[at].line;
            let words = line.tokens.iter().filter(|token| token.is_word).count();
            self.added[at].from = match sources[b] {
                Some(a) if new_intact[b] => Some((removed[a], How::Reformatted)),
                Some(a) if shared_words[b] * 2 >= words => Some((removed[a], How::Rewritten)),
                _ if line.kind == Kind::Punctuation => None,
                _ => Some((removed[b * removed.len() / added.len()], How::Replaced)),
            };
        }
    }
}

/// The tokens of one side of a region, each with its line's position.
struct Side {
    tokens: Vec<(usize, Token)>,
    /// For each line, how many of its tokens have no partner, layout aside.
    unmatched: Vec<usize>,
}

impl Side {
    fn new<'a>(lines: impl Iterator<Item = &'a Line>) -> Self {
        let mut side = Self { tokens: Vec::new(), unmatched: Vec::new() };
        for (at, line) in lines.enumerate() {
            side.tokens.extend(line.tokens.iter().map(|&token| (at, token)));
            side.unmatched.push(line.tokens.iter().filter(|token| !token.is_layout).count());
        }
        side
    }

    fn hashes(&self) -> impl Iterator<Item = u64> {
        self.tokens.iter().map(|(_, token)| token.hash.into())
    }

    /// Notes that a token has a partner, and gives its line.
    fn matched(&mut self, token: usize) -> usize {
        let (line, token) = self.tokens[token];
        self.unmatched[line] -= usize::from(!token.is_layout);
        line
    }

    fn intact(&self) -> Vec<bool> {
        self.unmatched.iter().map(|&count| count == 0).collect()
    }
}
