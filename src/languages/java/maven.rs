//! A Java environment: a JDK, the modules as Maven has described them, and the files that they need.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::central::{self, Artifacts};
use super::jdk::TOOL;
use super::modules::{Module, REPOSITORY, in_tree};
use super::tools::{REPOSITORY_VARIABLE, Tools};
use crate::engine::pipeline::operator::Context;
use crate::git::files::Files;
use crate::languages::environment::download::{Downloader, is_inner_path};
use crate::languages::environment::{Environment, Installed, Locked};
use crate::sandbox::{Command, Sandbox};

pub const REPOSITORY_FOLDER: &str = "/opt/foresight/maven-repository";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Maven {
    pub series: u32,
    /// The folder of the topmost `pom.xml`.
    pub root: String,
    /// Each after those that it needs.
    pub modules: Vec<Module>,
    /// If a module generates: the POMs and Maven's settings, which all states get.
    pub files: BTreeMap<String, String>,
    pub artifacts: Artifacts,
}

impl Maven {
    pub fn generates(&self) -> bool {
        self.modules.iter().any(|module| module.generates)
    }

    fn command(&self) -> Vec<String> {
        let file = ["--file".into(), format!("{}/pom.xml", self.root)];
        ["mvn".into()]
            .into_iter()
            .chain(file.into_iter().filter(|_| !self.root.is_empty()))
            .collect()
    }
}

impl Locked for Maven {
    fn check(&self) -> Result<(), String> {
        let root = Some(&self.root).filter(|root| !root.is_empty());
        let mut paths = self.files.keys().chain(self.artifacts.keys()).chain(root);
        let is_checksum = |text: &&String| text.len() == 64 && hex::decode(text).is_ok();
        let stray = paths.find(|path| !is_inner_path(path));
        let mut folders = self.modules.iter().map(|module| &module.folder);
        let stray = stray.or(folders.find(|folder| in_tree(folder).is_none()));
        match stray.or(self.artifacts.values().find(|text| !is_checksum(text))) {
            Some(text) => Err(format!("`{text}` does not belong to a Maven project")),
            None => Ok(()),
        }
    }

    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>> {
        let downloader = Downloader::new(&environment.repo, sandbox, context)?;
        let tools = Tools::obtain(TOOL.require(self.series, context)?, &downloader)?;
        let repository = central::repository(&downloader.folder, &self.artifacts)?;
        Ok(Box::new(Resolved { maven: self, tools, repository }))
    }

    fn interpreter(&self) -> String {
        TOOL.name(self.series)
    }

    fn lock(&self) -> String {
        self.artifacts
            .iter()
            .map(|(path, checksum)| [checksum, "  ", path, "\n"].concat())
            .collect()
    }

    fn imposes(&self, path: &str, _tree: &Files) -> bool {
        self.files.contains_key(path)
    }

    fn install_cmd(&self) -> String {
        let words = [self.command(), vec!["test-compile".into()]].concat();
        shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
    }

    fn test_cmd(&self, files: &[String]) -> Option<String> {
        let words = [self.command(), super::runner::test_arguments(files)].concat();
        shlex::try_join(words.iter().map(String::as_str)).ok()
    }
}

struct Resolved<'a> {
    maven: &'a Maven,
    tools: Tools,
    repository: PathBuf,
}

impl Installed for Resolved<'_> {
    fn activate(
        &self,
        sandbox: &Sandbox,
        _tree: &Path,
        _scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        self.tools.jdk.mount(command);
        self.tools.show_programs(sandbox, command);
        if self.maven.generates() {
            self.tools.show_maven(sandbox, command);
        }
        command.read_only(&self.repository, REPOSITORY_FOLDER);
        let inside = sandbox.inside(&self.repository, REPOSITORY_FOLDER).display().to_string();
        // With this an agent can compile and run tests by `javac` and `java`.
        let libraries = self.maven.modules.iter().flat_map(|module| &module.test.libraries);
        let mut seen = BTreeSet::new();
        let jars = libraries.filter(|path| seen.insert(*path));
        let jars =
            jars.filter_map(|path| Some(format!("{inside}{}", path.strip_prefix(REPOSITORY)?)));
        command.env.entry("CLASSPATH".into()).or_insert(jars.collect::<Vec<_>>().join(":"));
        command.set(REPOSITORY_VARIABLE, inside);
        Ok(())
    }
}
