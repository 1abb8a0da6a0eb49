//! Prediction files, modes, reuse, and what a run writes.

use std::process::Command;

use serde_json::{Value, json};

use super::{GOLD, RIGHT, SLUGS, computed, prediction, scored, slugify};
use crate::support::{Workspace, assert_contains, python_clients, succeed};

#[test]
fn the_demo_ends_with_scores_and_a_rerun_computes_nothing() {
    let workspace = Workspace::with_demo();
    let output = workspace.ok(["run"]);
    assert_contains(&output.stdout, &["demo-gold", "demo-empty", "demo-foresight", "gap"]);
    let latest = "SELECT sum(rows_computed) FROM stage_runs WHERE run_id = (SELECT max(run_id) FROM stage_runs)";
    assert_eq!(workspace.value(latest), 0);
    assert_eq!(scored(&workspace, "demo-gold"), ["graded 100 0"; 6]);
    // The empty patch counts in the mean, and earns the one regression.
    let means = "SELECT concat_ws(' ', sum(x), sum(y), sum(y_do_nothing), count(y)) FROM results WHERE run = 'demo-empty'";
    assert_eq!(workspace.value(means), "0.0 100.0 100.0 6");
    assert_eq!(workspace.value("SELECT avg(y) FROM results WHERE run = 'demo-foresight'"), 100.0);
}

#[test]
#[ignore = "slow"]
fn results_follow_the_patch_and_not_the_name_of_the_run() {
    let workspace = Workspace::with_demo();
    let eval = |run: &str, file: String| {
        workspace.write("p.json", file);
        workspace.ok(["eval", "--run", run, "--predictions", "p.json"]).stderr
    };
    let stderr = eval("a", format!("\u{feff}\r\n{}\r\n\r\n", prediction(SLUGS, &slugify(GOLD))));
    assert_contains(&stderr, &["5 prediction(s) are missing"]);
    let mut expected = ["missing 0 0"; 6];
    let at = workspace.value(&format!(
        "SELECT count(*) FROM instances WHERE in_sample AND instance_id < '{SLUGS}'"
    ));
    expected[at.as_u64().unwrap() as usize] = "graded 100 0";
    assert_eq!(scored(&workspace, "a"), expected);
    assert_eq!(computed(&workspace, "eval_states"), 2);

    eval("b", format!("{:#}", json!({SLUGS: prediction(SLUGS, &slugify(GOLD))})));
    assert_eq!(computed(&workspace, "eval_states"), 0);

    let stderr = eval("a", json!([prediction(SLUGS, &slugify(RIGHT))]).to_string());
    assert_contains(&stderr, &["run `a` had other settings (predictions_hash)"]);
    assert_eq!(scored(&workspace, "b"), expected);
    expected[at.as_u64().unwrap() as usize] = "graded 100 100";
    assert_eq!(scored(&workspace, "a"), expected);
    let tests = workspace.column(&format!(
        "SELECT concat_ws(' ', test_set, test_id, outcome) FROM result_tests \
         WHERE run = 'b' AND instance_id = '{SLUGS}' AND test_id LIKE '%slugs%' ORDER BY 1"
    ));
    assert_eq!(
        tests,
        [
            "ANTICIPATION_FAIL_TO_PASS tests.test_slugs::test_keeps_digits failed",
            "FAIL_TO_PASS tests.test_slugs::test_drops_punctuation passed",
            "PASS_TO_PASS tests.test_slugs::test_joins_words passed",
        ]
    );
    let compared = workspace.ok(["compare", "b", "a", "--format", "json"]).stdout;
    let compared: Value = serde_json::from_str(&compared).unwrap();
    assert_eq!(compared[1]["metric"], "y");
    assert!((compared[1]["difference"].as_f64().unwrap() - 100.0 / 6.0).abs() < 1e-6);
}

#[test]
fn bad_requests_are_refused_with_their_place() {
    let workspace = Workspace::with_demo();
    let (known, unknown) = (prediction(SLUGS, ""), prediction("tidbits__2-99", ""));
    workspace.write("unknown.jsonl", format!("{known}\n\n{unknown}\n"));
    workspace.write("none.jsonl", "");
    let eval = |more: &[&str]| workspace.fails(["eval", "--run", "r"].iter().chain(more));
    for (args, said) in [
        (
            &["--predictions", "unknown.jsonl"][..],
            "unknown.jsonl:3: `tidbits__2-99` is not an instance",
        ),
        (&["--predictions", "none.jsonl"], "none.jsonl: no prediction is for an instance"),
        (&["--predictions", "gold", "--split", "rpeo = 'x'"], "rpeo"),
        (&["--predictions", "gold", "--split", "repo = 'x'"], "no gradeable instance"),
        (&["--predictions", "gold", "--only", "tidbits__2-8"], "did you mean"),
        (&["--predictions", "gold", "--start", "pr1-head"], "--mode direct"),
        (&["--agent", "true", "--secret", "NOT_SET_ANYWHERE"], "no such variable"),
        (&["--agent", "true", "--prompt", "edge-case"], "edge-cases.md"),
        (&["--agent", "true", "--mount", "data/store/tables"], "holds the answers"),
    ] {
        assert_contains(&eval(args), &[said]);
    }
    assert_eq!(workspace.run(["eval", "--run", "../r", "--predictions", "gold"]).code, Some(2));
    assert_contains(&workspace.fails(["scores", "r"]), &["there is no run `r`"]);
    assert_contains(
        &Workspace::new().fails(["eval", "--run", "r", "--predictions", "gold"]),
        &["foresight run"],
    );
}

#[test]
#[ignore = "slow"]
fn direct_mode_grades_the_later_fix_from_either_start() {
    let workspace = Workspace::with_demo();
    for (start, predictions, expected) in [
        ("pr2-base", "gold", "graded 100"),
        ("pr2-base", "empty", "empty 0"),
        ("pr1-head", "gold", "graded 100"),
        ("pr1-head", "empty", "empty 0"),
    ] {
        let direct = ["--mode", "direct", "--start", start, "--predictions", predictions];
        workspace.ok(["eval", "--run", &format!("{start}-{predictions}"), "--only", SLUGS]
            .iter()
            .chain(&direct));
        assert_eq!(scored(&workspace, &format!("{start}-{predictions}")), [expected]);
    }
    let direct = "SELECT concat_ws(' ', count(gap), sum(CAST(resolved AS INT))) FROM results WHERE mode = 'direct'";
    assert_eq!(workspace.value(direct), "0 2");
    let scores = workspace.ok(["scores", "demo-gold", "--format", "csv"]).stdout;
    assert_contains(&scores, &["demo-gold,oracle_y,,100.0,"]);
}

#[test]
#[ignore = "needs large Python clients"]
fn swebench_makes_the_same_summary_of_our_reports() {
    let workspace = Workspace::with_demo();
    let predictions = [
        prediction(SLUGS, &slugify(GOLD)),
        prediction("tidbits__1-8", ""),
        prediction("tidbits__1-11", "no diff"),
    ];
    workspace.write("p.json", json!(predictions).to_string());
    workspace.ok(["eval", "--run", "r", "--predictions", "p.json"]);
    let dataset = workspace.sql("SELECT instance_id FROM instances WHERE in_sample");
    let script = "import json, sys
from swebench.harness.reporting import make_run_report
from swebench.harness.utils import get_predictions_from_file
read = get_predictions_from_file('predictions.jsonl', '', '')
make_run_report({p['instance_id']: p for p in read}, json.loads(sys.argv[1]), 'r', report_dir='theirs')";
    let mut python = Command::new(python_clients("readers").join("python"));
    succeed(python.current_dir(workspace.path("data/store/runs/r")).args([
        "-c",
        script,
        &json!(dataset).to_string(),
    ]));
    let read = |path: &str| -> Value {
        serde_json::from_str(&workspace.read(&format!("data/store/runs/r/{path}"))).unwrap()
    };
    let summary = read("org__model.r.json");
    assert_eq!(summary, read("theirs/org__model.r.json"));
    assert_eq!(
        [&summary["resolved_ids"], &summary["error_ids"]],
        [&json!([SLUGS]), &json!(["tidbits__1-11"])]
    );
    let report = read(&format!("logs/run_evaluation/r/org__model/{SLUGS}/report.json"));
    let passed = &report[SLUGS]["tests_status"]["FAIL_TO_PASS"]["success"];
    assert_eq!(*passed, json!(["tests.test_slugs::test_drops_punctuation"]));
}

#[test]
#[ignore = "slow"]
fn grading_has_the_limits_of_validation_unless_it_is_given_its_own() {
    let workspace = Workspace::new();
    workspace.ok([
        "run",
        "--only",
        SLUGS,
        "--until",
        "instances",
        "--set",
        "params.memory_mb=3000",
    ]);
    let limit = "__import__('resource').getrlimit(2)[0] >> 20";
    let patch = slugify(&format!("assert {limit} == 3000; {RIGHT}"));
    workspace.write("p.jsonl", prediction(SLUGS, &patch).to_string());
    workspace.ok(["eval", "--run", "same", "--predictions", "p.jsonl"]);
    assert_eq!(scored(&workspace, "same"), ["graded 100 100"]);
    let own = "eval_states.memory_mb=3500";
    workspace.ok(["eval", "--run", "own", "--predictions", "p.jsonl", "--set", own]);
    assert_eq!(scored(&workspace, "own"), ["graded 0 0"]);
}

#[test]
fn one_result_can_be_graded_again_and_a_run_can_be_deleted() {
    let workspace = Workspace::with_demo();
    let eval = |patch: &str, more: &[&str]| {
        workspace.write("p.jsonl", prediction(SLUGS, &slugify(patch)).to_string());
        workspace.run(["eval", "--run=r", "--predictions=p.jsonl"].iter().chain(more))
    };
    eval(GOLD, &[]);
    let expected = scored(&workspace, "r").join(",").replace("graded 100 0", "graded 100 100");
    assert_eq!(eval(RIGHT, &["--only", SLUGS]).code, Some(0));
    assert_eq!((scored(&workspace, "r").join(","), expected.matches(',').count()), (expected, 5));
    assert_contains(&eval(RIGHT, &["--only", SLUGS, "--mode=direct"]).stderr, &["other settings"]);

    workspace.ok(["store", "delete-run", "r"]);
    assert_contains(&workspace.fails(["scores", "r"]), &["there is no run `r`"]);
    assert_eq!(workspace.value("SELECT count(DISTINCT run) FROM result_tests"), 3);
    assert!(!workspace.path("data/store/runs/r").exists());
}

#[test]
fn a_byte_that_is_not_utf8_is_refused_with_its_line_and_its_escape_is_read() {
    let workspace = Workspace::with_demo();
    let patch = slugify(RIGHT) + &super::new_file("latin.txt", "cafRAW");
    let record = format!("\n{}", prediction(SLUGS, &patch));
    let (before, after) = record.split_once("RAW").unwrap();
    let eval = ["eval", "--run=r", "--only", SLUGS, "--predictions=p.jsonl"];
    workspace.write("p.jsonl", [before.as_bytes(), b"\xe9", after.as_bytes()].concat());
    assert_contains(&workspace.fails(eval), &["p.jsonl:2: not UTF-8"]);
    workspace.write("p.jsonl", format!(r"{before}\udce9{after}"));
    workspace.ok(eval);
    assert_eq!(scored(&workspace, "r"), ["graded 100 100"]);
}

#[test]
fn instances_that_are_not_known_to_be_fair_are_counted() {
    let workspace = Workspace::with_demo();
    let eval = |split| workspace.ok(["eval", "--run=r", "--predictions=gold", split]).stderr;
    let count = |which| {
        workspace.value(&format!("SELECT count(*) FROM instances WHERE gradeable AND {which}"))
    };
    let (unfair, unchecked) = (count("NOT fair"), count("fair IS NULL"));
    let said = format!("{unfair} instance(s) were found unfair and {unchecked} were not checked");
    assert_contains(&eval("--split=all"), &[&said]);
    assert!(!eval("--split=fair").contains("fairness"));
}

#[test]
#[ignore = "slow"]
fn results_that_the_sample_has_left_behind_are_counted_and_can_be_left_out() {
    let workspace = Workspace::with_demo();
    workspace.ok(["eval", "--run=r", "--predictions=gold"]);
    let on_the_split = || {
        let scores = workspace.ok(["scores", "r", "--split=test", "--format=json"]).stdout;
        serde_json::from_str::<Value>(&scores).unwrap()[0]["instances"].as_i64().unwrap()
    };
    let sampled = workspace.value("SELECT count(*) FROM test").as_i64().unwrap();
    assert_eq!((on_the_split(), workspace.ok(["scores", "r"]).stderr), (sampled, String::new()));

    let edits = format!(
        "instance_id,verdict,value,reviewer\ntidbits__1-8,decision,reject,first\n\
         {SLUGS},problem_statement,Make slugify drop the punctuation of a title,first\n"
    );
    workspace.write("edits.csv", edits);
    workspace.ok(["run", "--set=params.corrections=edits.csv"]);
    let drift = "1 are outside the test split and 1 have changed";
    assert_contains(&workspace.ok(["scores", "r"]).stderr, &[drift]);
    assert_eq!(on_the_split(), sampled - 2);

    workspace.ok(["run", "--set=sample.size=1"]);
    let eval = workspace.ok(["eval", "--run=r", "--predictions=gold", "--split=fair"]);
    assert_contains(&eval.stderr, &["are fair by their tests but not in the sample"]);
}

#[test]
#[ignore = "slow"]
fn a_cutoff_counts_a_change_from_the_day_that_it_was_opened() {
    let workspace = Workspace::with_demo();
    let path = "queries/stages/mined_instances.sql";
    let query = std::fs::read_to_string(crate::support::project_root().join(path)).unwrap();
    let early = "SELECT * REPLACE (pr1_opened_at - INTERVAL '100 years' AS pr1_opened_at)";
    workspace.write(path, format!("{early} FROM ({query}\n)"));
    workspace.ok(["run"]);
    let scores =
        workspace.ok(["scores", "demo-gold", "--format=csv", "--cutoff=1990-01-01"]).stdout;
    assert_contains(&scores, &["pr1_before,,6.0,", "pr2_before,,0.0,"]);
}
