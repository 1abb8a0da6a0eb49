//! Slurm's commands, and a site's settings for them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, Once};

use anyhow::{Context, Result};
use serde::Deserialize;
use tracing::warn;

use crate::engine::error::problem;
use crate::engine::project::Project;
use crate::engine::store::files;

const DEFAULTS: &str = "pipelines/slurm.toml";

/// The array that Ctrl-C cancels.
static CURRENT: Mutex<Option<Array>> = Mutex::new(None);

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

    /// Submits `tasks` tasks, each of which runs `foresight worker` on the array's batch.
    pub fn submit(&self, array: &Array, tasks: usize, at_once: usize) -> Result<()> {
        let (program, dir) = (std::env::current_exe()?, array.dir.as_path());
        let words =
            [&program, Path::new("worker"), dir].map(|word| word.to_string_lossy().into_owned());
        let script = format!(
            "exec {} \"$SLURM_ARRAY_TASK_ID\"",
            shlex::try_join(words.iter().map(String::as_str))?
        );
        let logs = dir.to_string_lossy().replace('%', "%%");
        let mut sbatch = Command::new("sbatch");
        sbatch.args(["--parsable", "--requeue", "--export=ALL", "--open-mode=append"]);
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
        sbatch.args(&self.sbatch_args).args(["--job-name", &array.name(), "--wrap", &script]);
        // sbatch writes the id there itself, so a driver that dies meanwhile does not lose it.
        let receipt = array.receipt();
        sbatch.stdout(File::create(&receipt).with_context(|| files::cannot_write(&receipt))?);
        call(&mut sbatch).map(drop)
    }
}

/// The job array of the batch in `dir`, whether or not it has been submitted.
#[derive(Clone)]
pub struct Array {
    pub dir: PathBuf,
}

impl Array {
    fn name(&self) -> String {
        format!("foresight-{}", self.dir.file_name().unwrap_or_default().display())
    }

    fn receipt(&self) -> PathBuf {
        self.dir.join("job")
    }

    /// Its id, and its cluster if sbatch named one. A site's wrapper may print more around them.
    fn submitted(&self) -> Option<(u64, Option<String>)> {
        fs::read_to_string(self.receipt()).ok()?.lines().rev().find_map(|line| {
            let mut parts = line.trim().split(';');
            Some((parts.next()?.parse().ok()?, parts.next().map(str::to_owned)))
        })
    }

    /// The name is known before the id, and tells the array from a later one that got the same id.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        // The user's own defaults, such as SQUEUE_PARTITION, would hide jobs.
        let prefix = format!("{}_", program.to_uppercase());
        for (name, _) in std::env::vars_os() {
            if name.to_string_lossy().starts_with(&prefix) {
                command.env_remove(name);
            }
        }
        let cluster = self.submitted().and_then(|(_, cluster)| cluster);
        command
            .args(["--name", &self.name()])
            .args(cluster.map(|name| format!("--clusters={name}")));
        command
    }

    /// Whether any of its tasks is waiting or running.
    pub fn is_live(&self) -> Result<bool> {
        let mut squeue = self.command("squeue");
        squeue.args(["--all", "--noheader", "--array", "--format=%K"]);
        squeue.args(self.submitted().map(|(id, _)| format!("--jobs={id}")));
        match call(&mut squeue) {
            Ok(listing) => Ok(listing.lines().any(|task| task.trim().parse::<usize>().is_ok())),
            // Slurm forgets a job some minutes after it ends.
            Err(error) if error.to_string().contains("Invalid job id") => Ok(false),
            Err(error) => Err(error),
        }
    }

    pub fn cancel(&self) -> Result<()> {
        call(&mut self.command("scancel")).map(drop)
    }
}

/// From now on Ctrl-C cancels `array`, if any, before it ends the process.
pub fn cancel_on_interrupt(array: Option<&Array>) {
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        let handler = || {
            let current = CURRENT.lock().ok();
            if let Some(Err(error)) = current.as_deref().and_then(Option::as_ref).map(Array::cancel)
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
        *current = array.cloned();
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
