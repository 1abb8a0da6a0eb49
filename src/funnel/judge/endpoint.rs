//! One model behind an OpenAI-compatible chat API.

use std::num::NonZeroUsize;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::Shape;
use super::reply::MAX_REPLY_BYTES;
use super::rubric::Prompt;
use crate::engine::error::problem;
use crate::engine::http::{self, Client, Response, Retry};
use crate::engine::table::Row;

const OPENAI_URL: &str = "https://api.openai.com/v1";
const URL_VARIABLE: &str = "OPENAI_BASE_URL";
const KEY_VARIABLE: &str = "OPENAI_API_KEY";

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum OutputMode {
    JsonSchema,
    JsonObject,
    Prompt,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum LimitField {
    MaxTokens,
    MaxCompletionTokens,
}

/// `[params.endpoint_defaults]`, overridden by the model's own table in `[params.endpoints]`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// As given to `--model`, and recorded as the judge.
    #[serde(skip)]
    pub name: String,
    /// What the server calls the model. Default: the name given to `--model`.
    id: Option<String>,
    /// The base URL of an OpenAI-compatible server. Default: `OPENAI_BASE_URL`, else OpenAI's.
    url: Option<String>,
    /// The environment variable that holds the key. Default: `OPENAI_API_KEY`; none if `url` is
    /// set.
    key_env: Option<String>,
    /// How the answer's shape is asked for: `json_schema`, `json_object` or `prompt`. Default:
    /// `json_schema`.
    output: Option<OutputMode>,
    /// The request field that carries `reply_tokens`. Default: `max_completion_tokens` for OpenAI,
    /// else `max_tokens`.
    limit_field: Option<LimitField>,
    /// The longest texts are cut to fit this, at 3 bytes a token.
    #[serde(default = "number::<24_000>")]
    pub prompt_tokens: NonZeroUsize,
    /// The longest reply, with a reasoning model's thoughts.
    #[serde(default = "number::<8_000>")]
    pub reply_tokens: NonZeroUsize,
    /// Calls at once.
    #[serde(default = "number::<4>")]
    pub concurrency: NonZeroUsize,
    /// Seconds for one call.
    #[serde(default = "number::<600>")]
    timeout: NonZeroUsize,
    /// A table of further fields for every request, such as `temperature`.
    #[serde(default)]
    extra: Row,
}

fn number<const N: usize>() -> NonZeroUsize {
    const { NonZeroUsize::new(N).unwrap() }
}

/// Why a call brought no reply.
pub enum Fault {
    /// Other rows may fare better.
    OfRow(anyhow::Error),
    /// No row will, until the user acts.
    OfEndpoint(anyhow::Error),
    Unreachable(anyhow::Error),
}

impl Endpoint {
    pub fn configure(name: &str, mut shared: Row, own: Row) -> Result<Self> {
        if own.contains_key("url") {
            shared.remove("key_env");
        }
        shared.extend(own);
        let endpoint: Self = serde_json::from_value(Value::Object(shared)).map_err(|error| {
            problem(
                format!("the endpoint of `{name}`: {error}"),
                "docs/reference/pipeline.md lists the keys of [params.endpoints.NAME]",
            )
        })?;
        let is_name = |text: &String| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if !endpoint.key_env.iter().all(is_name) {
            return Err(problem(
                format!("the endpoint of `{name}`: key_env is not the name of a variable"),
                "put the key in an environment variable, and give that variable's name here",
            ));
        }
        Ok(Self { name: name.to_owned(), ..endpoint })
    }

    pub fn id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }

    /// What decides an answer besides the prompt. The address and the output mode do not.
    pub fn identity(&self) -> Value {
        json!([self.id(), self.extra])
    }

    fn base_url(&self) -> Option<String> {
        self.url.clone().or_else(|| variable(URL_VARIABLE))
    }

    /// `complaint` says what was wrong with the last reply, so that a retry is not a repeat.
    pub fn request(&self, prompt: &Prompt, shape: &Shape, complaint: Option<&str>) -> Value {
        let reminder = complaint.map_or_else(String::new, |complaint| {
            format!("\n\nAn earlier reply could not be used: {complaint}. Be brief, and answer with the JSON object alone.")
        });
        let mut body = json!({
            "model": self.id(),
            "messages": [
                { "role": "system", "content": prompt.system },
                { "role": "user", "content": format!("{}{reminder}", prompt.user) },
            ],
        });
        let is_openai = self.base_url().is_none_or(|url| url.starts_with(OPENAI_URL));
        let limit_field = match (self.limit_field, is_openai) {
            (Some(LimitField::MaxCompletionTokens), _) | (None, true) => "max_completion_tokens",
            (Some(LimitField::MaxTokens), _) | (None, false) => "max_tokens",
        };
        body[limit_field] = self.reply_tokens.get().into();
        match self.output.unwrap_or(OutputMode::JsonSchema) {
            OutputMode::JsonSchema => {
                let schema =
                    json!({ "name": "answer", "strict": true, "schema": shape.json_schema() });
                body["response_format"] = json!({ "type": "json_schema", "json_schema": schema });
            }
            OutputMode::JsonObject => body["response_format"] = json!({ "type": "json_object" }),
            OutputMode::Prompt => {}
        }
        self.extra.iter().for_each(|(key, value)| body[key] = value.clone());
        body
    }

    pub fn connect(&self) -> Result<Connection> {
        let name = &self.name;
        let key = match (&self.key_env, &self.url) {
            (Some(key_env), _) => Some(variable(key_env).ok_or_else(|| {
                problem(
                    format!("the variable that key_env names for `{name}` is not set"),
                    "export it before the run",
                )
            })?),
            // The general key is for the general address, and goes to no other.
            (None, Some(_)) => None,
            (None, None) => variable(KEY_VARIABLE),
        };
        let base = self.base_url().or_else(|| key.as_ref().map(|_| OPENAI_URL.to_owned())).ok_or_else(|| {
            problem(
                format!("no endpoint is set for the model `{name}`"),
                format!("set {URL_VARIABLE} or {KEY_VARIABLE}, or write batch files with --set params.batch=DIR"),
            )
        })?;
        let mut url = http::parse_url(&base)?;
        let root = url.path().trim_end_matches('/').trim_end_matches("/chat/completions");
        url.set_path(&format!("{root}/chat/completions"));
        let limits = http::Limits {
            timeout: Duration::from_secs(self.timeout.get() as u64),
            max_bytes: MAX_REPLY_BYTES as u64,
            ..Default::default()
        };
        let client = Client::new(&base, key.as_deref(), limits)?;
        Ok(Connection { client, url: url.into(), name: name.clone() })
    }
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

pub struct Connection {
    client: Client,
    url: String,
    name: String,
}

impl Connection {
    /// The raw reply, after any retries for rate limits and server faults.
    pub fn send(&self, request: &Value) -> Result<String, Fault> {
        let retry = |reply: &Response| {
            if is_out_of_quota(reply) { Retry::No } else { http::transient(reply) }
        };
        let explained = |error: anyhow::Error, hint: &str| {
            problem(format!("model `{}`: {error:#}", self.name), hint)
        };
        let reply = self.client.send(&self.url, Some(request), retry).map_err(|error| {
            Fault::Unreachable(explained(
                error,
                "check the endpoint's address and that its server is up",
            ))
        })?;
        let text = reply.text();
        let mentions = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let hint = match reply.status {
            200..300 => return Ok(text),
            _ if is_out_of_quota(&reply) => "add credit and run again; every answer so far is kept",
            401 | 403 => "check the key in OPENAI_API_KEY, or in the variable that key_env names",
            404 | 405 => "check the model's name, and the address, which usually ends in /v1",
            400 | 422 if mentions(&["response_format", "json_schema"]) => {
                "set output = \"json_object\" or \"prompt\" for this endpoint"
            }
            400 | 422 if mentions(&["Unsupported parameter", "unsupported_parameter"]) => {
                "check limit_field and extra for this endpoint"
            }
            _ => return Err(Fault::OfRow(reply.error())),
        };
        Err(Fault::OfEndpoint(explained(reply.error(), hint)))
    }
}

fn is_out_of_quota(reply: &Response) -> bool {
    reply.status == 402 || reply.status == 429 && reply.text().contains("insufficient_quota")
}
