//! Datasets out of the store and into it, read by the programs that users read them with.

mod export;
mod harbor;
mod hub;
mod hub_server;
mod import;
mod notebooks;
mod report;
mod reports;

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Workspace, project_root, python_clients, succeed};

/// A script of tests/clients, with caches of its own and no Hub to reach unless it is given one.
fn client(workspace: &Workspace, script: &str) -> Command {
    let mut command = workspace.program(python_clients("readers").join("python"));
    command.arg(project_root().join("tests/clients").join(script));
    command.env("HF_HOME", workspace.path("hf")).env("HF_HUB_OFFLINE", "1").env_remove("HF_TOKEN");
    command.env("HF_HUB_DISABLE_TELEMETRY", "1").env("HARBOR_TELEMETRY", "0");
    command
}

/// What the script prints on its last line, as JSON.
#[track_caller]
fn answer(command: &mut Command) -> Value {
    serde_json::from_str(succeed(command).stdout.lines().last().unwrap_or_default()).unwrap()
}

/// Every file under `dir`, by its path within it.
pub fn files(dir: &Path) -> BTreeMap<String, Vec<u8>> {
    let entries = walkdir::WalkDir::new(dir).into_iter().flatten();
    let read = |entry: walkdir::DirEntry| {
        let name = entry.path().strip_prefix(dir).unwrap().display().to_string();
        (name, std::fs::read(entry.path()).unwrap())
    };
    entries.filter(|entry| entry.file_type().is_file()).map(read).collect()
}

/// A made-up row that passes the audits, with `changes` to its columns.
fn row(number: usize, changes: Value) -> Value {
    let mut row = json!({
        "instance_id": format!("made-up__{number}-9{number}"),
        "repo": "synthetic/made-up",
        "base_commit": format!("{number:040}"),
        "problem_statement": format!("Task {number}"),
        "FAIL_TO_PASS": ["tests.test_a::test_new"],
        "PASS_TO_PASS": ["tests.test_a::test_old"],
        "ANTICIPATION_FAIL_TO_PASS": ["tests.test_a::test_empty_input"],
    });
    row.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    row
}

fn json_lines(rows: &[Value]) -> String {
    rows.iter().map(|row| format!("{row}\n")).collect()
}

/// A store that holds `rows` and no test has run in.
fn holding(rows: &[Value]) -> Workspace {
    let workspace = Workspace::new();
    workspace.write("rows.jsonl", json_lines(rows));
    workspace.ok(["import", "rows.jsonl"]);
    workspace
}

/// Pyenv's interpreters, which uv sees only on the PATH.
fn path_with_every_python() -> std::ffi::OsString {
    let root =
        Command::new("pyenv").arg("root").output().map(|found| found.stdout).unwrap_or_default();
    let versions = Path::new(String::from_utf8_lossy(&root).trim()).join("versions");
    let folders =
        std::fs::read_dir(versions).into_iter().flatten().flatten().map(|v| v.path().join("bin"));
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::join_paths(std::env::split_paths(&path).chain(folders)).unwrap()
}
