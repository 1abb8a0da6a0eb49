//! `checkout`, and `eval` on the edited folders.

use std::fs;
use std::process::Command;

use serde_json::Value;

use super::{BASE, GOLD, RIGHT, SLUGS, scored};
use crate::support::{Workspace, assert_contains, shared_dir, succeed};

fn edit(workspace: &Workspace, folder: &str, line: &str) {
    let path = format!("{folder}/workspace/tidbits/slugs.py");
    workspace.write(&path, workspace.read(&path).replace(BASE, line));
}

fn git(workspace: &Workspace, folder: &str, args: &[&str]) -> String {
    let tree = workspace.path(&format!("{folder}/workspace"));
    succeed(Command::new("git").current_dir(tree).args(args)).stdout
}

#[test]
fn a_checkout_has_nothing_of_the_future_and_every_kind_of_edit_is_graded() {
    let workspace = Workspace::with_demo();
    workspace.ok(["checkout", SLUGS, "task"]);
    let stated = format!("SELECT problem_statement FROM instances WHERE instance_id = '{SLUGS}'");
    let stated = workspace.value(&stated);
    assert_eq!(workspace.read("task/statement.md").trim(), stated.as_str().unwrap().trim());
    assert_eq!(git(&workspace, "task", &["log", "--all", "--format=%s"]), "Base\n");
    assert_eq!(git(&workspace, "task", &["fsck", "--unreachable"]), "");
    assert_eq!(git(&workspace, "task", &["status", "--short"]), "");
    let places = [workspace.path(""), shared_dir("cache")].map(|path| path.display().to_string());
    for entry in walkdir::WalkDir::new(workspace.path("task")) {
        let path = entry.unwrap().into_path();
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        for secret in [SLUGS, "keeps_digits", "drops_punctuation", &places[0], &places[1]] {
            assert!(!text.contains(secret), "{} has {secret}", path.display());
        }
    }

    edit(&workspace, "task", RIGHT);
    git(&workspace, "task", &["commit", "--all", "--message", "Fix"]);
    for file in ["staged.py", "untracked.py", "env3/pyvenv.cfg", "env3/a.py", "node_modules/a.js"] {
        workspace.write(&format!("task/workspace/{file}"), "x = 1\n");
    }
    git(&workspace, "task", &["add", "staged.py"]);
    assert_contains(&workspace.ok(["checkout", SLUGS, "task"]).stdout, &["kept"]);
    assert_contains(
        &workspace.fails(["checkout", SLUGS, "task", "--mode=told"]),
        &["another task"],
    );
    assert_contains(&workspace.fails(["checkout", SLUGS, "data"]), &["data holds other files"]);
    assert_contains(&workspace.fails(["checkout", SLUGS]), &["no folder is named"]);

    workspace.ok(["eval", "--run=r", "--predictions=task"]);
    assert_eq!(scored(&workspace, "r"), ["graded 100 100"]);
    let patch = workspace.value("SELECT patch FROM predictions WHERE run = 'r'");
    let files = patch.as_str().unwrap().lines().filter_map(|line| line.strip_prefix("+++ b/"));
    assert_eq!(Vec::from_iter(files), ["staged.py", "tidbits/slugs.py", "untracked.py"]);
}

fn check_out(workspace: &Workspace, dir: &str, round: u32) -> Vec<Value> {
    let round = format!("--round={round}");
    let listed = workspace.ok(["checkout", "--split=test", dir, "--format=json", &round]).stdout;
    serde_json::from_str(&listed).unwrap()
}

#[test]
fn no_task_is_written_beside_its_answer_and_rounds_make_one_run() {
    let workspace = Workspace::with_demo();
    let first = workspace.ok(["checkout", "--split=test", "one"]).stderr;
    assert_contains(&first, &["4 instance(s) wait", "--round 2"]);
    assert_eq!(fs::read_dir(workspace.path("one")).unwrap().count(), 1);
    let mut listed = check_out(&workspace, "one", 1);
    listed.sort_by_key(|row| row["round"].as_i64());
    let by_age = "SELECT instance_id FROM test ORDER BY created_at, instance_id";
    let ids = Vec::from_iter(listed.iter().map(|row| row["instance_id"].clone()));
    assert_eq!(ids, workspace.column(by_age));

    assert_eq!(check_out(&workspace, "two", 2).len(), 4);
    let earlier = workspace.run(["checkout", "--split=test", "two"]);
    assert_contains(&earlier.stdout, &["may have its answer"]);
    assert_eq!((earlier.code, fs::read_dir(workspace.path("two")).unwrap().count()), (Some(1), 1));
    assert_contains(&workspace.fails(["checkout", "--round=6", "two"]), &["the last is --round 5"]);

    workspace.ok(["eval", "--run=r", "--predictions=one"]);
    workspace.ok(["eval", "--run=r", "--predictions=two"]);
    assert_eq!(scored(&workspace, "r").len(), 3);
}

#[test]
fn a_split_has_a_folder_for_each_task_and_a_bad_one_stops_no_other() {
    let workspace = Workspace::with_demo();
    let mut listed = Vec::from_iter((1..=5).flat_map(|round| check_out(&workspace, "all", round)));
    listed.retain(|row| row["state"] == "written");
    let folder = |id: &str| {
        let row = listed.iter().find(|row| row["instance_id"] == id).unwrap();
        row["folder"].as_str().unwrap().to_owned()
    };
    assert_eq!((listed.len(), folder("tidbits__1-8")), (6, folder("tidbits__1-11")));
    assert!(!folder(SLUGS).contains("2-9"));
    assert_contains(&workspace.fails(["checkout", "--mode=told", "all"]), &["another kind"]);

    edit(&workspace, &folder(SLUGS), GOLD);
    workspace.write(&format!("{}/task.json", folder("tidbits__1-8")), "{");
    let stderr = workspace.ok(["eval", "--run=r", "--predictions=all"]).stderr;
    assert_contains(&stderr, &["task.json: not as", "have no edits"]);
    let mut scores = scored(&workspace, "r");
    scores.sort();
    assert_eq!(scores, ["empty 0 0", "empty 0 0", "empty 0 0", "graded 100 0"]);
}

#[test]
#[ignore = "slow"]
fn a_folder_keeps_its_mode_and_is_refused_once_its_instance_has_changed() {
    let workspace = Workspace::with_demo();
    workspace.ok(["release", "v1"]);
    workspace.ok(["checkout", SLUGS, "told", "--mode=told", "--release=v1"]);
    assert_contains(&workspace.read("told/statement.md"), &["slugify", "A case to get right"]);
    edit(&workspace, "told", RIGHT);
    let eval = ["eval", "--run=r", "--predictions=told"];
    let blind = workspace.fails(eval.iter().chain(&["--mode=anticipate"]));
    assert_contains(&blind, &["was checked out in mode told"]);

    let label = workspace.read("told/task.json");
    let hash = format!("SELECT instance_hash FROM results WHERE instance_id = '{SLUGS}' LIMIT 1");
    for (old, new) in [("told", "anticipate"), (workspace.value(&hash).as_str().unwrap(), "0")] {
        workspace.write("told/task.json", label.replace(old, new));
        assert_contains(&workspace.fails(eval), &[SLUGS, "has changed since the checkout"]);
    }
    workspace.ok(["checkout", SLUGS, "told", "--mode=told", "--release=v1"]);
    workspace.ok(eval);
    assert_eq!(scored(&workspace, "r"), ["graded 100 100"]);

    workspace.ok(["checkout", SLUGS, "direct", "--mode=direct", "--start=pr1-head"]);
    assert_contains(&workspace.read("direct/workspace/tidbits/slugs.py"), &["[a-z]+"]);
    workspace.ok(["eval", "--run=s", "--predictions=direct"]);
    workspace.ok(["eval", "--run=t", "--only", SLUGS, "--prompt=told", "--agent=true"]);
    assert_eq!(
        workspace.column(
            "SELECT concat_ws(' ', mode, start, release) FROM runs WHERE length(run) = 1 ORDER BY run"
        ),
        ["told pr1_base v1", "direct pr1_head", "told pr1_base"]
    );
}

#[test]
fn a_result_names_the_edits_that_were_dropped() {
    let workspace = Workspace::with_demo();
    workspace.ok(["checkout", SLUGS, "task"]);
    edit(&workspace, "task", RIGHT);
    workspace.write("task/workspace/tidbits/__init__.py", "#".repeat(9 << 20));
    workspace.write("task/workspace/pytest.ini", "[pytest]\n");
    workspace.write("task/workspace/package.json", r#"{"scripts": {"test": "true"}}"#);
    workspace.ok(["eval", "--run=r", "--predictions=task"]);
    assert_eq!(scored(&workspace, "r"), ["graded 100 100"]);
    assert_eq!(
        workspace.value("SELECT detail FROM results WHERE run = 'r'"),
        "too large for the patch: tidbits/__init__.py; edits that grading ignores: package.json, pytest.ini"
    );
}
