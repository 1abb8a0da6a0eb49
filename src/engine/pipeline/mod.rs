//! The engine: SQL selects, operators work. It knows nothing of pull requests.
//!
//! [`spec`] reads the TOML, [`stage`] builds each stage from it, [`graph`] orders them by the tables
//! that their SQL reads, [`check`] plans every query before any work starts, and [`run`] brings
//! the store up to date in [`waves`], with [`rows`] reusing each operator's results row by row.

pub mod cases;
mod check;
pub mod cluster;
mod graph;
mod lineage;
pub mod map;
pub mod operator;
pub mod origin;
mod progress;
mod report;
mod rows;
mod run;
mod runner;
pub mod settings;
pub mod spec;
mod stage;
#[cfg(test)]
mod tests;
mod waiting;
mod waves;

use anyhow::Result;

use self::operator::Registry;
pub use self::report::StageReport;
pub use self::run::{RunOptions, run};
use self::spec::Spec;
use self::stage::Stage;
use super::error::{problem, suggest};
use super::project::Project;
use super::store::Snapshot;

pub struct Pipeline {
    /// Owns the pipeline's tables in the store.
    name: String,
    pub project: Project,
    /// The stages that the closing summary shows.
    pub funnel: Vec<String>,
    /// The column that names a row of those stages, and that operators carry by default.
    key: Option<String>,
    stages: Vec<Stage>,
}

impl Pipeline {
    pub fn build(project: Project, spec: &Spec, registry: &Registry) -> Result<Self> {
        let stages = graph::order(stage::build_all(&project, spec, registry)?)?;
        let names = || stages.iter().map(|stage| &stage.name);
        if let Some(unknown) = spec.funnel.iter().find(|name| !names().any(|known| known == *name))
        {
            let message = format!(
                "{}: `funnel` names `{unknown}`, which is no stage",
                spec.place("", "funnel")
            );
            return Err(problem(message, suggest(unknown, names())));
        }
        let (name, funnel, key) = (spec.name.clone(), spec.funnel.clone(), spec.key.clone());
        if let Some(second) = stages.iter().filter(|stage| stage.waves).nth(key.iter().len()) {
            let message = format!("{}: stage `{}` cannot have `waves`", second.place, second.name);
            return Err(problem(message, "one stage may, in a pipeline that has a `key`"));
        }
        Ok(Self { name, project, funnel, key, stages })
    }

    /// The tables that earlier runs of this pipeline made, and that no stage of it makes now.
    pub fn leftovers(&self, snapshot: &Snapshot) -> Vec<String> {
        let is_declared = |name| self.stages.iter().any(|stage| stage.writes.contains(name));
        let own = snapshot.tables.iter().filter(|(_, entry)| entry.owner == self.name);
        own.map(|(name, _)| name).filter(|name| !is_declared(name)).cloned().collect()
    }
}

/// A short hash of `parts`, which cannot run into each other.
fn digest<S: AsRef<[u8]>>(parts: impl IntoIterator<Item = S>) -> [u8; 16] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher.update(&(part.as_ref().len() as u64).to_le_bytes()).update(part.as_ref());
    }
    let mut digest = [0; 16];
    hasher.finalize_xof().fill(&mut digest);
    digest
}
