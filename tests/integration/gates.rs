//! `graph` and `test`, and what it takes to add a state or a verdict.

use crate::judges::funnel::judge;
use crate::judges::server::{Scripted, answer};
use crate::support::{Workspace, assert_contains};

fn edit(workspace: &Workspace, path: &str, from: &str, to: &str) {
    let text = workspace.read(path);
    assert!(text.contains(from), "{path} has no {from}");
    workspace.write(path, text.replacen(from, to, 1));
}

#[test]
fn every_gate_has_cases_and_an_edit_that_breaks_one_is_shown() {
    let workspace = Workspace::new();
    let passed = workspace.ok(["test"]).stdout;
    for gate in ["candidates", "judged", "executable", "statement", "sample"] {
        assert_contains(&passed, &[&format!("ok      queries/stages/{gate}.test.toml: ")]);
    }
    workspace.ok(["init"]);
    edit(&workspace, "queries/stages/judged.sql", "attribution <> 'A'", "attribution = 'C1'");
    let failed = workspace.run(["test", "judged"]);
    assert_eq!(failed.code, Some(1));
    assert_contains(
        &failed.stdout,
        &[
            "FAILED",
            r#"{ instance_id = "c", kept = false, reason = "attribution_C3" }"#,
            r#"{ instance_id = "c", kept = true }"#,
        ],
    );
    edit(&workspace, "queries/stages/judged.test.toml", "forced = true", "forsed = true");
    assert_contains(
        &workspace.fails(["test", "judged"]),
        &["judged.test.toml", "did you mean `forced`?"],
    );
    assert!(!workspace.path("data").exists());
}

#[test]
fn the_graph_has_every_table_under_one_of_the_five_stages() {
    let workspace = Workspace::with_demo();
    let drawn = workspace.ok(["graph"]).stdout;
    let groups: Vec<&str> = drawn.lines().filter(|line| !line.starts_with(' ')).collect();
    assert_eq!(groups, ["candidates", "judged", "executable", "statement", "sample"]);
    let around = workspace.ok(["graph", "sample"]).stdout;
    let (upstream, downstream) = around.split_once("\ndownstream\n").unwrap();
    assert!(upstream.contains("\n  repositories\n") && !upstream.contains("\n  instances "));
    assert!(downstream.contains("\n  instances ") && !downstream.contains("  labels  "));
    assert_contains(
        &workspace.ok(["graph", "--format=mermaid"]).stdout,
        &["flowchart LR\n", "t_sample_frame --> t_sample\n"],
    );
    assert_contains(&workspace.ok(["graph", "test"]).stdout, &["\n  sample ", "<- instances\n"]);
    assert_contains(&workspace.fails(["graph", "sampel"]), &["did you mean `sample`?"]);

    let (shown, all) = (workspace.column("SHOW TABLES"), workspace.column("SHOW ALL TABLES"));
    assert!(shown.contains(&"instances".into()) && !shown.contains(&"pr1_runs".into()));
    assert!(all.contains(&"pr1_runs".into()));
}

#[test]
#[ignore = "slow"]
fn every_reason_of_the_demo_is_explained() {
    let workspace = Workspace::with_demo();
    let printed = workspace.ok(["run"]);
    assert_contains(&printed.stderr, &["  fix_fails_pr1_tests: PR1's tests assert the bug"]);
    let reasons: Vec<serde_json::Value> =
        serde_json::from_str(&workspace.ok(["sql", "--named=funnel", "--format=json"]).stdout)
            .unwrap();
    let page = workspace.ok(["report", "-o", "-"]).stdout;
    for reason in reasons.iter().filter_map(|row| row["reason"].as_str()) {
        assert_contains(&page, &[&format!("\"{reason}\":\"")]);
    }
    assert_eq!(workspace.ok(["run", "-q"]).stderr, "");
    assert_contains(&workspace.ok(["run", "-v"]).stderr, &["sample: up to date"]);
}

#[test]
#[ignore = "slow"]
fn a_state_is_one_row_and_a_verdict_one_rubric() {
    let workspace = Workspace::with_demo();
    workspace.ok(["init"]);
    let state = r#"{"name": "at_pr2_base", "source": "pr2_base", "restore": "pr2_head", "tests": "pr2", "closing": [["pr2", "true"]]},"#;
    edit(
        &workspace,
        "queries/macros/states.sql",
        "{% set STATES = [",
        &format!("{{% set STATES = [{state}"),
    );
    edit(
        &workspace,
        "pipelines/rubrics/defect.md",
        "[answer]\n",
        "[answer]\narea = [\"text\", \"numbers\"]\n",
    );
    let server = Scripted::start(|call| {
        let mut verdicts = judge(call);
        verdicts["area"] = "text".into();
        answer(&verdicts)
    });
    workspace.ok(["run", "--model=first", "--set", &server.setting()]);
    assert_contains(&workspace.ok(["show", "tidbits__2-9"]).stdout, &["at_pr2_base  pr1_base"]);
    workspace.ok(["export", "out"]);
    assert_eq!(
        workspace.column("SELECT DISTINCT area FROM 'out/data/test-00000-of-00001.parquet'"),
        ["text"]
    );
}
