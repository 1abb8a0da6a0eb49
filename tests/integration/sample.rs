//! The sampling query, on a frame with known answers.

use serde_json::Value;

use crate::support::{Workspace, assert_contains};

/// 60 chains of `a` and 30 of `b`, five to a PR1. Of each ten, six are proven and one is refuted.
const PIPELINE: &str = r#"
include = ["pipelines/parts/sample.toml"]
[stage.sample_frame]
sql = """
SELECT concat('c', value) AS instance_id, CASE WHEN value < 60 THEN 'a' ELSE 'b' END AS repo,
    concat('p', value / 5) AS pr1_head_sha, value % 2 = 0 AS "is even", CAST(NULL AS VARCHAR) AS gate,
    CASE WHEN value % 10 < 6 THEN 'proven' WHEN value % 10 < 9 THEN 'unknown' ELSE 'refuted' END AS attainability
FROM range(90)
"""
[stage.sample]
max_per_pr1 = 0
attainability = ["proven", "partial", "unknown"]
"#;

fn drawn(sets: &[&str], query: &str) -> Vec<Value> {
    let workspace = Workspace::new();
    workspace.write("pipelines/default.toml", PIPELINE);
    let sets: Vec<String> = sets.iter().map(|set| format!("--set=sample.{set}")).collect();
    workspace.ok(["run"].into_iter().chain(sets.iter().map(String::as_str)));
    workspace.column(&query.replace(
        "chosen",
        "(SELECT * FROM sample JOIN sample_frame USING (instance_id) WHERE kept)",
    ))
}

const BY_STRATUM: &str =
    "SELECT concat(stratum, ' ', count(*)) FROM chosen GROUP BY stratum ORDER BY stratum";

#[test]
fn proven_chains_come_first_and_refuted_ones_never() {
    let query = "SELECT concat(attainability, ' ', count(*)) FROM chosen GROUP BY attainability ORDER BY attainability";
    assert_eq!(drawn(&[], query), ["proven 54", "unknown 27"]);
    assert_eq!(drawn(&["size=60"], query), ["proven 54", "unknown 6"]);
}

#[test]
fn strata_get_their_share() {
    assert_eq!(drawn(&["size=12"], BY_STRATUM), ["a 8", "b 4"]);
    assert_eq!(drawn(&["size=12", "allocation=equal"], BY_STRATUM), ["a 6", "b 6"]);
    let expected = ["a / false 4", "a / true 4", "b / false 2", "b / true 2"];
    assert_eq!(drawn(&["size=12", "strata=repo,is even"], BY_STRATUM), expected);
    assert_eq!(drawn(&["size=12", "strata=[]"], BY_STRATUM), ["all 12"]);
}

#[test]
fn caps_are_filled_and_not_passed() {
    assert_eq!(drawn(&["max_per_pr1=2", "max_per_repo=20"], BY_STRATUM), ["a 20", "b 12"]);
}

#[test]
fn the_seed_decides_the_draw() {
    let draw = |seed| drawn(&["size=10", seed], "SELECT instance_id FROM chosen ORDER BY 1");
    assert_eq!(draw("seed=1"), draw("seed=1"));
    assert_ne!(draw("seed=1"), draw("seed=2"));
}

#[test]
fn unknown_settings_are_refused() {
    let workspace = Workspace::new();
    workspace.write("pipelines/default.toml", PIPELINE);
    for (set, part) in [
        ("allocation=even", "proportional or equal"),
        ("strata=rep", "`repo`"),
        ("size=-1", "negative"),
    ] {
        assert_contains(&workspace.fails(["run", "--set", &format!("sample.{set}")]), &[part]);
    }
}
