//! Clones, trees, diffs and patches. [`program`] is the one way to call git.

pub mod address;
pub mod clone;
pub mod commit;
pub mod diff;
pub mod extract;
pub mod files;
mod license;
pub mod merge;
pub mod patch;
pub mod paths;
pub mod program;

use std::path::Path;

use anyhow::{Context, Result};
use git2::Repository;

use self::files::Files;

/// Why a patch or transplant does not apply: an answer, where an error would be a fault.
#[derive(Debug)]
pub struct Conflict(pub String);

impl std::fmt::Display for Conflict {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Conflict {}

pub fn open(clone_path: &Path) -> Result<Repository> {
    Repository::open(clone_path).with_context(|| format!("opening {}", clone_path.display()))
}

/// Writes the files of the commit `sha` to `dest`, which must be absent or empty.
pub fn checkout(clone: &Path, sha: &str, dest: &Path) -> Result<()> {
    let repo = open(clone)?;
    Files::of_commit(&repo, sha)?.write(&repo, dest).map(drop)
}
