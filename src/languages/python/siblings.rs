//! The other projects of a monorepo. One that is needed comes from the tree, and not from the index.

use std::collections::BTreeMap;

use regex::Regex;

use super::CONVENTIONS;
use super::project::Project;
use super::requirement::{Requirement, normalise};
use crate::git::commit::Commit;
use crate::git::paths::{file_name, join, parent};
use crate::languages::layout;

/// The folder and requirements of each, by name.
pub struct Siblings(BTreeMap<String, (String, Vec<String>)>);

impl Siblings {
    /// A project at the root is no part of a monorepo, and has none.
    pub fn of(commit: &Commit, root: &str) -> Self {
        let patterns = CONVENTIONS.package_names.iter();
        let patterns =
            Vec::from_iter(patterns.map(|(_, file, pattern)| (*file, Regex::new(pattern))));
        let sibling = |path: &str| {
            let (_, pattern) = patterns.iter().find(|(file, _)| *file == file_name(path))?;
            let name = normalise(&pattern.as_ref().ok()?.captures(&commit.read(path))?[1]);
            let folder = Some(parent(path)).filter(|folder| *folder != root)?;
            let project = Project::declared_in(&commit.read(&join(folder, "pyproject.toml")));
            Some((name, (folder.to_owned(), project.requires)))
        };
        let paths = commit.paths().filter(|path| !root.is_empty() && !layout::is_test_side(path));
        Self(paths.filter_map(sibling).collect())
    }

    /// Puts what they need in place of those among `requirements`, and gives their folders.
    pub fn take_from(&self, requirements: &mut Vec<Requirement>) -> Vec<String> {
        let mut folders = Vec::new();
        while let Some(at) = requirements.iter().position(|one| self.0.contains_key(&one.name)) {
            let (folder, requires) = &self.0[&requirements.remove(at).name];
            if !folders.contains(folder) {
                folders.push(folder.clone());
                let needed = requires.iter().filter_map(|text| Requirement::parse(text));
                requirements.extend(needed.filter(|one| one.clone().take_extra().is_none()));
            }
        }
        folders
    }
}
