//! Small git histories, with the same shas on every machine.

use std::cell::Cell;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::succeed;

/// 2024-03-01. Each commit comes a day after the one before.
const FIRST_COMMIT_TIME: i64 = 1_709_251_200;

pub struct Repo {
    dir: PathBuf,
    time: Cell<i64>,
}

impl Repo {
    pub fn init(dir: PathBuf) -> Self {
        fs::create_dir_all(&dir).unwrap();
        let repo = Self { dir, time: Cell::new(FIRST_COMMIT_TIME) };
        repo.git(&["init", "--quiet", "--initial-branch=main"]);
        repo
    }

    pub fn path(&self) -> &Path {
        &self.dir
    }

    /// The file that holds the loose object `sha`.
    pub fn object(&self, sha: &str) -> PathBuf {
        self.dir.join(".git/objects").join(&sha[..2]).join(&sha[2..])
    }

    /// The value of `--repo` that gives this repository the name `owner_and_name`.
    pub fn named(&self, owner_and_name: &str) -> String {
        format!("{owner_and_name}={}", self.dir.display())
    }

    /// Dates the next commit, in seconds since 1970.
    pub fn set_time(&self, time: i64) {
        self.time.set(time);
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    /// Writes `files`, commits all that has changed, and gives the sha.
    pub fn commit(&self, message: &str, files: &[(&str, &str)]) -> String {
        files.iter().for_each(|(path, content)| self.write(path, content));
        self.git(&["add", "--all"]);
        self.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
        self.time.set(self.time.get() + 86_400);
        self.git(&["rev-parse", "HEAD"])
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        let mut git = Command::new("git");
        git.current_dir(&self.dir).args(args);
        git.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        for role in ["AUTHOR", "COMMITTER"] {
            git.env(format!("GIT_{role}_NAME"), "Synthetic");
            git.env(format!("GIT_{role}_EMAIL"), "synthetic@example.invalid");
            git.env(format!("GIT_{role}_DATE"), format!("{} +0000", self.time.get()));
        }
        succeed(&mut git).stdout.trim_end().to_owned()
    }
}
