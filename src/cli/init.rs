//! `foresight init`

use std::fs;
use std::path::PathBuf;

use anyhow::Result;
use tracing::info;

use crate::engine::error::problem;
use crate::engine::project::built_in_files;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write pipelines/ and queries/; files that are already there are left alone
    #[arg(default_value = ".")]
    dir: PathBuf,
}

pub fn execute(args: &Args) -> Result<()> {
    let (mut written, mut kept) = (0, 0);
    for (name, text) in built_in_files() {
        let path = args.dir.join(name);
        if path.exists() {
            kept += 1;
            continue;
        }
        path.parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text))
            .map_err(|error| {
                problem(
                    format!("{}: {error}", path.display()),
                    "name a directory that you can write to",
                )
            })?;
        written += 1;
    }
    info!("Wrote {written} file(s) to {}, and left {kept} as they were.", args.dir.display());
    info!("Edit them, and then call `foresight run` in that folder.");
    Ok(())
}
