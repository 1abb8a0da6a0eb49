//! `foresight selfcheck`

use anyhow::Result;

use super::Global;
use super::eval::Grading;
use crate::error::problem;
use crate::eval::selfcheck::{self, Checked};
use crate::eval::split::{self, Split};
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
    let (grader, store) = (args.grading.grader(global, None)?, global.store()?);
    split::require_instances(&store.latest()?)?;
    let mut transaction = store.begin()?;
    if args.readmit {
        selfcheck::readmit(&grader, &mut transaction)?;
    }
    let Checked { summary, failures } = selfcheck::check(&grader, &mut transaction, &args.split)?;
    if args.exclude && !failures.is_empty() {
        selfcheck::exclude(&grader, &mut transaction, &failures)?;
    }
    transaction.commit("selfcheck")?;
    drop(transaction);

    output::print(&summary, Format::Table)?;
    if failures.is_empty() {
        return Ok(());
    }
    output::print(&failures, Format::Table)?;
    if args.exclude {
        eprintln!("{} instance(s) are now excluded; --readmit undoes that", failures.len());
        return Ok(());
    }
    let message = format!("{} instance(s) failed the self-check", failures.len());
    Err(problem(
        message,
        "the table `selfchecks` has every check; --exclude leaves these instances out",
    ))
}
