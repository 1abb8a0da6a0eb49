//! `foresight run-state`, which is `run_state.sh` in an image.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::value_parser;

use crate::export::write_file;
use crate::funnel::validate::baked::Baked;
use crate::grade::task::junit;
use crate::grade::task::run_state::State;
use crate::model::state::JobLimits;
use crate::sandbox::files::remove;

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
    /// The time limit of one test [default: the instance's]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    test_timeout: Option<u32>,
    /// The time limit of one state's tests [default: the instance's]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..))]
    timeout: Option<u32>,
    /// The memory that they may use [default: the instance's]
    #[arg(long, value_name = "MB", value_parser = value_parser!(u32).range(1..))]
    memory_mb: Option<u32>,
}

impl Limits {
    pub(super) fn over(&self, own: JobLimits) -> JobLimits {
        JobLimits {
            test_timeout: self.test_timeout.unwrap_or(own.test_timeout),
            timeout: self.timeout.unwrap_or(own.timeout),
            memory_mb: self.memory_mb.unwrap_or(own.memory_mb),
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
    let baked = Baked::of_this_image()?;
    super::task::trust_any_owner()?;
    let state = State {
        checkout,
        overlay,
        test_files: &args.test_files,
        states: &args.states,
        limits: args.limits.over(baked.limits),
    };
    let report = super::task::logged(|log| state.run(&baked, log))?;
    write_file(&junit_out, junit::xml(&report).as_bytes())?;
    Ok(std::io::stdout().write_all(junit::lines(&report).as_bytes())?)
}
