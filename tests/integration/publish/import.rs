use serde_json::{Value, json};

use super::{holding, json_lines, row};
use crate::support::{Repo, Workspace, assert_contains};

const SCORES: &str = "instance_id, status, x, y, gap, y_attainable, resolved, anticipated";

fn gold_scores(workspace: &Workspace, run: &str) -> Vec<Value> {
    workspace.sql(&format!("SELECT {SCORES} FROM results WHERE run = '{run}' ORDER BY instance_id"))
}

#[test]
fn an_export_comes_back_as_the_same_rows_and_scores() {
    let (origin, copy) = (Workspace::with_demo(), Workspace::new());
    origin.ok(["export", "out"]);
    copy.ok(["import", origin.path("out").to_str().unwrap()]);
    copy.ok(["eval", "--run", "gold", "--predictions", "gold"]);
    assert_eq!(gold_scores(&copy, "gold").len(), 6);
    assert_eq!(gold_scores(&copy, "gold"), gold_scores(&origin, "demo-gold"));

    copy.ok(["export", "out"]);
    let rows = "SELECT * EXCLUDE (provenance, original_provenance, imported_from) FROM 'out/data/test-00000-of-00001.parquet'";
    assert_eq!(copy.sql(rows), origin.sql(rows));
    let sources = "SELECT DISTINCT concat_ws(' ', provenance, original_provenance, imported_from) FROM instances";
    assert_eq!(copy.value(sources), "imported mined out");
}

/// With pytest's own ids, no recipe, no file lists and no commit but the base, from a clone elsewhere.
#[test]
#[ignore = "slow"]
fn a_strangers_rows_are_graded_once_their_gold_patch_passes() {
    let demo = Workspace::with_demo();
    let clone = demo.value("SELECT clone_path FROM repositories");
    let as_node_ids = |ids: &Value| {
        let node =
            |id: &Value| id.as_str().unwrap().replacen('.', "/", 1).replacen("::", ".py::", 1);
        json!(ids.as_array().unwrap().iter().map(node).collect::<Vec<_>>()).to_string()
    };
    let mut good = demo.sql(
        "SELECT instance_id, 'elsewhere/tidbits' AS repo, base_commit, problem_statement, patch, test_patch,
                anticipation_patch, anticipation_test_patch, FAIL_TO_PASS, PASS_TO_PASS, ANTICIPATION_FAIL_TO_PASS
         FROM instances WHERE instance_id = 'tidbits__2-9'",
    ).remove(0);
    let kept = "tests.test_slugs::test_joins_words";
    good["PASS_TO_PASS"] = json!([kept, "tests.test_gone::test_gone"]);
    for set in ["FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"] {
        good[set] = as_node_ids(&good[set]).into();
    }
    let spoilt = |id: &str, column: &str, value: &str| {
        let mut row = good.clone();
        (row["instance_id"], row[column]) = (id.into(), value.into());
        row
    };
    let rows = [
        spoilt("a-wrong-x", "FAIL_TO_PASS", r#"["tests/test_a.py::test_x"]"#),
        spoilt("b-wrong-y", "ANTICIPATION_FAIL_TO_PASS", r#"["tests/test_a.py::test_y"]"#),
        spoilt("c-wrong-commit", "base_commit", "0123456789"),
        spoilt("d-no-clone", "repo", "elsewhere/gone"),
        good.clone(),
    ];
    let workspace = Workspace::new();
    workspace.write("rows.jsonl", json_lines(&rows));
    let here = format!("elsewhere/tidbits={}", clone.as_str().unwrap());
    let gone = format!("elsewhere/gone={}", workspace.path("gone").display());
    workspace.ok(["import", "rows.jsonl", "--repo", &here, "--repo", &gone]);
    workspace.run(["eval", "--run", "gold", "--predictions", "gold"]);

    let faults = workspace.column(
        "SELECT regexp_replace(not_ready, ': /.*', '') FROM instances ORDER BY instance_id",
    );
    let expected = json!([
        "gold_fails: pr1: tests.test_a::test_x does not pass",
        "gold_fails: pr2: tests.test_a::test_y does not pass",
        "commit_missing: pr1_base_sha",
        "no_clone",
        null,
    ]);
    assert_eq!(json!(faults), expected);
    let scores = workspace.column("SELECT gap FROM results ORDER BY instance_id");
    assert_eq!(json!(scores), json!([null, null, null, null, 100.0]));
    let found = "SELECT pr1_head_sha, pr2_base_sha, pr2_head_sha, runner, pr1_test_files, anticipation_test_files,
        FAIL_TO_PASS, PASS_TO_PASS, ANTICIPATION_FAIL_TO_PASS FROM instances WHERE instance_id = 'tidbits__2-9'";
    let mut expected = demo.sql(found);
    (expected[0]["pr1_test_files"], expected[0]["PASS_TO_PASS"]) =
        (json!(["tests/test_slugs.py"]), json!([kept]));
    assert_eq!(workspace.sql(found), expected);
    let dropped = "SELECT p2p_excluded_gold_fail FROM instances WHERE not_ready IS NULL";
    assert_eq!(workspace.value(dropped), json!(["tests.test_gone::test_gone"]));
}

#[test]
fn values_are_read_however_they_were_written() {
    let typed = json!({
        "gap_days": 12, "clarity_score": 1, "eval_ready": true, "created_at": "2024-03-01T12:00:00Z",
        "pr_comments": [{"role": "fixer", "number": 7, "body": "naïve"}], "reviewer": "nobody",
    });
    let as_text = json!({
        "gap_days": "12.4", "clarity_score": "1.0", "eval_ready": "True", "created_at": 1_709_294_400_000_i64,
        "FAIL_TO_PASS": "[\"tests/test_a.py::test_new\"]", "PASS_TO_PASS": "['tests.test_a::test_old']", "severity": "",
        "pr_comments": "[{\"role\": \"fixer\", \"number\": \"7\", \"body\": \"naïve\"}]", "reviewer": "nobody",
    });
    let rows = "SELECT * EXCLUDE (imported_from) FROM instances";
    let workspace = holding(&[row(1, typed.clone())]);
    let expected = workspace.sql(rows);
    let some =
        "SELECT concat_ws(' ', gap_days, eval_ready, pr_comments[1]['body'], extra) FROM instances";
    assert_eq!(workspace.value(some), r#"12 true naïve {"reviewer":"nobody"}"#);

    let windows = format!("\u{feff}{}\r\n\r\n", row(1, as_text));
    workspace.write(
        "utf16.jsonl",
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    workspace.write("list.json", serde_json::to_string_pretty(&[row(1, typed)]).unwrap());
    let lists = workspace
        .command()
        .args(["sql", "--format", "parquet", "SELECT * FROM 'rows.jsonl'"])
        .output();
    workspace.write("folder/data/part-0.parquet", lists.unwrap().stdout);
    for source in ["utf16.jsonl", "list.json", "folder"] {
        workspace.ok(["import", source, "--replace"]);
        assert_eq!(workspace.sql(rows), expected, "{source}");
    }
}

#[test]
fn a_row_of_both_splits_is_one_instance() {
    let workspace = Workspace::new();
    let v1 = [row(1, json!({"severity": "minor", "run_helper": "run.sh"})), row(2, json!({}))];
    let lapsed =
        json!({"gradeable": false, "exclusion_reason": "pr1_f2p_zero", "FAIL_TO_PASS": "[]"});
    workspace.write("set/test.jsonl", json_lines(&v1));
    workspace.write(
        "set/verified.jsonl",
        json_lines(&[
            row(1, json!({"severity": "major", "problem_statement": "Repaired"})),
            row(3, lapsed),
        ]),
    );
    assert_contains(&workspace.ok(["import", "set"]).stderr, &["--split test:\n  made-up__1-91\n"]);
    let rows = "SELECT concat_ws(' ', array_to_string(splits, '+'), in_sample, severity, run_helper, exclusion_reason)
        FROM instances ORDER BY instance_id";
    let expected = ["test+verified true major run.sh", "test true", "verified false pr1_f2p_zero"];
    assert_eq!(workspace.column(rows), expected);
    assert_eq!(workspace.value("SELECT count(*) FROM verified"), 2);
    workspace.ok(["import", "set", "--split", "test", "--replace"]);
    assert_eq!(workspace.column(rows), ["test true minor run.sh", "test true"]);
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    let workspace = holding(&[row(1, json!({}))]);
    let rows = [
        row(2, json!({})),
        row(2, json!({})),
        row(3, json!({"gap_days": "soon"})),
        row(4, json!({"base_commit": null})),
        json!(5),
    ];
    workspace.write("bad.jsonl", json_lines(&rows));
    workspace.write("cut.jsonl", "{\"instance_id\": \"a");
    workspace.write("cut.parquet", "PAR1");
    workspace.write("empty.jsonl", "");
    workspace.write("pointer.parquet", "version https://git-lfs.github.com/spec/v1\n");
    workspace.write("folder/notes.txt", "");
    let bad_rows = [
        "bad.jsonl:2: duplicate instance_id `made-up__2-92`, also at bad.jsonl:1",
        "bad.jsonl:3: `gap_days` must be a whole number, not \"soon\"",
        "bad.jsonl:4: `base_commit` is missing",
        "bad.jsonl:5: not an object",
    ];
    assert_contains(&workspace.fails(["import", "bad.jsonl"]), &bad_rows);
    for (source, complaint) in [
        ("cut.jsonl", "cut.jsonl:1: not JSON"),
        ("cut.parquet", "cut.parquet: not a readable Parquet file"),
        ("empty.jsonl", "no rows"),
        ("pointer.parquet", "git lfs pull"),
        ("folder", "no Parquet or JSON Lines file"),
        ("absent.jsonl", "no such file"),
    ] {
        assert_contains(&workspace.fails(["import", source]), &[complaint]);
    }
    let other = Repo::init(workspace.path("other")).named("synthetic/made-ip");
    assert_contains(
        &workspace.fails(["import", "rows.jsonl", "--repo", &other]),
        &["`synthetic/made-up`?"],
    );
    assert_eq!(workspace.value("SELECT count(*) FROM instances"), 1);

    assert_contains(&workspace.ok(["import", "bad.jsonl", "--skip-bad-rows"]).stderr, &bad_rows);
    assert_eq!(workspace.value("SELECT count(*) FROM instances"), 2);
}

#[test]
#[ignore = "slow"]
fn imported_rows_outlive_a_run() {
    let workspace = Workspace::with_demo();
    workspace.write("rows.jsonl", json_lines(&[row(1, json!({}))]));
    workspace.ok(["import", "rows.jsonl"]);
    let before = workspace.sql("SELECT * FROM instances");
    workspace.ok(["run"]);
    assert_eq!(workspace.sql("SELECT * FROM instances"), before);
    assert_eq!(before.iter().filter(|row| row["provenance"] == "imported").count(), 1);
}

/// Its pull request never landed as such, and its log gave tests by their bare names.
#[test]
fn a_plain_swe_bench_row_is_graded_for_x_alone() {
    let demo = Workspace::with_demo();
    let mut plain = demo.sql(
        "SELECT instance_id, 'elsewhere/tidbits' AS repo, base_commit, problem_statement, test_patch, FAIL_TO_PASS
         FROM instances WHERE instance_id = 'tidbits__2-9'",
    ).remove(0);
    plain["patch"] = crate::eval::slugify(crate::eval::GOLD).into();
    plain["PASS_TO_PASS"] = r#"["test_joins_words"]"#.into();
    let workspace = Workspace::new();
    workspace.write("rows.jsonl", plain.to_string());
    let clone = demo.value("SELECT clone_path FROM repositories");
    let repo = format!("--repo=elsewhere/tidbits={}", clone.as_str().unwrap());
    assert_contains(&workspace.ok(["import", "rows.jsonl", &repo]).stderr, &["graded for X"]);
    for (run, expected) in [("gold", "graded 100 true"), ("empty", "empty 0 false")] {
        workspace.ok(["eval", "--run", run, "--predictions", run]);
        let scores = "concat_ws(' ', status, CAST(x AS INT), y, gap, resolved, anticipated)";
        assert_eq!(
            workspace.value(&format!("SELECT {scores} FROM results WHERE run = '{run}'")),
            expected
        );
    }
    assert_eq!(
        workspace.value("SELECT PASS_TO_PASS FROM instances"),
        json!(["tests.test_slugs::test_joins_words"])
    );
}
