//! `foresight task`, which exported scripts run in a task's checkout.

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Global;
use crate::engine::pipeline::operator::Context;
use crate::engine::table::{Row, text_of};
use crate::engine::text;
use crate::export::write_file;
use crate::funnel::validate::baked::{Baked, MANIFEST};
use crate::grade::task::{self, Graded, junit};
use crate::languages::environment::Environment;
use crate::sandbox::{Isolation, exports};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Check out and install the task of a Harbor environment folder, and print its variables
    Install { dir: PathBuf },
    /// Grade the checkout by a Harbor tests folder
    Grade { dir: PathBuf, rewards: PathBuf },
    /// Run PR1's tests of the instance on standard input
    Test,
}

pub fn execute(global: &Global, command: &Command) -> Result<()> {
    trust_any_owner()?;
    let (checkout, store) = (std::env::current_dir()?, tempfile::tempdir()?);
    let is_in_image = Path::new(MANIFEST).exists();
    // The harness has put this process in a container, in which no sandbox may work.
    let isolation =
        Isolation { allow_unsandboxed: true, is_in_image, ..Isolation::default() }.into();
    let context = Context {
        store_dir: store.path().to_owned(),
        cache_dir: global.cache_dir()?,
        jobs: 1,
        isolation,
    };
    let instance = |dir: &Path| {
        anyhow::Ok(serde_json::from_str::<Row>(&text::read(&dir.join("instance.json"))?)?)
    };
    let lines = match command {
        Command::Install { dir } => {
            exports(&task::install(&instance(dir)?, &dir.join("base"), &checkout, &context)?)?
        }
        Command::Grade { dir, rewards: file } => {
            let (instance, states) = (instance(dir)?, std::path::absolute(dir.join("states"))?);
            let registry = super::registry();
            let Graded { rewards, tests } =
                logged(|log| task::grade(instance, &states, &checkout, &registry, context, log))?;
            write_file(file, format!("{rewards}\n").as_bytes())?;
            tests
                .iter()
                .map(|test| junit::line(text_of(test, "test_id"), test["outcome"] == "passed"))
                .collect()
        }
        Command::Test => {
            let mut json = Vec::new();
            std::io::stdin().read_to_end(&mut json)?;
            let instance: Row = serde_json::from_slice(&json)?;
            let environment = match text_of(&instance, "pr1_environment") {
                "" => Baked::of_this_image()?.environment,
                environment => Environment::parse(environment)?,
            };
            junit::lines(&logged(|log| {
                task::test(&instance, environment, &checkout, &context, log)
            })?)
        }
    };
    Ok(std::io::stdout().write_all(lines.as_bytes())?)
}

/// A folder that is mounted in a container has an owner from outside.
pub(super) fn trust_any_owner() -> Result<()> {
    // SAFETY: no other thread uses libgit2 yet.
    Ok(unsafe { git2::opts::set_verify_owner_validation(false) }?)
}

/// Prints what `work` logs with a margin, so that nothing a test prints is taken for an outcome.
pub(super) fn logged<T>(work: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let mut log = Vec::new();
    let done = work(&mut log);
    for line in String::from_utf8_lossy(&log).split_terminator(['\n', '\r']) {
        eprintln!("| {}", line.replace(">>>>>", ">> >>"));
    }
    done
}
