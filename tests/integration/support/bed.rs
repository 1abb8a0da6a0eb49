//! A pipeline of just the `environment` and `run_tests` operators, on one small repository.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Repo, Workspace};

pub const PYPROJECT: &str = r#"
[build-system]
requires = ["flit_core>=3.4"]
build-backend = "flit_core.buildapi"

[project]
name = "pkg"
version = "1.0"
description = "Synthetic"
"#;

pub struct Bed {
    pub workspace: Workspace,
    pub repo: Repo,
    pub runner: &'static str,
}

/// A commit, which is also its environment's, the test files to run, and a patch.
pub type State<'a> = (&'a str, &'a [&'a str], Option<&'a str>);

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

impl Bed {
    pub fn new() -> Self {
        let workspace = Workspace::new();
        let repo = Repo::init(workspace.path("repo"));
        Self { workspace, repo, runner: "pytest" }
    }

    /// Commits a package `pkg` and `files`.
    pub fn commit_package(&self, files: &[(&str, &str)]) -> String {
        let package = [("pyproject.toml", PYPROJECT), ("pkg/__init__.py", "VALUE = 1\n")];
        self.repo.commit("Add the package", &[&package, files].concat())
    }

    /// Writes `bed.toml`, with more keys for the stages `environments` and `runs`.
    pub fn write_pipeline(&self, states: &[State], environment_keys: &str, run_keys: &str) {
        let runner = self.runner;
        let select = |(n, (sha, files, patch)): (usize, &State)| {
            let files = files.iter().map(|file| quote(file)).collect::<Vec<_>>().join(", ");
            let patch = patch.map_or("NULL".into(), quote);
            format!(
                "SELECT {n} AS n, 'synthetic/bed' AS repo, {} AS clone_path, '{sha}' AS sha, \
                 '{runner}' AS runner, [{files}] AS test_files, arrow_cast({patch}, 'Utf8') AS patch",
                quote(&self.repo.path().display().to_string())
            )
        };
        let states: Vec<String> = states.iter().enumerate().map(select).collect();
        let states = json!(format!("{{% raw %}}{}{{% endraw %}}", states.join(" UNION ALL ")));
        let pipeline = format!(
            r#"
            [stage.states]
            sql = {states}

            [stage.runs]
            op = "run_tests"
            input = """SELECT n, clone_path, sha AS source_sha, patch, test_files, runner, environment
                       FROM states JOIN environments USING (n) WHERE environment IS NOT NULL"""
            carry = ["n"]
            {run_keys}

            [stage.environments]
            op = "environment"
            input = "SELECT n, repo, clone_path, sha, runner FROM states"
            carry = ["n"]
            {environment_keys}
            "#
        );
        self.workspace.write("bed.toml", pipeline);
    }

    /// Runs `states`, and gives a row of `runs` for each.
    #[track_caller]
    pub fn run(&self, states: &[State], environment_keys: &str, run_keys: &str) -> Vec<Value> {
        self.write_pipeline(states, environment_keys, run_keys);
        self.workspace.ok(["run", "bed.toml"]);
        let runs = self.workspace.sql("SELECT * FROM runs WHERE status = 'done' ORDER BY n");
        if runs.len() != states.len() {
            let failures = self.workspace.sql("SELECT reason FROM runs");
            panic!("{failures:#?} {:#?}", self.environments());
        }
        runs
    }

    pub fn environments(&self) -> Vec<Value> {
        self.workspace.sql("SELECT * FROM environments ORDER BY n")
    }

    pub fn log(&self, row: &Value) -> String {
        self.workspace.read(&format!("data/store/{}", row["log"].as_str().unwrap()))
    }

    /// Checks that a state ran, and that all of its `count` tests passed.
    #[track_caller]
    pub fn assert_passes(&self, run: &Value, count: usize) {
        let outcomes: Vec<&str> = outcomes(run).into_values().collect();
        assert_eq!(outcomes, vec!["passed"; count], "{}", self.log(run));
    }
}

/// Each test's outcome by its id.
pub fn outcomes(run: &Value) -> BTreeMap<&str, &str> {
    let tests = run["tests"].as_array().unwrap().iter();
    tests.map(|t| (t["test_id"].as_str().unwrap(), t["outcome"].as_str().unwrap())).collect()
}
