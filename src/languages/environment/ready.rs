//! An environment that is installed on this machine, and what its states share.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use tracing::debug;

use super::Environment;
use super::builds::Build;
use crate::engine::digest;
use crate::languages::runner::{self, Session};
use crate::model::report::Report;
use crate::sandbox::{Command, Sandbox};

pub struct Ready<'a> {
    pub(super) environment: &'a Environment,
    pub(super) installed: Box<dyn Installed + 'a>,
    /// The repository's folder in the cache.
    pub(super) folder: PathBuf,
}

/// What an ecosystem does to let a command use its packages and the checkout.
pub(in crate::languages) trait Installed {
    fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()>;

    /// Whether a build can leave something that tests need elsewhere than in the tree.
    fn builds_outside_the_tree(&self) -> bool {
        false
    }

    /// Puts in `tree` what the tests of other states compiled from the same files.
    fn restore_compiled(&self, _tree: &Path) -> Result<()> {
        Ok(())
    }

    fn keep_compiled(&self, _tree: &Path, _started: SystemTime) -> Result<()> {
        Ok(())
    }
}

impl Ready<'_> {
    /// Gives `command` the environment, read-only, with the project imported from `tree`.
    /// `scratch` is a folder for the harness's own files, which must outlive the command.
    pub fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        command.env.extend(self.environment.variables.clone());
        self.installed.activate(sandbox, tree, scratch, command)
    }

    /// Builds and tests a state, with what others have made of the same sources. Only one that
    /// `is_of_history`, and so has nobody's patch, leaves anything for others.
    pub fn test(
        &self,
        session: &Session,
        command: &Command,
        is_of_history: bool,
        log: &mut dyn Write,
    ) -> Result<Report> {
        // Outputs hold the tree's path, which is the same only in a sandbox.
        if !session.sandbox.is_confined() {
            return runner::build_and_test(session, command, log);
        }
        if let Some(failure) = self.build(session, command, is_of_history, log)? {
            return Ok(failure);
        }
        self.installed.restore_compiled(session.tree)?;
        // By the file system's clock, which lags the system's.
        let started = tempfile::tempfile_in(session.scratch)?.metadata()?.modified()?;
        let report = session.run(command, log)?;
        if is_of_history {
            unless_failed(self.installed.keep_compiled(session.tree, started));
        }
        Ok(report)
    }

    fn build(
        &self,
        session: &Session,
        command: &Command,
        is_of_history: bool,
        log: &mut dyn Write,
    ) -> Result<Option<Report>> {
        if self.environment.build.is_none() || self.installed.builds_outside_the_tree() {
            return runner::build(session, command, log);
        }
        let store = self.folder.join("builds").join(digest(self.environment));
        let build = unless_failed(Build::of(session.tree, &store));
        if build.as_ref().map(Build::restore).transpose()? == Some(true) {
            writeln!(log, "[the build's output is that of a state with the same sources]")?;
            return Ok(None);
        }
        let build = build.filter(|build| is_of_history && unless_failed(build.watch()).is_some());
        let failure = runner::build(session, command, log)?;
        if let Some(build) = build.filter(|_| failure.is_none()) {
            unless_failed(build.keep());
        }
        Ok(failure)
    }
}

/// A tree can hold anything, and what cannot be shared is only made again.
fn unless_failed<T>(sharing: Result<T>) -> Option<T> {
    sharing.inspect_err(|error| debug!("a state's output is not shared: {error:#}")).ok()
}
