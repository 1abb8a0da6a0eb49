//! `foresight diff`

use anyhow::Result;

use super::Global;
use crate::pipeline::spec::Spec;
use crate::project::Project;
use crate::sql::output::{self, Format};
use crate::store::diff;
use crate::table::{Table, column};

#[derive(clap::Args)]
pub struct Args {
    /// The earlier snapshot [default: the one before NEW]
    #[arg(value_name = "OLD")]
    old: Option<String>,
    /// The later snapshot [default: the newest]
    #[arg(value_name = "NEW")]
    new: Option<String>,
    /// A table to compare [default: the stages of the funnel]
    #[arg(long = "table", value_name = "NAME")]
    tables: Vec<String>,
    /// A column that identifies a row
    #[arg(long = "key", value_name = "COLUMN", default_value = "instance_id")]
    keys: Vec<String>,
    /// How to print the rows
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let store = global.store()?;
    let new = args
        .new
        .as_ref()
        .map_or_else(|| store.latest_with_tables(), |name| store.find_snapshot(name))?;
    let old = match &args.old {
        Some(name) => store.find_snapshot(name)?,
        None => store.snapshot_before(new.number)?,
    };
    for table in args.tables.iter().filter(|table| !old.has(table)) {
        new.path(table)?;
    }
    let tables = match args.tables.is_empty() {
        true => Spec::load(&Project::current(), "pipelines/default.toml")?.funnel,
        false => args.tables.clone(),
    };
    let mut rows =
        Table::empty(["table", "key", "change", "what", "why"].map(column::text).to_vec());
    for table in &tables {
        rows.append(&diff::between(&old, &new, table, &args.keys)?)?;
    }
    eprintln!("{} difference(s) from snapshot {} to {}", rows.len(), old.number, new.number);
    output::print(&rows, args.format)
}
