//! A golden file for each query of queries/reports, on rows few enough to add up by hand.

use serde_json::{Value, json};

use super::{files, holding, json_lines, row};
use crate::support::{Workspace, assert_contains, project_root};

fn instances() -> Vec<Value> {
    let issue = json!({"number": 4, "comments": [{"body": "Me too"}, {"body": "And me"}]});
    vec![
        row(
            1,
            json!({
                "language": "python", "runner": "pytest", "license": "MIT", "severity": "major", "failure_mode": "silent",
                "difficulty": "easy", "pr1_difficulty": "hard", "pr1_task_type": "bug", "mining_category": "szz",
                "attainability": "proven", "gap_days": 6, "created_at": "2021-03-01", "pr2_created_at": "2021-03-07",
                "eval_ready": true, "pr1_spec_repaired": true, "security": true, "docker_image": "registry.example/a",
                "pr_comments": [{"body": "One"}, {"body": "Two"}, {"body": "Three"}], "linked_issues": [issue],
            }),
        ),
        row(
            2,
            json!({
                "language": "python", "runner": "pytest", "license": "MIT", "severity": "minor", "failure_mode": "silent",
                "difficulty": "easy", "pr1_difficulty": "easy", "pr1_task_type": "feature", "mining_category": "advisory",
                "attainability": "partial", "gap_days": 365, "created_at": "2023-06-01", "pr2_created_at": "2024-05-31",
                "eval_ready": false, "security": true, "p2p_excluded_gold_fail": ["tests.test_a::test_slow"], "pr_comments": [],
            }),
        ),
        row(
            3,
            json!({
                "repo": "synthetic/other", "language": "go", "mining_category": "advisory", "eligibility_judge": "rules",
                "gap_days": 7, "created_at": "2024-02-01", "pr2_created_at": "2024-02-08",
            }),
        ),
        row(
            4,
            json!({"gradeable": false, "exclusion_reason": "pr1_f2p_zero", "severity": "major"}),
        ),
    ]
}

/// Two attempts at one instance, a fault of the harness, and a run in direct mode.
fn results() -> Vec<Value> {
    let scored = [
        ("careful", 1, 1, Some(100.0), Some(100.0)),
        ("careful", 1, 2, Some(100.0), Some(0.0)),
        ("careful", 2, 1, Some(50.0), Some(0.0)),
        ("careful", 3, 1, Some(100.0), Some(100.0)),
        ("hasty", 1, 1, Some(100.0), Some(0.0)),
        ("hasty", 2, 1, None, None),
        ("hasty", 3, 1, Some(0.0), Some(25.0)),
        ("told", 1, 1, None, Some(100.0)),
    ];
    let result = |(run, number, attempt, x, y): (&str, usize, usize, Option<f64>, Option<f64>)| {
        let resolved = x.or(y).map(|share| share == 100.0);
        json!({
            "run": run, "start": "pr1-base", "model": "made-up", "mode": if run == "told" { "direct" } else { "anticipate" },
            "instance_id": row(number, json!({}))["instance_id"], "pr1": number.to_string(), "attempt": attempt,
            "x": x, "y": y, "gap": x.zip(y).map(|(x, y)| x - y), "y_attainable": y, "y_do_nothing": 0.0,
            "resolved": resolved, "anticipated": resolved.map(|resolved| resolved && y == Some(100.0)),
            "x_total": 2, "y_total": 4,
        })
    };
    scored.map(result).into()
}

fn store() -> Workspace {
    let workspace = holding(&instances());
    workspace.write("results.jsonl", json_lines(&results()));
    let reasons = [None, None, Some("revert"), Some("weak"), Some("weak")];
    workspace.write(
        "stage.jsonl",
        json_lines(&reasons.map(|why| json!({"kept": why.is_none(), "reason": why}))),
    );
    workspace
}

fn arguments(name: &str, parameters: &[&str]) -> Vec<String> {
    let stages = ["candidates", "judged", "executable", "statement", "sample"];
    let tables = stages.map(|stage| format!("--table={stage}=stage.jsonl"));
    let fixed = ["sql", "--format=markdown", "--table=results=results.jsonl", "--named", name];
    let parameters = parameters.iter().map(|parameter| format!("--param={parameter}"));
    fixed.map(String::from).into_iter().chain(tables).chain(parameters).collect()
}

#[test]
fn every_report_gives_its_golden_table() {
    let workspace = store();
    for file in files(&project_root().join("queries/reports")).into_keys() {
        let name = file.trim_end_matches(".sql");
        insta::assert_snapshot!(name, workspace.ok(arguments(name, &[])).stdout);
    }
}

#[test]
fn parameters_choose_the_split_the_run_and_the_strata() {
    let workspace = store();
    let levels = |parameters: &[&str]| -> Vec<String> {
        let table = workspace.ok(arguments("gap", parameters)).stdout;
        let cells = |line: &str| {
            [2, 3, 12].map(|at| line.split(" | ").nth(at).unwrap().to_owned()).join(" ")
        };
        table.lines().skip(2).map(cells).collect()
    };
    let by_cutoff = levels(&["by=cutoff", "cutoff=2024-01-01", "run=careful"]);
    assert_eq!(by_cutoff, ["both after 1 0.0", "both before 1 50.0", "only PR2 after 1 50.0"]);
    assert_eq!(levels(&["by=security", "run=hasty"]), ["true 1 100.0", "unlabelled 1 -25.0"]);
    assert_contains(&workspace.fails(arguments("gap", &["by=severty"])), &["severty"]);
    assert_contains(
        &workspace.ok(arguments("overview", &["split=verified"])).stdout,
        &["| chains | 0 |"],
    );
    assert_contains(
        &workspace.fails(arguments("overview", &["split=train"])),
        &["test, verified, exported or all"],
    );
}

#[test]
fn the_card_has_no_figure_for_what_was_never_judged() {
    let figures = |verdicts: Value| {
        let workspace = holding(&[row(1, verdicts)]);
        workspace.ok(["export", "out"]);
        workspace.read("out/README.md").split_once("## Limits").unwrap().0.to_owned()
    };
    // One verdict of the three that `eval_ready` takes, and no check of fairness.
    let unjudged = figures(json!({"pr1_code": "A", "fair": false}));
    for figure in ["eval_ready", "proven attainable", "fair by", "unfair tests", "by rules alone"] {
        assert!(!unjudged.contains(figure), "{figure} in:\n{unjudged}");
    }
    assert_contains(&unjudged, &["| repo | chains | gradeable | license |"]);

    let judged = figures(json!({
        "eval_ready": false, "attainability": "refuted", "fair": false, "unfair_reason": "older_bug",
    }));
    assert_contains(&judged, &["| eval_ready | 0 |", "| synthetic/made-up | 1 | 1 | 0 |"]);
    assert_contains(&judged, &["| proven attainable | 0 |", "| fair by their tests | 0 |"]);
}
