//! Tasks as folders, for a solver that Foresight does not start.
//!
//! A folder has the statement, the workspace and a [`Label`]. The solver may read all three, so the
//! label names nothing: it holds only hashes, which the store can match with its instances.

mod read;
mod write;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::read::Edited;
pub use self::write::{State, write};
use super::{Mode, Start, Task};
use crate::engine::error::problem;
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Snapshot, files};

const LABEL: &str = "task.json";
const STATEMENT: &str = "statement.md";
const WORKSPACE: &str = "workspace";

#[derive(Deserialize, Serialize)]
struct Label {
    /// See [`fingerprint`].
    task: String,
    mode: Mode,
    start: Start,
    release: Option<String>,
    /// The hash of each instance that has this task, by its [alias](aliases).
    instances: BTreeMap<String, String>,
}

impl Label {
    fn read(folder: &Path) -> Result<Self> {
        let path = folder.join(LABEL);
        serde_json::from_str(&crate::engine::text::read(&path)?).map_err(|error| {
            let message =
                format!("{}: not as `foresight checkout` wrote it: {error}", path.display());
            problem(message, "check the task out into a new folder, and copy the edits there")
        })
    }
}

/// A hash of all that a solver is given. Chains for which it is the same share a folder.
fn fingerprint(task: &Task, mode: Mode, start: Start) -> String {
    let given = json!([mode, start, task.repo, task.start_sha, task.statement]);
    blake3::hash(given.to_string().as_bytes()).to_string()
}

/// The id of each gradeable instance, by its alias. An id has PR2's number, and a hash of the id
/// alone would give that up to anyone who counts; so PR2's patch is hashed with it.
fn aliases(snapshot: &Snapshot) -> Result<BTreeMap<String, String>> {
    let query = "SELECT stable_hash(concat(instance_id, anticipation_patch)), instance_id
                 FROM instances WHERE gradeable";
    let table = Session::over(snapshot)?.query(&Query::new("aliases", query))?;
    let pair = |cells: Vec<String>| <[String; 2]>::try_from(cells).ok().map(Into::into);
    Ok(crate::engine::sql::output::cells(&table)?.into_iter().filter_map(pair).collect())
}

/// `dir` if it is a task's folder, or else the tasks' folders in it. One may have lost its label.
fn folders_in(dir: &Path) -> Result<Vec<PathBuf>> {
    let is_task = |dir: &Path| dir.join(LABEL).exists() || dir.join(STATEMENT).exists();
    if dir.join(LABEL).exists() {
        return Ok(vec![dir.to_owned()]);
    }
    let mut folders = Vec::from_iter(files::names(dir)?.iter().map(|name| dir.join(name)));
    folders.retain(|folder| is_task(folder));
    folders.sort();
    Ok(folders)
}

/// Does `work` on each of `items`, `jobs` at a time.
fn in_parallel<T: Sync, R: Send>(
    jobs: usize,
    items: &[T],
    work: impl Fn(&T) -> R + Send + Sync,
) -> Result<Vec<R>> {
    use rayon::prelude::*;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).build()?;
    Ok(pool.install(|| items.par_iter().map(work).collect()))
}
