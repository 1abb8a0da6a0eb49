//! `foresight checkout`

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use tracing::{info, warn};

use super::Global;
use super::eval::{Asked, Grading};
use super::terminal::print;
use crate::engine::error::{problem, usage};
use crate::engine::sql::output::Format;
use crate::engine::table::{Table, column};
use crate::grade::checkout::{self, State};
use crate::grade::split::{self, Split};

#[derive(clap::Args)]
#[command(
    override_usage = "foresight checkout [OPTIONS] <INSTANCE_ID> <DIR>\n       foresight checkout [OPTIONS] <DIR>",
    mut_arg("sets", |sets| sets.hide(true))
)]
pub struct Args {
    /// The one instance to write; without it, DIR gets a folder for each task of the split's round
    #[arg(value_name = "INSTANCE_ID")]
    first: Option<String>,
    /// Where to write
    #[arg(value_name = "DIR")]
    second: Option<PathBuf>,
    #[command(flatten)]
    asked: Asked,
    #[command(flatten)]
    split: Split,
    /// Write each project's Nth oldest task, once the earlier ones are solved: it has their answers
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    round: u32,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    grading: Grading,
}

impl Args {
    /// The one instance, if one is named, and the folder.
    fn target(&self, global: &Global) -> Result<(Option<&str>, &Path)> {
        let forms = "write `foresight checkout ID DIR`, or `foresight checkout --split NAME DIR`";
        match (self.first.as_deref(), &self.second) {
            (Some(_), Some(_)) if self.split.is_given() => {
                Err(usage("an id cannot go with --split or --only", forms))
            }
            (Some(id), Some(dir)) => Ok((Some(id), dir)),
            (Some(dir), None) if !split::known(&self.grading.graded(global)?)?.contains(dir) => {
                Ok((None, Path::new(dir)))
            }
            _ => Err(usage("no folder is named", forms)),
        }
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let (kind, (id, dir)) = (args.asked.settled()?, args.target(global)?);
    let split = id.map_or_else(|| args.split.clone(), Split::of_one);
    let outcomes = args.grading.read(global, &split, |snapshot, grader, instances| {
        checkout::write(grader, snapshot, instances, kind, (dir, id.is_some()), args.round as usize)
    })?;
    let mut columns = ["instance_id", "folder", "state", "detail"].map(column::text).to_vec();
    columns.push(column::int("round"));
    print(&Table::from_rows(columns, &outcomes)?, args.format)?;

    let count = |state| outcomes.iter().filter(|outcome| outcome.state == state).count();
    let (failed, waiting) = (count(State::Failed), count(State::Waiting));
    if waiting > 0 {
        info!(
            "{waiting} instance(s) wait, since their workspaces or statements may give these tasks away; \
             once these are solved, repeat the command with --round {}",
            args.round + 1
        );
    }
    if failed + waiting == outcomes.len() {
        bail!(problem("no task could be written", "the column `detail` says why"));
    } else if failed > 0 {
        warn!("{failed} instance(s) have no folder; the column `detail` says why");
    }
    if let Some(id) = id.filter(|id| dir.to_string_lossy().contains(id)) {
        warn!("the id {id} names the later pull request; rename the folder for a solver");
    }
    info!("once edited: foresight eval --run NAME --predictions {}", dir.display());
    Ok(())
}
