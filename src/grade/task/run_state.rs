//! What `run_state.sh` does in an image: makes one state in `/testbed`, and runs its tests there.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::Repository;

use super::states::Chain;
use crate::engine::error::{problem, usage};
use crate::funnel::validate::baked::Baked;
use crate::funnel::validate::in_image;
use crate::funnel::validate::tree::{self, Built};
use crate::grade::agent::changes_in;
use crate::model::report::{Report, StateStatus};
use crate::model::selection::Selection;
use crate::model::state::{JobLimits, TreeSpec};
use crate::sandbox::TREE;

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
    pub fn run(&self, baked: &Baked, log: &mut dyn Write) -> Result<Report> {
        let scratch = tempfile::tempdir()?;
        let mut test = |selection: &Selection| {
            let mut report = in_image::test(
                baked,
                self.test_files,
                selection,
                self.limits,
                scratch.path(),
                log,
            )?;
            report.keep_only(&selection.only_tests);
            Ok(report)
        };
        if self.checkout.or(self.overlay).is_none() {
            return test(&Selection::default());
        }
        let (clone, Some(spec)) = self.spec(scratch.path())? else {
            return Ok(Report::without_tests(
                StateStatus::PatchDoesNotApply,
                super::TOO_LARGE.into(),
            ));
        };
        let (state, test_files) = (scratch.path().join("state"), self.test_files.to_vec());
        let by_path_alone = baked.environment.parts_by_path_alone();
        let spec = TreeSpec { test_files, by_path_alone, ..spec };
        let chain = Chain::read(&Repository::open(&clone)?);
        let selection = chain.map(|chain| chain.selection(&spec)).unwrap_or_default();
        match tree::build(&clone, &spec, &state)? {
            Built::Ready(_) => {
                in_image::with_tree(baked, &state, self.checkout.is_some(), || test(&selection))
            }
            Built::Unappliable { status, detail } => Ok(Report::without_tests(status, detail)),
        }
    }

    /// The repository that has the state's commits, and how to make its tree unless it cannot be.
    fn spec(&self, scratch: &Path) -> Result<(PathBuf, Option<TreeSpec>)> {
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
                let patch = changes_in(Path::new(TREE), clone, base, scratch)?;
                patch.map(|patch| TreeSpec { patch: Some(patch), ..TreeSpec::at(base) })
            }
        };
        Ok((clone.to_owned(), spec.map(|spec| chain.overlay(spec, overlay))))
    }
}
