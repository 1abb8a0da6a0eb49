//! `foresight sql`

use std::path::PathBuf;

use anyhow::Result;

use super::Global;
use crate::sql::output::{self, Format};
use crate::sql::{Query, Session};

#[derive(clap::Args)]
pub struct Args {
    /// The query
    #[arg(required_unless_present = "file", conflicts_with = "file")]
    query: Option<String>,
    /// Read the query from a file
    #[arg(short, long)]
    file: Option<PathBuf>,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let query = match &args.file {
        Some(path) => Query::new(path.display().to_string(), crate::text::read(path)?),
        None => Query::new("query", args.query.clone().unwrap_or_default()),
    };
    let snapshot = global.store()?.latest_with_tables()?;
    let session = Session::over(&snapshot)?;
    let stale = snapshot.stale();
    for table in session.tables_read(&query)? {
        if let Some(input) = stale.get(table.as_str()) {
            eprintln!(
                "warning: `{table}` is older than `{input}`; `foresight run` brings it up to date"
            );
        }
    }
    output::print(&session.query(&query)?, args.format)
}
