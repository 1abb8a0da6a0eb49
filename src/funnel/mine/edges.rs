//! Links each change to the earlier ones that it may correct: by its lines, and by its words.

use std::sync::OnceLock;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::changes::{Changes, Kind};
use super::ranking::{Part, Ranker, Suspect};
use super::references::{Category, Reference, Target};
use super::trace::{Bearing, Id, parse_id};

/// How many traced edges a change keeps.
const MAX_TRACED: usize = 5;

pub struct Edge {
    pub earlier: usize,
    pub later: usize,
    pub source: &'static str,
    pub rank: u32,
    pub category: &'static str,
    pub evidence: String,
    /// For a traced edge, its part of the weight of all the later change's suspects.
    pub share: Option<f32>,
    /// For a traced edge, how many altered or deleted lines the earlier change wrote.
    pub lines: Option<u32>,
}

pub fn find(changes: &Changes) -> Vec<Edge> {
    let ranker = Ranker::new(changes);
    let targets = Targets { changes, ids: OnceLock::new(), closers: OnceLock::new() };
    let of_change = |later: usize| {
        let mut named = targets.named_by(later);
        let originals: Vec<usize> = (named.iter())
            .filter(|(_, reference)| reference.category == Category::Backport)
            .map(|&(original, _)| original)
            .collect();
        let is_eligible =
            |earlier: usize| !originals.contains(&earlier) && changes.precedes(earlier, later);
        named.retain(|&(earlier, _)| is_eligible(earlier));

        let suspects = ranker.suspects(later);
        let total: f32 = suspects.iter().map(|suspect| suspect.score).sum();
        let likeliest = suspects.iter().filter(|suspect| is_eligible(suspect.change));
        let mut edges: Vec<Edge> = (likeliest.take(MAX_TRACED).zip(1..))
            .map(|(suspect, rank)| Edge {
                earlier: suspect.change,
                later,
                source: "szz",
                rank,
                category: "szz",
                evidence: describe(changes, suspect),
                share: Some(suspect.score / total),
                lines: Some(suspect.lines),
            })
            .collect();

        let traced_rank = |earlier| suspects.iter().position(|s| s.change == earlier);
        named.sort_by_key(|&(earlier, reference)| {
            (reference.category, traced_rank(earlier).unwrap_or(usize::MAX), !earlier)
        });
        let mut seen = rustc_hash::FxHashSet::default();
        named.retain(|&(earlier, _)| seen.insert(earlier));
        edges.extend(named.into_iter().zip(1..).map(|((earlier, reference), rank)| Edge {
            earlier,
            later,
            source: "reference",
            rank,
            category: reference.category.min(Category::Mention).name(),
            evidence: format!("PR2 says: {}", reference.quote),
            share: None,
            lines: None,
        }));
        edges
    };
    let later = (0..changes.all.len()).into_par_iter();
    later.filter(|&at| changes.all[at].kind != Kind::Bundle).flat_map_iter(of_change).collect()
}

fn describe(changes: &Changes, suspect: &Suspect) -> String {
    let clue = suspect.clue;
    let count = match clue.bearing {
        Bearing::Changed => suspect.lines.max(clue.lines),
        _ => clue.lines,
    };
    let did = match suspect.part {
        Part::Wrote | Part::WroteBeforeMove => "wrote",
        Part::WroteEarlierForm => "wrote an earlier form of",
        Part::DeletedNextTo => "deleted code next to",
        Part::Moved => "moved",
    };
    let relation = match clue.bearing {
        Bearing::Changed => "that PR2 changes",
        Bearing::Beside => "beside what PR2 adds",
        Bearing::Shifted => "that PR2 rearranges",
        Bearing::Near | Bearing::Test => "near PR2's edits",
    };
    format!(
        "PR1 {did} {count} line{} {relation}, at {}:{}{}",
        if count == 1 { "" } else { "s" },
        changes.index.path(clue.path),
        clue.line + 1,
        if suspect.part == Part::WroteBeforeMove { " (moved since)" } else { "" },
    )
}

/// Resolves a change's references among the changes before it, so that no later one alters them.
struct Targets<'a> {
    changes: &'a Changes<'a>,
    ids: OnceLock<Vec<(Id, usize)>>,
    closers: OnceLock<FxHashMap<u32, Vec<usize>>>,
}

impl<'a> Targets<'a> {
    /// Every commit's id and change, sorted.
    fn ids(&self) -> &[(Id, usize)] {
        self.ids.get_or_init(|| {
            let of_change = |at| self.changes.nodes(at).map(move |node| (node.id, at));
            let mut ids: Vec<_> = (0..self.changes.all.len()).flat_map(of_change).collect();
            ids.sort_unstable();
            ids
        })
    }

    /// The changes that closed each issue, in order.
    fn closers(&self) -> &FxHashMap<u32, Vec<usize>> {
        self.closers.get_or_init(|| {
            let mut closers = FxHashMap::<u32, Vec<usize>>::default();
            for at in 0..self.changes.all.len() {
                for &issue in self.changes.messages(at).flat_map(|message| &message.closes) {
                    closers.entry(issue).or_default().push(at);
                }
            }
            closers
        })
    }

    fn named_by(&self, change: usize) -> Vec<(usize, &'a Reference)> {
        let references = self.changes.messages(change).flat_map(|message| &message.references);
        references.filter_map(|r| Some((self.resolve(r, change)?, r))).collect()
    }

    fn resolve(&self, reference: &Reference, from: usize) -> Option<usize> {
        let is_before = |&change: &usize| change < from;
        match &reference.target {
            Target::Number(number) => {
                let numbered = self.changes.by_number.get(number).copied().filter(is_before);
                // "Regression from #12" may name the issue whose fix is at fault.
                if numbered.is_none() && reference.category < Category::Revert {
                    return self.closers().get(number)?.iter().copied().rfind(is_before);
                }
                numbered
            }
            Target::Sha(prefix) => {
                let (ids, lowest) = (self.ids(), parse_id(&format!("{prefix:0<40}"))?);
                let mut matches = (ids[ids.partition_point(|(id, _)| *id < lowest)..].iter())
                    .take_while(|(id, _)| hex::encode(id).starts_with(prefix))
                    .map(|&(_, change)| change)
                    .filter(is_before);
                matches.next().filter(|_| matches.next().is_none())
            }
        }
    }
}
