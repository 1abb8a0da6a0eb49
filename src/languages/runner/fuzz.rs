//! Mutated output of test runners.

use super::*;
use crate::engine::fuzz;
use crate::model::report::TestOutcome;

const EVENTS: &str = r#"[{"event": "launched"}, {"event": "uncollected", "path": "tests/b.py", "message": "no"},
    {"event": "collected", "tests": [{"key": "1", "test_id": "a::x", "file": "tests/a.py"}]},
    {"event": "found", "key": "2", "test_id": "a::x", "file": "tests/a.py"},
    {"event": "started", "key": "1"}, {"event": "finished", "key": "1", "outcome": "passed", "message": ""},
    {"event": "started", "key": "2"}, {"event": "finished", "key": "2", "outcome": "failed", "message": "no"},
    {"event": "found", "key": "3", "test_id": "a::y", "file": "tests/a.py"}, {"event": "started", "key": "3"},
    {"event": "ended"}]"#;

fn outcomes(lines: impl Iterator<Item = String>) -> Vec<(String, TestOutcome)> {
    let mut progress = Progress::new(&["tests/a.py".into(), "tests/b.py".into()]);
    let (test_timeout, heard) = (Duration::ZERO, Instant::now());
    let mut follower = Follower { token: "token", progress: &mut progress, test_timeout, heard };
    lines.for_each(|line| follower.line(format!("token{line}").as_bytes()));
    progress.blame_running_test(Exit::Code(1));
    let tests = progress.report(StateStatus::Ran, String::new()).tests;
    tests.into_iter().map(|test| (test.test_id, test.outcome)).collect()
}

#[test]
fn any_events_give_each_test_once_and_no_pass_that_was_not_reported() {
    fuzz::run(&[EVENTS], |text| {
        let events: Vec<serde_json::Value> = serde_json::from_str(text).unwrap_or_default();
        let tests = outcomes(events.iter().map(ToString::to_string).chain([text.to_owned()]));
        assert!(tests.is_sorted_by(|a, b| a.0 < b.0));
        let passes = tests.iter().filter(|(_, outcome)| *outcome == TestOutcome::Passed);
        assert!(passes.count() <= text.matches("passed").count());
        if text == EVENTS {
            assert_eq!(
                tests,
                [("a::x".into(), TestOutcome::Failed), ("a::y".into(), TestOutcome::Died)]
            );
        }
    });
}

#[test]
fn an_event_nested_past_the_limit_is_passed_over() {
    let found = |depth: usize| {
        let extra = "[".repeat(depth) + &"]".repeat(depth);
        format!(
            r#"{{"event": "found", "key": "{depth}", "test_id": "{depth}", "file": "", "x": {extra}}}"#
        )
    };
    assert_eq!(
        outcomes([100, 1_000_000].map(found).into_iter()),
        [("100".into(), TestOutcome::NotRun)]
    );
}
