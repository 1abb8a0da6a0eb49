//! Runs a recipe's commands in a state, and reads the reports that they write.

use std::fs;
use std::io::{Read, Write};
use std::path::Path;

use anyhow::{Result, bail};
use walkdir::WalkDir;

use super::{Recipe, junit};
use crate::languages::runner::steps::Steps;
use crate::languages::runner::{Runner, Session};
use crate::languages::{Ecosystem, layout};
use crate::model::report::{Report, StateStatus, TestOutcome};
use crate::sandbox::files::{open_regular, put_within, remove};
use crate::sandbox::{Command, Exit};

const MAX_REPORT_BYTES: u64 = 256 << 20;

pub struct RecipeTests;

impl Runner for RecipeTests {
    fn run(&self, session: &Session, base: &Command, log: &mut dyn Write) -> Result<Report> {
        let Ecosystem::Recipe(recipe) = &session.environment.ecosystem else {
            bail!("the runner `{}` needs a recipe with `test`", super::RUNNER);
        };
        restore_manifests(recipe, session.tree)?;
        let steps = Steps::new(session, base);
        let mut command = base.clone();
        command.set("TEST_TIMEOUT", session.test_timeout.as_secs().to_string());
        let give_folder = |command: &mut Command, variable: &str| {
            let guest = format!("/opt/foresight/{}", variable.to_lowercase());
            let folder = session.scratch.join(variable);
            remove(&folder);
            fs::create_dir_all(&folder)?;
            command.writable(&folder, &guest);
            command.set(variable, session.sandbox.inside(&folder, &guest).display().to_string());
            anyhow::Ok(folder)
        };
        let words = |script: &str| {
            let start = ["sh", "-c", script, "sh"].map(String::from);
            [&start, session.files].concat()
        };

        give_folder(&mut command, "BUILD")?;
        if let Some(script) = &recipe.build {
            command.args = words(script);
            if let Some(stopped) = steps.build(&command, log)? {
                return Ok(stopped);
            }
        }
        // Only now, so that neither a patch nor the build can write a report in advance.
        let reports = give_folder(&mut command, "REPORTS")?;
        command.args = words(&recipe.test);
        let (exit, detail) = steps.run(&command, log)?;
        Ok(match exit {
            Exit::Code(code @ ..128) => read_reports(&reports, code == 0).unwrap_or_else(|why| {
                Report::without_tests(StateStatus::RunnerDied, format!("{why}; {detail}"))
            }),
            Exit::TimedOut => Report::without_tests(StateStatus::TimedOut, detail),
            _ => Report::without_tests(StateStatus::RunnerDied, detail),
        })
    }

    /// Only the environment knows it.
    fn test_cmd(&self, _files: &[String]) -> String {
        String::new()
    }
}

/// Those on the test side come with the tests.
fn restore_manifests(recipe: &Recipe, tree: &Path) -> Result<()> {
    let patterns = super::patterns(&recipe.manifests)?;
    let entries = WalkDir::new(tree).into_iter().flatten().filter(|one| !one.file_type().is_dir());
    for entry in entries.collect::<Vec<_>>() {
        let path = entry.path().strip_prefix(tree)?;
        if patterns.is_match(path) && !layout::is_test_side(&path.to_string_lossy()) {
            remove(entry.path());
        }
    }
    recipe.files.iter().try_for_each(|(path, text)| put_within(tree, path, text))
}

/// An error says why they cannot be trusted to name every test.
fn read_reports(folder: &Path, succeeded: bool) -> Result<Report> {
    let mut report = Report::default();
    let files = WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    for entry in files.filter(|entry| entry.path().extension().is_some_and(|end| end == "xml")) {
        let Some(file) = open_regular(entry.path()) else { continue };
        let mut bytes = Vec::new();
        file.take(MAX_REPORT_BYTES).read_to_end(&mut bytes)?;
        if let Err(why) = junit::read(&crate::engine::text::decode(&bytes), &mut report) {
            bail!("{} is no whole JUnit report ({why})", entry.file_name().display());
        }
    }
    let has_failure = !report.collection_errors.is_empty()
        || report.tests.iter().any(|test| test.outcome > TestOutcome::NotRun);
    if report.tests.is_empty() && !has_failure {
        bail!("the test command reported no test in $REPORTS/*.xml");
    } else if !succeeded && !has_failure {
        bail!("the test command failed although no test that it reported did");
    }
    report.sort();
    Ok(report)
}
