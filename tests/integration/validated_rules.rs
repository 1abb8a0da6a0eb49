//! The rules that judge a chain again once its tests have run, on chains with known answers.

use serde_json::json;

use crate::support::Workspace;

/// The columns of the tables that the query reads, for a proven chain that the rules found clean.
const CLEAN: [(&str, &str); 18] = [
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
    // How the held-out tests fail before PR2. With no message, the test was not collected.
    ("a", "'assert 1 == 2'"),
    ("b", "'assert 1 == 2'"),
];

const NO_NAME: &str = "'ImportError: cannot import name x'";
const SILENT: (&str, &str) = ("eligibility", "NULL");
const UNPROVEN: (&str, &str) = ("attainability", "'unknown'");
const REGRESSION: (&str, &str) = ("regression_tests", "['a']");

/// How a chain differs from [`CLEAN`], and its eligibility, attribution and reason.
type Case = (&'static [(&'static str, &'static str)], &'static str);

const CASES: [Case; 19] = [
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
SELECT *, 'pr2_base' AS state, 1 AS attempt, 'failed' AS outcome
FROM (SELECT instance_id, 'a' AS test_id, a AS message FROM chains UNION ALL SELECT instance_id, 'b', b FROM chains)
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
