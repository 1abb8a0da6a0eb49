//! Keeps the cache within its size limit, by removing what was used longest ago.

use std::collections::HashSet;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

/// Each entry of these folders is made again when it is needed. Clones are not among them: tables
/// name their paths.
const EVICTABLE: [&str; 2] = ["environments", "history"];
/// Measuring takes a walk over every file.
const BETWEEN_TRIMS: Duration = Duration::from_secs(3600);

pub fn default_dir() -> PathBuf {
    let of_user = || dirs::cache_dir().unwrap_or_else(std::env::temp_dir).join("foresight");
    std::env::var_os("FORESIGHT_CACHE").map_or_else(of_user, PathBuf::from)
}

/// While any process holds one of these, nothing is removed.
pub struct InUse {
    dir: PathBuf,
    lock: File,
}

impl InUse {
    pub fn claim(dir: &Path) -> Result<Self> {
        let claim = || {
            fs::create_dir_all(dir)?;
            let lock = File::options().create(true).append(true).open(dir.join("in-use.lock"))?;
            lock.lock_shared().map(|()| Self { dir: dir.to_owned(), lock })
        };
        claim().with_context(|| {
            format!("cannot write to the cache {}; --cache names another", dir.display())
        })
    }

    /// Gives up the claim and, as the last user, trims the cache to `limit` bytes if it is time to.
    pub fn release(self, limit: u64) -> Result<()> {
        let stamp = self.dir.join(".foresight-trimmed");
        let is_recent = stamp
            .metadata()
            .and_then(|found| found.modified())
            .is_ok_and(|time| time.elapsed().is_ok_and(|age| age < BETWEEN_TRIMS));
        let is_same_limit = fs::read_to_string(&stamp).is_ok_and(|last| last == limit.to_string());
        self.lock.unlock()?;
        if is_recent && is_same_limit || self.lock.try_lock().is_err() {
            return Ok(());
        }
        let folders = EVICTABLE.iter().flat_map(|folder| fs::read_dir(self.dir.join(folder)));
        let paths = folders.flatten().flatten().map(|entry| entry.path());
        let mut entries: Vec<_> = paths.filter(|path| is_ours(path)).map(measure).collect();
        entries.sort();
        let mut total: u64 = entries.iter().map(|(_, bytes, _)| bytes).sum();
        for (_, bytes, path) in entries {
            if total > limit {
                // Moved first, so that a kill cannot leave half an environment under its name.
                let bin = self.dir.join(".foresight-evicted");
                super::files::remove(&bin);
                fs::rename(path, &bin)?;
                super::files::remove(&bin);
                total -= bytes;
            }
        }
        Ok(fs::write(stamp, limit.to_string())?)
    }
}

/// The cache can be a folder in which the user has files too. Each of ours is named by a digest.
fn is_ours(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let digest = name.rsplit('-').next().unwrap_or_default();
    digest.len() == crate::engine::DIGEST_DIGITS && digest.chars().all(|c| c.is_ascii_hexdigit())
}

/// When anything under `path` was last read or written, and its bytes on disk.
fn measure(path: PathBuf) -> (i64, u64, PathBuf) {
    let (mut used, mut bytes, mut seen) = (0, 0, HashSet::new());
    let files =
        walkdir::WalkDir::new(&path).into_iter().flatten().flat_map(|entry| entry.metadata());
    for file in files.filter(|file| file.is_file() && seen.insert(file.ino())) {
        used = used.max(file.atime()).max(file.mtime());
        bytes += file.blocks() * 512;
    }
    (used, bytes, path)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn the_oldest_entries_go_once_no_one_else_uses_the_cache() {
        let dir = tempfile::tempdir().unwrap();
        let id = crate::engine::digest(&1);
        let ours = ["environments/old-ID/lib", "history/ID", "environments/newest-ID/lib"];
        let [old, newer, newest] = ours.map(|path| path.replace("ID", &id));
        let paths = ["history/notes.txt", "clones/a/pack", &old, &newer, &newest];
        let paths = paths.map(|path| dir.path().join(path));
        for (day, path) in (0..).zip(&paths) {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(
                path,
                std::iter::repeat_with(|| fastrand::u8(..)).take(1 << 16).collect::<Vec<_>>(),
            )
            .unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(86_400 * day);
            File::open(path)
                .unwrap()
                .set_times(fs::FileTimes::new().set_accessed(time).set_modified(time))
                .unwrap();
        }
        let (other, this) = (InUse::claim(dir.path()).unwrap(), InUse::claim(dir.path()).unwrap());
        this.release(0).unwrap();
        assert!(paths.iter().all(|path| path.exists()));
        other.release(150_000).unwrap();
        assert_eq!(paths.map(|path| path.exists()), [true, true, false, true, true]);
    }
}
