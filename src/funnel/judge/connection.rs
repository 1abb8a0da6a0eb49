//! Live calls to one endpoint, and whose fault it is when one fails.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::Value;

use super::answer::{Kind, Shape};
use super::endpoint::Endpoint;
use super::refusal::{Cause, Refusal};
use super::reply::{MAX_REPLY_BYTES, Reply};
use super::rubric::Prompt;
use super::spend;
use crate::engine::error::problem;
use crate::engine::http::{self, Client, Response, Retry};

/// Seconds to wait on a rate limit that names no pause. Most are counted by the minute.
const RATE_LIMIT_PAUSES: [u64; 4] = [1, 5, 20, 60];

/// The models that have answered in this run.
static ANSWERED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// Why a call brought no reply.
pub enum Fault {
    /// It may be the prompt's doing or the endpoint's. [`Connection::check`] tells.
    Unclear(Cause, anyhow::Error),
    /// No row will get one, until the user acts.
    OfEndpoint(anyhow::Error),
}

pub struct Connection {
    client: Client,
    url: String,
    endpoint: Endpoint,
}

impl Connection {
    /// Each request is sent up to `attempts` times.
    pub fn open(endpoint: &Endpoint, attempts: usize) -> Result<Self> {
        let (base, key) = endpoint.address_and_key()?;
        let mut url = http::parse_url(&base)?;
        let root = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        url.set_path(&format!("{root}/chat/completions"));
        let limits = http::Limits {
            timeout: Duration::from_secs(endpoint.timeout.get() as u64),
            max_bytes: MAX_REPLY_BYTES as u64,
            attempts,
            ..Default::default()
        };
        let client = Client::new(&base, key.as_deref(), limits)?;
        Ok(Self { client, url: url.into(), endpoint: endpoint.clone() })
    }

    /// Fit to be shown.
    pub fn address(&self) -> Result<String> {
        Ok(http::shown(&http::parse_url(&self.url)?))
    }

    pub fn has_answered(&self) -> bool {
        ANSWERED.lock().expect("no holder panics").contains(&self.endpoint.name)
    }

    /// The raw reply and the tokens that it cost, after any retries for rate limits and server faults.
    pub fn send(&self, request: &Value) -> Result<(String, Option<u64>), Fault> {
        let limited = Cell::new(0);
        let retry = |response: &Response| match Refusal::of(response) {
            Some(Refusal { cause: Cause::RateLimit, wait, .. }) => {
                let usual = RATE_LIMIT_PAUSES.get(limited.replace(limited.get() + 1));
                wait.or(usual.copied().map(Duration::from_secs)).map_or(Retry::No, Retry::After)
            }
            Some(Refusal { cause: Cause::ServerFault, wait, .. }) => {
                wait.map_or(Retry::Backoff, Retry::After)
            }
            _ => Retry::No,
        };
        let response = self.client.send(&self.url, Some(request), retry).map_err(|error| {
            if self.has_answered() {
                return Fault::Unclear(Cause::ServerFault, error);
            }
            let hint = "check the endpoint's address and that its server is up";
            Fault::OfEndpoint(self.explain(&error, hint))
        })?;
        match Refusal::of(&response) {
            None => {
                let (raw, Endpoint { name, prices, .. }) = (response.text(), &self.endpoint);
                ANSWERED.lock().expect("no holder panics").insert(name.clone());
                let tokens = spend::record(name, *prices, &raw);
                Ok((raw, tokens))
            }
            Some(refusal) if refusal.is_of_the_endpoint() => {
                Err(Fault::OfEndpoint(self.explain(&response.error(), &self.hint(refusal.cause))))
            }
            Some(refusal) => Err(Fault::Unclear(refusal.cause, response.error())),
        }
    }

    /// One cheap call: a row's request for an answer of this `shape`, with next to no prompt.
    pub fn check(&self, shape: Option<&Shape>) -> Result<()> {
        let least = Shape { fields: vec![("ok".to_owned(), Kind::Boolean)] };
        let shape = shape.unwrap_or(&least);
        let prompt = Prompt {
            system: shape.describe(),
            user: "This only tests the connection. Give the shortest such answer.".to_owned(),
            shown: Default::default(),
            truncated: Vec::new(),
        };
        let limit = self.endpoint.reply_tokens.get();
        match self.send(&self.endpoint.request(&prompt, shape, None, limit)) {
            Ok((raw, _)) if Reply::parse(&raw).is_ok_and(|reply| reply.has_choices()) => Ok(()),
            Ok(_) => {
                let error = anyhow!("{} gave no chat completion", self.address()?);
                Err(self.explain(&error, "check the address, which usually ends in /v1"))
            }
            // It knows the key and the model, and each row finds a limit that fits.
            Err(Fault::Unclear(Cause::TooLong, _)) => Ok(()),
            Err(Fault::Unclear(cause, error)) => Err(self.explain(&error, &self.hint(cause))),
            Err(Fault::OfEndpoint(error)) => Err(error),
        }
    }

    fn hint(&self, cause: Cause) -> String {
        match cause {
            Cause::NoCredit => {
                "add credit, or wait for the quota to renew, and run again; every answer so far is kept"
            }
            Cause::RateLimit => {
                "run again later, or with a lower concurrency; every answer so far is kept"
            }
            Cause::ServerFault => "run again when the server is up; every answer so far is kept",
            Cause::OutputMode => "set output = \"json_object\" or \"prompt\" for this endpoint",
            Cause::Parameter => "check limit_field and extra for this endpoint",
            Cause::Key => {
                return self.endpoint.key_variable().map_or_else(
                    || "set key_env for this endpoint to the variable that holds its key".to_owned(),
                    |variable| format!("check the key in {variable}"),
                );
            }
            Cause::Model => "check the model's name, and the address, which usually ends in /v1",
            Cause::TooLong | Cause::Other => {
                "it refuses any prompt, so check the model's name, the key and the account"
            }
        }
        .to_owned()
    }

    fn explain(&self, error: &anyhow::Error, hint: &str) -> anyhow::Error {
        let diverted = match self.endpoint.is_diverted() {
            true => "; unset OPENAI_BASE_URL to send this model to its provider",
            false => "",
        };
        problem(format!("model `{}`: {error:#}", self.endpoint.name), format!("{hint}{diverted}"))
    }
}
