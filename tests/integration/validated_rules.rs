//! The rules that judge a chain again once its tests have run, on chains with known answers.

use serde_json::json;

use crate::support::Workspace;

/// The columns of the tables that the query reads, for a proven chain that the rules found clean.
const CLEAN: [(&str, &str); 21] = [
    ("repo", "'o/a'"),
    ("kept", "true"),
    ("forced", "false"),
    ("gap_days", "10"),
    ("reference", "CAST(NULL AS VARCHAR)"),
    ("pr2_intent", "'fix'"),
    ("closes", "arrow_cast(make_array(), 'List(Int64)')"),
    ("eligibility", "'clean'"),
    ("attribution", "CAST(NULL AS VARCHAR)"),
    ("eligibility_judge", "'rules'"),
    ("attribution_judge", "'rules'"),
    ("attainability", "'proven'"),
    ("same_failure", "true"),
    ("held_out_collected", "true"),
    ("ANTICIPATION_FAIL_TO_PASS", "['a', 'b']"),
    ("regression_tests", "arrow_cast(make_array(), 'List(Utf8)')"),
    ("pr1_test_files", "['test_x.py']"),
    ("anticipation_test_files", "['test_x.py', 'test_y.py']"),
    // How `a` fails before PR1. After it, and `b` on both sides, they fail as they do before PR2.
    ("a_before_pr1", "'assert 1 == 2'"),
    // How the held-out tests fail before PR2. With no message, the test was not collected.
    ("a", "'assert 1 == 2'"),
    ("b", "'assert 1 == 2'"),
];

const NO_NAME: &str = "'ImportError: cannot import name x'";
const SILENT: (&str, &str) = ("eligibility", "NULL");
const UNPROVEN: (&str, &str) = ("attainability", "'unknown'");
const REGRESSION: (&str, &str) = ("regression_tests", "['a']");
const APART: (&str, &str) = ("pr1_test_files", "['test_z.py']");

/// How a chain differs from [`CLEAN`], and its eligibility, attribution and reason.
type Case = (&'static [(&'static str, &'static str)], &'static str);

const CASES: [Case; 24] = [
    (&[], "clean - -"),
    (&[SILENT], "weak - weak"),
    (&[SILENT, ("closes", "[7]")], "- - -"),
    (&[SILENT, ("reference", "'followup'")], "- - -"),
    (&[SILENT, ("forced", "true")], "weak - -"),
    (&[SILENT, ("eligibility_judge", "'a-model'")], "weak - -"),
    (&[SILENT, REGRESSION, ("a", NO_NAME), ("b", NO_NAME)], "clean A -"),
    (&[("eligibility", "'revert'"), REGRESSION], "revert A revert"),
    (&[("a", NO_NAME), ("b", "NULL")], "new_feature - new_feature"),
    (&[("a", NO_NAME)], "clean - -"),
    (&[("attainability", "'refuted'")], "clean C3 -"),
    (&[("same_failure", "false"), ("gap_days", "366")], "clean - -"),
    (&[UNPROVEN, ("held_out_collected", "false")], "clean C3 attribution_C3"),
    (&[UNPROVEN, ("same_failure", "false")], "clean C3 attribution_C3"),
    (&[UNPROVEN, ("same_failure", "false"), ("attribution_judge", "'a-model'")], "clean C3 -"),
    (&[UNPROVEN, ("gap_days", "365")], "clean - -"),
    (&[UNPROVEN, ("gap_days", "366")], "clean C3 attribution_C3"),
    (&[UNPROVEN, ("gap_days", "366"), ("attribution", "'A'")], "clean A -"),
    (&[APART], "clean C1 attribution_C1"),
    (&[APART, ("a_before_pr1", "'assert 0 == 2'")], "clean - -"),
    (&[APART, ("b", "''")], "clean - -"),
    (&[APART, ("reference", "'mention'")], "clean - -"),
    (&[APART, ("attribution_judge", "'a-model'")], "clean C1 -"),
    (&[("kept", "false")], ""),
];

const PIPELINE: &str = r#"
include = ["pipelines/parts/rules.toml"]
[stage]
chains.sql = "queries/chains.sql"
candidates.sql = "SELECT *, instance_id AS pr2_head_sha FROM chains"
changes.sql = "SELECT repo, instance_id AS head_sha, closes FROM chains"
rule_verdicts.sql = "SELECT * FROM chains"
judged.sql = "SELECT * FROM chains"
executable.sql = "SELECT * FROM chains"
test_outcomes.sql = """
SELECT *, 1 AS attempt, 'failed' AS outcome
FROM (
  SELECT instance_id, state, test_id,
    CASE WHEN test_id = 'b' THEN b WHEN state = 'before_pr1' THEN a_before_pr1 ELSE a END AS message
  FROM chains, (VALUES ('a'), ('b')) AS t (test_id), (VALUES ('before_pr1'), ('held_out'), ('pr2_base')) AS s (state)
)
WHERE message IS NOT NULL"""
"#;

#[test]
fn each_finding_gives_its_verdict_and_reason() {
    let select = |(id, (changed, _)): (usize, &Case)| {
        let columns = CLEAN.map(|(name, usual)| {
            let value = changed.iter().find(|(known, _)| *known == name);
            format!("{} AS {name}", value.map_or(usual, |(_, value)| *value))
        });
        format!("SELECT '{id:02}' AS instance_id, {}", columns.join(", "))
    };
    let chains: Vec<String> = CASES.iter().enumerate().map(select).collect();
    let workspace = Workspace::new();
    workspace.write("queries/chains.sql", chains.join("\nUNION ALL "));
    workspace.write("pipelines/default.toml", PIPELINE);
    workspace.ok(["run"]);
    let verdicts = workspace.column(
        "SELECT concat_ws(' ', instance_id, coalesce(eligibility, '-'), coalesce(attribution, '-'), coalesce(reason, '-'))
         FROM validated_rules ORDER BY instance_id",
    );
    let judged = CASES.iter().enumerate().filter(|(_, (_, verdict))| !verdict.is_empty());
    let expected: Vec<_> =
        judged.map(|(id, (_, verdict))| json!(format!("{id:02} {verdict}"))).collect();
    assert_eq!(verdicts, expected);
}
