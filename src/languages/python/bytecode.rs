//! Keeps the bytecode that a state's tests compiled, for other states that have the same file.
//!
//! A state gets only that of its own sources, so it can learn nothing of another commit from it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::Result;
use walkdir::WalkDir;

use crate::sandbox::files::{is_folder, open_regular};

const FOLDER: &str = "__pycache__";

pub struct Bytecode {
    /// For one interpreter, and one set of all else that could change what a source compiles to.
    pub store: PathBuf,
    /// What follows a module's name in the names of the files that are kept.
    pub endings: Vec<String>,
}

impl Bytecode {
    /// Python trusts bytecode by its source's time, so the source is given the one that it had then.
    /// Any later edit changes that again.
    pub fn restore(&self, tree: &Path) -> Result<()> {
        if !self.store.exists() {
            return Ok(());
        }
        for source in sources(tree) {
            for (kept, place) in self.places(tree, &source)? {
                let folder = source.with_file_name(FOLDER);
                if let Ok(modified) = kept.metadata().and_then(|kept| kept.modified())
                    && (is_folder(&folder) || fs::create_dir(&folder).is_ok())
                    && let Ok(mut copy) = File::create_new(place)
                {
                    std::io::copy(&mut File::open(kept)?, &mut copy)?;
                    File::open(&source)?.set_modified(modified)?;
                }
            }
        }
        Ok(())
    }

    /// Takes what was compiled from files that have not changed since the tests `started`.
    pub fn keep(&self, tree: &Path, started: SystemTime) -> Result<()> {
        fs::create_dir_all(&self.store)?;
        let is_new = |path: &Path| {
            path.symlink_metadata().and_then(|file| file.modified()).is_ok_and(|at| at >= started)
        };
        for source in sources(tree).filter(|source| is_folder(&source.with_file_name(FOLDER))) {
            if is_new(&source) || !self.endings.iter().any(|end| is_new(&beside(&source, end))) {
                continue;
            }
            for (kept, place) in self.places(tree, &source)? {
                if let Some(mut compiled) = open_regular(&place).filter(|_| is_new(&place)) {
                    let mut copy = tempfile::NamedTempFile::new_in(&self.store)?;
                    std::io::copy(&mut compiled, copy.as_file_mut())?;
                    copy.as_file().set_modified(source.metadata()?.modified()?)?;
                    copy.persist(kept)?;
                }
            }
        }
        Ok(())
    }

    /// For each kind of bytecode of `source`: its place in the store, and in the tree.
    fn places(&self, tree: &Path, source: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
        let mut hasher = blake3::Hasher::new();
        hasher.update(source.strip_prefix(tree)?.as_os_str().as_encoded_bytes()).update(b"\0");
        let key = hasher.update(&fs::read(source)?).finalize().to_hex();
        let places =
            |end: &String| (self.store.join(format!("{}{end}", &key[..32])), beside(source, end));
        Ok(self.endings.iter().map(places).collect())
    }
}

fn beside(source: &Path, ending: &str) -> PathBuf {
    let mut name = source.file_stem().unwrap_or_default().to_owned();
    name.push(ending);
    source.with_file_name(FOLDER).join(name)
}

fn sources(tree: &Path) -> impl Iterator<Item = PathBuf> {
    let files =
        WalkDir::new(tree).into_iter().flatten().filter(|found| found.file_type().is_file());
    files
        .map(walkdir::DirEntry::into_path)
        .filter(|path| path.extension().is_some_and(|end| end == "py"))
}
