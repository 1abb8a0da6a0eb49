//! `foresight test`

use std::path::PathBuf;

use anyhow::Result;

use super::Global;
use crate::engine::error::problem;
use crate::engine::pipeline::cases::{self, Outcome};
use crate::engine::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The stages to test [default: all that have cases]
    #[arg(value_name = "STAGE")]
    stages: Vec<String>,
    /// A pipeline file [default: that of `run`]
    #[arg(long, value_name = "FILE")]
    pipeline: Option<PathBuf>,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let origin = global.origin(args.pipeline.as_deref())?;
    let (spec, project) = (origin.spec()?, origin.project);
    let snapshot = global.store()?.latest()?;
    let outcomes = cases::run(&project, &spec, &super::registry(), &snapshot, &args.stages)?;
    for Outcome { case, failure } in &outcomes {
        match failure {
            None => println!("ok      {}", printable(case)),
            Some(rows) => println!("FAILED  {}", printable(&format!("{case}\n{rows}"))),
        }
    }
    match outcomes.iter().filter(|outcome| outcome.failure.is_some()).count() {
        0 => Ok(()),
        failed => Err(problem(
            format!("{failed} of {} case(s) failed", outcomes.len()),
            "mend the query, or if it is right, the expected rows; `foresight init` writes out both",
        )),
    }
}
