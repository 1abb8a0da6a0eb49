use git2::{Oid, Repository};
use serde_json::{Value, json};

use super::*;
use crate::funnel::mine::random_history;

/// A random history, and a cache that is kept from one run to the next.
struct Mirror {
    dir: tempfile::TempDir,
    commits: Vec<String>,
    pulls: Vec<Value>,
}

impl Mirror {
    fn new(seed: u64) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let commits = random_history::write(&dir.path().join("clone"), seed, 80);
        let commits = commits.into_iter().map(|commit| commit.sha).collect();
        Self { dir, commits, pulls: vec![json!({})] }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// The first-parent ancestors of the last commit, oldest first.
    fn mainline(&self) -> Vec<String> {
        let repository = Repository::open(self.path("clone")).unwrap();
        let tip = repository.find_commit(self.commits.last().unwrap().parse().unwrap()).ok();
        let ancestors = std::iter::successors(tip, |commit| commit.parent(0).ok());
        let shas: Vec<_> = ancestors.map(|commit| commit.id().to_string()).collect();
        shas.into_iter().rev().collect()
    }

    /// A commit on top of `tip` that lists `ignored` in `.git-blame-ignore-revs`.
    fn ignoring(&self, tip: &str, ignored: &[String]) -> String {
        let repository = Repository::open(self.path("clone")).unwrap();
        let parent = repository.find_commit(tip.parse::<Oid>().unwrap()).unwrap();
        let mut tree = repository.treebuilder(Some(&parent.tree().unwrap())).unwrap();
        let listing = repository.blob(ignored.join("\n").as_bytes()).unwrap();
        tree.insert(".git-blame-ignore-revs", listing, 0o100644).unwrap();
        let (tree, author) =
            (repository.find_tree(tree.write().unwrap()).unwrap(), parent.author());
        repository.commit(None, &author, &author, "Ignore", &tree, &[&parent]).unwrap().to_string()
    }

    /// The tables at `tip`, which must be the same with the kept cache as with none.
    fn mine(&self, tip: &str) -> [RecordBatch; 2] {
        let input = |pull: &Value| {
            let mut row = json!({"repo": "a/b", "clone_path": self.path("clone"), "tip": tip});
            row.as_object_mut().unwrap().extend(pull.as_object().unwrap().clone());
            serde_json::from_value(row).unwrap()
        };
        let rows: Vec<Input> = self.pulls.iter().map(input).collect();
        let empty = tempfile::tempdir().unwrap();
        let fresh = mine(&rows, empty.path()).unwrap();
        assert_eq!(mine(&rows, &self.path("kept")).unwrap(), fresh);
        fresh.tables
    }
}

/// Tips come in a random order, so most steps are force pushes.
#[test]
fn a_cache_from_other_tips_changes_no_table() {
    for seed in 0..8 {
        let (clone, mut random) = (Mirror::new(seed), fastrand::Rng::with_seed(seed));
        for step in 0..6 {
            let [_, edges] = clone.mine(&clone.commits[random.usize(20..40 + 8 * step)]);
            assert!(edges.num_rows() > 0, "seed {seed} has no edges to compare");
        }
    }
}

#[test]
fn a_history_that_grows_gives_the_tables_of_a_fresh_run() {
    for seed in 0..6 {
        let (mut clone, mut random) = (Mirror::new(seed), fastrand::Rng::with_seed(seed));
        for (number, tip) in (200..).zip(clone.mainline()) {
            // A text may name a pull request, an issue or a commit that has not landed yet.
            let (near, issue) = (number + random.u32(..8) - 4, 900 + random.u32(..3));
            let sha = &clone.commits[random.usize(..clone.commits.len())][..10];
            let body = format!(
                "Regression from #{near}. Caused by #{issue}. Introduced in {sha}. Closes #{}.",
                900 + random.u32(..3)
            );
            if random.bool() {
                clone.pulls.push(json!({"number": number, "merge_sha": tip, "body": body}));
            }
            if random.bool() {
                clone.mine(&tip);
            }
        }
    }
}

#[test]
fn news_of_old_changes_reaches_their_rows() {
    let mut clone = Mirror::new(1);
    let mainline = clone.mainline();
    let (old, tip) = (&mainline[mainline.len() / 2], mainline.last().unwrap());
    let mut before = clone.mine(tip);
    let mut pull = json!({"number": 500, "merge_sha": old});
    for (key, value) in [
        ("title", json!("A title")),
        ("title", json!("Another")),
        ("body", json!("A body")),
        ("created_at", json!("2020-01-01T00:00:00Z")),
        ("number", json!(501)),
    ] {
        pull[key] = value;
        clone.pulls = vec![pull.clone()];
        let after = clone.mine(tip);
        assert_ne!(after[0], before[0], "{key}");
        before = after;
    }
    let [_, edges] = clone.mine(&clone.ignoring(tip, &clone.commits[5..40]));
    assert_ne!(edges, before[1]);
}

#[test]
fn a_damaged_cache_is_not_believed() {
    let clone = Mirror::new(2);
    let tip = clone.commits.last().unwrap();
    clone.mine(tip);
    let damages: [fn(&mut Vec<u8>, usize); 3] =
        [|bytes, at| bytes[at] ^= 1, Vec::truncate, |bytes, _| bytes.clear()];
    for damage in damages {
        let files: Vec<_> = std::fs::read_dir(clone.path("kept/history")).unwrap().collect();
        assert_eq!(files.len(), 1);
        for path in files.into_iter().map(|file| file.unwrap().path()) {
            let mut bytes = std::fs::read(&path).unwrap();
            let middle = bytes.len() / 2;
            damage(&mut bytes, middle);
            std::fs::write(path, bytes).unwrap();
        }
        clone.mine(tip);
    }
}
