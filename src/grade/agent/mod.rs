//! The operator `agent`: runs the user's command on a task, and takes its diff.

mod output;
mod program;
mod secrets;
mod view;
mod workspace;

use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tracing::warn;

use self::output::Usage;
use self::program::Program;
use self::secrets::Secrets;
use self::view::View;
pub use self::workspace::{Diff, Workspace, changes_in};
use crate::engine::error::{problem, usage};
use crate::engine::pipeline::operator::{Context, Operator, Outcome, Rows, Settings};
use crate::engine::project::Project;
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, from_row};
use crate::git::commit::Commit;
use crate::languages::environment::Environment;
use crate::sandbox::Isolation;
use crate::sandbox::files::last_lines;
use crate::sandbox::files::scratch;
use crate::sandbox::{Command, Endpoint, Exit, Reach, Sandbox};

const TASK_FOLDER: &str = "/opt/foresight/task";
const OUTPUT_FOLDER: &str = "/opt/foresight/output";
const ENDPOINT_FLAG: &str = "--endpoint";
const PLACEHOLDER: &str = "{{ statement }}";

/// Linux starts no program with a variable of 128 KiB.
const MAX_VARIABLE_BYTES: usize = 120_000;

/// With less than this left after a turn, the agent's writes may have failed.
const LEAST_FREE_BYTES: u64 = 1 << 20;

/// An agent, as the command line describes it.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Agent {
    pub command: String,
    /// The name of a file in `pipelines/prompts`, or a path.
    pub prompt: String,
    pub self_review: bool,
    /// Seconds for each turn.
    pub timeout: u32,
    pub endpoints: Vec<String>,
    /// The names of environment variables.
    pub secrets: Vec<String>,
    pub mounts: Vec<PathBuf>,
    /// How many run at once, if not as many as test jobs.
    pub jobs: Option<u16>,
    /// Whether `--retry-failed` also gives a new turn to an agent that ran out of time or memory.
    pub retries_overruns: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// Megabytes of memory for the agent; `pipelines/eval.toml` sets it.
    memory_mb: std::num::NonZeroU32,
    /// The prompt file of the second turn of `--self-review`; `pipelines/eval.toml` sets it.
    review_prompt: String,
}

#[derive(Deserialize)]
struct Task {
    run: String,
    attempt: i64,
    start_sha: String,
    statement: String,
    environment: String,
    clone_path: PathBuf,
}

/// Without an agent, the stage has no rows.
pub struct RunAgent(Option<Launcher>);

struct Launcher {
    agent: Agent,
    /// One template for each turn.
    prompts: Vec<String>,
    memory_mb: u32,
    program: Program,
    endpoints: Vec<Endpoint>,
    secrets: Secrets,
}

/// What the turns on one task have come to so far.
struct Transcript {
    /// Where they are kept.
    folder: PathBuf,
    exit: Exit,
    last_output: Vec<u8>,
    usage: Usage,
}

impl RunAgent {
    pub fn create(settings: &Settings) -> Result<Box<dyn Operator>> {
        let keys: Keys = settings.parse()?;
        let Some(agent) = settings.param::<Option<Agent>>("agent")? else {
            return Ok(Box::new(Self(None)));
        };
        let names = [Some(&agent.prompt), agent.self_review.then_some(&keys.review_prompt)];
        let prompts = names.into_iter().flatten().map(|name| prompt(name));
        Ok(Box::new(Self(Some(Launcher {
            prompts: prompts.collect::<Result<_>>()?,
            memory_mb: keys.memory_mb.get(),
            program: Program::of(&agent.command),
            endpoints: agent
                .endpoints
                .iter()
                .map(|e| Endpoint::parse(ENDPOINT_FLAG, e))
                .collect::<Result<_>>()?,
            secrets: Secrets::from_environment(&agent.secrets)?,
            agent,
        }))))
    }

    fn launcher(&self) -> Result<&Launcher> {
        self.0.as_ref().ok_or_else(|| problem("no agent is named", "use `foresight eval --agent`"))
    }
}

/// A prompt belongs to the agent, so it is the user's own even when a release is graded.
fn prompt(name: &str) -> Result<String> {
    let is_path = name.contains(['/', '.']);
    let path = if is_path { name.to_owned() } else { format!("pipelines/prompts/{name}.md") };
    let text = Project::current().read(&path)?.replace("{{statement}}", PLACEHOLDER);
    if !text.contains(PLACEHOLDER) {
        let hint = format!("write {PLACEHOLDER} where the task belongs");
        return Err(usage(format!("{path}: the prompt has no place for the statement"), hint));
    }
    Ok(text.trim_end().to_owned())
}

/// An agent is made of this machine's programs, which a container lacks.
fn local(context: &Context) -> Context {
    let isolation = Isolation { containers: None, ..Isolation::of(context) };
    Context { isolation: isolation.into(), ..context.clone() }
}

impl Operator for RunAgent {
    fn fingerprint(&self) -> String {
        let Some(Launcher { agent, prompts, memory_mb, program, .. }) = &self.0 else {
            return String::new();
        };
        let reach = json!([agent.endpoints, agent.secrets, agent.mounts]);
        json!([1, agent.command, program.scripts, prompts, agent.timeout, memory_mb, reach])
            .to_string()
    }

    fn is_worth_retrying(&self, result: &Row) -> bool {
        match result.get("exit_code").and_then(serde_json::Value::as_i64) {
            Some(code) => code != 0,
            None => self.0.as_ref().is_some_and(|launcher| launcher.agent.retries_overruns),
        }
    }

    fn required(&self) -> Vec<String> {
        ["run", "attempt", "start_sha", "statement", "environment", "clone_path"]
            .map(String::from)
            .into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        let mut columns = ["agent_status", "detail", "patch", "log"].map(column::text).to_vec();
        columns.extend(["exit_code", "input_tokens", "output_tokens"].map(column::int));
        columns.extend(["seconds", "cost_usd"].map(column::float));
        columns.push(column::text_list("exposed_copies"));
        columns
    }

    fn prepare(&self, rows: &Rows, context: &Context) -> Result<()> {
        let launcher = self.launcher()?;
        for row in rows.iter() {
            launcher.view(&from_row(&row?)?, context)?;
        }
        if !Sandbox::choose(&local(context), false)?.is_confined() {
            warn!("without a sandbox, the agent can read the answers and reach any host");
        }
        Ok(())
    }

    fn fetched_columns(&self) -> &[&str] {
        &["environment"]
    }

    fn fetch(&self, row: &Row, context: &Context) -> Result<()> {
        let environment = Environment::parse(&from_row::<Task>(row)?.environment)?;
        environment.provide(&Sandbox::choose(context, false)?, context).map(drop)
    }

    fn run(&self, row: &Row, context: &Context) -> Result<Outcome> {
        let task: Task = from_row(row)?;
        let identity = json!([
            self.fingerprint(),
            task.run,
            task.attempt,
            task.start_sha,
            task.statement,
            task.environment
        ]);
        let log = format!(
            "logs/agents/{}",
            &blake3::hash(identity.to_string().as_bytes()).to_hex()[..20]
        );
        self.launcher()?.solve(&task, &log, &local(context))
    }

    /// A second try could hide a failure, and be paid for.
    fn attempts(&self) -> usize {
        1
    }

    fn concurrency(&self, context: &Context) -> usize {
        self.0.as_ref().and_then(|launcher| launcher.agent.jobs).map_or(context.jobs, usize::from)
    }
}

impl Launcher {
    fn view(&self, task: &Task, context: &Context) -> Result<View<'_>> {
        View::new(&self.program, &self.agent.mounts, &task.clone_path, context)
    }

    fn solve(&self, task: &Task, log: &str, context: &Context) -> Result<Outcome> {
        let sandbox = Sandbox::choose(context, false)?;
        let scratch = scratch(context)?;
        let mut workspace = Workspace::create(&task.clone_path, &task.start_sha, scratch.path())?;
        let view = self.view(task, context)?;
        let command =
            self.set_up(task, &view, &sandbox, workspace.tree(), scratch.path(), context)?;
        workspace.accept_set_up()?;

        let started = Instant::now();
        let folder = context.store_dir.join(log);
        let mut transcript = Transcript {
            folder,
            exit: Exit::Code(0),
            last_output: Vec::new(),
            usage: Usage::default(),
        };
        for (turn, template) in (1..).zip(&self.prompts) {
            let prompt = template.replace(PLACEHOLDER, &task.statement);
            self.take_turn(
                turn,
                &prompt,
                command.clone(),
                &sandbox,
                scratch.path(),
                &mut transcript,
            )?;
            if !transcript.exit.success() {
                break;
            }
        }
        let seconds = started.elapsed().as_secs_f64();

        let Transcript { exit, last_output, usage, .. } = transcript;
        let disk = nix::sys::statvfs::statvfs(scratch.path())?;
        if disk.blocks_available().saturating_mul(disk.fragment_size()) < LEAST_FREE_BYTES {
            let message =
                format!("the disk of {} filled during the turn", scratch.path().display());
            bail!(problem(message, "make room there, or name another --cache"));
        }
        let Diff { patch, left_out } = workspace.diff(&self.secrets)?;
        let has_spent = usage.cost_usd > Some(0.0) || usage.output_tokens > Some(0);
        if matches!(exit, Exit::Code(1..)) && !has_spent && patch.as_deref() == Some("") {
            let said = format!("({exit}: {})", last_lines(&last_output));
            bail!(
                match matches!(exit, Exit::Code(126 | 127)) || last_output.starts_with(b"bwrap: ") {
                    true => problem(
                        format!("the agent could not be started {said}"),
                        "check the command; --mount PATH shows it a file or folder that it needs",
                    ),
                    false => problem(
                        format!("the agent failed before it did any work {said}"),
                        format!("its output is in {log}"),
                    ),
                }
            );
        }
        let (agent_status, exit_code) = match exit {
            Exit::Code(code) if patch.is_none() => ("patch_too_large", Some(code)),
            Exit::Code(code) => ("finished", Some(code)),
            Exit::TimedOut | Exit::Stalled => ("timed_out", None),
            Exit::OverLimit(_) => ("over_limit", None),
        };
        let notes = [
            usage.cap.map(|cap| format!("stopped at a limit of its own ({cap})")),
            (!exit.success()).then(|| format!("{exit}: {}", last_lines(&last_output))),
            (!left_out.is_empty())
                .then(|| format!("too large for the patch: {}", left_out.join(", "))),
        ];
        Outcome::done(&json!({
            "agent_status": agent_status,
            "detail": notes.into_iter().flatten().reduce(|a, b| format!("{a}; {b}")),
            "patch": patch,
            "log": log,
            "exit_code": exit_code,
            "seconds": seconds,
            "cost_usd": usage.cost_usd,
            "input_tokens": usage.input_tokens,
            "output_tokens": usage.output_tokens,
            "exposed_copies": view.copies_of(&workspace.packages()),
        }))
    }

    /// The agent's command, in a tree that is built and has its environment.
    fn set_up(
        &self,
        task: &Task,
        view: &View,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        context: &Context,
    ) -> Result<Command> {
        let environment = Environment::parse(&task.environment)?;
        let mut command = Command::new(["sh", "-c", &self.program.command], tree);
        command.limits.memory_bytes = u64::from(self.memory_mb) << 20;
        let recorded = Commit::open(&task.clone_path, &task.start_sha)?.submodules();
        environment.fill_submodules(&recorded, (&task.clone_path, tree), context)?;
        view.show_mounts(&mut command);
        environment.provide(sandbox, context)?.activate(sandbox, tree, scratch, &mut command)?;
        if let Some(script) = &environment.build {
            let (mut build, mut output) = (command.clone(), Vec::new());
            build.args = vec!["sh".into(), "-c".into(), script.clone()];
            let exit = sandbox.run(&build, &mut output)?;
            ensure!(exit.success(), "the base does not build ({exit}: {})", last_lines(&output));
        }
        view.show_program(&mut command);
        let reach = |endpoints| Reach { endpoints, who: "the agent", flag: ENDPOINT_FLAG };
        command.reach = Some(self.endpoints.clone()).filter(|all| !all.is_empty()).map(reach);
        self.secrets.give_to(&mut command);
        command.set("FORESIGHT_ATTEMPT", task.attempt.to_string());
        command.limits.time = Duration::from_secs(self.agent.timeout.into());
        command.limits.output_bytes = output::MAX_KEPT_BYTES;
        Ok(command)
    }

    fn take_turn(
        &self,
        turn: u32,
        prompt: &str,
        mut command: Command,
        sandbox: &Sandbox,
        scratch: &Path,
        transcript: &mut Transcript,
    ) -> Result<()> {
        let [task, written] = ["task", "output"].map(|name| scratch.join(format!("{name}-{turn}")));
        fs::create_dir(&task)?;
        fs::create_dir(&written)?;
        fs::write(task.join("statement.md"), prompt)?;
        command.read_only(&task, TASK_FOLDER);
        command.writable(&written, OUTPUT_FOLDER);
        let file = sandbox.inside(&task, TASK_FOLDER).join("statement.md").display().to_string();
        let variable = match prompt.len() {
            ..=MAX_VARIABLE_BYTES => prompt.replace('\0', ""),
            _ => format!("Your task is in the file {file}. Read all of it first."),
        };
        command.set("FORESIGHT_STATEMENT", variable);
        command.set("FORESIGHT_STATEMENT_FILE", file);
        command
            .set("FORESIGHT_OUTPUT", sandbox.inside(&written, OUTPUT_FOLDER).display().to_string());
        command.set("FORESIGHT_TURN", turn.to_string());

        let mut printed = Vec::new();
        transcript.exit = sandbox.run(&command, &mut printed)?;
        transcript.last_output = self.secrets.scrub(printed, &[]);
        let kept = transcript.folder.join(format!("turn-{turn}"));
        let usage = output::keep(&kept, prompt, &transcript.last_output, &written, &self.secrets);
        transcript.usage.add(usage.with_context(|| format!("writing {}", kept.display()))?);
        Ok(())
    }
}
