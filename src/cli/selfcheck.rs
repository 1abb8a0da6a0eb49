//! `foresight selfcheck`

use anyhow::Result;
use tracing::info;

use super::Global;
use super::eval::Grading;
use super::terminal::print;
use crate::engine::error::problem;
use crate::engine::sql::output::Format;
use crate::grade::selfcheck::{self, Checked};
use crate::grade::split::Split;
use crate::release::recorded::refresh_instances;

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
    let (project, mut transaction) = (global.project()?, args.grading.begin(global)?);
    if args.readmit {
        selfcheck::readmit(&mut transaction)?;
        refresh_instances(&project, &mut transaction)?;
    }
    let Checked { summary, failures } = args.grading.grade(
        global,
        &mut transaction,
        (&args.split, None),
        |transaction, grader, _| selfcheck::check(grader, transaction, &args.split),
    )?;
    let mut excluded = 0;
    if args.exclude && !failures.is_empty() {
        excluded = selfcheck::exclude(&mut transaction, &failures)?;
        refresh_instances(&project, &mut transaction)?;
    }
    transaction.commit("selfcheck")?;
    drop(transaction);

    print(&summary, Format::Table)?;
    if failures.is_empty() {
        return Ok(());
    }
    print(&failures, Format::Table)?;
    if excluded > 0 {
        info!("{excluded} instance(s) are now excluded; --readmit undoes that");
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
