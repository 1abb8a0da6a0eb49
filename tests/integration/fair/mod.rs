//! Whether a right solution gets the right score: each test plants an unfair chain, or a fair one
//! that looks unfair, and runs the real tests.

mod causes;
mod flaky;
mod languages;
mod recall;
mod selection;
mod sets;
mod statements;

use serde_json::{Value, json};

use crate::support::{Repo, Workspace};

const PYPROJECT: &str =
    "[project]\nname = \"lib\"\nversion = \"1\"\n[tool.setuptools]\npackages = [\"lib\"]\n";
const OLD_TEST: &str =
    "import pytest\nfrom lib import core\n\ndef test_old():\n    assert core.VERSION == 1\n";

/// A Python project with one module and one test file.
struct Project {
    workspace: Workspace,
    repo: Repo,
}

impl Project {
    fn start(code: &str) -> Self {
        let workspace = Workspace::new();
        let project = Self { repo: Repo::init(workspace.path("lib")), workspace };
        project.repo.write("pyproject.toml", PYPROJECT);
        project.repo.write("lib/__init__.py", "");
        project.land("Start", code, "");
        project
    }

    /// Commits the whole of the module and of the tests, besides what they always have.
    fn land(&self, message: &str, code: &str, tests: &str) -> String {
        let (code, tests) = (format!("VERSION = 1\n\n{code}"), format!("{OLD_TEST}\n{tests}"));
        self.repo.commit(message, &[("lib/core.py", &code), ("tests/test_core.py", &tests)])
    }

    fn run(&self, more: &[&str]) {
        let repo = self.repo.named("acme/lib");
        self.workspace.ok(["run", "--repo", &repo, "--set=params.repeats=0"].iter().chain(more));
    }

    /// Why the chain is not in the sample, or `sampled`.
    #[track_caller]
    fn fate(&self, id: &str) -> Value {
        self.workspace.value(&format!(
            "SELECT coalesce(e.reason, s.reason, CASE WHEN s.kept THEN 'sampled' END) FROM executable e \
             LEFT JOIN sample s ON s.instance_id = e.instance_id WHERE e.instance_id = 'lib__{id}'"
        ))
    }

    #[track_caller]
    fn column(&self, id: &str, column: &str) -> Value {
        self.workspace
            .value(&format!("SELECT {column} FROM instances WHERE instance_id = 'lib__{id}'"))
    }

    /// `x y resolved` of a solution that gives the start's module this `code`.
    fn grade(&self, id: &str, code: &str) -> Value {
        let base = self.column(id, "base_commit");
        self.repo.git(&["checkout", "--quiet", base.as_str().unwrap()]);
        self.repo.write("lib/core.py", format!("VERSION = 1\n\n{code}"));
        let patch = self.repo.git(&["diff"]) + "\n";
        self.repo.git(&["checkout", "--quiet", "--force", "main"]);
        let id = format!("lib__{id}");
        self.workspace.write("p.jsonl", crate::eval::prediction(&id, &patch).to_string());
        self.workspace.ok(["eval", "--run", "r", "--only", &id, "--predictions", "p.jsonl"]);
        self.workspace
            .value("SELECT concat_ws(' ', CAST(x AS INT), CAST(y AS INT), resolved) FROM results")
    }
}

fn test(name: &str, body: &str) -> String {
    format!("def test_{name}():\n    {body}\n\n")
}

fn removed(set: &str, name: &str, reason: &str) -> Value {
    json!({ "test_id": format!("tests.test_core::test_{name}"), "test_set": set, "reason": reason })
}

const ADD_MEAN: &str = "Add mean (#1)\n\nIt gives the arithmetic average of a list of numbers.";
const FIX_MEAN: &str = "Fix a crash of mean on an empty list (#2)";
const MEAN: &str = "def mean(values):\n    return sum(values) / len(values)\n";
const SAFE_MEAN: &str = "def mean(values):\n    return sum(values) / max(len(values), 1)\n";
const TEST_MEAN: &str = "def test_mean():\n    assert core.mean([2, 4]) == 3\n\n";
const TEST_EMPTY: &str = "def test_empty():\n    assert core.mean([]) == 0\n\n";

/// A project whose change 1 has added `mean`.
fn with_mean(start: &str) -> Project {
    let project = Project::start(start);
    project.land(ADD_MEAN, &format!("{start}{MEAN}"), TEST_MEAN);
    project
}
