//! Git patches, written exactly and read forgivingly.
//!
//! `git apply` needs a work tree and refuses much of what models write, and `patch` may apply a
//! hunk in reverse; a score must depend on neither.

mod allowance;
mod beside;
mod binary;
#[cfg(test)]
mod fuzz;
mod hunks;
mod parse;
mod quote;
mod render;

use anyhow::{Context, Result, bail};
use git2::Repository;

use self::allowance::Allowance;
pub use self::beside::render_beside;
use self::parse::{Body, FilePatch};
pub use self::render::render;
use super::Conflict;
use super::files::{self, File, Files, REGULAR};

/// Applies `text` to `files`, and returns the paths that it left alone: those that `is_protected`,
/// whose hunks need not apply, and binary files named without their content.
pub fn apply(
    repo: &Repository,
    files: &mut Files,
    text: &str,
    is_protected: &dyn Fn(&str) -> bool,
) -> Result<Vec<String>> {
    let allowance = Allowance::for_patch(text)?;
    let original = files.clone();
    let mut ignored = Vec::new();
    for patch in parse::parse(text)? {
        let paths = || patch.old.iter().chain(&patch.new);
        if let Some(path) = paths().find(|path| !files::is_safe(path)) {
            bail!(Conflict(format!("{path}: not a path inside the repository")));
        }
        let Some(path) = paths().last() else { continue };
        let lacks_content = matches!(patch.body, Body::Withheld) && patch.new.is_some();
        if lacks_content || is_protected(path) {
            ignored.push(path.clone());
            // Moving a source file into the tests still takes it out of the source.
            if let Some(old) = patch.old.as_ref().filter(|old| *old != path && !patch.is_copy) {
                files.set(old, None);
            }
        } else {
            apply_file(repo, files, &original, &patch, &allowance).with_context(|| path.clone())?;
        }
    }
    ignored.sort();
    ignored.dedup();
    Ok(ignored)
}

fn apply_file(
    repo: &Repository,
    files: &mut Files,
    original: &Files,
    patch: &FilePatch,
    allowance: &Allowance,
) -> Result<()> {
    let Some(new) = &patch.new else {
        patch.old.iter().for_each(|old| files.set(old, None));
        return Ok(());
    };
    let moved_from = patch.old.as_ref().filter(|old| *old != new);
    // Git's copies and renames start from the tree before the patch; without that file, the move
    // may have been made already.
    let current = match moved_from {
        Some(old) if patch.is_copy => original.get(old),
        Some(old) => files.get(old).or(original.get(old)).or(files.get(new)),
        None => files.get(new),
    };
    let has_id = |id: &str| {
        current
            .and_then(File::stored_id)
            .is_some_and(|own| id.len() >= 7 && own.to_string().starts_with(id))
    };
    let mode = patch.mode.or(current.map(|file| file.mode)).unwrap_or(REGULAR);
    let is_unchanged = matches!(&patch.body, Body::Text(hunks) if hunks.is_empty());
    let file = match current {
        Some(file) if has_id(&patch.new_id) || (is_unchanged && patch.old.is_some()) => {
            if moved_from.is_some() {
                allowance.make(file.read(repo)?.map_or(0, |bytes| bytes.len()))?;
            }
            File { mode, ..file.clone() }
        }
        None if patch.old.is_some() && !patch.body.only_adds() => {
            bail!(Conflict("no such file".into()))
        }
        _ => {
            let bytes = match current {
                Some(file) => file.read(repo)?.context("the clone lacks this file's content")?,
                None => Default::default(),
            };
            let before: &[u8] = if patch.old.is_some() { &bytes } else { &[] };
            let after = match &patch.body {
                Body::Text(hunks) => hunks::apply(before, hunks, has_id(&patch.old_id), allowance)?,
                Body::Literal(lines) => binary::decode(lines)?,
                Body::Delta(lines) => binary::apply_delta(before, &binary::decode(lines)?)?,
                Body::Withheld => return Ok(()),
            };
            if patch.old.is_none() && current.is_some() && after != *bytes {
                bail!(Conflict("the patch creates a file that is there with other content".into()));
            }
            allowance.make(after.len().max(bytes.len()))?;
            File::edited(mode, after)
        }
    };
    if let Some(old) = moved_from.filter(|_| !patch.is_copy) {
        files.set(old, None);
    }
    files.insert(new, file);
    Ok(())
}
