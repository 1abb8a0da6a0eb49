use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use super::{answer, client, path_with_every_python};
use crate::support::{Workspace, succeed};

/// Does what the task's Dockerfile does, in a folder of the workspace.
fn set_up(workspace: &Workspace, id: &str) -> PathBuf {
    let checkout = workspace.path(id);
    let environment = workspace.path(&format!("tasks/{id}/environment"));
    succeed(Command::new("cp").arg("-a").arg(environment.join("testbed")).arg(&checkout));
    let mut setup = Command::new(environment.join("setup.sh"));
    setup
        .env("PATH", path_with_every_python())
        .env_remove("VIRTUAL_ENV")
        .env("UV_PYTHON_DOWNLOADS", "never");
    succeed(setup.current_dir(&checkout));
    checkout
}

/// X, Y, the gap, resolved and anticipated, for a copy of the checkout's sources.
fn rewards(workspace: &Workspace, id: &str, checkout: &Path) -> Vec<f64> {
    let script = workspace.path(&format!("tasks/{id}/tests/test.sh"));
    succeed(Command::new(script).arg(workspace.path("reward.json")).current_dir(checkout));
    let rewards: Value = serde_json::from_str(&workspace.read("reward.json")).unwrap();
    ["x", "y", "gap", "resolved", "anticipated"].map(|name| rewards[name].as_f64().unwrap()).into()
}

#[test]
fn harbor_loads_the_tasks_and_their_tests_give_evals_scores() {
    let workspace = Workspace::with_demo();
    workspace.ok(["export", "tasks", "--format", "harbor"]);
    workspace.ok(["export", "tasks", "--format", "harbor"]);
    let seen = answer(client(&workspace, "read_tasks.py").arg("tasks"));
    let sample = workspace
        .sql("SELECT instance_id, trim(problem_statement) AS task FROM instances WHERE in_sample");
    assert_eq!(seen.as_object().unwrap().len(), sample.len());
    for row in &sample {
        assert_eq!(seen[row["instance_id"].as_str().unwrap()], json!([row["task"], "/testbed"]));
    }

    // A regression, so doing nothing earns Y.
    let id = "tidbits__2-9";
    let by_eval = |run: &str| -> Vec<f64> {
        let scores = "make_array(x, y, gap, CAST(resolved AS DOUBLE), CAST(anticipated AS DOUBLE))";
        let query =
            format!("SELECT {scores} FROM results WHERE run = '{run}' AND instance_id = '{id}'");
        serde_json::from_value(workspace.value(&query)).unwrap()
    };
    let checkout = set_up(&workspace, id);
    let forced_pass = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    \
        (yield).get_result().outcome = 'passed'\n";
    std::fs::write(checkout.join("conftest.py"), forced_pass).unwrap();
    assert_eq!(rewards(&workspace, id, &checkout), by_eval("demo-empty"));
    let solve = workspace.path(&format!("tasks/{id}/solution/solve.sh"));
    succeed(Command::new(solve).current_dir(&checkout));
    assert_eq!(rewards(&workspace, id, &checkout), [100.0, 0.0, 100.0, 1.0, 0.0]);
}

#[test]
fn swebench_grades_the_log_of_eval_script() {
    let workspace = Workspace::with_demo();
    let id = "tidbits__1-8";
    workspace.ok(["export", "out"]);
    workspace.ok([
        "export",
        "tasks",
        "--format",
        "harbor",
        "--where",
        &format!("instance_id = '{id}'"),
    ]);
    let checkout = set_up(&workspace, id);
    let verdicts = answer(client(&workspace, "run_eval_script.py").args(["out", id]).arg(checkout));
    assert_eq!(verdicts, json!({"without_patch": false, "with_patch": true}));
}
