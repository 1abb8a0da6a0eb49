//! Scratch folders, logs, and careful access to folders that untrusted code has written.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::sync::Once;

use anyhow::{Context as _, Result};

use crate::engine::pipeline::operator::Context;
use crate::git::paths;

const SCRATCH_PREFIX: &str = "foresight-job-";

/// A folder that is removed when dropped, or by a later run if this one is killed.
pub struct Scratch {
    path: PathBuf,
    _in_use: File,
}

pub fn scratch(context: &Context) -> Result<Scratch> {
    let parent = std::path::absolute(context.cache_dir.join("scratch"))?;
    fs::create_dir_all(&parent).with_context(|| format!("creating {}", parent.display()))?;
    // Keeps another process from sweeping a folder between its creation and its locking.
    let _creating = lock(&parent.with_extension("lock"))?;
    static SWEEP: Once = Once::new();
    SWEEP.call_once(|| remove_abandoned(&parent));
    let path = tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(&parent)?.keep();
    let in_use = File::open(&path)?;
    in_use.lock_shared()?;
    Ok(Scratch { path, _in_use: in_use })
}

fn remove_abandoned(parent: &Path) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let is_ours = entry.file_name().to_string_lossy().starts_with(SCRATCH_PREFIX);
        if is_ours && File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok()) {
            remove(&entry.path());
        }
    }
}

impl Scratch {
    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.path);
    }
}

/// Removes whatever is at `path`, even folders that a test has made read-only.
pub fn remove(path: &Path) {
    fn unlock(folder: &Path) {
        let _ = fs::set_permissions(folder, fs::Permissions::from_mode(0o700));
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                unlock(&entry.path());
            }
        }
    }
    if !is_folder(path) {
        let _ = fs::remove_file(path);
    } else if fs::remove_dir_all(path).is_err() {
        unlock(path);
        let _ = fs::remove_dir_all(path);
    }
}

/// Whether `path` is a folder itself, and not a link to one.
pub fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}

/// Waits for an exclusive lock, which lasts until the file is dropped.
pub fn lock(path: &Path) -> Result<File> {
    fs::create_dir_all(path.parent().context("a lock needs a folder")?)?;
    let file = File::options().create(true).append(true).open(path);
    let file = file.with_context(|| format!("creating {}", path.display()))?;
    file.lock()?;
    Ok(file)
}

/// The existing folder `root/relative`, unless the way to it leaves `root` or follows a link.
pub fn folder_within(root: &Path, relative: &Path) -> Option<PathBuf> {
    let mut path = root.to_owned();
    for component in relative.components() {
        match component {
            Component::CurDir => {}
            Component::Normal(name) => path.push(name),
            _ => return None,
        }
        if !is_folder(&path) {
            return None;
        }
    }
    Some(path)
}

/// Replaces `root/relative`, never writing through a link. Does nothing if its folder is missing.
pub fn write_within(root: &Path, relative: &str, text: &str) -> Result<()> {
    let relative = Path::new(relative);
    let folder = relative.parent().and_then(|parent| folder_within(root, parent));
    if let (Some(folder), Some(name)) = (folder, relative.file_name()) {
        let path = folder.join(name);
        remove(&path);
        File::create_new(&path)?.write_all(text.as_bytes())?;
    }
    Ok(())
}

/// Like [`write_within`], but makes the folders, in place of any file or link that is in their way.
pub fn put_within(root: &Path, relative: &str, text: &str) -> Result<()> {
    for folder in paths::folders(relative).map(|folder| root.join(folder)) {
        if !is_folder(&folder) {
            remove(&folder);
            fs::create_dir(folder)?;
        }
    }
    write_within(root, relative, text)
}

/// Opens the file `root/relative`, unless the way to it leaves `root` or follows a link.
pub fn open_within(root: &Path, relative: &str) -> Option<File> {
    let folder = folder_within(root, Path::new(paths::parent(relative)))?;
    open_regular(&folder.join(paths::file_name(relative)))
}

/// The text of that file.
pub fn read_within(root: &Path, relative: &str) -> Option<String> {
    read_text(open_within(root, relative)?, 64 << 20)
}

/// Opens a file that a sandboxed command left behind, unless it is a link or a pipe.
pub fn open_regular(path: &Path) -> Option<File> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
    File::open(path).ok()
}

/// The text of `reader`, unless it is longer than `limit` bytes or is not UTF-8.
pub fn read_text(reader: impl Read, limit: u64) -> Option<String> {
    let mut text = String::new();
    reader.take(limit + 1).read_to_string(&mut text).ok()?;
    (text.len() as u64 <= limit).then_some(text)
}

/// Creates a log in the store, and gives its path relative to the store.
pub fn create_log(context: &Context, kind: &str, name: &str) -> Result<(File, String)> {
    let folder = format!("logs/{kind}/{}", &name[..2]);
    fs::create_dir_all(context.store_dir.join(&folder))?;
    let relative = format!("{folder}/{name}.log");
    let path = context.store_dir.join(&relative);
    let file = File::create(&path).with_context(|| format!("creating {}", path.display()))?;
    Ok((file, relative))
}

/// The last lines of a command's output, on one line, to explain its failure.
pub fn last_lines(output: &[u8]) -> String {
    let end = String::from_utf8_lossy(&output[output.len().saturating_sub(600)..]);
    let lines: Vec<&str> = end.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(4)..].join(" | ")
}
