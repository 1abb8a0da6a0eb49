//! `foresight selfcheck`

use anyhow::Result;

use super::Global;
use super::eval::Grading;
use crate::error::problem;
use crate::eval::selfcheck::{self, Checked};
use crate::eval::split::Split;
use crate::sql::output::{self, Format};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    split: Split,
    /// Exclude the instances that fail from later runs and exports, with their reason
    #[arg(long)]
    exclude: bool,
    /// First undo all earlier exclusions
    #[arg(long)]
    readmit: bool,
    #[command(flatten)]
    grading: Grading,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let (mut transaction, grader) = args.grading.begin(global, None)?;
    if args.readmit {
        selfcheck::readmit(&grader, &mut transaction)?;
    }
    let Checked { summary, failures } = selfcheck::check(&grader, &mut transaction, &args.split)?;
    let excluded = match args.exclude && !failures.is_empty() {
        true => selfcheck::exclude(&grader, &mut transaction, &failures)?,
        false => 0,
    };
    transaction.commit("selfcheck")?;
    drop(transaction);

    output::print(&summary, Format::Table)?;
    if failures.is_empty() {
        return Ok(());
    }
    output::print(&failures, Format::Table)?;
    if excluded > 0 {
        eprintln!("{excluded} instance(s) are now excluded; --readmit undoes that");
    }
    let hint = match args.exclude {
        true => "faults of the harness exclude nothing: mend them, and check again",
        false => {
            "the table `selfchecks` has every check; --exclude leaves out the instances that have a reason"
        }
    };
    match failures.len() - excluded {
        0 => Ok(()),
        left => Err(problem(format!("{left} instance(s) failed the self-check"), hint)),
    }
}
