//! The operator `grade`: `run_tests` on a patch, with a check on who is to blame when it goes badly.
//!
//! A broken environment looks just like a patch that breaks everything. So when a state dies, or
//! fails tests that the patch was only meant to leave alone, the human's own commit is run as a
//! control. If that fails too, the row fails: it has no score and is not remembered as an answer.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::table::column::Field;
use crate::table::{Row, from_row};
use crate::testbed::RunTests;

const CONTROL_COLUMNS: [&str; 3] = ["kept_tests", "control_files", "control_tests"];
const PATCH_COLUMNS: [&str; 7] = [
    "patch",
    "transplant_base_sha",
    "transplant_head_sha",
    "restore_sha",
    "overlay_base_sha",
    "overlay_sha",
    "overlay_form",
];

pub struct Grade {
    run_tests: Box<dyn Operator>,
    unkeyed: Vec<&'static str>,
    /// What this invocation has learnt of each control: whether it last passed.
    controls: Mutex<HashMap<blake3::Hash, bool>>,
}

#[derive(Deserialize)]
struct Control {
    restore_sha: String,
    environment: String,
    kept_tests: Option<Vec<String>>,
    control_files: Vec<String>,
    control_tests: Vec<String>,
}

#[derive(Deserialize)]
struct Report {
    state_status: String,
    detail: Option<String>,
    tests: Vec<Test>,
    collection_errors: Vec<Value>,
}

#[derive(Deserialize)]
struct Test {
    test_id: String,
    outcome: String,
}

impl Report {
    fn not_passed<'a>(&self, wanted: &'a [String]) -> Vec<&'a String> {
        let passed = self.tests.iter().filter(|test| test.outcome == "passed");
        let passed: HashSet<&String> = passed.map(|test| &test.test_id).collect();
        wanted.iter().filter(|id| !passed.contains(id)).collect()
    }

    fn looks_broken(&self, kept_tests: &[String]) -> bool {
        !self.collection_errors.is_empty()
            || self.tests.iter().all(|test| test.outcome != "passed")
            || !self.not_passed(kept_tests).is_empty()
    }

    /// This report's verdict on the harness, if it is the control's.
    fn health(&self, control_tests: &[String]) -> Result<(), String> {
        let cause = match self.not_passed(control_tests)[..] {
            _ if self.state_status != "ran" => {
                format!("{}: {}", self.state_status, self.detail.as_deref().unwrap_or_default())
            }
            [] => return Ok(()),
            ref all @ [first, ..] => format!("{} test(s) fail, such as {first}", all.len()),
        };
        Err(format!("the gold commit does not pass its own tests here either ({cause})"))
    }
}

impl Grade {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let unkeyed = ["clone_path", "synthetic"].into_iter().chain(CONTROL_COLUMNS).collect();
        let run_tests = RunTests::create(settings)?;
        Ok(Box::new(Self { run_tests, unkeyed, controls: Mutex::default() }))
    }

    fn known(&self, control: blake3::Hash) -> Option<bool> {
        self.controls.lock().ok()?.get(&control).copied()
    }

    fn learn(&self, control: blake3::Hash, health: Result<(), String>) -> Result<()> {
        if let Ok(mut controls) = self.controls.lock() {
            controls.insert(control, health.is_ok());
        }
        health.map_err(|why| anyhow!(why))
    }
}

impl Operator for Grade {
    fn fingerprint(&self) -> String {
        format!("1 {}", self.run_tests.fingerprint())
    }

    fn required(&self) -> Vec<String> {
        let own = CONTROL_COLUMNS.into_iter().chain(["restore_sha"]).map(String::from);
        own.chain(self.run_tests.required()).collect()
    }

    fn unkeyed(&self) -> &[&str] {
        &self.unkeyed
    }

    fn output(&self) -> Vec<Field> {
        self.run_tests.output()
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
        let control: Control = from_row(row)?;
        let identity = json!([control.restore_sha, control.environment, control.control_tests]);
        let key = blake3::hash(identity.to_string().as_bytes());
        let outcome = self.run_tests.run(row, context)?;
        let Outcome::Done(output) = &outcome else { return Ok(outcome) };
        let report: Report = from_row(output)?;
        if report.health(&control.control_tests).is_ok() {
            self.learn(key, Ok(()))?;
            return Ok(outcome);
        }
        let needs_control = match report.state_status.as_str() {
            // After a failed control, nothing is believed until one passes.
            "ran" => self.known(key).map_or_else(
                || report.looks_broken(&control.kept_tests.unwrap_or_default()),
                |has_passed| !has_passed,
            ),
            // A death or a time-out may come from the machine's state at this moment.
            status => !status.ends_with("does_not_apply"),
        };
        if needs_control {
            let mut plain = row.clone();
            plain.retain(|name, _| !PATCH_COLUMNS.contains(&name.as_str()));
            plain.insert("source_sha".into(), control.restore_sha.into());
            plain.insert("test_files".into(), control.control_files.into());
            match self.run_tests.run(&plain, context)? {
                Outcome::Done(output) => {
                    self.learn(key, from_row::<Report>(&output)?.health(&control.control_tests))?;
                }
                unanswered => return Ok(unanswered),
            }
        }
        Ok(outcome)
    }

    fn finish(&self, context: &Context) -> Result<()> {
        self.run_tests.finish(context)
    }

    fn concurrency(&self, context: &Context) -> usize {
        self.run_tests.concurrency(context)
    }
}
