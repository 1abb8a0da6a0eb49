//! Runners whose tests are compiled into a program. Each test gets a process of its own, so one
//! that panics, exits or hangs takes no other with it.

use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::{Runner, Session};
use crate::model::report::{
    CollectionError, LEFT_OUT, Report, StateStatus, TestOutcome, TestResult,
};
use crate::sandbox::files::last_lines;
use crate::sandbox::{Command, Exit};

const MAX_MESSAGE: usize = 2000;
const MAX_OUTPUT_BYTES: u64 = 64 << 20;
const MAX_LOGGED_BYTES: usize = 32 << 10;

pub trait Compiled: Sync {
    /// Compiles the session's files and lists their tests.
    fn collect(&self, bench: &mut Bench) -> Result<Vec<Case>>;

    /// What the test called `name` reported of itself, if anything, and what it printed.
    fn read(&self, name: &str, output: &str) -> (Option<TestOutcome>, String);

    /// Runs a case, which may be several tests.
    fn test(&self, bench: &mut Bench, case: &Case) -> Result<Vec<Verdict>> {
        Ok(vec![bench.test(self, case)?.0])
    }

    fn test_cmd(&self, files: &[String]) -> String;
}

pub struct Verdict {
    pub name: String,
    pub outcome: TestOutcome,
    pub message: String,
}

#[derive(Clone)]
pub struct Case {
    pub class: String,
    pub name: String,
    pub file: String,
    pub command: Command,
}

/// Runs the commands of one state, within its time.
pub struct Bench<'a> {
    pub session: &'a Session<'a>,
    /// Has the environment, and no arguments.
    pub base: &'a Command,
    log: &'a mut dyn Write,
    deadline: Instant,
    report: Report,
}

impl Bench<'_> {
    /// Runs a compiler or lists tests. Gives whether that succeeded, and its output.
    pub fn prepare(&mut self, command: &Command) -> Result<(bool, String)> {
        let (exit, output) = self.run(command, Duration::MAX)?;
        match exit {
            Exit::Code(0) => return Ok((true, output)),
            // A process that was killed says nothing about the code.
            Exit::Code(..128) if !output.contains("signal: killed") => {}
            Exit::TimedOut => self.stop(StateStatus::TimedOut, exit.to_string()),
            _ => {
                let detail = format!("{exit}: {}", last_lines(output.as_bytes()));
                self.stop(StateStatus::RunnerDied, detail);
            }
        }
        self.show(&format!("$ {}", command.args.join(" ")), &output)?;
        Ok((false, output))
    }

    pub fn uncollected(&mut self, file: &str, message: &str) {
        let error = CollectionError { file: file.to_owned(), message: tidy(message) };
        self.report.collection_errors.push(error);
    }

    fn stop(&mut self, status: StateStatus, detail: String) {
        if self.report.state_status == StateStatus::Ran {
            (self.report.state_status, self.report.detail) = (status, detail);
        }
    }

    fn run(&self, command: &Command, limit: Duration) -> Result<(Exit, String)> {
        let mut command = command.clone();
        command.limits.time = limit.min(self.deadline.saturating_duration_since(Instant::now()));
        command.limits.output_bytes = MAX_OUTPUT_BYTES;
        let mut output = Vec::new();
        let exit = self.session.sandbox.run(&command, &mut output)?;
        let output = String::from_utf8_lossy(&output).into_owned();
        ensure!(!output.starts_with("bwrap: "), "the test runner could not be started ({output})");
        Ok((exit, output))
    }

    fn show(&mut self, heading: &str, text: &str) -> Result<()> {
        Ok(writeln!(
            self.log,
            "{heading}\n{}",
            &text[..text.floor_char_boundary(MAX_LOGGED_BYTES)]
        )?)
    }

    /// Runs a case once. Gives how its process went, and all its output.
    pub fn test(
        &mut self,
        runner: &(impl Compiled + ?Sized),
        case: &Case,
    ) -> Result<(Verdict, String)> {
        let (exit, output) = self.run(&case.command, self.session.test_timeout)?;
        let (reported, printed) = runner.read(&case.name, &output);
        self.show(&format!("== {}: {exit}", case.name), &printed)?;
        let (outcome, message) = match (exit, reported) {
            (Exit::TimedOut, _) if Instant::now() >= self.deadline => {
                self.stop(StateStatus::TimedOut, exit.to_string());
                (TestOutcome::NotRun, String::new())
            }
            (Exit::TimedOut, _) => (TestOutcome::TimedOut, exit.to_string()),
            (Exit::Code(0), Some(TestOutcome::Passed)) => (TestOutcome::Passed, String::new()),
            (Exit::Code(0), Some(outcome)) => (outcome, tidy(&printed)),
            (Exit::Code(_), Some(_)) => (TestOutcome::Failed, tidy(&printed)),
            _ => (TestOutcome::Died, tidy(&format!("{exit}: {printed}"))),
        };
        Ok((Verdict { name: case.name.clone(), outcome, message }, output))
    }
}

pub struct OneByOne<T>(pub T);

impl<T: Compiled> Runner for OneByOne<T> {
    fn run(&self, session: &Session, base: &Command, log: &mut dyn Write) -> Result<Report> {
        let deadline = Instant::now() + base.limits.time;
        let mut bench = Bench { session, base, log, deadline, report: Report::default() };
        let mut filter = session.selection.filter();
        for case in self.0.collect(&mut bench)? {
            let result =
                |name| TestResult::not_run(format!("{}::{name}", case.class), case.file.clone());
            let unrun = result(case.name.clone());
            if bench.report.state_status != StateStatus::Ran || session.collect_only {
                bench.report.tests.push(unrun);
            } else if !filter.wants(&unrun.test_id) {
                bench.report.tests.push(TestResult { message: LEFT_OUT.to_owned(), ..unrun });
            } else {
                let started = Instant::now();
                let verdicts = self.0.test(&mut bench, &case)?;
                // One subtest costs as much as all, since they run together.
                let seconds = started.elapsed().as_secs_f64();
                for Verdict { name, outcome, message } in verdicts {
                    bench.report.tests.push(TestResult {
                        outcome,
                        message,
                        seconds,
                        ..result(name)
                    });
                }
            }
        }
        bench.report.sort();
        Ok(bench.report)
    }

    fn test_cmd(&self, files: &[String]) -> String {
        self.0.test_cmd(files)
    }
}

/// Runs `args` in a folder of the tree.
pub fn command_in(base: &Command, folder: &str, args: &[&str]) -> Command {
    let mut command = base.clone();
    let start = ["sh", "-c", r#"cd "./$0" && exec "$@""#, folder];
    command.args = start.iter().chain(args).map(|arg| (*arg).to_owned()).collect();
    command
}

/// Cuts a message short, and leaves out what differs between two runs of one failure.
pub fn tidy(message: &str) -> String {
    static VARYING: std::sync::LazyLock<regex::Regex> = std::sync::LazyLock::new(|| {
        let pattern = r"(?s)\ngoroutine \d+ .*|\b0x[0-9a-f]{6,}| \([\d.]+s?\)";
        regex::Regex::new(pattern).expect("the pattern is valid")
    });
    VARYING.replace_all(message, "").trim().chars().take(MAX_MESSAGE).collect()
}
