//! The files of one state: a commit, a patch or transplant on top of it, then another commit's tests.

mod cases;
mod chosen;
mod diff;
mod files;
mod guard;
mod merge;
mod overlay;
mod patch;
mod split;
#[cfg(test)]
mod tests;
mod transplant;

use std::path::Path;

use anyhow::{Context, Result, bail};
use git2::Repository;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::diff::{diff, diff_files};
pub use self::files::{File, Files, is_safe};
use self::guard::Guard;
pub use self::guard::is_runner_configuration;
pub use self::patch::render as render_patch;
pub use self::transplant::merge_path;
use crate::pipeline::operator::Registry;

pub fn register(registry: &mut Registry) {
    // Splits a change into a source patch, a test patch and the tests to run.
    registry.operator("split_diff", split::SplitDiff::create);
}

/// How to make a tree. The steps run in the order of the fields.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct TreeSpec {
    pub source_sha: String,
    /// An untrusted patch against the source.
    pub patch: Option<String>,
    /// A later change whose non-test side is merged in.
    pub transplant_base_sha: Option<String>,
    pub transplant_head_sha: Option<String>,
    /// The commit whose test side and runner configuration the tree gets; by default the source.
    /// With the head of the change being graded, its gold patch gives exactly that head.
    pub restore_sha: Option<String>,
    pub overlay_base_sha: Option<String>,
    pub overlay_sha: Option<String>,
    /// `files` (the default) takes the overlay's whole test side, `hunks` only what it changed.
    pub overlay_form: Option<String>,
    #[serde(default, deserialize_with = "null_as_empty")]
    pub test_files: Vec<String>,
}

fn null_as_empty<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

impl TreeSpec {
    /// A plain checkout.
    pub fn at(sha: impl Into<String>) -> Self {
        Self { source_sha: sha.into(), ..Self::default() }
    }

    /// The chosen tests that a runner is given.
    pub fn runnable_files(&self) -> Vec<String> {
        self.test_files.iter().filter(|entry| !cases::is_case(entry)).cloned().collect()
    }
}

#[derive(Debug)]
pub enum Built {
    Ready(Checkout),
    /// Nothing was written. The reason is `patch_does_not_apply` or `transplant_does_not_apply`.
    Unappliable {
        reason: &'static str,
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
}

/// Why a patch or transplant does not apply: an answer, where an error would be a fault.
#[derive(Debug)]
struct Conflict(String);

impl std::fmt::Display for Conflict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Conflict {}

/// A tree, or the reason and detail of [`Built::Unappliable`].
type Composed = Result<(Files, Vec<String>), (&'static str, String)>;

fn unappliable(reason: &'static str, error: anyhow::Error) -> Result<Composed> {
    match error.is::<Conflict>() {
        true => Ok(Err((reason, format!("{error:#}")))),
        false => Err(error),
    }
}

/// Writes the tree to `dest`, which must be absent or empty. The clone is only read.
pub fn build(clone_path: &Path, spec: &TreeSpec, dest: &Path) -> Result<Built> {
    let repo = open(clone_path)?;
    let (files, restored) = match compose(&repo, spec)? {
        Ok(composed) => composed,
        Err((reason, detail)) => return Ok(Built::Unappliable { reason, detail }),
    };
    let skipped_files = files.write(&repo, dest)?;
    let is_written = |path: &&String| files.contains(path) && dest.join(path).exists();
    let test_files = spec.test_files.iter().filter(is_written).cloned().collect();
    Ok(Built::Ready(Checkout { test_files, skipped_files, restored }))
}

/// The tree in memory, and the paths at which the patch was overruled.
pub fn compose(repo: &Repository, spec: &TreeSpec) -> Result<Composed> {
    let commit = |sha: &str| Files::of_commit(repo, sha);
    let source = commit(&spec.source_sha)?;
    let reference = spec.restore_sha.as_deref().map(commit).transpose()?;
    let guard = Guard::new(&source, reference.as_ref().unwrap_or(&source));

    let mut files = source.clone();
    let mut restored = Vec::new();
    if let Some(text) = &spec.patch {
        match patch::apply(repo, &mut files, text, &|path| guard.protects(path)) {
            Ok(ignored) => restored = ignored,
            Err(error) => return unappliable("patch_does_not_apply", error),
        }
    }
    if let (Some(base), Some(head)) = (&spec.transplant_base_sha, &spec.transplant_head_sha)
        && let Err(error) = transplant::apply(repo, &mut files, &commit(base)?, &commit(head)?)
    {
        return unappliable("transplant_does_not_apply", error);
    }
    guard.restore(repo, &mut files)?;

    if let Some(sha) = &spec.overlay_sha {
        match (spec.overlay_form.as_deref(), &spec.overlay_base_sha) {
            (None | Some("files"), _) => overlay::whole_files(&mut files, &source, &commit(sha)?),
            (Some("hunks"), Some(base)) => {
                overlay::hunks(repo, &mut files, &commit(base)?, &commit(sha)?)?;
            }
            (Some(form), _) => {
                bail!("overlay_form is `{form}`; use `files`, or `hunks` with overlay_base_sha")
            }
        }
    }

    cases::narrow(&mut files, &spec.test_files);
    Ok(Ok((files, restored)))
}

pub fn open(clone_path: &Path) -> Result<Repository> {
    Repository::open(clone_path).with_context(|| format!("opening {}", clone_path.display()))
}
