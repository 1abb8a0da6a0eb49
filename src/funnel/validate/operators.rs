//! The `environment` and `run_tests` operators.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::baked::Unpacked;
use super::job::{Job, JobResult};
use crate::engine::digest;
use crate::engine::error::problem;
use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::table::column::{Field, float, records, text, text_list};
use crate::engine::table::text_of;
use crate::engine::table::{Row, from_row};
use crate::git::commit::Commit;
use crate::languages::environment::proposal::{self, Change};
use crate::languages::environment::{self, Environment, Inferred, Override, Request};
use crate::languages::of_runner;
use crate::model::state::JobLimits;
use crate::sandbox::files::create_log;
use crate::sandbox::{Sandbox, platform};

const UNKEYED: &[&str] = &["clone_path", "synthetic", "hanging_tests", "hangs"];

fn sandbox_for(row: &Row, context: &Context) -> Result<Sandbox> {
    match image_of(row) {
        Some(image) => Sandbox::in_image(image, context),
        None => Sandbox::choose(context, row.get("synthetic") == Some(&Value::Bool(true))),
    }
}

fn image_of(row: &Row) -> Option<&str> {
    row.get("image")?.as_str()
}

/// Results from containers are kept apart from those of the local sandbox, and of other bases.
fn with_base_image(fingerprint: &Value, base_image: Option<&str>) -> String {
    format!("{fingerprint}{}", base_image.unwrap_or_default())
}

fn check_sandbox(rows: &Rows, context: &Context) -> Result<()> {
    rows.iter().try_for_each(|row| match row? {
        // An image that cannot be had costs only its own rows.
        row if image_of(&row).is_some() => Ok(()),
        row => sandbox_for(&row, context).map(drop),
    })
}

fn check_positive(settings: &[(&str, u32)]) -> Result<()> {
    match settings.iter().find(|(_, value)| *value == 0) {
        Some((key, _)) => Err(problem(format!("`{key}` is 0"), "give a positive whole number")),
        None => Ok(()),
    }
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct InferEnvironment {
    /// Seconds for each step of an install.
    install_timeout: u32,
    /// A list of overrides of the inferred recipe. The first that covers a commit applies.
    recipes: Vec<Override>,
    #[serde(skip)]
    base_image: Option<String>,
}

impl Default for InferEnvironment {
    fn default() -> Self {
        Self {
            install_timeout: environment::INSTALL_TIMEOUT,
            recipes: Vec::new(),
            base_image: None,
        }
    }
}

impl InferEnvironment {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let operator: Self = settings.parse_with_params(&["install_timeout", "recipes"])?;
        check_positive(&[("install_timeout", operator.install_timeout)])?;
        operator.recipes.iter().try_for_each(Override::check)?;
        Ok(Box::new(Self { base_image: settings.param("base_image")?, ..operator }))
    }
}

fn install_timed_out(result: &Row) -> bool {
    let mut tried = result.get("tried").and_then(Value::as_array).into_iter().flatten();
    tried.any(|why| why.as_str().is_some_and(|why| why.contains("the time limit")))
}

/// Whether a state, or any of its tests, ran out of time.
pub(super) fn timed_out(result: &Row) -> bool {
    let mut tests = result.get("tests").and_then(Value::as_array).into_iter().flatten();
    text_of(result, "state_status") == "timed_out"
        || tests.any(|test| test["outcome"] == "timed_out")
}

/// A time limit can be reached for the machine's load alone, so it is believed only the second time.
pub(super) fn unless_slow_twice<T>(
    work: impl Fn() -> Result<T>,
    is_slow: impl Fn(&T) -> bool,
) -> Result<T> {
    let first = work()?;
    if is_slow(&first) { work() } else { Ok(first) }
}

impl Operator for InferEnvironment {
    fn fingerprint(&self) -> String {
        let own = json!([4, platform(), environment::INSTALL_TIMEOUT, self.recipes]);
        with_base_image(&own, self.base_image.as_deref())
    }

    fn limits(&self) -> Option<Value> {
        (self.install_timeout != environment::INSTALL_TIMEOUT).then(|| self.install_timeout.into())
    }

    fn holds(&self, result: &Row, _made_under: Option<&Value>) -> bool {
        !install_timed_out(result)
    }

    fn is_worth_retrying(&self, result: &Row) -> bool {
        install_timed_out(result)
            || !result.contains_key("environment")
            || !text_of(result, "missing_submodules").is_empty()
    }

    fn required(&self) -> Vec<String> {
        ["repo", "clone_path", "sha", "runner"].map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        UNKEYED
    }

    fn output(&self) -> Vec<Field> {
        let described = ["environment", "environment_id", "interpreter", "install_cmd", "lock"];
        let mut columns: Vec<Field> = described.map(text).into();
        columns.extend([text("platform"), text("recipe"), text_list("tried"), text("log")]);
        columns.extend(["log_end", "manifests", "missing_submodules"].map(text));
        columns
    }

    fn prepare(&self, rows: &Rows, context: &Context) -> Result<()> {
        check_sandbox(rows, context)?;
        rows.iter().try_for_each(|row| match of_runner(text_of(&row?, "runner")) {
            Some((language, _)) => language.check_installer(context),
            None => Ok(()),
        })
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        let is_slow = |outcome: &Outcome| matches!(outcome, Outcome::Done(row) | Outcome::Rejected { row, .. } if install_timed_out(row));
        unless_slow_twice(|| self.infer(row, context), is_slow)
    }
}

impl InferEnvironment {
    fn infer(&self, row: &Row, context: &Context) -> Result<Outcome> {
        #[derive(Deserialize)]
        struct Input {
            repo: String,
            clone_path: PathBuf,
            sha: String,
            runner: Option<String>,
            test_files: Option<Vec<String>>,
            proposal: Option<Vec<Change>>,
            proposed_by: Option<String>,
        }
        let input: Input = from_row(row)?;
        let proposal = row.get("proposal");
        let name = digest(&(
            &input.repo,
            &input.sha,
            &input.runner,
            &input.test_files,
            self.fingerprint(),
            proposal,
        ));
        let (log_file, log) = create_log(context, "environments", &name)?;
        let request = Request {
            repo: &input.repo,
            clone: &input.clone_path,
            sha: &input.sha,
            runner: input.runner.as_deref().unwrap_or_default(),
            test_files: input.test_files.as_deref().unwrap_or_default(),
            overrides: &self.recipes,
            timeout: Duration::from_secs(self.install_timeout.into()),
            sandbox: &sandbox_for(row, context)?,
            context,
            log: &log_file,
        };
        let inferred = match &input.proposal {
            Some(changes) => {
                let model = input.proposed_by.as_deref().unwrap_or("a model");
                proposal::try_out(changes, model, &request)?
            }
            None => environment::infer(&request)?,
        };
        let (log_end, manifests) = match inferred {
            Inferred::Found { .. } => None,
            _ => Some(proposal::evidence(&request, &context.store_dir.join(&log))?),
        }
        .unzip();
        let mut missing = request.needed_submodules(&Commit::open(&input.clone_path, &input.sha)?);
        if let Inferred::Found { environment, .. } | Inferred::Doubtful { environment, .. } =
            &inferred
        {
            missing.retain(|(path, _)| environment.submodules.iter().all(|had| had.path != *path));
        }
        let missing = missing.into_iter().map(|(path, _)| path).reduce(|a, b| format!("{a}, {b}"));
        match inferred {
            Inferred::Found { environment, recipe, tried }
            | Inferred::Doubtful { environment, recipe, tried } => Outcome::done(&json!({
                "environment": serde_json::to_string(&environment)?,
                "environment_id": environment.id(),
                "interpreter": environment.interpreter(),
                "install_cmd": environment.install_cmd(),
                "lock": environment.lock(),
                "platform": environment.platform,
                "recipe": recipe,
                "tried": tried,
                "log": log,
                "log_end": log_end,
                "manifests": manifests,
                "missing_submodules": missing,
            })),
            Inferred::NotFound { reason, tried } => Outcome::rejected(
                reason,
                &json!({ "tried": tried, "log": log, "log_end": log_end, "manifests": manifests }),
            ),
        }
    }
}

pub struct RunTests {
    limits: JobLimits,
    base_image: Option<String>,
}

impl RunTests {
    /// For use outside a pipeline.
    pub fn within(limits: JobLimits) -> Self {
        Self { limits, base_image: None }
    }

    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        Ok(Box::new(Self::new(settings)?))
    }

    pub(super) fn new(settings: &Settings) -> Result<Self> {
        let limits: JobLimits =
            settings.parse_with_params(&["test_timeout", "timeout", "memory_mb"])?;
        check_positive(&[
            ("test_timeout", limits.test_timeout),
            ("timeout", limits.timeout),
            ("memory_mb", limits.memory_mb),
        ])?;
        Ok(Self { limits, base_image: settings.param("base_image")? })
    }

    pub(super) fn job(&self, row: &Row) -> Result<Job> {
        Ok(Job {
            tree: from_row(row)?,
            selection: from_row(row)?,
            environment: Environment::parse(text_of(row, "environment"))?,
            runner: text_of(row, "runner").to_owned(),
            attempt: row.get("attempt").and_then(Value::as_i64).unwrap_or(1),
            limits: self.limits,
            image: image_of(row).map(String::from),
        })
    }
}

/// The columns of a [`JobResult`].
pub(super) fn result_columns() -> Vec<Field> {
    vec![
        text("state_status"),
        text("detail"),
        records("tests", ["test_id", "file", "outcome", "message"].map(text).into()),
        records("collection_errors", ["file", "message"].map(text).into()),
        text_list("missing_files"),
        float("seconds"),
        text("platform"),
        text("test_cmd"),
        text("log"),
    ]
}

impl Operator for RunTests {
    fn fingerprint(&self) -> String {
        // A test that lacks memory can fail in any way, so that limit is part of the key.
        let keyed = JobLimits { memory_mb: self.limits.memory_mb, ..JobLimits::default() };
        with_base_image(&json!([1, platform(), keyed]), self.base_image.as_deref())
    }

    fn limits(&self) -> Option<Value> {
        let usual = JobLimits { memory_mb: self.limits.memory_mb, ..JobLimits::default() };
        (self.limits != usual).then(|| json!(self.limits))
    }

    fn holds(&self, result: &Row, made_under: Option<&Value>) -> bool {
        let then =
            made_under.and_then(Value::as_object).map_or_else(JobLimits::default, JobLimits::of);
        let seconds = result.get("seconds").and_then(Value::as_f64).unwrap_or(f64::INFINITY);
        let is_ample = |now: u32, then: u32| now >= then || seconds < f64::from(now);
        !timed_out(result)
            && is_ample(self.limits.test_timeout, then.test_timeout)
            && is_ample(self.limits.timeout, then.timeout)
    }

    fn is_worth_retrying(&self, result: &Row) -> bool {
        timed_out(result)
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "source_sha", "test_files", "environment", "runner"].map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        UNKEYED
    }

    fn output(&self) -> Vec<Field> {
        result_columns()
    }

    fn prepare(&self, rows: &Rows, context: &Context) -> Result<()> {
        check_sandbox(rows, context)
    }

    fn fetched_columns(&self) -> &[&str] {
        &["environment", "image"]
    }

    fn fetch(&self, row: &Row, context: &Context) -> Result<()> {
        let environment = Environment::parse(row["environment"].as_str().unwrap_or_default())?;
        let sandbox = sandbox_for(row, context)?;
        match image_of(row) {
            Some(image) => Unpacked::of(image, &environment, &sandbox, context).map(drop),
            None => environment.provide(&sandbox, context).map(drop),
        }
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        let job = self.job(row)?;
        let run = || run_for(row, &job, context);
        // These hang just before their fix, so without it a time-out needs no second look.
        let hanging = row.get("hanging_tests").and_then(Value::as_array);
        let is_known = |id: &str| hanging.is_some_and(|all| all.iter().any(|one| one == id));
        Outcome::done(&unless_slow_twice(run, |result| result.report.has_timed_out_beyond(is_known))?)
    }
}

/// Runs `job` once, on the clone and in the sandbox that `row` names.
pub(super) fn run_for(row: &Row, job: &Job, context: &Context) -> Result<JobResult> {
    job.run(text_of(row, "clone_path").as_ref(), &sandbox_for(row, context)?, context)
}
