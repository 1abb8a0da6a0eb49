//! Where every line of every version of every file came from.
//!
//! A version is a list of runs of lines, each pointing into an earlier version, so it costs about
//! as much as its diff. Every few versions the pointers are followed to their ends, which bounds
//! the steps that any look-up takes.

use serde::{Deserialize, Serialize};

pub type VersionId = u32;

const MAX_HOPS: u8 = 24;

/// How a commit came by a line.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Debug, Serialize, Deserialize)]
pub enum How {
    Kept,
    Reformatted,
    Moved,
    /// Edited, with most of its words left.
    Rewritten,
    /// Written in the place of another line.
    Replaced,
    New,
    /// The version before could not be read.
    Unknown,
    /// Kept, while the code next to it was deleted. Nothing else is left to blame a deletion by.
    Bereft,
}

/// Lines from `start` up to the next run, which were those from `line` on in version `from`.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Run {
    pub start: u32,
    pub how: How,
    pub from: VersionId,
    pub line: u32,
}

impl Run {
    pub fn without_source(start: u32, how: How) -> Self {
        Self { start, how, from: 0, line: 0 }
    }

    fn has_source(self) -> bool {
        !matches!(self.how, How::New | How::Unknown)
    }
}

/// Appends a run, unless the last one already says the same.
pub fn extend(runs: &mut Vec<Run>, run: Run) {
    let continues = runs.last().is_some_and(|last| {
        last.how == run.how
            && (!run.has_source()
                || last.from == run.from && last.line + (run.start - last.start) == run.line)
    });
    if !continues {
        runs.push(run);
    }
}

#[derive(Serialize, Deserialize)]
pub struct Version {
    commit: u32,
    /// The most kept runs that a look-up from here passes through.
    hops: u8,
    runs: Vec<Run>,
}

impl Version {
    fn position(&self, line: u32) -> usize {
        self.runs.partition_point(|run| run.start <= line).saturating_sub(1)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Provenance {
    pub versions: Vec<Version>,
}

impl Provenance {
    pub fn add(&mut self, commit: u32, len: u32, mut runs: Vec<Run>) -> VersionId {
        if runs.is_empty() {
            runs.push(Run::without_source(0, How::Unknown));
        }
        let kept = runs.iter().filter(|run| run.how == How::Kept);
        let mut hops = kept.map(|run| self.version(run.from).hops + 1).max().unwrap_or(0);
        if hops > MAX_HOPS {
            let mut direct = Vec::new();
            for (at, &run) in runs.iter().enumerate() {
                let end = runs.get(at + 1).map_or(len, |next| next.start);
                match run.how {
                    How::Kept => self.shorten(run, end - run.start, &mut direct),
                    _ => direct.push(run),
                }
            }
            (runs, hops) = (direct, 1);
        }
        runs.shrink_to_fit();
        self.versions.push(Version { commit, hops, runs });
        self.versions.len() as VersionId - 1
    }

    fn version(&self, id: VersionId) -> &Version {
        &self.versions[id as usize]
    }

    /// Splits `len` kept lines into runs that point straight at the versions that last touched them.
    fn shorten(&self, kept: Run, len: u32, direct: &mut Vec<Run>) {
        let version = self.version(kept.from);
        let (mut line, end) = (kept.line, kept.line + len);
        let mut at = version.position(line);
        while line < end {
            let run = version.runs[at];
            let stop = version.runs.get(at + 1).map_or(end, |next| next.start.min(end));
            let start = kept.start + (line - kept.line);
            if run.how == How::Kept {
                let line_there = run.line + (line - run.start);
                self.shorten(Run { start, line: line_there, ..run }, stop - line, direct);
            } else {
                extend(direct, Run { start, line, ..kept });
            }
            (line, at) = (stop, at + 1);
        }
    }

    /// The commits that touched a line, latest first.
    pub fn lineage(&self, version: VersionId, line: u32) -> impl Iterator<Item = (u32, How)> {
        let mut place = Some((version, line));
        std::iter::from_fn(move || {
            loop {
                let (id, line) = place?;
                let version = self.version(id);
                let run = version.runs[version.position(line)];
                place = run.has_source().then(|| (run.from, run.line + (line - run.start)));
                if !matches!(run.how, How::Kept | How::Unknown) {
                    return Some((version.commit, run.how));
                }
            }
        })
    }
}
