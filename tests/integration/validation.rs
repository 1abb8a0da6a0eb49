//! The `executable` stage and `foresight show`, with real installs and real pytest.

use serde_json::{Value, json};

use crate::support::{Repo, Workspace, assert_contains, project_root};

fn chain(workspace: &Workspace, id_ending: &str) -> Value {
    let mut rows =
        workspace.sql(&format!("SELECT * FROM executable WHERE instance_id LIKE '%{id_ending}'"));
    assert_eq!(rows.len(), 1, "{id_ending}");
    rows.remove(0)
}

#[test]
fn each_demo_chain_meets_its_fate() {
    let workspace = Workspace::with_demo();
    let fates = ["1-8", "1-11", "2-9", "-13", "3-14", "6-17", "7-19"].map(|id| {
        let row = chain(&workspace, id);
        json!([row["reason"], row["attainability"], row["overlay_form"]])
    });
    let proven = json!([null, "proven", "files"]);
    let expected = [
        proven.clone(),
        proven.clone(),
        proven,
        json!([null, "proven", "hunks"]),
        json!([null, "proven", "files"]),
        json!(["pr2_not_fail_to_pass", null, null]),
        json!([null, "refuted", "files"]),
    ];
    assert_eq!(fates, expected);
    assert_eq!(chain(&workspace, "3-14")["transplant_origin"], "syntax_tree");
    let unfair = "SELECT concat(later_pr, ' ', reason) FROM sample JOIN instances USING (instance_id) \
        WHERE NOT kept ORDER BY later_pr";
    assert_eq!(
        workspace.column(unfair),
        [
            "19 attainability_refuted",
            "21 fix_fails_pr1_tests",
            "23 older_bug",
            "25 y_needs_unstated_words",
            "29 statement_too_thin"
        ]
    );
    assert_eq!(
        chain(&workspace, "2-9")["regression_tests"],
        json!(["tests.test_slugs::test_keeps_digits"])
    );

    // Its file cannot be collected at the base, and the test that was there before still counts as passing.
    let shared = chain(&workspace, "1-11");
    let kept = shared["PASS_TO_PASS"].as_array().unwrap().iter();
    let of_its_file = Vec::from_iter(kept.filter(|id| id.to_string().contains("test_durations")));
    assert_eq!(of_its_file, ["tests.test_durations::test_format_pads_seconds"]);
    assert_eq!(shared["FAIL_TO_PASS"].as_array().unwrap().len(), 2);
    // The test of #8 fails at PR1's head too, but is not this fix's.
    assert_eq!(
        shared["ANTICIPATION_FAIL_TO_PASS"],
        json!(["tests.test_durations::test_parse_spaced_units"])
    );
    assert_eq!(
        (&shared["same_failure"], &chain(&workspace, "7-19")["same_failure"]),
        (&json!(true), &json!(false))
    );
}

#[test]
#[ignore = "slow"]
fn editing_the_gate_reruns_no_test() {
    let workspace = Workspace::with_demo();
    let path = "queries/stages/executable.sql";
    let gate = std::fs::read_to_string(project_root().join(path)).unwrap();
    workspace.write(
        path,
        gate.replace("END AS", "WHEN attainability <> 'proven' THEN 'unproven' END AS"),
    );
    workspace.ok(["run", "--until", "executable"]);
    assert_eq!(chain(&workspace, "28-29")["reason"], "unproven");
    let computed = "SELECT coalesce(sum(rows_computed), 0) FROM stage_runs \
        WHERE stage LIKE '%_runs' AND run_id = (SELECT max(run_id) FROM stage_runs)";
    assert_eq!(workspace.value(computed), 0);
}

#[test]
fn the_limit_takes_the_likeliest_chains() {
    let workspace = Workspace::new();
    workspace.ok(["run", "--until", "chains", "--limit", "2"]);
    assert_eq!(
        workspace.column("SELECT instance_id FROM chains WHERE reason IS DISTINCT FROM 'over_limit' ORDER BY 1"),
        workspace.column("SELECT * FROM (SELECT instance_id FROM judged WHERE kept ORDER BY score DESC, 1 LIMIT 2) ORDER BY 1"),
    );
}

#[test]
fn show_explains_a_chain_dropped_at_any_stage() {
    let workspace = Workspace::with_demo();
    let show = |args: &[&str]| workspace.ok([&["show"], args].concat()).stdout;
    assert_contains(
        &show(&["tidbits__2-9"]),
        &[
            "kept by every stage",
            "Fix slugify dropping digits",
            "by rules",
            "proven",
            "test_keeps_digits",
            "top-tips",
            "logs/",
        ],
    );
    assert_contains(&show(&["tidbits__4-15"]), &["dropped at", "Add a step option"]);
    assert_contains(&show(&["tidbits__6-17"]), &["dropped at executable: pr2_not_fail_to_pass"]);
    assert_contains(
        &show(&["tidbits__7-19"]),
        &["dropped at sample", "refuted", "hunks, not used"],
    );
    assert_contains(
        &show(&["tidbits__1-8", "--log", "pr1_base"]),
        &["cannot import name 'parse_duration'"],
    );
    assert_contains(&workspace.fails(["show", "tidbit__2-9"]), &["did you mean `tidbits__2-9`"]);
    assert_contains(
        &workspace.fails(["show", "tidbits__2-9", "--log", "heldout"]),
        &["did you mean `held_out`"],
    );
    workspace.fails(["show", "x' OR true --"]);
}

const PYPROJECT: &str = r#"
[build-system]
requires = ["flit_core>=3.4"]
build-backend = "flit_core.buildapi"
[project]
name = "lib"
version = "1"
description = ""
[project.optional-dependencies]
test = ["pytest"]
"#;

/// One id for every line of a data file, beside tests that pass by chance.
const TABLE_TEST: &str = r#"
import os, pathlib, unittest
import pytest
from lib.table import WORDS

class Table(unittest.TestCase):
    def test_words(self):
        for word in (pathlib.Path(__file__).parent / "fixtures" / "words.txt").read_text().split():
            with self.subTest(word):
                self.assertIn(word, WORDS)

def test_kind():
    assert isinstance(WORDS, list)

@pytest.mark.parametrize("toss", range(40))
def test_coin(toss):
    assert os.urandom(1)[0] % 2
"#;

#[test]
#[ignore = "slow"]
fn fixtures_flaky_tests_and_dead_runners() {
    let workspace = Workspace::new();
    let repo = Repo::init(workspace.path("lib"));
    let exit_test = "from lib.exits import N\ndef test_old(): pass\ndef test_n(): assert N == ";
    repo.commit(
        "Start",
        &[
            ("pyproject.toml", PYPROJECT),
            ("lib/__init__.py", ""),
            ("lib/table.py", "WORDS = ['a']\n"),
            ("lib/exits.py", "import os\nos._exit(0)\n"),
            ("tests/test_table.py", TABLE_TEST),
            ("tests/fixtures/words.txt", "a\n"),
        ],
    );
    repo.commit(
        "Add b (#1)",
        &[("lib/table.py", "WORDS = ['a', 'b']\n"), ("tests/fixtures/words.txt", "a b\n")],
    );
    repo.commit(
        "Fix c (#2)",
        &[("lib/table.py", "WORDS = ['a', 'b', 'c']\n"), ("tests/fixtures/words.txt", "a b c\n")],
    );
    repo.commit(
        "Stay (#3)",
        &[("lib/exits.py", "N = 1\n"), ("tests/test_exits.py", &format!("{exit_test}1\n"))],
    );
    repo.commit(
        "Fix N (#4)",
        &[("lib/exits.py", "N = 2\n"), ("tests/test_exits.py", &format!("{exit_test}2\n"))],
    );
    let name = repo.named("synthetic/lib");
    workspace.ok([
        "run",
        "--repo",
        &name,
        "--until",
        "executable",
        "--only",
        "lib__1-2",
        "--only",
        "lib__3-4",
    ]);

    let table = chain(&workspace, "1-2");
    let has = |set: &str, test: &Value| table[set].as_array().unwrap().contains(test);
    let words = json!("tests.test_table.Table::test_words");
    assert_eq!(table["anticipation_test_files"], json!(["tests/test_table.py"]));
    assert!(has("FAIL_TO_PASS", &words) && has("attainable_tests", &words), "{table}");
    let flaky = table["flaky_tests"].as_array().unwrap();
    assert!(flaky.len() > 20 && !flaky.contains(&words), "{table}");
    for set in [
        "FAIL_TO_PASS",
        "PASS_TO_PASS",
        "PR2_FAIL_TO_PASS",
        "PR2_PASS_TO_PASS",
        "ANTICIPATION_FAIL_TO_PASS",
    ] {
        assert!(!flaky.iter().any(|test| has(set, test)), "{set}: {table}");
    }

    let dead = chain(&workspace, "3-4");
    assert_eq!(
        (&dead["reason"], &dead["FAIL_TO_PASS"]),
        (&json!("pr1_base_runner_died"), &json!([]))
    );
    assert_eq!(
        workspace.value("SELECT count(*) FROM state_runs WHERE instance_id = 'lib__3-4'"),
        4
    );
}
