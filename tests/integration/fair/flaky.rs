//! A test of `PASS_TO_PASS` that fails with the human's patch too, as a flaky one now and then does.

use super::*;
use crate::support::assert_contains;

#[test]
#[ignore = "slow"]
fn a_flaky_test_leaves_x_and_y_standing() {
    let pager = test("pager", "assert False");
    let project = Project::start("");
    project.land(ADD_MEAN, MEAN, &(pager.clone() + TEST_MEAN));
    project.land(FIX_MEAN, SAFE_MEAN, &[&pager, TEST_MEAN, TEST_EMPTY].concat());
    // As if it had passed whenever validation ran it.
    let path = "queries/stages/mined_instances.sql";
    let query = std::fs::read_to_string(crate::support::project_root().join(path)).unwrap();
    let lucky = "SELECT * REPLACE (array_append(PASS_TO_PASS, 'tests.test_core::test_pager') AS PASS_TO_PASS)";
    project.workspace.write(path, format!("{lucky} FROM ({query}\n)"));
    project.run(&[]);

    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100");
    let doubted = "SELECT test_id FROM result_tests WHERE in_doubt";
    assert_eq!(project.workspace.value(doubted), "tests.test_core::test_pager");
    assert_contains(&project.workspace.ok(["scores", "r"]).stdout, &["100.0"]);
    // What does not hang on it is still decided.
    assert_eq!(project.grade("1-2", &format!("VERSION = 2\n{SAFE_MEAN}")), "100 100 false");
    assert_eq!(project.grade("1-2", "def mean(values):\n    return 0\n"), "0 100 false");
}
