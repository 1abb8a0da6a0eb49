//! Slurm's commands, and a site's settings for them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::sync::{Mutex, Once};

use anyhow::Result;
use serde::Deserialize;
use tracing::warn;

use crate::engine::error::problem;
use crate::engine::project::Project;

const DEFAULTS: &str = "pipelines/slurm.toml";

/// The name of the jobs that Ctrl-C cancels.
static CURRENT: Mutex<Option<String>> = Mutex::new(None);

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Slurm {
    operators: Vec<String>,
    partitions: BTreeMap<String, String>,
    pub pack_by: String,
    partition: String,
    account: String,
    time: String,
    memory: String,
    cpus: u16,
    sbatch_args: Vec<String>,
    pub rows_per_task: usize,
    max_array_size: usize,
    pub max_running: usize,
    pub max_submissions: usize,
    pub poll_seconds: f64,
}

impl Slurm {
    /// How many rows it takes to keep every task busy.
    pub fn width(&self) -> usize {
        self.max_running.saturating_mul(self.rows_per_task)
    }

    /// The settings with which the rows of `operator` go out, if they do.
    pub fn for_operator(&self, operator: &String) -> Option<Self> {
        let usual = self.operators.contains(operator).then_some(&self.partition);
        let partition = self.partitions.get(operator).or(usual)?.clone();
        Some(Self { partition, ..self.clone() })
    }

    /// The project's settings, with those of `file` over them.
    pub fn load(project: &Project, file: Option<&Path>) -> Result<Self> {
        let built_in =
            crate::engine::project::built_in_files().into_iter().find(|(name, _)| name == DEFAULTS);
        let mut layers = Vec::from_iter(built_in.map(|(name, text)| (name, text.to_owned())));
        layers.push((DEFAULTS.to_owned(), project.read(DEFAULTS)?));
        if let Some(file) = file {
            layers.push((file.display().to_string(), crate::engine::text::read(file)?));
        }
        let (mut merged, mut settings) = (toml::Table::new(), None);
        for (name, text) in layers {
            let bad = |error: toml::de::Error| {
                problem(
                    format!("{name}: {}", error.to_string().trim()),
                    format!("`foresight init` writes {DEFAULTS}, which has every key"),
                )
            };
            merged.extend(toml::from_str::<toml::Table>(&text).map_err(bad)?);
            let slurm: Self = merged.clone().try_into().map_err(bad)?;
            let counts = [
                slurm.rows_per_task,
                slurm.max_array_size,
                slurm.max_running,
                slurm.max_submissions,
            ];
            if counts.contains(&0) || !(0.01..=3600.0).contains(&slurm.poll_seconds) {
                return Err(problem(
                    format!("{name}: a count or `poll_seconds` is out of range"),
                    "give positive values",
                ));
            }
            settings = Some(slurm);
        }
        settings.ok_or_else(|| anyhow::anyhow!("{DEFAULTS} is not built in"))
    }

    /// The most tasks that one array may have here.
    pub fn array_size(&self) -> Result<usize> {
        let config = call(Command::new("scontrol").args(["show", "config"]))?;
        let line = config.lines().find_map(|line| line.strip_prefix("MaxArraySize"));
        let limit = line.and_then(|line| line.trim_start_matches([' ', '=']).trim().parse().ok());
        Ok(self.max_array_size.min(limit.unwrap_or(usize::MAX)).max(1))
    }

    /// Submits `tasks` tasks, each of which runs `foresight worker` on the batch in `dir`.
    pub fn submit(&self, name: &str, dir: &Path, tasks: usize, at_once: usize) -> Result<()> {
        let program = std::env::current_exe()?;
        let words =
            [&program, Path::new("worker"), dir].map(|word| word.to_string_lossy().into_owned());
        let script = format!(
            "exec {} \"$SLURM_ARRAY_TASK_ID\"",
            shlex::try_join(words.iter().map(String::as_str))?
        );
        let logs = dir.to_string_lossy().replace('%', "%%");
        let mut sbatch = Command::new("sbatch");
        sbatch.args([
            "--parsable",
            "--requeue",
            "--export=ALL",
            "--open-mode=append",
            "--job-name",
            name,
        ]);
        sbatch.arg(format!("--array=0-{}%{}", tasks - 1, at_once.min(self.max_running)));
        sbatch.arg(format!("--output={logs}/%a.log")).arg(format!("--cpus-per-task={}", self.cpus));
        let named = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time", &self.time),
            ("mem", &self.memory),
        ];
        sbatch.args(
            named
                .iter()
                .filter(|(_, value)| !value.is_empty())
                .map(|(flag, value)| format!("--{flag}={value}")),
        );
        call(sbatch.args(&self.sbatch_args).args(["--wrap", &script])).map(drop)
    }
}

/// The tasks of the array `name` that are waiting or running. Jobs are found by name, which is
/// known before they are submitted, so a driver that dies while submitting loses none.
pub fn live_tasks(name: &str) -> Result<BTreeSet<usize>> {
    let listing = call(Command::new("squeue").args([
        "--noheader",
        "--array",
        "--format=%K",
        "--name",
        name,
    ]))?;
    Ok(listing.split_whitespace().filter_map(|task| task.parse().ok()).collect())
}

pub fn cancel(name: &str) -> Result<()> {
    call(Command::new("scancel").args(["--name", name])).map(drop)
}

/// From now on Ctrl-C cancels the jobs called `name`, if any, before it ends the process.
pub fn cancel_on_interrupt(name: Option<&str>) {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        let handler = || {
            let current = CURRENT.lock().ok();
            if let Some(Err(error)) = current.as_ref().and_then(|name| name.as_deref()).map(cancel)
            {
                warn!("{error:#}");
            }
            std::process::exit(130);
        };
        if let Err(error) = ctrlc::set_handler(handler) {
            warn!("Ctrl-C will not cancel Slurm jobs: {error}");
        }
    });
    if let Ok(mut current) = CURRENT.lock() {
        *current = name.map(str::to_owned);
    }
}

fn call(command: &mut Command) -> Result<String> {
    let program = command.get_program().to_string_lossy().into_owned();
    let output = command.output().map_err(|error| {
        problem(
            format!("cannot run {program}: {error}"),
            "run on a machine with Slurm's client, or without --slurm",
        )
    })?;
    if !output.status.success() {
        return Err(problem(
            format!("{program} failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
            format!(
                "check the settings in {DEFAULTS}; the next run picks up jobs that are still there"
            ),
        ));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
