//! Chooses the lines that tell which earlier work a commit corrects.

use serde::{Deserialize, Serialize};

use super::align::{AlignedRegion, Alignment, Fate};
use super::lines::Kind;
use super::provenance::How;

/// A commit that touches more lines than this is sampled.
const MAX_PROBES: usize = 400;

/// How a line bears on the commit, strongest first.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub enum Bearing {
    Changed,
    /// Next to lines that were only added.
    Beside,
    /// Moved or indented differently, or an import.
    Shifted,
    /// Around changed lines or a new definition.
    Near,
    /// Any of those, in a test.
    Test,
}

/// A line of the parent's version of a file.
pub struct Probe {
    pub file: usize,
    pub line: u32,
    pub bearing: Bearing,
    pub weight: f32,
}

/// Probed lines that share a history.
#[derive(Serialize, Deserialize)]
pub struct Clue {
    pub bearing: Bearing,
    /// Where the first of them is.
    pub path: u32,
    pub line: u32,
    pub lines: u32,
    pub weight: f32,
    /// The commits that touched them, latest first.
    pub lineage: Vec<(u32, How)>,
}

pub fn probes(alignment: &Alignment, is_test: impl Fn(usize) -> bool) -> Vec<Probe> {
    let (mut tests, mut source) = (Vec::new(), Vec::new());
    for aligned in &alignment.regions {
        let is_of_tests = is_test(aligned.file) || aligned.region.is_of_tests();
        let side = if is_of_tests { &mut tests } else { &mut source };
        side.extend(probe_region(alignment, aligned));
    }
    tests.iter_mut().for_each(|probe: &mut Probe| probe.bearing = Bearing::Test);
    let (changed, others) = source.into_iter().partition(|p: &Probe| p.bearing == Bearing::Changed);
    [(changed, MAX_PROBES), (others, MAX_PROBES / 2), (tests, MAX_PROBES / 8)]
        .into_iter()
        .flat_map(|(probes, most): (Vec<Probe>, usize)| {
            let stride = probes.len().div_ceil(most).max(1);
            let stand_in = move |p: Probe| Probe { weight: p.weight * stride as f32, ..p };
            probes.into_iter().step_by(stride).map(stand_in)
        })
        .collect()
}

fn probe_region(alignment: &Alignment, aligned: &AlignedRegion) -> Vec<Probe> {
    let (mut changed, mut shifted, mut amid) = (Vec::new(), Vec::new(), Vec::new());
    for old in &alignment.removed[aligned.removed.clone()] {
        match (old.fate, old.line.kind) {
            (Fate::Changed, kind) if kind.is_logic() => changed.push(old.line.number),
            (Fate::Changed, Kind::Import) => shifted.push(old.line.number),
            (Fate::Shifted, kind) if kind.is_logic() => shifted.push(old.line.number),
            (Fate::Reformatted, kind) if kind.is_logic() => amid.push(old.line.number),
            _ => {}
        }
    }
    let first_written = alignment.added[aligned.added.clone()]
        .iter()
        .find(|new| new.line.kind.is_logic() && !new.is_reformatted());
    let surroundings = match first_written {
        _ if !changed.is_empty() => Some(Bearing::Near),
        Some(new) if new.line.kind == Kind::Definition => Some(Bearing::Near),
        Some(_) => Some(Bearing::Beside),
        None => None,
    };

    let probe = |line, bearing, weight| Probe { file: aligned.file, line, bearing, weight };
    let mut probes = Vec::new();
    for (lines, bearing) in [(changed, Bearing::Changed), (shifted, Bearing::Shifted)] {
        // Deleting a long block says more than editing one line, though not in proportion.
        let weight = (lines.len() as f32).sqrt().recip();
        probes.extend(lines.into_iter().map(|line| probe(line, bearing, weight)));
    }
    if let Some(bearing) = surroundings {
        for side in [&aligned.region.above, &amid, &aligned.region.below] {
            probes.extend(
                (1..=u8::MAX).zip(side).map(|(n, &line)| probe(line, bearing, 0.25 / n as f32)),
            );
        }
    }
    probes
}
