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
    /// Count only the results on this split's instances, as they now are [default: all results]
    #[arg(long, value_name = "NAME", value_parser = ["test", "verified"])]
    split: Option<String>,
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
    let Args { runs, split, cutoff, format } = args;
    let (project, scope) =
        (Project::current(), scores::Scope { split: split.as_deref(), cutoff: *cutoff });
    let table = scores::table(&project, &snapshot, runs, &scope, *format)?;
    if split.is_none() {
        scores::warn_of_drift(&project, &snapshot, runs)?;
    }
    print(&table, *format)
}

pub fn compare(global: &Global, args: &CompareArgs) -> Result<()> {
    let snapshot = global.store()?.latest_with_tables()?;
    let runs = [args.baseline.clone(), args.run.clone()];
    let table = scores::compare(&Project::current(), &snapshot, &runs, args.format)?;
    scores::warn_of_drift(&Project::current(), &snapshot, &runs)?;
    print(&table, args.format)
}
