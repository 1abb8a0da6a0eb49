//! The grader inside an exported task. It takes the work in a checkout as a patch, and grades that
//! with the same jobs, launchers and queries as `eval`.

pub mod junit;
pub mod run_state;
pub mod states;

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context as _, Result, bail};
use git2::Repository;
use serde_json::{Value, json};

use super::agent::changes_in;
use super::{Grader, Run, Source, Start};
use crate::engine::pipeline::RunOptions;
use crate::engine::pipeline::operator::{Context, Registry};
use crate::engine::project::Project;
use crate::engine::store::Store;
use crate::engine::table::{Row, Table, from_row, text_of};
use crate::funnel::validate::job::Job;
use crate::git::extract::{self, History};
use crate::git::program::{self, Git};
use crate::languages::environment::Environment;
use crate::model::instance;
use crate::model::report::{Report, StateStatus};
use crate::model::state::{JobLimits, TreeSpec};
use crate::sandbox::{Command, Sandbox};

const TOO_LARGE: &str = "too many or too large changes";

/// Makes `checkout` the instance's base, from the repository `base`, and installs its environment.
/// Gives the variables with which an agent can run the tests.
pub fn install(
    instance: &Row,
    base: &Path,
    checkout: &Path,
    context: &Context,
) -> Result<BTreeMap<String, String>> {
    extract::checkout(base, &[text_of(instance, "base_commit")], History::None, checkout)?;
    let environment = Environment::parse(text_of(instance, "pr1_environment"))?;
    let ready = environment.provide(&Sandbox::choose(context, false)?, context)?;
    fs::create_dir_all(&context.cache_dir)?;
    let files = tempfile::Builder::new().prefix("task").tempdir_in(&context.cache_dir)?.keep();
    let (here, mut command) = (Sandbox::unconfined(), Command::new(["sh", "-c"], checkout));
    ready.activate(&here, checkout, &files, &mut command)?;
    if let Some(script) = environment.build.clone() {
        // A base need not build: that may be the task.
        command.args.push(script);
        here.run(&command, &mut std::io::sink())?;
    }
    // Patches must still apply to the base's files.
    program::succeed(Git::at(checkout).command().args(["checkout", "--quiet", "."]))?;
    fs::create_dir_all(checkout.join(".git/info"))?;
    fs::write(checkout.join(".git/info/exclude"), "node_modules\n")?;
    command.env.remove("HOME");
    Ok(command.env)
}

pub struct Graded {
    pub rewards: Value,
    /// The rows of `result_tests`.
    pub tests: Vec<Row>,
}

/// `states` is a repository with the instance's commits, and `context` has an empty store.
pub fn grade(
    mut instance: Row,
    states: &Path,
    checkout: &Path,
    registry: &Registry,
    context: Context,
    log: &mut dyn Write,
) -> Result<Graded> {
    let scratch = tempfile::tempdir()?;
    let id = text_of(&instance, "instance_id").to_owned();
    let patch = changes_in(checkout, states, text_of(&instance, "pr1_base_sha"), scratch.path())?;
    instance.insert("clone_path".to_owned(), json!(states));
    let store = Store::open(&context.store_dir)?;
    let mut transaction = store.begin()?;
    transaction.put("instances", "task", &Table::from_rows(instance::fields(), &[instance])?)?;
    let options = RunOptions { context, until: None, retry_failed: false, slurm: None };
    // The checkout may have folders called `queries` or `pipelines`, and they are the agent's.
    let project = Project::frozen(BTreeMap::new());
    let grader = Grader::new(project, registry, options, None, &[], transaction.snapshot())?;
    let source = Source::Files(vec![patch.map(|patch| (id.clone(), patch)).into_iter().collect()]);
    grader.grade(
        &mut transaction,
        &[Run::known("task", Start::Pr1Base, source, vec![id])],
        None,
    )?;

    let snapshot = transaction.snapshot();
    for state in snapshot.rows::<Row>("eval_states")? {
        log.write_all(&fs::read(store.dir().join(text_of(&state, "log"))).unwrap_or_default())?;
    }
    let result: Row = snapshot.rows("eval_results")?.pop().context("the grader gave no result")?;
    if result["status"] == "harness_fault" {
        bail!(
            "the work has no score, through no fault of the agent: {}",
            text_of(&result, "detail")
        );
    }
    // A reward cannot be null, so a flaky test is not held against the agent.
    let [resolved, anticipated] =
        ["resolved", "anticipated"].map(|name| u8::from(result[name] != false));
    let rewards = json!({
        "reward": resolved, "x": result["x"], "y": result["y"], "gap": result["gap"], "resolved": resolved, "anticipated": anticipated,
    });
    Ok(Graded { rewards, tests: snapshot.rows("eval_result_tests")? })
}

/// Runs PR1's tests on the work in `checkout`. PR1's head is made from the instance's patches.
pub fn test(
    instance: &Row,
    environment: Environment,
    checkout: &Path,
    context: &Context,
    log: &mut dyn Write,
) -> Result<Report> {
    let scratch = tempfile::tempdir()?;
    let (states, own) = (scratch.path().join("states"), Repository::open(checkout)?);
    // The answers stay out of the checkout's own repository.
    Repository::init_bare(&states)?;
    fs::write(
        states.join("objects/info/alternates"),
        own.commondir().join("objects").as_os_str().as_encoded_bytes(),
    )?;
    let base = own
        .revparse_single(text_of(instance, "base_commit"))
        .or_else(|_| own.revparse_single("HEAD"))?;
    let base = base.peel_to_tree()?.id().to_string();
    let head = Git::at(&states)
        .patched_tree(&base, &["patch", "test_patch"].map(|column| text_of(instance, column)))?;
    let Some(patch) = changes_in(checkout, &states, &base, scratch.path())? else {
        return Ok(Report::without_tests(StateStatus::PatchDoesNotApply, TOO_LARGE.into()));
    };
    let test_files =
        serde_json::from_value(instance.get("pr1_test_files").cloned().unwrap_or_default())?;
    let counted = instance.get("FAIL_TO_PASS").filter(|_| !patch.is_empty());
    let counted: Option<Vec<String>> = serde_json::from_value(json!(counted))?;
    let job = Job {
        tree: TreeSpec {
            patch: Some(patch),
            restore_sha: Some(head),
            test_files,
            ..TreeSpec::at(base)
        },
        selection: from_row(&Row::from_iter([(
            "only_tests".into(),
            json!(instance.get("pr1_selected_tests")),
        )]))?,
        environment,
        runner: text_of(instance, "runner").to_owned(),
        attempt: 1,
        limits: JobLimits::of(instance),
        image: None,
    };
    let mut run = || {
        let result = job.run(&states, &Sandbox::choose(context, false)?, context)?;
        log.write_all(&fs::read(context.store_dir.join(result.log))?)?;
        anyhow::Ok(result.report)
    };
    let (mut report, counted) = (run()?, counted.unwrap_or_default());
    if report.may_be_unlucky(&counted) {
        report.take_passes(&run()?, &counted);
    }
    Ok(report)
}
