//! One model behind an OpenAI-compatible chat API.

use std::num::NonZeroUsize;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::answer::Shape;
use super::rubric::Prompt;
use super::spend::Prices;
use crate::engine::error::problem;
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

/// What the part of a model's name before its first slash stands for.
#[derive(Clone, Default)]
pub enum Route {
    /// Nothing: the server gets the name whole.
    #[default]
    Plain,
    Provider,
    /// A provider, but `OPENAI_BASE_URL` takes the name whole.
    Diverted,
    /// No provider, and there is no address to take the name whole.
    Unknown {
        hint: String,
    },
}

/// The provider's table, then `[params.endpoint_defaults]`, then the model's in `[params.endpoints]`.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Endpoint {
    /// As given to `--model`, and recorded as the judge.
    #[serde(skip)]
    pub name: String,
    #[serde(skip)]
    route: Route,
    /// What the server calls the model. Default: the name given to `--model`, less its provider.
    id: Option<String>,
    /// The base URL of an OpenAI-compatible server. Default: `OPENAI_BASE_URL`, else the
    /// provider's, else OpenAI's.
    url: Option<String>,
    /// The environment variable that holds the key. Default: the provider's, else
    /// `OPENAI_API_KEY`; none if `url` is set.
    key_env: Option<String>,
    /// How the answer's shape is asked for: `json_schema`, `json_object` or `prompt`. Default: the
    /// provider's, else `json_schema`.
    output: Option<OutputMode>,
    /// The request field that carries `reply_tokens`. Default: `max_completion_tokens` for OpenAI,
    /// else `max_tokens`.
    limit_field: Option<LimitField>,
    /// The longest texts are cut to fit this, at 3 bytes a token.
    #[serde(default = "number::<24_000>")]
    pub prompt_tokens: NonZeroUsize,
    /// The first limit on a reply, with a reasoning model's thoughts. It grows to four times this
    /// for a reply that is cut short, and shrinks to fit the server.
    #[serde(default = "number::<8_000>")]
    pub reply_tokens: NonZeroUsize,
    /// Calls at once.
    #[serde(default = "number::<4>")]
    pub concurrency: NonZeroUsize,
    /// Seconds for one call.
    #[serde(default = "number::<600>")]
    pub timeout: NonZeroUsize,
    /// US dollars for a million tokens, as `{ input = 1.25, output = 10 }`.
    pub prices: Option<Prices>,
    /// A table of further fields for every request, such as `temperature`.
    #[serde(default)]
    extra: Row,
}

fn number<const N: usize>() -> NonZeroUsize {
    const { NonZeroUsize::new(N).unwrap() }
}

impl Endpoint {
    /// `place` says where `keys` were written.
    pub(super) fn configure(place: &str, name: &str, route: Route, keys: Row) -> Result<Self> {
        let endpoint: Self = serde_json::from_value(Value::Object(keys)).map_err(|error| {
            problem(
                format!("{place}: {error}"),
                "docs/reference/pipeline.md lists the keys of [params.endpoints.NAME]",
            )
        })?;
        let is_name = |text: &String| text.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
        if !endpoint.key_env.iter().all(is_name) {
            return Err(problem(
                format!("{place}: key_env is not the name of a variable"),
                "put the key in an environment variable, and give that variable's name here",
            ));
        }
        if !endpoint.prices.is_none_or(Prices::are_valid) {
            let hint = "give US dollars for a million tokens";
            return Err(problem(format!("{place}: a price is negative"), hint));
        }
        Ok(Self { name: name.to_owned(), route, ..endpoint })
    }

    /// The same by whichever route the model is reached.
    fn full_id(&self) -> &str {
        self.id.as_deref().unwrap_or(&self.name)
    }

    /// What the server calls the model.
    fn id(&self) -> &str {
        match (&self.id, &self.route, self.name.split_once('/')) {
            (None, Route::Provider, Some((_, id))) => id,
            _ => self.full_id(),
        }
    }

    pub(super) fn is_same_model(&self, other: &Self) -> bool {
        [self.id(), self.full_id()].iter().any(|id| [other.id(), other.full_id()].contains(id))
    }

    pub(super) fn is_diverted(&self) -> bool {
        matches!(self.route, Route::Diverted)
    }

    /// What decides an answer besides the prompt. The address and the output mode do not.
    pub(super) fn identity(&self) -> Value {
        json!([self.full_id(), self.extra])
    }

    fn base_url(&self) -> Option<String> {
        self.url.clone().or_else(|| variable(URL_VARIABLE))
    }

    /// `complaint` says what was wrong with the last reply, so that a retry is not a repeat.
    pub(super) fn request(
        &self,
        prompt: &Prompt,
        shape: &Shape,
        complaint: Option<&str>,
        reply_tokens: usize,
    ) -> Value {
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
        body[limit_field] = reply_tokens.into();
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

    /// The general key is for the general address, and goes to no other.
    pub(super) fn key_variable(&self) -> Option<&str> {
        self.key_env.as_deref().or(self.url.is_none().then_some(KEY_VARIABLE))
    }

    pub(super) fn address_and_key(&self) -> Result<(String, Option<String>)> {
        let (name, key) = (&self.name, self.key_variable().and_then(variable));
        let missing = match (&self.route, &self.key_env) {
            (Route::Unknown { hint }, _) => {
                return Err(problem(format!("the model `{name}` has no known provider"), hint));
            }
            (_, Some(_)) if key.is_some() => None,
            // Anything else may be a key that was pasted in the variable's place.
            (_, Some(key_env)) if key_env.ends_with("_KEY") => Some(key_env.as_str()),
            (_, Some(_)) => Some("the variable that key_env names"),
            (_, None) => None,
        };
        if let Some(variable) = missing {
            let message = format!("the model `{name}` needs a key, and {variable} is not set");
            return Err(problem(message, "export it before the run"));
        }
        let base = self.base_url().or_else(|| key.as_ref().map(|_| OPENAI_URL.to_owned())).ok_or_else(|| {
            problem(
                format!("no endpoint is set for the model `{name}`"),
                format!("name it as PROVIDER/{name}, set {URL_VARIABLE} or {KEY_VARIABLE}, or write batch files with --set params.batch=DIR"),
            )
        })?;
        Ok((base, key))
    }
}

/// Whether the environment names a server other than OpenAI's.
pub(super) fn has_other_server() -> bool {
    variable(URL_VARIABLE).is_some_and(|url| !url.trim().starts_with(OPENAI_URL))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
