//! `foresight scores` and `foresight compare`

use anyhow::Result;

use super::Global;
use super::terminal::print;
use crate::engine::project::Project;
use crate::engine::sql::output::Format;
use crate::grade::scores;

#[derive(clap::Args)]
pub struct Args {
    /// The runs to show [default: all]
    #[arg(value_name = "RUN")]
    runs: Vec<String>,
    /// Also count the chains that were opened before this day, such as a model's training cut-off
    #[arg(long, value_name = "YYYY-MM-DD")]
    cutoff: Option<chrono::NaiveDate>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(clap::Args)]
pub struct CompareArgs {
    /// The run to compare with
    #[arg(value_name = "BASELINE")]
    baseline: String,
    /// The run whose lead over the baseline is shown
    #[arg(value_name = "RUN")]
    run: String,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let snapshot = global.store()?.latest_with_tables()?;
    let Args { runs, cutoff, format } = args;
    print(&scores::table(&Project::current(), &snapshot, runs, *cutoff, *format)?, *format)
}

pub fn compare(global: &Global, args: &CompareArgs) -> Result<()> {
    let snapshot = global.store()?.latest_with_tables()?;
    let runs = [args.baseline.clone(), args.run.clone()];
    print(&scores::compare(&Project::current(), &snapshot, &runs, args.format)?, args.format)
}
