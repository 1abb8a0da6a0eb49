//! What a commit's tests need besides the checkout, as a value that names no path of any machine.

mod builds;
pub(super) mod download;
pub mod index;
pub(super) mod ini;
mod overrides;
pub(super) mod pool;
pub mod proposal;
mod ready;
pub(super) mod search;
mod submodules;
pub mod toolchain;
mod trial;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub use self::overrides::Override;
pub(super) use self::ready::Installed;
pub use self::ready::Ready;
use super::{Ecosystem, layout};
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;
use crate::git::commit::Commit;
use crate::git::files::Files;
use crate::git::paths::folders;
use crate::sandbox::Sandbox;

/// Seconds for each step of an install, unless the pipeline says otherwise.
pub const INSTALL_TIMEOUT: u32 = 900;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Environment {
    /// Whose caches it is built in. No two repositories share any.
    pub repo: String,
    /// Where the lock was resolved.
    pub platform: String,
    #[serde(flatten)]
    pub ecosystem: Ecosystem,
    /// A shell command that each state runs in its tree before the tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
    /// Those of its commit that could be had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub submodules: Vec<submodules::Submodule>,
}

/// A language's locked packages.
pub(super) trait Locked {
    /// An environment can come from someone else's dataset, and must not smuggle in paths or options.
    fn check(&self) -> Result<(), String>;

    /// Installs the packages in the cache, unless they are there.
    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>>;

    fn interpreter(&self) -> String;

    fn lock(&self) -> String;

    fn install_cmd(&self) -> String;

    /// The shell command with which a person would run `files`, if the runner alone cannot tell.
    fn test_cmd(&self, _files: &[String]) -> Option<String> {
        None
    }

    /// Whether `tree` is tested with the environment's own version of `path`.
    fn imposes(&self, _path: &str, _tree: &Files) -> bool {
        false
    }
}

impl Environment {
    pub fn parse(text: &str) -> Result<Self> {
        let hint = "pass on the `environment` column of an `environment` stage unchanged";
        let invalid = |why: String| problem(format!("not a valid environment: {why}"), hint);
        let environment: Self = serde_json::from_str(text).map_err(|e| invalid(e.to_string()))?;
        overrides::check_variables(&environment.variables).map_err(invalid)?;
        environment.ecosystem.locked().check().map_err(invalid)?;
        Ok(environment)
    }

    /// Installs the environment in the cache, unless it is there.
    pub fn provide(&self, sandbox: &Sandbox, context: &Context) -> Result<Ready<'_>> {
        let installed = self.ecosystem.locked().provide(self, sandbox, context)?;
        let folder = download::repository_folder(&self.repo, context)?;
        Ok(Ready { environment: self, installed, folder })
    }

    /// Whether it was stored before tests within source files were parted from the code.
    pub fn parts_by_path_alone(&self) -> bool {
        matches!(&self.ecosystem, Ecosystem::Cargo(cargo) if !cargo.inline_tests)
    }

    /// The same for all commits that share the installed packages.
    pub fn id(&self) -> String {
        crate::engine::digest(&(&self.platform, self.interpreter(), self.lock()))
    }

    pub fn interpreter(&self) -> String {
        self.ecosystem.locked().interpreter()
    }

    pub fn lock(&self) -> String {
        self.ecosystem.locked().lock()
    }

    /// The shell command with which a person would set up the same in a checkout.
    pub fn install_cmd(&self) -> String {
        self.ecosystem.locked().install_cmd()
    }

    pub fn test_cmd(&self, files: &[String]) -> Option<String> {
        self.ecosystem.locked().test_cmd(files)
    }

    pub fn imposes(&self, path: &str, tree: &Files) -> bool {
        self.ecosystem.locked().imposes(path, tree)
    }
}

/// A commit that needs an environment, and the means to make one.
pub struct Request<'a> {
    pub repo: &'a str,
    pub clone: &'a Path,
    pub sha: &'a str,
    pub runner: &'a str,
    /// Those that the environment is for, if any are known. The commit need not have them all.
    pub test_files: &'a [String],
    pub overrides: &'a [Override],
    pub timeout: Duration,
    pub sandbox: &'a Sandbox,
    pub context: &'a Context,
    pub log: &'a File,
}

impl Request<'_> {
    /// Those of its test files that `commit` has.
    pub fn own_tests(&self, commit: &Commit) -> Vec<String> {
        self.test_files.iter().filter(|path| commit.has(path)).cloned().collect()
    }

    /// The folders around its tests that are `is_project`, innermost first. The root's is empty. Where
    /// the tests are of several projects, that with the most of them counts.
    pub fn projects(&self, commit: &Commit, is_project: impl Fn(&str) -> bool) -> Vec<String> {
        let around = |test: &str| -> Vec<String> {
            // A project among the tests is input to them.
            let outer = folders(test).rev().filter(|up| !layout::is_test_side(&format!("{up}/-")));
            outer.chain([""]).filter(|folder| is_project(folder)).map(str::to_owned).collect()
        };
        let all = Vec::from_iter(self.own_tests(commit).iter().map(|test| around(test)));
        let votes = |one: &&Vec<String>| {
            (all.iter().filter(|other| other == one).count(), Reverse(one.len()))
        };
        all.iter().rev().max_by_key(votes).cloned().unwrap_or_else(|| around(""))
    }
}

/// `tried` says what came to nothing, and why.
pub enum Inferred {
    Found {
        environment: Box<Environment>,
        recipe: String,
        tried: Vec<String>,
    },
    /// It installs, but its trial gave no test.
    Doubtful {
        environment: Box<Environment>,
        recipe: String,
        tried: Vec<String>,
    },
    NotFound {
        reason: &'static str,
        tried: Vec<String>,
    },
}

/// An error is a transient fault of this machine or its network.
pub fn infer(request: &Request) -> Result<Inferred> {
    match super::of_runner(request.runner) {
        Some((language, _)) => language.infer(request),
        None if request.runner == super::recipe::RUNNER => super::recipe::infer(request),
        None => Ok(Inferred::NotFound { reason: "unsupported_runner", tried: Vec::new() }),
    }
}
