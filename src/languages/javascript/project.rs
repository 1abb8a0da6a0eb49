//! The folder in which packages are installed: the root, or that of a package below it.

use anyhow::Result;
use serde_json::Value;

use super::manifests::{DEPENDENCY_KEYS, Manifests, is_workspace, package};
use crate::git::commit::Commit;
use crate::git::paths::{file_name, parent};
use crate::languages::environment::Request;
use crate::languages::layout;

/// How many of the folders around the tests are tried.
const MAX_PROJECTS: usize = 2;

pub struct Project {
    /// Empty for the root.
    pub folder: String,
    /// With `folder` as its root.
    pub commit: Commit,
    /// Its `package.json`.
    pub root: Value,
    pub manifests: Manifests,
    /// Its git and URL dependencies.
    pub left_out: Vec<String>,
}

impl Project {
    pub fn open(request: &Request, folder: String) -> Result<Self> {
        Ok(Self::of(Commit::open(request.clone, request.sha)?, folder))
    }

    pub fn of(commit: Commit, folder: String) -> Self {
        let commit = commit.within(&folder);
        let (manifests, left_out) = Manifests::of(&commit);
        let root = package(&commit, "package.json");
        Self { folder, commit, root, manifests, left_out: Vec::from_iter(left_out) }
    }

    /// The folder within the repository of its package `inner`.
    pub fn place_of(&self, inner: &str) -> String {
        join(&self.folder, inner)
    }
}

/// Either may be empty.
pub fn join(folder: &str, path: &str) -> String {
    format!("{folder}/{path}").trim_matches('/').to_owned()
}

/// The folders to try, best first: a workspace around the tests, then the nearest package that
/// installs their runner, and then the outermost.
pub fn folders(request: &Request, commit: &Commit) -> Vec<String> {
    let manifest = |folder: &str| join(folder, "package.json");
    let around = request.projects(commit, |folder| commit.has(&manifest(folder)));
    let has_runner = |folder: &&String| {
        let package = package(commit, &manifest(folder));
        DEPENDENCY_KEYS.iter().any(|key| match request.runner {
            "node" => package[key].is_object(),
            runner => package[key][runner].is_string(),
        })
    };
    let workspace = around.iter().rev().find(|folder| is_workspace(commit, folder));
    let mut folders: Vec<String> = Vec::new();
    for folder in workspace.into_iter().chain(around.iter().find(has_runner)).chain(around.last()) {
        if !folders.contains(folder) && folders.len() < MAX_PROJECTS {
            folders.push(folder.clone());
        }
    }
    if folders.is_empty() {
        let all = manifests(commit).filter(|_| request.own_tests(commit).is_empty());
        let shallowest = all.min_by_key(|path| path.matches('/').count());
        folders.push(shallowest.map_or("", parent).to_owned());
    }
    folders
}

/// Every `package.json` that is the repository's own, and no input to its tests.
pub fn manifests(commit: &Commit) -> impl Iterator<Item = &str> {
    let all = commit.paths().filter(|path| file_name(path) == "package.json");
    all.filter(|path| !path.contains("node_modules/") && !layout::is_test_side(path))
}
