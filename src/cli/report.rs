//! `foresight report`

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::Global;
use crate::project::Project;
use crate::publish::{dataset, report};

#[derive(clap::Args)]
pub struct Args {
    /// The HTML file to write; - is standard output
    #[arg(long, short, value_name = "FILE", default_value = "report.html")]
    output: PathBuf,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let page = report::page(&Project::current(), &global.store()?.latest_with_tables()?)?;
    if args.output.as_os_str() == "-" {
        return Ok(std::io::stdout().write_all(page.as_bytes())?);
    }
    dataset::write_file(&args.output, page.as_bytes())?;
    println!("{}", args.output.display());
    Ok(())
}
