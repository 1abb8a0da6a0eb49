//! What Foresight knows of each language: what a test is, how its dependencies are installed, its
//! runners, what a patch may not change, and its grammar.
//!
//! A language is a folder with an implementation of [`Language`], named in this file. The other
//! modules here are what languages share.

pub mod environment;
pub mod layout;
pub mod recipe;
pub mod runner;
pub mod syntax;

mod go;
mod java;
mod javascript;
mod python;
mod rust;

use anyhow::Result;
use git2::Repository;
use serde::{Deserialize, Serialize};

use self::environment::toolchain::Tool;
use self::environment::{Inferred, Locked, Request};
pub use self::python::installed_uv;
use self::runner::Runner;
pub use self::rust::inline;
use self::syntax::Syntax;
use crate::engine::pipeline::operator::Context;
use crate::git::files::Files;

pub const ALL: &[&dyn Language] = &[
    &python::PythonLanguage,
    &javascript::JavaScriptLanguage,
    &go::GoLanguage,
    &rust::RustLanguage,
    &java::JavaLanguage,
];

/// The part of an environment that is a language's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ecosystem", rename_all = "snake_case")]
pub enum Ecosystem {
    Python(python::Python),
    Node(javascript::Node),
    Go(go::Go),
    Cargo(rust::Cargo),
    Maven(java::Maven),
    Recipe(recipe::Recipe),
}

impl Ecosystem {
    fn locked(&self) -> &dyn Locked {
        match self {
            Self::Python(locked) => locked,
            Self::Node(locked) => locked,
            Self::Go(locked) => locked,
            Self::Cargo(locked) => locked,
            Self::Maven(locked) => locked,
            Self::Recipe(locked) => locked,
        }
    }
}

pub trait Language: Sync {
    fn conventions(&self) -> &'static Conventions;

    /// Whether a runner collects tests from a file of this name, wherever it is.
    fn is_test_name(&self, name: &str) -> bool;

    /// Whether code on the test side that is not named as a test holds tests.
    fn holds_tests(&self, _path: &str, _text: &str) -> bool {
        false
    }

    /// Whether this code has its runner make tests of the data files below its folder.
    fn collects_files(&self, _path: &str, _text: &str) -> bool {
        false
    }

    /// Each runner under its name in the column `runner`.
    fn runners(&self) -> &'static [(&'static str, &'static dyn Runner)];

    /// The runner of the file `test` in the tree `head`.
    fn runner_of(
        &self,
        _repo: &Repository,
        _head: &Files,
        _test: &str,
    ) -> Result<Option<&'static str>> {
        Ok(self.runners().first().map(|(name, _)| *name))
    }

    /// Finds a commit's environment. An error is a transient fault of this machine or its network.
    fn infer(&self, request: &Request) -> Result<Inferred>;

    /// The compiler or interpreter, if it comes in release series.
    fn tool(&self) -> Option<&'static Tool> {
        None
    }

    /// Makes sure of the programs that install for it, or says how to get them.
    fn check_installer(&self, _context: &Context) -> Result<()> {
        Ok(())
    }

    fn syntax(&self, path: &str) -> &'static Syntax;
}

/// The names that mean something in a language's projects.
pub struct Conventions {
    /// Each name of the column `language`, with the extensions of its files.
    pub names: &'static [(&'static str, &'static [&'static str])],
    /// Files that mark a project's root.
    pub manifests: &'static [&'static str],
    /// Where a published package is named: OSV's ecosystem, a manifest, and a pattern whose first
    /// group is the name, or none for JSON. The first to match counts.
    pub package_names: &'static [(&'static str, &'static str, &'static str)],
    /// The programs of its environments, less any version in their names.
    pub programs: &'static [&'static str],
    /// Whether a nested folder called `test` or `testing` can be a shipped package.
    pub ships_test_folders: bool,
    /// Files that steer a runner, which a patch may not change. One that ends in `*` is a prefix.
    pub runner_configuration: &'static [&'static str],
    /// Files and folders that a build makes, which a patch may not add. One that starts with `*` is
    /// a suffix.
    pub build_output: &'static [&'static str],
    /// Modules that a runner loads, and that one at an import root would stand in for.
    pub runner_modules: &'static [&'static str],
    /// How many test files that a change leaves alone are worth loading, for what one costs.
    pub other_test_files: usize,
}

/// The language of a source file, and its name as the dataset spells it.
pub fn of_path(path: &str) -> Option<(&'static dyn Language, &'static str)> {
    let extension = path.rsplit_once('.')?.1;
    ALL.iter().find_map(|&language| {
        let mut names = language.conventions().names.iter();
        Some((language, names.find(|(_, extensions)| extensions.contains(&extension))?.0))
    })
}

/// The runner called `name`, and its language.
pub fn of_runner(name: &str) -> Option<(&'static dyn Language, &'static dyn Runner)> {
    ALL.iter().find_map(|&language| {
        Some((language, language.runners().iter().find(|(known, _)| *known == name)?.1))
    })
}

/// Whether any language has `name` in the list that `of` picks.
pub fn is_conventional(name: &str, of: fn(&Conventions) -> &'static [&'static str]) -> bool {
    ALL.iter().flat_map(|language| of(language.conventions())).any(|&pattern| {
        pattern == name
            || pattern.strip_suffix('*').is_some_and(|start| name.starts_with(start))
            || pattern.strip_prefix('*').is_some_and(|end| name.ends_with(end))
    })
}
