use serde_json::{Value, json};

use super::{answer, client, files, holding, json_lines, row};
use crate::support::{Workspace, assert_contains};

/// Every field that the benchmark's dataset card names.
const CARD: &str = "instance_id repo base_commit environment_setup_commit problem_statement \
    problem_statement_raw patch test_patch FAIL_TO_PASS PASS_TO_PASS anticipation_patch anticipation_test_patch \
    ANTICIPATION_FAIL_TO_PASS pr2_problem_statement pr2_problem_statement_raw pr2_spec_repaired pr2_spec_code \
    pr1_test_files anticipation_test_files docker_image repo_path runner install_cmd test_cmd run_helper \
    created_at pr2_created_at gap_days eval_ready fully_gradeable pr1_code pr1_code_original pr1_spec_repaired \
    severity failure_mode trigger_path mechanism difficulty pr1_difficulty pr1_task_type mining_category \
    mining_evidence quality clarity_score impact reach security provenance pr_comments linked_issues \
    PR2_FAIL_TO_PASS PR2_PASS_TO_PASS gradeable excluded exclusion_reason p2p_excluded_gold_fail image_tier \
    env_image_pr1 env_image_pr2 pr1_base_sha pr1_head_sha pr2_base_sha earlier_pr later_pr";

/// The rows of an export's default split.
fn exported(workspace: &Workspace, columns: &str) -> Vec<Value> {
    workspace.sql(&format!("SELECT {columns} FROM 'out/data/test-00000-of-00001.parquet'"))
}

#[test]
#[ignore = "needs large Python clients"]
fn the_real_clients_read_both_configs() {
    let workspace = Workspace::with_demo();
    let sample = workspace.sql("SELECT * FROM instances WHERE in_sample ORDER BY instance_id");
    workspace.write("verified.jsonl", json_lines(&[row(1, json!({}))]));
    workspace.ok(["import", "verified.jsonl"]);
    workspace.ok(["export", "out"]);
    assert_contains(
        &workspace.read("out/README.md"),
        &["**Synthetic.**", "| chains | 6 |", "| chains | 1 |"],
    );

    let seen = answer(client(&workspace, "read_export.py").arg("out"));
    let (test, verified) =
        (seen["splits"]["test"].as_array().unwrap(), &seen["splits"]["verified"]);
    assert_eq!((test.len(), verified.as_array().unwrap().len()), (6, 1));
    for column in CARD.split_whitespace() {
        assert!(test[0].get(column).is_some() && verified[0].get(column).is_some(), "{column}");
    }
    for (loaded, stored) in test.iter().zip(&sample) {
        for column in
            ["instance_id", "patch", "created_at", "gap_days", "pr1_environment", "synthetic"]
        {
            assert_eq!(loaded[column], stored[column], "{column}");
        }
        let decoded: Value =
            serde_json::from_str(loaded["ANTICIPATION_FAIL_TO_PASS"].as_str().unwrap()).unwrap();
        assert_eq!(decoded, stored["ANTICIPATION_FAIL_TO_PASS"]);
        assert_eq!(
            seen["swebench"][stored["instance_id"].as_str().unwrap()],
            stored["FAIL_TO_PASS"]
        );
        assert_eq!((&loaded["docker_image"], loaded.get("clone_path")), (&Value::Null, None));
    }
    let ids = sample.iter().map(|row| row["instance_id"].clone());
    let verified_id = &verified[0]["instance_id"];
    let ids: Vec<Value> = ids.filter(|id| id != verified_id).chain([verified_id.clone()]).collect();
    assert_eq!((&seen["mini"], &seen["swebench_verified"]), (&json!(ids), &json!([verified_id])));
    let tests: usize = sample.iter().map(|row| row["FAIL_TO_PASS"].as_array().unwrap().len()).sum();
    assert_eq!((&seen["duckdb"], &seen["license"]), (&json!(tests), &json!("mit")));
}

#[test]
fn the_same_rows_give_the_same_bytes() {
    let (one, other) = (Workspace::with_demo(), Workspace::with_demo());
    one.ok(["export", "first"]);
    one.ok(["export", "again"]);
    other.ok(["export", "first"]);
    let first = files(&one.path("first"));
    assert_eq!(first.keys().collect::<Vec<_>>(), ["README.md", "data/test-00000-of-00001.parquet"]);
    assert!(first == files(&one.path("again")) && first == files(&other.path("first")));
    // Recording the export leaves nothing stale.
    assert_eq!(one.ok(["sql", "SELECT count(*) FROM instances"]).stderr, "");
}

#[test]
#[ignore = "slow"]
fn a_row_that_stops_being_gradeable_stays_with_its_reason() {
    let workspace = Workspace::with_demo();
    workspace.ok(["export", "out"]);
    let gate = std::fs::read_to_string(
        crate::support::project_root().join("queries/stages/executable.sql"),
    )
    .unwrap();
    // 7-19 is gradeable too, but was never sampled, so never exported.
    let stricter = "WHEN j.instance_id IN ('tidbits__2-9', 'tidbits__7-19') THEN 'too_easy' WHEN failure IS NOT NULL";
    workspace
        .write("queries/stages/executable.sql", gate.replace("WHEN failure IS NOT NULL", stricter));

    workspace.ok(["run", "--until", "executable"]);
    assert_contains(&workspace.fails(["export", "out"]), &["is older than `executable`"]);
    workspace.ok(["run"]);
    workspace.ok(["export", "out"]);
    let rows = exported(
        &workspace,
        "instance_id, gradeable, excluded, exclusion_reason, patch <> '' AS has_patch",
    );
    let excluded: Vec<&Value> = rows.iter().filter(|row| row["excluded"] == true).collect();
    let expected = json!({
        "instance_id": "tidbits__2-9", "gradeable": false, "excluded": true, "exclusion_reason": "too_easy", "has_patch": true,
    });
    assert_eq!((rows.len(), excluded), (6, vec![&expected]));
    assert_contains(&workspace.read("out/README.md"), &["| gradeable | 5 |", "| too_easy | 1 |"]);
    assert_eq!(workspace.value("SELECT count(*) FROM instances WHERE in_sample"), 5);
}

#[test]
#[ignore = "slow"]
fn a_chain_of_an_earlier_split_is_reused_with_its_published_statement() {
    let workspace = Workspace::with_demo();
    let mut earlier = workspace.sql(
        "SELECT instance_id, repo, base_commit FROM instances WHERE instance_id = 'tidbits__2-9'",
    );
    earlier[0]["problem_statement"] = "As published".into();
    earlier[0]["docker_image"] = "registry.example/tidbits:v1".into();
    earlier[0]["severity"] = "major".into();
    earlier[0]["quality"] = "weak".into();
    earlier[0]["pr_comments"] = json!([{"body": "Kept"}]);
    earlier.push(row(1, json!({"instance_id": "tidbits__1-8"})));
    workspace.write("v1.jsonl", json_lines(&earlier));
    assert_contains(
        &workspace.ok(["import", "v1.jsonl"]).stderr,
        &["their own:\n  tidbits__1-8\n"],
    );
    assert_contains(
        &workspace.fails(["export", "out"]),
        &["tidbits__1-8: duplicate_id: the row imported"],
    );

    workspace.ok(["export", "out", "--where", "instance_id <> 'tidbits__1-8'"]);
    let rows = exported(
        &workspace,
        "provenance, imported_from, problem_statement, image, gradeable, severity, quality, \
         eligibility_judge, pr_comments LIKE '%Kept%' AS has_comment",
    );
    let reused: Vec<&Value> = rows.iter().filter(|row| row["provenance"] != "mined").collect();
    let expected = json!({
        "provenance": "reused:test", "imported_from": "v1.jsonl", "problem_statement": "As published",
        "image": "registry.example/tidbits:v1", "gradeable": true, "severity": "major", "quality": "weak",
        "eligibility_judge": null, "has_comment": true,
    });
    assert_eq!((rows.len(), reused), (5, vec![&expected]));
}

#[test]
fn audits_block_empty_sets_and_leaks() {
    let later_task = "Splitting an empty string must give an empty list, not an error";
    let workspace = holding(&[
        row(1, json!({"gradeable": true, "FAIL_TO_PASS": []})),
        row(2, json!({"later_pr": 92, "problem_statement": "See #92."})),
        row(3, json!({"problem_statement": "Also make test_empty_input pass."})),
        row(4, json!({"pr2_head_sha": "abcdef0123", "problem_statement": "Mind abcdef0."})),
        row(
            5,
            json!({"pr2_problem_statement": later_task, "problem_statement": format!("Add split. {later_task}")}),
        ),
        row(6, json!({"fairness": "leaks_future_fix"})),
        row(7, json!({"problem_statement": " "})),
        row(8, json!({"later_pr": 98, "problem_statement": "Support #987, and 98 columns."})),
        row(
            9,
            json!({"problem_statement": "Fix test_empty_input.", "test_patch": "+def test_empty_input():"}),
        ),
    ]);
    let error = workspace.fails(["export", "out"]);
    assert_contains(
        &error,
        &[
            "1-91: empty_reward_set: FAIL_TO_PASS is empty",
            "2-92: leak: problem_statement names PR2, #92",
            "3-93: leak: problem_statement names the held-out test test_empty_input",
            "4-94: leak: problem_statement names PR2's commit",
            "5-95: leak: problem_statement holds PR2's statement",
            "6-96: leak: the fairness verdict is leaks_future_fix",
            "7-97: no_statement",
        ],
    );
    assert!(!workspace.path("out").exists());
    workspace.ok(["export", "out", "--where", "instance_id >= 'made-up__8'"]);
    assert_eq!(exported(&workspace, "instance_id").len(), 2);
    assert_contains(&workspace.read("out/README.md"), &["| chains | 2 |"]);
}

#[test]
fn audits_block_duplicates_and_patches_that_do_not_apply() {
    let workspace = Workspace::with_demo();
    let damage = "WITH rows AS (SELECT *, ['test'] AS splits FROM mined_instances)
        SELECT * FROM rows WHERE instance_id = 'tidbits__1-8'
        UNION ALL SELECT * FROM rows WHERE instance_id = 'tidbits__1-8'
        UNION ALL SELECT * REPLACE (replace(anticipation_patch, concat(chr(10), ' '), concat(chr(10), ' x')) AS anticipation_patch)
        FROM rows WHERE instance_id = 'tidbits__2-9'";
    workspace.write("damage.sql", damage);
    workspace.ok(["run", "--until", "instances", "--set", "instances.sql=damage.sql"]);
    assert_contains(
        &workspace.fails(["export", "out"]),
        &["tidbits__1-8: duplicate_id: 2 rows", "tidbits__2-9: patch_does_not_apply: PR2: "],
    );
}

#[test]
fn a_stage_with_rows_pending_blocks_it() {
    let workspace = Workspace::with_demo();
    let manifests = files(&workspace.path("data/store/snapshots"));
    let (name, manifest) = manifests.last_key_value().unwrap();
    let mut manifest: Value = serde_json::from_slice(manifest).unwrap();
    manifest["tables"]["pr1_runs"]["pending"] = 2.into();
    workspace.write(&format!("data/store/snapshots/{name}"), manifest.to_string());
    assert_contains(&workspace.fails(["export", "out"]), &["`pr1_runs` has 2 row(s) pending"]);
}

#[test]
fn it_replaces_its_own_files_and_no_others() {
    let workspace = holding(&[row(1, json!({}))]);
    workspace.write("notes/README.md", "Mine");
    assert_contains(&workspace.fails(["export", "notes"]), &["not written by an export"]);
    assert_eq!(files(&workspace.path("notes")).len(), 1);

    workspace.ok(["export", "out"]);
    for stray in
        ["verified/verified-00000-of-00001.parquet", "data/own.csv", "data/test-extra.parquet"]
    {
        workspace.write(&format!("out/{stray}"), "old");
    }
    workspace.ok(["export", "out"]);
    let left: Vec<String> = files(&workspace.path("out")).into_keys().collect();
    assert_eq!(
        left,
        [
            "README.md",
            "data/own.csv",
            "data/test-00000-of-00001.parquet",
            "data/test-extra.parquet"
        ]
    );
    assert_contains(
        &workspace.fails(["export", "out", "--where", "false"]),
        &["nothing to export"],
    );
    assert_contains(&Workspace::new().fails(["export", "out"]), &["no run has finished"]);
}
