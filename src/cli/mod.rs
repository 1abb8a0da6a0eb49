//! The command line: a file for each command, which only parses and prints.

mod audit;
mod bridge;
mod checkout;
mod diff;
mod doctor;
mod eval;
mod export;
mod graph;
mod images;
mod import;
mod init;
mod plan;
mod publish;
mod release;
mod report;
mod run;
mod run_state;
mod scores;
mod selfcheck;
mod settings;
mod shell;
mod show;
mod sql;
mod sql_prompt;
mod store;
mod task;
mod terminal;
mod test;

use std::cell::OnceCell;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tracing::warn;

use crate::engine::error::{Problem, usage};
use crate::engine::pipeline::RunOptions;
use crate::engine::pipeline::cluster::{self, Slurm};
use crate::engine::pipeline::operator::Context;
use crate::engine::pipeline::operator::Registry;
use crate::engine::pipeline::origin::Origin;
use crate::engine::pipeline::settings::Remembered;
use crate::engine::project::Project;
use crate::engine::store::Store;
use crate::engine::text::printable;
use crate::languages::environment::index::HOST_FLAG;
use crate::release::{Release, clones};
use crate::sandbox::Isolation;
use crate::sandbox::cache::InUse;
use crate::sandbox::{Containers, Endpoint, Engine, check_image_name, default_base_image};

/// Builds and runs the anticipation-gap benchmark: does a coding agent foresee the edge case that
/// a human missed?
#[derive(Parser)]
#[command(name = "foresight", version)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The directory or s3:// URL that holds the tables and all remembered results
    #[arg(
        long,
        global = true,
        value_name = "DIR|URL",
        default_value = "data/store",
        env = "FORESIGHT_STORE"
    )]
    store: PathBuf,
    /// Where clones, environments and indexes are kept [default: the user's cache directory]
    #[arg(long, global = true, value_name = "DIR", env = "FORESIGHT_CACHE")]
    cache: Option<PathBuf>,
    /// The most that environments and indexes may take in the cache
    #[arg(
        long,
        global = true,
        value_name = "GB",
        default_value_t = 50,
        env = "FORESIGHT_CACHE_LIMIT"
    )]
    cache_limit: u32,
    /// Say why each stage runs; twice, also each query
    #[arg(long, short, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
    /// Print only results, warnings and errors
    #[arg(long, short, global = true, conflicts_with = "verbose")]
    quiet: bool,
    #[arg(skip)]
    cache_claim: OnceCell<InUse>,
    #[arg(skip)]
    opened: OnceCell<Store>,
}

/// The flag of every command that can read a release.
#[derive(clap::Args, Clone)]
pub struct Frozen {
    /// Read this release, and not the store's present instances
    #[arg(long, value_name = "NAME")]
    release: Option<String>,
}

impl Frozen {
    fn open(&self, store: &Store) -> Result<Option<Release>> {
        self.release.as_ref().map(|name| Release::open(store, name)).transpose()
    }
}

/// Flags of every command that runs repository code.
#[derive(clap::Args, Clone, Default)]
pub struct Workers {
    /// How many jobs run at once [default: the number of cores]
    #[arg(long, short, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    jobs: Option<u16>,
    /// Where no sandbox works, run installs and tests of real repositories unconfined
    #[arg(long)]
    no_sandbox: bool,
    /// Run installs and tests in containers, not in bubblewrap
    #[arg(long, value_enum, env = "FORESIGHT_ENGINE")]
    engine: Option<Engine>,
    /// Their image, unless an instance has its own; for Apptainer also a directory or a SIF file
    /// [default: buildpack-deps, of this machine's Debian or Ubuntu]
    #[arg(long, value_name = "IMAGE", env = "FORESIGHT_BASE_IMAGE")]
    base_image: Option<String>,
    /// A URL or HOST[:PORT] that installs may reach, besides the package indexes
    #[arg(
        long = "install-host",
        value_name = "URL",
        env = "FORESIGHT_INSTALL_HOSTS",
        value_delimiter = ','
    )]
    install_hosts: Vec<String>,
    /// Try again the rows that failed or ran out of time in earlier runs
    #[arg(long)]
    retry_failed: bool,
    /// Run tests and agents as Slurm job arrays, with the settings of pipelines/slurm.toml or FILE
    #[arg(long, value_name = "FILE", num_args = 0..=1, require_equals = true)]
    slurm: Option<Option<PathBuf>>,
}

impl Workers {
    fn isolation(&self) -> Result<Isolation> {
        let (allow_unsandboxed, containers) = (self.no_sandbox, self.containers()?);
        let install_hosts = self.install_hosts.clone();
        install_hosts.iter().try_for_each(|host| Endpoint::parse(HOST_FLAG, host).map(drop))?;
        Ok(Isolation { allow_unsandboxed, containers, install_hosts, is_in_image: false })
    }

    fn containers(&self) -> Result<Option<Containers>> {
        let Some(engine) = self.engine else {
            let is_given =
                self.base_image.is_some() && std::env::var_os("FORESIGHT_BASE_IMAGE").is_none();
            let unused = || usage("--base-image belongs to a container engine", "add --engine");
            return if is_given { Err(unused()) } else { Ok(None) };
        };
        engine.command()?;
        let name = self.base_image.clone().unwrap_or_else(default_base_image);
        let is_path =
            engine == Engine::Apptainer && (name.starts_with(['/', '.']) || name.ends_with(".sif"));
        let base_image = if is_path {
            let missing = |error| {
                usage(format!("--base-image {name}: {error}"), "name a directory or a SIF file")
            };
            std::fs::canonicalize(&name).map_err(missing)?.display().to_string()
        } else {
            check_image_name(&name).map(|()| name)?
        };
        Ok(Some(Containers { engine, base_image }))
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run the pipeline, and print the funnel
    Run(settings::Args),
    /// Say what `run` would do and why, without doing it
    Plan(settings::Args),
    /// Draw the stages, or those before and after one table
    Graph(graph::Args),
    /// Run each gate on the given rows beside its query, and compare with the expected ones
    Test(test::Args),
    /// Query the store's tables
    Sql(sql::Args),
    /// Explain one chain: its evidence, verdicts, test outcomes and logs, and why it was dropped; or what a run did on it
    Show(show::Args),
    /// Say what came, went or changed between two releases or snapshots, and why
    Diff(diff::Args),
    /// Inspect and look after the store
    #[command(subcommand)]
    Store(store::Command),
    /// Write a task's statement and workspace, or those of a split, for any solver to edit
    Checkout(checkout::Args),
    /// Grade an agent, a file of its patches or edited checkouts, and print the scores
    Eval(Box<eval::Args>),
    /// Open a shell in a task's sandbox, with a run's patch and the graded tests if asked
    Shell(shell::Args),
    /// Print the scores of earlier runs
    Scores(scores::Args),
    /// Compare two runs, instance by instance
    Compare(scores::CompareArgs),
    /// Have a model say of each failed result whether the agent or the task is at fault
    Audit(audit::Args),
    /// Prove a split by grading its known answers
    Selfcheck(selfcheck::Args),
    #[command(hide = true)]
    Bridge(bridge::Args),
    /// Audit the sample and freeze it under a name; with no name, list the releases
    Release(release::Args),
    /// Write one HTML page with the funnel, the scores and every chain
    Report(report::Args),
    /// Write the instances as a Hugging Face dataset, or as Harbor tasks
    Export(export::Args),
    /// Write the Dockerfiles of the instances' images, build and check them, and push them
    Images(images::Args),
    /// Makes one state in an image's /testbed, and runs its tests
    #[command(
        hide = true,
        override_usage = "run_state.sh [OPTIONS] <CHECKOUT_SHA|-> <OVERLAY_SHA|-> <JUNIT_OUT> <TEST_FILES>..."
    )]
    RunState(run_state::Args),
    /// Installs and grades inside an exported task
    #[command(hide = true, subcommand)]
    Task(task::Command),
    /// Read a dataset's instances into the store, to query and grade
    Import(import::Args),
    /// Export to the Hugging Face Hub, in one commit
    Publish(publish::Args),
    /// Write out the built-in pipeline, queries and rubrics to edit
    Init(init::Args),
    /// Run one task of a job array; `--slurm` starts these
    #[command(hide = true)]
    Worker { batch: PathBuf, task: usize },
    /// Test the tools, the sandbox, the tokens and the models, and say how to get the rest
    Doctor(doctor::Args),
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

impl Global {
    fn store(&self) -> Result<Store> {
        if let Some(store) = self.opened.get() {
            return Ok(store.clone());
        }
        let store = Store::open_at(&self.store, &self.cache_dir()?)?;
        // A store that cannot be written can still be read, and a command that writes says why not.
        if let Err(error) = crate::release::upgrade(&store) {
            warn!("the store's exports and imports are not releases yet: {error:#}");
        }
        Ok(self.opened.get_or_init(|| store).clone())
    }

    /// The store, once the clones that have gone are got again where they can be.
    fn store_with_clones(&self) -> Result<Store> {
        let store = self.store()?;
        match clones::find(&store.latest()?, &[], |_| true, &self.cache_dir()?) {
            Ok(moves) if moves.is_empty() => {}
            Ok(moves) => {
                let mut transaction = store.begin()?;
                moves.apply(&mut transaction)?;
                transaction.commit("clones")?;
            }
            Err(error) => warn!("{error:#}; `foresight run --repo` names another"),
        }
        Ok(store)
    }

    /// The pipeline at `path`, or else the store's.
    fn origin(&self, path: Option<&Path>) -> Result<Origin> {
        Origin::of(path, &self.store()?.latest()?)
    }

    /// The pipelines and queries that the store is built with.
    fn project(&self) -> Result<Project> {
        Ok(self.origin(None)?.project)
    }

    fn cache_dir(&self) -> Result<PathBuf> {
        Ok(std::path::absolute(
            self.cache.clone().unwrap_or_else(crate::sandbox::cache::default_dir),
        )?)
    }

    /// `workers`, with the hosts that the store's installs were given unless they name others.
    fn with_install_hosts(&self, workers: &Workers) -> Result<Workers> {
        Ok(workers.with_hosts_of(&Remembered::of(&self.store()?.latest()?)?))
    }

    fn run_options(&self, workers: &Workers) -> Result<RunOptions> {
        let slurm =
            workers.slurm.as_ref().map(|file| Slurm::load(&Project::current(), file.as_deref()));
        Ok(RunOptions {
            context: self.context(workers)?,
            until: None,
            retry_failed: workers.retry_failed,
            slurm: slurm.transpose()?,
        })
    }

    fn context(&self, workers: &Workers) -> Result<Context> {
        if self.cache_claim.get().is_none() {
            let claim = InUse::claim(&self.cache_dir()?)?;
            self.cache_claim.get_or_init(|| claim);
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        Ok(Context {
            store_dir: self.store()?.dir().to_owned(),
            cache_dir: self.cache_dir()?,
            jobs: workers.jobs.map_or_else(cores, usize::from),
            isolation: workers.isolation()?.into(),
        })
    }
}

/// Every source and operator that a pipeline can name.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    for register in [crate::funnel::register, crate::grade::register, crate::release::register] {
        register(&mut registry);
    }
    registry
}

fn dispatch(Cli { global, command }: Cli) -> Result<()> {
    let result = match command {
        Command::Run(args) => run::execute(&global, &args),
        Command::Plan(args) => plan::execute(&global, &args),
        Command::Graph(args) => graph::execute(&global, &args),
        Command::Test(args) => test::execute(&global, &args),
        Command::Release(args) => release::execute(&global, &args),
        Command::Task(command) => task::execute(&global, &command),
        Command::Sql(args) => sql::execute(&global, &args),
        Command::Show(args) => show::execute(&global, &args),
        Command::Diff(args) => diff::execute(&global, &args),
        Command::Store(command) => store::execute(&global, &command),
        Command::Checkout(args) => checkout::execute(&global, &args),
        Command::Eval(args) => eval::execute(&global, &args),
        Command::Shell(args) => shell::execute(&global, &args),
        Command::Scores(args) => scores::execute(&global, &args),
        Command::Compare(args) => scores::compare(&global, &args),
        Command::Audit(args) => audit::execute(&global, &args),
        Command::Selfcheck(args) => selfcheck::execute(&global, &args),
        Command::Bridge(args) => bridge::execute(&args),
        Command::Report(args) => report::execute(&global, &args),
        Command::Export(args) => export::execute(&global, &args),
        Command::Images(args) => images::execute(&global, &args),
        Command::RunState(args) => run_state::execute(&args),
        Command::Import(args) => import::execute(&global, &args),
        Command::Publish(args) => publish::execute(&global, &args),
        Command::Init(args) => init::execute(&args),
        Command::Worker { batch, task } => cluster::work(&batch, task, &registry()),
        Command::Doctor(args) => doctor::execute(&global, &args),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut shown_commands(), "foresight", &mut script);
            Ok(std::io::Write::write_all(&mut std::io::stdout(), &script)?)
        }
    };
    crate::sandbox::close_gateways();
    let limit = u64::from(global.cache_limit) * 1_000_000_000;
    if let Some(Err(error)) = global.cache_claim.into_inner().map(|claim| claim.release(limit)) {
        warn!("the cache could not be trimmed: {error:#}");
    }
    result
}

/// Runs the `foresight` command with this process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    terminal::start_log(cli.global.verbose, cli.global.quiet);
    // Query plans are walked recursively, and the funnel's are deep.
    let worker = std::thread::Builder::new().stack_size(256 << 20).spawn(|| dispatch(cli));
    match worker.map(std::thread::JoinHandle::join) {
        Ok(Ok(Ok(()))) => ExitCode::SUCCESS,
        Ok(Ok(Err(error))) => report(&error),
        Ok(Err(_panic)) => ExitCode::FAILURE,
        Err(error) => report(&error.into()),
    }
}

/// The status of the user's own command, which has said all there is to say.
#[derive(Debug)]
struct ExitStatus(u8);

impl std::fmt::Display for ExitStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit status {}", self.0)
    }
}

impl std::error::Error for ExitStatus {}

fn report(error: &anyhow::Error) -> ExitCode {
    if let Some(ExitStatus(status)) = error.downcast_ref() {
        return ExitCode::from(*status);
    }
    let io_error = error.chain().find_map(|cause| cause.downcast_ref::<std::io::Error>());
    if io_error.is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    eprintln!("error: {}", printable(&format!("{error:#}")));
    let problem = Problem::of(error);
    if let Some(problem) = problem {
        eprintln!("hint: {}", printable(problem.hint()));
    } else if format!("{error:#}").contains("No space left on device") {
        eprintln!(
            "hint: make room (`foresight store gc --keep 1`) and run again; finished rows are kept"
        );
    }
    ExitCode::from(if problem.is_some_and(Problem::is_usage) { 2 } else { 1 })
}

/// Completion scripts would offer hidden commands too.
fn shown_commands() -> clap::Command {
    let all = Cli::command();
    let shown = all.get_subcommands().filter(|command| !command.is_hide_set()).cloned();
    clap::Command::new("foresight")
        .version(env!("CARGO_PKG_VERSION"))
        .args(all.get_arguments())
        .subcommands(shown)
}
