//! Which tests count.

use serde_json::json;

use super::*;
use crate::support::assert_contains;

const Y: &str = "ANTICIPATION_FAIL_TO_PASS";

#[test]
fn a_chain_whose_first_tests_assert_the_bug_is_not_sampled() {
    let project = Project::start("");
    let code = |off| format!("def code(on):\n    return 'ON' if on else '{off}'\n");
    let check = |name, off| test(name, &format!("assert core.code(False) == '{off}'"));
    project.land("Add code, which spells a switch's state (#1)", &code("OF"), &check("code", "OF"));
    project.land("Fix the spelling of off (#2)", &code("OFF"), &check("off", "OFF"));
    project.run(&["--only", "lib__1-2"]);
    assert_eq!(project.fate("1-2"), "fix_fails_pr1_tests");

    project.run(&["--only", "lib__1-2", "--set=params.fair=false"]);
    assert_eq!(project.fate("1-2"), "sampled");
}

#[test]
fn a_message_is_fair_only_if_the_code_had_it() {
    for (message, fate) in
        [("the list is empty", "sampled"), ("nothing to average", "y_needs_unstated_words")]
    {
        let start = "def first(values):\n    if not values:\n        raise ValueError('the list is empty')\n    return values[0]\n\n";
        let project = with_mean(start);
        let guard =
            format!("    if not values:\n        raise ValueError('{message}')\n    return");
        let raises =
            format!("with pytest.raises(ValueError, match='{message}'):\n        core.mean([])");
        let fixed = format!("{start}{}", MEAN.replace("    return", &guard));
        project.land(FIX_MEAN, &fixed, &(TEST_MEAN.to_owned() + &test("empty", &raises)));
        project.run(&[]);
        assert_eq!(project.fate("1-2"), fate);
    }
}

#[test]
#[ignore = "slow"]
fn a_test_of_the_fixs_own_helper_is_listed_and_does_not_count() {
    let project = with_mean("");
    let fixed = "def safe_length(values):\n    return max(len(values), 1)\n\n".to_owned()
        + &MEAN.replace("len(", "safe_length(");
    let helper = test("helper", "assert core.safe_length([]) == 1");
    project.land(FIX_MEAN, &fixed, &[TEST_MEAN, TEST_EMPTY, &helper].concat());
    project.run(&[]);
    assert_eq!(project.fate("1-2"), "sampled");
    let listed = json!([removed(Y, "helper", "needs_unstated_words")]);
    assert_eq!(project.column("1-2", "removed_tests"), listed);
    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100 true");

    let workspace = &project.workspace;
    assert_eq!(workspace.value(&format!("SELECT cardinality({Y}) FROM executable")), 2);
    assert_contains(
        &workspace.ok(["show", "lib__1-2"]).stdout,
        &["Removed tests", "needs_unstated_words  "],
    );
    workspace.ok(["selfcheck"]);
    assert_eq!(workspace.value("SELECT y FROM selfchecks WHERE check_name = 'reworded'"), 100.0);
    workspace.ok(["export", "dataset"]);
    workspace.ok(["import", "dataset", "--store", "other"]);
    let query = format!("SELECT removed_tests, {Y} AS y FROM instances");
    let imported = workspace.ok(["sql", "--store", "other", "--format", "json", &query]).stdout;
    assert_eq!(
        serde_json::from_str::<Value>(&imported).unwrap(),
        json!([{ "removed_tests": listed, "y": ["tests.test_core::test_empty"] }])
    );

    // By the card's rule the helper's test counts, and a row published so keeps it.
    project.run(&["--set=params.fair=false"]);
    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 50 true");
    workspace.ok(["export", "by-card"]);
    workspace.ok(["import", "by-card"]);
    project.run(&[]);
    assert_eq!(project.column("1-2", &format!("cardinality({Y})")), 2);
}

#[test]
#[ignore = "slow"]
fn a_test_that_needs_a_module_from_in_between_does_not_count() {
    let project = with_mean("");
    project.repo.commit("Add samples", &[("lib/samples.py", "NONE = []\n")]);
    let later = test("later", "from lib.samples import NONE\n    assert core.mean(NONE) == 0");
    project.land(FIX_MEAN, SAFE_MEAN, &[TEST_MEAN, TEST_EMPTY, &later].concat());
    project.run(&[]);
    assert_eq!(
        project.column("1-2", "removed_tests"),
        json!([removed(Y, "later", "fails_with_fix")])
    );
    assert_eq!(
        project.column("1-2", "[attainability, concat(in_sample)]"),
        json!(["proven", "true"])
    );
    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100 true");
}

#[test]
#[ignore = "slow"]
fn a_parameter_of_the_fixs_own_is_found_although_the_code_has_its_word() {
    let start = "def get(table, key, default):\n    return table.get(key, default)\n\n";
    let project = with_mean(start);
    let fixed = format!(
        "{start}def mean(values, default=0):\n    return sum(values) / len(values) if values else default\n"
    );
    let named = test("named", "assert core.mean([], default=5) == 5");
    let placed = test("placed", "assert core.mean([], 5) == 5");
    project.land(FIX_MEAN, &fixed, &[TEST_MEAN, TEST_EMPTY, &named, &placed].concat());
    project.run(&[]);
    let listed =
        [removed(Y, "named", "needs_unstated_words"), removed(Y, "placed", "needs_new_name")];
    assert_eq!(project.column("1-2", "removed_tests"), json!(listed));
}

#[test]
#[ignore = "slow"]
fn a_name_is_not_given_by_standing_elsewhere_in_the_interface_or_the_code() {
    let class = |more: &str| {
        format!(
            "class Bag:\n    # Keeps no count.\n    def __init__(self):\n        self.items = []\n{more}\n"
        )
    };
    let project = Project::start(&class(""));
    let code = |class: String, mean: &str, more: &str| {
        format!("{class}{mean}\ndef total(bag{more}):\n    return sum(bag.items)\n")
    };
    let total = TEST_MEAN.to_owned() + &test("total", "assert core.total(core.Bag()) == 0");
    project.land(ADD_MEAN, &code(class(""), MEAN, ""), &total);
    project.repo.write(".eslintrc.js", "module.exports = { root: '/' }\n");
    let count = test("count", "assert core.Bag().count == 0");
    let named = test("named", "assert core.total(core.Bag(), values=[]) == 0");
    let fixed = code(class("        self.count = 0\n"), SAFE_MEAN, ", values=()");
    project.land(FIX_MEAN, &fixed, &[&total, TEST_EMPTY, &count, &named].concat());
    project.run(&[]);
    let listed =
        [removed(Y, "count", "needs_new_name"), removed(Y, "named", "needs_unstated_words")];
    assert_eq!(project.column("1-2", "removed_tests"), json!(listed));
}

#[test]
#[ignore = "slow"]
fn an_older_bug_on_the_same_line_needs_someone_to_blame_pr1() {
    let code = |pattern| {
        format!("import re\n\ndef is_name(text):\n    return bool(re.match(r'{pattern}', text))\n")
    };
    let (empty, newline) = (
        test("empty", "assert not core.is_name('')"),
        test("newline", "assert not core.is_name('a\\n')"),
    );
    let project = Project::start(&code("[a-z]*$"));
    project.land("Fix is_name, which must refuse an empty name (#1)", &code("[a-z]+$"), &empty);
    project.land("Fix is_name for a final newline (#2)", &code("[a-z]+\\Z"), &(empty + &newline));
    project.run(&[]);
    assert_eq!(project.fate("1-2"), "older_bug");

    project.workspace.write("review.csv", "instance_id,verdict,value\nlib__1-2,attribution,A\n");
    project.run(&["--set=params.corrections=review.csv"]);
    assert_eq!(project.fate("1-2"), "sampled");
}

#[test]
#[ignore = "slow"]
fn a_test_that_pr1s_environment_only_skips_is_not_held_out() {
    let project = with_mean("");
    project.repo.commit("Add speedups", &[("lib/speedups.py", "")]);
    let skipped =
        test("fast", "pytest.importorskip('lib.speedups')\n    assert core.mean([]) == 0");
    project.land(FIX_MEAN, SAFE_MEAN, &[TEST_MEAN, TEST_EMPTY, &skipped].concat());
    project.run(&[]);
    assert_eq!(
        project.workspace.value(&format!("SELECT {Y} FROM executable")),
        json!(["tests.test_core::test_empty"])
    );
    assert_eq!(
        project.column("1-2", "removed_tests"),
        json!([removed(Y, "fast", "skipped_at_pr1_head")])
    );
}

#[test]
#[ignore = "slow"]
fn a_fix_that_conflicts_is_proven_by_the_hunks_that_its_tests_need() {
    let project = with_mean("");
    let later = "def mean(numbers, *, trace=None):\n    return sum(numbers) / len(numbers)  # exact\n\ndef median(numbers):\n    return sorted(numbers)[len(numbers) // 2]\n";
    project.land("Add median", later, TEST_MEAN);
    let fixed = later
        .replace("/ len(numbers)  #", "/ max(len(numbers), 1)  #")
        .replace("sorted(numbers)", "sorted(numbers or [0])");
    project.land(FIX_MEAN, &fixed, &[TEST_MEAN, TEST_EMPTY].concat());
    project.run(&["--only", "lib__1-2"]);
    assert_eq!(project.fate("1-2"), "sampled");
    let patch = project.column("1-2", "ported_patch");
    assert_contains(patch.as_str().unwrap(), &["+    return sum(values) / max(len(values), 1)"]);
    assert!(!patch.as_str().unwrap().contains("sorted"));
    project.workspace.ok(["selfcheck"]);
}

#[test]
#[ignore = "slow"]
fn a_store_without_the_fair_columns_is_graded_reported_and_exported() {
    let workspace = Workspace::with_demo();
    workspace.ok(["init"]);
    let columns = "SELECT * EXCLUDE (fair, unfair_reason, removed_tests, reworded_patch) FROM";
    let paths = ["queries/stages/mined_instances.sql", "queries/stages/instances.sql"];
    workspace.write("queries/stages/instances_audit.sql", "SELECT '' AS problem WHERE false");
    for path in paths {
        workspace.write(path, format!("{columns} ({}\n)", workspace.read(path)));
    }
    workspace.ok(["run", "--until", "instances"]);
    paths.iter().for_each(|path| std::fs::remove_file(workspace.path(path)).unwrap());

    let only = ["--only", crate::eval::SLUGS];
    workspace.ok(["eval", "--run", "r", "--predictions", "gold"].iter().chain(&only));
    assert_eq!(crate::eval::scored(&workspace, "r"), ["graded 100 0"]);
    workspace.ok(["selfcheck"].iter().chain(&only));
    workspace.ok(["show", crate::eval::SLUGS]);
    workspace.ok(["report", "-o", "report.html"]);
    workspace.ok(["export", "dataset"]);
}
