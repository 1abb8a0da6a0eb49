//! Builds, checks and pushes the images of instances, and records them in the table `images`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::image::{Builder, Recipe};
use crate::engine::error::{listed, problem};
use crate::engine::pipeline::operator::{Context, Operator, Outcome};
use crate::engine::project::Project;
use crate::engine::store::Store;
use crate::engine::table::column::{boolean, text};
use crate::engine::table::{Row, Table, from_row, text_of};
use crate::funnel::validate::RunTests;
use crate::grade::task::states::Chain;
use crate::languages::environment::Environment;
use crate::model::instance::{RUN_HELPER, by_id};
use crate::model::report::Report;
use crate::model::state::JobLimits;
use crate::release::recorded::IMAGES;
use crate::release::recorded::{self, OWNER};
use crate::sandbox::Isolation;
use crate::sandbox::check_image_name;

/// The instance's tier 3 image, if Foresight has built it.
pub(super) fn own_image(row: &Row) -> Option<&str> {
    let name = text_of(row, "docker_image");
    (text_of(row, "run_helper") == RUN_HELPER && check_image_name(name).is_ok()).then_some(name)
}

pub struct Request<'a> {
    pub instances: &'a [Row],
    /// Gets the build contexts, and `states/`.
    pub dir: &'a Path,
    pub repository: &'a str,
    pub push: bool,
    /// An instance's limits, with any that the user has given in their place.
    pub limits: &'a dyn Fn(JobLimits) -> JobLimits,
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
    // The store stays open to other writers while images are built.
    let snapshot = store.latest()?;
    let rows = request.instances;
    let known = by_id(&recorded::read_or_empty(&snapshot, IMAGES, recorded::image_fields())?)?;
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
    for row in rows {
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
        let mut all = by_id(&recorded::read_or_empty(
            transaction.snapshot(),
            IMAGES,
            recorded::image_fields(),
        )?)?;
        for row in &mut made {
            let id = text_of(row, "instance_id").to_owned();
            let is_same = |old: &Row| NAMES.iter().all(|name| old[*name] == row[*name]);
            row["pushed"] = (request.push
                || all.get(&id).is_some_and(|old| old["pushed"] == true && is_same(old)))
            .into();
            all.insert(id, row.clone());
        }
        let all: Vec<Row> = all.into_values().collect();
        transaction.put(IMAGES, OWNER, &Table::from_rows(recorded::image_fields(), &all)?)?;
        recorded::refresh_instances(project, &mut transaction)?;
        transaction.commit("images")?;
    }
    let failure = (!failures.is_empty()).then(|| {
        let hint = failures.iter().find_map(|(_, error)| crate::engine::error::Problem::of(error));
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
    anyhow::ensure!(
        environment.submodules.is_empty(),
        "an image cannot hold the submodule that its tests read"
    );
    let pr1 = Recipe { environment, runner: &runner, clone: &clone_path, sha: &chain.pr1_head_sha };
    let limits = (request.limits)(JobLimits::of(row));
    let image = builder.tier_3(pr1, &chain.pr1_base_sha, limits)?;
    if checked != Some(&image) {
        check(row, &image, limits, request)?;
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
        "base_image": Isolation::of(request.context).containers.map(|chosen| chosen.base_image),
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
    let is_plain = crate::git::files::is_safe(instance_id) && !instance_id.contains('/');
    is_plain.then_some(instance_id).context("its id cannot be the name of a folder")
}

/// An image is named only once PR1's head has passed its own tests in it.
fn check(row: &Row, image: &str, limits: JobLimits, request: &Request) -> Result<()> {
    let state = serde_json::from_value(json!({
        "image": image,
        "clone_path": row["clone_path"],
        "source_sha": row["pr1_head_sha"],
        "test_files": row["pr1_test_files"],
        "only_tests": row.get("pr1_selected_tests"),
        "environment": row["pr1_environment"],
        "runner": row["runner"],
    }))?;
    let hint = "the base image may lack a program or a library that the tests use; --base-image names another";
    let outcome = RunTests::within(limits).run(&state, request.context);
    let Outcome::Done(run) =
        outcome.map_err(|error| problem(format!("in {image}: {error:#}"), hint))?
    else {
        anyhow::bail!("the tests did not run in {image}");
    };
    let report: Report = from_row(&run)?;
    let counted =
        ["FAIL_TO_PASS", "PASS_TO_PASS"].iter().filter_map(|set| row[*set].as_array()).flatten();
    let failing: Vec<&Value> =
        counted.filter(|id| !report.passed(id.as_str().unwrap_or_default())).collect();
    let Some(first) = failing.first() else { return Ok(()) };
    let log = request.context.store_dir.join(text_of(&run, "log"));
    let message = format!(
        "PR1's head fails {} of its tests in {image}, such as {first}; see {}",
        failing.len(),
        log.display()
    );
    Err(problem(message, hint))
}
