//! `foresight eval`

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;
use tracing::{info, warn};

use super::terminal::print;
use super::{Frozen, Global, Workers};
use crate::engine::error::{problem, usage};
use crate::engine::project::Project;
use crate::engine::sql::output::Format;
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Snapshot, Transaction};
use crate::engine::table::{Row, text_of};
use crate::grade::agent::Agent;
use crate::grade::checkout::Edited;
use crate::grade::split::{self, Split};
use crate::grade::{
    Grader, Mode, Notes, Run, Source, Start, ledger, predictions, scores, swebench,
};
use crate::release::import::Checker;
use crate::release::{Release, clones};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("patches").required(true).args(["predictions", "agent"]))]
pub struct Args {
    /// The name under which the results are kept; earlier results of that name are replaced, or with --only or a folder those of its instances
    #[arg(long, value_name = "NAME", value_parser = run_name)]
    run: String,
    /// A SWE-bench predictions file, a folder from `foresight checkout`, `gold` or `empty`; each further one is another attempt
    #[arg(long, value_name = "FILE|DIR|gold|empty")]
    predictions: Vec<String>,
    /// Pass over predictions for ids that the store does not have
    #[arg(long, conflicts_with = "agent")]
    skip_unknown: bool,
    /// A shell command that solves the task in $FORESIGHT_STATEMENT by editing its working directory
    #[arg(long, value_name = "COMMAND", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    agent: Option<String>,
    #[command(flatten)]
    asked: Asked,
    /// The model's name in `results` [default: the file's, or the run's name]
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    #[command(flatten)]
    split: Split,
    #[arg(long, value_enum, default_value_t)]
    format: Format,
    #[command(flatten)]
    grading: Grading,
    #[command(flatten)]
    agent_options: AgentOptions,
}

/// Flags of every command that sets a task.
#[derive(clap::Args, Clone, Copy)]
pub struct Asked {
    /// What the solver is asked [default: anticipate]
    #[arg(long, value_enum)]
    mode: Option<Mode>,
    /// Where direct mode starts [default: pr2-base]
    #[arg(long, value_enum)]
    start: Option<Start>,
}

impl Asked {
    pub(super) fn settled(self) -> Result<(Mode, Start)> {
        match (self.mode.unwrap_or(Mode::Anticipate), self.start) {
            (Mode::Direct, start) => Ok((Mode::Direct, start.unwrap_or(Start::Pr2Base))),
            (mode, None) => Ok((mode, Start::Pr1Base)),
            (_, Some(_)) => Err(usage("--start belongs to direct mode", "add --mode direct")),
        }
    }
}

/// Flags of every command that grades.
#[derive(clap::Args, Clone)]
pub struct Grading {
    #[command(flatten)]
    frozen: Frozen,
    /// Override a key of a stage of pipelines/eval.toml
    #[arg(long = "set", value_name = "STAGE.KEY=VALUE")]
    sets: Vec<String>,
    /// Where a mined repository is, if its clone has moved
    #[arg(long = "repo", value_name = "OWNER/NAME=SOURCE")]
    repos: Vec<String>,
    #[command(flatten)]
    workers: Workers,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Agent options")]
#[group(multiple = true, conflicts_with = "predictions")]
struct AgentOptions {
    /// A URL or HOST[:PORT] that the agent may reach; it has no other network
    #[arg(long = "endpoint", value_name = "URL")]
    endpoints: Vec<String>,
    /// An environment variable to pass in, and to remove from all that is kept
    #[arg(long = "secret", value_name = "NAME")]
    secrets: Vec<String>,
    /// A file or folder that the agent may read, at the same path
    #[arg(long = "mount", value_name = "PATH")]
    mounts: Vec<PathBuf>,
    /// The time limit of each turn
    #[arg(long, value_name = "SECONDS", default_value_t = 1800, value_parser = clap::value_parser!(u32).range(1..))]
    timeout: u32,
    /// How often the agent tries each instance
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u16).range(1..=999))]
    attempts: u16,
    /// `plain`, `edge-cases`, or a file with {{ statement }} in it; `told` is short for --mode told
    #[arg(long, value_name = "NAME|FILE", default_value = "plain")]
    prompt: String,
    /// Run the agent a second time, to review its own change
    #[arg(long)]
    self_review: bool,
    /// How many agents run at once; they mostly wait for their model [default: --jobs]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    agent_jobs: Option<u16>,
}

/// The name becomes a folder's.
fn run_name(name: &str) -> Result<String, &'static str> {
    let is_plain = name.chars().all(|c| c.is_alphanumeric() || " ._-+@:=,".contains(c));
    match is_plain && name.starts_with(char::is_alphanumeric) && name.len() <= 100 {
        true => Ok(name.to_owned()),
        false => Err("use up to 100 letters, digits and ._-+@:=, starting with a letter or digit"),
    }
}

impl Grading {
    /// The same flags, with this release unless they name one.
    pub(super) fn or_release(&self, release: Option<String>) -> Self {
        Self { frozen: Frozen { release: self.frozen.release.clone().or(release) }, ..self.clone() }
    }

    /// The tables whose `instances` are graded.
    pub(super) fn graded(&self, global: &Global) -> Result<Snapshot> {
        let store = global.store()?;
        if let Some(release) = self.frozen.open(&store)? {
            return Ok(release.snapshot);
        }
        let latest = store.latest()?;
        split::require_instances(&latest).map(|()| latest)
    }

    /// Starts to write to the store.
    pub(super) fn begin(&self, global: &Global) -> Result<Transaction> {
        self.graded(global)?;
        global.store()?.begin()
    }

    /// Lets `work` see the instances of `split` as grading would. The store is not held meanwhile,
    /// so a run may be writing to it, unless imported instances have to be checked.
    pub(super) fn read<T>(
        &self,
        global: &Global,
        split: &Split,
        work: impl FnOnce(&Snapshot, &Grader, Vec<String>) -> Result<T>,
    ) -> Result<T> {
        let (store, needs_check) = (global.store()?, split.has_imported(&self.graded(global)?)?);
        let mut transaction = if needs_check { store.begin()? } else { store.dry_run()? };
        let done =
            self.grade(global, &mut transaction, (split, None), |transaction, grader, ids| {
                work(transaction.snapshot(), grader, ids)
            })?;
        if needs_check {
            transaction.commit("check")?;
        }
        Ok(done)
    }

    /// Lets `work` grade the release's instances, or else the store's. It gets those of `split`.
    pub(super) fn grade<T>(
        &self,
        global: &Global,
        transaction: &mut Transaction,
        (split, agent): (&Split, Option<Agent>),
        work: impl FnOnce(&mut Transaction, &Grader, Vec<String>) -> Result<T>,
    ) -> Result<T> {
        let workers = global.with_install_hosts(&self.workers)?;
        let (options, registry) = (global.run_options(&workers)?, super::registry());
        let release = self.frozen.open(&global.store()?)?;
        let project = release.as_ref().map_or_else(|| global.project(), Release::project)?;
        let graded = release.as_ref().map_or(transaction.snapshot(), |release| &release.snapshot);
        let repos = split.mined_repositories(graded)?;
        let is_needed = |repo: &str| repos.contains(repo);
        clones::find(transaction.snapshot(), &self.repos, is_needed, &options.context.cache_dir)?
            .apply(transaction)?;
        let ready = |transaction: &mut Transaction| {
            let mut grader = Grader::new(
                project,
                &registry,
                options,
                agent,
                &self.sets,
                transaction.snapshot(),
            )?;
            grader.release.clone_from(&self.frozen.release);
            let instances = split.instances(transaction.snapshot())?;
            let checker = Checker {
                project: grader.project(),
                registry: &registry,
                options: &grader.options,
            };
            match grader.release {
                Some(_) => checker.check_released(transaction, &instances)?,
                None => checker.check(transaction, &instances)?,
            }
            work(transaction, &grader, instances)
        };
        match release {
            Some(release) => release.grading(transaction, ready),
            None => ready(transaction),
        }
    }
}

impl Args {
    fn is_prompt_told(&self) -> bool {
        self.agent_options.prompt == "told"
    }

    fn mode_and_start(&self) -> Result<(Mode, Start)> {
        match self.asked.mode {
            _ if !self.is_prompt_told() => self.asked.settled(),
            None | Some(Mode::Told) => Asked { mode: Some(Mode::Told), ..self.asked }.settled(),
            Some(_) => Err(usage("--prompt told means --mode told", "leave out one of the two")),
        }
    }

    /// The checkouts, if that is what `--predictions` names.
    fn edited(&self) -> Result<Option<Edited>> {
        let is_dir = |path: &&Path| path.is_dir() && *path != "gold" && *path != "empty";
        let (dirs, files): (Vec<_>, Vec<_>) =
            self.predictions.iter().map(Path::new).partition(is_dir);
        match (dirs.first(), files.first()) {
            (None, _) => Ok(None),
            (Some(_), None) => Edited::open(&dirs, self.asked.mode, self.asked.start).map(Some),
            (Some(dir), Some(file)) => Err(usage(
                format!(
                    "--predictions: {} is a folder, and {} is not",
                    dir.display(),
                    file.display()
                ),
                "give the attempts of one run all as folders or all as files",
            )),
        }
    }

    fn agent(&self) -> Option<Agent> {
        let options = &self.agent_options;
        self.agent.clone().map(|command| Agent {
            command,
            prompt: if self.is_prompt_told() { "plain" } else { &options.prompt }.to_owned(),
            self_review: options.self_review,
            timeout: options.timeout,
            endpoints: options.endpoints.clone(),
            secrets: options.secrets.clone(),
            mounts: options.mounts.clone(),
            jobs: options.agent_jobs,
            retries_overruns: !self.split.only.is_empty(),
        })
    }

    /// With `only` some instances, the run's other results stay, so its settings must too.
    fn settings_to_record(
        &self,
        snapshot: &Snapshot,
        settings: Value,
        only: &[String],
    ) -> Result<Value> {
        let (name, Some(earlier)) = (&self.run, ledger::find(snapshot, &self.run)?) else {
            return Ok(settings);
        };
        let results: Vec<Row> = match only.is_empty() {
            true => Vec::new(),
            false => snapshot.rows("results")?,
        };
        let is_other = |row: &Row| !only.iter().any(|id| id == text_of(row, "instance_id"));
        if results.iter().any(|row| text_of(row, "run") == name && is_other(row)) {
            return ledger::joined(&earlier, &settings).map_err(|changed| {
                usage(
                    format!(
                        "run `{name}` has other results, made with other settings ({})",
                        changed.join(", ")
                    ),
                    "repeat its flags, which the table `runs` has, or choose another --run",
                )
            });
        }
        let changed = ledger::changed_settings(&earlier, &settings).join(", ");
        if !changed.is_empty() {
            warn!(
                "run `{name}` had other settings ({changed}); all its results are replaced. \
                 Snapshot {0} keeps them: `foresight store restore {0}` goes back to it",
                snapshot.number
            );
        }
        Ok(settings)
    }

    /// The patches, and the model that they name.
    fn source(
        &self,
        snapshot: &Snapshot,
        instances: &[String],
    ) -> Result<(Source, Option<String>)> {
        match &self.predictions[..] {
            [] => {
                return Ok((Source::Agent { attempts: self.agent_options.attempts.into() }, None));
            }
            [word] if word == "gold" => return Ok((Source::Gold, Some(word.clone()))),
            [word] if word == "empty" => return Ok((Source::Empty, Some(word.clone()))),
            _ => {}
        }
        let (known, covered) = (split::known(snapshot)?, BTreeSet::from_iter(instances));
        let (mut files, mut models) = (Vec::new(), Vec::new());
        for path in &self.predictions {
            let read = predictions::read(Path::new(path), &known, self.skip_unknown)?;
            let outside = read.patches.keys().filter(|id| !covered.contains(id)).count();
            if outside > 0 {
                warn!(
                    "{path}: {outside} prediction(s) lie outside the split, and are not graded; see --split"
                );
            }
            files.push(read.patches);
            models.extend(read.models);
        }
        if self.model.is_none() && models.iter().any(|model| *model != models[0]) {
            warn!("the predictions name several models; --model says which the run is filed under");
        }
        Ok((Source::Files(files), models.into_iter().next()))
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let edited = args.edited()?;
    let (mode, start) = match &edited {
        Some(edited) => (edited.mode, edited.start),
        None => args.mode_and_start()?,
    };
    let grading = args.grading.or_release(edited.as_ref().and_then(|all| all.release.clone()));
    let (store, mut transaction) = (global.store()?, grading.begin(global)?);
    let mut split = args.split.clone();
    if let Some(edited) = &edited {
        let graded = grading.graded(global)?;
        split = split.among(edited.instances(&graded)?, &graded)?;
    }
    let run = grading.grade(
        global,
        &mut transaction,
        (&split.clone(), args.agent()),
        |transaction, grader, mut instances| {
            let mut notes = Notes::new();
            let (source, named_model) = match &edited {
                Some(edited) => {
                    let (accepted, patches, lacking) =
                        edited.patches(grader, transaction.snapshot(), instances)?;
                    (split.only, instances, notes) = (accepted.clone(), accepted, lacking);
                    (Source::Files(patches), None)
                }
                None => args.source(transaction.snapshot(), &instances)?,
            };
            let model = args.model.clone().or(named_model).unwrap_or_else(|| args.run.clone());
            let run = Run { name: args.run.clone(), model, mode, start, source, instances, notes };

            let settings = ledger::settings(&run, grader, &split.condition());
            let settings =
                args.settings_to_record(transaction.snapshot(), settings, &split.only)?;
            grader.grade(transaction, std::slice::from_ref(&run), None)?;
            ledger::record(transaction, &[settings], &split.only).map(|()| run)
        },
    )?;
    crate::release::recorded::refresh_trials(&global.project()?, &mut transaction)?;
    let snapshot = transaction.commit("eval")?;
    let reports = swebench::write(&snapshot, &run, store.dir())?;
    drop(transaction);

    print(
        &scores::table(
            &Project::current(),
            &snapshot,
            &[run.name],
            &Default::default(),
            args.format,
        )?,
        args.format,
    )?;
    scores::warn_of_latest_run(&Project::current(), &snapshot)?;
    let scored =
        Query::new("eval", "SELECT 1 FROM eval_results WHERE coalesce(x, y) IS NOT NULL LIMIT 1");
    if Session::over(&snapshot)?.query(&scored)?.is_empty() {
        let hint = "mend the fault above, and run again with --retry-failed";
        return Err(problem("no instance has a score", hint));
    }
    info!("SWE-bench reports are in {}", reports.display());
    Ok(())
}
