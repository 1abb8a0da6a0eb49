//! `foresight images`

use std::path::PathBuf;

use anyhow::Result;

use super::run_state::Limits;
use super::{Global, Workers};
use crate::eval::split::{self, Split};
use crate::pipeline::operator::Engine;
use crate::project::Project;
use crate::publish::images::{self, Done, Request};
use crate::sql::output::{self, Format};
use crate::testbed::RunTests;

#[derive(clap::Args)]
pub struct Args {
    /// Where to write each image's Dockerfile and files, and each instance's states
    dir: PathBuf,
    /// The images' name, less its tag
    #[arg(long, value_name = "REGISTRY/NAME", default_value = "localhost/foresight")]
    name: String,
    /// Push them to that registry
    #[arg(long)]
    push: bool,
    #[command(flatten)]
    split: Split,
    /// What builds them: podman or docker [default: the first that is installed]
    #[arg(long, value_enum, env = "FORESIGHT_ENGINE", hide_possible_values = true)]
    engine: Option<Engine>,
    /// What they are built on [default: buildpack-deps, of this machine's Debian or Ubuntu]
    #[arg(long, value_name = "IMAGE", env = "FORESIGHT_BASE_IMAGE")]
    base_image: Option<String>,
    #[command(flatten)]
    limits: Limits,
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    if args.push && args.name.starts_with("localhost/") {
        let hint = "name one, as in --name registry.example/owner/foresight";
        return Err(crate::error::usage(format!("--push: {} is in no registry", args.name), hint));
    }
    let store = global.store()?;
    let snapshot = store.latest()?;
    split::require_instances(&snapshot)?;
    let installed =
        [Engine::Podman, Engine::Docker].into_iter().find(|engine| engine.command().is_ok());
    let engine = args.engine.or(installed).or(Some(Engine::Podman));
    let workers = Workers { engine, base_image: args.base_image.clone(), ..Workers::default() };
    let request = Request {
        instances: &args.split.instances(&snapshot)?,
        dir: &args.dir,
        repository: &args.name,
        push: args.push,
        run_tests: &RunTests::within(args.limits.of_job()),
        context: &global.context(&workers)?,
    };
    let Done { table, built, failure } = images::build(&Project::current(), &store, &request)?;
    if !table.is_empty() {
        output::print(&table, Format::Table)?;
    }
    eprintln!("{built} image(s) were built; their Dockerfiles are in {}", args.dir.display());
    failure.map_or(Ok(()), Err)
}
