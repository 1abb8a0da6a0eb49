//! What `test2json` says of one run of a test.

use std::collections::HashMap;

use serde::Deserialize;

use crate::model::report::TestOutcome;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
pub struct Event {
    pub action: String,
    pub test: String,
    pub output: String,
}

impl Event {
    /// `has_ended` is false if `test2json` was killed.
    pub fn all(output: &str, has_ended: bool) -> Vec<Self> {
        let mut events: Vec<Self> =
            output.lines().filter_map(|line| serde_json::from_str(line).ok()).collect();
        // The last verdict is only the exit status, under the name of whichever test was running.
        events.pop_if(|event| has_ended && event.action != "output");
        events
    }

    pub fn verdict(&self) -> Option<TestOutcome> {
        match &*self.action {
            "pass" => Some(TestOutcome::Passed),
            "skip" => Some(TestOutcome::Skipped),
            "fail" => Some(TestOutcome::Failed),
            _ => None,
        }
    }

    /// Its output, unless that only tells of progress.
    pub fn printed(&self) -> &str {
        let is_mark = |mark: &&str| self.output.trim_start().starts_with(*mark);
        if ["=== ", "--- PASS"].iter().any(is_mark) { "" } else { &self.output }
    }
}

/// A test or a subtest that has started.
#[derive(Default)]
pub struct Started {
    pub name: String,
    /// Its place among the run's tests. The test itself is the first, and has none.
    pub parent: Option<usize>,
    pub verdict: Option<TestOutcome>,
    /// The place of its verdict among the run's events.
    pub ended_at: usize,
    /// It is parallel, and waits for its turn.
    pub is_paused: bool,
    pub printed: String,
}

/// The test `name`, and then its subtests as they started.
pub fn started(name: &str, events: &[Event]) -> Vec<Started> {
    let mut tests = vec![Started { name: name.to_owned(), ..Started::default() }];
    let mut places = HashMap::from([(name, 0)]);
    let prefix = format!("{name}/");
    for (at, event) in events.iter().enumerate() {
        let own = event.test.as_str();
        if event.action == "run" && own.starts_with(&prefix) && !places.contains_key(own) {
            // A name may hold slashes of its own, so only a test that is running can be its parent.
            let outer = own.rmatch_indices('/').filter_map(|(end, _)| places.get(&own[..end]));
            let parent =
                outer.copied().find(|&at| tests[at].verdict.is_none() && !tests[at].is_paused);
            places.insert(own, tests.len());
            tests.push(Started {
                name: own.to_owned(),
                parent: parent.or(Some(0)),
                ..Started::default()
            });
        }
        let test = &mut tests[places.get(own).copied().unwrap_or_default()];
        test.printed += event.printed();
        match event.verdict() {
            _ if test.name != own => {}
            Some(verdict) => (test.verdict, test.ended_at) = (test.verdict.max(Some(verdict)), at),
            None if event.action == "pause" => test.is_paused = true,
            None => test.is_paused &= event.action != "cont",
        }
        // Unmarked, verdicts are taken for output once the first has run on from an open line.
        for (mark, verdict) in UNMARKED {
            let named = event.output.split_once(mark).and_then(|(_, rest)| rest.rsplit_once(" ("));
            if let Some(&at) = named.and_then(|(name, _)| places.get(name)) {
                tests[at].verdict = tests[at].verdict.max(Some(verdict));
            }
        }
    }
    tests
}

const UNMARKED: [(&str, TestOutcome); 3] = [
    ("    --- PASS: ", TestOutcome::Passed),
    ("    --- SKIP: ", TestOutcome::Skipped),
    ("    --- FAIL: ", TestOutcome::Failed),
];
