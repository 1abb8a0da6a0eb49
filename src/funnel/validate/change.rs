//! The operator `test_change`: runs a change's tests after and before it, and settles which of
//! them every later state runs. The sets are made of its runs in SQL.

use std::collections::HashSet;

use anyhow::Result;
use git2::Repository;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::draw::{Budget, Suite};
use super::job::{Job, JobResult};
use super::probe::{Prober, Search};
use crate::engine::pipeline::operator::{Outcome, Settings};
use crate::engine::table::column::{Field, int, records, text, text_list};
use crate::engine::table::{Row, from_row};
use crate::languages::recipe;
use crate::model::report::{Report, StateStatus, TestOutcome, TestResult};
use crate::model::selection::{Selection, Survey, is_touched};
use crate::model::state::TreeSpec;

/// A second survey, where the first leaves a doubt, has this many times the budget.
const SECOND_LOOK: f64 = 12.0;
/// How many more surveys the wider files get, where slow ones have used up the time of the rest.
const MAX_RESUMED: usize = 3;
/// The limits, in seconds, on a test and on the run with which other files are tried.
const GLANCE: (u32, u32) = (10, 120);
/// No load on the machine makes a test this many times slower.
const SURE_HANG: f64 = 100.0;
/// Among this few tests, running the mended ones alone would save less than it costs to try it.
const FEW: usize = 10;

pub struct TestChange {
    suite: Suite,
    budget: Budget,
}

#[derive(Deserialize)]
struct Input {
    base_sha: String,
    /// The change's head.
    source_sha: String,
    runner: String,
    test_files: Vec<String>,
    wider_test_files: Option<Vec<String>>,
    touched_names: Option<Vec<String>>,
    other_test_files: Option<Vec<String>>,
    /// Whether other states will need just the tests that the change mends.
    is_fix: Option<bool>,
}

/// The same tests after and before a change.
struct Comparison {
    files: Vec<String>,
    /// Empty if it is all that the files have.
    selected: Vec<String>,
    head: JobResult,
    base: JobResult,
    /// The base with its own tests, where the change's cannot be collected there.
    base_own: Option<JobResult>,
}

#[derive(Serialize)]
struct Run {
    side: &'static str,
    attempt: i64,
    #[serde(flatten)]
    result: JobResult,
}

impl Search for TestChange {
    const REQUIRED: &[&str] = &["base_sha"];

    fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { suite: settings.param("suite")?, budget: Budget::of(settings)? })
    }

    fn fingerprint(&self) -> String {
        json!([2, self.suite, self.budget]).to_string()
    }

    fn output() -> Vec<Field> {
        let run = [vec![text("side"), int("attempt")], super::operators::result_columns()].concat();
        let lists = ["test_files", "selected_tests", "selected_for_mended"].map(text_list);
        [&lists[..], &[int("attempts"), records("runs", run)]].concat()
    }

    fn run(&self, row: &Row, _repo: &Repository, prober: &Prober) -> Result<Outcome> {
        let input: Input = from_row(row)?;
        // A recipe's command runs what it will.
        let suite = if input.runner == recipe::RUNNER { Suite::Files } else { self.suite };
        let touched = input.touched_names.as_deref().unwrap_or_default();
        let tester = Tester { input: &input, touched, prober, suite, budget: self.budget };
        let mut first = tester.explore()?;
        let (mut last, earlier) = match tester.settle(&mut first)? {
            Some(last) => (last, Some(first)),
            None => (first, None),
        };
        if !last.mended().is_empty() {
            // Repeats will not have the others, and must not seem to have lost them.
            last.head.report.keep_only(&last.selected);
        }
        let (for_mended, alone) = tester.isolate(&last)?;

        let attempts = 1 + i64::from(earlier.is_some());
        let mut sides = vec![("head", 1, last.head), ("base", 1, last.base)];
        if let Some(earlier) = earlier {
            sides.extend([("head", 2, earlier.head), ("base", 2, earlier.base)]);
        }
        sides.extend(last.base_own.map(|result| ("base_own", 1, result)));
        sides.extend(
            ["head_alone", "base_alone"]
                .into_iter()
                .zip(alone)
                .map(|(side, result)| (side, 1, result)),
        );
        let runs = sides.into_iter().map(|(side, attempt, result)| Run { side, attempt, result });
        let or_null = |ids: Vec<String>| Some(ids).filter(|ids| !ids.is_empty());
        Outcome::done(&json!({
            "test_files": last.files,
            "selected_tests": or_null(last.selected),
            "selected_for_mended": or_null(for_mended),
            "attempts": attempts,
            "runs": Vec::from_iter(runs),
        }))
    }
}

struct Tester<'a> {
    input: &'a Input,
    touched: &'a [String],
    prober: &'a Prober<'a>,
    suite: Suite,
    budget: Budget,
}

impl Tester<'_> {
    /// Finds the tests that the change mends, looking further only where a look leaves a doubt.
    fn explore(&self) -> Result<Comparison> {
        let (files, seconds) = (&self.input.test_files, self.budget.seconds);
        let mut found = self.survey(files, seconds)?;
        if found.is_partial() && found.is_in_doubt(self.touched) {
            found = self.survey(files, seconds * SECOND_LOOK)?;
        }
        let wider = self.input.wider_test_files.as_deref().unwrap_or_default();
        if found.has_run() && found.mended().is_empty() && !wider.is_empty() {
            let mut files = [files, wider].concat();
            files.sort();
            found = self.survey(&files, seconds * SECOND_LOOK)?;
            if found.has_run() && found.mended().is_empty() {
                return Ok(self.resume(&found)?.unwrap_or(found));
            }
        }
        Ok(found)
    }

    /// Surveys the files that `first` did not get through, until one has a mended test.
    fn resume(&self, first: &Comparison) -> Result<Option<Comparison>> {
        let mut files = first.unfinished();
        for _ in 0..MAX_RESUMED {
            if files.is_empty() {
                break;
            }
            let found = self.survey(&files, self.budget.seconds * SECOND_LOOK)?;
            if !found.mended().is_empty() {
                return Ok(Some(found));
            }
            files = found.unfinished();
        }
        Ok(None)
    }

    fn survey(&self, files: &[String], seconds: f64) -> Result<Comparison> {
        let survey = (self.suite == Suite::Bounded)
            .then(|| Survey { touched: self.touched.to_vec(), seconds });
        let head = self.at_head(files, Selection { survey, ..Selection::default() })?;
        // The base gets the same tests, so that none can fail there for want of one that ran before it.
        let is_spared =
            |test: &TestResult| test.is_left_out() || test.outcome == TestOutcome::TimedOut;
        let tests = &head.report.tests;
        let selected = match self.suite == Suite::Bounded && tests.iter().any(is_spared) {
            true => ids(tests.iter().filter(|test| !is_spared(test))),
            false => Vec::new(),
        };
        let base = self.at_base(files, &selected, &head.report, true)?;
        let mut found = Comparison { files: files.to_vec(), selected, head, base, base_own: None };
        let is_uncollected = |test: &TestResult| found.base.report.result(&test.test_id).is_none();
        if found.has_run()
            && !found.base.report.collection_errors.is_empty()
            && passed(&found.head.report).any(is_uncollected)
        {
            found.base_own =
                Some(self.at_base(files, &found.selected, &found.head.report, false)?);
        }
        Ok(found)
    }

    /// Runs the tests that are to be graded, if they are not just those of `first`, which then keeps
    /// only these and counts as a repeat. Gives none if the sets cannot do without the others.
    fn settle(&self, first: &mut Comparison) -> Result<Option<Comparison>> {
        let (mended, kept) = (ids(first.mended()), first.kept());
        let is_large =
            self.suite == Suite::Bounded && (first.is_partial() || kept.len() > self.budget.tests);
        let others = match !mended.is_empty() && (!first.is_partial() || kept.is_empty()) {
            true => self.others(&first.files)?,
            false => Vec::new(),
        };
        if mended.is_empty() || !is_large && others.is_empty() {
            return Ok(None);
        }
        let kept = if is_large { self.budget.draw(kept, self.touched) } else { kept };
        let own = [mended.clone(), ids(kept)].concat();
        let mut selected = [own.clone(), ids(&others)].concat();
        selected.sort();
        let mut files = first.files.clone();
        for test in &others {
            files.extend((!files.contains(&test.file)).then(|| test.file.clone()));
        }

        let head = self.at_head(&files, Selection::only(selected.clone()))?;
        if !mended.iter().all(|id| head.report.passed(id)) {
            return Ok(None);
        }
        let base = self.at_base(&files, &selected, &head.report, true)?;
        let mut last = Comparison { files, selected, head, base, base_own: first.base_own.take() };
        let still_mended: HashSet<String> = ids(last.mended()).into_iter().collect();
        let loses_the_rest = last.kept().is_empty() && own.len() > mended.len();
        if loses_the_rest || !mended.iter().all(|id| still_mended.contains(id)) {
            first.base_own = last.base_own;
            return Ok(None);
        }
        // One pair of runs is too little to make a test of another file part of the task.
        let is_steady = |test: &&TestResult| {
            last.head.report.passed(&test.test_id) && last.base.report.passed(&test.test_id)
        };
        let steady = [own, ids(others.iter().filter(is_steady))].concat();
        // Every run names every one of them, or a test would seem to come and go.
        for result in [&mut last.head, &mut last.base, &mut first.head, &mut first.base] {
            let report = &mut result.report;
            report.keep_only(&steady);
            let unseen = Vec::from_iter(others.iter().filter(|test| !report.passed(&test.test_id)));
            report.tests.extend(
                unseen
                    .iter()
                    .map(|test| TestResult::not_run(test.test_id.clone(), test.file.clone())),
            );
            report.sort();
        }
        last.base_own.iter_mut().for_each(|result| result.report.keep_only(&steady));
        Ok(Some(last))
    }

    /// Tests that pass at the head, in files that the change leaves alone.
    fn others(&self, chosen: &[String]) -> Result<Vec<TestResult>> {
        let mut files = self.input.other_test_files.clone().unwrap_or_default();
        files.retain(|file| !chosen.contains(file));
        if files.is_empty() || self.suite == Suite::Files {
            return Ok(Vec::new());
        }
        let mut job = self.job(&self.input.source_sha, &files, Selection::default())?;
        let budget =
            if self.suite == Suite::Bounded { self.budget.half() } else { Budget::UNLIMITED };
        if self.suite == Suite::Bounded {
            job.selection.survey =
                Some(Survey { touched: Vec::new(), seconds: budget.seconds / 2.0 });
            job.limits.test_timeout = job.limits.test_timeout.min(GLANCE.0);
            job.limits.timeout = job.limits.timeout.min(GLANCE.1);
        }
        let report = self.prober.glance(&job)?.report;
        let is_its_own = |test: &&TestResult| files.contains(&test.file);
        Ok(budget
            .draw(passed(&report).filter(is_its_own).collect(), &[])
            .into_iter()
            .cloned()
            .collect())
    }

    /// What a state must run to ask about the mended tests: just those, if they pass and fail alone as they did among the rest.
    fn isolate(&self, last: &Comparison) -> Result<(Vec<String>, Vec<JobResult>)> {
        let mended = ids(last.mended());
        let is_worth_it = last.head.report.tests.len() > mended.len() + FEW
            && self.input.runner != recipe::RUNNER;
        if self.input.is_fix != Some(true) || mended.is_empty() || !is_worth_it {
            return Ok((last.selected.clone(), Vec::new()));
        }
        let mut runs = vec![self.at_head(&last.files, Selection::only(mended.clone()))?];
        let mut is_alike = mended.iter().all(|id| runs[0].report.passed(id));
        // A fault such as leaked state shows only after another test. A hang is too dear to see again.
        let failed = |id: &String| {
            last.base.report.result(id).is_some_and(|test| test.outcome != TestOutcome::TimedOut)
        };
        if is_alike && mended.iter().any(failed) {
            let base = self.at_base(&last.files, &mended, &runs[0].report, true)?;
            is_alike = base.report.state_status == StateStatus::Ran
                && !mended.iter().any(|id| base.report.passed(id));
            runs.push(base);
        }
        Ok((if is_alike { mended } else { last.selected.clone() }, runs))
    }

    fn job(&self, sha: &str, files: &[String], selection: Selection) -> Result<Job> {
        let tree = TreeSpec { test_files: files.to_vec(), ..TreeSpec::at(sha) };
        Ok(Job { tree, selection, ..self.prober.job()? })
    }

    fn at_head(&self, files: &[String], selection: Selection) -> Result<JobResult> {
        self.prober.run(&self.job(&self.input.source_sha, files, selection)?)
    }

    fn at_base(
        &self,
        files: &[String],
        selected: &[String],
        head: &Report,
        has_new_tests: bool,
    ) -> Result<JobResult> {
        let mut job = self.job(&self.input.base_sha, files, Selection::only(selected.to_vec()))?;
        job.tree.restore_sha = has_new_tests.then(|| self.input.source_sha.clone());
        let quick = f64::from(job.limits.test_timeout) / SURE_HANG;
        let hangs = |id: &str| head.result(id).is_some_and(|at_head| at_head.seconds < quick);
        self.prober.run_doubting(&job, |report| report.has_timed_out_beyond(hangs))
    }
}

impl Comparison {
    fn has_run(&self) -> bool {
        let mut results = [&self.head, &self.base].into_iter().chain(&self.base_own);
        results.all(|result| result.report.state_status == StateStatus::Ran)
    }

    fn is_partial(&self) -> bool {
        self.head.report.tests.iter().any(TestResult::is_left_out)
    }

    /// The files with tests that were left out, but for the first, which had all of the time.
    fn unfinished(&self) -> Vec<String> {
        let tests = &self.head.report.tests;
        let is_unfinished =
            |file: &&String| tests.iter().any(|test| test.file == **file && test.is_left_out());
        self.files.iter().skip(1).filter(is_unfinished).cloned().collect()
    }

    /// Whether a test that was left out may be the mended one, or one that a touched test needs.
    fn is_in_doubt(&self, touched: &[String]) -> bool {
        let tests = self.head.report.tests.iter();
        let mut touched = tests.filter(|test| is_touched(&test.test_id, touched)).peekable();
        self.has_run()
            && (touched.peek().is_none() && self.mended().is_empty()
                || touched
                    .any(|test| matches!(test.outcome, TestOutcome::Failed | TestOutcome::Error)))
    }

    /// The tests that pass at the head, with an outcome before it that `is_wanted`.
    fn passing(&self, is_wanted: fn(Option<TestOutcome>) -> bool) -> Vec<&TestResult> {
        let before = |id: &str| {
            let mut results = [&self.base].into_iter().chain(&self.base_own);
            results.find_map(|result| Some(result.report.result(id)?.outcome))
        };
        passed(&self.head.report)
            .filter(|test| self.has_run() && is_wanted(before(&test.test_id)))
            .collect()
    }

    fn mended(&self) -> Vec<&TestResult> {
        self.passing(|before| !matches!(before, Some(TestOutcome::Passed | TestOutcome::NotRun)))
    }

    fn kept(&self) -> Vec<&TestResult> {
        self.passing(|before| before == Some(TestOutcome::Passed))
    }
}

fn passed(report: &Report) -> impl Iterator<Item = &TestResult> {
    report.tests.iter().filter(|test| report.passed(&test.test_id))
}

fn ids<'a>(tests: impl IntoIterator<Item = &'a TestResult>) -> Vec<String> {
    tests.into_iter().map(|test| test.test_id.clone()).collect()
}
