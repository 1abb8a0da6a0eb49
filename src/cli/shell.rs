//! `foresight shell`

use anyhow::{Result, bail};
use serde::Deserialize;
use tracing::warn;

use super::eval::{Asked, Grading};
use super::{ExitStatus, Global};
use crate::engine::error::problem;
use crate::engine::store::Snapshot;
use crate::engine::table::{from_row, text_of};
use crate::grade::shell::{Shell, Tests};
use crate::grade::split::Split;
use crate::grade::{Mode, Start, attempts, ledger};

#[derive(clap::Args)]
#[command(mut_arg("sets", |sets| sets.hide(true)))]
pub struct Args {
    /// The instance, such as tidbits__2-9
    instance_id: String,
    /// Apply this run's patch, in its mode and on its release
    #[arg(long, value_name = "NAME", conflicts_with_all = ["mode", "start"])]
    run: Option<String>,
    /// Which of the run's attempts [default: 1]
    #[arg(long, value_name = "N", requires = "run")]
    attempt: Option<u16>,
    /// Put these tests in place as grading does; $FORESIGHT_TEST_CMD runs them
    #[arg(long, value_enum)]
    tests: Option<Tests>,
    #[command(flatten)]
    asked: Asked,
    #[command(flatten)]
    grading: Grading,
    /// What to run in place of a shell; its exit status is passed on
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Deserialize)]
struct Attempt {
    mode: Mode,
    start: Start,
    patch: String,
    instance_hash: Option<String>,
    release: Option<String>,
}

impl Args {
    fn attempt(&self, snapshot: &Snapshot, run: &str) -> Result<Attempt> {
        let id = &self.instance_id;
        let mut row = attempts::of(snapshot, run, id, self.attempt.or(Some(1)))?.remove(0);
        if row["patch"].is_null() {
            let message = format!("run `{run}` has no patch for {id}: {}", text_of(&row, "status"));
            bail!(problem(message, format!("see `foresight show {id} --run {run}`")));
        }
        row.extend(ledger::require(snapshot, run)?.remove_entry("release"));
        from_row(&row)
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let id = &args.instance_id;
    let attempt = match &args.run {
        Some(run) => args.attempt(&global.store()?.latest()?, run)?,
        None => {
            let (mode, start) = args.asked.settled()?;
            Attempt { mode, start, patch: String::new(), instance_hash: None, release: None }
        }
    };
    let Attempt { mode, start, patch, instance_hash, release } = attempt;
    let grading = args.grading.or_release(release);
    let shell = grading.read(global, &Split::of_one(id), |snapshot, grader, _| {
        Shell::plan(grader, snapshot, id, (mode, start), &patch, args.tests)
    })?;
    if instance_hash.is_some_and(|hash| hash != shell.task.instance_hash) {
        warn!("{id} has changed since the run, so its tests may come out otherwise here");
    }
    match shell.enter(&args.command)? {
        0 => Ok(()),
        status => Err(ExitStatus(u8::try_from(status).unwrap_or(u8::MAX)).into()),
    }
}
