//! The head of a row that has no PR2, made from its patches. Such a row names only the commit from
//! which its pull request branched, and the one that landed has other people's tests too.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{Oid, Signature};

use crate::engine::digest;
use crate::git::program::{self, Git};

/// A repository in the cache that borrows the objects of `clone`, which is only ever read.
pub fn workshop(clone: &Path, cache_dir: &Path) -> Result<PathBuf> {
    let folder = std::path::absolute(cache_dir.join("imported-heads"))?;
    let path = folder.join(digest(&clone));
    if !path.exists() {
        fs::create_dir_all(&folder)?;
        let staged = tempfile::tempdir_in(&folder)?;
        let flags = ["clone", "--quiet", "--bare", "--shared", "--"];
        program::succeed(Git::at(&folder).command().args(flags).arg(clone).arg(staged.path()))?;
        fs::rename(staged.path(), &path)?;
    }
    Ok(path)
}

/// The same row always gives the same commit.
pub fn make(workshop: &Path, base: &str, patches: &[&str]) -> Result<String> {
    let (git, repo) = (Git::at(workshop), crate::git::open(workshop)?);
    let base = git.commit(base)?.context("the clone lacks its base_commit")?;
    let name = format!("refs/imported/{}", digest(&(&base, patches)));
    if let Ok(made) = repo.refname_to_id(&name) {
        return Ok(made.to_string());
    }
    let tree = repo.find_tree(git.patched_tree(&base, patches)?.parse::<Oid>()?)?;
    let parent = repo.find_commit(base.parse()?)?;
    // An environment is that of the commit's day.
    let author = Signature::new("Foresight", "foresight@localhost", &parent.time())?;
    Ok(repo.commit(Some(&name), &author, &author, "Gold patch", &tree, &[&parent])?.to_string())
}
