//! The whole funnel: on the demo, and over a history that grows.

use std::process::Stdio;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::Value;

use crate::support::{Repo, Workspace, assert_contains, binary};

const COMPUTED: &str = "SELECT stage FROM stage_runs \
    WHERE rows_computed > 0 AND run_id = (SELECT max(run_id) FROM stage_runs) ORDER BY stage";

/// Lands `name(values)`, which divides by zero on an empty list, and then its fix.
pub fn land_chain(repo: &Repo, name: &str, first_pr: u32) {
    let (module, tests) = (format!("stats/{name}.py"), format!("tests/test_{name}.py"));
    let old_test = "import stats\n\ndef test_version():\n    assert stats.VERSION == 1\n";
    let new_test = format!(
        "{old_test}\ndef test_{name}():\n    from stats.{name} import {name}\n    assert {name}([2, 4]) == 3\n"
    );
    let code = format!(
        "def {name}(values):\n    {name}_total = sum(values)\n    return {name}_total / len(values)\n"
    );
    repo.commit(&format!("Add {name} (#{first_pr})"), &[(&module, &code), (&tests, &new_test)]);
    let fixed = code.replace("len(values)", "max(len(values), 1)");
    let held_out = format!(
        "{new_test}\ndef test_empty():\n    from stats.{name} import {name}\n    assert {name}([]) == 0\n"
    );
    let title = format!("Fix crash in {name} on an empty list (#{})", first_pr + 1);
    repo.commit(&title, &[(&module, &fixed), (&tests, &held_out)]);
}

/// A project with the chain `stats__1-2`, and the argument that names it.
pub fn one_chain(workspace: &Workspace) -> (Repo, String) {
    let repo = Repo::init(workspace.path("stats"));
    let mut files = vec![
        (
            "pyproject.toml",
            "[project]\nname = \"stats\"\nversion = \"1\"\n[tool.setuptools]\npackages = [\"stats\"]\n",
        ),
        ("stats/__init__.py", "VERSION = 1\n"),
    ];
    let old_test = "import stats\n\ndef test_version():\n    assert stats.VERSION == 1\n";
    files.extend(["tests/test_mean.py", "tests/test_average.py"].map(|path| (path, old_test)));
    repo.commit("Start", &files);
    land_chain(&repo, "mean", 1);
    let argument = format!("--repo={}", repo.named("acme/stats"));
    (repo, argument)
}

/// The five stages and the test outcomes.
pub fn results(workspace: &Workspace) -> Vec<Vec<Value>> {
    let stages = ["candidates", "judged", "executable", "statement", "sample"];
    let mut queries =
        stages.map(|stage| format!("SELECT * FROM {stage} ORDER BY instance_id")).to_vec();
    queries.push("SELECT instance_id, state, attempt, test_id, outcome FROM test_outcomes ORDER BY 1, 2, 3, 4, 5".into());
    queries.iter().map(|query| workspace.sql(query)).collect()
}

pub fn test_runs(workspace: &Workspace) -> usize {
    std::fs::read_to_string(workspace.path("data/store/memo/run_tests.log"))
        .unwrap_or_default()
        .matches('\n')
        .count()
}

#[test]
fn an_unchanged_rerun_of_the_demo_computes_nothing() {
    let workspace = Workspace::with_demo();
    let summary = workspace.ok(["run"]).stdout;
    assert_contains(
        &summary,
        &["candidates", "judged", "executable", "statement", "sample", "older_bug 1"],
    );
    assert_eq!(workspace.value("SELECT sum(rows_computed) FROM stage_runs WHERE run_id > (SELECT min(run_id) FROM stage_runs) AND pipeline = 'funnel'"), 0);
    assert_contains(&workspace.ok(["plan"]).stderr, &["No row needs computing"]);
}

#[test]
#[ignore = "slow"]
fn editing_a_gate_and_adding_a_stage_run_no_test() {
    let workspace = Workspace::with_demo();
    let (runs, gradeable) =
        (test_runs(&workspace), workspace.value("SELECT count(*) FROM executable WHERE kept"));
    workspace.ok(["init"]);
    let gate = workspace.read("queries/stages/executable.sql");
    let rule = "WHEN empty(ANTICIPATION_FAIL_TO_PASS)";
    assert_contains(&gate, &[rule]);
    let stricter = format!("WHEN attainability = 'refuted' THEN 'unfair' {rule}");
    workspace.write("queries/stages/executable.sql", gate.replace(rule, &stricter));
    let stage = "include = ['pipelines/default.toml']\n[stage.unfair]\nsql = \"SELECT * FROM executable WHERE reason = 'unfair'\"";
    workspace.write("pipelines/mine.toml", stage);
    workspace.ok(["run", "pipelines/mine.toml", "--until", "unfair"]);
    assert_eq!(workspace.value("SELECT count(*) FROM unfair"), 1);
    assert_eq!(workspace.value("SELECT count(*) + 1 FROM executable WHERE kept"), gradeable);
    assert_eq!(test_runs(&workspace), runs);
    assert!(!workspace.column(COMPUTED).contains(&"executable".into()));
}

#[test]
#[ignore = "slow"]
fn new_commits_validate_only_their_chain_and_killed_runs_end_the_same() {
    let grown = Workspace::new();
    let (repo, argument) = one_chain(&grown);
    grown.ok(["run", &argument]);
    let for_one_chain = test_runs(&grown);
    land_chain(&repo, "average", 3);
    grown.ok(["run"]);
    assert_eq!(
        grown.column("SELECT instance_id FROM sample WHERE kept"),
        ["stats__1-2", "stats__3-4"]
    );
    let counts = "SELECT [rows_computed, rows_reused] FROM stage_runs WHERE stage = 'executable' ORDER BY run_id";
    assert_eq!(grown.column(counts), [Value::from([1, 0]), Value::from([1, 1])]);
    assert_eq!(test_runs(&grown), 2 * for_one_chain);

    let killed = Workspace::new();
    for (signal, after) in [(Signal::SIGKILL, 2), (Signal::SIGINT, for_one_chain)] {
        // A shell's background jobs inherit an ignored SIGINT.
        let mut run = killed.program("env");
        run.arg("--default-signal").arg(binary()).args(["run", &argument]);
        let mut run = run.stderr(Stdio::null()).spawn().unwrap();
        while test_runs(&killed) < after {
            assert!(run.try_wait().unwrap().is_none(), "the run ended before it could be stopped");
            std::thread::sleep(Duration::from_millis(10));
        }
        kill(Pid::from_raw(run.id() as i32), signal).unwrap();
        assert!(!run.wait().unwrap().success());
    }
    killed.ok(["run", &argument]);
    assert_eq!(test_runs(&killed), 2 * for_one_chain, "a finished row ran again");
    assert_eq!(results(&killed), results(&grown));
}

#[test]
#[ignore = "slow"]
fn a_clone_that_could_not_be_read_is_read_again_once_mended() {
    let workspace = Workspace::new();
    let (repo, argument) = one_chain(&workspace);
    let other = Repo::init(workspace.path("other"));
    other.commit("Start", &[("a.py", "a = 1\n")]);
    let object = repo.object(&repo.git(&["rev-parse", "HEAD~"]));
    let args = [
        "run",
        &argument,
        "--repo",
        &other.named("acme/other"),
        "--until=candidates",
        "--cache=cache",
    ];

    std::fs::rename(&object, workspace.path("lost")).unwrap();
    assert_contains(&workspace.ok(args).stderr, &["acme/stats"]);
    assert_eq!(workspace.value("SELECT count(*) FROM candidates"), 0);
    std::fs::rename(workspace.path("lost"), &object).unwrap();
    workspace.ok(args);
    assert_eq!(workspace.column("SELECT instance_id FROM candidates WHERE kept"), ["stats__1-2"]);
}
