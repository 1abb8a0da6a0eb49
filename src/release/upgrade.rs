//! A store of format 1 has the rows that it exported or imported in tables. They become releases.

use anyhow::Result;
use tracing::info;

use super::recorded::{self, IMPORTED};
use super::{Listing, Release, list};
use crate::engine::project::Project;
use crate::engine::store::{Snapshot, Store};
use crate::model::instance;

/// The tables that are yet to become releases, each with the command that wrote it.
fn due(snapshot: &Snapshot) -> Result<Vec<(&'static str, &'static str)>> {
    let mut tables = vec![(IMPORTED, "import"), ("exported", "export")];
    tables.retain(|(table, _)| snapshot.has(table));
    if !tables.is_empty() {
        let releases = list(snapshot)?;
        tables.retain(|(_, command)| releases.iter().all(|release| release.command != *command));
    }
    Ok(tables)
}

pub fn upgrade(store: &Store) -> Result<()> {
    if due(&store.latest()?)?.is_empty() {
        return Ok(());
    }
    let (project, mut transaction) = (Project::frozen(Default::default()), store.begin()?);
    let snapshot = transaction.snapshot().clone();
    for (table, command) in due(&snapshot)? {
        let rows = recorded::with_hashes(&project, &snapshot.read(table)?, instance::fields())?;
        let listing =
            Listing { name: table.to_owned(), command: command.to_owned(), ..Listing::default() };
        Release::freeze(&mut transaction, &project, listing, &rows)?;
        transaction.commit("upgrade")?;
        info!(
            "The {} row(s) that this store has {table} are now the release `{table}`.",
            rows.len()
        );
    }
    Ok(())
}
