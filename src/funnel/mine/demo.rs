//! The built-in demo: a synthetic history, written out as a real git repository.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Oid, Repository, RepositoryInitOptions, Signature, Time};
use serde::Deserialize;

const HISTORY: &str = include_str!("../../../data/demo/history.toml");
/// 2024-06-03 09:00 UTC. Changes land a day apart, close enough to share one environment.
const FIRST_LANDING: i64 = 1_717_405_200;
const DAY: i64 = 86_400;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct History {
    change: Vec<Change>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Change {
    #[serde(rename = "as")]
    landing: Landing,
    #[serde(default)]
    pr: u32,
    title: String,
    #[serde(default)]
    body: String,
    edit: Vec<Edit>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Landing {
    Merge,
    Squash,
    Direct,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Edit {
    path: String,
    old: Option<String>,
    new: String,
}

/// The path of the demo's bare repository, which is written on first use.
pub fn materialise(cache_dir: &Path) -> Result<PathBuf> {
    let parent = cache_dir.join("demo");
    let path =
        parent.join(format!("tidbits-{}.git", &blake3::hash(HISTORY.as_bytes()).to_hex()[..12]));
    if !path.exists() {
        std::fs::create_dir_all(&parent)
            .with_context(|| format!("creating {}", parent.display()))?;
        let draft = tempfile::tempdir_in(&parent)?;
        let written = draft.path().join("repository");
        write_history(&written)?;
        // A failed rename is fine if another process got there first: it wrote the same commits.
        std::fs::rename(&written, &path)
            .or_else(|error| path.exists().then_some(()).ok_or(error))?;
    }
    Ok(path)
}

fn write_history(path: &Path) -> Result<()> {
    let history: History = toml::from_str(&crate::engine::text::normalise(HISTORY))?;
    let mut options = RepositoryInitOptions::new();
    let repo = Repository::init_opts(
        path,
        options.bare(true).external_template(false).initial_head("main"),
    )?;
    let empty = repo.find_tree(repo.treebuilder(None)?.write()?)?;
    let mut files = BTreeMap::new();
    let mut tip = None;
    for (day, change) in (0..).zip(&history.change) {
        for edit in &change.edit {
            edit.apply(files.entry(edit.path.as_str()).or_default())?;
        }
        let mut tree = TreeUpdateBuilder::new();
        for (path, text) in &files {
            tree.upsert(*path, repo.blob(text.as_bytes())?, FileMode::Blob);
        }
        let tree = tree.create_updated(&repo, &empty)?;
        tip = Some(change.land(&repo, tree, tip, FIRST_LANDING + day * DAY)?);
    }
    repo.reference("refs/heads/main", tip.context("the demo has no change")?, true, "")?;
    Ok(())
}

impl Edit {
    fn apply(&self, text: &mut String) -> Result<()> {
        match &self.old {
            None => text.push_str(&self.new),
            Some(old) => {
                ensure!(text.matches(old).count() == 1, "{}: `{old}` must occur once", self.path);
                *text = text.replace(old, &self.new);
            }
        }
        Ok(())
    }
}

impl Change {
    /// Commits `tree` on `base` with the messages that GitHub would write.
    fn land(&self, repo: &Repository, tree: Oid, base: Option<Oid>, time: i64) -> Result<Oid> {
        let Self { pr, title, body, .. } = self;
        let commit = |subject: &str, body: &str, parents: &[Option<Oid>], time| -> Result<Oid> {
            let author =
                Signature::new("Synthetic", "synthetic@example.invalid", &Time::new(time, 0))?;
            let parents = parents.iter().flatten().map(|&id| repo.find_commit(id));
            let parents = parents.collect::<Result<Vec<_>, _>>()?;
            let message = format!("{subject}\n\n{body}").trim_end().to_owned() + "\n";
            let tree = repo.find_tree(tree)?;
            Ok(repo.commit(None, &author, &author, &message, &tree, &Vec::from_iter(&parents))?)
        };
        match self.landing {
            Landing::Direct => commit(title, body, &[base], time),
            Landing::Squash => commit(&format!("{title} (#{pr})"), body, &[base], time),
            Landing::Merge => {
                let branch = commit(title, body, &[base], time - DAY / 24)?;
                let subject = format!("Merge pull request #{pr} from synthetic/change-{pr}");
                commit(&subject, &format!("{title}\n\n{body}"), &[base, Some(branch)], time)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tip(path: &Path) -> Oid {
        Repository::open(path).unwrap().refname_to_id("HEAD").unwrap()
    }

    #[test]
    fn racing_callers_and_other_caches_get_the_same_history() {
        let (shared, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let expected = tip(&materialise(other.path()).unwrap());
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| assert_eq!(tip(&materialise(shared.path()).unwrap()), expected));
            }
        });
        assert_eq!(std::fs::read_dir(shared.path().join("demo")).unwrap().count(), 1);
    }
}
