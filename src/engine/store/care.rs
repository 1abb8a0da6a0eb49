//! Looking after a store: tags, verification, compaction and garbage collection.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::memo::Memo;
use super::{Snapshot, Store, Transaction, files};
use crate::engine::error::{problem, suggest, usage};

/// A file that no kept snapshot needs.
pub struct Garbage {
    pub path: PathBuf,
    pub bytes: u64,
}

impl Store {
    pub fn tags(&self) -> Result<BTreeMap<String, u64>> {
        let folder = self.dir.join("tags");
        let tag = |name: String| {
            let path = folder.join(&name);
            let number = fs::read_to_string(&path).ok().and_then(|text| text.trim().parse().ok());
            let damaged = || {
                problem(
                    format!("{}: the tag is damaged", path.display()),
                    "write a snapshot's number to it",
                )
            };
            Ok((name, number.ok_or_else(damaged)?))
        };
        files::names(&folder)?.into_iter().filter(|name| !name.starts_with('.')).map(tag).collect()
    }

    /// The snapshot with this number or tag.
    pub fn find_snapshot(&self, name: &str) -> Result<Snapshot> {
        let (tags, numbers) = (self.tags()?, self.snapshot_numbers()?);
        match tags
            .get(name)
            .copied()
            .or(name.parse().ok())
            .filter(|number| numbers.contains(number))
        {
            Some(number) => self.snapshot(number),
            None => Err(usage(
                format!("{}: no snapshot `{name}`", self.dir.display()),
                "`foresight store snapshots` lists the numbers and tags",
            )),
        }
    }

    /// The newest snapshot older than `number` with which a command ended, or an empty one.
    pub fn snapshot_before(&self, number: u64) -> Result<Snapshot> {
        let older = self.snapshot_numbers()?.into_iter().rev().filter(|&older| older < number);
        let is_wave = |one: &Result<Snapshot>| {
            one.as_ref().is_ok_and(|snapshot| snapshot.command == Snapshot::WAVE)
        };
        let found = older.map(|older| self.snapshot(older)).find(|one| !is_wave(one));
        found.unwrap_or_else(|| Ok(Snapshot::empty(&self.dir)))
    }

    /// A tag never moves, so a published figure can cite it.
    pub fn tag(&self, _writer: &Transaction, name: &str, number: u64) -> Result<()> {
        check_name(name, "a tag")?;
        match self.tags()?.get(name) {
            Some(&tagged) if tagged == number => Ok(()),
            Some(tagged) => Err(problem(
                format!("the tag `{name}` already names snapshot {tagged}"),
                format!("choose another name, or first run `foresight store untag {name}`"),
            )),
            None => {
                files::create(&self.dir.join("tags").join(name), format!("{number}\n").as_bytes())
            }
        }
    }

    pub fn untag(&self, _writer: &Transaction, name: &str) -> Result<()> {
        let tags = self.tags()?;
        if !tags.contains_key(name) {
            return Err(usage(format!("no tag `{name}`"), suggest(name, tags.keys())));
        }
        Ok(fs::remove_file(self.dir.join("tags").join(name))?)
    }

    /// Reads every manifest, table and memo. Gives the number of files and what is wrong with them.
    pub fn verify(&self) -> Result<(usize, Vec<String>)> {
        let (mut checked, mut faults) = (BTreeSet::new(), Vec::new());
        let numbers = self.snapshot_numbers()?.into_iter().rev();
        let own = numbers.map(|number| Snapshot::manifest_path(&self.dir, number));
        for manifest in own.chain(self.adopted_paths()?) {
            let read = Snapshot::read_manifest(&self.dir, &manifest);
            checked.insert(manifest);
            let Ok(snapshot) = read.inspect_err(|error| faults.push(error.to_string())) else {
                continue;
            };
            let number = snapshot.number;
            for (table, entry) in &snapshot.tables {
                let path = snapshot.path(table)?;
                if checked.insert(path.clone())
                    && files::checksum(&path).ok().as_ref() != Some(&entry.checksum)
                {
                    let fault =
                        if path.exists() { "does not match its checksum" } else { "is missing" };
                    faults.push(format!(
                        "{} (`{table}` of snapshot {number}) {fault}",
                        path.display()
                    ));
                }
            }
        }
        for path in self.memos()? {
            faults.extend(Memo::open(path.clone())?.damage());
            checked.insert(path);
        }
        Ok((checked.len(), faults))
    }

    /// Rewrites each memo without its superseded and damaged lines. Gives the bytes saved.
    pub fn compact(&self, _writer: &Transaction) -> Result<u64> {
        self.memos()?.into_iter().map(|path| Memo::open(path)?.compact()).sum()
    }

    /// What only snapshots other than the newest `keep` and the tagged or pinned ones need, manifests first.
    /// Memos, raw replies and logs are never garbage: they were paid for.
    pub fn garbage(&self, _writer: &Transaction, keep: usize) -> Result<Vec<Garbage>> {
        let mut spared = self.latest()?.pinned;
        spared.extend(self.tags()?.into_values());
        let (mut paths, mut kept) = (Vec::new(), Vec::new());
        for path in self.adopted_paths()? {
            kept.push(Snapshot::read_manifest(&self.dir, &path)?);
        }
        for (age, number) in self.snapshot_numbers()?.into_iter().rev().enumerate() {
            if age < keep.max(1) || spared.contains(&number) {
                kept.push(self.snapshot(number)?);
            } else {
                paths.push(Snapshot::manifest_path(&self.dir, number));
            }
        }
        let tables = kept.iter().flat_map(|one| one.tables.keys().map(|table| one.path(table)));
        let needed: BTreeSet<PathBuf> = tables.flatten().collect();
        let folder = self.dir.join("objects");
        let objects = files::names(&folder)?.into_iter().map(|name| folder.join(name));
        paths.extend(objects.filter(|path| !needed.contains(path)));
        let sized =
            |path: PathBuf| Garbage { bytes: path.metadata().map_or(0, |found| found.len()), path };
        Ok(paths.into_iter().map(sized).collect())
    }

    pub fn remove(&self, garbage: &[Garbage]) -> Result<()> {
        garbage.iter().try_for_each(|Garbage { path, .. }| {
            fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))
        })
    }

    pub(super) fn memos(&self) -> Result<Vec<PathBuf>> {
        let folder = self.dir.join("memo");
        let names = files::names(&folder)?.into_iter().filter(|name| name.ends_with(".log"));
        Ok(names.map(|name| folder.join(name)).collect())
    }
}

/// Such a name is no number, and can be a file's.
pub fn check_name(name: &str, what: &str) -> Result<()> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
    if !is_plain || !name.starts_with(char::is_alphabetic) {
        let hint = "start with a letter, and go on with letters, digits, `.`, `_` or `-`";
        return Err(usage(format!("`{name}` cannot be {what}"), hint));
    }
    Ok(())
}
