//! Tries each token that is set, the store, and each model.

use anyhow::Result;
use serde_json::json;

use super::{Args, Finding};
use crate::engine::pipeline::operator::{Context, Settings};
use crate::engine::pipeline::origin::Origin;
use crate::engine::pipeline::settings::Remembered;
use crate::engine::store::{Snapshot, Store};
use crate::engine::table::Row;
use crate::funnel::check_github_token;
use crate::funnel::judge::{Connection, Models};
use crate::release::hub;

/// Gives each finding to `report` as soon as it is made, since a server can be slow.
pub fn check(
    context: &Context,
    args: &Args,
    report: &mut dyn FnMut(&str, Finding) -> Result<()>,
) -> Result<()> {
    let github = "pull requests and their discussion";
    report("github", token("GITHUB_TOKEN", github, "GITHUB_API_URL", check_github_token))?;
    let datasets = "`publish` and private datasets, unless `hf auth login` saved one";
    report("hub", token(hub::TOKEN_VARIABLE, datasets, "HF_ENDPOINT", hub::check_token))?;

    let opened =
        Store::open_at(&context.store_dir, &context.cache_dir).and_then(|store| store.latest());
    let snapshot =
        opened.as_ref().map_or_else(|_| Snapshot::empty(&context.store_dir), Clone::clone);
    let tables = |found: Snapshot| {
        format!("{} has {} table(s)", context.store_dir.display(), found.tables.len())
    };
    report("store", Finding::of(opened.map(tables), "check --store"))?;

    let origin = Origin::of(args.pipeline.as_deref(), &snapshot)?;
    let mut spec = origin.spec()?;
    spec.default_param("models", json!([]));
    spec.default_param("limit", json!(0));
    let named = (!args.models.is_empty()).then(|| format!("params.models={}", json!(args.models)));
    let assignments = Vec::from_iter(named.into_iter().chain(args.sets.clone()));
    Remembered::of(&snapshot)?.apply(&mut spec, &[], &assignments, |_| false)?;
    let (keys, params) = (&Row::new(), &spec.params);
    let models = Models::of(&Settings { stage: "", keys, params, project: &origin.project })?;
    let endpoints = models.endpoints()?;
    if endpoints.is_empty() {
        let why = "none is named; needed for the `verified` split".to_owned();
        let fix = "foresight doctor --model PROVIDER/NAME".to_owned();
        return report("model", Finding::Missing { why, fix });
    }
    for endpoint in endpoints {
        let answer = || {
            if models.is_batch {
                return Ok(format!(
                    "{} is asked through batch files, so no call was made",
                    endpoint.name
                ));
            }
            let connection = Connection::open(&endpoint, 1)?;
            connection.check(None)?;
            Ok(format!("{} answers at {}", endpoint.name, connection.address()?))
        };
        report("model", Finding::of(answer(), "see docs/judges.md"))?;
    }
    Ok(())
}

/// `address` is the variable that names the service.
fn token(
    variable: &str,
    needed_for: &str,
    address: &str,
    check: fn() -> Result<String>,
) -> Finding {
    if std::env::var(variable).unwrap_or_default().trim().is_empty() {
        let why = format!("{variable} is not set; needed for {needed_for}");
        return Finding::Missing { why, fix: format!("export {variable}=...") };
    }
    let found = check().map(|found| format!("{variable}: {found}"));
    Finding::of(found, &format!("check the connection, {variable} and {address}"))
}
