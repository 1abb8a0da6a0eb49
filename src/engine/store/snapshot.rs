//! A manifest: every table of the store at one moment, and what each was made from.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::parquet;
use crate::engine::error::{problem, suggest};
use crate::engine::table::Table;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    pub number: u64,
    pub created_at: DateTime<Utc>,
    /// The subcommand that wrote it.
    pub command: String,
    pub tables: BTreeMap<String, Entry>,
    /// For each pipeline, the fingerprint under which it last passed the plan-time checks.
    pub checked: BTreeMap<String, String>,
    /// The snapshots that `gc` spares.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub pinned: BTreeSet<u64>,
    #[serde(skip)]
    pub(super) objects: PathBuf,
    /// Files of a dry run, which are not among the store's objects.
    #[serde(skip)]
    pub(super) elsewhere: BTreeMap<String, PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// Of the Parquet file, and its name.
    pub checksum: String,
    pub bytes: u64,
    pub rows: u64,
    /// The pipeline or command that writes this table. A pipeline drops only its own tables.
    pub owner: String,
    /// A hash of the stage's SQL and settings.
    pub recipe: String,
    /// The checksum of each table that the stage read.
    pub inputs: BTreeMap<String, String>,
    /// For a source, a hash of the rows that it was given.
    pub given: String,
    /// For a source, what it did without in each place, and would use if it came.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub awaited: BTreeMap<String, Vec<String>>,
    /// It only repeats what earlier runs stored.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_echo: bool,
    /// Its rows were let through in waves.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_wave: bool,
    pub pending: u64,
    pub failed: u64,
}

impl Entry {
    /// Whether it follows from other tables and remembered results alone.
    pub fn is_derived(&self) -> bool {
        !self.recipe.is_empty() && self.given.is_empty()
    }
}

impl Snapshot {
    /// The `command` of the snapshots that a run makes on its way.
    pub const WAVE: &str = "wave";

    pub fn empty(store: &Path) -> Self {
        Self { objects: store.join("objects"), ..Self::default() }
    }

    pub(super) fn manifest_path(store: &Path, number: u64) -> PathBuf {
        store.join("snapshots").join(format!("{number:08}.json"))
    }

    pub(super) fn load(store: &Path, number: u64) -> Result<Self> {
        Self::read_manifest(store, &Self::manifest_path(store, number))
    }

    pub(super) fn read_manifest(store: &Path, path: &Path) -> Result<Self> {
        let bytes = std::fs::read(path).map_err(|error| {
            problem(
                format!("cannot read the snapshot {}: {error}", path.display()),
                "the files in that folder are the snapshots that the store has",
            )
        })?;
        let snapshot: Self = serde_json::from_slice(&bytes).map_err(|error| {
            problem(
                format!("{}: the manifest is damaged: {error}", path.display()),
                "`foresight store restore` goes back to the snapshot before the newest, and an older one can be deleted; no finished row is lost",
            )
        })?;
        Ok(Self { objects: store.join("objects"), ..snapshot })
    }

    pub fn has(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    /// The Parquet file of `table`.
    pub fn path(&self, table: &str) -> Result<PathBuf> {
        let entry = self.tables.get(table).ok_or_else(|| {
            problem(format!("the store has no table `{table}`"), suggest(table, self.tables.keys()))
        })?;
        let stored = || self.objects.join(format!("{}.parquet", entry.checksum));
        Ok(self.elsewhere.get(&entry.checksum).cloned().unwrap_or_else(stored))
    }

    pub fn read(&self, table: &str) -> Result<Table> {
        parquet::read(&self.path(table)?)
    }

    /// The rows of `table`; none if the store does not have it.
    pub fn rows<T: DeserializeOwned>(&self, table: &str) -> Result<Vec<T>> {
        if self.has(table) { self.read(table)?.rows() } else { Ok(Vec::new()) }
    }

    /// Whether the table's file is there at its full length.
    pub fn is_whole(&self, table: &str) -> bool {
        let length = self.path(table).ok().and_then(|path| path.metadata().ok()).map(|m| m.len());
        length.is_some() && length == self.tables.get(table).map(|entry| entry.bytes)
    }

    /// Tables made from something that has changed since, as after `run --until`, each with the
    /// input that did.
    pub fn stale(&self) -> BTreeMap<&str, &str> {
        let mut stale = BTreeMap::new();
        loop {
            let known = stale.len();
            for (name, entry) in &self.tables {
                let changed = entry.inputs.iter().find(|(input, checksum)| {
                    stale.contains_key(input.as_str())
                        || self.tables.get(*input).map(|e| &e.checksum) != Some(checksum)
                });
                if let Some((input, _)) = changed {
                    stale.entry(name.as_str()).or_insert(input.as_str());
                }
            }
            if stale.len() == known {
                return stale;
            }
        }
    }
}
