//! The pipeline that built a store, so that a run from another folder or machine uses the same one.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::Pipeline;
use super::spec::{DEFAULT_FILE, DEFAULT_NAME, Spec};
use crate::engine::project::{Project, built_in};
use crate::engine::store::{Snapshot, Transaction};
use crate::engine::table::Table;
use crate::engine::table::column::{records, text};

pub const TABLE: &str = "pipelines";

/// A pipeline file, and the project in which its paths are looked up.
pub struct Origin {
    pub project: Project,
    file: String,
}

/// A row of [`TABLE`].
#[derive(Default, Serialize, Deserialize)]
pub struct Recorded {
    pipeline: String,
    pub folder: PathBuf,
    pub file: String,
    /// Those that are not the built-in ones.
    pub files: Vec<File>,
}

#[derive(Serialize, Deserialize)]
pub struct File {
    pub path: String,
    text: String,
}

impl Recorded {
    /// That of the pipeline which has made most of the store's tables.
    pub fn main(snapshot: &Snapshot) -> Result<Option<Self>> {
        let owned = |name: &str| snapshot.tables.values().filter(|one| one.owner == name).count();
        let all: Vec<Self> = snapshot.rows(TABLE)?;
        let main = all.into_iter().max_by_key(|one| owned(&one.pipeline));
        Ok(main.filter(|main| owned(&main.pipeline) >= owned(DEFAULT_NAME)))
    }

    pub fn texts(&self) -> BTreeMap<String, String> {
        self.files.iter().map(|file| (file.path.clone(), file.text.clone())).collect()
    }
}

impl Origin {
    /// The default pipeline of the working directory.
    pub fn here() -> Self {
        Self { project: Project::current(), file: DEFAULT_FILE.to_owned() }
    }

    /// The file `named`, or else the store's own, unless the working directory has a copy of it or
    /// has edited another.
    pub fn of(named: Option<&Path>, snapshot: &Snapshot) -> Result<Self> {
        if let Some(path) = named {
            let (project, file) = Project::of_pipeline(path);
            return Ok(Self { project, file });
        }
        let here = Self::here();
        let Some(last) = Recorded::main(snapshot)?.filter(|last| !last.files.is_empty()) else {
            return Ok(here);
        };
        let edited = here.project.edited_files();
        let is_a_copy = built_in(&last.file).is_none() && here.project.has(&last.file);
        let is_here = is_a_copy || here.project.folder()? == last.folder;
        if !is_here && edited.keys().any(|path| built_in(path).is_some()) {
            return Ok(here);
        }
        let at_hand = if is_here { here.project } else { Project::at(&last.folder) };
        let is_at_hand = at_hand.has(&last.file)
            && (is_here || last.files.iter().any(|file| at_hand.path(&file.path).exists()));
        let project = if is_at_hand { at_hand } else { Project::frozen(last.texts()) };
        Ok(Self { project, file: last.file })
    }

    pub fn spec(&self) -> Result<Spec> {
        Spec::load(&self.project, &self.file)
    }

    /// Records the files that `pipeline` was built from, and says how they differ from the last run's.
    pub fn save(&self, pipeline: &Pipeline, transaction: &mut Transaction) -> Result<()> {
        let mut all: Vec<Recorded> = transaction.snapshot().rows(TABLE)?;
        let last = all.extract_if(.., |one| one.pipeline == pipeline.name).next();
        let files = self.project.edited_files();
        let mut folder = if files.is_empty() { PathBuf::new() } else { self.project.folder()? };
        match last {
            Some(last) if self.project.is_frozen() => {
                info!("With the store's copy of the pipeline in {}.", last.folder.display());
                folder = last.folder;
            }
            Some(last) => self.compare(&last, &files)?,
            None => {}
        }
        let files = files.into_iter().map(|(path, text)| File { path, text }).collect();
        all.push(Recorded {
            pipeline: pipeline.name.clone(),
            folder,
            file: self.file.clone(),
            files,
        });
        all.sort_by(|a, b| a.pipeline.cmp(&b.pipeline));
        let mut columns = Vec::from(["pipeline", "folder", "file"].map(text));
        columns.push(records("files", ["path", "text"].map(text).into()));
        transaction.put(TABLE, "engine", &Table::from_rows(columns, &all)?)
    }

    fn compare(&self, last: &Recorded, files: &BTreeMap<String, String>) -> Result<()> {
        let (before, folder) = (last.texts(), self.project.folder()?);
        let paths: BTreeSet<&String> = before.keys().chain(files.keys()).collect();
        let differing = paths.into_iter().filter(|path| before.get(*path) != files.get(*path));
        let differing = Vec::from_iter(differing.map(String::as_str)).join(", ");
        if !before.is_empty() && !differing.is_empty() && folder != last.folder {
            let then = last.folder.display();
            warn!("the last run had the pipeline in {then}; this one differs in {differing}");
        } else if !differing.is_empty() {
            info!("Changed since the last run: {differing}");
        } else if !files.is_empty() && folder != Project::current().folder()? {
            info!("With the pipeline in {}.", folder.display());
        }
        if last.file != self.file {
            info!("The pipeline was {}, and is now {}.", last.file, self.file);
        }
        Ok(())
    }
}
