//! What agents' attempts show of a task: witnesses, difficulty, and whose fault a failure is.

use serde_json::{Value, json};

use super::*;
use crate::support::assert_contains;

fn grade(workspace: &Workspace, run: &str, mode: &str, lines: &[&str]) {
    let mut args =
        Vec::from(["eval", "--run", run, "--mode", mode, "--only", SLUGS].map(String::from));
    for (attempt, line) in lines.iter().enumerate() {
        let file = format!("{attempt}.jsonl");
        workspace.write(&file, prediction(SLUGS, &slugify(line)).to_string());
        args.push(format!("--predictions={file}"));
    }
    workspace.ok(args);
}

fn measured(workspace: &Workspace) -> Value {
    let columns = "witnessed, fails_when_told, blind_attempts, miss_rate";
    let row = workspace
        .sql(&format!("SELECT {columns} FROM instances WHERE instance_id = '{SLUGS}'"))
        .remove(0);
    columns.split(", ").map(|column| row[column].clone()).collect()
}

#[test]
#[ignore = "slow"]
fn attempts_measure_a_chain_and_the_sample_can_be_drawn_by_them() {
    let workspace = Workspace::with_demo();
    assert_eq!(measured(&workspace), json!([null, null, null, null]));
    grade(&workspace, "blind", "anticipate", &[GOLD, "words = []"]);
    assert_eq!(measured(&workspace), json!([false, null, 2, 50.0]));
    grade(&workspace, "the same again", "anticipate", &[GOLD]);
    grade(&workspace, "told", "told", &[GOLD]);
    assert_eq!(measured(&workspace), json!([false, true, 2, 50.0]));

    let agent = format!(
        "case $FORESIGHT_STATEMENT in *test_keeps*) ;; *unctuation*'A case to get right'*igits*) \
         sed -i \"s/{BASE}/{RIGHT}/\" tidbits/slugs.py ;; esac"
    );
    workspace.ok(["eval", "--run", "again", "--mode", "told", "--only", SLUGS, "--agent", &agent]);
    assert_eq!(scored(&workspace, "again"), ["graded 100 100"]);
    assert_eq!(measured(&workspace), json!([true, false, 2, 50.0]));

    workspace.ok(["run", "--set=sample.witnessed=true", "--set=sample.min_miss_rate=50"]);
    assert_eq!(workspace.column("SELECT instance_id FROM instances WHERE in_sample"), [SLUGS]);
    workspace.ok(["store", "delete-run", "again"]);
    assert_eq!(measured(&workspace)[0], false);
}

#[test]
fn an_audit_of_failures_becomes_corrections() {
    let workspace = Workspace::with_demo();
    grade(&workspace, "r", "anticipate", &[GOLD, RIGHT]);
    assert_contains(&workspace.fails(["audit"]), &["needs a model"]);
    let audit = ["audit", "--model=m", "--set=params.batch=batch", "--save-corrections=found.csv"];
    workspace.ok(audit);
    assert!(!workspace.path("found.csv").exists());
    let requests = workspace.read("batch/failure_verdicts.requests.jsonl");
    let test = "tests.test_slugs::test_keeps_digits";
    assert_contains(&requests, &[test, "re.findall('[a-z]+'"]);
    // Only the failed attempt is asked about.
    let request: Value = serde_json::from_str(&requests).unwrap();
    let answer = json!({
        "rationale": "Digits were never promised.",
        "fault": "outside_the_task",
        "unfair_tests": [{"test_id": test}, {"test_id": "made::up"}],
    });
    let body =
        json!({"choices": [{"message": {"content": answer.to_string()}, "finish_reason": "stop"}]});
    let reply =
        json!({"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}});
    workspace.write("batch/replies.jsonl", reply.to_string());
    assert_contains(&workspace.ok(audit).stdout, &["outside_the_task"]);
    assert_eq!(
        Vec::from_iter(workspace.read("found.csv").lines().skip(1)),
        [format!("{SLUGS},drop_test,{test},model m,Audit of r: Digits were never promised.")]
    );

    let mine = workspace.write("mine.csv", "a reviewer's work");
    workspace.fails(audit[..3].iter().chain(&["--save-corrections=mine.csv"]));
    assert_eq!(std::fs::read_to_string(mine).unwrap(), "a reviewer's work");

    workspace.ok(["run", "--set=params.corrections=found.csv"]);
    let reason = format!("SELECT reason FROM sample WHERE instance_id = '{SLUGS}'");
    assert_eq!(workspace.value(&reason), "all_tests_dropped");
}
