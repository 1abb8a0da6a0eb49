//! The `environment` and `run_tests` operators.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::environment::{self, Environment, Inferred, Override, Request};
use super::files::create_log;
use super::job::{Job, JobLimits};
use super::sandbox::Sandbox;
use super::{digest, platform};
use crate::error::problem;
use crate::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::table::column::{Field, float, records, text, text_list};
use crate::table::{Row, from_row};

const UNKEYED: &[&str] = &["clone_path", "synthetic"];

fn sandbox_for(row: &Row, context: &Context) -> Result<Sandbox> {
    Sandbox::choose(context, row.get("synthetic") == Some(&Value::Bool(true)))
}

fn check_sandbox(rows: &Rows, context: &Context) -> Result<()> {
    rows.iter().try_for_each(|row| sandbox_for(&row?, context).map(drop))
}

/// The stage's keys, with the pipeline's `[params]` standing in for those of `shared` that it lacks.
fn parse_with_params<T: DeserializeOwned>(settings: &Settings, shared: &[&str]) -> Result<T> {
    let mut keys = settings.params.clone();
    keys.retain(|key, _| shared.contains(&key.as_str()));
    keys.extend(settings.keys.clone());
    Settings { keys: &keys, ..*settings }.parse()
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
    recipes: Vec<Override>,
}

impl Default for InferEnvironment {
    fn default() -> Self {
        Self { install_timeout: environment::INSTALL_TIMEOUT, recipes: Vec::new() }
    }
}

impl InferEnvironment {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let operator: Self = parse_with_params(settings, &["install_timeout", "recipes"])?;
        check_positive(&[("install_timeout", operator.install_timeout)])?;
        operator.recipes.iter().try_for_each(Override::check)?;
        Ok(Box::new(operator))
    }
}

impl Operator for InferEnvironment {
    fn fingerprint(&self) -> String {
        json!([1, platform(), self.install_timeout, self.recipes]).to_string()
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
        columns
    }

    fn prepare(&self, rows: &Rows, context: &Context) -> Result<()> {
        check_sandbox(rows, context)?;
        rows.iter().try_for_each(|row| match row?.get("runner").and_then(Value::as_str) {
            Some(runner) => environment::check_tools(runner, context),
            None => Ok(()),
        })
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        #[derive(Deserialize)]
        struct Input {
            repo: String,
            clone_path: PathBuf,
            sha: String,
            runner: Option<String>,
        }
        let input: Input = from_row(row)?;
        let name = digest(&json!([input.repo, input.sha, input.runner, self.fingerprint()]));
        let (log_file, log) = create_log(context, "environments", &name)?;
        let request = Request {
            repo: &input.repo,
            clone: &input.clone_path,
            sha: &input.sha,
            runner: input.runner.as_deref().unwrap_or_default(),
            overrides: &self.recipes,
            timeout: Duration::from_secs(self.install_timeout.into()),
            sandbox: &sandbox_for(row, context)?,
            context,
            log: &log_file,
        };
        match environment::infer(&request)? {
            Inferred::Found { environment, recipe, tried } => Outcome::done(&json!({
                "environment": serde_json::to_string(&environment)?,
                "environment_id": environment.id(),
                "interpreter": environment.interpreter(),
                "install_cmd": environment.install_cmd(),
                "lock": environment.lock(),
                "platform": environment.platform,
                "recipe": recipe,
                "tried": tried,
                "log": log,
            })),
            Inferred::NotFound { reason, tried } => {
                Outcome::rejected(reason, &json!({ "tried": tried, "log": log }))
            }
        }
    }
}

pub struct RunTests {
    limits: JobLimits,
}

impl RunTests {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let limits: JobLimits =
            parse_with_params(settings, &["test_timeout", "timeout", "memory_mb"])?;
        check_positive(&[
            ("test_timeout", limits.test_timeout),
            ("timeout", limits.timeout),
            ("memory_mb", limits.memory_mb),
        ])?;
        Ok(Box::new(Self { limits }))
    }
}

impl Operator for RunTests {
    fn fingerprint(&self) -> String {
        json!([1, platform(), self.limits]).to_string()
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "source_sha", "test_files", "environment", "runner"].map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        UNKEYED
    }

    fn output(&self) -> Vec<Field> {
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

    fn prepare(&self, rows: &Rows, context: &Context) -> Result<()> {
        check_sandbox(rows, context)
    }

    fn fetched_column(&self) -> Option<&str> {
        Some("environment")
    }

    fn fetch(&self, row: &Row, context: &Context) -> Result<()> {
        let environment = Environment::parse(row["environment"].as_str().unwrap_or_default())?;
        environment.provide(&sandbox_for(row, context)?, context).map(drop)
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        #[derive(Deserialize)]
        struct Input {
            clone_path: PathBuf,
            environment: String,
            runner: String,
            attempt: Option<i64>,
        }
        let input: Input = from_row(row)?;
        let job = Job {
            tree: from_row(row)?,
            environment: Environment::parse(&input.environment)?,
            runner: input.runner,
            attempt: input.attempt.unwrap_or(1),
            limits: self.limits,
        };
        Outcome::done(&job.run(&input.clone_path, &sandbox_for(row, context)?, context)?)
    }
}
