//! Finds compilers and interpreters by release series, and downloads those that are missing.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Mutex;

use anyhow::Result;

use crate::engine::error::problem;
use crate::engine::pipeline::operator::Context;
use crate::sandbox::Isolation;
use crate::sandbox::files::{lock, remove};
use crate::sandbox::{Command, is_of_the_system};

/// A compiler or an interpreter.
#[derive(Debug)]
pub struct Tool {
    pub program: &'static str,
    /// For `doctor`: what needs it, and a command that installs it.
    pub advice: (&'static str, &'static str),
    pub conda_package: &'static str,
    /// What stands before the series in a version, such as Go's `1.`.
    pub version_prefix: &'static str,
    /// Where its version manager installs: a variable, its default within the home, and a subfolder.
    pub managed: (&'static str, &'static str, &'static str),
    /// The arguments for which it prints its version, and its root; with none, that is where it lies.
    pub version_args: &'static [&'static str],
    pub root_args: &'static [&'static str],
    /// What of the root it needs; none for all of it.
    pub parts: &'static [&'static str],
    /// Whether an installation will do, given its version and its root.
    pub is_usable: fn(&str, &Path) -> bool,
}

/// One installation. Its series is the 22 of Go 1.22 and of Node.js 22.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub tool: &'static Tool,
    pub series: u32,
    root: PathBuf,
}

impl Tool {
    fn version(&'static self, series: u32) -> String {
        format!("{}{series}", self.version_prefix)
    }

    /// Such as `go 1.22`.
    pub fn name(&'static self, series: u32) -> String {
        format!("{} {}", self.program, self.version(series))
    }

    /// The series of the first version in `text`, such as `go1.22.3` or `>=18.12`.
    pub fn series_in(&'static self, text: &str) -> Option<u32> {
        let mut numbers = text.split(|c: char| !c.is_ascii_digit()).filter(|n| !n.is_empty());
        // Java 8 calls itself 1.8.
        let is_old_java = self.program == "javac" && numbers.clone().next() == Some("1");
        numbers.nth(usize::from(is_old_java || !self.version_prefix.is_empty()))?.parse().ok()
    }

    /// Newest first; of one series, the one on `PATH`.
    pub fn installed(&'static self, context: &Context) -> Vec<Toolchain> {
        let home = dirs::home_dir().unwrap_or_default();
        let (variable, usual, subfolder) = self.managed;
        let managed =
            std::env::var_os(variable).map_or(home.join(usual), PathBuf::from).join(subfolder);
        let prefixes: BTreeSet<PathBuf> = [context.cache_dir.join("toolchains"), managed]
            .into_iter()
            .flat_map(|collection| fs::read_dir(collection).into_iter().flatten().flatten())
            .map(|entry| entry.path())
            .filter(|prefix| !unfinished_mark(prefix).exists())
            .collect();
        let on_path = which::which_all(self.program).into_iter().flatten();
        let programs = on_path.chain(prefixes.iter().map(|p| p.join("bin").join(self.program)));
        let mut found: Vec<Toolchain> =
            programs.filter(|path| path.exists()).filter_map(|path| self.probe(path)).collect();
        found.retain(|found| {
            Isolation::of(context).containers.is_none() || !is_of_the_system(&found.root)
        });
        found.sort_by_key(|toolchain| std::cmp::Reverse(toolchain.series));
        found.dedup_by_key(|toolchain| toolchain.series);
        found
    }

    /// Asks the program where it lives, since a version manager's shim cannot run in the sandbox.
    fn probe(&'static self, program: PathBuf) -> Option<Toolchain> {
        static KNOWN: Mutex<BTreeMap<PathBuf, Option<Toolchain>>> = Mutex::new(BTreeMap::new());
        let ask = |program: &Path, args: &[&str]| {
            let mut command = process::Command::new(program);
            command.args(args).current_dir("/").env("GOTOOLCHAIN", "local").env_remove("GOROOT");
            let output = command.output().ok().filter(|output| output.status.success())?;
            let said = if output.stdout.is_empty() { output.stderr } else { output.stdout };
            Some(String::from_utf8(said).ok()?.trim().lines().last()?.to_owned())
        };
        let mut known = KNOWN.lock().ok()?;
        let found = known.entry(program).or_insert_with_key(|program| {
            let version = ask(program, self.version_args)?;
            let series = self.series_in(&version)?;
            let root = match self.root_args {
                [] => root_around(program)?,
                args => ask(program, args)?.into(),
            };
            Some(Toolchain { tool: self, series, root })
                .filter(|found| (self.is_usable)(&version, &found.root))
        });
        found.clone()
    }

    /// An installed one, or else one downloaded into the cache from conda-forge.
    pub fn obtain(&'static self, series: u32, context: &Context) -> Option<Toolchain> {
        static TRIED: Mutex<BTreeSet<(&str, u32)>> = Mutex::new(BTreeSet::new());
        let installed = || self.installed(context).into_iter().find(|t| t.series == series);
        installed().or_else(|| {
            let _downloading = lock(&context.cache_dir.join("toolchains.lock")).ok()?;
            if installed().is_none() && TRIED.lock().ok()?.insert((self.program, series)) {
                self.download(series, context);
            }
            installed()
        })
    }

    pub fn require(&'static self, series: u32, context: &Context) -> Result<Toolchain> {
        self.obtain(series, context).ok_or_else(|| self.missing(series))
    }

    pub fn missing(&'static self, series: u32) -> anyhow::Error {
        let hint = "put it on PATH, or install micromamba, which downloads it from conda-forge";
        problem(format!("no_interpreter: {} is not installed", self.name(series)), hint)
    }

    /// Runs no code of any repository, so it needs no sandbox.
    fn download(&'static self, series: u32, context: &Context) -> Option<()> {
        let package = self.conda_package;
        let folder = std::path::absolute(context.cache_dir.join("toolchains")).ok()?;
        let prefix = folder.join(format!("{package}-{series}"));
        install_from_conda(&prefix, &format!("{package}={}", self.version(series)))
    }
}

/// The folder above the `bin` that holds `program`, or conda's prefix, whose libraries it needs.
fn root_around(program: &Path) -> Option<PathBuf> {
    let program = program.canonicalize().ok()?;
    let prefix = program.ancestors().take(5).find(|folder| folder.join("conda-meta").is_dir());
    prefix.or(program.ancestors().nth(2)).map(Path::to_owned)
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
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Puts it on `command`'s `PATH`, and shows no more of its prefix than it needs.
    pub fn mount(&self, command: &mut Command) {
        let parts: Vec<PathBuf> = match self.tool.parts {
            [] => vec![self.root.clone()],
            parts => parts.iter().map(|part| self.root.join(part)).collect(),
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

    /// Shows `command` its C headers, if it has any, and gives the prefix that they are in.
    pub fn mount_headers(&self, command: &mut Command) -> Option<&Path> {
        let headers = self.root.join("include");
        let has_headers = headers.join(self.tool.program).exists();
        if has_headers && !is_of_the_system(&self.root) {
            command.read_only(&headers, &headers);
        }
        has_headers.then_some(&self.root)
    }
}

impl fmt::Display for Toolchain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.tool.name(self.series))
    }
}
