//! Operators that decide which tree to test next by how the last one did.

use std::cell::Cell;

use anyhow::Result;
use git2::Repository;
use serde_json::Value;

use super::job::{Job, JobResult};
use super::operators::{RunTests, run_for, timed_out, unless_slow_twice};
use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::table::column::Field;
use crate::engine::table::{Row, text_of};
use crate::model::report::Report;
use crate::model::state::TreeSpec;

const HURRIED_TEST_TIMEOUT: u32 = 10;

/// One such search. Its row also has what `run_tests` needs besides a tree.
pub trait Search: Send + Sync + Sized + 'static {
    const REQUIRED: &[&str];

    fn new(settings: &Settings) -> Result<Self>;

    /// A version, and its settings.
    fn fingerprint(&self) -> String;

    fn output() -> Vec<Field>;

    fn run(&self, row: &Row, repo: &Repository, prober: &Prober) -> Result<Outcome>;
}

pub struct Prober<'a> {
    run_tests: &'a RunTests,
    row: &'a Row,
    context: &'a Context,
    timed_out: Cell<bool>,
}

impl Prober<'_> {
    /// Runs the row's selection of tests on `tree`.
    pub fn test(&self, tree: &TreeSpec) -> Result<Report> {
        Ok(self.run(&Job { tree: tree.clone(), ..self.job()? })?.report)
    }

    /// What `run_tests` would run for the row.
    pub fn job(&self) -> Result<Job> {
        self.run_tests.job(self.row)
    }

    pub fn run(&self, job: &Job) -> Result<JobResult> {
        self.run_doubting(job, Report::has_timed_out)
    }

    /// Runs a job a second time if it `may_be_load` that took it past a time limit.
    pub fn run_doubting(
        &self,
        job: &Job,
        may_be_load: impl Fn(&Report) -> bool,
    ) -> Result<JobResult> {
        let result = unless_slow_twice(|| self.glance(job), |one| may_be_load(&one.report))?;
        self.timed_out.update(|earlier| earlier || result.report.has_timed_out());
        Ok(result)
    }

    /// Runs a job that is likely to hang, and waits only briefly for each test.
    pub fn hurry(&self, mut job: Job) -> Result<Report> {
        job.limits.test_timeout = job.limits.test_timeout.min(HURRIED_TEST_TIMEOUT);
        Ok(self.glance(&job)?.report)
    }

    /// Runs a job whose time limits are its own, and may be reached without harm.
    pub fn glance(&self, job: &Job) -> Result<JobResult> {
        run_for(self.row, job, self.context)
    }
}

pub fn operator<S: Search>(settings: &Settings) -> Result<Box<dyn Operator>> {
    Ok(Box::new(Probing { run_tests: RunTests::new(settings)?, search: S::new(settings)? }))
}

struct Probing<S> {
    run_tests: RunTests,
    search: S,
}

impl<S: Search> Operator for Probing<S> {
    fn fingerprint(&self) -> String {
        format!("{} {}", self.search.fingerprint(), self.run_tests.fingerprint())
    }

    fn limits(&self) -> Option<Value> {
        self.run_tests.limits()
    }

    fn holds(&self, result: &Row, made_under: Option<&Value>) -> bool {
        self.run_tests.holds(result, made_under)
    }

    fn is_worth_retrying(&self, result: &Row) -> bool {
        timed_out(result)
    }

    fn required(&self) -> Vec<String> {
        let own = S::REQUIRED.iter().map(|name| (*name).to_owned());
        own.chain(self.run_tests.required()).collect()
    }

    fn unkeyed(&self) -> &[&str] {
        self.run_tests.unkeyed()
    }

    fn output(&self) -> Vec<Field> {
        S::output()
    }

    fn prepare(&self, rows: &Rows, context: &Context) -> Result<()> {
        self.run_tests.prepare(rows, context)
    }

    fn fetched_columns(&self) -> &[&str] {
        self.run_tests.fetched_columns()
    }

    fn fetch(&self, row: &Row, context: &Context) -> Result<()> {
        self.run_tests.fetch(row, context)
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        let repo = crate::git::open(text_of(row, "clone_path").as_ref())?;
        let run_tests = &self.run_tests;
        let prober = Prober { run_tests, row, context, timed_out: Cell::default() };
        let mut outcome = self.search.run(row, &repo, &prober)?;
        // It is no column of the table, but a higher limit must find the search.
        if let Outcome::Done(row) | Outcome::Rejected { row, .. } = &mut outcome
            && prober.timed_out.get()
        {
            row.insert("state_status".into(), "timed_out".into());
        }
        Ok(outcome)
    }
}
