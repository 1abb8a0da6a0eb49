//! Which tests each state runs, and that those which validated a chain also grade it.

use super::*;

/// Says in the log whenever an old test has run.
const COUNTER: &str = "def pytest_runtest_logreport(report):\n    \
    if report.when == 'call' and 'test_many' in report.nodeid:\n        print('\\nOLD TEST RAN')\n";

fn many(count: usize, body: &str) -> String {
    format!("@pytest.mark.parametrize('n', range({count}))\ndef test_many(n):\n    {body}\n\n")
}

/// The chain 1-2, whose files have `old` before the changes' own tests. `edge` is PR2's.
fn chain(old: &str, edge: &str) -> Project {
    let project = Project::start("");
    project.repo.write("tests/conftest.py", COUNTER);
    project.land("Test more", "", old);
    project.land(ADD_MEAN, MEAN, &[old, TEST_MEAN].concat());
    project.land(FIX_MEAN, SAFE_MEAN, &[old, TEST_MEAN, edge].concat());
    project
}

fn old_tests_run(project: &Project) -> usize {
    let logs = walkdir::WalkDir::new(project.workspace.path("data/store/logs/tests"));
    let texts = logs.into_iter().flat_map(|log| std::fs::read_to_string(log.unwrap().path()));
    texts.map(|text| text.matches("OLD TEST RAN").count()).sum()
}

#[track_caller]
fn assert_sets(project: &Project) {
    assert_eq!(project.fate("1-2"), "sampled");
    assert_eq!(project.column("1-2", "FAIL_TO_PASS"), json!(["tests.test_core::test_mean"]));
    assert_eq!(
        project.column("1-2", "ANTICIPATION_FAIL_TO_PASS"),
        json!(["tests.test_core::test_empty"])
    );
}

#[test]
#[ignore = "slow"]
fn a_thousand_old_tests_run_at_most_five_times_over() {
    // Each but the first of the second kind passes only after the one before it.
    let in_order = "SEEN = [0]\n\n@pytest.mark.parametrize('n', range(60))\n\
        def test_in_order(n):\n    SEEN.append(n + 1)\n    assert n in SEEN\n\n";
    let project = chain(&(many(1000, "pass") + in_order), TEST_EMPTY);
    project.run(&["--set=params.repeats=1", "--set=params.test_budget=600"]);
    assert_sets(&project);
    assert!((4000..=5000).contains(&old_tests_run(&project)), "{}", old_tests_run(&project));
    assert_eq!(project.column("1-2", "cardinality(pr1_selected_tests)"), 101);
    assert_eq!(
        project.column("1-2", "anticipation_selected_tests"),
        json!(["tests.test_core::test_empty"])
    );
    let found_out = project.column("1-2", "flaky_tests");
    let found_out = found_out.as_array().unwrap();
    assert!(
        !found_out.is_empty() && found_out.iter().all(|id| id.to_string().contains("in_order"))
    );

    let before = old_tests_run(&project);
    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100 true");
    assert!(old_tests_run(&project) - before <= 100);
}

#[test]
#[ignore = "slow"]
fn a_slow_suite_is_thinned_out_around_the_touched_tests() {
    let project = chain(&many(2000, "__import__('time').sleep(0.02)"), TEST_EMPTY);
    project.run(&["--set=params.test_budget=0.2"]);
    assert_sets(&project);
    assert!(old_tests_run(&project) < 400, "{}", old_tests_run(&project));
    assert_eq!(project.grade("1-2", MEAN), "100 0 true");
}

#[test]
#[ignore = "slow"]
fn a_test_that_needs_others_before_it_is_graded_with_them() {
    let old = "SEEN = []\n\n".to_owned() + &many(30, "SEEN.append(n)");
    let project = chain(&old, &test("empty", "assert len(SEEN) == 30 and core.mean([]) == 0"));
    project.run(&["--set=params.max_tests=5"]);
    assert_sets(&project);
    assert_eq!(project.column("1-2", "anticipation_selected_tests"), Value::Null);
    assert_eq!(project.column("1-2", "cardinality(pr1_selected_tests)"), 6);
    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100 true");
}

#[test]
#[ignore = "slow"]
fn a_test_that_fails_only_after_others_is_still_held_out() {
    let old = "SEEN = []\n\n".to_owned() + &many(30, "SEEN.append(n)");
    let project = chain(&old, &test("empty", "assert len(SEEN) < 30 or core.mean([]) == 0"));
    project.run(&["--set=params.max_tests=5", "--set=params.fair=false", "--until=executable"]);
    let held_out =
        project.workspace.value("SELECT ANTICIPATION_FAIL_TO_PASS FROM executable WHERE gradeable");
    assert_eq!(held_out, json!(["tests.test_core::test_empty"]));
}

#[test]
#[ignore = "slow"]
fn other_files_guard_the_modules_that_a_change_leaves_alone() {
    let project = Project::start("");
    let own = |tests: &[&str]| format!("from lib import core\n\n{}", tests.concat());
    let version = |code: &str| format!("VERSION = 1\n\n{code}");
    project.repo.commit(
        ADD_MEAN,
        &[("lib/core.py", &version(MEAN)), ("tests/test_mean.py", &own(&[TEST_MEAN]))],
    );
    let tests = own(&[TEST_MEAN, TEST_EMPTY]);
    project
        .repo
        .commit(FIX_MEAN, &[("lib/core.py", &version(SAFE_MEAN)), ("tests/test_mean.py", &tests)]);
    project.run(&[]);
    assert_eq!(project.column("1-2", "PASS_TO_PASS"), json!(["tests.test_core::test_old"]));
    assert_eq!(project.grade("1-2", SAFE_MEAN), "100 100 true");
    assert_eq!(project.grade("1-2", &format!("VERSION = 2\n{SAFE_MEAN}")), "100 100 false");
    project.run(&["--set=params.suite=files"]);
    assert_eq!(project.fate("1-2"), "pr1_p2p_zero");
}

#[test]
#[ignore = "slow"]
fn a_data_file_that_is_a_test_stays_in_a_selection() {
    let collector = "import pytest\n\nclass Sample(pytest.Item):\n    def runtest(self): pass\n\n\
        class Samples(pytest.File):\n    def collect(self): yield Sample.from_parent(self, name='')\n\n\
        def pytest_collect_file(file_path, parent):\n    \
        if file_path.suffix == '.case': return Samples.from_parent(parent, path=file_path)\n";
    let project = Project::start("");
    project.repo.set_time(1_700_000_000);
    project
        .repo
        .commit("Test samples", &[("tests/conftest.py", collector), ("tests/average.case", "1")]);
    let old = many(20, "pass");
    project.land("Test more", "", &old);
    project.repo.write("tests/average.case", "2");
    project.land(ADD_MEAN, MEAN, &[&old, TEST_MEAN].concat());
    project.land(FIX_MEAN, SAFE_MEAN, &[&old, TEST_MEAN, TEST_EMPTY].concat());
    project.run(&["--set=params.max_tests=5", "--until=executable"]);
    let sets =
        project.workspace.sql("SELECT * FROM executable WHERE instance_id = 'lib__1-2'").remove(0);
    assert_eq!(sets["FAIL_TO_PASS"], json!(["tests.test_core::test_mean"]));
    assert!(sets["PASS_TO_PASS"].to_string().contains("average.case"), "{sets}");
}

#[test]
#[ignore = "slow"]
fn a_hang_is_traced_to_its_cause_and_held_out() {
    let project = Project::start("");
    let hanging =
        MEAN.replace("    return", "    values or __import__('time').sleep(60)\n    return");
    project.land(ADD_MEAN, &hanging, TEST_MEAN);
    project.land(FIX_MEAN, SAFE_MEAN, &[TEST_MEAN, TEST_EMPTY].concat());
    project.run(&["--set=params.test_timeout=2"]);
    assert_sets(&project);
    assert_eq!(project.workspace.value("SELECT finding FROM causes"), "first_failure");
}
