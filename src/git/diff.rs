//! The patch between two trees.

use anyhow::Result;
use git2::{Oid, Repository};

use super::files::Files;
use super::patch;

/// A patch that our applier and `git apply` both take, whatever bytes the files hold.
pub fn diff(repo: &Repository, old: Oid, new: Oid) -> Result<String> {
    let old = Files::of_commit(repo, &old.to_string())?;
    let new = Files::of_commit(repo, &new.to_string())?;
    diff_files(repo, &old, &new)
}

pub fn diff_files(repo: &Repository, old: &Files, new: &Files) -> Result<String> {
    let mut text = String::new();
    for path in old.differences(new) {
        text.extend(patch::render(repo, &path, old.get(&path), new.get(&path))?);
    }
    Ok(text)
}
