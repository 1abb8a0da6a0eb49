//! Carries a later fix back to an earlier tree.

use std::collections::HashSet;

use anyhow::{Result, bail};
use git2::Repository;

use super::guard::is_runner_configuration;
use super::mixed;
use crate::git::Conflict;
use crate::git::files::{File, Files, SUBMODULE, lines};
use crate::git::merge::{Merged, merge};
use crate::languages::layout;
use crate::languages::layout::Layout;

/// Merges the non-test side of `base..head` into `files`. An inert file that conflicts, as a
/// changelog nearly always does, is left as it was.
pub fn apply(
    repo: &Repository,
    files: &mut Files,
    base: &Files,
    head: &Files,
    layout: &Layout,
) -> Result<()> {
    // Inline tests must not conflict. Whoever asked for the tree gives it its tests back.
    let (mut base, mut head) = (base.clone(), head.clone());
    for path in base.differences(&head).iter().filter(|path| layout.is_mixed(path)) {
        mixed::give_tests(repo, &mut head, path, base.get(path))?;
        if head.get(path) != base.get(path) {
            for tree in [&mut base, &mut head, &mut *files] {
                mixed::give_tests(repo, tree, path, None)?;
            }
        }
    }
    let (base, head) = (&base, &head);
    let mut conflicts = Vec::new();
    for path in base.differences(head) {
        if layout.is_test_side(&path) || is_runner_configuration(&path) {
            continue;
        }
        let theirs = head.get(&path);
        if !merge_path(repo, files, base, &path, theirs)?
            && !is_inert(&path, theirs.or(base.get(&path)))
        {
            conflicts.push(path);
        }
    }
    if !conflicts.is_empty() {
        bail!(Conflict(format!("conflicts in {}", conflicts.join(", "))));
    }
    Ok(())
}

/// Whether no outcome can depend on it: submodules are not checked out, and the environment is
/// already locked.
fn is_inert(path: &str, file: Option<&File>) -> bool {
    layout::is_documentation(path)
        || [".lock", "-lock.json", "-lock.yaml"].iter().any(|end| path.ends_with(end))
        || file.is_some_and(|file| file.mode == SUBMODULE)
}

/// Merges the change of one file from `base` to `theirs`, and returns whether it merged.
pub fn merge_path(
    repo: &Repository,
    files: &mut Files,
    base: &Files,
    path: &str,
    theirs: Option<&File>,
) -> Result<bool> {
    let place = match base.get(path) {
        Some(file) if !files.contains(path) => earlier_name(repo, files, base, path, file)?,
        _ => None,
    };
    let place = place.as_deref().unwrap_or(path);
    let merged = match (base.get(path), files.get(place), theirs) {
        (before, ours, _) if ours == before || ours == theirs => theirs.cloned(),
        (Some(before), Some(ours), Some(theirs)) => match merge(repo, before, ours, theirs)? {
            Merged::Clean(file) => Some(file),
            Merged::Conflicted(_) => return Ok(false),
        },
        _ => return Ok(false),
    };
    files.set(place, merged.as_ref());
    Ok(true)
}

/// Of the files that are gone by `base`, the one that shares most, and at least half, of its
/// lines with `file`.
fn earlier_name(
    repo: &Repository,
    files: &Files,
    base: &Files,
    path: &str,
    file: &File,
) -> Result<Option<String>> {
    let later = file.read(repo)?.unwrap_or_default();
    let later: HashSet<&[u8]> = lines(&later).into_iter().collect();
    let mut best = (0.5, None);
    for (other, file) in files.iter() {
        if base.contains(other) || other.rsplit('.').next() != path.rsplit('.').next() {
            continue;
        }
        let earlier = file.read(repo)?.unwrap_or_default();
        let earlier: HashSet<&[u8]> = lines(&earlier).into_iter().collect();
        let shared = earlier.intersection(&later).count();
        let similarity = shared as f64 / earlier.len().max(later.len()).max(1) as f64;
        if similarity >= best.0 {
            best = (similarity, Some(other.to_owned()));
        }
    }
    Ok(best.1)
}
