//! A directory of immutable Parquet files, and numbered snapshots that name them.
//!
//! ```text
//! format           the version of this layout
//! objects/         Parquet files, named by their checksum
//! snapshots/       one manifest for each finished command
//! tables/          the newest snapshot's tables by name, for other tools
//! tags/            names for snapshots
//! spare/           second copies of the small tables that cannot be made again
//! adopted/         manifests that came from other stores
//! memo/            each operator's results, appended as they arrive
//! ```
//!
//! A manifest is created only after its files are synced, so readers never see half a run.

mod absorb;
mod care;
pub mod diff;
pub mod files;
pub mod memo;
pub mod parquet;
mod remote;
mod restore;
mod snapshot;
mod transaction;
mod writer;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};

pub use self::care::check_name;
use self::remote::Remote;
pub use self::restore::Remedy;
pub use self::snapshot::{Entry, Snapshot};
pub use self::transaction::Transaction;
use super::error::problem;

/// Format 2 has pinned snapshots, which a program that knows only format 1 would collect.
const FORMAT: u32 = 2;

#[derive(Clone, Debug)]
pub struct Store {
    dir: PathBuf,
    remote: Option<Arc<Remote>>,
}

impl Store {
    /// Opens the store at `dir`. One that does not exist yet is empty, and is created on first write.
    pub fn open(dir: &Path) -> Result<Self> {
        let store =
            Self { dir: std::path::absolute(dir).context("--store is empty")?, remote: None };
        store.check_format()?;
        Ok(store)
    }

    /// Opens the store in a directory or, through its copy in the cache, at an `s3://` URL.
    pub fn open_at(place: &Path, cache_dir: &Path) -> Result<Self> {
        let Some(url) = place.to_str().filter(|place| place.contains("://")) else {
            return Self::open(place);
        };
        let remote = Remote::connect(url, cache_dir)?;
        let _updating = remote.exclusively()?;
        // While a writer on this machine works in the copy, the bucket has nothing newer.
        if !transaction::is_locked(&remote.copy) {
            remote.pull()?;
        }
        let store = Self { dir: remote.copy.clone(), remote: Some(Arc::new(remote)) };
        store.check_format()?;
        Ok(store)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// The newest snapshot; number 0, with no tables, if nothing was committed yet.
    pub fn latest(&self) -> Result<Snapshot> {
        match self.snapshot_numbers()?.last() {
            Some(&number) => self.snapshot(number),
            None => Ok(Snapshot::empty(&self.dir)),
        }
    }

    /// Like [`latest`](Self::latest), for commands that have nothing to do on an empty store.
    pub fn latest_with_tables(&self) -> Result<Snapshot> {
        let snapshot = self.latest()?;
        if snapshot.tables.is_empty() {
            return Err(problem(
                format!("{}: no run has finished in this store", self.dir.display()),
                "`foresight run` fills it; `--store DIR` names another",
            ));
        }
        Ok(snapshot)
    }

    pub fn snapshot(&self, number: u64) -> Result<Snapshot> {
        Snapshot::load(&self.dir, number)
    }

    /// In ascending order.
    pub fn snapshot_numbers(&self) -> Result<Vec<u64>> {
        let mut numbers: Vec<u64> = files::names(&self.dir.join("snapshots"))?
            .iter()
            .filter_map(|name| name.strip_suffix(".json")?.parse().ok())
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    /// Becomes the store's one writer, or says who is.
    pub fn begin(&self) -> Result<Transaction> {
        if !self.is_of_this_format() {
            fs::create_dir_all(&self.dir).map_err(|error| {
                problem(
                    format!("{}: cannot create the store: {error}", self.dir.display()),
                    "give --store a directory that you can write to",
                )
            })?;
            files::replace(&self.dir.join("format"), format!("{FORMAT}\n").as_bytes())?;
        }
        Transaction::begin(self)
    }

    /// A transaction that takes no lock, leaves the store untouched and cannot be committed.
    pub fn dry_run(&self) -> Result<Transaction> {
        Transaction::dry_run(self, self.latest()?)
    }

    fn is_of_this_format(&self) -> bool {
        fs::read_to_string(self.dir.join("format"))
            .is_ok_and(|text| text.trim().parse() == Ok(FORMAT))
    }

    fn check_format(&self) -> Result<()> {
        let path = self.dir.join("format");
        let Ok(text) = fs::read_to_string(&path) else {
            // Writing among a user's own files would put them at the mercy of `gc`.
            let is_foreign = |name: &String| !name.starts_with('.') && name != "format";
            if self.dir.is_file()
                || files::names(&self.dir)?.iter().any(is_foreign) && !path.exists()
            {
                return Err(problem(
                    format!("{}: not a Foresight store, and not empty", self.dir.display()),
                    "give --store a new or empty directory",
                ));
            }
            return Ok(());
        };
        match text.trim().parse::<u32>() {
            Ok(1..=FORMAT) => Ok(()),
            Ok(found) if found > FORMAT => Err(problem(
                format!("{}: format {found} is newer than this program's {FORMAT}", path.display()),
                "upgrade Foresight",
            )),
            _ => Err(problem(
                format!("{}: not a format version", path.display()),
                format!("if this is a Foresight store, write `{FORMAT}` to that file"),
            )),
        }
    }
}
