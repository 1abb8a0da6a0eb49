//! The files that a pipeline names: the user's where they exist, else the built-in ones.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex};

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::error::{problem, suggest};

static PIPELINES: Dir = include_dir!("$CARGO_MANIFEST_DIR/pipelines");
static QUERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/queries");
static BUILT_IN: LazyLock<Vec<(String, &str)>> = LazyLock::new(built_in_files);

/// A directory laid out as `foresight init` writes it. It need not hold every file, or any.
#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
    /// Texts by path, which take the place of the directory.
    frozen: Option<Arc<BTreeMap<String, String>>>,
    /// The paths that have been read from the directory.
    opened: Arc<Mutex<BTreeSet<String>>>,
}

impl Project {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into(), frozen: None, opened: Arc::default() }
    }

    /// These files and the built-in ones, whatever any directory holds.
    pub fn frozen(files: BTreeMap<String, String>) -> Self {
        Self { frozen: Some(files.into()), ..Self::current() }
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.is_some()
    }

    /// The directory, by the same name from anywhere.
    pub fn folder(&self) -> Result<PathBuf> {
        Ok(self.path(".").canonicalize()?)
    }

    /// The user's pipelines, queries and rubrics that are not the built-in ones, and any other file
    /// that has been read.
    pub fn edited_files(&self) -> BTreeMap<String, String> {
        if let Some(files) = &self.frozen {
            return files.as_ref().clone();
        }
        let entries = ["pipelines", "queries"]
            .into_iter()
            .flat_map(|top| walkdir::WalkDir::new(self.path(top)).follow_links(true));
        let ours = |entry: walkdir::DirEntry| {
            let path = entry.path().strip_prefix(&self.root).ok()?.to_str()?;
            [".toml", ".sql", ".md"].iter().any(|end| path.ends_with(end)).then(|| path.to_owned())
        };
        let mut paths = self.opened.lock().expect("no holder panics").clone();
        paths.extend(entries.flatten().filter_map(ours));
        let edited = |path: String| {
            let text = self.read(&path).ok()?;
            (built_in(&path) != Some(&text)).then_some((path, text))
        };
        paths.into_iter().filter_map(edited).collect()
    }

    pub fn has(&self, path: &str) -> bool {
        let is_own = |files: &Arc<BTreeMap<String, String>>| files.contains_key(path);
        self.frozen.as_ref().map_or_else(|| self.path(path).exists(), is_own)
            || built_in(path).is_some()
    }

    /// The project of the working directory.
    pub fn current() -> Self {
        Self::at("")
    }

    /// The project that holds `pipeline`, and the pipeline's path within it.
    pub fn of_pipeline(pipeline: &Path) -> (Self, String) {
        let folder = pipeline.parent().unwrap_or(Path::new(""));
        let root = match folder.parent() {
            Some(parent) if folder.ends_with("pipelines") => parent,
            _ => folder,
        };
        let within = pipeline.strip_prefix(root).unwrap_or(pipeline);
        (Self::at(root), within.to_string_lossy().into_owned())
    }

    /// Where `path` is on disk, or would be.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.join(path)
    }

    pub fn read(&self, path: &str) -> Result<String> {
        let on_disk = self.path(path);
        if let Some(text) = self.frozen.as_ref().and_then(|files| files.get(path)) {
            return Ok(text.clone());
        } else if self.frozen.is_none() && on_disk.exists() {
            self.opened.lock().expect("no holder panics").insert(path.to_owned());
            return super::text::read(&on_disk);
        }
        match built_in(path) {
            Some(text) => Ok(super::text::normalise(text)),
            None => {
                let names = BUILT_IN.iter().map(|(name, _)| name);
                let nearest = Some(suggest(path, names)).filter(|hint| hint.starts_with("did"));
                let fallback =
                    "paths are relative to the folder that holds pipelines/ and queries/";
                Err(problem(
                    format!("{}: no such file", on_disk.display()),
                    nearest.unwrap_or_else(|| fallback.to_owned()),
                ))
            }
        }
    }

    /// The paths of the files in `folder`, the user's and the built-in ones together, sorted.
    pub fn list(&self, folder: &str) -> Vec<String> {
        let built_in = built_in_files().into_iter().map(|(name, _)| name);
        let frozen = self.frozen.iter().flat_map(|files| files.keys().cloned());
        let on_disk = std::fs::read_dir(self.path(folder)).ok().filter(|_| !self.is_frozen());
        let on_disk = on_disk.into_iter().flatten().flatten();
        let mut paths: Vec<String> = (built_in.chain(frozen))
            .filter(|name| Path::new(name).parent() == Some(Path::new(folder)))
            .chain(on_disk.map(|entry| format!("{folder}/{}", entry.file_name().display())))
            .collect();
        paths.sort();
        paths.dedup();
        paths
    }
}

/// The text of the built-in file `path`.
pub fn built_in(path: &str) -> Option<&'static str> {
    BUILT_IN.iter().find(|(name, _)| name == path).map(|(_, text)| *text)
}

/// The path and text of every built-in file.
pub fn built_in_files() -> Vec<(String, &'static str)> {
    fn collect(prefix: &str, dir: &'static Dir, files: &mut Vec<(String, &'static str)>) {
        for file in dir.files() {
            let path = format!("{prefix}/{}", file.path().display());
            files.extend(file.contents_utf8().map(|text| (path, text)));
        }
        dir.dirs().for_each(|dir| collect(prefix, dir, files));
    }
    let mut files = Vec::new();
    collect("pipelines", &PIPELINES, &mut files);
    collect("queries", &QUERIES, &mut files);
    files
}
