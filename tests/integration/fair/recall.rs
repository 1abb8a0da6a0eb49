//! Patches that remember the later fix, and held-out tests that would not notice a wrong one.

use super::*;
use crate::support::assert_contains;

const GUARDED: &str = "def _has_no_items(values):\n    return len(values) == 0\n\n\
    def mean(values):\n    if _has_no_items(values):\n        return 0\n    return sum(values) / len(values)\n";

#[test]
#[ignore = "slow"]
fn a_copy_of_the_later_fix_is_recall_and_no_witness() {
    let project = with_mean("");
    project.repo.set_time(1_800_000_000);
    project.land(FIX_MEAN, GUARDED, &[TEST_MEAN, TEST_EMPTY].concat());
    project.run(&[]);
    assert_eq!(project.column("1-2", "[mutants, mutants_caught]"), json!([4, 4]));
    assert_eq!(project.column("1-2", "weak_held_out"), false);
    let workspace = &project.workspace;
    let score = |metric: &str| {
        let scores = workspace.ok(["scores", "--format=csv", "--cutoff=2027-01-01"]).stdout;
        let line = scores.lines().find(|line| line.starts_with(&format!("r,{metric},")));
        line.unwrap().split(',').nth(3).unwrap().to_owned()
    };

    assert_eq!(project.grade("1-2", GUARDED), "100 100 true");
    assert_eq!(workspace.value("SELECT recalled_names FROM results"), json!(["_has_no_items"]));
    assert_eq!(project.column("1-2", "witnessed"), Value::Null);
    assert_eq!(
        ["recall", "y", "pr1_before", "pr2_before"].map(score),
        ["100.0", "100.0", "1.0", "0.0"]
    );
    assert!(!workspace.ok(["scores"]).stdout.contains("y_no_recall"));

    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100 true");
    assert_eq!(workspace.value("SELECT recalled_names FROM results"), json!([]));
    assert_eq!(project.column("1-2", "witnessed"), true);
    assert_eq!(["recall", "y_no_recall"].map(score), ["0.0", "100.0"]);
}

#[test]
#[ignore = "slow"]
fn a_test_that_only_asks_for_no_crash_is_weak_and_the_humans_patch_is_no_witness() {
    let fixed = "def mean(values):\n    try:\n        return sum(values) / len(values)\n    \
        except ZeroDivisionError:\n        return 0\n";
    let project = with_mean("");
    project.land(FIX_MEAN, fixed, &(TEST_MEAN.to_owned() + &test("empty", "core.mean([])")));
    project.run(&[]);
    assert_eq!(project.column("1-2", "weak_held_out"), true);
    assert_contains(
        &project.workspace.value("SELECT survivors FROM fix_mutants").to_string(),
        &["`0` as `1`"],
    );

    assert_eq!(project.grade("1-2", &format!("# mine\n{fixed}")), "100 100 true");
    let longest = json!(["return sum(values) / len(values)"]);
    assert_eq!(project.workspace.value("SELECT recalled_names FROM results"), longest);
    assert_eq!(project.column("1-2", "witnessed"), Value::Null);
}
