//! `foresight images`

use std::path::PathBuf;

use anyhow::Result;
use tracing::info;

use super::Frozen;
use super::run_state::Limits;
use super::terminal::print;
use super::{Global, Workers};
use crate::engine::sql::output::Format;
use crate::engine::table::Row;
use crate::export::images::{self, Done, Request};
use crate::grade::split::{self, Split};
use crate::model::instance::by_id;
use crate::sandbox::Engine;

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
    #[command(flatten)]
    frozen: Frozen,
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
        return Err(crate::engine::error::usage(
            format!("--push: {} is in no registry", args.name),
            hint,
        ));
    }
    let store = global.store_with_clones()?;
    let now = store.latest()?;
    let (snapshot, rows) = match args.frozen.open(&store)? {
        Some(release) => (release.snapshot.clone(), release.rows_here(&now)?),
        None => split::require_instances(&now)
            .and_then(|()| Ok((now.clone(), now.read("instances")?)))?,
    };
    let (chosen, mut rows) = (args.split.instances(&snapshot)?, by_id(&rows)?);
    let instances: Vec<Row> = chosen.iter().filter_map(|id| rows.remove(id)).collect();
    let installed =
        [Engine::Podman, Engine::Docker].into_iter().find(|engine| engine.command().is_ok());
    let engine = args.engine.or(installed).or(Some(Engine::Podman));
    let workers = Workers { engine, base_image: args.base_image.clone(), ..Workers::default() };
    let request = Request {
        instances: &instances,
        dir: &args.dir,
        repository: &args.name,
        push: args.push,
        limits: &|own| args.limits.over(own),
        context: &global.context(&global.with_install_hosts(&workers)?)?,
    };
    let Done { table, built, failure } = images::build(&global.project()?, &store, &request)?;
    if !table.is_empty() {
        print(&table, Format::Table)?;
    }
    info!("{built} image(s) were built; their Dockerfiles are in {}", args.dir.display());
    failure.map_or(Ok(()), Err)
}
