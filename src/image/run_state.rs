//! What `run_state.sh` does in an image: makes one state in `/testbed`, and runs its tests there.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use git2::Repository;
use serde_json::json;
use walkdir::WalkDir;

use super::junit::Outcomes;
use super::states::Chain;
use crate::error::{problem, usage};
use crate::testbed::baked::{Baked, MANIFEST};
use crate::testbed::sandbox::TREE;
use crate::testbed::tree::{self, Built, TreeSpec};
use crate::testbed::{JobLimits, remove, test_in_image};

pub struct State<'a> {
    /// Without one, the source is what the tree holds now.
    pub checkout: Option<&'a str>,
    pub overlay: Option<&'a str>,
    pub test_files: &'a [String],
    /// A folder that [`Chain::write`] has made, if it exists.
    pub states: &'a Path,
    pub limits: JobLimits,
}

impl State<'_> {
    /// An error is a fault of the harness. Whatever the repository's code does is an outcome.
    pub fn run(&self, log: &mut dyn Write) -> Result<Outcomes> {
        let baked = Baked::read(Path::new(MANIFEST)).map_err(|error| {
            problem(format!("{error:#}"), "this runs only in a tier 3 image; see docs/images.md")
        })?;
        let scratch = tempfile::tempdir()?;
        let kept: Vec<&Path> =
            baked.packages.iter().map(String::as_str).chain([".git"]).map(Path::new).collect();
        let unwritable = |error: anyhow::Error| {
            let hint = "run as root; Apptainer needs --fakeroot and --writable-tmpfs or an overlay";
            problem(format!("cannot write in {TREE}: {error:#}"), hint)
        };
        let (state, work) = (scratch.path().join("state"), scratch.path().join("work"));
        if self.checkout.or(self.overlay).is_some() {
            let (clone, spec) = self.spec(scratch.path())?;
            let test_files = self.test_files.to_vec();
            let built = match spec {
                Some(spec) => tree::build(&clone, &TreeSpec { test_files, ..spec }, &state)?,
                None => Built::Unappliable {
                    reason: "patch_too_large",
                    detail: "too many or too large changes".into(),
                },
            };
            if let Built::Unappliable { reason, detail } = built {
                writeln!(log, "[{detail}]")?;
                let report = json!({"state_status": reason, "detail": detail, "tests": [], "collection_errors": []});
                return Ok(serde_json::from_value(report)?);
            }
            if self.checkout.is_none() {
                copy_tree(Path::new(TREE), &work, &kept)?;
            }
            replace_tree(&state, &kept).map_err(unwritable)?;
        }
        let report = test_in_image(&baked, self.test_files, self.limits, scratch.path(), log);
        // The next state is made of the same work, and not of what this one left.
        if work.exists() {
            replace_tree(&work, &kept).map_err(unwritable)?;
        }
        Ok(serde_json::from_value(serde_json::to_value(report?)?)?)
    }

    /// The repository that has the state's commits, and how to make its tree unless it cannot be.
    fn spec(&self, scratch: &Path) -> Result<(PathBuf, Option<TreeSpec>)> {
        // SAFETY: no other thread uses libgit2. A mounted folder has an owner from outside.
        unsafe { git2::opts::set_verify_owner_validation(false)? };
        let hint = format!(
            "mount the instance's folder of states/, which `foresight images` wrote, at {}",
            self.states.display()
        );
        let is_supplied = self.states.exists();
        let clone = if is_supplied { self.states } else { Path::new(TREE) };
        let unfit =
            |error: &dyn std::fmt::Display| problem(format!("{}: {error}", clone.display()), &hint);
        let repo = Repository::open(clone).map_err(|error| unfit(&error.message()))?;
        let commit = |name: &str| {
            let found = repo.revparse_single(name).and_then(|object| object.peel_to_commit());
            found
                .map(|commit| commit.id().to_string())
                .map_err(|_| usage(format!("{} has no commit {name}", clone.display()), &hint))
        };
        let (checkout, overlay) =
            (self.checkout.map(commit).transpose()?, self.overlay.map(commit).transpose()?);
        let Some(overlay) = overlay else {
            return Ok((clone.to_owned(), checkout.map(TreeSpec::at)));
        };
        let chain = Chain::read(&repo).map_err(|_| unfit(&"not the states of an instance"))?;
        let spec = match checkout {
            Some(sha) => Some(TreeSpec::at(sha)),
            None => {
                let base = &chain.pr1_base_sha;
                let patch = crate::eval::agent::changes_in(Path::new(TREE), clone, base, scratch)?;
                patch.map(|patch| TreeSpec { patch: Some(patch), ..TreeSpec::at(base) })
            }
        };
        Ok((clone.to_owned(), spec.map(|spec| chain.overlay(spec, overlay))))
    }
}

/// Leaves in the image's tree only the folders that are `kept`, and the files of `state`.
fn replace_tree(state: &Path, kept: &[&Path]) -> Result<()> {
    let tree = Path::new(TREE);
    let mut old = WalkDir::new(tree).min_depth(1).into_iter();
    while let Some(entry) = old.next().transpose()? {
        let (path, is_folder) = (entry.path().strip_prefix(tree)?, entry.file_type().is_dir());
        let holds_kept = is_folder && kept.iter().any(|folder| folder.starts_with(path));
        if is_folder && (kept.contains(&path) || !holds_kept) {
            old.skip_current_dir();
        }
        if !holds_kept {
            remove(entry.path());
            anyhow::ensure!(entry.path().symlink_metadata().is_err(), "{} stays", path.display());
        }
    }
    copy_tree(state, tree, kept)
}

/// Copies all of `from` but the folders that are `kept`.
fn copy_tree(from: &Path, to: &Path, kept: &[&Path]) -> Result<()> {
    let is_kept = |path: &Path| path.strip_prefix(from).is_ok_and(|path| kept.contains(&path));
    for entry in WalkDir::new(from).into_iter().filter_entry(|entry| !is_kept(entry.path())) {
        let entry = entry?;
        let place = to.join(entry.path().strip_prefix(from)?);
        match entry.file_type() {
            kind if kind.is_dir() => fs::create_dir_all(&place),
            // A file of the state cannot take the place of a folder that holds packages.
            _ if place.is_dir() => Ok(()),
            kind if kind.is_symlink() => symlink(fs::read_link(entry.path())?, &place),
            kind if kind.is_file() => fs::copy(entry.path(), &place).map(drop),
            _ => Ok(()),
        }
        .with_context(|| format!("writing {}", place.display()))?;
    }
    Ok(())
}
