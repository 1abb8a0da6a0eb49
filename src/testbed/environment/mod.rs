//! What a commit's tests need besides the checkout, as a value that names no path of any machine.

mod cargo;
mod commit;
mod download;
pub mod go;
mod node;
mod overrides;
pub mod proposal;
mod python;
mod search;
pub mod toolchain;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use self::download::Downloader;
pub use self::overrides::Override;
use self::toolchain::Tool;
use super::sandbox::{Command, Sandbox};
use crate::error::problem;
use crate::pipeline::operator::Context;

/// Seconds for each step of an install, unless the pipeline says otherwise.
pub const INSTALL_TIMEOUT: u32 = 900;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Environment {
    /// Whose caches it is built in. No two repositories share any.
    pub repo: String,
    /// Where the lock was resolved.
    pub platform: String,
    #[serde(flatten)]
    pub ecosystem: Ecosystem,
    /// A shell command that each state runs in its tree before the tests.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub build: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "ecosystem", rename_all = "snake_case")]
pub enum Ecosystem {
    Python(python::Python),
    Go(go::Go),
    Node(node::Node),
    Cargo(cargo::Cargo),
}

/// An environment that is installed on this machine.
pub struct Ready<'a> {
    environment: &'a Environment,
    installed: Box<dyn Installed + 'a>,
}

/// What an ecosystem does to let a command use its packages and the checkout.
trait Installed {
    fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()>;
}

impl Ready<'_> {
    /// Gives `command` the environment, read-only, with the project imported from `tree`.
    /// `scratch` is a folder for the harness's own files, which must outlive the command.
    pub fn activate(
        &self,
        sandbox: &Sandbox,
        tree: &Path,
        scratch: &Path,
        command: &mut Command,
    ) -> Result<()> {
        command.env.extend(self.environment.variables.clone());
        self.installed.activate(sandbox, tree, scratch, command)
    }
}

impl Environment {
    pub fn parse(text: &str) -> Result<Self> {
        let hint = "pass on the `environment` column of an `environment` stage unchanged";
        let invalid = |why: String| problem(format!("not a valid environment: {why}"), hint);
        let environment: Self = serde_json::from_str(text).map_err(|e| invalid(e.to_string()))?;
        overrides::check_variables(&environment.variables).map_err(invalid)?;
        match &environment.ecosystem {
            Ecosystem::Python(python) => python.check().map_err(invalid)?,
            Ecosystem::Go(go) => go.check().map_err(invalid)?,
            Ecosystem::Node(node) => node.check().map_err(invalid)?,
            Ecosystem::Cargo(cargo) => cargo.check().map_err(invalid)?,
        }
        Ok(environment)
    }

    /// For a runner that works in no other ecosystem.
    pub fn python(&self) -> Result<&python::Python> {
        match &self.ecosystem {
            Ecosystem::Python(python) => Ok(python),
            _ => anyhow::bail!("Python's tests cannot run on {}", self.interpreter()),
        }
    }

    /// Installs the environment in the cache, unless it is there.
    pub fn provide(&self, sandbox: &Sandbox, context: &Context) -> Result<Ready<'_>> {
        let downloader = Downloader::new(&self.repo, sandbox, context)?;
        let installed: Box<dyn Installed> = match &self.ecosystem {
            Ecosystem::Python(python) => Box::new(python.provide(&self.repo, sandbox, context)?),
            Ecosystem::Go(go) => Box::new(go.provide(self, &downloader)?),
            Ecosystem::Node(node) => Box::new(node.provide(&downloader)?),
            Ecosystem::Cargo(cargo) => Box::new(cargo.provide(self, &downloader)?),
        };
        Ok(Ready { environment: self, installed })
    }

    /// The same for all commits that share the installed packages.
    pub fn id(&self) -> String {
        super::digest(&(&self.platform, self.interpreter(), self.lock()))
    }

    pub fn interpreter(&self) -> String {
        match &self.ecosystem {
            Ecosystem::Python(python) => format!("python {}", python.python),
            Ecosystem::Go(go) => Tool::Go.name(go.series),
            Ecosystem::Node(node) => Tool::Node.name(node.series),
            Ecosystem::Cargo(cargo) => Tool::Rust.name(cargo.series),
        }
    }

    pub fn lock(&self) -> String {
        match &self.ecosystem {
            Ecosystem::Python(python) => python.lock.join("\n"),
            Ecosystem::Go(go) => go.lock(),
            Ecosystem::Node(node) => node.lock(),
            Ecosystem::Cargo(cargo) => cargo.lock.clone(),
        }
    }

    /// The shell command with which a person would set up the same in a checkout.
    pub fn install_cmd(&self) -> String {
        match &self.ecosystem {
            Ecosystem::Python(python) => python.install_cmd(),
            Ecosystem::Go(_) => "go mod download".into(),
            Ecosystem::Node(node) => node.install_cmd(),
            Ecosystem::Cargo(cargo) => cargo.install_cmd(),
        }
    }
}

/// A commit that needs an environment, and the means to make one.
pub struct Request<'a> {
    pub repo: &'a str,
    pub clone: &'a Path,
    pub sha: &'a str,
    pub runner: &'a str,
    pub overrides: &'a [Override],
    pub timeout: Duration,
    pub sandbox: &'a Sandbox,
    pub context: &'a Context,
    pub log: &'a File,
}

/// `tried` says what came to nothing, and why.
pub enum Inferred {
    Found {
        environment: Box<Environment>,
        recipe: String,
        tried: Vec<String>,
    },
    /// It installs, but its trial gave no test.
    Doubtful {
        environment: Box<Environment>,
        recipe: String,
        tried: Vec<String>,
    },
    NotFound {
        reason: &'static str,
        tried: Vec<String>,
    },
}

/// An error is a fault of this machine or its network, and may pass.
pub fn infer(request: &Request) -> Result<Inferred> {
    match request.runner {
        "pytest" | "django" => python::infer(request),
        "cargo" => cargo::infer(request),
        "go" => go::infer(request),
        "jest" | "mocha" | "node" | "vitest" => node::infer(request),
        _ => Ok(Inferred::NotFound { reason: "unsupported_runner", tried: Vec::new() }),
    }
}

/// Makes sure of the programs that install for `runner`, or says how to get them.
pub fn check_tools(runner: &str, context: &Context) -> Result<()> {
    match runner {
        "pytest" | "django" => python::uv::program(context).map(drop),
        _ => Ok(()),
    }
}
