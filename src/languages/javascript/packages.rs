//! Node.js: `node_modules` installed once from the manifests alone, and mounted into each state.
//!
//! A workspace's packages are relative links, so in every state they lead to that state's tree.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::lifecycle::is_package_name;
use super::manifests::Manifests;
use super::{Manager, TOOL, install};
use crate::engine::pipeline::operator::Context;
use crate::languages::environment::Installed;
use crate::languages::environment::download::{Downloader, is_inner_path};
use crate::languages::environment::toolchain::Toolchain;
use crate::languages::environment::{Environment, Locked};
use crate::sandbox::files::{folder_within, is_folder, remove};
use crate::sandbox::{Command, Sandbox, TREE};

/// The folder of an install that holds its package manager, and where a state finds it.
pub(super) const MANAGER_FOLDER: &str = ".foresight-manager";
pub(super) const MANAGER: &str = "/opt/foresight/manager";

/// Where tools write inside `node_modules`. Each state has its own.
pub(super) const CACHES: [&str; 4] = [".cache", ".vite", ".vite-temp", ".vitest"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    pub series: u32,
    pub(super) manager: Manager,
    /// Their paths are within `project`.
    pub(super) manifests: Manifests,
    /// The folder in which packages are installed; empty for the root.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub(super) project: String,
    /// The packages whose install scripts run.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) scripts: BTreeSet<String>,
}

impl Locked for Node {
    fn check(&self) -> Result<(), String> {
        if let Manager::Pnpm { version, .. } = &self.manager
            && !version.chars().all(|c| c.is_ascii_digit() || c == '.')
        {
            return Err(format!("`{version}` is not a version of pnpm"));
        }
        if let Some(name) = self.scripts.iter().find(|name| !is_package_name(name)) {
            return Err(format!("`{name}` is not the name of a package"));
        }
        let project = Some(&self.project).filter(|folder| !folder.is_empty());
        match self.manifests.0.keys().chain(project).find(|path| !is_inner_path(path)) {
            Some(path) => Err(format!("`{path}` is not a path in the repository")),
            None => Ok(()),
        }
    }

    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>> {
        let downloader = &Downloader::new(&environment.repo, sandbox, context)?;
        let toolchain = TOOL.require(self.series, downloader.context)?;
        let folder = install::locked(self, &toolchain, downloader)?
            .map_err(|why| anyhow!("the locked packages could not be installed: {why}"))?;
        Ok(Box::new(Packages { node: self, toolchain, folder }))
    }

    fn interpreter(&self) -> String {
        TOOL.name(self.series)
    }

    fn lock(&self) -> String {
        self.manifests.0.get(self.manager.lock_file()).cloned().unwrap_or_default()
    }

    fn install_cmd(&self) -> String {
        let mut script = self.manager.install_cmd();
        if !self.scripts.is_empty() {
            script =
                self.scripts.iter().fold(script + " && npm rebuild", |all, name| all + " " + name);
        }
        match shlex::try_quote(&self.project) {
            Ok(folder) if !self.project.is_empty() => format!("( cd ./{folder} && {script} )"),
            _ => script,
        }
    }
}

pub(super) struct Packages<'a> {
    node: &'a Node,
    toolchain: Toolchain,
    folder: PathBuf,
}

impl Installed for Packages<'_> {
    fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        let project = Path::new(&self.node.project);
        for package in self.node.manifests.packages() {
            let installed = folder_within(&self.folder, &Path::new(package).join("node_modules"));
            let package = project.join(package);
            let Some((installed, _)) = installed.zip(folder_within(tree, &package)) else {
                continue;
            };
            let relative = package.join("node_modules");
            let (place, inside) = (tree.join(&relative), Path::new(TREE).join(&relative));
            remove(&place);
            if !sandbox.is_confined() {
                let copied =
                    process::Command::new("cp").arg("-a").args([&installed, &place]).status();
                ensure!(copied?.success(), "{} could not be copied", installed.display());
                continue;
            }
            command.read_only(&installed, &inside);
            for name in CACHES.iter().filter(|name| is_folder(&installed.join(name))) {
                let cache = scratch.join("caches").join(&relative).join(name);
                fs::create_dir_all(&cache)?;
                command.writable(cache, inside.join(name));
            }
        }
        self.toolchain.mount(command);
        if let Some(manager) = folder_within(&self.folder, Path::new(MANAGER_FOLDER)) {
            command.read_only(&manager, MANAGER);
            command.prepend_path(&sandbox.inside(&manager, MANAGER).join("node_modules/.bin"));
        }
        command.prepend_path(&sandbox.inside(tree, TREE).join(project).join("node_modules/.bin"));
        self.node.manager.configure(command);
        Ok(())
    }
}
