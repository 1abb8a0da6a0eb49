//! The git program, for what libgit2 cannot do, or where its verdict is the one that counts.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::{Result, bail, ensure};

use crate::engine::error::problem;

pub struct Git<'a> {
    clone: &'a Path,
}

impl<'a> Git<'a> {
    pub fn at(clone: &'a Path) -> Self {
        Self { clone }
    }

    /// What the command prints, or nothing if it fails.
    pub fn read(&self, args: &[&str]) -> Result<Option<String>> {
        let output = run(self.command().args(args))?;
        let printed = String::from_utf8_lossy(&output.stdout).trim_end().to_owned();
        Ok(output.status.success().then_some(printed))
    }

    /// The full name of a commit that the clone has.
    pub fn commit(&self, name: &str) -> Result<Option<String>> {
        let name = format!("{name}^{{commit}}");
        self.read(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name])
    }

    /// Why `patches` do not apply to `commit`, forwards or in reverse; nothing if they do.
    pub fn refusal(&self, commit: &str, patches: &[&str], reverse: bool) -> Result<Option<String>> {
        let flags: &[&str] = if reverse { &["--check", "--reverse"] } else { &["--check"] };
        self.apply(commit, patches, flags, tempfile::tempdir()?.path())
    }

    /// Adds to the clone the tree that `patches` make of `commit`, and gives its name.
    pub fn patched_tree(&self, commit: &str, patches: &[&str]) -> Result<String> {
        let scratch = tempfile::tempdir()?;
        if let Some(why) = self.apply(commit, patches, &[], scratch.path())? {
            bail!("the instance's own patches do not apply to {commit}: {why}");
        }
        let written = succeed(
            self.command()
                .args(["write-tree", "--missing-ok"])
                .env("GIT_INDEX_FILE", scratch.path().join("index")),
        )?;
        Ok(String::from_utf8_lossy(&written.stdout).trim_end().to_owned())
    }

    /// Works in the file `index` of `scratch`, and gives git's complaint if it has one.
    fn apply(
        &self,
        commit: &str,
        patches: &[&str],
        flags: &[&str],
        scratch: &Path,
    ) -> Result<Option<String>> {
        let (index, file) = (scratch.join("index"), scratch.join("patch"));
        let patches = patches.iter().filter(|patch| !patch.trim().is_empty());
        let ended =
            |patch: &&str| format!("{patch}{}", if patch.ends_with('\n') { "" } else { "\n" });
        fs::write(&file, patches.map(ended).collect::<String>())?;
        let (mut read, mut apply) = (self.command(), self.command());
        read.args(["read-tree", "--end-of-options", commit]);
        apply.args(["apply", "--cached", "--whitespace=nowarn"]).args(flags).arg(&file);
        for mut command in [read, apply] {
            let output = run(command.env("GIT_INDEX_FILE", &index))?;
            if !output.status.success() {
                let said = String::from_utf8_lossy(&output.stderr);
                let line = said.lines().last().unwrap_or("git failed");
                return Ok(Some(line.trim_start_matches("error: ").to_owned()));
            }
        }
        Ok(None)
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.args(["-c", "safe.directory=*", "-c", "core.splitIndex=false"]);
        command.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "--no-replace-objects"]);
        command.arg("-C").arg(self.clone).env("GIT_TERMINAL_PROMPT", "0");
        command.env("GIT_NO_LAZY_FETCH", "1").env("LC_ALL", "C").stdin(Stdio::null());
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        command
    }
}

pub fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| problem(format!("cannot run git: {error}"), "install git"))
}

/// Runs a command that must succeed.
pub fn succeed(command: &mut Command) -> Result<Output> {
    let output = run(command)?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(output)
}
