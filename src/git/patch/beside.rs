//! Writes a change so that it applies whether or not another change to its file came first.
//!
//! Git wants every line of context to match, so a hunk has only those that both versions share.

use std::ops::Range;

use git2::{ObjectType, Oid};
use imara_diff::{Algorithm, Diff, InternedInput};

use super::quote::quote;

/// Lines of context. More are taken while a hunk would fit in two places.
const CONTEXTS: [usize; 3] = [3, 8, 24];

/// Some lines of the old version, and those that take their place.
type Hunk = (Range<usize>, Range<usize>);

/// The patch from `old` to `new`, which also applies to `other`. `None` if no patch can.
pub fn render_beside(path: &str, mode: u32, old: &str, new: &str, other: &str) -> Option<String> {
    if old == new {
        return Some(String::new());
    }
    let id = |text: &str| Oid::hash_object(ObjectType::Blob, text.as_bytes()).ok();
    let (a, b) = (quote(&format!("a/{path}")), quote(&format!("b/{path}")));
    let (ids, tab) =
        (format!("{}..{}", id(old)?, id(new)?), if a.contains(' ') { "\t" } else { "" });
    let mut text =
        format!("diff --git {a} {b}\nindex {ids} {mode:o}\n--- {a}{tab}\n+++ {b}{tab}\n");

    let [old, new, other] =
        [old, new, other].map(|text| Vec::from_iter(text.split_inclusive('\n')));
    let (edits, shared) = (differences(&old, &new), Shared::new(&old, &other));
    let is_plain = |(lines, _): &Hunk| {
        lines.is_empty()
            || other.windows(lines.len()).filter(|run| **run == old[lines.clone()]).count() == 1
    };
    let choices: Vec<Vec<Hunk>> =
        CONTEXTS.iter().filter_map(|most| shared.hunks(&edits, *most)).collect();
    for (before, after) in
        choices.iter().find(|hunks| hunks.iter().all(is_plain)).or(choices.last())?
    {
        let span = |lines: &Range<usize>| {
            format!("{},{}", lines.start + usize::from(!lines.is_empty()), lines.len())
        };
        text += &format!("@@ -{} +{} @@\n", span(before), span(after));
        let mut done = before.start;
        let is_inside = |(gone, come): &&Hunk| {
            before.start <= gone.start
                && gone.end <= before.end
                && after.start <= come.start
                && come.end <= after.end
        };
        for (gone, come) in edits.iter().filter(is_inside) {
            write(' ', &old[done..gone.start], &mut text);
            write('-', &old[gone.clone()], &mut text);
            write('+', &new[come.clone()], &mut text);
            done = gone.end;
        }
        write(' ', &old[done..before.end], &mut text);
    }
    Some(text)
}

fn write(sign: char, lines: &[&str], text: &mut String) {
    for line in lines {
        let end = if line.ends_with('\n') { "" } else { "\n\\ No newline at end of file\n" };
        *text += &format!("{sign}{line}{end}");
    }
}

fn differences(old: &[&str], new: &[&str]) -> Vec<Hunk> {
    let mut input = InternedInput::default();
    input.update_before(old.iter().copied());
    input.update_after(new.iter().copied());
    let mut diff = Diff::compute(Algorithm::Histogram, &input);
    diff.postprocess_lines(&input);
    let wide = |range: Range<u32>| range.start as usize..range.end as usize;
    diff.hunks().map(|hunk| (wide(hunk.before), wide(hunk.after))).collect()
}

/// Where each line of the old version is in the other one.
struct Shared {
    places: Vec<Option<usize>>,
    other_len: usize,
}

impl Shared {
    fn new(old: &[&str], other: &[&str]) -> Self {
        let (mut places, mut at) = (Vec::new(), 0);
        for (gone, come) in differences(old, other) {
            places.extend((at..come.start).map(Some).chain(gone.map(|_| None)));
            at = come.end;
        }
        places.extend((at..other.len()).map(Some));
        Self { places, other_len: other.len() }
    }

    /// Whether the other version has these lines in a row.
    fn has(&self, lines: Range<usize>) -> bool {
        let places = &self.places[lines];
        places
            .iter()
            .zip(0..)
            .all(|(place, n)| place.is_some() && *place == places[0].map(|at| at + n))
    }

    /// `edits` with up to `most` lines of context, joined where that would meet.
    fn hunks(&self, edits: &[Hunk], most: usize) -> Option<Vec<Hunk>> {
        let mut joined: Vec<Hunk> = Vec::new();
        for (gone, come) in edits {
            match joined.last_mut() {
                Some(last)
                    if gone.start - last.0.end <= 2 * most && self.has(last.0.start..gone.end) =>
                {
                    (last.0.end, last.1.end) = (gone.end, come.end);
                }
                _ => joined.push((gone.clone(), come.clone())),
            }
        }
        let (mut hunks, len) = (Vec::<Hunk>::new(), self.places.len());
        for (index, (gone, come)) in joined.iter().enumerate() {
            let room = joined.get(index + 1).map_or(len, |next| next.0.start) - gone.end;
            let below = (0..=most.min(room)).rfind(|n| self.has(gone.start..gone.end + n))?;
            let room = gone.start - hunks.last().map_or(0, |last| last.0.end);
            let above =
                (0..=most.min(room)).rfind(|n| self.has(gone.start - n..gone.end + below))?;
            let lines = gone.start - above..gone.end + below;
            // Git holds a hunk to the file's end if it has no context below, and to the start if
            // it is said to be there.
            let places = &self.places[lines.clone()];
            let is_last = lines.end == len
                && places.last().is_none_or(|at| *at == self.other_len.checked_sub(1));
            let is_said_first = lines.start <= usize::from(lines.is_empty());
            if below == 0 && !is_last || is_said_first && places.first() != Some(&Some(0)) {
                return None;
            }
            hunks.push((lines, come.start - above..come.end + below));
        }
        Some(hunks)
    }
}
