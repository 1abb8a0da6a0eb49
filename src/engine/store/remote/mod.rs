//! A store in a bucket, worked on through a local copy in the cache.
//!
//! The copy is brought up to date when the store is opened. A writer sends its files every so
//! often and before each commit, and the commit is a manifest that the bucket creates only if absent.

mod bucket;
mod lease;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use self::bucket::{Bucket, Condition};
pub use self::lease::Lease;
use super::{Snapshot, files};
use crate::engine::error::problem;

/// Names in the store that each side keeps for itself.
const NOT_COPIED: [&str; 5] = ["lock", "views", "tables", "cluster", "spare"];

#[derive(Debug)]
pub struct Remote {
    bucket: Bucket,
    pub copy: PathBuf,
    /// Held while files are sent, by the writer or by its heartbeat.
    sending: Mutex<()>,
}

/// Each file as it was when both sides last agreed on it.
type Ledger = BTreeMap<String, Agreed>;

#[derive(Clone, Serialize, Deserialize)]
struct Agreed {
    tag: String,
    stamp: Stamp,
}

/// A local file's size and time of modification.
type Stamp = (u64, i64, i64);

impl Remote {
    pub fn connect(url: &str, cache_dir: &Path) -> Result<Self> {
        let bucket = Bucket::connect(url)?;
        let copy = cache_dir.join("stores").join(bucket.identity());
        fs::create_dir_all(&copy).with_context(|| files::cannot_write(&copy))?;
        Ok(Self { bucket, copy, sending: Mutex::new(()) })
    }

    pub fn url(&self) -> &str {
        &self.bucket.url
    }

    /// Keeps other processes on this machine from updating the copy at the same time.
    pub fn exclusively(&self) -> Result<fs::File> {
        let file = fs::File::create(self.copy.join(".updating"))?;
        file.lock()?;
        Ok(file)
    }

    pub fn pull(&self) -> Result<()> {
        // Manifests are listed first and written last, so that none names a file that is not here.
        let manifests = self.bucket.list(Some("snapshots"))?;
        let mut others = self.bucket.list(None)?;
        others.retain(|meta| is_copied(meta.location.as_ref()));
        if !others.is_empty() && others.iter().all(|meta| meta.location.as_ref() != "format") {
            return Err(problem(
                format!("{}: not a Foresight store, and not empty", self.url()),
                "name a new prefix",
            ));
        }
        others.retain(|meta| !is_manifest(meta.location.as_ref()));
        let mut ledger = self.ledger();
        let listed: BTreeSet<&str> =
            others.iter().chain(&manifests).map(|meta| meta.location.as_ref()).collect();
        for gone in ledger.keys().filter(|name| !listed.contains(name.as_str())) {
            let _ = fs::remove_file(self.copy.join(gone));
        }
        ledger.retain(|name, _| listed.contains(name.as_str()));
        for group in [&others, &manifests] {
            let fetched = group.par_iter().filter_map(|meta| {
                let name = meta.location.as_ref();
                let is_current = ledger.get(name).is_some_and(|agreed| {
                    let local = stamp(&self.copy.join(name));
                    Some(&agreed.tag) == meta.e_tag.as_ref()
                        && local.is_some_and(|local| !is_immutable(name) || local == agreed.stamp)
                });
                (!is_current).then(|| self.download(name).transpose()).flatten()
            });
            ledger.extend(fetched.collect::<Result<Vec<_>>>()?);
        }
        self.save(&ledger)
    }

    /// Sends what is new or changed here, and removes what was removed here.
    pub fn push(&self) -> Result<()> {
        let _sending = self.sending.lock().map_err(|_| anyhow!("an earlier upload panicked"))?;
        let mut ledger = self.ledger();
        let walk = walkdir::WalkDir::new(&self.copy)
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_type().is_file());
        let names = walk.filter_map(|entry| {
            Some(entry.path().strip_prefix(&self.copy).ok()?.to_str()?.to_owned())
        });
        let mut names: Vec<String> = names.filter(|name| is_copied(name)).collect();
        // A bucket with anything in it must have `format`.
        let first = names.iter().position(|name| name == "format").map(|at| vec![names.remove(at)]);
        for group in [first.unwrap_or_default(), names] {
            let sent = group.into_par_iter().filter(|name| !is_manifest(name)).filter_map(|name| {
                let path = self.copy.join(&name);
                let stamp = stamp(&path)
                    .filter(|now| ledger.get(&name).is_none_or(|old| old.stamp != *now))?;
                let tag = self.bucket.upload(&name, fs::File::open(&path).ok()?);
                Some(tag.map(|tag| (name, Agreed { tag, stamp })))
            });
            ledger.extend(sent.collect::<Result<Vec<_>>>()?);
        }
        let mut gone: Vec<String> =
            ledger.keys().filter(|name| !self.copy.join(name).exists()).cloned().collect();
        gone.sort_by_key(|name| !is_manifest(name));
        for name in gone {
            self.bucket.delete(&name)?;
            ledger.remove(&name);
        }
        self.save(&ledger)
    }

    /// Commits `snapshot`, whose manifest is `manifest`, unless its number is taken.
    pub fn commit(&self, snapshot: &Snapshot, manifest: &[u8], before: &Snapshot) -> Result<()> {
        self.push()?;
        let name = Snapshot::manifest_path(Path::new(""), snapshot.number).display().to_string();
        if self.bucket.put(&name, manifest.to_vec(), Condition::Absent)?.is_none() {
            return Err(problem(
                format!("{}: another writer committed snapshot {}", self.url(), snapshot.number),
                "run the command again; finished rows are kept",
            ));
        }
        {
            let _sending =
                self.sending.lock().map_err(|_| anyhow!("an earlier upload panicked"))?;
            let mut ledger = self.ledger();
            ledger.extend(self.download(&name)?);
            self.save(&ledger)?;
        }
        let stable = |table: &str| format!("tables/{table}.parquet");
        for (table, entry) in &snapshot.tables {
            if before.tables.get(table).is_none_or(|old| old.checksum != entry.checksum) {
                let object = format!("objects/{}.parquet", entry.checksum);
                // S3 copies no object of more than 5 GB.
                if self.bucket.copy(&object, &stable(table)).is_err() {
                    self.bucket.upload(&stable(table), fs::File::open(self.copy.join(object))?)?;
                }
            }
        }
        let mut dropped = before.tables.keys().filter(|table| !snapshot.has(table));
        dropped.try_for_each(|table| self.bucket.delete(&stable(table)))
    }

    fn download(&self, name: &str) -> Result<Option<(String, Agreed)>> {
        let path = self.copy.join(name);
        let mut file = files::temporary(path.parent().unwrap_or(&self.copy))?;
        let Some(meta) = self.bucket.download(name, &mut file)? else { return Ok(None) };
        let size = if name.starts_with("memo/") {
            // Results that a killed run did not send are kept, after the bucket's.
            let (mut bytes, local) = (fs::read(file.path())?, fs::read(&path).unwrap_or_default());
            bytes.truncate(bytes.iter().rposition(|&b| b == b'\n').map_or(0, |end| end + 1));
            let key = |line: &[u8]| line.split(|&b| b == b' ').next().map(<[u8]>::to_vec);
            let known: BTreeSet<_> = bytes.split(|&b| b == b'\n').map(key).collect();
            bytes.extend(
                local
                    .split_inclusive(|&b| b == b'\n')
                    .filter(|line| !known.contains(&key(line)))
                    .flatten(),
            );
            files::replace(&path, &bytes)?;
            bytes.len() as u64
        } else {
            file.as_file().sync_all().with_context(|| files::cannot_write(&path))?;
            file.persist(&path).with_context(|| files::cannot_write(&path))?;
            files::sync_parent(&path)?;
            meta.size
        };
        let stamp = stamp(&path).filter(|_| size == meta.size).unwrap_or_default();
        Ok(Some((name.to_owned(), Agreed { tag: meta.e_tag.unwrap_or_default(), stamp })))
    }

    /// Without a ledger, everything is copied again.
    fn ledger(&self) -> Ledger {
        let bytes = fs::read(self.copy.join(".ledger")).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    fn save(&self, ledger: &Ledger) -> Result<()> {
        files::replace(&self.copy.join(".ledger"), &serde_json::to_vec(ledger)?)
    }
}

fn is_copied(name: &str) -> bool {
    let top = name.split('/').next().unwrap_or_default();
    !NOT_COPIED.contains(&top) && !name.split('/').any(|part| part.starts_with('.'))
}

fn is_manifest(name: &str) -> bool {
    name.starts_with("snapshots/")
}

fn is_immutable(name: &str) -> bool {
    is_manifest(name) || name.starts_with("objects/")
}

fn stamp(path: &Path) -> Option<Stamp> {
    path.metadata().ok().map(|found| (found.len(), found.mtime(), found.mtime_nsec()))
}
