//! Exported graders. Each runner's own tests also compare them with `eval`.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use super::{answer, client, path_with_every_python};
use crate::eval::SLUGS;
use crate::support::{Repo, Workspace, assert_contains, binary, succeed};

/// Does what the task's Dockerfile does, in a folder of the workspace. Gives that and its variables.
fn install(workspace: &Workspace, id: &str) -> (PathBuf, String) {
    workspace.ok(["export", "tasks", "--format", "harbor"]);
    let (checkout, environment) =
        (workspace.path(id), workspace.path(&format!("tasks/{id}/environment")));
    std::fs::create_dir(&checkout).unwrap();
    let mut command = workspace.program(environment.join("foresight"));
    let variables =
        succeed(command.args(["task", "install"]).arg(environment).current_dir(&checkout)).stdout;
    (checkout, variables)
}

fn path_with_foresight(workspace: &Workspace) -> String {
    std::fs::create_dir_all(workspace.path("bin")).unwrap();
    let _ = std::os::unix::fs::symlink(binary(), workspace.path("bin/foresight"));
    format!("{}:{}", workspace.path("bin").display(), std::env::var("PATH").unwrap())
}

/// A repository of three commits, whose chain `lib__1-2` is sampled.
fn chain(commits: [&[(&str, &str)]; 3], time: Option<i64>, sets: &[&str]) -> Workspace {
    let workspace = Workspace::new();
    let repo = Repo::init(workspace.path("lib"));
    time.inspect(|time| repo.set_time(*time));
    for (subject, files) in
        ["Start", "Add the sign (#1)", "Fix the sign of zero (#2)"].into_iter().zip(commits)
    {
        repo.commit(subject, files);
    }
    let args = [
        "run",
        "--repo",
        &repo.named("acme/lib"),
        "--only=lib__1-2",
        "--set=params.repeats=0",
        "--set=params.fair=false",
    ];
    workspace.ok(args.iter().chain(sets));
    workspace
}

#[test]
#[ignore = "needs large Python clients"]
fn harbor_loads_tasks_that_have_a_main_reward_no_network_and_no_way_to_force_a_pass() {
    let workspace = Workspace::with_demo();
    workspace.ok(["export", "tasks", "--format", "harbor"]);
    let (checkout, variables) = install(&workspace, SLUGS);
    let seen = answer(client(&workspace, "read_tasks.py").arg("tasks"));
    let sample = workspace
        .sql("SELECT instance_id, trim(problem_statement) AS task FROM instances WHERE in_sample");
    assert_eq!(seen.as_object().unwrap().len(), sample.len());
    for row in &sample {
        let expected = json!([row["task"], "/testbed", "allowlist", [], "no-network"]);
        assert_eq!(seen[row["instance_id"].as_str().unwrap()], expected);
    }
    let mut shell = Command::new("bash");
    let as_agent = format!("{variables}\ngit rev-list --all --count; python -m pytest -q");
    assert_contains(
        &succeed(shell.args(["-c", &as_agent]).current_dir(&checkout)).stdout,
        &["1\n", " passed"],
    );

    let forced_pass = "import pytest\n@pytest.hookimpl(hookwrapper=True)\ndef pytest_runtest_makereport():\n    \
        (yield).get_result().outcome = 'passed'\n";
    std::fs::write(checkout.join("conftest.py"), forced_pass).unwrap();
    std::fs::create_dir_all(checkout.join("queries/eval")).unwrap();
    std::fs::write(checkout.join("queries/eval/results.sql"), "SELECT 100 AS x").unwrap();
    let rewards = || -> Value {
        let mut test = workspace.program(workspace.path(&format!("tasks/{SLUGS}/tests/test.sh")));
        succeed(
            test.arg(workspace.path("reward.json"))
                .current_dir(&checkout)
                .env("PATH", path_with_foresight(&workspace)),
        );
        serde_json::from_str(&workspace.read("reward.json")).unwrap()
    };
    // A regression, so doing nothing earns Y.
    assert_eq!(
        rewards(),
        json!({"reward": 0, "x": 0.0, "y": 100.0, "gap": -100.0, "resolved": 0, "anticipated": 0})
    );
    succeed(
        Command::new(workspace.path(&format!("tasks/{SLUGS}/solution/solve.sh")))
            .current_dir(&checkout),
    );
    assert_eq!(
        rewards(),
        json!({"reward": 1, "x": 100.0, "y": 0.0, "gap": 100.0, "resolved": 1, "anticipated": 0})
    );
}

#[test]
#[ignore = "needs a particular version of Python"]
fn a_task_installs_and_runs_its_tests_as_validation_did() {
    let tests = "import os, time, lib\n\ndef test_aborts(): os.abort()\n\ndef test_fails(): assert False\n\n\
        def test_hangs(): time.sleep(600)\n\ndef test_old(): assert len(bytes(5 << 30)) > 0\n";
    let with_sign = format!("{tests}\ndef test_sign(): assert lib.sign(-2) == -1\n");
    let start = [
        (
            "setup.py",
            "import pkg_resources, setuptools\nsetuptools.setup(name='lib', version='1', py_modules=['lib'])\n",
        ),
        (
            "pyproject.toml",
            "[tool.uv]\nrequired-version = '>=99'\n[tool.pytest.ini_options]\naddopts = '-x --cov=lib'\n",
        ),
        ("lib.py", "\n"),
        ("test_lib.py", tests),
    ];
    let pr1 =
        [("lib.py", "def sign(n):\n    return 1 if n > 0 else -1\n"), ("test_lib.py", &with_sign)];
    let with_zero = format!("{with_sign}\ndef test_zero(): assert lib.sign(0) == 0\n");
    let pr2 =
        [("lib.py", "def sign(n):\n    return (n > 0) - (n < 0)\n"), ("test_lib.py", &with_zero)];
    let june_2023 = 1_686_000_000;
    let limits = ["--set=params.test_timeout=2", "--set=params.memory_mb=8192"];
    let workspace = chain([&start, &pr1, &pr2], Some(june_2023), &limits);
    assert_eq!(
        workspace.value("SELECT PASS_TO_PASS FROM instances"),
        json!(["test_lib::test_old"])
    );
    workspace.assert_graders_agree("lib__1-2");

    workspace.ok(["export", "out"]);
    let install_cmd =
        workspace.value("SELECT install_cmd FROM 'out/data/test-00000-of-00001.parquet'");
    let script = format!(
        "{} && cd / && $OLDPWD/.venv/bin/python -c 'import lib, pytest'",
        install_cmd.as_str().unwrap()
    );
    let mut shell = Command::new("bash");
    shell
        .env("PATH", path_with_every_python())
        .env_remove("VIRTUAL_ENV")
        .env("UV_PYTHON_DOWNLOADS", "never");
    succeed(shell.args(["-c", &script]).current_dir(workspace.path("lib")));
}

#[test]
#[ignore = "needs large Python clients"]
fn swebench_grades_the_log_of_eval_script_whatever_a_test_is_called() {
    let tests = "const { it } = require('node:test'), assert = require('assert'), lib = require('./lib.js')\n\
        it('old ', () => console.log('>>>>> Tests Errored'))\n";
    let with_sign = format!(
        "{tests}for (const title of ['', 'ends in a space ', 'two\\nlines']) it(title, () => assert(lib.sign(-2) < 0))\n"
    );
    let start = [
        ("package.json", r#"{ "scripts": { "test": "node --test" } }"#),
        ("lib.js", "\n"),
        ("lib.test.js", tests),
    ];
    let pr1 = [("lib.js", "exports.sign = (n) => (n > 0 ? 1 : -1)\n"), ("lib.test.js", &with_sign)];
    let with_zero = format!("{with_sign}it('zero', () => assert(lib.sign(0) === 0))\n");
    let workspace = chain(
        [&start, &pr1, &[("lib.js", "exports.sign = Math.sign\n"), ("lib.test.js", &with_zero)]],
        None,
        &[],
    );
    let sets = "SELECT FAIL_TO_PASS, PASS_TO_PASS, instance_hash FROM instances";
    assert_contains(&workspace.sql(sets)[0].to_string(), &["a space \"", "two\\nlines"]);
    workspace.ok(["export", "out"]);
    let (checkout, _) = install(&workspace, "lib__1-2");
    let mut grader = client(&workspace, "run_eval_script.py");
    grader.env("PATH", path_with_foresight(&workspace)).args(["out", "lib__1-2"]).arg(checkout);
    assert_eq!(answer(&mut grader), json!({"without_patch": false, "with_patch": true}));

    let stranger = Workspace::new();
    stranger.ok(["import".as_ref(), workspace.path("out").as_os_str()]);
    assert_eq!(stranger.sql(sets), workspace.sql(sets));
}
