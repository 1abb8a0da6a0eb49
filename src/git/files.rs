//! A tree in memory. States are composed here and written out once, so nothing can be written
//! through a link or outside the destination.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use git2::{ErrorCode, Oid, Repository, Tree};

use crate::git::paths;

pub const REGULAR: u32 = 0o100644;
pub const EXECUTABLE: u32 = 0o100755;
pub const SYMLINK: u32 = 0o120000;
pub const SUBMODULE: u32 = 0o160000;
const FOLDER: u32 = 0o040000;

#[derive(Clone, Debug, PartialEq)]
pub struct File {
    pub mode: u32,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Content {
    Stored(Oid),
    Edited(Rc<[u8]>),
}

impl File {
    pub fn edited(mode: u32, bytes: impl Into<Rc<[u8]>>) -> Self {
        Self { mode, content: Content::Edited(bytes.into()) }
    }

    /// The file's bytes, or `None` if the clone lacks its blob. A submodule reads as in a diff.
    pub fn read(&self, repo: &Repository) -> Result<Option<Cow<'_, [u8]>>> {
        Ok(match &self.content {
            Content::Edited(bytes) => Some(Cow::Borrowed(bytes)),
            Content::Stored(id) if self.mode == SUBMODULE => {
                Some(format!("Subproject commit {id}\n").into_bytes().into())
            }
            Content::Stored(id) => match repo.find_blob(*id) {
                Ok(blob) => Some(blob.content().to_vec().into()),
                Err(error) if error.code() == ErrorCode::NotFound => None,
                Err(error) => return Err(error.into()),
            },
        })
    }

    /// The file as text to search; empty if the clone lacks it.
    pub fn text(&self, repo: &Repository) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(repo)?.unwrap_or_default()).into_owned())
    }

    pub fn stored_id(&self) -> Option<Oid> {
        match self.content {
            Content::Stored(id) => Some(id),
            Content::Edited(_) => None,
        }
    }
}

/// Files by path. No path is a folder of another.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Files(BTreeMap<String, File>);

impl Files {
    pub fn of_commit(repo: &Repository, sha: &str) -> Result<Self> {
        let tree = repo.revparse_single(sha).and_then(|object| object.peel_to_tree());
        let tree =
            tree.with_context(|| format!("{} has no commit {sha}", repo.path().display()))?;
        let mut files = Self::default();
        files.add_tree(repo, &tree, "")?;
        Ok(files)
    }

    fn add_tree(&mut self, repo: &Repository, tree: &Tree, prefix: &str) -> Result<()> {
        for entry in tree {
            let path = format!("{prefix}{}", path_text(entry.name_bytes()));
            match entry.filemode() as u32 {
                FOLDER => self.add_tree(repo, &repo.find_tree(entry.id())?, &(path + "/"))?,
                mode => self.insert(&path, File { mode, content: Content::Stored(entry.id()) }),
            }
        }
        Ok(())
    }

    pub fn get(&self, path: &str) -> Option<&File> {
        self.0.get(path)
    }

    /// The text of the file at `path`; empty if there is none.
    pub fn text(&self, repo: &Repository, path: &str) -> Result<String> {
        self.get(path).map_or(Ok(String::new()), |file| file.text(repo))
    }

    pub fn contains(&self, path: &str) -> bool {
        self.0.contains_key(path)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &File)> {
        self.0.iter().map(|(path, file)| (path.as_str(), file))
    }

    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The path of each submodule, and the commit that is recorded for it.
    pub fn submodules(&self) -> Vec<(String, String)> {
        let links = self.iter().filter(|(_, file)| file.mode == SUBMODULE);
        links
            .filter_map(|(path, link)| Some((path.to_owned(), link.stored_id()?.to_string())))
            .collect()
    }

    /// The paths below `folder`.
    pub fn under(&self, folder: &str) -> impl Iterator<Item = &str> {
        // '0' is the character after '/'.
        self.0.range(format!("{folder}/")..format!("{folder}0")).map(|(path, _)| path.as_str())
    }

    /// Puts `file` at `path`, in place of any file or folder that is in its way.
    pub fn insert(&mut self, path: &str, file: File) {
        let in_the_way: Vec<String> =
            paths::folders(path).chain(self.under(path)).map(str::to_owned).collect();
        for other in in_the_way {
            self.0.remove(&other);
        }
        self.0.insert(path.to_owned(), file);
    }

    /// Inserts `file`, or removes `path` if there is none.
    pub fn set(&mut self, path: &str, file: Option<&File>) {
        match file {
            Some(file) => self.insert(path, file.clone()),
            None => drop(self.0.remove(path)),
        }
    }

    /// The paths at which the two trees differ, sorted.
    pub fn differences(&self, other: &Self) -> Vec<String> {
        let paths: BTreeSet<&str> = self.paths().chain(other.paths()).collect();
        let differing = paths.into_iter().filter(|path| self.get(path) != other.get(path));
        differing.map(str::to_owned).collect()
    }

    /// Returns how many files were left out: missing blobs, and what would lead out of `dest`.
    pub fn write(&self, repo: &Repository, dest: &Path) -> Result<usize> {
        fs::create_dir_all(dest)?;
        ensure!(dest.read_dir()?.next().is_none(), "{} is not empty", dest.display());
        let mut skipped = 0;
        let mut links = Vec::new();
        let mut last_folder = "";
        for (path, file) in self.iter() {
            let Some(bytes) = file.read(repo)?.filter(|_| is_safe(path)) else {
                skipped += 1;
                continue;
            };
            if paths::parent(path) != last_folder {
                last_folder = paths::parent(path);
                fs::create_dir_all(dest.join(os_path(last_folder)))?;
            }
            let target = dest.join(os_path(path));
            match file.mode {
                SUBMODULE => fs::create_dir_all(&target),
                SYMLINK if self.link_stays_inside(repo, path)? => {
                    links.push((target, bytes));
                    Ok(())
                }
                SYMLINK => {
                    skipped += 1;
                    Ok(())
                }
                mode => write_file(&target, mode, &bytes),
            }
            .with_context(|| format!("writing {path}"))?;
        }
        // Links come last: where case is folded, an earlier one could redirect a later write.
        for (link, target) in links {
            skipped += usize::from(symlink(OsStr::from_bytes(&target), link).is_err());
        }
        Ok(skipped)
    }

    /// Resolves `link` as the kernel would, through any other links on the way.
    fn link_stays_inside(&self, repo: &Repository, link: &str) -> Result<bool> {
        const MAX_HOPS: usize = 40;
        let mut resolved: Vec<String> = Vec::new();
        let mut pending: Vec<String> = link.rsplit('/').map(str::to_owned).collect();
        let mut hops = 0;
        while let Some(part) = pending.pop() {
            match part.as_str() {
                "" | "." => {}
                ".." if resolved.pop().is_none() => return Ok(false),
                ".." => {}
                _ => {
                    resolved.push(part);
                    let file = self.get(&resolved.join("/")).filter(|file| file.mode == SYMLINK);
                    let Some(file) = file else { continue };
                    let target = path_text(&file.read(repo)?.unwrap_or_default());
                    hops += 1;
                    if target.starts_with('/') || hops > MAX_HOPS {
                        return Ok(false);
                    }
                    resolved.pop();
                    pending.extend(target.rsplit('/').map(str::to_owned));
                }
            }
        }
        Ok(true)
    }
}

fn write_file(path: &Path, mode: u32, bytes: &[u8]) -> std::io::Result<()> {
    let permissions = if mode == EXECUTABLE { 0o755 } else { 0o644 };
    let mut options = fs::File::options();
    options.write(true).create(true).truncate(true).mode(permissions).open(path)?.write_all(bytes)
}

/// Whether `path` names a file inside a checkout, outside `.git`, that a file system can hold.
pub fn is_safe(path: &str) -> bool {
    path.len() <= 2048
        && path.split('/').all(|part| {
            !matches!(part, "" | "." | "..")
                && !part.eq_ignore_ascii_case(".git")
                && !part.contains('\0')
                && part.len() <= 255
        })
}

/// Bytes of a path that are not UTF-8 are carried as these private-use characters.
const RAW_BYTES: u32 = 0x10_FE00;

pub fn path_text(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(
            chunk.invalid().iter().filter_map(|&b| char::from_u32(RAW_BYTES + u32::from(b))),
        );
    }
    text
}

pub fn path_bytes(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for character in text.chars() {
        match u32::from(character).checked_sub(RAW_BYTES) {
            Some(raw @ 0x80..=0xFF) => bytes.push(raw as u8),
            _ => bytes.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    bytes
}

fn os_path(text: &str) -> PathBuf {
    OsStr::from_bytes(&path_bytes(text)).into()
}

/// Whether a diff can carry these bytes as lines in a text column.
pub fn is_text(bytes: &[u8]) -> bool {
    // In a patch, these characters stand for bytes that are not UTF-8.
    let is_stand_in = |c: char| matches!(u32::from(c).checked_sub(RAW_BYTES), Some(0x80..=0xFF));
    !bytes.contains(&0)
        && str::from_utf8(bytes).is_ok_and(|text| text.is_ascii() || !text.contains(is_stand_in))
}

/// Each line with its line end.
pub fn lines(bytes: &[u8]) -> Vec<&[u8]> {
    bytes.split_inclusive(|&byte| byte == b'\n').collect()
}
