//! Weighs the earlier changes whose lines a change touched.
//!
//! The weights were fitted to fixes that name their cause; docs/figures.md has the figures.

use std::sync::{LazyLock, OnceLock};

use regex::Regex;
use rustc_hash::FxHashMap;

use super::changes::Changes;
use super::references::pattern;
use super::trace::{Bearing, Clue, How, Names};

const SECONDS_PER_DAY: f32 = 86_400.0;
const STEM: usize = 6;
const COMMON_WORDS: &[&str] = &[
    "add", "and", "don", "feat", "fix", "fixed", "fixes", "for", "from", "not", "support", "that",
    "the", "use", "when", "with",
];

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
    DeletedNextTo,
}

/// What is compared between a suspect and a fix, apart from their lines.
struct Traits {
    is_mechanical: bool,
    /// What its size and title alone make of its odds.
    odds: f32,
    /// The starts of its title's words, sorted.
    stems: Vec<[u8; STEM]>,
    names: Names,
    /// The latest issue that it closes.
    report: Option<u32>,
}

impl Traits {
    fn of(changes: &Changes, change: usize) -> Self {
        let title = changes.title(change).to_ascii_lowercase();
        let words = || title.split(|c: char| !c.is_ascii_lowercase()).filter(|w| w.len() >= 3);
        let stem = |word: &str| std::array::from_fn(|at| *word.as_bytes().get(at).unwrap_or(&0));
        let mut stems: Vec<_> = words().filter(|w| !COMMON_WORDS.contains(w)).map(stem).collect();
        stems.sort_unstable();
        stems.dedup();
        let is_mechanical = MECHANICAL.is_match(&title);
        // A large change is among the suspects of many fixes by chance, and fixes are often partial.
        let size: u32 = changes.commits(change).map(|commit| commit.lines_added).sum();
        let odds = (1.0 + size as f32 / 100.0).powf(-0.8)
            * factor(is_mechanical, 0.75)
            * factor(words().any(|word| word.starts_with("fix")), 1.25);
        let report = changes.messages(change).flat_map(|message| &message.closes).copied().max();
        let names = Names::union(changes.commits(change).map(|commit| &commit.names));
        Self { is_mechanical, odds, stems, names, report }
    }
}

fn factor(applies: bool, factor: f32) -> f32 {
    if applies { factor } else { 1.0 }
}

pub struct Ranker<'a> {
    changes: &'a Changes<'a>,
    traits: Vec<OnceLock<Traits>>,
}

impl<'a> Ranker<'a> {
    pub fn new(changes: &'a Changes<'a>) -> Self {
        Self { changes, traits: changes.all.iter().map(|_| OnceLock::new()).collect() }
    }

    fn traits(&self, change: usize) -> &Traits {
        self.traits[change].get_or_init(|| Traits::of(self.changes, change))
    }

    /// The suspects of `fix`, likeliest first; of two that weigh the same, the later.
    pub fn suspects(&self, fix: usize) -> Vec<Suspect<'a>> {
        let mut suspects: Vec<Suspect> = Vec::new();
        let mut positions = FxHashMap::default();
        let (tests, source): (Vec<&Clue>, Vec<&Clue>) = (self.changes.commits(fix))
            .flat_map(|commit| &commit.clues)
            .partition(|clue| clue.bearing == Bearing::Test);
        for clue in source.into_iter().chain(tests) {
            self.credit(fix, clue, |change, weight, part| {
                // Tests can confirm a suspect, but cannot name one.
                if clue.bearing == Bearing::Test && !positions.contains_key(&change) {
                    return;
                }
                let at = *positions.entry(change).or_insert_with(|| {
                    suspects.push(Suspect { change, score: 0.0, lines: 0, clue, part, weight });
                    suspects.len() - 1
                });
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
                Bearing::Shifted => 0.7,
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
            let (head, ignored) = (self.changes.all[change].head, self.changes.ignored);
            if ignored.contains(&commit) || ignored.contains(&head) || last == Some(change) {
                continue;
            }
            if how == How::Bereft {
                let is_restored = clue.bearing == Bearing::Beside;
                give(change, weight * if is_restored { 1.0 } else { 0.3 }, Part::DeletedNextTo);
                continue;
            }
            if how == How::Moved {
                give(change, weight * 0.5, Part::Moved);
                part = if part == Part::Wrote { Part::WroteBeforeMove } else { part };
                continue;
            }
            let (own, passed_on) = match how {
                How::Rewritten if self.traits(change).is_mechanical => (0.3, 0.8),
                How::Rewritten => (1.0, 0.25),
                _ => (1.0, 0.1),
            };
            give(change, weight * own, part);
            (weight, part, last) = (weight * passed_on, Part::WroteEarlierForm, Some(change));
        }
    }

    /// Faults are mostly found soon, and by a fix that speaks of, names and tests the same thing.
    fn prior(&self, suspect: usize, fix: usize) -> f32 {
        let (changes, earlier, later) = (self.changes, self.traits(suspect), self.traits(fix));
        let seconds = changes.landed_at(fix) - changes.landed_at(suspect);
        let days = seconds.max(0) as f32 / SECONDS_PER_DAY;
        let words = shared(&earlier.stems, &later.stems).count();
        let share_a_test = changes.footprints(suspect).any(|one| {
            changes
                .footprints(fix)
                .any(|two| shared(&one.test_files, &two.test_files).next().is_some())
        });
        // Issues and pull requests are numbered together, so this one came after the report.
        let is_after_report = !changes.by_ticket
            && later.report.is_some_and(|issue| changes.all[suspect].number > Some(issue));
        earlier.odds
            * (1.0 + days / 10.0).powf(-0.75)
            * (1.0 + words as f32).powf(0.8)
            * (2.4 * earlier.names.likeness(&later.names).sqrt()).exp()
            * factor(share_a_test, 3.3)
            * factor(is_after_report, 0.65)
    }
}

/// What two sorted lists have in common.
fn shared<'a, T: Ord>(a: &'a [T], b: &'a [T]) -> impl Iterator<Item = &'a T> {
    let (short, long) = if a.len() < b.len() { (a, b) } else { (b, a) };
    short.iter().filter(move |item| long.binary_search(item).is_ok())
}
