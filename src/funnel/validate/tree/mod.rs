//! The files of one state: a commit, a patch or transplant on top of it, then another commit's tests.

mod by_recipe;
mod cases;
mod chosen;
mod guard;
pub mod mixed;
mod overlay;
mod split;
#[cfg(test)]
mod tests;
mod touched;
mod transplant;

use std::path::Path;

use anyhow::{Result, bail};
use git2::Repository;

use self::guard::Guard;
pub use self::guard::is_runner_configuration;
pub use self::transplant::merge_path;
use crate::engine::pipeline::operator::Registry;
use crate::git::files::Files;
use crate::git::{Conflict, open, patch};
use crate::languages::layout::Layout;
use crate::model::report::StateStatus;
use crate::model::state::TreeSpec;

pub fn register(registry: &mut Registry) {
    // Splits a change into a source patch, a test patch and the tests to run.
    registry.operator("split_diff", split::SplitDiff::create);
}

#[derive(Debug)]
pub enum Built {
    Ready(Checkout),
    /// Nothing was written.
    Unappliable {
        status: StateStatus,
        detail: String,
    },
}

#[derive(Debug)]
pub struct Checkout {
    /// The chosen tests that the tree has.
    pub test_files: Vec<String>,
    /// Files left out: blobs that the clone lacks, and links that lead out of the tree.
    pub skipped_files: usize,
    /// Paths at which the patch was overruled.
    pub restored: Vec<String>,
    /// The path and commit of each submodule that no patch has moved. Its folder is empty.
    pub submodules: Vec<(String, String)>,
}

/// A tree, or the status and detail of [`Built::Unappliable`].
type Composed = Result<(Files, Vec<String>), (StateStatus, String)>;

fn unappliable(status: StateStatus, error: anyhow::Error) -> Result<Composed> {
    match error.is::<Conflict>() {
        true => Ok(Err((status, format!("{error:#}")))),
        false => Err(error),
    }
}

/// Writes the tree to `dest`, which must be absent or empty. The clone is only read.
pub fn build(clone_path: &Path, spec: &TreeSpec, dest: &Path) -> Result<Built> {
    let repo = open(clone_path)?;
    let (files, restored) = match compose(&repo, spec)? {
        Ok(composed) => composed,
        Err((status, detail)) => return Ok(Built::Unappliable { status, detail }),
    };
    let skipped_files = files.write(&repo, dest)?;
    let is_written = |path: &&String| files.contains(path) && dest.join(path).exists();
    let test_files = spec.test_files.iter().filter(is_written).cloned().collect();
    Ok(Built::Ready(Checkout {
        test_files,
        skipped_files,
        restored,
        submodules: files.submodules(),
    }))
}

/// The tree in memory, and the paths at which the patch was overruled.
pub fn compose(repo: &Repository, spec: &TreeSpec) -> Result<Composed> {
    let commit = |sha: &str| Files::of_commit(repo, sha);
    let source = commit(&spec.source_sha)?;
    let reference = spec.restore_sha.as_deref().map(commit).transpose()?;
    let reference = reference.as_ref().unwrap_or(&source);
    let layout = |one: &Files, other: &Files| match spec.by_path_alone {
        true => Layout::of_both(one, other),
        false => Layout::read(repo, one, other),
    };
    let guard = Guard::new(&source, reference, layout(&source, reference));

    let overlaid = spec.overlay_sha.as_deref().map(commit).transpose()?;
    let origin = overlaid.as_ref().unwrap_or(reference);

    let mut files = source.clone();
    let mut restored = Vec::new();
    if let Some(text) = &spec.patch {
        match patch::apply(repo, &mut files, text, &|path| guard.protects(path)) {
            Ok(ignored) => restored = ignored,
            Err(error) => return unappliable(StateStatus::PatchDoesNotApply, error),
        }
        restored.extend(guard.overruled_packages(repo, &files)?);
        mixed::align_modules(repo, &mut files, [&source, origin], |path| {
            guard.layout.is_mixed(path) && !spec.test_files.iter().any(|chosen| chosen == path)
        })?;
    }
    let patched = (files != source).then(|| files.clone());
    if let (Some(base), Some(head)) = (&spec.transplant_base_sha, &spec.transplant_head_sha) {
        let (base, head) = (commit(base)?, commit(head)?);
        if let Err(error) = transplant::apply(repo, &mut files, &base, &head, &layout(&base, &head))
        {
            return unappliable(StateStatus::TransplantDoesNotApply, error);
        }
    }
    guard.restore(repo, &mut files)?;
    // A gold patch must give the tree that was validated.
    let is_the_reference = || {
        let bytes = |tree: &Files, path: &str| Some(tree.get(path)?.read(repo).ok()??.into_owned());
        let changed = files.differences(reference);
        let mut mixed =
            changed.iter().map(String::as_str).filter(|path| guard.layout.is_mixed(path));
        mixed.all(|path| bytes(&files, path) == bytes(reference, path))
    };
    let patched = patched.filter(|_| !is_the_reference());

    if let Some(head) = &overlaid {
        match (spec.overlay_form.as_deref(), &spec.overlay_base_sha) {
            (None | Some("files"), _) => {
                // By the source, so that a patch cannot move a folder to the other side.
                overlay::whole_files(repo, &mut files, head, &layout(&source, head))?;
            }
            (Some("hunks"), Some(base)) => {
                let base = commit(base)?;
                overlay::hunks(repo, &mut files, &base, head, &layout(&base, head))?;
            }
            (Some(form), _) => {
                bail!("overlay_form is `{form}`; use `files`, or `hunks` with overlay_base_sha")
            }
        }
    }
    if let Some(patched) = &patched {
        mixed::keep_helpers(repo, &mut files, [&source, patched], &guard.layout)?;
    }
    for path in spec.test_files.iter().filter(|path| guard.layout.is_mixed(path)) {
        mixed::supply_imports(repo, &mut files, path, origin)?;
    }

    cases::narrow(&mut files, &spec.test_files);
    Ok(Ok((files, restored)))
}
