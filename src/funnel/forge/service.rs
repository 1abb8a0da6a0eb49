//! Which services may be asked, and how one that is down is left alone.

use std::cell::Cell;
use std::collections::BTreeMap;

use anyhow::{Context as _, Result, bail};
use serde_json::Value;
use tracing::warn;

use super::github::GitHub;
use super::trac::Trac;
use crate::engine::error::Problem;
use crate::engine::http::{self, Client, Response, Retry};
use crate::engine::pipeline::operator::Settings;

/// After this many requests in a row have used up their retries, a stage stops asking.
const PATIENCE: usize = 3;

/// The `[params]` of `pipelines/parts/discussion.toml` that several stages share.
pub struct Switches {
    github: bool,
    trac: bool,
    trac_sites: BTreeMap<String, String>,
    /// Ask again for what is in the archive.
    pub refetch: bool,
}

impl Switches {
    pub fn of(settings: &Settings) -> Result<Self> {
        let sites: BTreeMap<String, String> = settings.param("trac_sites")?;
        for site in sites.values() {
            http::parse_url(site).context("params.trac_sites")?;
        }
        Ok(Self {
            github: settings.param("github")?,
            trac: settings.param("trac")?,
            trac_sites: sites.into_iter().map(|(repo, site)| (repo.to_lowercase(), site)).collect(),
            refetch: settings.param("refetch")?,
        })
    }

    pub fn is_offline(&self) -> bool {
        !self.trac && self.github_token().is_none()
    }

    pub fn github_token(&self) -> Option<String> {
        variable("GITHUB_TOKEN").filter(|_| self.github)
    }

    pub fn github(&self) -> Result<Option<GitHub>> {
        self.github_token().map(|token| GitHub::new(Some(&token))).transpose()
    }

    pub fn uses_trac(&self, repo: &str) -> bool {
        self.trac_sites.contains_key(&repo.to_lowercase())
    }

    pub fn trac(&self, repo: &str) -> Result<Option<Trac>> {
        let site = self.trac_sites.get(&repo.to_lowercase()).filter(|_| self.trac);
        site.map(|site| Trac::new(site)).transpose()
    }
}

/// An environment variable that is set and not blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub struct Service {
    client: Client,
    failures: Cell<usize>,
}

impl Service {
    pub fn new(client: Client) -> Self {
        Self { client, failures: Cell::new(0) }
    }

    pub fn send(
        &self,
        url: &str,
        body: Option<&Value>,
        retry: impl Fn(&Response) -> Retry,
    ) -> Result<Response> {
        if self.failures.get() >= PATIENCE {
            bail!("not asked, since the last {PATIENCE} requests failed");
        }
        let result = self.client.send(url, body, &retry);
        let answered = result.as_ref().is_ok_and(|response| retry(response) == Retry::No);
        self.failures.set(if answered { 0 } else { self.failures.get() + 1 });
        result
    }
}

/// Reports a failed fetch and carries on, unless the user has to fix something first.
/// Returns what went wrong.
pub fn tolerate(subject: &str, result: Result<()>) -> Result<Option<String>> {
    match result {
        Ok(()) => Ok(None),
        Err(error) if Problem::of(&error).is_some() => Err(error),
        Err(error) => {
            warn!("{subject} not read in full; the next run tries again: {error:#}");
            Ok(Some(format!("{error:#}")))
        }
    }
}
