//! `foresight store`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::json;
use tracing::{info, warn};

use super::Global;
use super::terminal::print;
use crate::engine::error::problem;
use crate::engine::pipeline::origin::Recorded;
use crate::engine::pipeline::settings;
use crate::engine::project::Project;
use crate::engine::sql::output::Format;
use crate::engine::store::{Remedy, Snapshot, Store};
use crate::engine::table::{Row, Table, column, text_of};
use crate::grade::{ledger, swebench};
use crate::release::{self, LASTING};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the tables, with their unfinished rows and why any is stale
    Status,
    /// Show how the store is built: what a plain `foresight run` would use
    Settings {
        /// As of this snapshot [default: the newest]
        snapshot: Option<String>,
    },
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
    /// Go back to a snapshot; with none, mend the damaged tables of the newest
    Restore {
        /// Its number or tag
        snapshot: Option<String>,
    },
    /// Take in the repositories, chains, corrections, runs, releases and remembered results of others
    Merge {
        /// The other stores
        #[arg(required = true, value_name = "DIR|URL")]
        others: Vec<PathBuf>,
    },
    /// Delete graded runs, with their results and reports
    DeleteRun {
        /// The runs
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
    },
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
    if matches!(command, Command::Restore { .. }) {
        for path in store.set_aside_damaged_manifests()? {
            warn!("a damaged manifest is now {}; repeat the command that made it", path.display());
        }
    }
    if !matches!(command, Command::Verify | Command::Merge { .. }) {
        store.latest_with_tables()?;
    }
    let find = |name: &Option<String>| {
        name.as_ref().map_or_else(|| store.latest(), |name| store.find_snapshot(name))
    };
    match command {
        Command::Status => print(&status(&store.latest()?)?, Format::Table)?,
        Command::Settings { snapshot } => print(&settings(&find(snapshot)?)?, Format::Table)?,
        Command::Restore { snapshot } => restore(&store, snapshot.as_deref())?,
        Command::Merge { others } => {
            let open = |place: &PathBuf| Store::open_at(place, &global.cache_dir()?);
            let others = others.iter().map(open).collect::<Result<Vec<_>>>()?;
            merge(&global.project()?, &store, &others)?;
        }
        Command::DeleteRun { names } => {
            let mut transaction = store.begin()?;
            ledger::delete(&mut transaction, names)?;
            release::recorded::refresh_trials(&global.project()?, &mut transaction)?;
            transaction.commit("delete-run")?;
            names.iter().try_for_each(|name| swebench::remove(name, store.dir()).map(drop))?;
            info!("Deleted {} run(s). Earlier snapshots have them until `store gc`.", names.len());
        }
        Command::Snapshots => print(&snapshots(&store)?, Format::Table)?,
        Command::Tag { name, snapshot } => {
            let writer = store.begin()?;
            let snapshot = find(snapshot)?;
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

fn restore(store: &Store, name: Option<&str>) -> Result<()> {
    let mut transaction = store.begin()?;
    let (last, remedies) =
        (transaction.snapshot().clone(), store.mend(&mut transaction, &LASTING)?);
    for (table, remedy) in remedies.iter().filter(|_| name.is_none()) {
        match remedy {
            Remedy::Mended => info!("`{table}` is mended from its spare copy."),
            Remedy::LeftToRun => info!("`{table}` is dropped; `foresight run` writes it again."),
            Remedy::TakenFrom(number) => warn!(
                "`{table}` is back as it was in snapshot {number}; repeat the commands since, which reuse what they computed"
            ),
            Remedy::Lost => warn!(
                "`{table}` is sound in no snapshot, and is dropped; repeat the commands that made it, which reuse what they computed"
            ),
        }
    }
    if let Some(name) = name {
        let earlier = store.find_snapshot(name)?;
        store.go_back(&mut transaction, &earlier, &LASTING)?;
        info!(
            "The store is as in snapshot {}. `foresight store restore {}` undoes this.",
            earlier.number, last.number
        );
    } else if remedies.is_empty() {
        info!("Snapshot {} is sound.", last.number);
    }
    if transaction.snapshot().tables != last.tables {
        transaction.commit("restore")?;
    }
    Ok(())
}

fn merge(project: &Project, store: &Store, others: &[Store]) -> Result<()> {
    for other in others {
        other.latest_with_tables()?;
        release::upgrade(other)?;
    }
    let mut transaction = store.begin()?;
    for other in others {
        let results = release::merge::merge(store, &mut transaction, other)?;
        transaction.commit("merge")?;
        info!("{} is merged, with {results} new remembered result(s).", other.dir().display());
    }
    if !transaction.snapshot().has("repositories") {
        release::recorded::refresh_instances(project, &mut transaction)?;
        return transaction.commit("merge").map(drop);
    }
    info!("`foresight run` now brings the tables up to date, from those results.");
    Ok(())
}

fn settings(snapshot: &Snapshot) -> Result<Table> {
    let mut rows = Vec::new();
    let mut add = |name: &str, value: &str| rows.push(json!({"setting": name, "value": value}));
    match Recorded::main(snapshot)?.filter(|pipeline| !pipeline.files.is_empty()) {
        Some(Recorded { folder, file, files, .. }) => {
            add("pipeline", &folder.join(file).display().to_string());
            files.iter().for_each(|file| add("edited file", &file.path));
        }
        None => add("pipeline", "built in"),
    }
    for row in snapshot.rows::<Row>("repositories")? {
        add("repository", &format!("{}={}", text_of(&row, "repo"), text_of(&row, "source")));
    }
    let settings: Vec<Row> = snapshot.rows(settings::TABLE)?;
    for (table, name) in
        [("corrections", "params.corrections"), ("supplied_patches", "params.ports")]
    {
        let is_set = settings.iter().any(|row| text_of(row, "name") == name);
        let items: Vec<Row> = if is_set { Vec::new() } else { snapshot.rows(table)? };
        let places: BTreeSet<&str> = items.iter().map(|item| text_of(item, "read_from")).collect();
        places.into_iter().filter(|place| !place.is_empty()).for_each(|place| add(name, place));
    }
    for row in settings {
        add(text_of(&row, "name"), text_of(&row, "value"));
    }
    Table::from_rows(["setting", "value"].map(column::text).into(), &rows)
}

fn verify(store: &Store) -> Result<()> {
    let (files, faults) = store.verify()?;
    if !faults.is_empty() {
        return Err(problem(
            format!("{} of {files} file(s) are damaged:\n  {}", faults.len(), faults.join("\n  ")),
            "`foresight store restore` mends the newest snapshot, `store gc` removes older ones, and `store compact` mends a memo",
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
