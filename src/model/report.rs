//! How the tests of one state went.

use std::collections::HashSet;
use std::sync::LazyLock;

use regex::Regex;
use serde::{Deserialize, Serialize};

/// From best to worst: tests that share an id get the worst of their outcomes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestOutcome {
    Passed,
    Skipped,
    Xfailed,
    NotRun,
    /// Its set-up or teardown failed.
    Error,
    Failed,
    TimedOut,
    /// The runner's process ended during this test.
    Died,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StateStatus {
    #[default]
    Ran,
    TimedOut,
    RunnerDied,
    BuildFailed,
    PatchDoesNotApply,
    TransplantDoesNotApply,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TestResult {
    pub test_id: String,
    pub file: String,
    pub outcome: TestOutcome,
    pub message: String,
    #[serde(skip)]
    pub seconds: f64,
}

/// The message of a test that the state's selection passed by.
pub const LEFT_OUT: &str = "left out";

impl TestResult {
    pub fn not_run(test_id: String, file: String) -> Self {
        Self { test_id, file, outcome: TestOutcome::NotRun, message: String::new(), seconds: 0.0 }
    }

    pub fn is_left_out(&self) -> bool {
        self.outcome == TestOutcome::NotRun && self.message == LEFT_OUT
    }

    /// Whether it failed with much the same message. The SQL macro `gist` has the same rule.
    pub fn fails_like(&self, other: Option<&str>) -> bool {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            let heading = r"^[^\n]*(:[ \t]*\n|expect\(|--- FAIL)";
            let varying =
                r"\n\s+at .*|\(\d+\) panicked|0x[0-9a-f]+|\.[a-z]+(?::[0-9]+){1,2}|/tmp/\S+";
            [heading, varying].map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
        });
        let [heading, varying] = &*PATTERNS;
        let gist = |message: &str| {
            let first = message.lines().next().filter(|_| !heading.is_match(message));
            varying.replace_all(first.unwrap_or(message), "").into_owned()
        };
        self.outcome > TestOutcome::NotRun
            && other.is_some_and(|other| gist(other) == gist(&self.message))
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CollectionError {
    pub file: String,
    pub message: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Report {
    pub state_status: StateStatus,
    pub detail: String,
    pub tests: Vec<TestResult>,
    pub collection_errors: Vec<CollectionError>,
}

impl Report {
    /// The report of a state that never reached its tests.
    pub fn without_tests(state_status: StateStatus, detail: String) -> Self {
        Self { state_status, detail, ..Self::default() }
    }

    /// A state that did not run to its end has no results.
    pub fn result(&self, test_id: &str) -> Option<&TestResult> {
        let at = self.tests.binary_search_by(|test| test.test_id.as_str().cmp(test_id)).ok()?;
        (self.state_status == StateStatus::Ran).then(|| &self.tests[at])
    }

    pub fn passed(&self, test_id: &str) -> bool {
        self.result(test_id).is_some_and(|test| test.outcome == TestOutcome::Passed)
    }

    /// Whether one of `ids` has failed in a way that may be chance. A file that is not collected is
    /// none, and nor is a time-out.
    pub fn may_be_unlucky(&self, ids: &[String]) -> bool {
        let may_be = |id: &String| match self.result(id) {
            Some(test) => !matches!(test.outcome, TestOutcome::Passed | TestOutcome::TimedOut),
            None => self.collection_errors.is_empty(),
        };
        self.state_status == StateStatus::Ran && ids.iter().any(may_be)
    }

    /// Counts as passed those of `ids` that pass only in `again`, and gives them. They keep their messages.
    pub fn take_passes(&mut self, again: &Self, ids: &[String]) -> Vec<String> {
        let mut flaky = ids.to_vec();
        flaky.retain(|id| !self.passed(id) && again.passed(id));
        for pass in flaky.iter().filter_map(|id| again.result(id)) {
            match self.tests.binary_search_by(|test| test.test_id.cmp(&pass.test_id)) {
                Ok(at) => self.tests[at].outcome = TestOutcome::Passed,
                Err(at) => self.tests.insert(at, pass.clone()),
            }
        }
        flaky
    }

    pub fn has_timed_out(&self) -> bool {
        self.has_timed_out_beyond(|_| false)
    }

    /// The same, leaving aside the tests whose id is `known_to_hang`.
    pub fn has_timed_out_beyond(&self, known_to_hang: impl Fn(&str) -> bool) -> bool {
        let mut slow = self.tests.iter().filter(|test| test.outcome == TestOutcome::TimedOut);
        self.state_status == StateStatus::TimedOut || slow.any(|test| !known_to_hang(&test.test_id))
    }

    /// Drops every test but `ids`, unless there are none.
    pub fn keep_only(&mut self, ids: &[String]) {
        let ids: HashSet<&String> = ids.iter().collect();
        self.tests.retain(|test| ids.is_empty() || ids.contains(&test.test_id));
    }

    /// Orders the tests by id, and keeps the worst of those that share one.
    pub fn sort(&mut self) {
        self.tests.sort_by(|a, b| a.test_id.cmp(&b.test_id).then(b.outcome.cmp(&a.outcome)));
        self.tests.dedup_by(|later, first| later.test_id == first.test_id);
    }
}

/// An outcome or a status as the tables spell it.
pub fn name(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}
