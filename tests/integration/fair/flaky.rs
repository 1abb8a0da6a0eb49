//! Tests that fail now and then, whatever the patch.

use super::*;
use crate::support::{assert_contains, succeed};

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

#[test]
#[ignore = "slow"]
fn a_test_of_x_or_y_that_fails_once_costs_no_score() {
    let project = Project::start("");
    // Each run of a test leaves a mark here, and fails if it is the first since the folder was made.
    let marks = project.workspace.path("marks");
    let flaky = |name: &str, check: &str| {
        let body = format!(
            "import glob, os, tempfile\n    if os.path.isdir({marks:?}):\n        \
             tempfile.mkstemp(prefix='{name}', dir={marks:?})\n        \
             assert len(glob.glob({marks:?} + '/{name}*')) > 1\n    assert {check}"
        );
        test(name, &body)
    };
    let (x, y) = (flaky("mean", "core.mean([2, 4]) == 3"), flaky("empty", "core.mean([]) == 0"));
    project.land(ADD_MEAN, MEAN, &x);
    project.land(FIX_MEAN, SAFE_MEAN, &(x + &y));
    project.run(&["--set=params.fair=false"]);

    let (workspace, id) = (&project.workspace, "lib__1-2");
    // In a sandbox, nothing lasts from one run to the next.
    let path = workspace.stand_in("bwrap", "exit 1");
    // Gives the scores, how often the test of Y ran, and the warnings.
    let grade = |predictions: &str| {
        std::fs::remove_dir_all(&marks).ok();
        std::fs::create_dir(&marks).unwrap();
        let eval = ["eval", "--run=r", "--only", id, "--no-sandbox", "--jobs=1", "--predictions"];
        let stderr =
            succeed(workspace.command().env("PATH", &path).args(eval).arg(predictions)).stderr;
        let names = std::fs::read_dir(&marks).unwrap().map(|entry| entry.unwrap().file_name());
        let runs = names.filter(|name| name.to_string_lossy().starts_with("empty")).count();
        let scores = "SELECT concat_ws(' ', CAST(x AS INT), CAST(y AS INT), resolved) FROM results";
        (format!("{} {runs}", workspace.value(scores).as_str().unwrap()), stderr)
    };
    let solution = |code: &str| {
        let lines: String = code.lines().map(|line| format!("+{line}\n")).collect();
        let patch =
            format!("--- a/lib/core.py\n+++ b/lib/core.py\n@@ -1 +1,3 @@\n VERSION = 1\n{lines}");
        workspace.write("p.jsonl", crate::eval::prediction(id, &patch).to_string());
        grade("p.jsonl")
    };
    let (scores, stderr) = solution(SAFE_MEAN);
    assert_eq!(scores, "100 100 true 2");
    assert_contains(&stderr, &["2 test(s) of X or Y passed only at a second run"]);
    let doubted = "SELECT counts_for FROM result_tests WHERE in_doubt ORDER BY 1";
    assert_eq!(workspace.column(doubted), ["x", "y"]);
    assert_eq!(solution(&format!("# Mine.\n{MEAN}")).0, "100 0 true 2");
    assert_eq!(grade("gold").0, "100 0 true 1");
    assert_eq!(grade("empty").0, "0 0 false 1");
}
