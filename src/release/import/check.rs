//! Makes imported rows gradeable: clones their repositories, then runs `pipelines/import.toml`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use super::heads;
use super::instance::has_pr2;
use crate::engine::pipeline::operator::Context;
use crate::engine::pipeline::operator::Registry;
use crate::engine::pipeline::spec::Spec;
use crate::engine::pipeline::{self, Pipeline, RunOptions};
use crate::engine::project::Project;
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Snapshot, Transaction};
use crate::engine::table::column::text;
use crate::engine::table::{Row, Table, text_of};
use crate::git::address::{self, Location, default_host};
use crate::git::clone::Clone;
use crate::model::instance::{RUN_HELPER, by_id, fields};
use crate::release::recorded::CHECKED;
use crate::release::recorded::{self, IMPORTED, OWNER};
use crate::sandbox::Isolation;

/// Where the user said that each repository is.
pub const SOURCES: &str = "import_sources";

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
    let rows: Vec<Source> = snapshot.rows(table)?;
    Ok(rows.into_iter().map(|row| (row.repo.to_lowercase(), row.source)).collect())
}

pub struct Checker<'a> {
    pub project: &'a Project,
    pub registry: &'a Registry,
    pub options: &'a RunOptions,
}

impl Checker<'_> {
    /// Checks the imported rows among `ids`, and leaves the verdicts in `instances.not_ready`.
    pub fn check(&self, transaction: &mut Transaction, ids: &[String]) -> Result<()> {
        match self.run(transaction, ids)? {
            true => recorded::refresh_instances(self.project, transaction),
            false => Ok(()),
        }
    }

    /// The same while `instances` has a release's rows, which nothing else may change.
    pub fn check_released(&self, transaction: &mut Transaction, ids: &[String]) -> Result<()> {
        if self.run(transaction, ids)? {
            let query = format!(
                "SELECT * FROM instances WHERE NOT imported UNION ALL BY NAME SELECT * FROM {CHECKED} ORDER BY 1"
            );
            let rows =
                Session::over(transaction.snapshot())?.query(&Query::new("instances", query))?;
            transaction.put("instances", OWNER, &rows)?;
        }
        Ok(())
    }

    /// Gives whether there was a row to check.
    fn run(&self, transaction: &mut Transaction, ids: &[String]) -> Result<bool> {
        #[derive(Deserialize)]
        struct Imported {
            instance_id: String,
            repo: String,
            repo_url: Option<String>,
            was_checked: bool,
            image: Option<String>,
        }
        let Self { project, registry, options } = *self;
        let snapshot = transaction.snapshot();
        if !snapshot.has(IMPORTED) {
            return Ok(false);
        }
        let query = format!(
        "SELECT instance_id, repo, repo_url, not_ready IS DISTINCT FROM 'not_checked' AS was_checked,
                CASE WHEN run_helper = '{RUN_HELPER}' THEN docker_image END AS image
         FROM instances WHERE imported AND gradeable"
    );
        let mut rows: Vec<Imported> =
            Session::over(snapshot)?.rows(&Query::new("imported rows", query))?;
        let is_asked = |row: &Imported| ids.contains(&row.instance_id);
        if !rows.iter().any(is_asked) {
            return Ok(false);
        }
        rows.retain(|row| is_asked(row) || row.was_checked);

        let mut sources = sources_in(snapshot, "repositories")?;
        sources.extend(sources_in(snapshot, SOURCES)?);
        let originals = by_id(&recorded::read_or_empty(snapshot, IMPORTED, fields())?)?;
        let (mut clones, mut to_check) = (BTreeMap::new(), Vec::new());
        for Imported { instance_id, repo, repo_url, image, .. } in &rows {
            let image =
                image.as_ref().filter(|_| Isolation::of(&options.context).containers.is_some());
            let clone = clones.entry(repo).or_insert_with(|| {
            let named = sources.get(&repo.to_lowercase()).map(String::as_str);
            obtain(repo, named, repo_url.as_deref(), &options.context).inspect_err(|error| {
                warn!("{repo}: {error:#}\n  name a clone: foresight import SOURCE --repo {repo}=PATH");
            })
        });
            let plain = originals.get(instance_id).filter(|row| !has_pr2(row));
            let failure = |error: &anyhow::Error| json!({"error": format!("{error:#}")});
            let mut row = match clone {
                Ok(clone) => {
                    place(clone, plain, &options.context).unwrap_or_else(|error| failure(&error))
                }
                Err(error) => failure(error),
            };
            (row["instance_id"], row["image"]) = (json!(instance_id), json!(image));
            to_check.push(row);
        }
        let columns =
            ["instance_id", "clone_path", "tip", "made_head", "image", "error"].map(text).into();
        transaction.put("imports_to_check", OWNER, &Table::from_rows(columns, &to_check)?)?;

        let mut spec = Spec::load(project, "pipelines/import.toml")?;
        crate::grade::limits::inherit(&mut spec, transaction.snapshot())?;
        Isolation::of(&options.context).apply_to(&mut spec);
        let pipeline = Pipeline::build(project.clone(), &spec, registry)?;
        pipeline::run(&pipeline, transaction, options)?;
        Ok(true)
    }
}

/// Where a row's commits are. The head of a `plain` one, which has no PR2, is made here.
fn place(clone: &Clone, plain: Option<&Row>, context: &Context) -> Result<Value> {
    let Some(row) = plain else { return Ok(json!({"clone_path": clone.path, "tip": clone.tip})) };
    let workshop = heads::workshop(&clone.path, &context.cache_dir)?;
    let patches = ["patch", "test_patch"].map(|column| text_of(row, column));
    let head = heads::make(&workshop, text_of(row, "base_commit"), &patches)?;
    Ok(json!({"clone_path": workshop, "tip": clone.tip, "made_head": head}))
}

fn obtain(repo: &str, named: Option<&str>, url: Option<&str>, context: &Context) -> Result<Clone> {
    let location = match named {
        Some(source) => Location::stored(source),
        None if repo == crate::model::instance::DEMO_REPO => {
            Location::Path(crate::funnel::mine::demo::materialise(&context.cache_dir)?)
        }
        // A dataset may send us to the web, but not to this machine's files or its SSH keys.
        None => Location::Url(match url.filter(|url| url.starts_with("https://")) {
            Some(url) => url.to_owned(),
            None => format!("{}/{repo}", default_host().trim_end_matches('/')),
        }),
    };
    crate::git::clone::obtain(&location, &context.cache_dir)
}
