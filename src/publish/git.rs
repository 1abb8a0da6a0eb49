//! Asks the git program about a clone, without writing to it. It is what applies a dataset's
//! patches elsewhere, so its verdict is the one that counts.

use std::fs;
use std::path::Path;
use std::process::{Command, Output, Stdio};

use anyhow::Result;

use crate::error::problem;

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
        let scratch = tempfile::tempdir()?;
        let (index, file) = (scratch.path().join("index"), scratch.path().join("patch"));
        let patches = patches.iter().filter(|patch| !patch.trim().is_empty());
        let ended =
            |patch: &&str| format!("{patch}{}", if patch.ends_with('\n') { "" } else { "\n" });
        fs::write(&file, patches.map(ended).collect::<String>())?;

        let (mut read, mut apply) = (self.command(), self.command());
        read.args(["read-tree", "--end-of-options", commit]);
        apply.args(["apply", "--cached", "--check", "--whitespace=nowarn"]);
        apply.args(reverse.then_some("--reverse")).arg(&file);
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

    fn command(&self) -> Command {
        let mut command = Command::new("git");
        command.args(["-c", "safe.directory=*", "-c", "core.splitIndex=false"]);
        command.args(["-c", "core.fsmonitor=false", "--literal-pathspecs", "-C"]).arg(self.clone);
        command.env("GIT_NO_LAZY_FETCH", "1").env("LC_ALL", "C").stdin(Stdio::null());
        command.env_remove("GIT_DIR").env_remove("GIT_WORK_TREE");
        command
    }
}

fn run(command: &mut Command) -> Result<Output> {
    command.output().map_err(|error| problem(format!("cannot run git: {error}"), "install git"))
}
