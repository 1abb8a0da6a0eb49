//! `foresight report`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{Frozen, Global};
use crate::engine::project::Project;
use crate::export::{report, write_file};

#[derive(clap::Args)]
pub struct Args {
    /// The HTML file to write; - is standard output
    #[arg(long, short, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    frozen: Frozen,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let page = match args.frozen.open(&store)? {
        Some(release) => report::page(
            &release.project()?,
            release.with_results(&store)?.snapshot(),
            store.dir(),
            Some(&release.listing.name),
        )?,
        None => {
            let (project, snapshot) = (Project::current(), store.latest_with_tables()?);
            crate::grade::scores::warn_of_drift(&project, &snapshot, &[])?;
            report::page(&project, &snapshot, store.dir(), None)?
        }
    };
    if args.output.as_os_str() == "-" {
        return Ok(std::io::stdout().write_all(page.as_bytes())?);
    }
    write_file(&args.output, page.as_bytes())?;
    println!("{}", args.output.display());
    Ok(())
}
