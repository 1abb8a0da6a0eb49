//! The source `advisories`: a row for each security advisory and change that fixes it.

mod api;
mod files;
#[cfg(test)]
mod fuzz;
mod history;
mod packages;
mod record;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::Result;
use git2::Repository;
use serde::Deserialize;
use serde_json::{Value, json};
use tracing::warn;

use self::api::Api;
use self::history::{Change, History};
use self::packages::Package;
use self::record::{Advisory, Claim};
use super::service::Switches;
use crate::engine::pipeline::operator::{Context, Settings, Source, SourceInput};
use crate::engine::table::column::{Field, text, text_list, timestamp};
use crate::engine::table::{Table, from_row};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Keys {
    /// A table from `owner/name` to a list of packages, where the root manifests do not name them.
    #[serde(default)]
    packages: BTreeMap<String, Vec<Package>>,
}

pub struct Advisories {
    places: Vec<PathBuf>,
    apis: Vec<String>,
    keys: Keys,
    switches: Switches,
}

pub fn build(settings: &Settings) -> Result<Box<dyn Source>> {
    let from: Vec<String> = settings.param("advisories")?;
    let named = from.into_iter().filter(|name| !name.is_empty());
    let (apis, places): (Vec<_>, Vec<_>) =
        named.partition(|name| Api::NAMES.contains(&name.as_str()));
    let locate = |place: &String| match (place.strip_prefix("~/"), dirs::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ if std::path::Path::new(place).exists() => place.into(),
        _ => settings.project.path(place),
    };
    let places = places.iter().map(locate).collect();
    Ok(Box::new(Advisories {
        places,
        apis,
        keys: settings.parse()?,
        switches: Switches::of(settings)?,
    }))
}

#[derive(Deserialize, PartialEq, Eq, PartialOrd, Ord)]
struct Checkout {
    repo: String,
    url: Option<String>,
    clone_path: PathBuf,
    tip: String,
}

fn columns() -> Vec<Field> {
    vec![
        text("repo"),
        text("advisory_id"),
        text_list("cve_ids"),
        text_list("ghsa_ids"),
        text_list("aliases"),
        text("summary"),
        timestamp("published_at"),
        text("fix_head_sha"),
        text_list("introducer_head_shas"),
        text("evidence"),
        text("reason"),
    ]
}

impl Source for Advisories {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        vec![("", columns())]
    }

    fn fingerprint(&self) -> Option<String> {
        let stamps = || self.places.iter().map(|place| files::stamp(place)).collect::<Vec<_>>();
        self.apis.is_empty().then(|| format!("1 {:?} {:?}", stamps(), self.keys.packages))
    }

    fn required(&self) -> Vec<String> {
        ["repo", "clone_path", "tip", "head_sha", "commits"].map(String::from).into()
    }

    fn is_cheap(&self) -> bool {
        self.apis.is_empty()
    }

    fn read(&self, input: &SourceInput, context: &Context) -> Result<Vec<Table>> {
        let mut records = Vec::new();
        for place in &self.places {
            records.extend(files::read(place)?);
        }
        let mut changes: BTreeMap<Checkout, Vec<Change>> = BTreeMap::new();
        for row in input.rows {
            changes.entry(from_row(row)?).or_default().push(from_row(row)?);
        }
        let apis = self.apis.iter().map(|name| Api::named(name, &self.switches));
        let apis = apis.collect::<Result<Vec<_>>>()?;

        let mut clones = Vec::new();
        for checkout in changes.keys() {
            let clone = Repository::open(&checkout.clone_path)?;
            let packages = match self.keys.packages.get(&checkout.repo) {
                Some(packages) => packages.clone(),
                None => packages::declared(&clone, checkout.tip.parse()?),
            };
            if packages.is_empty() && !apis.is_empty() {
                warn!("{} names no package at its root; set advisories.packages", checkout.repo);
            }
            for package in &packages {
                for api in &apis {
                    records.extend(api.advisories(package, context)?);
                }
            }
            let mut names = BTreeSet::from([checkout.repo.to_lowercase()]);
            names.extend(checkout.url.as_deref().and_then(record::repository));
            names.extend(packages.iter().map(|package| record::package_key(&package.name)));
            clones.push((clone, names));
        }

        let mut advisories = record::merge(records);
        advisories.sort_by(|a, b| a.id.cmp(&b.id));
        let mut table = Table::empty(columns());
        for ((checkout, changes), (clone, names)) in changes.iter().zip(clones) {
            let history = History::new(&clone, names, changes);
            let rows =
                advisories.iter().flat_map(|advisory| rows(&checkout.repo, &history, advisory));
            table.append(&rows.collect::<Vec<_>>())?;
        }
        Ok(vec![table])
    }
}

/// An advisory about the repository whose fix is not found has one row, which says why.
fn rows(repo: &str, history: &History, advisory: &Advisory) -> Vec<Value> {
    let row = |fix: Option<&str>, evidence: Option<&str>, reason: Option<&str>| {
        json!({
            "repo": repo,
            "advisory_id": advisory.id,
            "cve_ids": advisory.ids("CVE-"),
            "ghsa_ids": advisory.ids("GHSA-"),
            "aliases": advisory.aliases,
            "summary": advisory.summary,
            "published_at": advisory.published_at,
            "fix_head_sha": fix,
            "introducer_head_shas": history.introducers(advisory),
            "evidence": evidence,
            "reason": reason,
        })
    };
    let fixes = history.fixes(advisory);
    if fixes.is_empty() && history.is_subject_of(advisory) {
        let names_one = advisory.pointers.iter().any(|pointer| pointer.claim != Claim::Introduced);
        return vec![row(
            None,
            None,
            Some(if names_one { "fix_not_in_history" } else { "no_fix_named" }),
        )];
    }
    fixes.iter().map(|(head, evidence)| row(Some(head), Some(evidence), None)).collect()
}
