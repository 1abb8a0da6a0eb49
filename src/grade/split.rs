//! Which instances a run covers.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use tracing::warn;

use crate::engine::error::{problem, suggest, usage};
use crate::engine::sql::{Query, Session, output, quote};
use crate::engine::store::Snapshot;

#[derive(Clone, clap::Args)]
pub struct Split {
    /// The instances to cover: sample, all, test, verified, or a SQL condition on `instances` [default: sample]
    #[arg(long, value_name = "NAME|CONDITION")]
    split: Option<String>,
    /// Cover only this instance, whether or not it is in the sample
    #[arg(long, value_name = "INSTANCE_ID")]
    pub only: Vec<String>,
}

impl Split {
    pub fn of_one(instance_id: &str) -> Self {
        Self { split: None, only: vec![instance_id.to_owned()] }
    }

    pub fn is_given(&self) -> bool {
        self.split.is_some() || !self.only.is_empty()
    }

    /// Its instances among `ids`, which have folders; all of those if no flag was given.
    pub fn among(&self, ids: BTreeSet<String>, snapshot: &Snapshot) -> Result<Self> {
        if let Some(id) = self.only.iter().find(|id| !ids.contains(*id)) {
            return Err(usage(format!("--only {id}: no folder is for it"), suggest(id, &ids)));
        }
        let mut only = Vec::from_iter(ids);
        if self.is_given() {
            let chosen = self.instances(snapshot)?;
            only.retain(|id| chosen.contains(id));
        }
        match only.is_empty() {
            true => Err(usage("no folder is for an instance of this split", "leave out --split")),
            false => Ok(Self { split: None, only }),
        }
    }

    /// The SQL condition on `instances`.
    pub fn condition(&self) -> String {
        let default = if self.only.is_empty() { "sample" } else { "all" };
        let condition = match self.split.as_deref().unwrap_or(default) {
            "sample" => "in_sample",
            "all" => "true",
            "test" => "array_has(splits, 'test')",
            condition => condition,
        };
        if self.only.is_empty() {
            return condition.to_owned();
        }
        let ids: Vec<String> = self.only.iter().map(|id| quote(id)).collect();
        format!("({condition}\n) AND instance_id IN ({})", ids.join(", "))
    }

    /// The repositories of those of its instances that were mined in this store.
    pub fn mined_repositories(&self, snapshot: &Snapshot) -> Result<BTreeSet<String>> {
        distinct(snapshot, "repo", &format!("NOT imported AND ({}\n)", self.condition()))
            .context("--split")
    }

    pub fn has_imported(&self, snapshot: &Snapshot) -> Result<bool> {
        let imported = select(snapshot, &format!("imported AND ({}\n)", self.condition()));
        Ok(!imported.context("--split")?.is_empty())
    }

    /// The gradeable instances that it covers; an error if there are none.
    pub fn instances(&self, snapshot: &Snapshot) -> Result<Vec<String>> {
        let chosen = select(snapshot, &self.condition()).context("--split")?;
        if let Some(id) = self.only.iter().find(|id| !chosen.contains(id)) {
            let message = format!("`{id}` is not a gradeable instance of this split");
            return Err(usage(message, suggest(id, select(snapshot, "true")?)));
        }
        if chosen.is_empty() {
            return Err(problem(
                format!("no gradeable instance meets `{}`", self.condition()),
                "`--split all` covers every gradeable instance; `foresight run` says why chains were dropped",
            ));
        }
        Ok(chosen)
    }
}

/// Fails unless the funnel or an import has made instances.
pub fn require_instances(snapshot: &Snapshot) -> Result<()> {
    if !snapshot.has("instances") {
        return Err(problem(
            "the store has no instances yet",
            "`foresight run` (without --until) or `foresight import` makes them; `--store DIR` names another store",
        ));
    }
    if let Some(input) = snapshot.stale().get("instances") {
        warn!("`instances` is older than `{input}`; `foresight run` brings it up to date");
    }
    Ok(())
}

/// The gradeable instances that meet `condition`, sorted.
pub(super) fn select(snapshot: &Snapshot, condition: &str) -> Result<Vec<String>> {
    // The line break ends any comment in the condition.
    Ok(distinct(snapshot, "instance_id", &format!("gradeable AND ({condition}\n)"))?
        .into_iter()
        .collect())
}

/// Every instance, gradeable or not.
pub fn known(snapshot: &Snapshot) -> Result<BTreeSet<String>> {
    distinct(snapshot, "instance_id", "true")
}

fn distinct(snapshot: &Snapshot, column: &str, condition: &str) -> Result<BTreeSet<String>> {
    let query =
        Query::new("condition", format!("SELECT {column} FROM instances WHERE {condition}"));
    Ok(output::cells(&Session::over(snapshot)?.query(&query)?)?.into_iter().flatten().collect())
}
