//! Runs the binary as a user would, each test in a directory of its own.

pub mod bed;
mod daemon;
mod repo;

use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use serde_json::Value;
use tempfile::TempDir;

pub use self::daemon::{Daemon, free_port, wait_until};
pub use self::repo::Repo;

/// `FORESIGHT_BIN` runs the tests against an installed binary.
pub fn binary() -> PathBuf {
    std::env::var_os("FORESIGHT_BIN").map_or(env!("CARGO_BIN_EXE_foresight").into(), PathBuf::from)
}

pub fn project_root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// Outlives a test run: for downloads and environments that every test can share.
pub fn shared_dir(name: &str) -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&dir).unwrap();
    dir
}

/// A working directory, with the store at its default place in it.
pub struct Workspace {
    dir: TempDir,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Workspace {
    pub fn new() -> Self {
        Self { dir: tempfile::tempdir().unwrap() }
    }

    /// A workspace in which `foresight run` has finished on the demo. The demo runs once for all
    /// tests; this is a copy.
    pub fn with_demo() -> Self {
        static DEMO: OnceLock<PathBuf> = OnceLock::new();
        let demo = DEMO.get_or_init(|| {
            let dir = shared_dir(&format!(
                "demo-{}",
                &blake3::hash(binary().as_os_str().as_encoded_bytes()).to_hex()[..8]
            ));
            fs::remove_dir_all(&dir).unwrap();
            let store = dir.join("store");
            Self::new().ok(["run".as_ref(), "--store".as_ref(), store.as_os_str()]);
            store
        });
        let workspace = Self::new();
        fs::create_dir(workspace.path("data")).unwrap();
        succeed(Command::new("cp").arg("-a").arg(demo).arg(workspace.path("data/store")));
        workspace
    }

    pub fn path(&self, relative: &str) -> PathBuf {
        self.dir.path().join(relative)
    }

    pub fn write(&self, relative: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(relative);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    /// Writes a shell script that stands in for `program`, and gives a `PATH` that finds it first.
    pub fn stand_in(&self, program: &str, script: &str) -> String {
        let path = self.write(&format!("bin/{program}"), format!("#!/bin/sh\n{script}\n"));
        fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
        format!("{}:{}", self.path("bin").display(), std::env::var("PATH").unwrap())
    }

    pub fn read(&self, relative: &str) -> String {
        fs::read_to_string(self.path(relative)).unwrap()
    }

    /// The binary, with none of the developer's tokens or endpoints.
    pub fn command(&self) -> Command {
        self.program(binary())
    }

    /// Another program that runs the binary, in the same surroundings.
    pub fn program(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir.path()).env("FORESIGHT_CACHE", shared_dir("cache"));
        for (name, _) in std::env::vars_os() {
            let prefixes = [
                "AWS_",
                "OSV_",
                "GITHUB_",
                "GH_",
                "OPENAI_",
                "HF_TOKEN",
                "HF_ENDPOINT",
                "FORESIGHT_STORE",
                "FORESIGHT_ENGINE",
                "FORESIGHT_BASE_IMAGE",
                "DOCKER_",
                "CONTAINER_",
            ];
            let text = name.to_string_lossy();
            if prefixes.iter().any(|prefix| text.starts_with(prefix)) || text.ends_with("_API_KEY")
            {
                command.env_remove(&name);
            }
        }
        // No test may reach the machine's own daemon.
        command.env("DOCKER_HOST", format!("unix://{}", self.path("docker.sock").display()));
        command
    }

    pub fn run<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Output {
        output(self.command().args(args))
    }

    /// Runs a command that must succeed.
    #[track_caller]
    pub fn ok<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> Output {
        succeed(self.command().args(args))
    }

    /// Runs a command that must fail with a hint, and gives its standard error.
    #[track_caller]
    pub fn fails<S: AsRef<OsStr>>(&self, args: impl IntoIterator<Item = S>) -> String {
        let Output { code, stderr, .. } = self.run(args);
        assert!(matches!(code, Some(1 | 2)), "exit status {code:?}:\n{stderr}");
        assert!(stderr.contains("hint: ") && !stderr.contains("panicked"), "{stderr}");
        stderr
    }

    /// Grades no change, PR1 and the reference solution with `eval`, the Harbor task and `eval_script`.
    #[track_caller]
    pub fn assert_graders_agree(&self, id: &str) {
        let mut command = self.program("python3");
        command.arg("-B").arg(project_root().join("tests/benchmarks/graders.py"));
        let printed = succeed(command.args(["data/store", id, "--binary"]).arg(binary())).stdout;
        assert_contains(
            &printed,
            &["empty: x 0.0,", "gold: x 100.0, y 0.0, agree", "reference: x 100.0, y 100.0, agree"],
        );
    }

    /// The rows of a query, as JSON objects.
    #[track_caller]
    pub fn sql(&self, query: &str) -> Vec<Value> {
        serde_json::from_str(&self.ok(["sql", "--format", "json", query]).stdout).unwrap()
    }

    /// The first column of every row.
    #[track_caller]
    pub fn column(&self, query: &str) -> Vec<Value> {
        let first = |row: Value| row.as_object().unwrap().values().next().unwrap().clone();
        self.sql(query).into_iter().map(first).collect()
    }

    /// The one value that a query gives.
    #[track_caller]
    pub fn value(&self, query: &str) -> Value {
        let mut values = self.column(query);
        assert_eq!(values.len(), 1, "{query} gave {values:?}");
        values.remove(0)
    }
}

pub fn output(command: &mut Command) -> Output {
    let output =
        command.output().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    Output {
        code: output.status.code(),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> Output {
    let result = output(command);
    let (program, args) = (command.get_program(), command.get_args().collect::<Vec<_>>());
    assert_eq!(result.code, Some(0), "{program:?} {args:?}\n{}\n{}", result.stdout, result.stderr);
    result
}

#[track_caller]
pub fn assert_contains(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "expected {part:?} in:\n{text}");
    }
}

/// The `bin` directory of a Python environment with the clients in `tests/clients/<name>.txt`,
/// installed on first use.
pub fn python_clients(name: &str) -> PathBuf {
    let requirements = project_root().join(format!("tests/clients/{name}.txt"));
    let digest = blake3::hash(&fs::read(&requirements).unwrap()).to_hex();
    let dir = shared_dir(&format!("clients-{name}-{}", &digest[..8]));
    let lock = File::create(dir.join("lock")).unwrap();
    lock.lock().unwrap();
    let venv = dir.join("venv");
    if !dir.join("ready").exists() {
        succeed(Command::new("uv").args(["venv", "--clear", "--python", &python_312()]).arg(&venv));
        let install = ["pip", "install", "--quiet", "--requirements"];
        succeed(Command::new("uv").args(install).arg(&requirements).env("VIRTUAL_ENV", &venv));
        File::create(dir.join("ready")).unwrap();
    }
    venv.join("bin")
}

/// Some clients need Python 3.12. uv does not see pyenv's inactive versions, so look there first.
fn python_312() -> String {
    let pyenv = Command::new("pyenv").args(["prefix", "3.12"]).output().ok();
    let prefix = pyenv.filter(|found| found.status.success()).map(|found| found.stdout);
    prefix.map_or("3.12".into(), |prefix| {
        format!("{}/bin/python", String::from_utf8_lossy(&prefix).trim())
    })
}
