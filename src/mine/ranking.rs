//! Weighs the earlier changes whose lines a change touched.

use std::sync::LazyLock;

use regex::Regex;

use super::changes::Changes;
use super::references::pattern;
use super::trace::{Bearing, Clue, How};

const SECONDS_PER_DAY: f32 = 86_400.0;

/// Titles of changes that are meant to leave behaviour as it was.
static MECHANICAL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"^(?:style|chore|docs?|lint|types?|typing)\b|\b(?:re-?format|black|prettier|gofmt|gofumpt",
        r"|ruff|flake8|pep ?8|pyupgrade|eslint|lint(?:er|ing)?|pre-commit|typos?|renam(?:e[sd]?|ing)",
        r"|type (?:hints?|annotations?)|f-strings?)\b"
    ))
});

/// An earlier change, and why it may be the one that a later change corrects.
pub struct Suspect<'a> {
    pub change: usize,
    pub score: f32,
    /// How many of the lines that the later change alters or deletes it wrote.
    pub lines: u32,
    /// Its weightiest clue, and how it stands to those lines.
    pub clue: &'a Clue,
    pub part: Part,
    weight: f32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Wrote,
    WroteBeforeMove,
    WroteEarlierForm,
    Moved,
}

pub struct Ranker<'a> {
    changes: &'a Changes<'a>,
    ignored: &'a [u32],
    is_mechanical: Vec<bool>,
    sizes: Vec<u32>,
}

impl<'a> Ranker<'a> {
    pub fn new(changes: &'a Changes<'a>, ignored: &'a [u32]) -> Self {
        let all = 0..changes.all.len();
        let title = |at| changes.title(at).to_ascii_lowercase();
        Self {
            changes,
            ignored,
            is_mechanical: all.clone().map(|at| MECHANICAL.is_match(&title(at))).collect(),
            sizes: all
                .map(|at| changes.commits(at).map(|commit| commit.lines_added).sum())
                .collect(),
        }
    }

    /// The suspects of `fix`, likeliest first; of two that weigh the same, the later.
    pub fn suspects(&self, fix: usize) -> Vec<Suspect<'a>> {
        let mut suspects: Vec<Suspect> = Vec::new();
        let (tests, source): (Vec<&Clue>, Vec<&Clue>) = (self.changes.commits(fix))
            .flat_map(|commit| &commit.clues)
            .partition(|clue| clue.bearing == Bearing::Test);
        for clue in source.into_iter().chain(tests) {
            self.credit(fix, clue, |change, weight, part| {
                let known = suspects.iter().position(|suspect| suspect.change == change);
                // Tests can confirm a suspect, but cannot name one.
                if known.is_none() && clue.bearing != Bearing::Test {
                    suspects.push(Suspect { change, score: 0.0, lines: 0, clue, part, weight });
                } else if known.is_none() {
                    return;
                }
                let at = known.unwrap_or(suspects.len() - 1);
                let suspect = &mut suspects[at];
                suspect.score += weight;
                let wrote = matches!(part, Part::Wrote | Part::WroteBeforeMove);
                if wrote && clue.bearing == Bearing::Changed {
                    suspect.lines += clue.lines;
                }
                if weight > suspect.weight && clue.bearing != Bearing::Test {
                    (suspect.clue, suspect.part, suspect.weight) = (clue, part, weight);
                }
            });
        }
        for suspect in &mut suspects {
            suspect.score *= self.prior(suspect.change, fix);
        }
        suspects.sort_by(|a, b| b.score.total_cmp(&a.score).then(b.change.cmp(&a.change)));
        suspects
    }

    /// Shares a clue's weight among the changes that touched its lines.
    fn credit(&self, fix: usize, clue: &Clue, mut give: impl FnMut(usize, f32, Part)) {
        let mut weight = clue.weight
            * match clue.bearing {
                Bearing::Changed => 1.0,
                Bearing::Beside => 0.6,
                Bearing::Shifted => 0.3,
                Bearing::Near => 0.15,
                Bearing::Test => 0.15,
            };
        let (mut part, mut last) = (Part::Wrote, None);
        for &(commit, how) in &clue.lineage {
            let Some(change) = self.changes.of(commit) else { return };
            if change == fix {
                // An earlier commit of the fix has already counted the line that this one replaced.
                return;
            }
            let head = self.changes.all[change].head;
            if self.ignored.contains(&commit)
                || self.ignored.contains(&head)
                || last == Some(change)
            {
                continue;
            }
            if how == How::Moved {
                give(change, weight * 0.15, Part::Moved);
                part = if part == Part::Wrote { Part::WroteBeforeMove } else { part };
                continue;
            }
            let (own, passed_on) = match how {
                How::Rewritten if self.is_mechanical[change] => (0.3, 0.8),
                How::Rewritten => (1.0, 0.25),
                _ => (1.0, 0.1),
            };
            give(change, weight * own, part);
            (weight, part, last) = (weight * passed_on, Part::WroteEarlierForm, Some(change));
        }
    }

    /// Faults are mostly found soon, and a large change is among the suspects of many fixes by chance.
    fn prior(&self, suspect: usize, fix: usize) -> f32 {
        let seconds = self.changes.head(fix).committed_at - self.changes.head(suspect).committed_at;
        let days = seconds.max(0) as f32 / SECONDS_PER_DAY;
        (1.0 + days / 30.0).powf(-0.4) * (1.0 + self.sizes[suspect] as f32 / 500.0).powf(-0.2)
    }
}
