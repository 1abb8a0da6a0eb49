//! `foresight run-state`, which is `run_state.sh` in an image.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;

use crate::image::run_state::State;
use crate::publish::dataset::write_file;
use crate::testbed::{JobLimits, remove};

#[derive(clap::Args)]
pub struct Args {
    /// The commit that /testbed is set to; `-` keeps what it holds, such as an agent's work
    checkout_sha: String,
    /// The commit whose tests it gets, or `-`
    overlay_sha: String,
    /// Where to write the outcomes as JUnit XML
    junit_out: PathBuf,
    /// The files to run, relative to /testbed
    #[arg(required = true)]
    test_files: Vec<String>,
    /// The instance's folder of states/, which has the commits
    #[arg(
        long,
        value_name = "DIR",
        default_value = "/opt/foresight/states",
        env = "FORESIGHT_STATES"
    )]
    states: PathBuf,
    #[command(flatten)]
    limits: Limits,
}

/// The keys of `run_tests`, for commands that have no pipeline.
#[derive(clap::Args)]
pub struct Limits {
    /// The time limit of one test
    #[arg(long, value_name = "SECONDS", default_value_t = JobLimits::default().test_timeout, value_parser = value_parser!(u32).range(1..))]
    test_timeout: u32,
    /// The time limit of one state's tests
    #[arg(long, value_name = "SECONDS", default_value_t = JobLimits::default().timeout, value_parser = value_parser!(u32).range(1..))]
    timeout: u32,
    /// The memory that they may use
    #[arg(long, value_name = "MB", default_value_t = JobLimits::default().memory_mb, value_parser = value_parser!(u32).range(1..))]
    memory_mb: u32,
}

impl Limits {
    pub(super) fn of_job(&self) -> JobLimits {
        JobLimits {
            test_timeout: self.test_timeout,
            timeout: self.timeout,
            memory_mb: self.memory_mb,
        }
    }
}

pub fn execute(args: &Args) -> Result<()> {
    // An earlier report must not be taken for this one.
    if args.junit_out.is_file() {
        remove(&args.junit_out);
    }
    let junit_out = std::path::absolute(&args.junit_out)?;
    let [checkout, overlay] = [&args.checkout_sha, &args.overlay_sha]
        .map(|sha| Some(sha.as_str()).filter(|sha| *sha != "-"));
    let state = State {
        checkout,
        overlay,
        test_files: &args.test_files,
        states: &args.states,
        limits: args.limits.of_job(),
    };
    let mut log = Vec::new();
    let outcomes = state.run(&mut log);
    // With a margin, nothing that a test prints can be taken for an outcome.
    for line in String::from_utf8_lossy(&log).split_terminator(['\n', '\r']) {
        eprintln!("| {line}");
    }
    let outcomes = outcomes?;
    write_file(&junit_out, outcomes.junit().as_bytes())?;
    Ok(std::io::stdout().write_all(outcomes.lines().as_bytes())?)
}
