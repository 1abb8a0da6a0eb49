//! The files that a pipeline names: the user's where they exist, else the built-in ones.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use crate::error::{problem, suggest};

static PIPELINES: Dir = include_dir!("$CARGO_MANIFEST_DIR/pipelines");
static QUERIES: Dir = include_dir!("$CARGO_MANIFEST_DIR/queries");
static BUILT_IN: LazyLock<Vec<(String, &str)>> = LazyLock::new(built_in_files);

/// A directory laid out as `foresight init` writes it. It need not hold every file, or any.
#[derive(Clone, Debug)]
pub struct Project {
    root: PathBuf,
}

impl Project {
    pub fn at(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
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
        if on_disk.exists() {
            return crate::text::read(&on_disk);
        }
        match built_in(path) {
            Some(text) => Ok(crate::text::normalise(text)),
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
        let on_disk = std::fs::read_dir(self.path(folder)).into_iter().flatten().flatten();
        let mut paths: Vec<String> = built_in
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
