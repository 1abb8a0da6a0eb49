//! Makes imported rows gradeable: clones their repositories, then runs `pipelines/import.toml`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::json;

use crate::image::RUN_HELPER;
use crate::mine::address::{self, Location, default_host};
use crate::pipeline::operator::Context;
use crate::pipeline::spec::Spec;
use crate::pipeline::{self, Pipeline, RunOptions};
use crate::project::Project;
use crate::publish::recorded::{self, IMPORTED, OWNER};
use crate::sql::{Query, Session};
use crate::store::{Snapshot, Transaction};
use crate::table::Table;
use crate::table::column::text;

/// Where the user said that each repository is.
const SOURCES: &str = "import_sources";

#[derive(Deserialize)]
struct Source {
    repo: String,
    source: String,
}

/// Remembers each `[OWNER/NAME=]SOURCE`, and gives the repositories that they name.
pub fn name_sources(transaction: &mut Transaction, arguments: &[String]) -> Result<Vec<String>> {
    let mut sources = sources_in(transaction.snapshot(), SOURCES)?;
    let mut named = Vec::new();
    for argument in arguments {
        for address in address::expand(argument, &default_host())? {
            sources.insert(address.repo.to_lowercase(), address.location.shown());
            named.push(address.repo);
        }
    }
    let rows: Vec<_> =
        sources.iter().map(|(repo, source)| json!({"repo": repo, "source": source})).collect();
    transaction.put(
        SOURCES,
        OWNER,
        &Table::from_rows(vec![text("repo"), text("source")], &rows)?,
    )?;
    Ok(named)
}

fn sources_in(snapshot: &Snapshot, table: &str) -> Result<BTreeMap<String, String>> {
    let rows: Vec<Source> =
        if snapshot.has(table) { snapshot.read(table)?.rows()? } else { Vec::new() };
    Ok(rows.into_iter().map(|row| (row.repo.to_lowercase(), row.source)).collect())
}

/// Checks the imported rows among `ids`, and leaves the verdicts in `instances.not_ready`.
pub fn check_imported(
    project: &Project,
    transaction: &mut Transaction,
    options: &RunOptions,
    ids: &[&str],
) -> Result<()> {
    #[derive(Deserialize)]
    struct Imported {
        instance_id: String,
        repo: String,
        repo_url: Option<String>,
        was_checked: bool,
        image: Option<String>,
    }
    let snapshot = transaction.snapshot();
    if !snapshot.has(IMPORTED) {
        return Ok(());
    }
    let query = format!(
        "SELECT instance_id, repo, repo_url, not_ready IS DISTINCT FROM 'not_checked' AS was_checked,
                CASE WHEN run_helper = '{RUN_HELPER}' THEN docker_image END AS image
         FROM instances WHERE imported AND gradeable"
    );
    let mut rows: Vec<Imported> =
        Session::over(snapshot)?.rows(&Query::new("imported rows", query))?;
    let is_asked = |row: &Imported| ids.contains(&row.instance_id.as_str());
    if !rows.iter().any(is_asked) {
        return Ok(());
    }
    rows.retain(|row| is_asked(row) || row.was_checked);

    let mut sources = sources_in(snapshot, "repositories")?;
    sources.extend(sources_in(snapshot, SOURCES)?);
    let (mut clones, mut to_check) = (BTreeMap::new(), Vec::new());
    for Imported { instance_id, repo, repo_url, image, .. } in &rows {
        let image = image.as_ref().filter(|_| options.context.containers.is_some());
        let clone = clones.entry(repo).or_insert_with(|| {
            let named = sources.get(&repo.to_lowercase()).map(String::as_str);
            obtain(repo, named, repo_url.as_deref(), &options.context).inspect_err(|error| {
                eprintln!("warning: {repo}: {error:#}\n  name a clone: foresight import SOURCE --repo {repo}=PATH");
            })
        });
        to_check.push(match clone {
            Ok(clone) => {
                json!({"instance_id": instance_id, "clone_path": clone.path, "tip": clone.tip, "image": image})
            }
            Err(error) => json!({"instance_id": instance_id, "error": format!("{error:#}")}),
        });
    }
    let columns = ["instance_id", "clone_path", "tip", "image", "error"].map(text).into();
    transaction.put("imports_to_check", OWNER, &Table::from_rows(columns, &to_check)?)?;

    let mut spec = Spec::load(project, "pipelines/import.toml")?;
    crate::eval::limits::inherit(&mut spec, transaction.snapshot())?;
    spec.set_containers(options.context.containers.as_ref());
    let pipeline = Pipeline::build(project.clone(), &spec, &crate::registry())?;
    pipeline::run(&pipeline, transaction, options)?;
    recorded::refresh_instances(project, transaction)
}

fn obtain(
    repo: &str,
    named: Option<&str>,
    url: Option<&str>,
    context: &Context,
) -> Result<crate::mine::clone::Clone> {
    let location = match named {
        Some(source) => Location::stored(source),
        None if repo == crate::mine::demo::REPO => {
            Location::Path(crate::mine::demo::materialise(&context.cache_dir)?)
        }
        // A dataset may send us to the web, but not to this machine's files or its SSH keys.
        None => Location::Url(match url.filter(|url| url.starts_with("https://")) {
            Some(url) => url.to_owned(),
            None => format!("{}/{repo}", default_host().trim_end_matches('/')),
        }),
    };
    crate::mine::clone::obtain(&location, &context.cache_dir)
}
