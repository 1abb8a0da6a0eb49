//! Mends a store, or takes it back to an earlier snapshot.
//!
//! A table that has not changed is one file in every snapshot, so going back does not mend it. The
//! small tables that no stage can make again therefore have a second copy, under `spare/`.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{Entry, Snapshot, Store, Transaction, files};
use crate::engine::error::problem;

const LARGEST_SPARED: u64 = 1 << 20;

/// What became of a damaged table.
pub enum Remedy {
    Mended,
    TakenFrom(u64),
    /// Dropped, for its stage to write again.
    LeftToRun,
    Lost,
}

fn spare(store: &Path, entry: &Entry) -> PathBuf {
    store.join("spare").join(format!("{}.parquet", entry.checksum))
}

/// Makes `spare/` hold the copies for `snapshot`, and no others.
pub(super) fn keep_spares(store: &Path, snapshot: &Snapshot) -> Result<()> {
    let (folder, mut wanted) = (store.join("spare"), BTreeSet::new());
    for (table, entry) in &snapshot.tables {
        let copy = spare(store, entry);
        if !entry.is_derived() && entry.bytes <= LARGEST_SPARED && wanted.insert(copy.clone()) {
            if copy.metadata().is_ok_and(|found| found.len() == entry.bytes) {
                continue;
            }
            fs::create_dir_all(&folder)?;
            fs::copy(snapshot.path(table)?, copy)?;
        }
    }
    let all = files::names(&folder)?.into_iter().map(|name| folder.join(name));
    Ok(all.filter(|path| !wanted.contains(path)).try_for_each(fs::remove_file)?)
}

fn holds(path: &Path, entry: &Entry) -> bool {
    files::checksum(path).is_ok_and(|checksum| checksum == entry.checksum)
}

impl Snapshot {
    fn is_sound(&self, table: &str) -> bool {
        let entry = self.tables.get(table).zip(self.path(table).ok());
        entry.is_some_and(|(entry, path)| holds(&path, entry))
    }
}

impl Store {
    /// Renames the newest manifests for as long as they cannot be read, and gives their new paths.
    pub fn set_aside_damaged_manifests(&self) -> Result<Vec<PathBuf>> {
        let numbers = self.snapshot_numbers()?.into_iter().rev();
        let paths = numbers.map(|number| Snapshot::manifest_path(&self.dir, number));
        let is_damaged = |path: &PathBuf| {
            fs::read(path).is_ok_and(|bytes| serde_json::from_slice::<Snapshot>(&bytes).is_err())
        };
        let set_aside = |path: PathBuf| {
            let aside = path.with_extension("damaged");
            Ok(fs::rename(path, &aside).map(|()| aside)?)
        };
        paths.take_while(is_damaged).map(set_aside).collect()
    }

    /// Leaves no damaged table in `transaction`. The `lasting` tables go back only if they are damaged.
    pub fn mend(
        &self,
        transaction: &mut Transaction,
        lasting: &[&str],
    ) -> Result<Vec<(String, Remedy)>> {
        let (now, mut remedies) = (transaction.snapshot().clone(), Vec::new());
        let damaged = Vec::from_iter(now.tables.iter().filter(|(table, _)| !now.is_sound(table)));
        for (table, entry) in &damaged {
            if let Some(copy) = Some(spare(&self.dir, entry)).filter(|copy| holds(copy, entry)) {
                files::replace(&now.path(table)?, &fs::read(copy)?)?;
            }
        }
        for (table, entry) in damaged {
            let remedy = if now.is_sound(table) {
                Remedy::Mended
            } else if entry.is_derived() {
                transaction.retain(|name, _| name != table);
                Remedy::LeftToRun
            } else {
                // The tables of one command must agree with each other, so they go back together.
                let goes_back = |name: &str, other: &Entry| {
                    let is_fellow = entry.recipe.is_empty() && other.owner == entry.owner;
                    name == table || is_fellow && !lasting.contains(&name)
                };
                let earlier = self.last_sound(table, &goes_back)?;
                transaction.retain(|name, other| match earlier {
                    Some(_) => !goes_back(name, other),
                    None => name != table,
                });
                let tables = earlier.iter().flat_map(|earlier| &earlier.tables);
                for (name, other) in tables.filter(|(name, other)| goes_back(name, other)) {
                    transaction.set_entry(name, other.clone());
                }
                earlier.map_or(Remedy::Lost, |earlier| Remedy::TakenFrom(earlier.number))
            };
            remedies.push((table.clone(), remedy));
        }
        Ok(remedies)
    }

    /// The newest snapshot that has `table`, and in which all the `needed` tables are sound.
    fn last_sound(
        &self,
        table: &str,
        needed: &dyn Fn(&str, &Entry) -> bool,
    ) -> Result<Option<Snapshot>> {
        let numbers = self.snapshot_numbers()?.into_iter().rev();
        Ok(numbers.filter_map(|number| self.snapshot(number).ok()).find(|snapshot| {
            let mut tables = snapshot.tables.iter().filter(|(name, entry)| needed(name, entry));
            snapshot.has(table) && tables.all(|(name, _)| snapshot.is_sound(name))
        }))
    }

    /// Gives `transaction` the tables of `earlier`, but for the `lasting` ones.
    pub fn go_back(
        &self,
        transaction: &mut Transaction,
        earlier: &Snapshot,
        lasting: &[&str],
    ) -> Result<()> {
        transaction.retain(|name, _| lasting.contains(&name));
        for (table, entry) in earlier.tables.iter().filter(|(name, _)| !lasting.contains(&&***name))
        {
            if !earlier.is_sound(table) {
                return Err(problem(
                    format!("`{table}` of snapshot {} is damaged", earlier.number),
                    "name another snapshot, or none to mend the newest",
                ));
            }
            transaction.set_entry(table, entry.clone());
        }
        Ok(())
    }
}
