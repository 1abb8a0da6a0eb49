//! The files of one job array: what to run, each task's rows, and a result file for each row.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::pipeline::operator::{Context, Outcome, Registry, Settings};
use crate::pipeline::project::Project;
use crate::pipeline::rows::{attempt, failure_text};
use crate::store::files;
use crate::store::memo::Key;
use crate::table::Row;

/// All that a worker needs to build the operator again.
#[derive(Clone, Serialize, Deserialize)]
pub struct Blueprint {
    pub operator: String,
    pub stage: String,
    pub keys: Row,
    pub params: Row,
    pub project: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Order {
    blueprint: Blueprint,
    fingerprint: String,
    context: Context,
    /// The keys of each task's rows.
    tasks: Vec<Vec<Key>>,
}

pub struct Batch {
    pub dir: PathBuf,
    pub tasks: Vec<Vec<Key>>,
}

impl Batch {
    pub fn write(
        dir: PathBuf,
        blueprint: &Blueprint,
        fingerprint: String,
        context: &Context,
        tasks: &[Vec<&(Key, Row)>],
    ) -> Result<Self> {
        for (index, rows) in tasks.iter().enumerate() {
            files::replace(&dir.join(format!("{index}.json")), &serde_json::to_vec(rows)?)?;
        }
        let tasks = tasks.iter().map(|rows| rows.iter().map(|(key, _)| *key).collect()).collect();
        let order =
            Order { blueprint: blueprint.clone(), fingerprint, context: context.clone(), tasks };
        files::replace(&dir.join("order.json"), &serde_json::to_vec(&order)?)?;
        Ok(Self { dir, tasks: order.tasks })
    }

    /// A batch whose order was never written has no tasks: it was never submitted either.
    pub fn open(dir: PathBuf) -> Self {
        let tasks =
            read::<Order>(&dir.join("order.json")).map(|order| order.tasks).unwrap_or_default();
        Self { dir, tasks }
    }

    pub fn job_name(&self) -> String {
        format!("foresight-{}", self.dir.file_name().unwrap_or_default().display())
    }

    /// The results that have arrived, among the rows that `is_wanted`.
    pub fn results(&self, is_wanted: impl Fn(&Key) -> bool) -> Result<Vec<(Key, Result<Outcome>)>> {
        let folder = self.dir.join("results");
        let key = |name: &String| Key::try_from(hex::decode(name).ok()?).ok();
        let mut results = Vec::new();
        for name in files::names(&folder)? {
            // A damaged file is a result that has not arrived.
            if let Some(key) = key(&name).filter(&is_wanted)
                && let Ok(outcome) = read::<Result<Outcome, String>>(&folder.join(name))
            {
                results.push((key, outcome.map_err(|text| anyhow!(text))));
            }
        }
        Ok(results)
    }

    /// The last thing that a task printed.
    pub fn last_words(&self, task: usize) -> String {
        let log = fs::read(self.dir.join(format!("{task}.log"))).unwrap_or_default();
        String::from_utf8_lossy(&log).lines().last().unwrap_or("it printed nothing").to_owned()
    }
}

/// Runs one task of the batch in `dir`. A requeued task skips the rows that it had finished.
pub fn work(dir: &Path, task: usize, registry: &Registry) -> Result<()> {
    let Order { blueprint, fingerprint, context, .. } = read(&dir.join("order.json"))?;
    let Blueprint { operator, stage, keys, params, project } = &blueprint;
    let factory = registry
        .operators
        .get(operator.as_str())
        .with_context(|| format!("no operator `{operator}`"))?;
    let operator = factory(&Settings { stage, keys, params, project: &Project::at(project) })?;
    anyhow::ensure!(
        operator.fingerprint() == fingerprint,
        "this node's program, platform or settings are not the driver's"
    );
    let mut rows: Vec<(Key, Row)> = read(&dir.join(format!("{task}.json")))?;
    let result_of = |key: &Key| dir.join("results").join(hex::encode(key));
    rows.retain(|(key, _)| !result_of(key).exists());
    operator.prepare(&rows.iter().map(|(_, row)| row).collect::<Vec<_>>(), &context)?;
    for (key, row) in &rows {
        let outcome =
            attempt(operator.as_ref(), row, &context).map_err(|error| failure_text(&error));
        // Slurm ends a task's processes one by one. A test killed just before this process must
        // not be recorded as one that died by itself.
        std::thread::sleep(Duration::from_millis(250));
        files::replace(&result_of(key), &serde_json::to_vec(&outcome)?)?;
    }
    operator.finish(&context)
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || -> Result<T> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    parse().with_context(|| format!("cannot read {}", path.display()))
}
