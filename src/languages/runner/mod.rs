//! Test runners. A [`Launcher`] starts its framework so that it reports [`Event`]s, and a
//! [`compiled::Compiled`] builds a program to run for each test; all else is shared.

pub(super) mod compiled;
#[cfg(test)]
mod fuzz;
mod progress;
pub(super) mod steps;

use std::io::Write;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use self::progress::{Event, Progress};
use super::environment::Environment;
use crate::model::report::{Report, StateStatus};
use crate::model::selection::Selection;
use crate::sandbox::files::last_lines;
use crate::sandbox::{Command, Exit, Listener, Sandbox};

/// How often a runner is started again after a test has hung or killed it.
const MAX_RESTARTS: usize = 25;

/// Starting and collecting may take this many times as long as one test.
const COLLECTION_PATIENCE: u32 = 5;

const SCRIPT_FOLDER: &str = "/opt/foresight/runner";

pub trait Runner: Sync {
    /// Runs the session's tests. `base` has the environment, and the limits of the whole state.
    fn run(&self, session: &Session, base: &Command, log: &mut dyn Write) -> Result<Report>;

    /// The shell command with which a person would run `files`.
    fn test_cmd(&self, files: &[String]) -> String;
}

pub trait Launcher: Sync {
    /// Makes `command`, which has the environment, run `round`. Its standard output is the report:
    /// each line is the round's token, then an [`Event`] as JSON.
    fn launch(&self, round: &Round, command: &mut Command) -> Result<()>;

    /// What the id of every test of `file` holds.
    fn id_part(&self, _file: &str) -> String {
        String::new()
    }

    fn test_cmd(&self, files: &[String]) -> String;
}

impl<T: Launcher> Runner for T {
    fn run(&self, session: &Session, base: &Command, log: &mut dyn Write) -> Result<Report> {
        session.follow(self, base, log)
    }

    fn test_cmd(&self, files: &[String]) -> String {
        Launcher::test_cmd(self, files)
    }
}

pub fn named(name: &str) -> Result<&'static dyn Runner> {
    if name == super::recipe::RUNNER {
        return Ok(&super::recipe::RecipeTests);
    }
    Ok(super::of_runner(name).with_context(|| format!("there is no test runner `{name}`"))?.1)
}

/// The tests of one state, in a tree that is ready.
pub struct Session<'a> {
    pub runner: &'a dyn Runner,
    pub sandbox: &'a Sandbox,
    pub environment: &'a Environment,
    pub tree: &'a Path,
    /// A folder for the runner's own files, which tests cannot write.
    pub scratch: &'a Path,
    pub files: &'a [String],
    pub selection: &'a Selection,
    pub test_timeout: Duration,
    pub collect_only: bool,
}

/// One start of a runner.
pub struct Round<'a> {
    pub session: &'a Session<'a>,
    pub files: Vec<&'a str>,
    /// The keys of tests that have an outcome already.
    pub finished: Vec<&'a str>,
    /// Marks the report's lines. It is new each time, so no report can be written in advance.
    pub token: &'a str,
}

impl Round<'_> {
    /// Lets `command` read `scripts`, each a name and a text, and gives the path of the first.
    pub(super) fn supply(&self, scripts: &[(&str, &str)], command: &mut Command) -> Result<String> {
        let folder = self.session.scratch.join("runner");
        std::fs::create_dir_all(&folder)?;
        scripts.iter().try_for_each(|(name, text)| std::fs::write(folder.join(name), text))?;
        command.read_only(&folder, SCRIPT_FOLDER);
        let inside = self.session.sandbox.inside(&folder, SCRIPT_FOLDER);
        Ok(inside.join(scripts[0].0).display().to_string())
    }
}

impl Session<'_> {
    pub fn run(&self, base: &Command, log: &mut dyn Write) -> Result<Report> {
        self.runner.run(self, base, log)
    }

    /// Runs the tests, starting the runner again for the rest whenever one hangs or kills it.
    fn follow(
        &self,
        launcher: &dyn Launcher,
        base: &Command,
        log: &mut dyn Write,
    ) -> Result<Report> {
        let started = Instant::now();
        let mut files = self.files.to_vec();
        files.retain(|file| self.selection.reaches(&launcher.id_part(file)));
        let mut progress = Progress::new(&files);
        let mut detail = String::new();
        for _ in 0..=MAX_RESTARTS {
            if progress.files_left().is_empty() {
                return Ok(progress.report(StateStatus::Ran, String::new()));
            }
            let mut command = base.clone();
            command.limits.time = base.limits.time.saturating_sub(started.elapsed());
            let settled = progress.settled();
            let (exit, output) = self.round(launcher, command, &mut progress)?;
            log.write_all(&output)?;
            detail = format!("{exit}: {}", last_lines(&output));
            if exit == Exit::TimedOut {
                return Ok(progress.report(StateStatus::TimedOut, exit.to_string()));
            }
            if !progress.launched() {
                bail!("the test runner could not be started ({detail})");
            }
            if let Some(test) = progress.blame_running_test(exit) {
                writeln!(log, "\n[{test} stopped the runner: {exit}]")?;
            }
            if progress.is_complete(self.collect_only) {
                return Ok(progress.report(StateStatus::Ran, String::new()));
            }
            if progress.settled() == settled {
                let status = match exit {
                    Exit::Stalled => StateStatus::TimedOut,
                    _ => StateStatus::RunnerDied,
                };
                return Ok(progress.report(status, detail));
            }
        }
        let detail = format!("still dying after {MAX_RESTARTS} restarts; {detail}");
        Ok(progress.report(StateStatus::RunnerDied, detail))
    }

    fn round(
        &self,
        launcher: &dyn Launcher,
        mut command: Command,
        progress: &mut Progress,
    ) -> Result<(Exit, Vec<u8>)> {
        let token = format!("{:032x}", fastrand::u128(..));
        progress.begin_round();
        let (files, finished) = (progress.files_left(), progress.finished_keys());
        launcher.launch(&Round { session: self, files, finished, token: &token }, &mut command)?;
        let test_timeout = self.test_timeout;
        let mut follower =
            Follower { token: &token, progress, test_timeout, heard: Instant::now() };
        let mut output = Vec::new();
        let exit = self.sandbox.listen(&command, &mut output, &mut follower)?;
        Ok((exit, output))
    }
}

struct Follower<'a> {
    token: &'a str,
    progress: &'a mut Progress,
    test_timeout: Duration,
    heard: Instant,
}

impl Listener for Follower<'_> {
    fn line(&mut self, line: &[u8]) {
        if let Some(json) = line.strip_prefix(self.token.as_bytes())
            && let Ok(event) = serde_json::from_slice::<Event>(json)
        {
            self.heard = Instant::now();
            self.progress.record(event);
        }
    }

    fn deadline(&self) -> Instant {
        if self.progress.is_in_test() {
            self.heard + self.test_timeout
        } else {
            self.heard + (self.test_timeout * COLLECTION_PATIENCE).max(Duration::from_secs(120))
        }
    }
}

/// Runs the environment's build step, if it has one, and then the tests.
pub fn build_and_test(session: &Session, command: &Command, log: &mut dyn Write) -> Result<Report> {
    match build(session, command, log)? {
        Some(failure) => Ok(failure),
        None => session.run(command, log),
    }
}

/// Gives the state's report if the build fails.
pub fn build(session: &Session, command: &Command, log: &mut dyn Write) -> Result<Option<Report>> {
    let Some(script) = &session.environment.build else { return Ok(None) };
    let mut build = command.clone();
    build.args = vec!["sh".into(), "-c".into(), script.clone()];
    let mut output = Vec::new();
    let exit = session.sandbox.run(&build, &mut output)?;
    log.write_all(&output)?;
    let detail = format!("`{script}`: {exit}: {}", last_lines(&output));
    Ok((!exit.success()).then(|| Report::without_tests(StateStatus::BuildFailed, detail)))
}
