//! A user's corrections to what would be inferred, by repository and date.

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::NaiveDate;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;

use crate::engine::error::problem;
use crate::languages::python::{Minor, Requirement};
use crate::languages::recipe;

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// The `owner/name` that it applies to.
    repo: String,
    /// The first day of the commits that it applies to.
    #[serde(default, deserialize_with = "day")]
    since: Option<NaiveDate>,
    /// The last day of those commits.
    #[serde(default, deserialize_with = "day")]
    until: Option<NaiveDate>,
    /// The version of Python, in quotes.
    pub python: Option<Minor>,
    /// The version of Go, Java, Node.js or Rust, in quotes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub toolchain: Option<String>,
    /// A list of requirements in place of all that the repository declares.
    pub requirements: Option<Vec<String>>,
    /// A list of further requirements; each replaces a declared one of its name.
    #[serde(default)]
    pub add: Vec<String>,
    /// Resolve as of this day, and not the commit's.
    #[serde(default, deserialize_with = "day")]
    pub as_of: Option<NaiveDate>,
    /// A shell command that each state runs in its tree before the tests, with no network.
    pub build: Option<String>,
    /// A table of environment variables for the build and the tests.
    #[serde(default)]
    pub variables: BTreeMap<String, String>,
    /// A shell command that runs the tests and writes JUnit XML to `$REPORTS`, in place of any runner.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub test: Option<String>,
    /// With `test`: a shell command that installs into `$PREFIX`, and reaches the package indexes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub install: Option<String>,
    /// With `test`: a list of patterns for the files that `install` sees and that a patch cannot change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub manifests: Option<Vec<String>>,
}

/// Reads a date whether or not TOML has it in quotes.
fn day<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<NaiveDate>, D::Error> {
    let value = Value::deserialize(deserializer)?;
    let value = value.as_object().and_then(|date| date.values().next()).unwrap_or(&value);
    match value.as_str().map(str::parse) {
        Some(Ok(day)) => Ok(Some(day)),
        _ => Err(D::Error::custom(format!("{value} is not a date such as 2021-12-31"))),
    }
}

impl Override {
    pub fn check(&self) -> Result<()> {
        let invalid = |why: String| {
            let hint = "see \"Overriding a recipe\" in docs/environments.md";
            problem(format!("the recipe for `{}`: {why}", self.repo), hint)
        };
        if self.repo.split('/').filter(|part| !part.is_empty()).count() < 2 {
            return Err(invalid("`repo` must be owner/name".into()));
        }
        if self.since.zip(self.until).is_some_and(|(since, until)| since > until) {
            return Err(invalid("`since` is after `until`".into()));
        }
        for text in self.requirements.iter().flatten().chain(&self.add) {
            if Requirement::parse(text).is_none() || text.contains("://") {
                return Err(invalid(format!("`{text}` is not a requirement such as `pytest<8`")));
            }
        }
        if let Some(text) = &self.toolchain
            && !text.split('.').all(|number| number.parse::<u8>().is_ok())
        {
            return Err(invalid(format!("`{text}` is not a version such as \"1.22\" or \"20\"")));
        }
        self.check_commands().map_err(invalid)?;
        check_variables(&self.variables).map_err(invalid)
    }

    fn check_commands(&self) -> Result<(), String> {
        let infers = self.python.is_some()
            || self.toolchain.is_some()
            || self.requirements.is_some()
            || !self.add.is_empty()
            || self.as_of.is_some();
        match &self.test {
            None if self.install.is_some() || self.manifests.is_some() => {
                Err("`install` and `manifests` need `test`".into())
            }
            None => Ok(()),
            Some(test) if test.trim().is_empty() => Err("`test` is empty".into()),
            Some(_) if infers => {
                Err("with `test` nothing is inferred, so name versions and packages in `install`"
                    .into())
            }
            Some(_) => {
                let patterns = recipe::patterns(self.manifests.as_deref().unwrap_or_default());
                patterns.map(drop).map_err(|error| error.to_string())
            }
        }
    }

    /// These keys, and for the rest those of `base`.
    pub(super) fn over(self, mut base: Self) -> Self {
        let name = |text: &String| Requirement::parse(text).map(|requirement| requirement.name);
        base.add.retain(|old| self.add.iter().all(|new| name(new) != name(old)));
        Self {
            python: self.python.or(base.python),
            toolchain: self.toolchain.or(base.toolchain),
            requirements: self.requirements.or(base.requirements),
            add: [base.add, self.add].concat(),
            as_of: self.as_of.or(base.as_of),
            build: self.build.or(base.build),
            test: self.test.or(base.test),
            install: self.install.or(base.install),
            manifests: self.manifests.or(base.manifests),
            variables: base.variables.into_iter().chain(self.variables).collect(),
            ..self
        }
    }

    /// The first of `overrides` that covers a commit, or one that changes nothing.
    pub fn select(overrides: &[Self], repo: &str, day: NaiveDate) -> Self {
        let covers = |o: &&Self| {
            o.repo.eq_ignore_ascii_case(repo)
                && o.since.is_none_or(|since| since <= day)
                && o.until.is_none_or(|until| day <= until)
        };
        overrides.iter().find(covers).cloned().unwrap_or_default()
    }
}

/// The sandbox's own program inherits these, so none may steer the dynamic loader.
pub fn check_variables(variables: &BTreeMap<String, String>) -> Result<(), String> {
    let is_allowed = |name: &&String| {
        !name.is_empty()
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            && !["LD_", "GCONV_", "GLIBC_"].iter().any(|prefix| name.starts_with(prefix))
    };
    match variables.keys().find(|name| !is_allowed(name)) {
        Some(name) => Err(format!("the variable `{name}` cannot be set")),
        None => Ok(()),
    }
}
