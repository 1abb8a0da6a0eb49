//! The SQL of the `executable` stage, with each operator replaced by a script of its answers.

use std::fmt::Write;

use crate::support::{Workspace, project_root};

/// Each chain starts as this proven one, and overrides some states. A state's value lists its
/// tests (`+` passed, `-` failed, `~` skipped, `?` not run, `!` marks a collection error), or is
/// `=status` if it failed as a whole. Keys: `state`, `/hunks`, `/pr1` (whose tests), `/port`, `/2`.
const PROVEN: &[(&str, &str)] = &[
    ("pr1_head", "+x +keep"),
    ("pr1_base", "-x +keep"),
    ("pr2_head", "+y +keep"),
    ("pr2_base", "-y +keep"),
    ("held_out", "-y +keep"),
    ("before_pr1", "-y +keep"),
    ("transplant", "+y +keep"),
    ("transplant/pr1", "+x +keep"),
];

const CHAINS: &[(&str, &[(&str, &str)])] = &[
    ("proven", &[]),
    ("regression", &[("before_pr1", "+y +keep")]),
    ("skipped_at_base", &[("pr1_base", "~x +keep")]),
    ("unreached_at_base", &[("pr1_head", "+x +z +keep"), ("pr1_base", "-x ?z +keep")]),
    ("uncollected_base", &[("pr1_base", "!"), ("pr1_base_own", "+keep")]),
    ("uncollected_pr2_base", &[("pr2_base", "!"), ("pr2_base_own", "+keep")]),
    ("broken_base", &[("pr1_base", "!"), ("pr1_base_own", "!")]),
    ("only_new_tests", &[("pr1_base", "!"), ("pr1_base_own", "")]),
    ("dead_base", &[("pr1_base", "=runner_died")]),
    ("dead_own_base", &[("pr1_base", "!"), ("pr1_base_own", "=runner_died")]),
    ("nothing_passes", &[("pr1_head", "-x -keep")]),
    ("nothing_fixed", &[("pr1_base", "+x +keep")]),
    ("no_install", &[]),
    ("pr2_fixes_nothing", &[("pr2_base", "+y +keep")]),
    ("pr1_was_right", &[("held_out", "+y +keep")]),
    ("held_out_hangs", &[("held_out", "=timed_out"), ("held_out/hunks", "=timed_out")]),
    ("refuted", &[("transplant", "-y +keep"), ("transplant/hunks", "-y +keep")]),
    ("dead_transplant", &[("transplant", "=runner_died"), ("transplant/hunks", "=runner_died")]),
    ("conflict", &[("transplant", "=transplant_does_not_apply")]),
    ("ported", &[("transplant", "=transplant_does_not_apply")]),
    ("grafted", &[("transplant", "=transplant_does_not_apply")]),
    ("grafted_after_a_merge", &[("transplant", "-y +keep")]),
    (
        "only_skipped",
        &[
            ("held_out", "~y +keep"),
            ("held_out/hunks", "~y +keep"),
            ("transplant", "~y +keep"),
            ("transplant/hunks", "~y +keep"),
        ],
    ),
    ("skipped_until_fixed", &[("held_out", "~y +keep")]),
    ("breaks_pr1", &[("transplant/pr1", "-x +keep")]),
    (
        "half_attained",
        &[("pr2_head", "+y +z +keep"), ("transplant", "+y -z"), ("transplant/hunks", "+y -z")],
    ),
    ("needs_hunks", &[("held_out", "!"), ("transplant", "!")]),
    ("hunks_pass", &[("held_out", "!"), ("transplant", "!"), ("held_out/hunks", "+y +keep")]),
    (
        "flaky_p2p",
        &[("pr1_head", "+x +keep +z"), ("pr1_base", "-x +keep +z"), ("pr1_head/2", "+x +keep -z")],
    ),
    ("flaky_f2p", &[("pr1_base/2", "+x +keep")]),
    ("flaky_held_out", &[("held_out/2", "+y +keep")]),
    ("dead_repeat", &[("pr2_head/2", "=runner_died")]),
];

fn script() -> String {
    let mut rows = Vec::new();
    for (chain, overrides) in CHAINS {
        let find = |list: &[(&str, &'static str)], key: &str| {
            list.iter().find(|(name, _)| *name == key).map(|(_, value)| *value)
        };
        let mut keys: Vec<(String, &str)> = Vec::new();
        for (key, value) in overrides.iter().chain(PROVEN) {
            keys.push(((*key).to_owned(), value));
            keys.push((format!("{key}/2"), find(overrides, &format!("{key}/2")).unwrap_or(value)));
        }
        for (key, value) in PROVEN {
            let hunks = find(overrides, &format!("{key}/hunks")).unwrap_or(value);
            keys.extend([(format!("{key}/hunks"), hunks), (format!("{key}/hunks/2"), hunks)]);
            keys.extend([(format!("{key}/port"), *value), (format!("{key}/hunks/port"), hunks)]);
        }
        keys.sort_by(|a, b| a.0.cmp(&b.0));
        keys.dedup_by(|a, b| a.0 == b.0);
        rows.extend(keys.iter().map(|(key, value)| format!("{chain},{key},{value}")));
    }
    format!(
        "SELECT split_part(line, ',', 1) AS chain, split_part(line, ',', 2) AS run, \
         split_part(line, ',', 3) AS answer FROM (SELECT unnest(string_to_array('{}', ';')) AS line)",
        rows.join(";")
    )
}

const ANSWERS: &str = "
    WITH words AS (SELECT chain, run, unnest(string_to_array(answer || ' .', ' ')) AS word FROM script)
    SELECT chain, run,
      coalesce(max(CASE WHEN word LIKE '=%' THEN substr(word, 2) END), 'ran') AS state_status,
      array_agg(named_struct('test_id', substr(word, 2), 'file', 'f', 'message', '', 'outcome',
        CASE left(word, 1) WHEN '+' THEN 'passed' WHEN '-' THEN 'failed' WHEN '~' THEN 'skipped' ELSE 'not_run' END
      )) FILTER (WHERE left(word, 1) IN ('+', '-', '~', '?')) AS tests,
      array_agg(named_struct('file', 'f', 'message', 'ImportError')) FILTER (WHERE word = '!') AS collection_errors
    FROM words GROUP BY chain, run";

/// The table that `op` would give for the rows of `jobs`.
fn stand_in(op: &str, jobs: &str) -> String {
    match op {
        "split_diff" => format!(
            "SELECT instance_id, ['f'] AS test_files, ['g'] AS wider_test_files, ['x'] AS touched_names, ['h'] AS other_test_files, \
             'pytest' AS runner, 'python' AS language, \
             'done' AS status, NULL AS reason FROM {jobs}"
        ),
        "test_change" => format!(
            "SELECT instance_id, ['f'] AS test_files, ['x'] AS selected_tests, ['y'] AS selected_for_mended, 1 AS attempts, \
             array_agg(named_struct('side', substr(a.run, 5), 'attempt', 1, 'state_status', a.state_status, 'detail', '', \
               'tests', a.tests, 'collection_errors', a.collection_errors, 'missing_files', ['m'], 'seconds', 1.0, \
               'platform', '', 'test_cmd', '', 'log', '')) AS runs, 'done' AS status, NULL AS reason \
             FROM {jobs} JOIN answers a ON a.chain = instance_id \
             WHERE regexp_like(a.run, '^{}_(head|base|base_own)$') GROUP BY instance_id",
            &jobs[..3]
        ),
        "graft_fix" => format!(
            "SELECT instance_id, 'graft' AS patch, 'syntax_tree' AS origin, \
             CASE WHEN instance_id LIKE 'grafted%' THEN 'done' ELSE 'rejected' END AS status FROM {jobs}"
        ),
        "environment" => format!(
            "SELECT instance_id, 'e' AS environment, '' AS install_cmd, NULL AS reason, NULL AS missing_submodules, \
             CASE WHEN instance_id = 'no_install' AND sha = 'd' THEN 'rejected' ELSE 'done' END AS status FROM {jobs}"
        ),
        _ => format!(
            "SELECT instance_id, state, tests_from, form, attempt_number, state_status, NULL AS detail, tests, collection_errors, \
             ['m'] AS missing_files, 1.0 AS seconds, '' AS platform, '' AS test_cmd, '' AS log, 'done' AS status, NULL AS reason \
             FROM {jobs} LEFT JOIN answers ON chain = instance_id AND run = concat(state, \
             CASE WHEN form = 'hunks' THEN '/hunks' END, \
             CASE WHEN state = 'transplant' AND tests_from = 'pr1' THEN '/pr1' END, \
             CASE WHEN patch IS NOT NULL THEN '/port' END, CASE WHEN attempt = 2 THEN '/2' END)"
        ),
    }
}

fn scripted_pipeline() -> String {
    let real = std::fs::read_to_string(project_root().join("pipelines/parts/executable.toml"));
    let real: toml::Table = real.unwrap().parse().unwrap();
    let mut text = "[params]\nlimit = 0\nrepeats = 1\nstop_early = true\n".to_owned();
    text += "test_timeout = 120\ntimeout = 1200\nmemory_mb = 4096\n";
    let mut stage = |name: &str, sql: &str| {
        writeln!(text, "[stage.{name}]\nsql = {}", toml::Value::from(sql)).unwrap();
    };
    stage("script", &script());
    stage("answers", ANSWERS);
    stage("repositories", "SELECT 'r' AS repo, '' AS clone_path, true AS synthetic");
    stage(
        "chains",
        "SELECT DISTINCT chain AS instance_id, 'r' AS repo, 'a' AS pr1_base_sha, 'b' AS pr1_head_sha, \
         'c' AS pr2_base_sha, 'd' AS pr2_head_sha, false AS forced, CAST(NULL AS VARCHAR) AS reason FROM script",
    );
    stage("rewordings", "SELECT '' AS instance_id, '' AS reworded_patch");
    stage("ported_patches", "SELECT 'ported' AS instance_id, 'diff' AS patch, 'user' AS origin");
    let mut variables = String::new();
    for (name, keys) in real["stage"].as_table().unwrap() {
        if let Some(vars) = keys.get("vars") {
            let suffix = if keys.get("op").is_some() { "_jobs" } else { "" };
            writeln!(variables, "[stage.{name}{suffix}.vars]\n{}", vars.as_table().unwrap())
                .unwrap();
        }
        let key = |name: &str| keys.get(name).and_then(toml::Value::as_str);
        match key("op") {
            None => stage(name, key("sql").unwrap()),
            Some(op) => {
                stage(&format!("{name}_jobs"), key("input").unwrap());
                stage(name, &stand_in(op, &format!("{name}_jobs")));
            }
        }
    }
    text + &variables
}

#[test]
fn sets_attainability_and_the_states_that_ran() {
    let workspace = Workspace::new();
    workspace.write("scripted.toml", scripted_pipeline());
    workspace.ok(["run", "scripted.toml"]);
    let sets = "
        SELECT instance_id AS chain, exclusion_reason, attainability, overlay_form AS form, transplant_origin AS origin,
          FAIL_TO_PASS AS f2p, PASS_TO_PASS AS p2p, PR2_FAIL_TO_PASS AS pr2_f2p, ANTICIPATION_FAIL_TO_PASS AS held_out,
          attainable_tests AS attainable, regression_tests AS regression, flaky_tests AS flaky,
          p2p_excluded_gold_fail AS gold_fail, (SELECT count(*) FROM state_runs r WHERE r.instance_id = e.instance_id) AS runs
        FROM executable e ORDER BY 1";
    let repeated = "SELECT 1 FROM test_outcomes GROUP BY instance_id, state, attempt, test_id HAVING count(*) > 1";
    assert!(workspace.sql(repeated).is_empty());
    insta::assert_snapshot!(workspace.ok(["sql", "--format", "markdown", sets]).stdout);
}
