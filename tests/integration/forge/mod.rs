//! GitHub, Trac and advisories, through the binary.

mod advisories;
mod github;
mod graphql;
mod server;
mod trac;

use std::process::Command;

use crate::support::{Repo, Workspace};

/// Mining and the forge alone. Every kept candidate counts as gradeable, so no test has to run.
const PIPELINE: &str = r#"
include = ["pipelines/parts/candidates.toml", "pipelines/parts/discussion.toml"]
[params]
repos = []
only = []
limit = 0
models = []
[stage.executable]
sql = "SELECT instance_id, repo, pr1_head_sha, pr2_head_sha, kept AS gradeable FROM candidates"
"#;

struct Project {
    workspace: Workspace,
    repo: Repo,
}

impl Project {
    /// Its first commit is of 1 March 2024, and each later one of the next day.
    fn new() -> Self {
        let workspace = Workspace::new();
        workspace.write("forge.toml", PIPELINE);
        let repo = Repo::init(workspace.path("clone"));
        repo.commit("Start", &[("pyproject.toml", "[project]\nname = \"Widget_Kit\"\n")]);
        Self { workspace, repo }
    }

    /// Commits a module that returns `expression`, with a test.
    fn change(&self, message: &str, module: &str, expression: &str) -> String {
        let source = format!("def {module}(text):\n    return {expression}\n");
        let test = format!("def test_{module}():\n    assert {module}({expression:?})\n");
        let paths = [format!("widget/{module}.py"), format!("tests/test_{module}.py")];
        self.repo.commit(message, &[(&paths[0], &source), (&paths[1], &test)])
    }

    fn run(&self, settings: &[&str]) -> Command {
        let mut command = self.workspace.command();
        command.args(["run", "forge.toml", "--repo", &self.repo.named("acme/widget")]);
        command.args(settings.iter().flat_map(|setting| ["--set", setting]));
        command
    }

    /// Each row on a line, with `|` between its values.
    #[track_caller]
    fn lines(&self, query: &str) -> Vec<String> {
        let cell =
            |value: &serde_json::Value| value.as_str().map_or(value.to_string(), String::from);
        let rows = self.workspace.sql(query);
        let cells = rows.iter().map(|row| row.as_object().unwrap().values().map(cell));
        cells.map(|cells| cells.collect::<Vec<_>>().join("|")).collect()
    }

    /// The labels of both changes and the category, for each edge from `source`.
    fn edges(&self, source: &str) -> Vec<String> {
        self.lines(&format!(
            "SELECT a.label AS earlier, b.label AS later, e.category FROM edges e
             JOIN changes a ON a.head_sha = e.pr1_head_sha JOIN changes b ON b.head_sha = e.pr2_head_sha
             WHERE e.source = '{source}' ORDER BY b.landed_at, e.rank"
        ))
    }
}
