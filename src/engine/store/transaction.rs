//! The one writer: it adds files, then publishes them all at once.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use tempfile::TempDir;

use super::memo::Memo;
use super::remote::{Lease, Remote};
use super::writer::TableWriter;
use super::{Entry, Snapshot, Store, files};
use crate::engine::error::problem;
use crate::engine::table::Table;

pub struct Transaction {
    store: PathBuf,
    snapshot: Snapshot,
    mode: Mode,
}

enum Mode {
    /// The kernel frees the lock when the process ends, however it ends.
    Writing {
        bucket: Option<(Arc<Remote>, Lease)>,
        _lock: File,
    },
    DryRun {
        scratch: TempDir,
    },
}

impl Transaction {
    pub(super) fn begin(store: &Store) -> Result<Self> {
        let _updating = store.remote.as_ref().map(|remote| remote.exclusively()).transpose()?;
        let holder = holder();
        let lock = lock(&store.dir().join("lock"), &holder)?;
        let leased =
            |remote: Arc<Remote>| Lease::take(&remote, &holder).map(|lease| (remote, lease));
        let mode =
            Mode::Writing { bucket: store.remote.clone().map(leased).transpose()?, _lock: lock };
        Ok(Self { store: store.dir().to_owned(), snapshot: store.latest()?, mode })
    }

    /// Tables can be added to `snapshot` for as long as this lives, and none reaches the store.
    pub fn dry_run(store: &Store, snapshot: Snapshot) -> Result<Self> {
        let mode = Mode::DryRun { scratch: tempfile::tempdir()? };
        Ok(Self { store: store.dir().to_owned(), snapshot, mode })
    }

    /// A dry run that starts from the tables as they are now.
    pub fn fork(&self) -> Result<Self> {
        let mode = Mode::DryRun { scratch: tempfile::tempdir()? };
        Ok(Self { store: self.store.clone(), snapshot: self.snapshot.clone(), mode })
    }

    pub fn is_dry_run(&self) -> bool {
        matches!(self.mode, Mode::DryRun { .. })
    }

    /// The store as it would be if committed now.
    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn memo(&self, operator: &str) -> Result<Memo> {
        Memo::open(self.store.join("memo").join(format!("{operator}.log")))
    }

    /// Adds or replaces a table that a command, not a stage, maintains.
    pub fn put(&mut self, name: &str, owner: &str, table: &Table) -> Result<()> {
        self.put_with(name, table, Entry { owner: owner.to_owned(), ..Entry::default() })
    }

    pub fn put_with(&mut self, name: &str, table: &Table, entry: Entry) -> Result<()> {
        self.put_batches(name, (table.schema.clone(), table.batches.iter().cloned().map(Ok)), entry)
    }

    /// Like [`put_with`](Self::put_with), for a table that comes a batch at a time.
    pub fn put_batches(
        &mut self,
        name: &str,
        (schema, batches): (SchemaRef, impl Iterator<Item = Result<RecordBatch>>),
        entry: Entry,
    ) -> Result<()> {
        let mut writer = self.writer(schema)?;
        for batch in batches {
            writer.write(&batch?)?;
        }
        self.finish(name, writer, entry)
    }

    pub fn writer(&self, schema: SchemaRef) -> Result<TableWriter> {
        TableWriter::new(files::temporary(self.objects())?, schema)
    }

    /// Names what `writer` wrote; `entry` says where it came from.
    pub fn finish(&mut self, name: &str, writer: TableWriter, entry: Entry) -> Result<()> {
        self.add(name, keep(self.objects(), writer, entry)?);
        Ok(())
    }

    fn add(&mut self, name: &str, entry: Entry) {
        if self.is_dry_run() {
            let path = self.objects().join(format!("{}.parquet", entry.checksum));
            self.snapshot.elsewhere.insert(entry.checksum.clone(), path);
        }
        self.set_entry(name, entry);
    }

    pub fn set_entry(&mut self, name: &str, entry: Entry) {
        self.snapshot.tables.insert(name.to_owned(), entry);
    }

    pub fn retain(&mut self, keep: impl Fn(&str, &Entry) -> bool) {
        self.snapshot.tables.retain(|name, entry| keep(name, entry));
    }

    /// Replaces `table` with one that means the same, so that nothing made from it turns stale.
    pub fn amend(&mut self, name: &str, table: &Table) -> Result<()> {
        let old = self.snapshot.tables.get(name).cloned().context("no such table to amend")?;
        self.put_with(name, table, old.clone())?;
        let new = self.snapshot.tables[name].checksum.clone();
        let read = self.snapshot.tables.values_mut().filter_map(|entry| entry.inputs.get_mut(name));
        read.filter(|checksum| **checksum == old.checksum).for_each(|sum| sum.clone_from(&new));
        Ok(())
    }

    /// Spares from `gc` the snapshot that the next commit makes, and gives its number.
    pub fn pin(&mut self) -> u64 {
        self.snapshot.pinned.insert(self.snapshot.number + 1);
        self.snapshot.number + 1
    }

    pub fn mark_checked(&mut self, pipeline: &str, fingerprint: String) {
        self.snapshot.checked.insert(pipeline.to_owned(), fingerprint);
    }

    /// Publishes the tables as the next snapshot. The transaction stays open for more.
    pub fn commit(&mut self, command: &str) -> Result<Snapshot> {
        ensure!(!self.is_dry_run(), "a dry run cannot be committed");
        self.snapshot.number += 1;
        self.snapshot.created_at = chrono::Utc::now();
        self.snapshot.command = command.to_owned();
        fs::create_dir_all(self.objects())?;
        files::sync_parent(&self.objects().join("any"))?;
        let path = Snapshot::manifest_path(&self.store, self.snapshot.number);
        let manifest = serde_json::to_vec_pretty(&self.snapshot)?;
        match &self.mode {
            Mode::Writing { bucket: Some((remote, _)), .. } => {
                let before =
                    Snapshot::load(&self.store, self.snapshot.number - 1).unwrap_or_default();
                remote.commit(&self.snapshot, &manifest, &before)?;
            }
            _ => files::create(&path, &manifest)?,
        }
        self.link_tables().with_context(|| files::cannot_write(&self.store.join("tables")))?;
        if let Err(error) = super::restore::keep_spares(&self.store, &self.snapshot) {
            tracing::warn!("the store's spare copies are not up to date: {error:#}");
        }
        Ok(self.snapshot.clone())
    }

    /// Publishes only the `chosen` tables, beside the others as they were, unless none has changed.
    pub fn commit_some(&mut self, command: &str, chosen: impl Fn(&Entry) -> bool) -> Result<()> {
        let committed = match self.snapshot.number {
            0 => Default::default(),
            number => Snapshot::load(&self.store, number)?.tables,
        };
        let all = std::mem::replace(&mut self.snapshot.tables, committed.clone());
        self.snapshot.tables.extend(all.clone().into_iter().filter(|(_, entry)| chosen(entry)));
        if self.snapshot.tables != committed {
            self.commit(command)?;
        }
        self.snapshot.tables = all;
        Ok(())
    }

    /// Points `tables/` at this snapshot in one step, so other tools never see a mix of two.
    fn link_tables(&self) -> Result<()> {
        let views = self.store.join("views");
        let name = format!("{:08}", self.snapshot.number);
        let view = views.join(&name);
        if view.exists() {
            fs::remove_dir_all(&view)?;
        }
        fs::create_dir_all(&view)?;
        for (table, entry) in &self.snapshot.tables {
            let object = format!("../../objects/{}.parquet", entry.checksum);
            symlink(object, view.join(format!("{table}.parquet")))?;
        }
        let (link, tables) = (view.join(".link"), self.store.join("tables"));
        symlink(format!("views/{name}"), &link)?;
        // A copy of the store may have turned the link into a directory.
        if tables.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            fs::remove_dir_all(&tables)?;
        }
        fs::rename(link, tables)?;
        for old in files::names(&views)?.iter().filter(|old| **old != name) {
            fs::remove_dir_all(views.join(old))?;
        }
        Ok(())
    }

    fn objects(&self) -> &Path {
        match &self.mode {
            Mode::Writing { .. } => &self.snapshot.objects,
            Mode::DryRun { scratch } => scratch.path(),
        }
    }
}

/// Puts what `writer` wrote into `folder` under its checksum, and completes `entry`.
fn keep(folder: &Path, writer: TableWriter, entry: Entry) -> Result<Entry> {
    let (file, rows) = writer.close().with_context(|| files::cannot_write(folder))?;
    let checksum = files::checksum(file.path())?;
    let bytes = file.as_file().metadata()?.len();
    let path = folder.join(format!("{checksum}.parquet"));
    if !files::checksum(&path).is_ok_and(|existing| existing == checksum) {
        file.as_file().sync_all().with_context(|| files::cannot_write(&path))?;
        file.persist(&path).with_context(|| files::cannot_write(&path))?;
    }
    Ok(Entry { checksum, bytes, rows, ..entry })
}

pub(super) fn is_locked(store: &Path) -> bool {
    File::open(store.join("lock")).is_ok_and(|lock| lock.try_lock().is_err())
}

fn holder() -> String {
    let host = fs::read_to_string("/proc/sys/kernel/hostname").unwrap_or_default();
    let since = chrono::Utc::now().format("%Y-%m-%d %H:%M:%S UTC");
    format!("process {} on {} since {since}", std::process::id(), host.trim())
}

fn lock(path: &Path, this_process: &str) -> Result<File> {
    let mut file = File::options()
        .create(true)
        .append(true)
        .open(path)
        .with_context(|| files::cannot_write(path))?;
    match file.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => {
            let holder = fs::read_to_string(path).unwrap_or_default();
            return Err(problem(
                format!("{}: the store is held by {}", path.display(), holder.trim()),
                "a store has one writer: wait for that one to end, or use another --store",
            ));
        }
        Err(TryLockError::Error(error)) => return Err(error).context(files::cannot_write(path)),
    }
    // Only a courtesy: on a full disk, `gc` must still get the lock.
    let _ = file.set_len(0).and_then(|()| writeln!(file, "{this_process}"));
    Ok(file)
}
