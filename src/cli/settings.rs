//! The flags of `run` and `plan`, and what the store remembers of them.

use std::path::{Path, PathBuf};

use anyhow::Result;
use chrono::NaiveDate;
use clap::ValueEnum;
use serde_json::json;
use tracing::info;

use super::{Global, Workers};
use crate::engine::pipeline::origin::Origin;
use crate::engine::pipeline::settings::Remembered;
use crate::engine::pipeline::spec::Spec;
use crate::engine::pipeline::{Pipeline, RunOptions};
use crate::engine::store::Snapshot;
use crate::sandbox::Engine;

/// Requests to do something once, and what the store remembers in tables of their own.
const FOR_ONE_RUN: [&str; 5] =
    ["params.only", "params.add", "params.refetch", "repositories.forget", "params.repos"];
/// Paths whose content the store keeps, so that it can do without them.
const SUPPLIED: [&str; 2] = ["params.corrections", "params.ports"];

/// Settings that are no key of a pipeline.
const PIPELINE: &str = "pipeline";
const ENGINE: &str = "engine";
const BASE_IMAGE: &str = "base_image";
const INSTALL_HOSTS: &str = "install_hosts";

#[derive(clap::Args)]
pub struct Args {
    /// A pipeline file [default: the store's, else pipelines/default.toml, else the built-in one]
    pipeline: Option<PathBuf>,
    /// A repository to mine: a path (bare or not), a git URL, owner/name or a file that lists them
    #[arg(long = "repo", value_name = "[OWNER/NAME=]SOURCE")]
    repos: Vec<String>,
    /// Stop after this stage
    #[arg(long, value_name = "STAGE")]
    until: Option<String>,
    /// Validate no new chain but this one, past the miner's and the judges' gates
    #[arg(long, value_name = "INSTANCE_ID")]
    only: Vec<String>,
    /// Take this chain too, whatever its rank; the gates apply
    #[arg(long, value_name = "INSTANCE_ID", conflicts_with = "only")]
    pub(super) add: Vec<String>,
    /// Validate only the N likeliest chains of each repository
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    limit: Option<u32>,
    /// Validate until N chains are in the sample, shared among the repositories
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    target: Option<u32>,
    /// Take only chains whose PR1 landed on or after this day
    #[arg(long, value_name = "YYYY-MM-DD")]
    since: Option<NaiveDate>,
    /// Turn on the model judges; a second model is the second fairness judge
    #[arg(long = "model", value_name = "[PROVIDER/]NAME")]
    models: Vec<String>,
    /// Override a key of a stage, or of [params]
    #[arg(long = "set", value_name = "STAGE.KEY=VALUE")]
    sets: Vec<String>,
    /// Forget a setting, by its name in `foresight store settings`
    #[arg(long = "unset", value_name = "NAME")]
    unsets: Vec<String>,
    /// Drop the tables that the pipeline once made and no longer declares
    #[arg(long)]
    pub(super) prune: bool,
    #[command(flatten)]
    workers: Workers,
}

/// A run as the store's settings and the flags define it.
pub struct Prepared {
    pub origin: Origin,
    pub spec: Spec,
    pub pipeline: Pipeline,
    /// Those to keep.
    pub settings: Remembered,
    workers: Workers,
    until: Option<String>,
}

impl Prepared {
    pub fn options(&self, global: &Global) -> Result<RunOptions> {
        Ok(RunOptions { until: self.until.clone(), ..global.run_options(&self.workers)? })
    }
}

impl Workers {
    /// These, with the hosts that the store's installs were given unless others are named.
    pub(super) fn with_hosts_of(&self, settings: &Remembered) -> Self {
        let mut workers = self.clone();
        if let Some(hosts) = settings.flag(INSTALL_HOSTS).filter(|_| self.install_hosts.is_empty())
        {
            workers.install_hosts = hosts.split(',').map(str::to_owned).collect();
        }
        workers
    }
}

impl Args {
    pub fn prepare(&self, snapshot: &Snapshot) -> Result<Prepared> {
        let origin = match self.unsets(PIPELINE) && self.pipeline.is_none() {
            true => Origin::here(),
            false => Origin::of(self.pipeline.as_deref(), snapshot)?,
        };
        let (mut spec, mut settings) = (origin.spec()?, Remembered::of(snapshot)?);
        for (name, values) in [("repos", &self.repos), ("only", &self.only), ("add", &self.add)] {
            if !values.is_empty() {
                spec.set_param(name, values.clone());
            }
        }
        spec.default_param("models", json!([]));
        spec.default_param("limit", json!(0));
        let workers = self.workers(&mut settings)?;
        workers.isolation()?.apply_to(&mut spec);

        let mut unsets = self.unsets.clone();
        unsets
            .retain(|name| ![PIPELINE, ENGINE, BASE_IMAGE, INSTALL_HOSTS].contains(&name.as_str()));
        unsets.retain(|name| !SUPPLIED.contains(&&**name) || settings.value(&spec, name).is_some());
        let mut assignments = self.assignments(settings.value(&spec, "params.added"));
        let replaced = self.place_supplied(&mut assignments, &origin, &spec, &settings)?;
        settings.apply(&mut spec, &unsets, &assignments, |name| !FOR_ONE_RUN.contains(&name))?;
        for name in SUPPLIED.into_iter().filter(|name| !replaced.contains(name)) {
            if let Some(path) = settings.value(&spec, name).filter(|path| !Path::new(path).exists())
            {
                info!("{path} is gone; the store keeps what it read there.");
                spec.set(&format!("{name}="))?;
            }
        }
        spec.set_param("replaced", replaced);
        let pipeline = Pipeline::build(origin.project.clone(), &spec, &super::registry())?;
        Ok(Prepared { origin, spec, pipeline, settings, workers, until: self.until.clone() })
    }

    /// Makes the [`SUPPLIED`] paths among `assignments` absolute, and gives the names of the settings
    /// that get another path or lose theirs.
    fn place_supplied(
        &self,
        assignments: &mut [String],
        origin: &Origin,
        spec: &Spec,
        settings: &Remembered,
    ) -> Result<Vec<&'static str>> {
        let mut replaced = Vec::from_iter(SUPPLIED.into_iter().filter(|name| self.unsets(name)));
        for assignment in assignments {
            let (name, path) = assignment.split_once('=').unwrap_or_default();
            let (name, path) = (spec.full_name(name.trim()), path.trim_matches('"'));
            if let Some(name) =
                SUPPLIED.into_iter().find(|known| *known == name && !path.is_empty())
            {
                let is_here = self.pipeline.is_none() || Path::new(path).exists();
                let path = if is_here { path.into() } else { origin.project.path(path) };
                let path = std::path::absolute(path)?.display().to_string();
                let is_new =
                    settings.value(spec, name) != Some(&path) || !Path::new(&path).exists();
                replaced.extend(is_new.then_some(name));
                *assignment = format!("{name}={path}");
            }
        }
        Ok(replaced)
    }

    fn unsets(&self, name: &str) -> bool {
        self.unsets.iter().any(|unset| unset == name)
    }

    /// Every flag that sets a key, as `--set` would.
    fn assignments(&self, added_before: Option<&str>) -> Vec<String> {
        let added_before = added_before.filter(|_| !self.unsets("params.added"));
        let mut added: Vec<String> =
            added_before.and_then(|list| serde_json::from_str(list).ok()).unwrap_or_default();
        added.retain(|id| !self.add.contains(id));
        added.extend(self.add.clone());
        let flags = [
            ("models", (!self.models.is_empty()).then(|| json!(self.models).to_string())),
            ("limit", self.limit.map(|limit| limit.to_string())),
            ("target", self.target.map(|target| target.to_string())),
            ("since", self.since.map(|day| day.to_string())),
            ("added", (!self.add.is_empty()).then(|| json!(added).to_string())),
        ];
        let given =
            flags.into_iter().filter_map(|(name, value)| Some(format!("params.{name}={}", value?)));
        given.chain(self.sets.clone()).collect()
    }

    /// Results are remembered under the image that they came from, so a run keeps to the store's.
    fn workers(&self, settings: &mut Remembered) -> Result<Workers> {
        for name in [ENGINE, BASE_IMAGE, INSTALL_HOSTS].into_iter().filter(|name| self.unsets(name))
        {
            settings.set_flag(name, None);
        }
        let mut workers = self.workers.with_hosts_of(settings);
        let engine = settings.flag(ENGINE).and_then(|name| Engine::from_str(name, true).ok());
        let image = settings.flag(BASE_IMAGE).filter(|_| engine.is_some()).map(str::to_owned);
        workers.engine = workers.engine.or(engine);
        workers.base_image = workers.base_image.or(image);
        let containers = workers.containers()?;
        let hosts =
            workers.install_hosts.iter().map(|host| crate::engine::text::without_credentials(host));
        settings.set_flag(ENGINE, containers.as_ref().map(|chosen| chosen.engine.to_string()));
        settings.set_flag(BASE_IMAGE, containers.map(|chosen| chosen.base_image));
        settings.set_flag(INSTALL_HOSTS, hosts.reduce(|a, b| format!("{a},{b}")));
        Ok(workers)
    }
}
