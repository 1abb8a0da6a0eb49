//! Shares the output of an environment's build step among the states that would give the same.
//!
//! Access times tell which files and folders a build read. Its output serves any tree that agrees
//! on those, and has the same paths outside the tests, since a build may only ask whether one exists.

use std::collections::BTreeMap;
use std::fs::{self, File, FileTimes};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::engine::digest;
use crate::git::paths::{file_name, parent};
use crate::languages::layout;
use crate::sandbox::files::remove;

const RECORD: &str = "record.json";
const OUTPUT: &str = "output";
const MAX_OUTPUT_BYTES: u64 = 512 << 20;

/// A tree that is about to be built.
pub struct Build<'a> {
    tree: &'a Path,
    /// Holds a folder for each earlier build that may fit.
    earlier: PathBuf,
    entries: BTreeMap<String, Entry>,
}

struct Entry {
    /// Of a file's bytes and mode, a link's target, or a folder's names.
    digest: String,
    modified: SystemTime,
    kind: fs::FileType,
    permissions: fs::Permissions,
}

#[derive(Serialize, Deserialize)]
struct Record {
    read: BTreeMap<String, String>,
    removed: Vec<String>,
}

impl<'a> Build<'a> {
    /// `store` is the environment's own. Fails for a path that is not UTF-8.
    pub fn of(tree: &'a Path, store: &Path) -> Result<Self> {
        let mut entries = BTreeMap::new();
        let mut names: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for found in WalkDir::new(tree).sort_by_file_name().contents_first(true) {
            let found = found?;
            let (path, metadata) = (relative(tree, found.path())?, found.metadata()?);
            let digest = match metadata.file_type() {
                kind if kind.is_dir() => digest(&names.remove(&path)),
                kind if kind.is_symlink() => digest(&fs::read_link(found.path())?),
                _ => format!(
                    "{:?} {}",
                    metadata.permissions(),
                    blake3::hash(&fs::read(found.path())?)
                ),
            };
            names.entry(parent(&path).to_owned()).or_default().push(file_name(&path).to_owned());
            let (modified, kind) = (metadata.modified()?, metadata.file_type());
            entries.insert(
                path,
                Entry { digest, modified, kind, permissions: metadata.permissions() },
            );
        }
        let is_source = |path: &&String| {
            !layout::is_test_side(&format!("{path}/-")) && !layout::is_test_side(path)
        };
        let earlier = store.join(digest(&Vec::from_iter(entries.keys().filter(is_source))));
        Ok(Self { tree, earlier, entries })
    }

    /// Gives whether an earlier build fits. Its output is then in the tree.
    pub fn restore(&self) -> Result<bool> {
        for folder in fs::read_dir(&self.earlier).into_iter().flatten().flatten() {
            let json = fs::read(folder.path().join(RECORD)).unwrap_or_default();
            let Ok(Record { read, removed }) = serde_json::from_slice(&json) else { continue };
            let digest_of = |path| self.entries.get(path).map(|entry| &entry.digest);
            if read.iter().all(|(path, digest)| digest_of(path) == Some(digest)) {
                removed.iter().for_each(|path| remove(&self.tree.join(path)));
                let output = folder.path().join(OUTPUT);
                for found in WalkDir::new(&output).min_depth(1) {
                    let found = found?;
                    copy(&found, &self.tree.join(relative(&output, found.path())?))?;
                }
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// To be called just before the build.
    pub fn watch(&self) -> Result<()> {
        let never = FileTimes::new().set_accessed(SystemTime::UNIX_EPOCH);
        let mut watched = self.entries.iter().filter(|(_, entry)| !entry.kind.is_symlink());
        watched.try_for_each(|(path, _)| Ok(File::open(self.tree.join(path))?.set_times(never)?))
    }

    /// Remembers the build that has just succeeded.
    pub fn keep(&self) -> Result<()> {
        let (mut record, mut saw_a_read) =
            (Record { read: BTreeMap::new(), removed: Vec::new() }, false);
        for (path, entry) in &self.entries {
            let now = self.tree.join(path).symlink_metadata().ok();
            let now = now.filter(|now| now.file_type() == entry.kind);
            let was_read =
                now.as_ref().is_some_and(|now| now.accessed().ok() != Some(SystemTime::UNIX_EPOCH));
            saw_a_read |= was_read && entry.kind.is_file() && self.is_as_it_was(path, now.as_ref());
            if was_read || !self.is_as_it_was(path, now.as_ref()) {
                record.read.insert(path.clone(), entry.digest.clone());
            }
            record.removed.extend(now.is_none().then(|| path.clone()));
        }
        // Some file systems note no reads, and git's index is true only of the files that it was made from.
        if !saw_a_read || self.tree.join(".git").exists() {
            return Ok(());
        }
        fs::create_dir_all(&self.earlier)?;
        let folder = tempfile::tempdir_in(&self.earlier)?;
        let (output, mut bytes) = (folder.path().join(OUTPUT), 0);
        fs::create_dir(&output)?;
        for found in WalkDir::new(self.tree).min_depth(1) {
            let found = found?;
            let (path, metadata) = (relative(self.tree, found.path())?, found.metadata()?);
            if !self.is_as_it_was(&path, Some(&metadata)) {
                bytes += metadata.len();
                if bytes > MAX_OUTPUT_BYTES {
                    return Ok(());
                }
                fs::create_dir_all(output.join(parent(&path)))?;
                copy(&found, &output.join(path))?;
            }
        }
        // Last, since only a folder with a whole record counts.
        fs::write(folder.path().join(RECORD), serde_json::to_vec(&record)?)?;
        drop(folder.keep());
        Ok(())
    }

    fn is_as_it_was(&self, path: &str, now: Option<&fs::Metadata>) -> bool {
        self.entries.get(path).zip(now).is_some_and(|(entry, now)| {
            now.file_type() == entry.kind
                && (entry.kind.is_dir()
                    || now.modified().ok() == Some(entry.modified)
                        && now.permissions() == entry.permissions)
        })
    }
}

fn relative(root: &Path, path: &Path) -> Result<String> {
    let text = path.strip_prefix(root)?.to_str();
    Ok(text.ok_or_else(|| anyhow::anyhow!("{} is not UTF-8", path.display()))?.to_owned())
}

/// Takes the place of whatever is at `place`, and so never writes through a link.
fn copy(found: &walkdir::DirEntry, place: &Path) -> Result<()> {
    let kind = found.file_type();
    if kind.is_dir() && crate::sandbox::files::is_folder(place) {
        return Ok(());
    }
    remove(place);
    match kind {
        _ if kind.is_dir() => fs::create_dir(place)?,
        _ if kind.is_symlink() => symlink(fs::read_link(found.path())?, place)?,
        _ if kind.is_file() => drop(fs::copy(found.path(), place)?),
        _ => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Builds a tree of `files` by a script that reads `src` and one test, unless an earlier build fits.
    fn build(store: &Path, files: &[(&str, &str)]) -> (bool, String) {
        let tree = tempfile::tempdir().unwrap();
        for (path, text) in files {
            fs::create_dir_all(tree.path().join(parent(path))).unwrap();
            fs::write(tree.path().join(path), text).unwrap();
        }
        let build = Build::of(tree.path(), store).unwrap();
        let is_shared = build.restore().unwrap();
        if !is_shared {
            build.watch().unwrap();
            let script = "mkdir out && cat src/*.c tests/read.h > out/all && rm old && \
                          if [ -e flag ]; then echo flag >> out/all; fi";
            let mut shell = std::process::Command::new("sh");
            assert!(
                shell.args(["-c", script]).current_dir(tree.path()).status().unwrap().success()
            );
            build.keep().unwrap();
        }
        assert!(!tree.path().join("old").exists());
        (is_shared, fs::read_to_string(tree.path().join("out/all")).unwrap())
    }

    #[test]
    fn a_build_is_shared_only_where_all_that_it_read_is_the_same() {
        let store = tempfile::tempdir().unwrap();
        let usual = [("src/a.c", "a"), ("tests/read.h", "t"), ("lib.py", "1"), ("old", "")];
        let with = |more: &[(&str, &str)]| build(store.path(), &[&usual, more].concat());
        assert_eq!(with(&[]), (false, "at".into()));
        assert_eq!(with(&[("lib.py", "2"), ("tests/test_new.py", "")]), (true, "at".into()));
        assert_eq!(with(&[("src/a.c", "b")]), (false, "bt".into()));
        assert_eq!(with(&[("src/a.c", "b")]), (true, "bt".into()));
        assert_eq!(with(&[("tests/read.h", "u")]), (false, "au".into()));
        assert_eq!(with(&[("src/test_c.c", "c")]), (false, "act".into()));
        assert_eq!(with(&[("flag", "")]), (false, "atflag\n".into()));
    }
}
