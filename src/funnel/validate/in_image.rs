//! Runs tests from inside a tier 3 image, where the environment expects its tree at one path.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context as _, Result};
use walkdir::WalkDir;

use super::baked::Baked;
use super::job::limited_command;
use crate::engine::error::problem;
use crate::languages::runner::{self, Session, build_and_test};
use crate::model::report::Report;
use crate::model::selection::Selection;
use crate::model::state::JobLimits;
use crate::sandbox::files::remove;
use crate::sandbox::{Sandbox, TREE};

/// Puts `state` in place of the image's tree while `work` runs. Unless it is to `stay`, what the
/// tree held comes back, so that the next state is made of the same work.
pub fn with_tree<T>(
    baked: &Baked,
    state: &Path,
    stay: bool,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let kept: Vec<&Path> =
        baked.packages.iter().map(String::as_str).chain([".git"]).map(Path::new).collect();
    let replace = |from: &Path| {
        let hint = "run as root; Apptainer needs --fakeroot and --writable-tmpfs or an overlay";
        replace_tree(from, &kept)
            .map_err(|error| problem(format!("cannot write in {TREE}: {error:#}"), hint))
    };
    if stay {
        return replace(state).and_then(|()| work());
    }
    let earlier = tempfile::tempdir()?;
    copy_tree(Path::new(TREE), earlier.path(), &kept)?;
    let done = replace(state).and_then(|()| work());
    replace(earlier.path()).and(done)
}

/// Runs those of `files` that the image's tree has.
pub fn test(
    baked: &Baked,
    files: &[String],
    selection: &Selection,
    limits: JobLimits,
    scratch: &Path,
    log: &mut dyn Write,
) -> Result<Report> {
    let (tree, sandbox, runner) =
        (Path::new(TREE), &Sandbox::unconfined(), runner::named(&baked.runner)?);
    let (files, missing): (Vec<String>, Vec<String>) =
        files.iter().cloned().partition(|file| tree.join(file).is_file());
    missing.iter().try_for_each(|file| writeln!(log, "[not run: {file} is no file of {TREE}]"))?;
    let left_over = baked.writable.iter().flat_map(fs::read_dir).flatten().flatten();
    left_over.for_each(|entry| remove(&entry.path()));
    let mut command = limited_command(limits, tree);
    baked.activate(tree, scratch, &std::env::temp_dir().join("foresight-caches"), &mut command)?;
    let (environment, files, collect_only) = (&baked.environment, &files[..], false);
    let test_timeout = Duration::from_secs(limits.test_timeout.into());
    let session = Session {
        runner,
        sandbox,
        environment,
        tree,
        scratch,
        files,
        selection,
        test_timeout,
        collect_only,
    };
    build_and_test(&session, &command, log)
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
