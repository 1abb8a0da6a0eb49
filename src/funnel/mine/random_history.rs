//! Seeded histories for property tests: branches, merges, renames, and lines that are all distinct.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use git2::{Oid, Repository, Signature, Time};

/// A file is a set of lines in a fixed order, so no edit moves one and every diff is unambiguous.
#[derive(Clone, Default)]
struct File {
    renames: u32,
    lines: BTreeSet<u32>,
    deleted: BTreeSet<u32>,
}

#[derive(Clone, Default)]
struct Branch {
    head: Option<Oid>,
    files: BTreeMap<u32, File>,
}

pub struct RandomCommit {
    pub sha: String,
    /// Each file's path and number of lines.
    pub files: Vec<(String, u32)>,
}

pub fn write(dir: &Path, seed: u64, commits: u32) -> Vec<RandomCommit> {
    let mut random = fastrand::Rng::with_seed(seed);
    let repository = Repository::init_bare(dir).unwrap();
    let file = |random: &mut fastrand::Rng| File {
        lines: (0..80).map(|_| random.u32(..)).collect(),
        ..File::default()
    };
    let mut branches = vec![Branch::default()];
    branches[0].files = (0..2).map(|name| (name, file(&mut random))).collect();
    let mut written = Vec::new();
    for step in 0..commits {
        if step > 0 && branches.len() < 4 && random.u8(..5) == 0 {
            branches.push(branches[random.usize(..branches.len())].clone());
        }
        let at = random.usize(..branches.len());
        let mut branch = branches[at].clone();
        let mut parents = Vec::from_iter(branch.head);
        for other in &branches {
            if other.head.is_some_and(|head| !parents.contains(&head)) && random.u8(..8) == 0 {
                parents.extend(other.head);
                merge(&mut branch, other);
            }
        }
        // One merge in four also edits, as resolving a conflict does.
        if parents.len() < 2 || random.u8(..4) == 0 {
            match random.u8(..16) {
                0 => drop(branch.files.insert(step + 2, file(&mut random))),
                1 => branch.files.entry(random.u32(..2)).or_default().renames = step,
                _ => edit(&mut branch, &mut random),
            }
        }
        let message = match (parents.len(), random.u8(..3)) {
            (2.., 0) => "Merge branch 'main'".to_owned(),
            (2.., _) => format!("Merge pull request #{step} from a/b\n\nTopic {step}"),
            (_, 0) => format!("Fix a regression from #{} (#{step})", random.u32(..=step)),
            _ => format!("Step {step}"),
        };
        let (head, files) = commit(&repository, &branch, &parents, &message, step);
        branches[at] = Branch { head: Some(head), ..branch };
        written.push(RandomCommit { sha: head.to_string(), files });
    }
    written
}

fn edit(branch: &mut Branch, random: &mut fastrand::Rng) {
    let name = if random.bool() { 0 } else { *random.choice(branch.files.keys()).unwrap() };
    let file = branch.files.get_mut(&name).unwrap();
    for _ in 0..random.u8(..3) {
        let line = *random.choice(&file.lines).unwrap();
        file.lines.remove(&line);
        file.deleted.insert(line);
        // Half are replaced in place.
        file.lines.extend(random.bool().then(|| line ^ random.u32(1..1 << 16)));
    }
    file.lines.extend((0..random.u8(..3)).map(|_| random.u32(..)));
}

fn merge(ours: &mut Branch, theirs: &Branch) {
    for (&name, other) in &theirs.files {
        let file = ours.files.entry(name).or_default();
        file.renames = file.renames.max(other.renames);
        file.deleted.extend(&other.deleted);
        file.lines = &(&file.lines | &other.lines) - &file.deleted;
    }
}

fn commit(
    repository: &Repository,
    branch: &Branch,
    parents: &[Oid],
    message: &str,
    step: u32,
) -> (Oid, Vec<(String, u32)>) {
    let mut tree = repository.treebuilder(None).unwrap();
    let mut files = Vec::new();
    for (name, file) in &branch.files {
        let text: String = file.lines.iter().map(|line| format!("v{line} = f(x)\n")).collect();
        let path = format!("module_{name}_{}.py", file.renames);
        tree.insert(&path, repository.blob(text.as_bytes()).unwrap(), 0o100644).unwrap();
        files.push((path, file.lines.len() as u32));
    }
    let tree = repository.find_tree(tree.write().unwrap()).unwrap();
    let time = Time::new(1_700_000_000 + i64::from(step) * 86_400, 0);
    let author = Signature::new("Synthetic", "synthetic@example.invalid", &time).unwrap();
    let parents: Vec<_> = parents.iter().map(|&id| repository.find_commit(id).unwrap()).collect();
    let parents: Vec<_> = parents.iter().collect();
    (repository.commit(None, &author, &author, message, &tree, &parents).unwrap(), files)
}
