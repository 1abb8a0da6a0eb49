//! The flags that built a store, so that a run without them brings the same tables up to date.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tracing::{info, warn};

use super::spec::Spec;
use crate::engine::error::{suggest, usage};
use crate::engine::store::{Snapshot, Transaction};
use crate::engine::table::Table;
use crate::engine::table::column::text;
use crate::engine::text::without_credentials;

pub const TABLE: &str = "settings";

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Setting {
    pipeline: String,
    /// `STAGE.KEY`
    name: String,
    value: String,
}

pub struct Remembered(Vec<Setting>);

impl Remembered {
    pub fn of(snapshot: &Snapshot) -> Result<Self> {
        snapshot.rows(TABLE).map(Self)
    }

    /// The names of the settings that `other` lacks, adds or has another value for.
    pub fn differences(&self, other: &Self) -> BTreeSet<String> {
        let [ours, theirs] = [self, other].map(|settings| BTreeSet::from_iter(&settings.0));
        ours.symmetric_difference(&theirs).map(|setting| setting.name.clone()).collect()
    }

    /// The value of one of the flags that are no key of a pipeline.
    pub fn flag(&self, name: &str) -> Option<&str> {
        let is_it = |setting: &&Setting| setting.pipeline.is_empty() && setting.name == name;
        self.0.iter().find(is_it).map(|setting| setting.value.as_str())
    }

    /// Keeps `value` for such a flag, or with none forgets it.
    pub fn set_flag(&mut self, name: &str, value: Option<String>) {
        if self.flag(name) != value.as_deref() {
            announce(name, self.flag(name), value.as_deref());
            self.0.retain(|setting| !setting.pipeline.is_empty() || setting.name != name);
            let setting = |value| Setting { pipeline: String::new(), name: name.to_owned(), value };
            self.0.extend(value.map(setting));
        }
    }

    /// The value that the store has for the key `name` of `spec`.
    pub fn value(&self, spec: &Spec, name: &str) -> Option<&str> {
        let is_it = |setting: &&Setting| setting.pipeline == spec.name && setting.name == name;
        self.0.iter().find(is_it).map(|setting| setting.value.as_str())
    }

    /// Gives `spec` these settings less those to `unset`, and then the new `assignments`. Of those it
    /// keeps the ones whose name `is_lasting`.
    pub fn apply(
        &mut self,
        spec: &mut Spec,
        unset: &[String],
        assignments: &[String],
        is_lasting: fn(&str) -> bool,
    ) -> Result<()> {
        let (mut own, others): (Vec<_>, Vec<_>) =
            self.0.drain(..).partition(|setting| setting.pipeline == spec.name);
        for name in unset {
            let Some(at) = own.iter().position(|setting| setting.name == *name) else {
                let hint = suggest(name, own.iter().map(|setting| &setting.name));
                return Err(usage(format!("--unset {name}: the store has no such setting"), hint));
            };
            announce(name, Some(&own.remove(at).value), None);
        }
        // In the order of the command line, since a table can be set whole and then by key.
        let new = assignments.iter().filter_map(|assignment| assignment.split_once('='));
        let mut new: Vec<Setting> = new
            .map(|(name, value)| Setting {
                pipeline: spec.name.clone(),
                name: spec.full_name(name.trim()),
                value: value.to_owned(),
            })
            .filter(|setting| is_lasting(&setting.name))
            .collect();
        for Setting { name, .. } in
            new.extract_if(.., |one| without_credentials(&one.value) != one.value)
        {
            warn!("{name} holds a password or a token, so the store does not keep it");
            own.retain(|old| old.name != name);
        }
        for Setting { name, value, .. } in &new {
            let old = own.iter().find(|old| old.name == *name).map(|old| old.value.as_str());
            if old != Some(value) {
                announce(name, old, Some(value));
            }
        }
        own.retain(|old| new.iter().all(|new| new.name != old.name));
        let mut used = Vec::new();
        for Setting { name, value, .. } in &own {
            match spec.set(&format!("{name}={value}")) {
                Ok(()) => used.push(format!("{name}={value}")),
                Err(error) => warn!("{error}; `--unset {name}` forgets this setting"),
            }
        }
        if !used.is_empty() {
            info!("With the store's settings: {}", used.join(" "));
        }
        assignments.iter().try_for_each(|assignment| spec.set(assignment))?;
        for setting in new {
            own.retain(|earlier| earlier.name != setting.name);
            own.push(setting);
        }
        self.0 = [others, own].concat();
        Ok(())
    }

    pub fn save(&self, transaction: &mut Transaction) -> Result<()> {
        transaction.put(
            TABLE,
            "engine",
            &Table::from_rows(["pipeline", "name", "value"].map(text).into(), &self.0)?,
        )
    }
}

fn announce(name: &str, old: Option<&str>, new: Option<&str>) {
    match (old, new) {
        (Some(old), Some(new)) => info!("{name} was {old}, and is now {new}."),
        (Some(old), None) => info!("{name} was {old}, and is no longer set."),
        (None, new) => info!("{name} is now {}.", new.unwrap_or_default()),
    }
}
