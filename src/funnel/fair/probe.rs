//! Operators that decide which tree to test next by how the last one did.

use std::cell::Cell;
use std::marker::PhantomData;
use std::path::PathBuf;

use anyhow::{Result, bail};
use git2::Repository;
use serde::Deserialize;
use serde_json::Value;

use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::table::column::Field;
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::{RunTests, timed_out};
use crate::model::report::Report;
use crate::model::state::TreeSpec;

/// One such search. Its row also has what `run_tests` needs besides a tree.
pub trait Search: Send + Sync + 'static {
    const VERSION: u32;
    const REQUIRED: &[&str];

    fn output() -> Vec<Field>;

    fn run(row: &Row, repo: &Repository, prober: &Prober) -> Result<Outcome>;
}

pub struct Prober<'a> {
    run_tests: &'a dyn Operator,
    row: &'a Row,
    context: &'a Context,
    timed_out: Cell<bool>,
}

impl Prober<'_> {
    pub fn test(&self, tree: &TreeSpec) -> Result<Report> {
        let mut row = self.row.clone();
        row.extend(serde_json::from_value::<Row>(serde_json::to_value(tree)?)?);
        match self.run_tests.run(&row, self.context)? {
            Outcome::Done(report) => {
                self.timed_out.update(|earlier| earlier || timed_out(&report));
                from_row(&report)
            }
            _ => bail!("the tests gave no report"),
        }
    }
}

pub fn operator<S: Search>(settings: &Settings) -> Result<Box<dyn Operator>> {
    Ok(Box::new(Probing::<S> { run_tests: RunTests::create(settings)?, search: PhantomData }))
}

struct Probing<S> {
    run_tests: Box<dyn Operator>,
    search: PhantomData<S>,
}

impl<S: Search> Operator for Probing<S> {
    fn fingerprint(&self) -> String {
        format!("{} {}", S::VERSION, self.run_tests.fingerprint())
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
        #[derive(Deserialize)]
        struct Place {
            clone_path: PathBuf,
        }
        let repo = crate::git::open(&from_row::<Place>(row)?.clone_path)?;
        let run_tests = self.run_tests.as_ref();
        let prober = Prober { run_tests, row, context, timed_out: Cell::default() };
        let mut outcome = S::run(row, &repo, &prober)?;
        // It is no column of the table, but a higher limit must find the search.
        if let Outcome::Done(row) | Outcome::Rejected { row, .. } = &mut outcome
            && prober.timed_out.get()
        {
            row.insert("state_status".into(), "timed_out".into());
        }
        Ok(outcome)
    }
}
