//! One task's sandbox, made ready for a person.

use std::fs;
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use serde_json::json;
use tracing::{info, warn};

use super::agent::Workspace;
use super::{Grader, Mode, Run, Source, Start, Task};
use crate::engine::error::{problem, usage};
use crate::engine::pipeline::operator::Context;
use crate::engine::sql::{Query, Session, quote, template};
use crate::engine::store::Snapshot;
use crate::engine::table::{Row, from_row, text_of};
use crate::funnel::validate::baked::Unpacked;
use crate::funnel::validate::tree::{self, Built};
use crate::git::files::Files;
use crate::git::patch;
use crate::languages::environment::Environment;
use crate::languages::runner;
use crate::model::report::name;
use crate::model::state::{JobLimits, TreeSpec};
use crate::sandbox::files::{last_lines, scratch};
use crate::sandbox::{Command, Isolation, Sandbox};

const TASK_FOLDER: &str = "/opt/foresight/task";
const BEST_SHELL: &str = "command -v bash >/dev/null && exec bash --norc; exec sh";

/// The states in which a patch is graded.
#[derive(Clone, Copy, serde::Serialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Tests {
    /// PR1's, for X
    #[value(alias = "x")]
    Own,
    /// PR2's, for Y
    #[value(aliases = ["y", "held_out"])]
    HeldOut,
}

pub struct Shell {
    pub task: Task,
    /// Its row of `eval_tasks`, and with tests also the input of that state.
    row: Row,
    has_tests: bool,
    limits: JobLimits,
    context: Context,
}

impl Shell {
    pub fn plan(
        grader: &Grader,
        snapshot: &Snapshot,
        id: &str,
        (mode, start): (Mode, Start),
        patch: &str,
        tests: Option<Tests>,
    ) -> Result<Self> {
        let context = grader.options.context.clone();
        let source = Source::Files(vec![[(id.to_owned(), patch.to_owned())].into()]);
        let tasks =
            grader.tasks(snapshot, Run::unnamed(mode, start, source, vec![id.to_owned()]))?;
        let mut row: Row = tasks.rows()?.pop().with_context(|| format!("{id} has no task"))?;
        let task: Task = from_row(&row)?;
        task.require_ready()?;

        let mut session = Session::over(snapshot)?;
        if let Some(tests) = tests {
            session.add_table("eval_tasks", &tasks)?;
            let patches = "SELECT request, patch, CAST(NULL AS VARCHAR) AS status FROM eval_tasks";
            let patches = session.query(&Query::new("patches", patches))?;
            session.add_table("eval_predictions", &patches)?;
            let states = template::load(grader.project(), "queries/eval/states.sql", &json!({}))?;
            let states: Vec<Row> = session.rows(&states)?;
            let Some(state) = states.into_iter().find(|state| state["state"] == name(tests)) else {
                bail!(match tests {
                    Tests::Own =>
                        usage("direct mode runs only PR2's tests", "use --tests held-out"),
                    Tests::HeldOut =>
                        usage(format!("{id} has no held-out tests"), "use --tests own"),
                });
            };
            row.extend(state);
        }
        let instance = format!("SELECT * FROM instances WHERE instance_id = {}", quote(id));
        let instance: Vec<Row> = session.rows(&Query::new("limits", instance))?;
        let limits = instance.first().map(JobLimits::of).unwrap_or_default();
        Ok(Self { task, row, has_tests: tests.is_some(), limits, context })
    }

    /// Runs `args`, or else a shell, in a tree that is thrown away. Gives the exit status.
    pub fn enter(&self, args: &[String]) -> Result<i32> {
        let Self { task, row, context, .. } = self;
        let environment = Environment::parse(text_of(row, "environment"))?;
        let image = Some(text_of(row, "image"))
            .filter(|image| !image.is_empty() && Isolation::of(context).containers.is_some());
        let sandbox = match image {
            Some(image) => Sandbox::in_image(image, context)?,
            None => Sandbox::choose(context, row.get("synthetic") == Some(&json!(true)))?,
        };
        let ((clone, sha), scratch) = (task.origin()?, scratch(context)?);
        let [tree, base, given] = ["tree", "base", "task"].map(|name| scratch.path().join(name));
        let mut command = Command::new(args, &tree);
        command.limits.memory_bytes = u64::from(self.limits.memory_mb) << 20;
        command.hide(clone);

        let submodules = match self.has_tests {
            true => self.write_state(&environment, &tree, &mut command)?,
            false => self.write_patched(&tree)?,
        };
        // With the base's repository, `git status` lists the patch and the tests.
        fs::create_dir(&base)?;
        fs::rename(Workspace::create(clone, sha, &base)?.tree().join(".git"), tree.join(".git"))?;
        environment.fill_submodules(&submodules, (clone, &tree), context)?;
        match image {
            Some(image) => Unpacked::of(image, &environment, &sandbox, context)?.activate(
                &tree,
                scratch.path(),
                &mut command,
            )?,
            None => environment.provide(&sandbox, context)?.activate(
                &sandbox,
                &tree,
                scratch.path(),
                &mut command,
            )?,
        }
        if let Some(script) = &environment.build {
            let (mut build, mut output) = (command.clone(), Vec::new());
            build.args = vec!["sh".into(), "-c".into(), script.clone()];
            let exit = sandbox.run(&build, &mut output)?;
            if !exit.success() {
                warn!("`{script}` fails ({exit}: {})", last_lines(&output));
            }
        }

        fs::create_dir(&given)?;
        fs::write(given.join("statement.md"), task.statement.as_deref().unwrap_or_default())?;
        command.read_only(&given, TASK_FOLDER);
        let statement = sandbox.inside(&given, TASK_FOLDER).join("statement.md");
        command.set("FORESIGHT_STATEMENT_FILE", statement.display().to_string());
        command.env.extend(std::env::var("TERM").map(|kind| ("TERM".to_owned(), kind)));
        if args.is_empty() {
            // As a word of the command, since a shell that is not interactive drops PS1.
            let shell = format!("export PS1='sandbox:$PWD$ '; {BEST_SHELL}");
            command.args = vec!["sh".into(), "-c".into(), shell];
            info!("{}: what you change here is thrown away at exit", task.instance_id);
        }
        sandbox.attach(&command)
    }

    /// The start commit with the whole patch, tests and all. Gives its submodules.
    fn write_patched(&self, tree: &Path) -> Result<Vec<(String, String)>> {
        let (clone, sha) = self.task.origin()?;
        let repo = crate::git::open(clone)?;
        let mut files = Files::of_commit(&repo, sha)?;
        patch::apply(&repo, &mut files, text_of(&self.row, "patch"), &|_| false)
            .map_err(|error| self.unappliable(&format!("{error:#}")))?;
        files.write(&repo, tree)?;
        Ok(files.submodules())
    }

    /// The tree that grading tests. Gives its submodules.
    fn write_state(
        &self,
        environment: &Environment,
        tree: &Path,
        command: &mut Command,
    ) -> Result<Vec<(String, String)>> {
        let by_path_alone = environment.parts_by_path_alone();
        let spec = TreeSpec { by_path_alone, ..from_row(&self.row)? };
        let checkout = match tree::build(self.task.origin()?.0, &spec, tree)? {
            Built::Ready(checkout) => checkout,
            Built::Unappliable { detail, .. } => return Err(self.unappliable(&detail)),
        };
        let (files, runner) = (spec.runnable_files(), runner::named(text_of(&self.row, "runner"))?);
        let test_cmd = environment.test_cmd(&files).unwrap_or_else(|| runner.test_cmd(&files));
        info!("$FORESIGHT_TEST_CMD is: {test_cmd}");
        command.set("FORESIGHT_TEST_CMD", test_cmd);
        Ok(checkout.submodules)
    }

    fn unappliable(&self, why: &str) -> anyhow::Error {
        let id = &self.task.instance_id;
        let hint = format!("leave out --run; `foresight show {id} --run NAME` prints the patch");
        problem(format!("the patch does not apply: {why}"), hint)
    }
}
