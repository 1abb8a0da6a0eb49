//! The operator `grade`: `run_tests` on a patch, with a check on who is to blame when it goes badly.
//!
//! A broken environment looks just like a patch that breaks everything. So when a state dies, or
//! fails tests that the patch was only meant to leave alone, the human's own commit is run as a
//! control. If that fails the task's tests too, the row fails: it has no score and is not remembered
//! as an answer. A test to leave alone that the control fails, or that the patch passes at a second
//! try, is flaky: it is listed in `doubtful_tests`, and the other outcomes stand. So is a test of X or Y
//! that passes at a second try, and that counts as passed.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::table::column::{Field, text_list};
use crate::engine::table::{Row, from_row, text_of};
use crate::funnel::validate::{RunTests, tree};
use crate::git::files::Files;
use crate::languages::environment::Environment;
use crate::model::report;
use crate::model::report::{Report, StateStatus};
use crate::model::state::TreeSpec;

const CONTROL_COLUMNS: [&str; 3] = ["kept_tests", "control_files", "control_tests"];
/// What the control runs of its files; an optional column.
const CONTROL_SELECTION: &str = "control_selected_tests";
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
    /// What this invocation has last learnt of each control.
    controls: Mutex<HashMap<blake3::Hash, Finding>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Finding {
    Broken,
    /// The task's tests pass.
    Working,
    /// So do all those to leave alone.
    Steady,
}

#[derive(Deserialize)]
struct Control {
    restore_sha: String,
    environment: String,
    kept_tests: Option<Vec<String>>,
    /// The tests of X or Y that get a second try; an optional column.
    counted_tests: Option<Vec<String>>,
    control_files: Vec<String>,
    control_tests: Vec<String>,
}

impl Control {
    fn key(&self) -> blake3::Hash {
        let identity = json!([self.restore_sha, self.environment, self.control_tests]);
        blake3::hash(identity.to_string().as_bytes())
    }

    fn kept_tests(&self) -> &[String] {
        self.kept_tests.as_deref().unwrap_or_default()
    }
}

fn not_passed<'a>(report: &Report, wanted: &'a [String]) -> Vec<&'a String> {
    wanted.iter().filter(|id| !report.passed(id)).collect()
}

/// A report's verdict on the harness, if it is the control's.
fn health(report: &Report, control_tests: &[String]) -> Result<(), String> {
    let cause = match not_passed(report, control_tests)[..] {
        _ if report.state_status != StateStatus::Ran => {
            format!("{}: {}", report::name(report.state_status), report.detail)
        }
        [] => return Ok(()),
        ref all @ [first, ..] => format!("{} test(s) fail, such as {first}", all.len()),
    };
    Err(format!("the gold commit does not pass its own tests here either ({cause})"))
}

/// The paths at which the row's patch has no say.
fn ignored_edits(row: &Row) -> Result<Vec<String>> {
    let environment = Environment::parse(text_of(row, "environment"))?;
    let spec = TreeSpec { by_path_alone: environment.parts_by_path_alone(), ..from_row(row)? };
    let repo = crate::git::open(text_of(row, "clone_path").as_ref())?;
    let Ok((files, mut ignored)) = tree::compose(&repo, &spec)? else { return Ok(Vec::new()) };
    let changed = files.differences(&Files::of_commit(&repo, &spec.source_sha)?).into_iter();
    let is_edited = |path: &String| text_of(row, "patch").contains(path);
    ignored.extend(changed.filter(|path| environment.imposes(path, &files)).filter(is_edited));
    Ok(ignored)
}

impl Grade {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let unkeyed = ["clone_path", "synthetic", CONTROL_SELECTION]
            .into_iter()
            .chain(CONTROL_COLUMNS)
            .collect();
        let run_tests = RunTests::create(settings)?;
        Ok(Box::new(Self { run_tests, unkeyed, controls: Mutex::default() }))
    }

    fn report(&self, row: &Row, context: &Context) -> Result<(Row, Report)> {
        match self.run_tests.run(row, context)? {
            Outcome::Done(output) => Ok((output.clone(), from_row(&output)?)),
            _ => bail!("the tests gave no report"),
        }
    }

    /// Under another `attempt`, so that the first run keeps its log.
    fn second_report(&self, row: &Row, context: &Context) -> Result<Report> {
        let mut row = row.clone();
        row.insert("attempt".into(), 0.into());
        Ok(self.report(&row, context)?.1)
    }

    fn known(&self, control: blake3::Hash) -> Option<Finding> {
        self.controls.lock().ok()?.get(&control).copied()
    }

    fn learn(&self, control: blake3::Hash, finding: Finding) {
        if let Ok(mut controls) = self.controls.lock() {
            controls.insert(control, finding);
        }
    }

    /// Runs the human's commit, and gives the tests to leave alone that it fails.
    fn run_control<'a>(
        &self,
        row: &Row,
        control: &'a Control,
        context: &Context,
    ) -> Result<Vec<&'a String>> {
        let mut plain = row.clone();
        plain.retain(|name, _| !PATCH_COLUMNS.contains(&name.as_str()));
        plain.insert("source_sha".into(), control.restore_sha.clone().into());
        plain.insert("test_files".into(), control.control_files.clone().into());
        plain.insert("only_tests".into(), row.get(CONTROL_SELECTION).cloned().unwrap_or_default());
        let (_, mut report) = self.report(&plain, context)?;
        if report.may_be_unlucky(&control.control_tests) {
            report.take_passes(&self.second_report(&plain, context)?, &control.control_tests);
        }
        let health = health(&report, &control.control_tests);
        let failed = not_passed(&report, control.kept_tests());
        let finding = match health {
            Err(_) => Finding::Broken,
            Ok(()) if failed.is_empty() && control.kept_tests.is_some() => Finding::Steady,
            Ok(()) => Finding::Working,
        };
        self.learn(control.key(), finding);
        health.map(|()| failed).map_err(|why| anyhow!(why))
    }
}

impl Operator for Grade {
    fn fingerprint(&self) -> String {
        format!("3 {}", self.run_tests.fingerprint())
    }

    fn limits(&self) -> Option<Value> {
        self.run_tests.limits()
    }

    fn holds(&self, result: &Row, made_under: Option<&Value>) -> bool {
        self.run_tests.holds(result, made_under)
    }

    fn is_worth_retrying(&self, result: &Row) -> bool {
        self.run_tests.is_worth_retrying(result)
    }

    fn required(&self) -> Vec<String> {
        let own = CONTROL_COLUMNS.into_iter().chain(["restore_sha"]).map(String::from);
        own.chain(self.run_tests.required()).collect()
    }

    fn unkeyed(&self) -> &[&str] {
        &self.unkeyed
    }

    fn output(&self) -> Vec<Field> {
        let own = ["doubtful_tests", "ignored_edits"].map(text_list);
        self.run_tests.output().into_iter().chain(own).collect()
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
        let (mut output, mut report) = self.report(row, context)?;
        let counted = control.counted_tests.as_deref().unwrap_or_default();
        let again = report.may_be_unlucky(counted).then(|| self.second_report(row, context));
        let (again, mut flaky) = (again.transpose()?, Vec::new());
        if let Some(again) = &again {
            flaky = report.take_passes(again, counted);
            output.insert("tests".into(), json!(report.tests));
        }
        let broken = not_passed(&report, control.kept_tests());
        let does_the_task = health(&report, &control.control_tests).is_ok();
        let needs_control = match (report.state_status, self.known(control.key())) {
            (StateStatus::PatchDoesNotApply | StateStatus::TransplantDoesNotApply, _) => false,
            (StateStatus::Ran, Some(Finding::Steady)) => false,
            (StateStatus::Ran, _) if !broken.is_empty() => true,
            (StateStatus::Ran, Some(Finding::Working)) => false,
            // After a failed control, nothing is believed until the task's tests pass.
            (StateStatus::Ran, Some(Finding::Broken)) => !does_the_task,
            (StateStatus::Ran, None) => {
                let passes_none = !report.tests.iter().any(|test| report.passed(&test.test_id));
                !does_the_task && (passes_none || !report.collection_errors.is_empty())
            }
            // A death or a time-out may come from the machine's state at this moment.
            _ => true,
        };
        let mut doubtful = Vec::new();
        if needs_control {
            doubtful = self.run_control(row, &control, context)?;
            doubtful.retain(|test| broken.contains(test));
        } else if does_the_task && self.known(control.key()) != Some(Finding::Steady) {
            self.learn(control.key(), Finding::Working);
        }
        // Only here do these tests decide anything.
        if does_the_task && doubtful.len() < broken.len() {
            let again = again.map_or_else(|| self.second_report(row, context), Ok)?;
            let is_flaky = |test: &&String| doubtful.contains(test) || again.passed(test);
            doubtful = broken.into_iter().filter(is_flaky).collect();
        }
        flaky.extend(doubtful.into_iter().cloned());
        output.insert("doubtful_tests".into(), json!(flaky));
        output.insert("ignored_edits".into(), json!(ignored_edits(row)?));
        Ok(Outcome::Done(output))
    }

    fn finish(&self, context: &Context) -> Result<()> {
        self.run_tests.finish(context)
    }

    fn concurrency(&self, context: &Context) -> usize {
        self.run_tests.concurrency(context)
    }
}
