//! Builds, checks and pushes the images of instances, and records them in the table `images`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::recorded::{self, OWNER};
use super::split::by_id;
use super::{listed, text_of};
use crate::error::problem;
use crate::image::states::Chain;
use crate::image::{Builder, RUN_HELPER, Recipe};
use crate::pipeline::operator::{Context, Operator, Outcome};
use crate::project::Project;
use crate::sql::{Query, Session, quote};
use crate::store::Store;
use crate::table::column::{Field, boolean, text};
use crate::table::{Row, Table, from_row};
use crate::testbed::environment::Environment;
use crate::testbed::sandbox::check_image_name;

pub const IMAGES: &str = "images";

pub fn fields() -> Vec<Field> {
    let names = [
        "instance_id",
        "docker_image",
        "image_tier",
        "env_image_pr1",
        "env_image_pr2",
        "run_helper",
    ];
    let built_from = ["base_image", "base_commit", "pr1_environment", "pr2_environment"];
    names.into_iter().chain(built_from).map(text).chain([boolean("pushed")]).collect()
}

/// The instance's tier 3 image, if Foresight has built it.
pub(super) fn own_image(row: &Row) -> Option<&str> {
    let name = text_of(row, "docker_image");
    (text_of(row, "run_helper") == RUN_HELPER && check_image_name(name).is_ok()).then_some(name)
}

pub struct Request<'a> {
    pub instances: &'a [String],
    /// Gets the build contexts, and `states/`.
    pub dir: &'a Path,
    pub repository: &'a str,
    pub push: bool,
    /// The operator `run_tests`, by which each image is checked.
    pub run_tests: &'a dyn Operator,
    pub context: &'a Context,
}

#[derive(Deserialize)]
struct Instance {
    instance_id: String,
    clone_path: PathBuf,
    runner: String,
    pr1_environment: String,
    pr2_environment: Option<String>,
    #[serde(flatten)]
    chain: Chain,
}

/// The instances that have images now, and the error for any that have none.
pub struct Done {
    pub table: Table,
    pub built: usize,
    pub failure: Option<anyhow::Error>,
}

pub fn build(project: &Project, store: &Store, request: &Request) -> Result<Done> {
    let ids: Vec<String> = request.instances.iter().map(|id| quote(id)).collect();
    let query =
        format!("SELECT * FROM instances WHERE instance_id IN ({}) ORDER BY 1", ids.join(", "));
    // The store stays open to other writers while images are built.
    let snapshot = store.latest()?;
    let rows: Vec<Row> = Session::over(&snapshot)?.rows(&Query::new(IMAGES, query))?;
    let known = by_id(&recorded::read_or_empty(&snapshot, IMAGES, fields())?)?;
    let checked =
        |row: &Row| known.get(text_of(row, "instance_id")).map(|old| text_of(old, "docker_image"));
    std::fs::create_dir_all(request.dir).map_err(|error| {
        problem(
            format!("cannot write in {}: {error}", request.dir.display()),
            "name a place you can write to",
        )
    })?;

    let mut commits: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for row in rows.iter().filter(|row| row["not_ready"].is_null()) {
        let heads = ["pr1_head_sha", "pr2_head_sha"].map(|column| text_of(row, column));
        commits.entry(text_of(row, "repo")).or_default().extend(heads);
    }
    let mut builder = Builder::new(request.repository, request.dir, request.context)?;
    let (mut made, mut failures) = (Vec::new(), Vec::new());
    for row in &rows {
        let images = match row["not_ready"].as_str() {
            Some(why) => Err(anyhow::anyhow!("{why}; see `foresight import --check`")),
            None => {
                build_one(&mut builder, row, &commits[text_of(row, "repo")], checked(row), request)
            }
        };
        match images {
            Ok(images) => made.push(images),
            Err(error) => failures.push((text_of(row, "instance_id"), error)),
        }
    }

    if !made.is_empty() {
        let mut transaction = store.begin()?;
        let mut all = by_id(&recorded::read_or_empty(transaction.snapshot(), IMAGES, fields())?)?;
        for row in &mut made {
            let id = text_of(row, "instance_id").to_owned();
            let is_same = |old: &Row| NAMES.iter().all(|name| old[*name] == row[*name]);
            row["pushed"] = (request.push
                || all.get(&id).is_some_and(|old| old["pushed"] == true && is_same(old)))
            .into();
            all.insert(id, row.clone());
        }
        let all: Vec<Row> = all.into_values().collect();
        transaction.put(IMAGES, OWNER, &Table::from_rows(fields(), &all)?)?;
        recorded::refresh_instances(project, &mut transaction)?;
        transaction.commit("images")?;
    }
    let failure = (!failures.is_empty()).then(|| {
        let hint = failures.iter().find_map(|(_, error)| crate::error::Problem::of(error));
        let lines = listed(failures.iter().map(|(id, error)| format!("{id}: {error:#}")));
        let hint = hint.map_or("mend that, and run the command again", |problem| problem.hint());
        problem(format!("{} instance(s) got no image:{lines}", failures.len()), hint)
    });
    let shown = ["instance_id", "docker_image"].map(text).into_iter().chain([boolean("pushed")]);
    Ok(Done { table: Table::from_rows(shown.collect(), &made)?, built: builder.built, failure })
}

const NAMES: [&str; 3] = ["docker_image", "env_image_pr1", "env_image_pr2"];

/// Gives the instance's row of `images`. `checked` is an image that has passed its tests before.
fn build_one(
    builder: &mut Builder,
    row: &Row,
    commits: &BTreeSet<&str>,
    checked: Option<&str>,
    request: &Request,
) -> Result<Row> {
    let Instance { instance_id, clone_path, runner, pr1_environment, pr2_environment, chain } =
        from_row(row)?;
    let environment = &Environment::parse(&pr1_environment)?;
    let pr1 = Recipe { environment, runner: &runner, clone: &clone_path, sha: &chain.pr1_head_sha };
    let image = builder.tier_3(pr1, &chain.pr1_base_sha)?;
    if checked != Some(&image) {
        check(row, &image, request)?;
    }
    let env_image_pr1 = builder.tier_2(pr1, commits)?;
    let env_image_pr2 = match pr2_environment.as_deref().map(Environment::parse).transpose()? {
        Some(ref environment) => {
            Some(builder.tier_2(Recipe { environment, sha: &chain.pr2_head_sha, ..pr1 }, commits)?)
        }
        None => None,
    };
    chain.write(&clone_path, &request.dir.join("states").join(folder_name(&instance_id)?))?;
    let images: Row = serde_json::from_value(json!({
        "instance_id": instance_id,
        "docker_image": image,
        "image_tier": "3",
        "env_image_pr1": env_image_pr1,
        "env_image_pr2": env_image_pr2,
        "run_helper": RUN_HELPER,
        "base_image": request.context.containers.as_ref().map(|chosen| &chosen.base_image),
        "base_commit": row["base_commit"],
        "pr1_environment": pr1_environment,
        "pr2_environment": pr2_environment,
        "pushed": false,
    }))?;
    if request.push {
        NAMES
            .iter()
            .filter_map(|name| images[*name].as_str())
            .try_for_each(|name| builder.push(name))?;
    }
    Ok(images)
}

/// An imported id can be anything.
fn folder_name(instance_id: &str) -> Result<&str> {
    let is_plain = crate::testbed::tree::is_safe(instance_id) && !instance_id.contains('/');
    is_plain.then_some(instance_id).context("its id cannot be the name of a folder")
}

/// An image is named only once PR1's head has passed its own tests in it.
fn check(row: &Row, image: &str, request: &Request) -> Result<()> {
    let state = serde_json::from_value(json!({
        "image": image,
        "clone_path": row["clone_path"],
        "source_sha": row["pr1_head_sha"],
        "test_files": row["pr1_test_files"],
        "environment": row["pr1_environment"],
        "runner": row["runner"],
    }))?;
    let hint = "the base image may lack a program or a library that the tests use; --base-image names another";
    let outcome = request.run_tests.run(&state, request.context);
    let Outcome::Done(run) =
        outcome.map_err(|error| problem(format!("in {image}: {error:#}"), hint))?
    else {
        anyhow::bail!("the tests did not run in {image}");
    };
    let list = |value: &'_ Value| value.as_array().cloned().unwrap_or_default();
    let tests = list(&run["tests"]);
    let passed =
        tests.iter().filter(|test| test["outcome"] == "passed" && run["state_status"] == "ran");
    let passed: BTreeSet<&str> = passed.filter_map(|test| test["test_id"].as_str()).collect();
    let mut failing = [list(&row["FAIL_TO_PASS"]), list(&row["PASS_TO_PASS"])].concat();
    failing.retain(|id| !passed.contains(id.as_str().unwrap_or_default()));
    let Some(first) = failing.first() else { return Ok(()) };
    let log = request.context.store_dir.join(text_of(&run, "log"));
    let message = format!(
        "PR1's head fails {} of its tests in {image}, such as {first}; see {}",
        failing.len(),
        log.display()
    );
    Err(problem(message, hint))
}
