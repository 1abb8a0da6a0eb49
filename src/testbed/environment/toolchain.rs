//! Finds Go, Node.js and Rust by release series, and downloads those that are missing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Mutex;

use anyhow::Result;

use crate::error::problem;
use crate::pipeline::operator::Context;
use crate::testbed::files::{lock, remove};
use crate::testbed::sandbox::{Command, is_of_the_system};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tool {
    Go,
    Node,
    Rust,
}

/// One installation. Its series is the 22 of Go 1.22 and of Node.js 22.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub tool: Tool,
    pub series: u32,
    root: PathBuf,
}

impl Tool {
    fn program(self) -> &'static str {
        match self {
            Self::Go => "go",
            Self::Node => "node",
            Self::Rust => "rustc",
        }
    }

    fn version(self, series: u32) -> String {
        if self == Self::Node { series.to_string() } else { format!("1.{series}") }
    }

    /// Such as `go 1.22`.
    pub fn name(self, series: u32) -> String {
        format!("{} {}", self.program(), self.version(series))
    }

    /// The series of the first version in `text`, such as `go1.22.3` or `>=18.12`.
    pub fn series_in(self, text: &str) -> Option<u32> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|n| !n.is_empty());
        numbers.nth(usize::from(self != Self::Node))?.parse().ok()
    }

    /// Newest first; of one series, the one on `PATH`.
    pub fn installed(self, context: &Context) -> Vec<Toolchain> {
        let home = dirs::home_dir().unwrap_or_default();
        let set_or = |name, usual| std::env::var_os(name).map_or(home.join(usual), PathBuf::from);
        let managed = match self {
            Self::Go => home.join("sdk"),
            Self::Node => set_or("NVM_DIR", ".nvm").join("versions/node"),
            Self::Rust => set_or("RUSTUP_HOME", ".rustup").join("toolchains"),
        };
        let prefixes: BTreeSet<PathBuf> = [context.cache_dir.join("toolchains"), managed]
            .into_iter()
            .flat_map(|collection| fs::read_dir(collection).into_iter().flatten().flatten())
            .map(|entry| entry.path())
            .filter(|prefix| !unfinished_mark(prefix).exists())
            .collect();
        let on_path = which::which_all(self.program()).into_iter().flatten();
        let programs = on_path.chain(prefixes.iter().map(|p| p.join("bin").join(self.program())));
        let mut found: Vec<Toolchain> =
            programs.filter(|path| path.exists()).filter_map(|path| self.probe(path)).collect();
        found.retain(|found| context.containers.is_none() || !is_of_the_system(&found.root));
        found.sort_by_key(|toolchain| std::cmp::Reverse(toolchain.series));
        found.dedup_by_key(|toolchain| toolchain.series);
        found
    }

    /// Asks the program where it lives, since a version manager's shim cannot run in the sandbox.
    fn probe(self, program: PathBuf) -> Option<Toolchain> {
        static KNOWN: Mutex<BTreeMap<PathBuf, Option<Toolchain>>> = Mutex::new(BTreeMap::new());
        let ask = |program: &Path, args: &[&str]| {
            let mut command = process::Command::new(program);
            command.args(args).current_dir("/").env("GOTOOLCHAIN", "local").env_remove("GOROOT");
            let output = command.output().ok().filter(|output| output.status.success())?;
            Some(String::from_utf8(output.stdout).ok()?.trim().to_owned())
        };
        let (version, root): (&[&str], &[&str]) = match self {
            Self::Go => (&["version"], &["env", "GOROOT"]),
            Self::Node => (&["--version"], &["-p", "path.resolve(process.execPath, '../..')"]),
            Self::Rust => (&["--version"], &["--print", "sysroot"]),
        };
        let mut known = KNOWN.lock().ok()?;
        let found = known.entry(program).or_insert_with_key(|program| {
            let version = ask(program, version)?;
            let (series, root) = (self.series_in(&version)?, ask(program, root)?.into());
            let toolchain = Toolchain { tool: self, series, root };
            // A nightly is not the release whose number it has.
            let is_stable = !["-nightly", "-beta"].iter().any(|mark| version.contains(mark));
            (self != Self::Rust || is_stable && toolchain.root.join("bin/cargo").exists())
                .then_some(toolchain)
        });
        found.clone()
    }

    /// An installed one, or else one downloaded into the cache from conda-forge.
    pub fn obtain(self, series: u32, context: &Context) -> Option<Toolchain> {
        static TRIED: Mutex<BTreeSet<(Tool, u32)>> = Mutex::new(BTreeSet::new());
        let installed = || self.installed(context).into_iter().find(|t| t.series == series);
        installed().or_else(|| {
            let _downloading = lock(&context.cache_dir.join("toolchains.lock")).ok()?;
            if installed().is_none() && TRIED.lock().ok()?.insert((self, series)) {
                self.download(series, context);
            }
            installed()
        })
    }

    pub fn require(self, series: u32, context: &Context) -> Result<Toolchain> {
        self.obtain(series, context).ok_or_else(|| self.missing(series))
    }

    pub fn missing(self, series: u32) -> anyhow::Error {
        let hint = "put it on PATH, or install micromamba, which downloads it from conda-forge";
        problem(format!("no_interpreter: {} is not installed", self.name(series)), hint)
    }

    /// Runs no code of any repository, so it needs no sandbox.
    fn download(self, series: u32, context: &Context) -> Option<()> {
        let package = match self {
            Self::Go => "go-nocgo",
            Self::Node => "nodejs",
            Self::Rust => "rust",
        };
        let folder = std::path::absolute(context.cache_dir.join("toolchains")).ok()?;
        let prefix = folder.join(format!("{package}-{series}"));
        install_from_conda(&prefix, &format!("{package}={}", self.version(series)))
    }
}

/// Makes `prefix` anew with `package` from conda-forge, if that can be done.
pub fn install_from_conda(prefix: &Path, package: &str) -> Option<()> {
    let mut create = process::Command::new(conda()?);
    create.args(["create", "--yes", "--override-channels", "--channel", "conda-forge"]);
    create.arg("--prefix").arg(prefix).arg(package);
    remove(prefix);
    fs::create_dir_all(prefix.parent()?).ok()?;
    fs::write(unfinished_mark(prefix), "").ok()?;
    let output = create.stdin(process::Stdio::null()).output().ok()?;
    output.status.success().then(|| remove(&unfinished_mark(prefix)))
}

/// A program that installs from conda-forge.
pub fn conda() -> Option<PathBuf> {
    ["micromamba", "mamba", "conda"].iter().find_map(|program| which::which(program).ok())
}

/// conda builds in place, so this file says that a prefix is not to be used yet.
pub fn unfinished_mark(prefix: &Path) -> PathBuf {
    prefix.with_added_extension("unfinished")
}

impl Toolchain {
    /// Puts it on `command`'s `PATH`, and shows no more of its prefix than it needs.
    pub fn mount(&self, command: &mut Command) {
        let parts = match self.tool {
            Tool::Go => vec![self.root.clone()],
            Tool::Node | Tool::Rust => ["bin", "lib"].map(|part| self.root.join(part)).into(),
        };
        for part in parts.iter().filter(|part| part.exists() && !is_of_the_system(&self.root)) {
            command.read_only(part, part);
            // A package that is installed for all projects could be a later release of this one.
            let packages = fs::read_dir(part.join("node_modules")).into_iter().flatten().flatten();
            packages
                .filter(|package| package.file_name() != "npm")
                .for_each(|package| command.hide(package.path()));
        }
        command.prepend_path(&self.root.join("bin"));
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool.name(self.series))
    }
}
