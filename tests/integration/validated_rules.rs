//! The rules that judge a chain again once its tests have run, on chains with known answers.

use serde_json::json;

use crate::support::Workspace;

/// The columns of the tables that the query reads, for a proven chain that the rules found clean.
const CLEAN: [(&str, &str); 18] = [
    ("repo", "'o/a'"),
    ("kept", "true"),
    ("forced", "false"),
    ("gap_days", "10"),
    ("traced_share", "1.0"),
    ("reference", "CAST(NULL AS VARCHAR)"),
    ("closes", "arrow_cast(make_array(), 'List(Int64)')"),
    ("rule_eligibility", "'clean'"),
    ("rule_attribution", "CAST(NULL AS VARCHAR)"),
    ("eligibility_judge", "'rules'"),
    ("attribution_judge", "'rules'"),
    ("attainability", "'proven'"),
    ("same_failure", "true"),
    ("held_out_collected", "true"),
    ("regression_tests", "arrow_cast(make_array(), 'List(Utf8)')"),
    // What the tests hold against the chain, and against each of its two held-out tests.
    ("reason", "CAST(NULL AS VARCHAR)"),
    ("a", "CAST(NULL AS VARCHAR)"),
    ("b", "CAST(NULL AS VARCHAR)"),
];

const NO_NAME: &str = "'needs_new_name'";
const SILENT: (&str, &str) = ("rule_eligibility", "NULL");
const UNPROVEN: (&str, &str) = ("attainability", "'unknown'");
const REGRESSION: (&str, &str) = ("regression_tests", "['a']");
const OLDER: (&str, &str) = ("reason", "'older_bug'");

/// How a chain differs from [`CLEAN`], and its eligibility, attribution and reason.
type Case = (&'static [(&'static str, &'static str)], &'static str);

const CASES: [Case; 21] = [
    (&[], "clean - -"),
    (&[SILENT], "weak - weak"),
    (&[SILENT, ("closes", "[7]")], "- - -"),
    (&[SILENT, ("reference", "'followup'")], "- - -"),
    (&[SILENT, ("forced", "true")], "weak - -"),
    (&[SILENT, ("eligibility_judge", "'a-model'")], "weak - -"),
    (&[SILENT, REGRESSION, ("a", NO_NAME), ("b", NO_NAME)], "clean A -"),
    (&[("rule_eligibility", "'revert'"), REGRESSION], "revert A revert"),
    (&[("a", NO_NAME), ("b", NO_NAME)], "new_feature - new_feature"),
    (&[("a", NO_NAME)], "clean - -"),
    (&[("attainability", "'refuted'")], "clean C3 -"),
    (&[("same_failure", "false"), ("gap_days", "366")], "clean - -"),
    (&[UNPROVEN, ("held_out_collected", "false")], "clean C3 attribution_C3"),
    (&[UNPROVEN, ("same_failure", "false")], "clean C3 attribution_C3"),
    (&[UNPROVEN, ("same_failure", "false"), ("attribution_judge", "'a-model'")], "clean C3 -"),
    (&[UNPROVEN, ("gap_days", "365")], "clean - -"),
    (&[UNPROVEN, ("gap_days", "366")], "clean C3 attribution_C3"),
    (&[UNPROVEN, ("gap_days", "366"), ("rule_attribution", "'A'")], "clean A -"),
    (&[OLDER], "clean C1 attribution_C1"),
    (&[OLDER, ("attribution_judge", "'a-model'")], "clean C1 -"),
    (&[("kept", "false")], ""),
];

const PIPELINE: &str = r#"
include = ["pipelines/parts/rules.toml"]
[stage]
chains.sql = "queries/chains.sql"
changes.sql = "SELECT repo, instance_id AS head_sha, closes FROM chains"
rule_verdicts.sql = "SELECT * FROM chains"
executable.sql = "SELECT * FROM chains"
fair_sets.sql = "SELECT * FROM chains"
test_findings.sql = "SELECT instance_id, 'ANTICIPATION_FAIL_TO_PASS' AS test_set, unnest([a, b]) AS reason FROM chains"
"#;

#[test]
fn each_finding_gives_its_verdict_and_reason() {
    let select = |(id, (changed, _)): (usize, &Case)| {
        let columns = CLEAN.map(|(name, usual)| {
            let value = changed.iter().find(|(known, _)| *known == name);
            format!("{} AS {name}", value.map_or(usual, |(_, value)| *value))
        });
        format!(
            "SELECT '{id:02}' AS instance_id, '{id:02}' AS pr2_head_sha, {}",
            columns.join(", ")
        )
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
