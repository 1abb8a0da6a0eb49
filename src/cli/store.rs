//! `foresight store`

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;
use tracing::info;

use super::Global;
use super::terminal::print;
use crate::engine::error::problem;
use crate::engine::sql::output::Format;
use crate::engine::store::{Snapshot, Store};
use crate::engine::table::{Table, column};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tables, with their unfinished rows and why any is stale
    Status,
    /// List the snapshots and their tags
    Snapshots,
    /// Name a snapshot, which also spares it from `gc`
    Tag {
        /// The tag
        name: String,
        /// The snapshot [default: the newest]
        snapshot: Option<String>,
    },
    /// Remove a tag
    Untag {
        /// The tag
        name: String,
    },
    /// Check every file against its checksum
    Verify,
    /// Drop superseded and damaged lines from the remembered results
    Compact,
    /// Remove old snapshots; releases, tagged ones and remembered results stay
    Gc {
        /// How many of the newest snapshots to keep
        #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
        keep: u32,
        /// Only list what would be removed
        #[arg(long)]
        dry_run: bool,
    },
}

pub fn execute(global: &Global, command: &Command) -> Result<()> {
    let store = global.store()?;
    if !matches!(command, Command::Verify) {
        store.latest_with_tables()?;
    }
    match command {
        Command::Status => print(&status(&store.latest()?)?, Format::Table)?,
        Command::Snapshots => print(&snapshots(&store)?, Format::Table)?,
        Command::Tag { name, snapshot } => {
            let writer = store.begin()?;
            let snapshot = snapshot
                .as_ref()
                .map_or_else(|| store.latest(), |name| store.find_snapshot(name))?;
            store.tag(&writer, name, snapshot.number)?;
            info!("Snapshot {} is tagged {name}.", snapshot.number);
        }
        Command::Untag { name } => store.untag(&store.begin()?, name)?,
        Command::Verify => verify(&store)?,
        Command::Compact => info!("Saved {}.", HumanBytes(store.compact(&store.begin()?)?)),
        Command::Gc { keep, dry_run } => {
            let writer = store.begin()?;
            let garbage = store.garbage(&writer, *keep as usize)?;
            let size = HumanBytes(garbage.iter().map(|file| file.bytes).sum());
            if *dry_run {
                let rows: Vec<_> = garbage
                    .iter()
                    .map(|file| json!({"file": file.path, "bytes": file.bytes}))
                    .collect();
                print(
                    &Table::from_rows(vec![column::text("file"), column::int("bytes")], &rows)?,
                    Format::Table,
                )?;
                info!("Would remove {} file(s), {size}.", garbage.len());
            } else {
                store.remove(&garbage)?;
                info!("Removed {} file(s), {size}.", garbage.len());
            }
        }
    }
    Ok(())
}

fn verify(store: &Store) -> Result<()> {
    let (files, faults) = store.verify()?;
    if !faults.is_empty() {
        return Err(problem(
            format!("{} of {files} file(s) are damaged:\n  {}", faults.len(), faults.join("\n  ")),
            "delete a damaged table and `foresight run` writes it again; `foresight store compact` mends a memo",
        ));
    }
    store.latest_with_tables()?;
    info!("All {files} file(s) are whole.");
    Ok(())
}

fn status(snapshot: &Snapshot) -> Result<Table> {
    let stale = snapshot.stale();
    let rows = snapshot.tables.iter().map(|(name, entry)| {
        let state = match stale.get(name.as_str()) {
            _ if !snapshot.is_whole(name) => "its file is missing or cut short".to_owned(),
            Some(input) => format!("stale: older than `{input}`"),
            None => "current".to_owned(),
        };
        json!({"table": name, "rows": entry.rows, "pending": entry.pending, "failed": entry.failed, "state": state})
    });
    let mut columns = vec![column::text("table")];
    columns.extend(["rows", "pending", "failed"].map(column::int));
    columns.push(column::text("state"));
    Table::from_rows(columns, &rows.collect::<Vec<_>>())
}

fn snapshots(store: &Store) -> Result<Table> {
    let (tags, mut rows) = (store.tags()?, Vec::new());
    for number in store.snapshot_numbers()? {
        let Snapshot { created_at, command, .. } = store.snapshot(number)?;
        let tags: Vec<&str> =
            tags.iter().filter(|(_, tagged)| **tagged == number).map(|(tag, _)| &**tag).collect();
        let created = created_at.format("%Y-%m-%d %H:%M:%S UTC").to_string();
        rows.push(json!({"snapshot": number, "created": created, "command": command, "tags": tags.join(", ")}));
    }
    let mut columns = vec![column::int("snapshot")];
    columns.extend(["created", "command", "tags"].map(column::text));
    Table::from_rows(columns, &rows)
}
