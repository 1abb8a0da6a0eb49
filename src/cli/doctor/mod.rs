//! `foresight doctor`

mod services;
mod tools;

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::Global;
use crate::engine::error::{Problem, problem};
use crate::engine::pipeline::operator::Context;
use crate::engine::text::printable;

#[derive(clap::Args)]
pub struct Args {
    /// The pipeline whose settings the models get [default: as for `run`]
    pipeline: Option<PathBuf>,
    /// Make one cheap call to this model [default: the store's models]
    #[arg(long = "model", value_name = "[PROVIDER/]NAME")]
    models: Vec<String>,
    /// Override a key of [params], for this command only
    #[arg(long = "set", value_name = "params.KEY=VALUE")]
    sets: Vec<String>,
}

enum Finding {
    Works(String),
    Missing { why: String, fix: String },
    Fails { why: String, fix: String },
}

impl Finding {
    /// `fix` is for an error that has no hint of its own.
    fn of(result: Result<String>, fix: &str) -> Self {
        result.map_or_else(
            |error| {
                let fix = Problem::of(&error).map_or(fix, Problem::hint).to_owned();
                Self::Fails { why: format!("{error:#}"), fix }
            },
            Self::Works,
        )
    }

    fn print(&self, name: &str) -> Result<()> {
        let (status, text, fix) = match self {
            Self::Works(found) => ("ok", found, None),
            Self::Missing { why, fix } => ("missing", why, Some(fix)),
            Self::Fails { why, fix } => ("failed", why, Some(fix)),
        };
        let mut out = std::io::stdout().lock();
        writeln!(out, "{status:<9}{name:<11} {}", printable(text))?;
        Ok(fix.iter().try_for_each(|fix| writeln!(out, "{:21}{}", "", printable(fix)))?)
    }
}

pub fn execute(global: &Global, args: &Args) -> Result<()> {
    let (store_dir, cache_dir) = (global.store.clone(), global.cache_dir()?);
    let context = Context { store_dir, cache_dir, jobs: 1, isolation: serde_json::Value::Null };
    for (name, finding) in tools::findings(&context)? {
        finding.print(name)?;
    }
    // Nobody needs every tool, but whoever sets a token or names a model means to use it.
    let mut failed = 0;
    services::check(&context, args, &mut |name, finding| {
        failed += usize::from(matches!(finding, Finding::Fails { .. }));
        finding.print(name)
    })?;
    if failed > 0 {
        let message = format!("{failed} of the tokens, models and store did not work");
        return Err(problem(message, "the line under each says what to do"));
    }
    Ok(())
}
