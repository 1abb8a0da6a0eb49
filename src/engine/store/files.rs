//! File operations that survive a crash at any point.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

/// The names in `dir`; none if it does not exist.
pub fn names(dir: &Path) -> Result<Vec<String>> {
    match fs::read_dir(dir) {
        Ok(entries) => {
            Ok(entries.flatten().map(|e| e.file_name().to_string_lossy().into_owned()).collect())
        }
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        Err(error) => Err(error).with_context(|| format!("cannot list {}", dir.display())),
    }
}

/// A hidden file in `dir`, as readable as any other that the user creates.
pub fn temporary(dir: &Path) -> Result<NamedTempFile> {
    use std::os::unix::fs::PermissionsExt;
    fs::create_dir_all(dir)
        .and_then(|()| {
            tempfile::Builder::new().permissions(fs::Permissions::from_mode(0o666)).tempfile_in(dir)
        })
        .with_context(|| format!("cannot write in {}", dir.display()))
}

pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    staged(path, bytes)?.persist(path).with_context(|| cannot_write(path))?;
    sync_parent(path)
}

/// Fails if `path` exists.
pub fn create(path: &Path, bytes: &[u8]) -> Result<()> {
    staged(path, bytes)?.persist_noclobber(path).with_context(|| cannot_write(path))?;
    sync_parent(path)
}

pub fn sync_parent(path: &Path) -> Result<()> {
    File::open(parent(path)).and_then(|dir| dir.sync_all()).with_context(|| cannot_write(path))
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

pub fn checksum(path: &Path) -> Result<String> {
    let mut hasher = blake3::Hasher::new();
    File::open(path)
        .and_then(|file| hasher.update_reader(file).map(drop))
        .with_context(|| format!("cannot read {}", path.display()))?;
    Ok(hasher.finalize().to_hex()[..32].to_owned())
}

fn staged(path: &Path, bytes: &[u8]) -> Result<NamedTempFile> {
    let mut file = temporary(parent(path))?;
    file.write_all(bytes)
        .and_then(|()| file.as_file().sync_all())
        .with_context(|| cannot_write(path))?;
    Ok(file)
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}
