//! What an agent sees of the user's machine: its own program and the named mounts, never the answers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::program::{Program, site_packages};
use crate::engine::error::usage;
use crate::engine::pipeline::operator::Context;
use crate::sandbox::Command;

/// The sandbox's own, which no mount may cover.
const RESERVED: [&str; 5] = ["/tmp/home", "/opt/foresight", "/testbed", "/proc", "/dev"];

pub struct View<'a> {
    program: &'a Program,
    mounts: Vec<PathBuf>,
    /// The store, the cache and the clone.
    private: Vec<PathBuf>,
}

impl<'a> View<'a> {
    pub fn new(
        program: &'a Program,
        mounts: &[PathBuf],
        clone: &Path,
        context: &Context,
    ) -> Result<Self> {
        let mut private =
            vec![context.store_dir.clone(), context.cache_dir.clone(), clone.to_owned()];
        if let Ok(repo) = git2::Repository::open(clone) {
            // Without `core.bare`, the folder above a bare clone is taken for its work tree.
            let has_tree = repo.path().ends_with(".git") || repo.is_worktree();
            let tree = repo.workdir().filter(|_| has_tree);
            private.extend(tree.into_iter().chain([repo.commondir()]).map(Path::to_owned));
        }
        private = private.iter().filter_map(|path| path.canonicalize().ok()).collect();

        let refuse = |path: &Path, folder: &Path| {
            usage(
                format!(
                    "the agent cannot be shown {}: {} holds the answers",
                    path.display(),
                    folder.display()
                ),
                "keep the agent's files apart from the store, the cache and the source repository",
            )
        };
        let mut view = Self { program, mounts: Vec::new(), private };
        for mount in mounts {
            let bad = |why: String| {
                usage(
                    format!("--mount {}: {why}", mount.display()),
                    "name a file or folder that the agent needs",
                )
            };
            let path = mount.canonicalize().map_err(|error| bad(error.to_string()))?;
            if let Some(reserved) =
                RESERVED.iter().find(|reserved| Path::new(reserved).starts_with(&path))
            {
                return Err(bad(format!("it would cover the sandbox's {reserved}")));
            }
            if let Some(folder) = view.private.iter().find(|folder| path.starts_with(folder)) {
                return Err(refuse(&path, folder));
            }
            view.mounts.push(path);
        }
        for path in &program.shown {
            let overlaps = |folder: &&PathBuf| path.starts_with(folder) || folder.starts_with(path);
            if let Some(folder) = view.private.iter().find(overlaps) {
                return Err(refuse(path, folder));
            }
        }
        Ok(view)
    }

    /// Call this before the environment is added, parts of which lie in the cache.
    pub fn show_mounts(&self, command: &mut Command) {
        self.mounts.iter().for_each(|path| command.read_only(path, path));
        self.private.iter().for_each(|folder| command.hide(folder));
    }

    /// Call this after the environment is added, which hides packages that may be the agent's.
    pub fn show_program(&self, command: &mut Command) {
        self.program.shown.iter().for_each(|path| command.read_only(path, path));
        self.program.hidden.difference(&self.program.shown).for_each(|folder| command.hide(folder));
        for folder in &self.program.search_path {
            command
                .env
                .entry("PATH".into())
                .or_default()
                .push_str(&format!(":{}", folder.display()));
        }
    }

    /// Installed copies of `packages` among what is shown. The agent may need them to run, so they
    /// cannot be hidden, but it could read the project's future in them.
    pub fn copies_of(&self, packages: &BTreeSet<String>) -> BTreeSet<String> {
        let shown = self.program.shown.iter().chain(&self.mounts);
        let folders = shown.flat_map(|path| {
            site_packages(path).into_iter().chain([path.clone(), path.join("node_modules")])
        });
        let copies = folders.flat_map(|folder| packages.iter().map(move |name| folder.join(name)));
        copies.filter(|copy| copy.is_dir()).map(|copy| copy.display().to_string()).collect()
    }
}
