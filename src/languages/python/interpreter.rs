//! Which Python fits a commit, and where to find it.

use std::collections::BTreeSet;
use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::process;
use std::sync::Mutex;

use chrono::{Datelike, Months, NaiveDate};
use pep440_rs::{Version, VersionSpecifiers};
use serde::{Deserialize, Serialize};

use super::uv;
use crate::engine::pipeline::operator::Context;
use crate::git::commit::Commit;
use crate::languages::environment::toolchain::{install_from_conda, unfinished_mark};
use crate::sandbox::Isolation;
use crate::sandbox::files::lock;
use crate::sandbox::{Command, is_of_the_system};

/// The oldest Python 3 that uv installs for.
const OLDEST: u8 = 6;

/// The oldest Python that uv can download for every platform.
const OLDEST_DOWNLOAD: u8 = 8;

/// Packages take about this long to publish wheels for a new Python.
const ADOPTION: Months = Months::new(5);

/// How many releases before the ideal one an installed Python may be, and save a download.
const SLACK: usize = 3;

/// A release series of Python 3, written `3.11`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Minor(u8);

impl Minor {
    fn released(self) -> NaiveDate {
        let (year, month) = match self.0 {
            ..=6 => (2016, 12),
            7 => (2018, 6),
            // One each October since.
            minor => (2011 + i32::from(minor), 10),
        };
        NaiveDate::from_ymd_opt(year, month, 15).unwrap_or_default()
    }

    pub fn hint(self) -> String {
        format!("install it, with `uv python install {self}` or `pyenv install {self}`")
    }
}

impl fmt::Display for Minor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}", self.0)
    }
}

impl TryFrom<String> for Minor {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let minor = text.strip_prefix("3.").and_then(|minor| minor.parse().ok());
        minor.filter(|minor| *minor >= OLDEST).map(Self).ok_or_else(|| {
            format!("`{text}` is not a Python from 3.{OLDEST} on, written like \"3.11\"")
        })
    }
}

impl From<Minor> for String {
    fn from(minor: Minor) -> Self {
        minor.to_string()
    }
}

/// The Pythons that a commit allows: those of its time, newest first, then the later ones.
pub struct Candidates {
    pub of_its_time: Vec<Minor>,
    pub later: Vec<Minor>,
}

impl Candidates {
    pub fn of(commit: &Commit) -> Self {
        let manifests = ["pyproject.toml", "setup.cfg", "setup.py"].map(|path| commit.read(path));
        Self::from_manifests(&manifests.join("\n"), commit.date())
    }

    fn from_manifests(text: &str, day: NaiveDate) -> Self {
        let required = required_python(text);
        let allows = |minor: &Minor| {
            let version = Version::new([3, u64::from(minor.0), 99]);
            required.as_ref().is_none_or(|required| required.contains(&version))
        };
        let classified = text.split("Programming Language :: Python :: 3.").skip(1);
        let newest_classified = classified
            .filter_map(|rest| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok())
            .max()
            .map(Minor);
        // Classifiers that nobody has kept up say nothing.
        let ceiling = newest_classified.filter(|minor| day.year() - minor.released().year() <= 3);
        let (mut of_its_time, mut later): (Vec<_>, Vec<_>) =
            (OLDEST..=40).map(Minor).filter(allows).partition(|minor| {
                minor.released() + ADOPTION <= day && ceiling.is_none_or(|top| *minor <= top)
            });
        of_its_time.reverse();
        if of_its_time.is_empty() && !later.is_empty() {
            of_its_time.push(later.remove(0));
        }
        of_its_time.truncate(1 + SLACK);
        Self { of_its_time, later }
    }

    /// Those that can be had, best first. Downloads one only if none of its time is installed.
    pub fn available(&self, context: &Context) -> Vec<Interpreter> {
        let installed = |minor: &Minor| Interpreter::installed(*minor, context);
        let mut found: Vec<_> = self.of_its_time.iter().filter_map(installed).collect();
        if found.is_empty() {
            let stand_ins = self.later.iter().take_while(|minor| minor.0 <= OLDEST_DOWNLOAD);
            let mut wanted = self.of_its_time.first().into_iter().chain(stand_ins);
            found.extend(wanted.find_map(|minor| Interpreter::obtain(*minor, context)));
        }
        found.extend(self.later.iter().filter_map(installed));
        found.dedup_by_key(|interpreter| interpreter.minor);
        found
    }
}

fn required_python(text: &str) -> Option<VersionSpecifiers> {
    text.lines().find_map(|line| {
        let (key, value) = line.split_once('=')?;
        ["requires-python", "python_requires", "python"].contains(&key.trim()).then_some(())?;
        let value = value.trim().trim_start_matches(['"', '\'']).split(['"', '\'']).next()?;
        value.replace('^', ">=").parse().ok().filter(|s: &VersionSpecifiers| !s.is_empty())
    })
}

#[derive(Clone, Debug)]
pub struct Interpreter {
    pub minor: Minor,
    pub program: PathBuf,
    prefix: PathBuf,
}

impl Interpreter {
    /// An installed one, or else one downloaded into the cache by uv or from conda-forge.
    pub fn obtain(minor: Minor, context: &Context) -> Option<Self> {
        static TRIED: Mutex<BTreeSet<Minor>> = Mutex::new(BTreeSet::new());
        Self::installed(minor, context).or_else(|| {
            let _downloading = lock(&context.cache_dir.join("interpreters.lock")).ok()?;
            if Self::installed(minor, context).is_none() && TRIED.lock().ok()?.insert(minor) {
                download(minor, context);
            }
            Self::installed(minor, context)
        })
    }

    fn installed(minor: Minor, context: &Context) -> Option<Self> {
        let home = dirs::home_dir().unwrap_or_default();
        let set_or = |name, usual| std::env::var_os(name).map_or(home.join(usual), PathBuf::from);
        let collections = [
            context.cache_dir.join("interpreters"),
            set_or("PYENV_ROOT", ".pyenv").join("versions"),
            set_or("UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
        ];
        let mut folders = Vec::new();
        for collection in collections {
            let entries = fs::read_dir(collection).into_iter().flatten().flatten();
            let entries =
                entries.filter(|entry| !entry.file_name().to_string_lossy().contains("pypy"));
            let sorted: BTreeSet<PathBuf> = entries.map(|entry| entry.path().join("bin")).collect();
            folders.extend(sorted.into_iter().rev());
        }
        folders.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()));
        let mut found = folders.iter().filter_map(|folder| Self::at(folder, minor));
        found.find(|found| {
            Isolation::of(context).containers.is_none() || !is_of_the_system(&found.prefix)
        })
    }

    /// Shims and virtual environments have no standard library beside them, and are passed over.
    fn at(folder: &Path, minor: Minor) -> Option<Self> {
        let program = folder.join(format!("python{minor}")).canonicalize().ok()?;
        let prefix = program.parent()?.parent()?.to_owned();
        if unfinished_mark(&prefix).exists() {
            return None;
        }
        let has_library = |lib| prefix.join(format!("{lib}/python{minor}/os.py")).exists();
        (has_library("lib") || has_library("lib64")).then_some(Self { minor, program, prefix })
    }

    /// Lets `command` run it, and hides installed packages: one could be the project's future.
    pub fn mount(&self, command: &mut Command) {
        if !is_of_the_system(&self.prefix) {
            for part in ["bin", "lib", "lib64", "include"].map(|part| self.prefix.join(part)) {
                if part.exists() {
                    command.read_only(&part, &part);
                }
            }
        }
        let prefixes = BTreeSet::from([&*self.prefix, Path::new("/usr"), Path::new("/usr/local")]);
        for lib in prefixes.iter().flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")]) {
            for entry in fs::read_dir(lib).into_iter().flatten().flatten() {
                if entry.file_name().to_string_lossy().starts_with("python") {
                    command.hide(entry.path().join("site-packages"));
                    command.hide(entry.path().join("dist-packages"));
                }
            }
        }
    }
}

/// Runs no code of any repository, so it needs no sandbox.
fn download(minor: Minor, context: &Context) {
    let succeeds = |command: &mut process::Command| {
        command.stdin(process::Stdio::null()).output().is_ok_and(|output| output.status.success())
    };
    let Ok(folder) = std::path::absolute(context.cache_dir.join("interpreters")) else { return };
    if let Ok(uv) = uv::program(context) {
        let mut install = process::Command::new(uv);
        install.args(["python", "install", "--no-bin", "--compile-bytecode", &minor.to_string()]);
        if succeeds(install.env("UV_PYTHON_INSTALL_DIR", &folder)) {
            return;
        }
    }
    install_from_conda(&folder.join(format!("conda-{minor}")), &format!("python={minor}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interpreter_is_the_newest_that_the_commit_knew() {
        let best = |text, day: &str| {
            Candidates::from_manifests(text, day.parse().unwrap()).of_its_time[0].to_string()
        };
        assert_eq!(best("", "2023-11-01"), "3.11");
        assert_eq!(best("", "2024-06-01"), "3.12");
        assert_eq!(best("", "2012-01-01"), "3.6");
        assert_eq!(best("    python_requires='>=3.6, <3.9',", "2024-06-01"), "3.8");
        assert_eq!(best("requires-python = \">=3.13\"", "2024-11-01"), "3.13");
        assert_eq!(best("python = \"^3.12\"", "2023-11-01"), "3.12");
        assert_eq!(best("'Programming Language :: Python :: 3.10',", "2024-06-01"), "3.10");
        assert_eq!(best("'Programming Language :: Python :: 3.4',", "2024-06-01"), "3.12");
    }
}
