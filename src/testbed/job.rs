//! One state as a job: plain data in, plain data out, so that it can run on any machine.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
use serde::{Deserialize, Serialize};

use super::baked::{Baked, Unpacked};
use super::environment::Environment;
use super::files::{create_log, last_lines, remove, scratch};
use super::runners::{self, Report, Runner, Session, StateStatus};
use super::sandbox::{Command, Sandbox, TREE};
use super::tree::{self, Built, TreeSpec};
use super::{digest, platform};
use crate::pipeline::operator::Context;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub tree: TreeSpec,
    pub environment: Environment,
    pub runner: String,
    /// Tells repeats of one state apart.
    pub attempt: i64,
    pub limits: JobLimits,
    /// A tier 3 image that holds the environment; the sandbox is then that image's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobLimits {
    /// Seconds for one test, with its set-up and teardown.
    pub test_timeout: u32,
    /// Seconds for the whole state.
    pub timeout: u32,
    /// Megabytes of memory for the state.
    pub memory_mb: u32,
}

impl Default for JobLimits {
    fn default() -> Self {
        Self { test_timeout: 120, timeout: 1200, memory_mb: 4096 }
    }
}

impl JobLimits {
    /// A command in `tree` that has the limits of a whole state.
    fn command(self, tree: &Path) -> Command {
        let mut command = Command::new(Vec::<String>::new(), tree);
        command.limits.time = Duration::from_secs(self.timeout.into());
        command.limits.memory_bytes = u64::from(self.memory_mb) << 20;
        command
    }
}

#[derive(Serialize, Deserialize)]
pub struct JobResult {
    #[serde(flatten)]
    pub report: Report,
    pub missing_files: Vec<String>,
    pub seconds: f64,
    pub platform: String,
    pub test_cmd: String,
    pub log: String,
}

impl Job {
    /// An error is a fault of the harness. Whatever the repository's code does is a result.
    pub fn run(&self, clone: &Path, sandbox: &Sandbox, context: &Context) -> Result<JobResult> {
        let started = Instant::now();
        let runner = runners::named(&self.runner)
            .with_context(|| format!("there is no test runner `{}`", self.runner))?;
        let (mut log_file, log) = create_log(context, "tests", &digest(self))?;
        let scratch = scratch(context)?;
        let tree = scratch.path().join("tree");
        let mut missing_files = Vec::new();
        let report = match tree::build(clone, &self.tree, &tree)? {
            Built::Ready(checkout) => {
                if checkout.skipped_files > 0 {
                    let count = checkout.skipped_files;
                    writeln!(
                        log_file,
                        "[{count} file(s) left out: not in the clone, or links out of the tree]"
                    )?;
                }
                if !checkout.restored.is_empty() {
                    writeln!(log_file, "[the patch was overruled at {:?}]", checkout.restored)?;
                }
                let files = checkout.test_files;
                missing_files = self.tree.runnable_files();
                missing_files.retain(|file| !files.contains(file));
                let session = self.session(runner, sandbox, &tree, scratch.path(), &files);
                self.test(&session, clone, context, &mut log_file)?
            }
            Built::Unappliable { reason, detail } => {
                Report::without_tests(serde_json::from_value(reason.into())?, detail)
            }
        };
        if report.state_status != StateStatus::Ran {
            writeln!(log_file, "\n[{}]", report.detail)?;
        }
        Ok(JobResult {
            report,
            missing_files,
            seconds: started.elapsed().as_secs_f64(),
            platform: platform(),
            test_cmd: runner.test_cmd(&self.tree.runnable_files()),
            log,
        })
    }

    fn session<'a>(
        &'a self,
        runner: &'a dyn Runner,
        sandbox: &'a Sandbox,
        tree: &'a Path,
        scratch: &'a Path,
        files: &'a [String],
    ) -> Session<'a> {
        let test_timeout = Duration::from_secs(self.limits.test_timeout.into());
        let environment = &self.environment;
        let collect_only = false;
        Session { runner, sandbox, environment, tree, scratch, files, test_timeout, collect_only }
    }

    fn test(
        &self,
        session: &Session,
        clone: &Path,
        context: &Context,
        log: &mut dyn Write,
    ) -> Result<Report> {
        let Session { sandbox, tree, scratch, .. } = *session;
        let mut command = self.limits.command(tree);
        command.hide(clone);
        if let Some(image) = &self.image {
            let unpacked = Unpacked::of(image, &self.environment, sandbox, context)?;
            unpacked.activate(tree, scratch, &mut command)?;
        } else {
            let ready = self.environment.provide(sandbox, context)?;
            ready.activate(sandbox, tree, scratch, &mut command)?;
        }
        build_and_test(session, &command, log)
    }
}

/// Runs those of `files` that the tree has, in a process that is inside the image of `baked`.
pub fn test_in_image(
    baked: &Baked,
    files: &[String],
    limits: JobLimits,
    scratch: &Path,
    log: &mut dyn Write,
) -> Result<Report> {
    let (tree, sandbox) = (Path::new(TREE), &Sandbox::unconfined());
    let runner = runners::named(&baked.runner)
        .with_context(|| format!("there is no test runner `{}`", baked.runner))?;
    let (files, missing): (Vec<String>, Vec<String>) =
        files.iter().cloned().partition(|file| tree.join(file).is_file());
    missing.iter().try_for_each(|file| writeln!(log, "[not run: {file} is no file of {TREE}]"))?;
    let left_over = baked.writable.iter().flat_map(std::fs::read_dir).flatten().flatten();
    left_over.for_each(|entry| remove(&entry.path()));
    let mut command = limits.command(tree);
    baked.activate(tree, scratch, &std::env::temp_dir().join("foresight-caches"), &mut command)?;
    let (environment, files, collect_only) = (&baked.environment, &files[..], false);
    let test_timeout = Duration::from_secs(limits.test_timeout.into());
    let session =
        Session { runner, sandbox, environment, tree, scratch, files, test_timeout, collect_only };
    build_and_test(&session, &command, log)
}

/// Runs the environment's build step, if it has one, and then the tests.
pub fn build_and_test(session: &Session, command: &Command, log: &mut dyn Write) -> Result<Report> {
    if let Some(script) = &session.environment.build {
        let mut build = command.clone();
        build.args = vec!["sh".into(), "-c".into(), script.clone()];
        let mut output = Vec::new();
        let exit = session.sandbox.run(&build, &mut output)?;
        log.write_all(&output)?;
        if !exit.success() {
            let detail = format!("`{script}`: {exit}: {}", last_lines(&output));
            return Ok(Report::without_tests(StateStatus::BuildFailed, detail));
        }
    }
    session.run(command, log)
}
