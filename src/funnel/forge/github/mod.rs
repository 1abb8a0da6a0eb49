//! GitHub's API: addresses, rate limits, and errors that arrive inside a 200.

pub mod post;
pub mod pulls;
mod shape;
pub mod thread;

use std::fmt;
use std::time::Duration;

use anyhow::{Context, Result};
use chrono::DateTime;
use serde::Deserialize;
use serde_json::{Value, json};

use super::service::{Service, variable};
use crate::engine::error::problem;
use crate::engine::http::{self, Client, Limits, Response, Retry};

/// What GitHub asks for when it names no time.
const SECONDARY_PAUSE: Duration = Duration::from_secs(60);

pub struct GitHub {
    service: Service,
    /// The REST API's root, without a final slash.
    root: String,
}

/// A query that GitHub answered in part or not in time. A smaller one may succeed.
#[derive(Debug)]
struct Incomplete {
    message: String,
    data: Value,
}

impl fmt::Display for Incomplete {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "GitHub could not answer: {}", self.message)
    }
}

impl std::error::Error for Incomplete {}

#[derive(Default, Deserialize)]
struct Faults {
    errors: Option<Vec<Fault>>,
}

#[derive(Deserialize)]
struct Fault {
    #[serde(rename = "type")]
    kind: Option<String>,
    message: Option<String>,
    path: Option<Vec<Value>>,
}

impl Fault {
    fn all(response: &Response) -> Vec<Self> {
        response.json::<Faults>().unwrap_or_default().errors.unwrap_or_default()
    }

    /// Something is gone, or is a detail that the token may not see: the null in its place is final.
    fn is_absence(&self) -> bool {
        match self.kind.as_deref() {
            Some("NOT_FOUND") => true,
            Some("FORBIDDEN") => self.path.iter().flatten().any(Value::is_number),
            _ => false,
        }
    }

    fn is_rate_limit(&self) -> bool {
        self.kind.as_deref().is_some_and(|kind| kind.starts_with("RATE_LIMIT"))
    }
}

impl GitHub {
    /// The address comes from the environment alone, so a shared pipeline cannot redirect a token.
    pub fn new(token: Option<&str>) -> Result<Self> {
        Self::with_limits(token, Limits::default())
    }

    fn with_limits(token: Option<&str>, limits: Limits) -> Result<Self> {
        let root = variable("GITHUB_API_URL").unwrap_or_else(|| "https://api.github.com".into());
        let client = Client::new(&root, token, limits)
            .context("GITHUB_API_URL or GITHUB_TOKEN")?
            .with_header("accept", "application/vnd.github+json")
            .with_header("x-github-api-version", "2022-11-28");
        Ok(Self { service: Service::new(client), root: root.trim_end_matches('/').to_owned() })
    }

    /// Every item of a REST listing.
    pub fn list(&self, path: &str, parameters: &[(&str, &str)]) -> Result<Vec<Value>> {
        let first = url::Url::parse_with_params(&format!("{}/{path}", self.root), parameters)?;
        let (mut next, mut seen, mut items) = (Some(String::from(first)), Vec::new(), Vec::new());
        while let Some(url) = next.filter(|url| !seen.contains(url)) {
            let retry =
                |reply: &Response| rate_limit(reply).unwrap_or_else(|| http::transient(reply));
            let response = accepted(self.service.send(&url, None, retry)?)?;
            items.extend(response.json::<Vec<Value>>()?);
            next = response.next_page();
            seen.push(url);
        }
        Ok(items)
    }

    /// A query's `data`. One that `can_shrink` is not repeated when it proves too much for GitHub.
    fn query(&self, query: &str, variables: Value, can_shrink: bool) -> Result<Value> {
        let timed_out = |reply: &Response| matches!(reply.status, 502 | 504);
        let fault = |reply: &Response| Fault::all(reply).into_iter().find(|f| !f.is_absence());
        let retry = |reply: &Response| {
            rate_limit(reply).unwrap_or_else(|| match fault(reply) {
                _ if can_shrink && timed_out(reply) => Retry::No,
                Some(fault) if can_shrink || is_refusal(&fault) => Retry::No,
                Some(_) => reply.retry_after().map_or(Retry::Backoff, Retry::After),
                None if reply.is_success() && reply.json::<Faults>().is_err() => Retry::Backoff,
                None => http::transient(reply),
            })
        };
        let body = json!({ "query": query, "variables": variables });
        let response = self.service.send(&graphql_url(&self.root), Some(&body), retry)?;
        if timed_out(&response) {
            let message = response.error().to_string();
            return Err(Incomplete { message, data: Value::Null }.into());
        }
        let response = accepted(response)?;
        let data = response.json::<Value>()?.get_mut("data").map(Value::take).unwrap_or_default();
        match fault(&response) {
            None if data.is_object() => Ok(data),
            Some(fault) if !fault.is_rate_limit() && !is_refusal(&fault) => {
                Err(Incomplete { message: fault.message.unwrap_or_default(), data }.into())
            }
            _ => Err(response.error()),
        }
    }
}

/// How much of its quota `GITHUB_TOKEN` has left. Asking uses none of it.
pub fn check_token() -> Result<String> {
    let GitHub { service, root } =
        GitHub::with_limits(variable("GITHUB_TOKEN").as_deref(), Limits::once())?;
    let response = service.send(&format!("{root}/rate_limit"), None, |_| Retry::No)?;
    // An Enterprise Server without rate limits says so only to a token that it knows.
    if response.status == 404 && response.text().contains("Rate limiting is not enabled") {
        return Ok("accepted".to_owned());
    }
    let quota = &accepted(response)?.json::<Value>()?["resources"]["graphql"];
    Ok(format!("{} of {} points are left this hour", quota["remaining"], quota["limit"]))
}

fn is_refusal(fault: &Fault) -> bool {
    matches!(fault.kind.as_deref(), Some("FORBIDDEN" | "INSUFFICIENT_SCOPES"))
}

fn accepted(response: Response) -> Result<Response> {
    if response.status == 401 {
        return Err(problem(
            format!("GitHub refused GITHUB_TOKEN: {}", response.error()),
            "renew the token, or go on without it: --set params.github=false",
        ));
    }
    response.success()
}

/// The pause that a rate limit calls for: `retry-after`, else the quota's reset, else a minute.
fn rate_limit(response: &Response) -> Option<Retry> {
    let spent = response.header("x-ratelimit-remaining") == Some("0");
    let limited = match response.status {
        429 => true,
        403 => {
            spent
                || response.retry_after().is_some()
                || response.text().to_lowercase().contains("rate limit")
        }
        _ => Fault::all(response).iter().any(Fault::is_rate_limit),
    };
    let reset = || {
        let second = response.header("x-ratelimit-reset").filter(|_| spent)?.parse().ok()?;
        Some(response.until(DateTime::from_timestamp(second, 0)?) + Duration::from_secs(1))
    };
    limited.then(|| Retry::After(response.retry_after().or_else(reset).unwrap_or(SECONDARY_PAUSE)))
}

/// Enterprise Server has REST at `/api/v3` and GraphQL at `/api/graphql`.
fn graphql_url(root: &str) -> String {
    match root.strip_suffix("/graphql") {
        Some(_) => root.to_owned(),
        None => format!("{}/graphql", root.strip_suffix("/v3").unwrap_or(root)),
    }
}

/// The `$owner` and `$name` of a query.
fn repository_variables(repo: &str) -> Value {
    let (owner, name) = repo.split_once('/').unwrap_or(("", repo));
    json!({ "owner": owner, "name": name })
}
