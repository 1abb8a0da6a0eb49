//! The agent's checkout, and its diff.
//!
//! The checkout is a new repository of one commit. Once the agent has run, its `.git` is never
//! opened, since hooks, filters and settings there are the agent's. Files are compared with a
//! second repository that the agent never sees.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use git2::{
    Index, IndexEntry, IndexTime, ObjectType, Oid, Repository, RepositoryInitOptions, Signature,
    Time,
};
use walkdir::{DirEntry, WalkDir};

use super::secrets::Secrets;

const MAX_FILE_BYTES: u64 = 8 << 20;
const MAX_CHANGED_BYTES: usize = 32 << 20;
const MAX_CHANGED_FILES: usize = 5000;

/// What running tests leaves behind, whether or not the project ignores it.
const LITTER: &str = "__pycache__/\n*.pyc\n*.egg-info/\n.*_cache/\n.hypothesis/\n.coverage\n.tox/\n\
    .venv/\nnode_modules\n";

/// What marks a folder of any name as an environment or a cache.
const GENERATED: [&str; 3] = ["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"];

/// Each file's git mode and blob.
type Files = BTreeMap<PathBuf, (i32, Oid)>;

pub struct Workspace {
    tree: PathBuf,
    trusted: Repository,
    base: Files,
    /// The tree as the agent gets it, with whatever setting it up has written.
    given: Files,
}

pub struct Diff {
    /// `None` if the changes are too many or too large.
    pub patch: Option<String>,
    /// New or edited files that are too large.
    pub left_out: Vec<String>,
}

impl Workspace {
    pub fn create(clone: &Path, sha: &str, scratch: &Path) -> Result<Self> {
        let (tree, trusted_path) = (scratch.join("tree"), scratch.join("trusted"));
        crate::git::checkout(clone, sha, &tree)?;
        let mut options = RepositoryInitOptions::new();
        options.external_template(false).initial_head("main");
        let trusted = Repository::init_opts(&trusted_path, &options)?;
        let mut config = trusted.config()?;
        config.set_str("core.excludesFile", "/dev/null")?;
        config.set_str("user.name", "Agent")?;
        config.set_str("user.email", "agent@localhost")?;
        fs::create_dir_all(trusted.path().join("info"))?;
        fs::write(trusted.path().join("info/exclude"), LITTER)?;

        let mut workspace = Self { tree, trusted, base: Files::new(), given: Files::new() };
        workspace.base = workspace.store_files(|_| true)?;
        for path in workspace.base.keys().filter(|path| path.ends_with(".gitignore")) {
            copy(&workspace.tree.join(path), &trusted_path.join(path))?;
        }
        workspace.commit_base()?;
        Ok(workspace)
    }

    pub fn tree(&self) -> &Path {
        &self.tree
    }

    /// What is in the tree now is not the agent's doing.
    pub fn accept_set_up(&mut self) -> Result<()> {
        self.given = self.store_files(|entry| self.is_watched(entry))?;
        Ok(())
    }

    /// The names under which the project's own code is imported.
    pub fn packages(&self) -> BTreeSet<String> {
        let python = self.base.keys().filter_map(|path| {
            let path = path.to_str()?;
            let path = path.strip_prefix("src/").or(path.strip_prefix("lib/")).unwrap_or(path);
            let name = path.strip_suffix("/__init__.py").filter(|name| !name.contains('/'))?;
            (!crate::languages::layout::is_test_side(path)).then(|| name.to_owned())
        });
        let node = self.base.get(Path::new("package.json")).and_then(|(_, id)| {
            let manifest = self.trusted.find_blob(*id).ok()?;
            let manifest: serde_json::Value = serde_json::from_slice(manifest.content()).ok()?;
            Some(manifest.get("name")?.as_str()?.to_owned())
        });
        python.chain(node).collect()
    }

    /// The changes in another `tree` that began as the base.
    pub fn diff_of(self, tree: &Path) -> Result<Diff> {
        let workspace = Self { tree: tree.to_owned(), given: self.base.clone(), ..self };
        workspace.diff(&Secrets::from_environment(&[])?)
    }

    /// The agent's changes as a patch against the base.
    pub(super) fn diff(&self, secrets: &Secrets) -> Result<Diff> {
        let (mut after, mut left_out) = (self.base.clone(), Vec::new());
        let mut unseen: BTreeSet<&PathBuf> = self.given.keys().collect();
        let (mut changed_bytes, mut changed_files) = (0, 0);
        for (path, entry) in self.walk(|entry| self.is_watched(entry)) {
            let given = self.given.get(&path);
            unseen.remove(&path);
            let path = if given.is_some() { path } else { secrets.scrub_path(&path) };
            let size = entry.metadata().map_or(0, |metadata| metadata.len());
            if size > MAX_FILE_BYTES {
                let is_as_given = given.is_some_and(|(_, id)| {
                    self.trusted.find_blob(*id).is_ok_and(|blob| {
                        blob.size() as u64 == size
                            && fs::read(entry.path()).is_ok_and(|bytes| bytes == blob.content())
                    })
                });
                left_out.extend((!is_as_given).then(|| path.display().to_string()));
                continue;
            }
            let Ok((mode, bytes)) = read(&entry) else { continue };
            if given == Some(&(mode, Oid::hash_object(ObjectType::Blob, &bytes)?)) {
                continue;
            }
            (changed_bytes, changed_files) = (changed_bytes + bytes.len(), changed_files + 1);
            if changed_bytes > MAX_CHANGED_BYTES || changed_files > MAX_CHANGED_FILES {
                return Ok(Diff { patch: None, left_out });
            }
            let before = given.map(|(_, id)| self.trusted.find_blob(*id)).transpose()?;
            let bytes = secrets.scrub(bytes, before.as_ref().map_or(&[], |blob| blob.content()));
            after.insert(path, (mode, self.trusted.blob(&bytes)?));
        }
        after.retain(|path, _| !unseen.contains(path));
        let [before, after] =
            [&self.base, &after].map(|files| index(files)?.write_tree_to(&self.trusted));
        Ok(Diff { patch: Some(crate::git::diff::diff(&self.trusted, before?, after?)?), left_out })
    }

    /// Whether the base has it, or else does not ignore it. The agent's own ignore rules have no say.
    fn is_watched(&self, entry: &DirEntry) -> bool {
        let Ok(path) = entry.path().strip_prefix(&self.tree) else { return false };
        let next = self.base.range(path.to_owned()..).next();
        // The slash tells git that a path which it cannot see is a folder.
        let spelt = if entry.file_type().is_dir() { path.join("") } else { path.to_owned() };
        let is_generated = || GENERATED.iter().any(|mark| entry.path().join(mark).exists());
        next.is_some_and(|(tracked, _)| tracked.starts_with(path))
            || !(self.trusted.is_path_ignored(spelt).unwrap_or(true)
                || entry.file_type().is_dir() && is_generated())
    }

    /// The files and links, none of them followed, that are `wanted` along with all their folders.
    fn walk(
        &self,
        wanted: impl Fn(&DirEntry) -> bool,
    ) -> impl Iterator<Item = (PathBuf, DirEntry)> {
        let entries = WalkDir::new(&self.tree).min_depth(1).into_iter();
        entries
            .filter_entry(move |entry| entry.file_name() != ".git" && wanted(entry))
            .flatten()
            .filter(|entry| entry.file_type().is_file() || entry.file_type().is_symlink())
            .filter_map(|entry| {
                Some((entry.path().strip_prefix(&self.tree).ok()?.to_owned(), entry))
            })
    }

    fn store_files(&self, wanted: impl Fn(&DirEntry) -> bool) -> Result<Files> {
        let store = |(path, entry): (PathBuf, DirEntry)| {
            let (mode, bytes) =
                read(&entry).with_context(|| format!("reading {}", path.display()))?;
            Ok((path, (mode, self.trusted.blob(&bytes)?)))
        };
        self.walk(wanted).map(store).collect()
    }

    /// Gives the tree a repository that has the base as its only commit, tagged `base`.
    fn commit_base(&self) -> Result<()> {
        let tree = self.trusted.find_tree(index(&self.base)?.write_tree_to(&self.trusted)?)?;
        let author = Signature::new("Foresight", "foresight@localhost", &Time::new(0, 0))?;
        let commit = self.trusted.commit(Some("HEAD"), &author, &author, "Base", &tree, &[])?;
        self.trusted.reference("refs/tags/base", commit, false, "")?;
        let mut staged = self.trusted.index()?;
        staged.read_tree(&tree)?;
        staged.write()?;
        for entry in WalkDir::new(self.trusted.path()) {
            let entry = entry?;
            if entry.file_type().is_file() {
                let within = entry.path().strip_prefix(self.trusted.path())?;
                copy(entry.path(), &self.tree.join(".git").join(within))?;
            }
        }
        Ok(())
    }
}

/// The patch that turns the commit `sha` into what `tree` holds, unless it is too large.
pub fn changes_in(tree: &Path, clone: &Path, sha: &str, scratch: &Path) -> Result<Option<String>> {
    Ok(Workspace::create(clone, sha, scratch)?.diff_of(tree)?.patch)
}

fn read(entry: &DirEntry) -> std::io::Result<(i32, Vec<u8>)> {
    if entry.file_type().is_symlink() {
        return Ok((0o120000, fs::read_link(entry.path())?.into_os_string().into_vec()));
    }
    let is_executable = entry.metadata()?.permissions().mode() & 0o100 != 0;
    Ok((if is_executable { 0o100755 } else { 0o100644 }, fs::read(entry.path())?))
}

fn index(files: &Files) -> Result<Index, git2::Error> {
    let mut index = Index::new()?;
    let never = IndexTime::new(0, 0);
    for (path, &(mode, id)) in files {
        let entry = IndexEntry {
            ctime: never,
            mtime: never,
            dev: 0,
            ino: 0,
            mode: mode as u32,
            uid: 0,
            gid: 0,
            file_size: 0,
            id,
            flags: 0,
            flags_extended: 0,
            path: path.as_os_str().as_bytes().to_vec(),
        };
        // Git refuses a few names, such as `.GIT`; no patch could hold them either.
        index.add(&entry).ok();
    }
    Ok(index)
}

fn copy(from: &Path, to: &Path) -> Result<()> {
    fs::create_dir_all(to.parent().context("a file has a folder")?)?;
    fs::copy(from, to).with_context(|| format!("writing {}", to.display()))?;
    Ok(())
}
