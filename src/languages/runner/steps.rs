//! The commands that a runner needs for one state, within the state's time.

use std::io::Write;
use std::time::Instant;

use anyhow::{Result, ensure};

use super::Session;
use crate::model::report::{Report, StateStatus};
use crate::sandbox::files::last_lines;
use crate::sandbox::{Command, Exit, Sandbox};

pub struct Steps<'a> {
    sandbox: &'a Sandbox,
    deadline: Instant,
}

impl<'a> Steps<'a> {
    pub fn new(session: &Session<'a>, base: &Command) -> Self {
        Self { sandbox: session.sandbox, deadline: Instant::now() + base.limits.time }
    }

    /// `command` with the time that is left.
    pub fn in_time(&self, command: &Command) -> Command {
        let mut command = command.clone();
        command.limits.time = self.deadline.saturating_duration_since(Instant::now());
        command
    }

    /// Gives how it ended, and that in words with its last lines.
    pub fn run(&self, command: &Command, log: &mut dyn Write) -> Result<(Exit, String)> {
        let mut output = Vec::new();
        let exit = self.sandbox.run(&self.in_time(command), &mut output)?;
        log.write_all(&output)?;
        let detail = format!("{exit}: {}", last_lines(&output));
        ensure!(!output.starts_with(b"bwrap: "), "the test runner could not be started ({detail})");
        Ok((exit, detail))
    }

    /// Gives the state's report if it cannot go on.
    pub fn build(&self, command: &Command, log: &mut dyn Write) -> Result<Option<Report>> {
        let (exit, detail) = self.run(command, log)?;
        let status = match exit {
            Exit::Code(0) => return Ok(None),
            Exit::Code(..128) => StateStatus::BuildFailed,
            Exit::TimedOut => StateStatus::TimedOut,
            // A process that was killed says nothing about the code.
            _ => StateStatus::RunnerDied,
        };
        Ok(Some(Report::without_tests(status, detail)))
    }
}
