//! Takes in the files of another store: its remembered results, its logs, and whole snapshots.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::memo::Memo;
use super::{Snapshot, Store, Transaction, files};
use crate::engine::error::problem;

/// The store's own bookkeeping. All else in it was put there by an operator or a command.
const NOT_COPIED: [&str; 11] = [
    "format",
    "lock",
    "objects",
    "snapshots",
    "tables",
    "views",
    "tags",
    "memo",
    "spare",
    "cluster",
    ADOPTED,
];
const ADOPTED: &str = "adopted";

impl Store {
    /// Adds the results that `other` remembers and this store does not, and gives their number.
    pub fn absorb(&self, _writer: &Transaction, other: &Store) -> Result<usize> {
        // Logs come first, so that no result names one that is not here.
        let walk = walkdir::WalkDir::new(&other.dir).min_depth(1).into_iter();
        let is_copied = |entry: &walkdir::DirEntry| {
            let name = entry.file_name().to_string_lossy();
            entry.depth() > 1 || !name.starts_with('.') && !NOT_COPIED.contains(&&*name)
        };
        for entry in walk.filter_entry(is_copied) {
            let entry = entry?;
            let own = self.dir.join(entry.path().strip_prefix(&other.dir)?);
            if entry.file_type().is_file() && !own.exists() {
                files::replace(&own, &fs::read(entry.path())?)?;
            }
        }
        let mut added = 0;
        for path in other.memos()? {
            let own = self.dir.join(path.strip_prefix(&other.dir)?);
            added += Memo::open(own)?.absorb(&Memo::open(path)?)?;
        }
        Ok(added)
    }

    /// Keeps another store's snapshot for good, outside this one's history, and gives its name.
    pub fn adopt(&self, _writer: &Transaction, snapshot: &Snapshot) -> Result<String> {
        for (table, entry) in &snapshot.tables {
            let (theirs, name) = (snapshot.path(table)?, format!("{}.parquet", entry.checksum));
            let own = self.dir.join("objects").join(name);
            if files::checksum(&theirs)? != entry.checksum {
                let message = format!("{}: `{table}` is damaged", theirs.display());
                return Err(problem(message, "`foresight store restore` mends that store"));
            } else if !own.exists() {
                files::replace(&own, &fs::read(theirs)?)?;
            }
        }
        let name = crate::engine::digest(snapshot);
        files::replace(&self.adopted_path(&name), &serde_json::to_vec_pretty(snapshot)?)?;
        Ok(name)
    }

    pub fn adopted(&self, name: &str) -> Result<Snapshot> {
        Snapshot::read_manifest(&self.dir, &self.adopted_path(name))
    }

    pub(super) fn adopted_paths(&self) -> Result<Vec<PathBuf>> {
        let names = files::names(&self.dir.join(ADOPTED))?;
        let names = names.iter().filter_map(|name| name.strip_suffix(".json"));
        Ok(names.map(|name| self.adopted_path(name)).collect())
    }

    fn adopted_path(&self, name: &str) -> PathBuf {
        let name = Path::new(name).file_name().unwrap_or_default();
        self.dir.join(ADOPTED).join(name).with_extension("json")
    }
}
