//! Finds where each hunk belongs, and applies it there.

use super::Conflict;
use super::allowance::Allowance;
use crate::git::files::{lines, path_bytes};

/// How many lines of context may differ at each end of a hunk, as in `patch`.
const MAX_FUZZ: usize = 2;

#[derive(Debug)]
pub struct Hunk<'a> {
    /// Where the header puts it, counting lines from 0.
    pub start: usize,
    pub lines: Vec<Line<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Line<'a> {
    /// ` `, `-` or `+`.
    pub sign: u8,
    pub text: &'a str,
    pub ends_line: bool,
}

impl<'a> Hunk<'a> {
    pub fn old(&self) -> impl Iterator<Item = &Line<'a>> {
        self.lines.iter().filter(|line| line.sign != b'+')
    }

    fn result(&self) -> impl Iterator<Item = &Line<'a>> {
        self.lines.iter().filter(|line| line.sign != b'-')
    }

    /// The lines of context before and after the changes.
    fn context(&self) -> (usize, usize) {
        let is_context = |line: &&Line| line.sign == b' ';
        let lines = || self.lines.iter();
        (lines().take_while(is_context).count(), lines().rev().take_while(is_context).count())
    }

    /// The hunk with less context, but never with none at an end that had some.
    fn trimmed(&self, fuzz: usize) -> Self {
        let (before, after) = self.context();
        let [before, after] = [before, after].map(|context| fuzz.min(context.saturating_sub(1)));
        let lines = self.lines[before..self.lines.len() - after].to_vec();
        Self { start: self.start.saturating_add(before), lines }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Matching {
    Exact,
    /// Ignores line ends and trailing blanks.
    Loose,
}

impl Line<'_> {
    fn matches(&self, line: &[u8], matching: Matching) -> bool {
        let text = &*path_bytes(self.text);
        match matching {
            Matching::Exact if self.ends_line => line.strip_suffix(b"\n") == Some(text),
            Matching::Exact => line == text,
            Matching::Loose => line.trim_ascii_end() == text.trim_ascii_end(),
        }
    }
}

/// A hunk whose result is there already is skipped. That is not looked for if the file is known to
/// be the patch's own `is_preimage`.
pub fn apply(
    before: &[u8],
    hunks: &[Hunk],
    is_preimage: bool,
    allowance: &Allowance,
) -> Result<Vec<u8>, Conflict> {
    let mut file: Vec<Vec<u8>> = lines(before).into_iter().map(<[u8]>::to_vec).collect();
    let mut shift = 0;
    for (number, hunk) in (1..).zip(hunks).filter(|(_, hunk)| hunk.context().0 < hunk.lines.len()) {
        let strictest_first = [(0, Matching::Exact)]
            .into_iter()
            .chain((0..=MAX_FUZZ).map(|fuzz| (fuzz, Matching::Loose)));
        let mut placements = strictest_first.filter_map(|(fuzz, matching)| {
            let hunk = hunk.trimmed(fuzz);
            let expected = hunk.start.saturating_add_signed(shift).min(file.len());
            let place = locate(&file, &hunk, expected, matching, is_preimage, allowance)?;
            Some((hunk, place, matching))
        });
        let placement = placements.next();
        // A search that was cut short may have found the wrong place.
        if !allowance.step(file.len() / 16) {
            return Err(Conflict(format!("hunk {number} takes too much searching")));
        }
        let Some((hunk, place, matching)) = placement else {
            return Err(Conflict(format!("hunk {number} matches nowhere")));
        };
        let (Place::Absent(at) | Place::Present(at)) = place;
        if matches!(place, Place::Absent(_)) {
            splice(&mut file, &hunk, at, matching);
        }
        shift = (at + hunk.result().count()) as isize
            - (hunk.start.min(u32::MAX as usize) + hunk.old().count()) as isize;
    }
    Ok(file.concat())
}

#[derive(Clone, Copy)]
enum Place {
    Absent(usize),
    Present(usize),
}

fn locate(
    file: &[Vec<u8>],
    hunk: &Hunk,
    expected: usize,
    matching: Matching,
    is_preimage: bool,
    allowance: &Allowance,
) -> Option<Place> {
    let nearest = |wanted: &[&Line]| {
        let fits = |at: &usize| {
            let found = file.get(*at..at + wanted.len());
            found.is_some_and(|found| {
                wanted.iter().zip(found).all(|(line, text)| {
                    allowance.step(1 + text.len() / 256) && line.matches(text, matching)
                })
            })
        };
        let outwards =
            (0..=file.len()).flat_map(|step| [expected.checked_sub(step), Some(expected + step)]);
        outwards.flatten().take_while(|_| allowance.step(1)).find(fits)
    };
    let (old, new): (Vec<_>, Vec<_>) = (hunk.old().collect(), hunk.result().collect());
    // Without context, finding the result somewhere proves nothing.
    let can_be_present = !is_preimage && hunk.lines.iter().any(|line| line.sign == b' ');
    let present = can_be_present.then(|| nearest(&new)).flatten();
    match (nearest(&old), present) {
        (Some(at), Some(done)) => {
            // Where one side lies within the other, as at a file's ends, the longer one is there.
            let overlap = at < done + new.len() && done < at + old.len();
            let is_done = if overlap {
                new.len() > old.len()
            } else {
                done.abs_diff(expected) < at.abs_diff(expected)
            };
            Some(if is_done { Place::Present(done) } else { Place::Absent(at) })
        }
        (Some(at), None) => Some(Place::Absent(at)),
        // A removal at a file's end leaves only context, which is there whether it was made or not.
        (None, Some(done)) => {
            let (before, after) = hunk.context();
            let adds = hunk.lines.iter().any(|line| line.sign == b'+');
            let is_anchored =
                (before > 0 || done == 0) && (after > 0 || done + new.len() == file.len());
            (adds || is_anchored).then_some(Place::Present(done))
        }
        (None, None) => None,
    }
}

fn splice(file: &mut Vec<Vec<u8>>, hunk: &Hunk, at: usize, matching: Matching) {
    let line_end =
        if file.get(at).is_some_and(|line| line.ends_with(b"\r\n")) { "\r\n" } else { "\n" };
    let tail = file.split_off(at + hunk.old().count());
    let mut old = file.split_off(at).into_iter();
    for line in &hunk.lines {
        if line.sign != b'+' {
            file.extend(old.next().filter(|_| line.sign == b' '));
            continue;
        }
        if let Some(last) = file.last_mut().filter(|last| !last.ends_with(b"\n")) {
            last.extend(line_end.bytes());
        }
        let (text, end) = match matching {
            Matching::Exact => (line.text, "\n"),
            Matching::Loose => (line.text.trim_end_matches('\r'), line_end),
        };
        file.push([&*path_bytes(text), if line.ends_line { end.as_bytes() } else { b"" }].concat());
    }
    file.extend(tail);
}
