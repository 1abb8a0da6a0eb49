//! Asks OSV or GitHub for a package's advisories.

use anyhow::{Context as _, Result, ensure};
use serde_json::{Value, json};

use super::packages::Package;
use super::record::Advisory;
use crate::engine::http::{self, Client, Limits};
use crate::engine::pipeline::operator::Context;
use crate::funnel::forge::archive::Archive;
use crate::funnel::forge::github::GitHub;
use crate::funnel::forge::service::{Service, Switches, tolerate, variable};

pub enum Api {
    Osv { service: Service, root: String },
    GitHub(GitHub),
}

impl Api {
    pub const NAMES: [&str; 2] = ["osv", "github"];

    pub fn named(name: &str, switches: &Switches) -> Result<Self> {
        if name == "github" {
            return Ok(Self::GitHub(GitHub::new(switches.github_token().as_deref())?));
        }
        let root = variable("OSV_API_URL").unwrap_or_else(|| "https://api.osv.dev".into());
        let client = Client::new(&root, None, Limits::default()).context("OSV_API_URL")?;
        Ok(Self::Osv { service: Service::new(client), root })
    }

    /// Today's records, or the last that were fetched if the service fails.
    pub fn advisories(&self, package: &Package, context: &Context) -> Result<Vec<Advisory>> {
        let (name, fetched) = match self {
            Self::Osv { service, root } => ("osv", from_osv(service, root, package)),
            Self::GitHub(github) => ("github", from_github(github, package)),
        };
        let subject = format!("{}:{}", package.ecosystem, package.name);
        let archive = Archive::of(context, "advisories", &subject);
        let saved = fetched.and_then(|records| archive.write(name, &records));
        tolerate(&format!("{subject}: advisories"), saved)?;
        let records: Vec<Value> = archive.read(name).unwrap_or_default();
        Ok(records.iter().filter_map(Advisory::parse).collect())
    }
}

fn from_osv(service: &Service, root: &str, package: &Package) -> Result<Vec<Value>> {
    let url = format!("{}/v1/query", root.trim_end_matches('/'));
    let mut query = json!({ "package": { "ecosystem": package.ecosystem, "name": package.name } });
    let mut records = Vec::new();
    loop {
        let page: Value = service.send(&url, Some(&query), http::transient)?.success()?.json()?;
        // A page can be empty and still have a successor.
        records.extend(page["vulns"].as_array().into_iter().flatten().cloned());
        let Some(token) = page["next_page_token"].as_str().filter(|token| !token.is_empty()) else {
            return Ok(records);
        };
        ensure!(query["page_token"] != token, "OSV gave the same page twice");
        query["page_token"] = token.into();
    }
}

fn from_github(github: &GitHub, package: &Package) -> Result<Vec<Value>> {
    let ecosystem = match package.ecosystem.as_str() {
        "PyPI" => "pip".to_owned(),
        "crates.io" => "rust".to_owned(),
        "Packagist" => "composer".to_owned(),
        other => other.to_lowercase(),
    };
    github.list(
        "advisories",
        &[("ecosystem", &ecosystem), ("affects", &package.name), ("per_page", "100")],
    )
}
