//! Python: locked packages in a shared virtual environment, and the project from its checkout.
//!
//! The project itself is never installed. Its wheel is built once to learn what an install would
//! add (see [`Project`]), and each state gets those few files beside a path to its own tree.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, anyhow};
use chrono::NaiveDate;
use serde::{Deserialize, Serialize};

use super::Minor;
use super::bytecode::Bytecode;
use super::install;
use super::install::Installer;
use super::interpreter::Interpreter;
use super::project::Project;
use super::pytest_config::PytestConfig;
use super::requirement;
use crate::engine::digest;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;
use crate::git::paths::join;
use crate::languages::Ecosystem;
use crate::languages::environment::download::is_inner_path;
use crate::languages::environment::{Environment, Locked};
use crate::languages::environment::{INSTALL_TIMEOUT, Installed};
use crate::languages::rust::Cargo;
use crate::sandbox::files::{folder_within, write_within};
use crate::sandbox::{Command, Sandbox, TREE};

pub(super) const VENV: &str = "/opt/foresight/venv";

/// Holds the project's metadata and the path to its tree; `finish_install.py` names it too.
const SITE: &str = "/opt/foresight/site";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Python {
    pub python: Minor,
    /// The day as of which build tools are chosen; without one, the newest.
    pub as_of: Option<NaiveDate>,
    /// Every package to install, as `name==version`.
    pub lock: Vec<String>,
    pub project: Project,
    pub pytest: PytestConfig,
    /// The project's folder, from which its own paths start.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub root: String,
    /// The folders of the tree's other projects that it needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub siblings: Vec<String>,
    /// The crates of its extension modules.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cargo: Option<Box<Cargo>>,
}

impl Locked for Python {
    fn check(&self) -> Result<(), String> {
        self.cargo.iter().try_for_each(|cargo| cargo.check())?;
        if !self.root.is_empty() && !is_inner_path(&self.root) {
            return Err(format!("`{}` is no folder of a tree", self.root));
        }
        match self.lock.iter().find(|line| !requirement::is_pin(line)) {
            Some(line) => Err(format!("`{line}` in its lock is not `name==version`")),
            None => Ok(()),
        }
    }

    fn provide(
        &self,
        environment: &Environment,
        sandbox: &Sandbox,
        context: &Context,
    ) -> Result<Box<dyn Installed + '_>> {
        let repo = &environment.repo;
        let interpreter = Interpreter::obtain(self.python, context).ok_or_else(|| {
            problem(format!("Python {} is not installed", self.python), self.python.hint())
        })?;
        let timeout = Duration::from_secs(INSTALL_TIMEOUT.into());
        let installer = Installer::new(repo, sandbox, context, timeout, None)?;
        let folder = installer
            .install(&interpreter, &self.lock, self.as_of)?
            .map_err(|why| anyhow!("the locked environment could not be installed: {why}"))?;
        // Warnings that are errors stop a compilation. A project that is pytest has no pin, and so
        // keeps no test that its own code has rewritten.
        let deciding = digest(&(&interpreter.program, &self.pytest, &environment.variables));
        let tag = format!(".cpython-{}", self.python.to_string().replace('.', ""));
        let pytest = self.lock.iter().find_map(|pin| pin.strip_prefix("pytest=="));
        let rewritten = pytest.map(|version| format!("{tag}-pytest-{version}.pyc"));
        let endings = rewritten.into_iter().chain([format!("{tag}.pyc")]).collect();
        let bytecode =
            Bytecode { store: installer.folder.join("bytecode").join(deciding), endings };
        let crates = self
            .cargo
            .as_ref()
            .map(|cargo| cargo.provide(environment, sandbox, context))
            .transpose()?;
        Ok(Box::new(Venv { folder, interpreter, bytecode, crates, python: self }))
    }

    fn interpreter(&self) -> String {
        format!("python {}", self.python)
    }

    fn lock(&self) -> String {
        self.lock.join("\n")
    }

    /// As in validation, the project's own settings for uv have no say, and builds get the tools of
    /// the commit's day where those work.
    fn install_cmd(&self) -> String {
        let quoted = |words: &[String]| {
            shlex::try_join(words.iter().map(String::as_str)).unwrap_or_default()
        };
        let install = |what: &str, undated: &[String]| {
            let plain = format!("uv pip install --no-config --no-sources --no-deps {what}");
            match quoted(&install::date_options(self.as_of, undated)) {
                dated if dated.is_empty() => plain,
                dated => format!("{plain} {dated} || {plain}"),
            }
        };
        let packages = install(&quoted(&self.lock), &install::pinned_names(&self.lock));
        let mut command =
            format!("uv venv --no-config --no-project --python {} && ({packages})", self.python);
        if self.project.is_packaged() {
            let version = |name| format!("{name}={}", self.project.version);
            let versions = quoted(&install::VERSION_VARIABLES.map(version));
            let own = quoted(&["-e".to_owned(), join(".", &self.root)]);
            command += &format!(" && (export {versions}; {})", install(&own, &[]));
        }
        command
    }
}

impl Python {
    /// The folders of the tree in which imports look.
    pub(super) fn search_path(&self) -> Vec<String> {
        let own = self.project.search_path().into_iter().map(|folder| join(&self.root, folder));
        own.chain(self.siblings.iter().flat_map(|one| [one.clone(), join(one, "src")])).collect()
    }

    pub(super) fn of(environment: &Environment) -> Result<&Self> {
        match &environment.ecosystem {
            Ecosystem::Python(python) => Ok(python),
            _ => Err(anyhow!("Python's tests cannot run on {}", environment.interpreter())),
        }
    }
}

struct Venv<'a> {
    folder: PathBuf,
    interpreter: Interpreter,
    bytecode: Bytecode,
    crates: Option<Box<dyn Installed + 'a>>,
    python: &'a Python,
}

impl Installed for Venv<'_> {
    fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        if let Some((cargo, crates)) = self.python.cargo.as_ref().zip(self.crates.as_ref()) {
            cargo.impose(tree)?;
            crates.activate(sandbox, tree, scratch, command)?;
        }
        for (path, text) in &self.python.project.generated {
            let path = &join(&self.python.root, path);
            if tree.join(path).symlink_metadata().is_err() {
                write_within(tree, path, text)?;
            }
        }
        let site = scratch.join("site");
        self.write_site(&site, tree, &sandbox.inside(tree, TREE))?;
        self.interpreter.mount(command);
        command.read_only(&self.folder, VENV);
        command.read_only(&site, SITE);
        let (venv, site) = (sandbox.inside(&self.folder, VENV), sandbox.inside(&site, SITE));
        command.prepend_path(&site.join("bin"));
        command.prepend_path(&venv.join("bin"));
        command.set("VIRTUAL_ENV", venv.display().to_string());
        command.set("FORESIGHT_SITE", site.display().to_string());
        // Test ids that are made from sets must come out the same in every state.
        command.env.entry("PYTHONHASHSEED".into()).or_insert_with(|| "0".into());
        Ok(())
    }

    fn restore_compiled(&self, tree: &Path) -> Result<()> {
        self.bytecode.restore(tree)
    }

    fn keep_compiled(&self, tree: &Path, started: SystemTime) -> Result<()> {
        self.bytecode.keep(tree, started)
    }
}

impl Venv<'_> {
    /// Writes what an editable install would: a path file, metadata and console scripts.
    fn write_site(&self, site: &Path, tree: &Path, tree_inside: &Path) -> Result<()> {
        let scripts = site.join("bin");
        fs::create_dir_all(&scripts)?;
        let roots = self.python.search_path().into_iter();
        let paths: String = roots
            .filter(|root| folder_within(tree, Path::new(root)).is_some())
            .map(|root| format!("{}\n", tree_inside.join(root).display()))
            .collect();
        fs::write(site.join("checkout.pth"), paths)?;
        if let Some(name) = self.python.project.dist_info() {
            fs::create_dir_all(site.join(&name))?;
            fs::write(site.join(&name).join("METADATA"), self.python.project.metadata())?;
            fs::write(
                site.join(&name).join("entry_points.txt"),
                &self.python.project.entry_points,
            )?;
        }
        for (name, script) in self.python.project.scripts() {
            fs::write(scripts.join(&name), script)?;
            fs::set_permissions(scripts.join(&name), fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }
}
