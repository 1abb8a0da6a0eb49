//! What a runner says while it works, and the report that is made of it.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Instant;

use serde::Deserialize;

use crate::model::report::{
    CollectionError, LEFT_OUT, Report, StateStatus, TestOutcome, TestResult,
};
use crate::sandbox::Exit;

#[derive(Debug, Deserialize)]
#[serde(tag = "event", rename_all = "snake_case")]
pub enum Event {
    /// Sent before any of the repository's code runs; without it, the fault is the harness's.
    Launched,
    /// A file, or every file in a folder, gave no tests.
    Uncollected {
        path: String,
        message: String,
    },
    /// Collection is over, and these will run. A key is unique, and the same in every round.
    Collected {
        tests: Vec<Collected>,
    },
    /// From a runner that meets its tests as it goes. It sends an empty `Collected` at its end.
    Found(Collected),
    /// The selection passes this test by.
    LeftOut(Collected),
    Started {
        key: String,
    },
    Finished {
        key: String,
        outcome: TestOutcome,
        message: String,
    },
    /// The runner came to its end in good order.
    Ended,
}

#[derive(Debug, Deserialize)]
pub struct Collected {
    key: String,
    test_id: String,
    file: String,
}

/// All that is known of a state's tests, over however many starts of the runner.
#[derive(Default)]
pub struct Progress {
    files: Vec<String>,
    tests: BTreeMap<String, TestResult>,
    uncollected: BTreeMap<String, String>,
    round: RoundProgress,
}

#[derive(Default)]
struct RoundProgress {
    launched: bool,
    collected: bool,
    running: Option<String>,
    /// When each test that has yet to return began.
    began: BTreeMap<String, Instant>,
    ended: bool,
}

fn is_open(test: &TestResult) -> bool {
    test.outcome == TestOutcome::NotRun && !test.is_left_out()
}

impl Progress {
    pub fn new(files: &[String]) -> Self {
        Self { files: files.to_vec(), ..Self::default() }
    }

    pub fn begin_round(&mut self) {
        self.round = RoundProgress::default();
    }

    pub fn record(&mut self, event: Event) {
        match event {
            Event::Launched => self.round.launched = true,
            Event::Uncollected { path, message } => {
                for file in self.files.iter().filter(|file| Path::new(file).starts_with(&path)) {
                    self.uncollected.entry(file.clone()).or_insert_with(|| message.clone());
                }
            }
            Event::Collected { tests } => {
                self.round.collected = true;
                // Ids that are made at random differ after a restart, and the old ones never run.
                self.tests.retain(|_, test| !is_open(test));
                tests.into_iter().for_each(|test| self.record(Event::Found(test)));
            }
            Event::Found(Collected { key, test_id, file }) => {
                self.tests.entry(key).or_insert(TestResult::not_run(test_id, file));
            }
            Event::LeftOut(test) => {
                let key = test.key.clone();
                self.record(Event::Found(test));
                self.settle(&key, TestOutcome::NotRun, LEFT_OUT.to_owned());
            }
            Event::Started { key } => {
                self.round.began.entry(key.clone()).or_insert_with(Instant::now);
                self.round.running = Some(key);
            }
            Event::Finished { key, outcome, message } => {
                if self.round.running.take_if(|running| *running == key).is_some() {
                    self.settle(&key, outcome, message);
                }
            }
            Event::Ended => self.round.ended = true,
        }
    }

    /// A test's first outcome is final.
    fn settle(&mut self, key: &str, outcome: TestOutcome, message: String) -> Option<&str> {
        let test = self.tests.get_mut(key).filter(|test| is_open(test))?;
        let began = self.round.began.remove(key);
        test.seconds += began.map_or(0.0, |began| began.elapsed().as_secs_f64());
        (test.outcome, test.message) = (outcome, message);
        Some(&test.test_id)
    }

    /// Blames the running test for the runner's `exit`, and gives its id.
    pub fn blame_running_test(&mut self, exit: Exit) -> Option<&str> {
        let key = self.round.running.take()?;
        let outcome = if exit == Exit::Stalled { TestOutcome::TimedOut } else { TestOutcome::Died };
        self.settle(&key, outcome, exit.to_string())
    }

    pub fn launched(&self) -> bool {
        self.round.launched
    }

    pub fn is_in_test(&self) -> bool {
        self.round.running.is_some()
    }

    pub fn is_complete(&self, collect_only: bool) -> bool {
        let all_ran = self.finished_keys().len() == self.tests.len();
        // With no test at all, only an orderly end shows that there really was none.
        let credible = self.round.ended || !self.tests.is_empty();
        self.round.collected && credible && (all_ran || collect_only)
    }

    /// Grows with every round that gets anywhere.
    pub fn settled(&self) -> usize {
        self.finished_keys().len() + self.uncollected.len()
    }

    pub fn finished_keys(&self) -> Vec<&str> {
        let finished = self.tests.iter().filter(|(_, test)| !is_open(test));
        finished.map(|(key, _)| key.as_str()).collect()
    }

    /// The files that may still give tests. One broken class leaves the rest of its file.
    pub fn files_left(&self) -> Vec<&str> {
        let has_tests = |file: &str| self.tests.values().any(|test| test.file == file);
        let files = self.files.iter().map(String::as_str);
        files.filter(|file| !self.uncollected.contains_key(*file) || has_tests(file)).collect()
    }

    pub fn report(self, state_status: StateStatus, detail: String) -> Report {
        let tests = self.tests.into_values().collect();
        let errors = self.uncollected.into_iter();
        let collection_errors =
            errors.map(|(file, message)| CollectionError { file, message }).collect();
        let mut report = Report { state_status, detail, tests, collection_errors };
        report.sort();
        report
    }
}
