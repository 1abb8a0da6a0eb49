//! The files of one job array: what to run, each task's rows, and a result file for each row.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::slurm::Array;
use crate::engine::pipeline::operator::{Context, Outcome, Registry, Rows, Settings};
use crate::engine::pipeline::rows::{attempt, failure_text};
use crate::engine::pipeline::stage::OperatorWork;
use crate::engine::project::Project;
use crate::engine::store::files;
use crate::engine::store::memo::Key;
use crate::engine::table::Row;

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
        work: &OperatorWork,
        context: &Context,
        rows: &Rows,
        tasks: &[Vec<usize>],
    ) -> Result<Self> {
        for (number, task) in tasks.iter().enumerate() {
            let task = task.iter().map(|&index| Ok((rows.key(index), rows.row(index)?)));
            let task: Vec<(Key, Row)> = task.collect::<Result<_>>()?;
            files::replace(&dir.join(format!("{number}.json")), &serde_json::to_vec(&task)?)?;
        }
        let order = Order {
            blueprint: *work.blueprint.clone(),
            fingerprint: work.operator.fingerprint(),
            context: context.clone(),
            tasks: tasks.iter().map(|task| task.iter().map(|&at| rows.key(at)).collect()).collect(),
        };
        files::replace(&dir.join("order.json"), &serde_json::to_vec(&order)?)?;
        Ok(Self { dir, tasks: order.tasks })
    }

    /// A batch whose order was never written has no tasks: it was never submitted either.
    pub fn open(dir: PathBuf) -> Self {
        let tasks =
            read::<Order>(&dir.join("order.json")).map(|order| order.tasks).unwrap_or_default();
        Self { dir, tasks }
    }

    pub fn array(&self) -> Array {
        Array { dir: self.dir.clone() }
    }

    /// The rows that have a result file.
    pub fn finished(&self) -> Result<Vec<Key>> {
        let key = |name: &String| Key::try_from(hex::decode(name).ok()?).ok();
        Ok(files::names(&self.dir.join("results"))?.iter().filter_map(key).collect())
    }

    /// A damaged file is a result that has not arrived.
    pub fn result(&self, key: &Key) -> Option<Result<Outcome>> {
        let outcome: Result<Outcome, String> = read(&result_path(&self.dir, key)).ok()?;
        Some(outcome.map_err(|text| anyhow!(text)))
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
    let mut rows = Rows::default();
    for (key, row) in read::<Vec<(Key, Row)>>(&dir.join(format!("{task}.json")))? {
        if !result_path(dir, &key).exists() {
            rows.push(key, &row)?;
        }
    }
    operator.prepare(&rows, &context)?;
    for (key, row) in rows.keys().zip(rows.iter()) {
        let outcome =
            attempt(operator.as_ref(), &row?, &context).map_err(|error| failure_text(&error));
        // Slurm ends a task's processes one by one. A test killed just before this process must
        // not be recorded as one that died by itself.
        std::thread::sleep(Duration::from_millis(250));
        files::replace(&result_path(dir, &key), &serde_json::to_vec(&outcome)?)?;
    }
    operator.finish(&context)
}

fn result_path(dir: &Path, key: &Key) -> PathBuf {
    dir.join("results").join(hex::encode(key))
}

fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let parse = || -> Result<T> { Ok(serde_json::from_slice(&fs::read(path)?)?) };
    parse().with_context(|| format!("cannot read {}", path.display()))
}
