//! `foresight export`

use std::path::PathBuf;

use anyhow::Result;

use super::Global;
use crate::project::Project;
use crate::publish::dataset::Dataset;
use crate::publish::harbor;
use crate::publish::split::Splits;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write; an earlier export there is replaced
    dir: PathBuf,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    contents: Contents,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Format {
    /// A Hugging Face dataset repository
    #[default]
    Dataset,
    /// A folder of Harbor tasks
    Harbor,
}

/// Flags that decide what an export holds.
#[derive(clap::Args)]
pub struct Contents {
    /// Take only the rows of `instances` that meet this SQL condition
    #[arg(long = "where", value_name = "CONDITION")]
    pub(super) condition: Option<String>,
    /// The licence of the dataset itself, by its id on the Hub; each row names its upstream one
    #[arg(long, value_name = "ID", default_value = "mit")]
    pub(super) license: String,
}

pub fn execute(global: &Global, Args { dir, format, contents }: &Args) -> Result<()> {
    let store = global.store()?;
    let splits = Splits::audited(&Project::current(), &store, contents.condition.as_deref())?;
    match format {
        Format::Dataset => {
            let dataset = Dataset::build(&splits, &contents.license)?;
            splits.record_after(&store, || dataset.write(dir))?;
            for (config, rows) in &dataset.counts {
                println!("{}: {rows} row(s) in the split `{}`", dir.display(), config.split);
            }
        }
        Format::Harbor => println!("{}: {} task(s)", dir.display(), harbor::write(&splits, dir)?),
    }
    Ok(())
}
