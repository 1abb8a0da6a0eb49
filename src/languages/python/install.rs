//! Runs uv in the sandbox: builds a project's wheel, resolves a lock, installs it.
//!
//! Each repository has a folder of its own in the cache. Build code can write only `shared/`,
//! where uv keeps its downloads; finished environments are moved out of its reach.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use chrono::NaiveDate;

use super::interpreter::Interpreter;
use super::requirement::{Requirement, is_pin};
use super::uv;
use crate::engine::digest;
use crate::engine::pipeline::operator::Context;
use crate::languages::environment::download::{Attempt, repository_folder};
use crate::languages::environment::index;
use crate::sandbox::files::{
    is_folder, last_lines, lock, open_regular, read_text, remove, scratch,
};
use crate::sandbox::{Command, Exit, Sandbox};

const UV: &str = "/opt/foresight/uv";
const SHARED: &str = "/opt/foresight/shared";
const CERTIFICATES: &str = "/opt/foresight/certificates.pem";
const FINISH_INSTALL: &str = include_str!("finish_install.py");

/// These give a build the version that it would ask git for.
pub const VERSION_VARIABLES: [&str; 5] = [
    "SETUPTOOLS_SCM_PRETEND_VERSION",
    "PDM_BUILD_SCM_VERSION",
    "PBR_VERSION",
    "POETRY_DYNAMIC_VERSIONING_BYPASS",
    "UV_DYNAMIC_VERSIONING_BYPASS",
];

/// Packages that are never taken from before a day: older setuptools cannot be driven by uv, and
/// atomicwrites, which pytest needed for years, had its older releases deleted.
const EARLIEST: &[(&str, &str)] =
    &[("setuptools", "2020-02-01"), ("wheel", "2020-02-01"), ("atomicwrites", "2022-07-09")];

/// What uv says when the fault is the machine's or the network's, and not the recipe's.
const TRANSIENT_ERRORS: &[&str] = &[
    "error sending request",
    "Request failed after",
    "Failed to fetch",
    "401 Unauthorized",
    "HTTP status server error",
    "429 Too Many Requests",
    "network timeout",
    "No space left on device",
];

pub struct Installer<'a> {
    /// The repository's folder in the cache.
    pub folder: PathBuf,
    sandbox: &'a Sandbox,
    context: &'a Context,
    timeout: Duration,
    log: Option<&'a File>,
}

impl<'a> Installer<'a> {
    pub fn new(
        repo: &str,
        sandbox: &'a Sandbox,
        context: &'a Context,
        timeout: Duration,
        log: Option<&'a File>,
    ) -> Result<Self> {
        let folder = repository_folder(repo, context)?;
        Ok(Self { folder, sandbox, context, timeout, log })
    }

    /// Builds the wheel of the project in a `folder` of `tree`, which it spoils.
    pub fn build_wheel(
        &self,
        tree: &Path,
        folder: &str,
        interpreter: &Interpreter,
        version: &str,
        as_of: Option<NaiveDate>,
    ) -> Result<Attempt<File>> {
        const OUT: &str = ".foresight-wheel";
        let args = ["build", "--wheel", "--no-sources", "--out-dir", OUT, folder];
        let mut command = self.uv(&args, tree, interpreter)?;
        command.args.extend(date_options(as_of, &[]));
        for name in VERSION_VARIABLES {
            command.set(name, version);
        }
        Ok(self.run(&command)?.map_err(|output| explain(&output)).and_then(|()| {
            let out = Some(tree.join(OUT)).filter(|out| is_folder(out));
            let built = out.into_iter().flat_map(fs::read_dir).flatten().flatten();
            let mut wheels = built.filter(|file| file.path().extension() == Some("whl".as_ref()));
            wheels.find_map(|file| open_regular(&file.path())).ok_or("no wheel was built".into())
        }))
    }

    /// Pins `requirements` and all that they need but `own_name`, preferring the `locked` versions.
    pub fn resolve(
        &self,
        requirements: &[Requirement],
        locked: &[String],
        own_name: &str,
        interpreter: &Interpreter,
        as_of: Option<NaiveDate>,
    ) -> Result<Attempt<Vec<String>>> {
        let input: String = requirements.iter().map(|line| format!("{line}\n")).collect();
        let mut undated: Vec<String> = Vec::new();
        loop {
            let scratch = scratch(self.context)?;
            fs::write(scratch.path().join("requirements.in"), &input)?;
            fs::write(scratch.path().join("lock.txt"), locked.join("\n"))?;
            let args = ["pip", "compile", "requirements.in", "--output-file", "lock.txt"];
            let mut command = self.uv(&args, scratch.path(), interpreter)?;
            command.args.extend(["--no-header", "--no-annotate"].map(String::from));
            if Requirement::parse(own_name).is_some() {
                command.args.push(format!("--no-emit-package={own_name}"));
            }
            command.args.extend(date_options(as_of, &undated));
            let Err(output) = self.run(&command)? else {
                return Ok(read_lock(&scratch.path().join("lock.txt")));
            };
            // A package whose releases of the time were deleted is taken as it is now.
            match filtered_by_date(&output) {
                Some(name) if undated.len() < 4 && !undated.contains(&name) => undated.push(name),
                _ => return Ok(Err(explain(&output))),
            }
        }
    }

    /// The virtual environment with exactly the packages in `pins`, installed unless it is there.
    pub fn install(
        &self,
        interpreter: &Interpreter,
        pins: &[String],
        as_of: Option<NaiveDate>,
    ) -> Result<Attempt<PathBuf>> {
        let name = digest(&(&interpreter.program, pins, FINISH_INSTALL));
        let venv = self.folder.join("venvs").join(&name);
        let _installing = lock(&venv.with_extension("lock"))?;
        if is_folder(&venv) {
            return Ok(Ok(venv));
        }
        let scratch = scratch(self.context)?;
        fs::write(scratch.path().join("lock.txt"), pins.join("\n"))?;
        fs::write(scratch.path().join("finish_install.py"), FINISH_INSTALL)?;
        // Built beside uv's cache, so that its files can be hard links into it.
        let partial = self.folder.join("shared").join(format!("partial-{name}"));
        remove(&partial);
        let shared = self.sandbox.inside(&self.folder.join("shared"), SHARED);
        let inside = format!("{}/partial-{name}", shared.display());
        let python = format!("{inside}/bin/python");

        let args = ["venv", "--relocatable", "--no-project", &inside];
        let create = self.uv(&args, scratch.path(), interpreter)?;
        let args = ["pip", "install", "--no-deps", "--python", &python, "-r", "lock.txt"];
        let mut install = self.uv(&args, scratch.path(), interpreter)?;
        let pinned = pinned_names(pins);
        let mut undated = install.clone();
        install.args.extend(date_options(as_of, &pinned));
        undated.limits.time /= 2;
        let mut finish = create.clone();
        let bytecode = format!("{}/bytecode", shared.display());
        finish.args = vec![python, "finish_install.py".into(), bytecode];

        let mut outcome = self.run(&create)?;
        if outcome.is_ok() {
            outcome = self.run(&install)?;
            // The date pins the tools that build source packages too, and some of them are broken.
            if outcome.is_err() && as_of.is_some() {
                outcome = self.run(&undated)?;
            }
        }
        if outcome.is_ok() {
            outcome = self.run(&finish)?;
        }
        if let Err(output) = outcome {
            remove(&partial);
            return Ok(Err(explain(&output)));
        }
        fs::rename(&partial, &venv)?;
        ensure!(is_folder(&venv), "a build replaced its environment with a link");
        Ok(Ok(venv))
    }

    fn uv(&self, args: &[&str], tree: &Path, interpreter: &Interpreter) -> Result<Command> {
        let (program, shared) = (uv::program(self.context)?, self.folder.join("shared"));
        fs::create_dir_all(&shared)?;
        let inside = |host: &Path, guest| self.sandbox.inside(host, guest).display().to_string();
        let mut command = Command::new([inside(&program, UV)], tree);
        command.args.extend(args.iter().map(|arg| (*arg).to_owned()));
        command.limits.time = self.timeout;
        command.limits.memory_bytes = 8 << 30;
        interpreter.mount(&mut command);
        command.read_only(&program, UV);
        command.writable(&shared, SHARED);
        command.env.extend(index::index_settings());
        if let Some(bundle) = index::certificates() {
            command.read_only(&bundle, CERTIFICATES);
            command.set("SSL_CERT_FILE", inside(&bundle, CERTIFICATES));
        }
        command.set("UV_CACHE_DIR", inside(&shared, SHARED) + "/uv");
        command.set("UV_PYTHON", interpreter.program.display().to_string());
        for (name, value) in [
            ("UV_LINK_MODE", "hardlink"),
            ("UV_NO_CONFIG", "1"),
            ("UV_NO_PROGRESS", "1"),
            ("UV_NO_WRAP", "1"),
            ("UV_PYTHON_DOWNLOADS", "never"),
            ("UV_HTTP_TIMEOUT", "120"),
            ("NO_COLOR", "1"),
            // A git dependency has no date, and hangs where there is no route to it.
            ("GIT_ALLOW_PROTOCOL", "none"),
        ] {
            command.set(name, value);
        }
        Ok(command)
    }

    /// Gives the command's output if it fails.
    fn run(&self, command: &Command) -> Result<Attempt<()>> {
        let mut output = Vec::new();
        let exit = self.sandbox.run(&index::connected(command, self.context)?, &mut output)?;
        if let Some(mut log) = self.log {
            let shown = command.args.iter().filter(|arg| !arg.ends_with(UNDATED));
            writeln!(log, "$ {}", shown.cloned().collect::<Vec<_>>().join(" "))?;
            log.write_all(&output)?;
            writeln!(log, "[{exit}]\n")?;
        }
        let text = String::from_utf8_lossy(&output);
        match exit {
            Exit::Code(0) => Ok(Ok(())),
            Exit::Code(_) if text.starts_with("bwrap: ") => bail!("{}", text.trim()),
            Exit::Code(_) if TRANSIENT_ERRORS.iter().any(|fault| text.contains(fault)) => {
                bail!("installing failed for now: {}", explain(&text))
            }
            Exit::Code(_) => Ok(Err(text.into_owned())),
            _ => Ok(Err(exit.to_string())),
        }
    }
}

/// A day that no upload is after.
const UNDATED: &str = "2200-01-01T00:00:00Z";

/// The pinned packages besides the build tools, which alone the date is for.
pub fn pinned_names(pins: &[String]) -> Vec<String> {
    let names = pins.iter().filter_map(|pin| Some(pin.split_once("==")?.0));
    names.filter(|name| !["setuptools", "wheel"].contains(name)).map(str::to_owned).collect()
}

/// uv's options to see the index as it was at the end of a day, but for the `undated` packages.
pub fn date_options(as_of: Option<NaiveDate>, undated: &[String]) -> Vec<String> {
    let Some(day) = as_of.map(|day| day.to_string()) else { return Vec::new() };
    let mut options = vec![format!("--exclude-newer={day}T23:59:59Z")];
    for (name, earliest) in EARLIEST {
        if day.as_str() < *earliest && !undated.iter().any(|other| other == name) {
            options.push(format!("--exclude-newer-package={name}={earliest}T23:59:59Z"));
        }
    }
    options.extend(undated.iter().map(|name| format!("--exclude-newer-package={name}={UNDATED}")));
    options
}

/// The package of which the date left no release at all, if that is why resolving failed.
fn filtered_by_date(output: &str) -> Option<String> {
    let (before, _) = output.split_once("` was filtered by `exclude-newer`")?;
    let name = before.rsplit('`').next()?;
    output.contains(&format!("there are no versions of {name}")).then(|| name.to_owned())
}

fn read_lock(path: &Path) -> Attempt<Vec<String>> {
    let text = open_regular(path).and_then(|file| read_text(file, 1 << 20)).ok_or("no lock")?;
    let lines = text.lines().map(str::trim).filter(|l| !l.is_empty() && !l.starts_with('#'));
    let pin = |line: &str| match is_pin(line) {
        true => Ok(line.to_owned()),
        false => Err(format!("`{line}` is not on the package index")),
    };
    lines.map(pin).collect()
}

/// The gist of uv's complaint.
fn explain(output: &str) -> String {
    let Some(start) = output.find("error: ") else { return last_lines(output.as_bytes()) };
    let gist = output[start..].lines().map(str::trim).filter(|line| !line.is_empty()).take(3);
    gist.collect::<Vec<_>>().join(" ").chars().take(400).collect()
}
