//! An index of a repository's commits, with the origins of the lines that each one touched.

mod align;
mod clues;
mod diff;
mod edits;
mod files;
mod lines;
mod names;
mod objects;
mod pass;
mod provenance;

use std::path::Path;

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

pub use self::clues::{Bearing, Clue};
use self::diff::FileDiff;
use self::files::Role;
pub use self::files::is_code;
pub use self::names::Names;
pub use self::objects::{Id, parse_id};
use self::objects::{Objects, RawCommit, Trees};
pub use self::provenance::How;
use self::provenance::{Provenance, VersionId};
use super::cache::Cache;
use super::message::{Message, Style};

/// Raise it when the same commits would give another index.
pub const VERSION: u32 = 3;
/// Fewer new commits than one in this many are quicker to read again than to save.
const WORTH_SAVING: usize = 500;

/// What a commit changed against its first parent.
#[derive(Default, Serialize, Deserialize)]
pub struct Footprint {
    /// Hashes of paths, so that a series of commits can count each file once.
    pub files: Vec<u32>,
    pub source_files: Vec<u32>,
    /// Sorted.
    pub test_files: Vec<u32>,
    /// Source files by language.
    pub languages: Vec<(String, u32)>,
}

impl Footprint {
    fn count(&mut self, path: &str, role: Role) {
        let hash = hash_of(path);
        self.files.push(hash);
        match role {
            Role::Source => self.source_files.push(hash),
            Role::Test | Role::Fixture => self.test_files.push(hash),
            Role::SourceOrTest => {
                self.source_files.push(hash);
                self.test_files.push(hash);
            }
            Role::Changelog | Role::Other => {}
        }
        if let Some(language) =
            crate::languages::layout::language(path).filter(|_| role == Role::Source)
        {
            match self.languages.iter_mut().find(|(name, _)| name == language) {
                Some((_, count)) => *count += 1,
                None => self.languages.push((language.to_owned(), 1)),
            }
        }
    }

    /// Counts a source file among the tests if `diff` changes its inline ones, and only there if
    /// it changes no code.
    fn count_inline_tests(&mut self, path: &str, diff: &FileDiff) {
        let all = || diff.regions.iter().flat_map(|one| one.removed.iter().chain(&one.added));
        // A diff may take the bracket that closes a test for one of the code's.
        let lines = || all().filter(|line| line.letters > 0);
        if !lines().any(|line| line.is_test) {
            return;
        }
        let hash = hash_of(path);
        self.test_files.insert(self.test_files.partition_point(|other| *other < hash), hash);
        if lines().all(|line| line.is_test) {
            self.source_files.retain(|other| *other != hash);
        }
    }
}

fn hash_of(path: &str) -> u32 {
    use std::hash::BuildHasher;
    rustc_hash::FxBuildHasher.hash_one(path) as u32
}

/// A commit's place in the graph, and what groups it into a change.
#[derive(Serialize, Deserialize)]
pub struct Node {
    pub id: Id,
    pub parents: Vec<u32>,
    /// The distance to the root by first parents, and a far ancestor on that path to skip to.
    depth: u32,
    skip: u32,
    pub by_forge: bool,
    pub number: Option<(u32, Style)>,
    pub is_sync: bool,
    /// Blobs that the clone lacked.
    pub missing: Vec<Id>,
}

/// What a commit says and does.
#[derive(Serialize, Deserialize)]
pub struct Commit {
    tree: Id,
    pub author: String,
    pub authored_at: i64,
    pub committed_at: i64,
    pub text: String,
    pub message: Message,
    pub footprint: Footprint,
    /// Lines of source code, less comments, formatting and moves. A merge has none.
    pub lines_added: u32,
    pub lines_removed: u32,
    pub names: Names,
    pub clues: Vec<Clue>,
}

#[derive(Serialize, Deserialize)]
struct File {
    path: String,
    /// The commits where it differs from the first parent's, ascending, each with its version.
    versions: Vec<(u32, VersionId)>,
}

/// Commits are numbered in the order they were added, which puts parents first. The numbers depend
/// on the tips seen before, and some commits may be no ancestors of today's: no result may show either.
#[derive(Default, Serialize, Deserialize)]
pub struct Index {
    nodes: Vec<Node>,
    commits: Vec<Commit>,
    files: Vec<File>,
    provenance: Provenance,
    #[serde(skip)]
    by_id: FxHashMap<Id, u32>,
    #[serde(skip)]
    by_path: FxHashMap<String, u32>,
}

impl std::ops::Index<u32> for Index {
    type Output = Node;

    fn index(&self, at: u32) -> &Node {
        &self.nodes[at as usize]
    }
}

/// One reader for each thread of the current pool.
struct Readers(Vec<Objects>);

impl Readers {
    fn get(&self) -> &Objects {
        &self.0[rayon::current_thread_index().unwrap_or(0)]
    }
}

/// A history as of one tip.
pub struct Traced {
    pub index: Index,
    pub tip: u32,
    /// The commits that `.git-blame-ignore-revs` lists.
    pub ignored: Vec<u32>,
    /// That file's blob, if the clone lacks it.
    pub missing: Option<Id>,
}

/// Whether the clone has any of `blobs`.
pub fn has_any(clone: &Path, mut blobs: impl Iterator<Item = Id>) -> bool {
    Objects::open(clone).is_ok_and(|objects| blobs.any(|blob| objects.contains(blob)))
}

/// Brings the index that `cache_dir` holds for this clone up to `tip`.
pub fn trace(repo: &str, clone: &Path, tip: Id, cache_dir: &Path) -> Result<Traced> {
    let readers = (0..rayon::current_num_threads()).map(|_| Objects::open(clone));
    let readers = Readers(readers.collect::<Result<_>>()?);
    let cache = Cache::new(cache_dir, repo, clone, VERSION);
    let mut index: Index = cache.load().unwrap_or_default();
    if index.nodes.iter().flat_map(|node| &node.missing).any(|&blob| readers.get().contains(blob)) {
        index = Index::default();
    }
    index.by_id = index.nodes.iter().map(|node| node.id).zip(0..).collect();
    index.by_path = index.files.iter().map(|file| file.path.clone()).zip(0..).collect();
    let added = index.extend(&readers, tip, repo)?;
    if added * WORTH_SAVING >= index.len() {
        cache.save(&index);
    }

    let tip = index.by_id[&tip];
    let blob = Trees::new(readers.get()).file(index.commit(tip).tree, ".git-blame-ignore-revs")?;
    let listing = blob.map(|blob| readers.get().read(blob)).transpose()?.flatten();
    let missing = blob.filter(|_| listing.is_none());
    let ignored = (crate::engine::text::decode(&listing.unwrap_or_default()).lines())
        .filter_map(|line| index.find(line.split('#').next()?.trim()))
        .collect();
    Ok(Traced { index, tip, ignored, missing })
}

impl Index {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn commit(&self, at: u32) -> &Commit {
        &self.commits[at as usize]
    }

    pub fn find(&self, sha: &str) -> Option<u32> {
        self.by_id.get(&parse_id(sha)?).copied()
    }

    pub fn path(&self, file: u32) -> &str {
        &self.files[file as usize].path
    }

    fn push(&mut self, id: Id, raw: RawCommit, message: Message) {
        let at = self.len() as u32;
        let parents: Vec<u32> = raw.parents.iter().map(|parent| self.by_id[parent]).collect();
        // Skew-binary jump pointers: any first-parent ancestor is a logarithmic number of steps away.
        let (depth, skip) = parents.first().map_or((0, at), |&first| {
            let (parent, far) = (&self[first], &self[self[first].skip]);
            let doubles = parent.depth - far.depth == far.depth - self[far.skip].depth;
            (parent.depth + 1, if doubles { far.skip } else { first })
        });
        self.by_id.insert(id, at);
        self.nodes.push(Node {
            id,
            parents,
            depth,
            skip,
            by_forge: raw.by_forge,
            number: message.number,
            is_sync: message.is_sync,
            missing: Vec::new(),
        });
        self.commits.push(Commit {
            tree: raw.tree,
            author: raw.author,
            authored_at: raw.authored_at,
            committed_at: raw.committed_at,
            text: raw.message,
            message,
            footprint: Footprint::default(),
            lines_added: 0,
            lines_removed: 0,
            names: Names::default(),
            clues: Vec::new(),
        });
    }

    /// Whether following first parents from `commit` leads to `ancestor`.
    pub fn descends(&self, mut commit: u32, ancestor: u32) -> bool {
        let depth = self[ancestor].depth;
        while self[commit].depth > depth {
            let Node { skip, parents, .. } = &self[commit];
            commit = if self[*skip].depth >= depth { *skip } else { parents[0] };
        }
        commit == ancestor
    }

    fn version_at(&self, commit: u32, path: &str) -> Option<(u32, VersionId)> {
        let file = *self.by_path.get(path)?;
        let versions = &self.files[file as usize].versions;
        let earlier = &versions[..versions.partition_point(|&(at, _)| at <= commit)];
        let found = earlier.iter().rev().find(|&&(at, _)| self.descends(commit, at))?;
        Some((file, found.1))
    }

    fn record(&mut self, commit: u32, path: &str, version: VersionId) {
        let file = *self.by_path.entry(path.to_owned()).or_insert_with(|| {
            self.files.push(File { path: path.to_owned(), versions: Vec::new() });
            self.files.len() as u32 - 1
        });
        self.files[file as usize].versions.push((commit, version));
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;
    use crate::funnel::mine::random_history;

    #[test]
    fn agrees_with_git_blame_on_random_histories() {
        let mut merges = 0;
        for seed in 0..12 {
            let dir = tempfile::tempdir().unwrap();
            let clone = dir.path().join("clone");
            let commits = random_history::write(&clone, seed, 120);
            for commit in commits.iter().rev().step_by(25) {
                let tip = parse_id(&commit.sha).unwrap();
                let Traced { index, tip, .. } = trace("a/b", &clone, tip, dir.path()).unwrap();
                merges += index.nodes.iter().filter(|node| node.parents.len() > 1).count();
                for (path, len) in &commit.files {
                    let blame = ["blame", "-l", "-s", "--root", &commit.sha, "--", path];
                    let output = Command::new("git").arg("-C").arg(&clone).args(blame).output();
                    let output = String::from_utf8(output.unwrap().stdout).unwrap();
                    let expected: Vec<_> = output.lines().map(|line| &line[..40]).collect();
                    let (_, version) = index.version_at(tip, path).unwrap();
                    let writer = |line| {
                        let mut steps = index.provenance.lineage(version, line);
                        steps.find(|&(_, how)| how != How::Bereft).unwrap().0
                    };
                    let found: Vec<_> =
                        (0..*len).map(|n| hex::encode(index[writer(n)].id)).collect();
                    assert_eq!(found, expected, "seed {seed}, {path} at {}", commit.sha);
                }
            }
        }
        assert!(merges > 100, "only {merges} merges were tried");
    }
}
