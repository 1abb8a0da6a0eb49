//! From the name of a model to its endpoint: the pipeline's settings over the table of providers.

use std::collections::BTreeMap;

use anyhow::Result;

use super::endpoint::{self, Endpoint, Route};
use crate::engine::error::{problem, suggest, usage};
use crate::engine::pipeline::operator::Settings;
use crate::engine::project::{Project, built_in};
use crate::engine::table::Row;

const PROVIDERS: &str = "pipelines/providers.toml";

pub struct Models<'a> {
    /// As given to `--model`.
    names: Vec<String>,
    shared: Row,
    own: BTreeMap<String, Row>,
    /// Requests go to files, and to no address.
    pub is_batch: bool,
    project: &'a Project,
}

impl<'a> Models<'a> {
    pub fn of(settings: &Settings<'a>) -> Result<Self> {
        Ok(Self {
            names: settings.param("models")?,
            shared: settings.param("endpoint_defaults")?,
            own: settings.param("endpoints")?,
            is_batch: !settings.param::<String>("batch")?.is_empty(),
            project: settings.project,
        })
    }

    /// One for each `--model`.
    pub fn endpoints(&self) -> Result<Vec<Endpoint>> {
        self.names.iter().map(|name| self.endpoint(name)).collect()
    }

    pub fn endpoint(&self, name: &str) -> Result<Endpoint> {
        if name.trim().is_empty()
            || name.ends_with('/')
            || name == "rules"
            || name.starts_with("reviewer:")
        {
            return Err(usage(
                format!("`{name}` cannot name a model"),
                "give NAME or PROVIDER/NAME, or leave out --model to judge by rules",
            ));
        }
        let own = self.own.get(name).cloned().unwrap_or_default();
        let (route, mut keys) = self.route(name, &own)?;
        let mut shared = self.shared.clone();
        // The shared key is for the shared address.
        if own.contains_key("url") || matches!(route, Route::Provider) {
            shared.remove("key_env");
        }
        keys.extend(shared.into_iter().chain(own));
        Endpoint::configure(&format!("the endpoint of `{name}`"), name, route, keys)
    }

    /// Servers have names with a slash too, so an address that the user sets gets the name whole.
    fn route(&self, name: &str, own: &Row) -> Result<(Route, Row)> {
        let has_url = own.contains_key("url") || self.shared.contains_key("url");
        let Some((provider, _)) = name.split_once('/').filter(|_| !has_url && !self.is_batch)
        else {
            return Ok((Route::Plain, Row::new()));
        };
        let mut providers = providers(self.project)?;
        let route = match (providers.remove(provider), endpoint::has_other_server()) {
            (Some(keys), false) => return Ok((Route::Provider, keys)),
            (Some(_), true) => Route::Diverted,
            (None, false) if !own.contains_key("id") => Route::Unknown {
                hint: format!(
                    "{}; {PROVIDERS} can add one, and OPENAI_BASE_URL names a server that takes the name whole",
                    suggest(provider, providers.keys()).trim_end_matches('?')
                ),
            },
            (None, _) => Route::Plain,
        };
        Ok((route, Row::new()))
    }
}

/// The built-in table, with the project's keys over it.
fn providers(project: &Project) -> Result<BTreeMap<String, Row>> {
    let place = project.path(PROVIDERS).display().to_string();
    let hint = format!("`foresight init` writes {PROVIDERS}, which shows the form");
    let mut providers = BTreeMap::<String, Row>::new();
    for text in [built_in(PROVIDERS).unwrap_or_default(), &project.read(PROVIDERS)?] {
        let layer: BTreeMap<String, Row> = toml::from_str(text)
            .map_err(|error| problem(format!("{place}: {}", error.to_string().trim()), &hint))?;
        for (name, keys) in layer {
            providers.entry(name).or_default().extend(keys);
        }
    }
    for (name, keys) in &providers {
        Endpoint::configure(&format!("{place}: [{name}]"), name, Route::Plain, keys.clone())?;
        if !keys.contains_key("url") {
            return Err(problem(format!("{place}: [{name}] has no url"), hint));
        }
    }
    Ok(providers)
}
