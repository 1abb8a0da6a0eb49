//! Joins another store into this one.
//!
//! Only what cannot be worked out again is taken: repositories, validated chains, corrections,
//! imports, runs, releases and remembered results. The next run makes the other tables from those.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use tracing::warn;

use super::import::SOURCES;
use super::recorded::{IMAGES, IMPORTED};
use super::{Listing, changes, list};
use crate::engine::error::{listed, problem};
use crate::engine::pipeline::origin;
use crate::engine::pipeline::settings::{self, Remembered};
use crate::engine::sql::{Query, Session, identifier};
use crate::engine::store::{Entry, Snapshot, Store, Transaction};
use crate::engine::table::{Row, Table, text_of};
use crate::funnel::judge::supplied::Item;
use crate::funnel::mine::earlier;
use crate::grade::ledger;

/// Tables that gain the rows for whose key they have none.
const BY_KEY: [(&str, &[&str]); 10] = [
    ("repositories", &["repo"]),
    (IMPORTED, &["instance_id"]),
    (SOURCES, &["repo"]),
    (IMAGES, &["instance_id"]),
    ("exclusions", &["instance_id"]),
    ("selfchecks", &["round", "instance_id"]),
    ("results", &["run", "instance_id"]),
    ("result_tests", &["run", "instance_id"]),
    ("predictions", &["run", "instance_id"]),
    (changes::TABLE, &["release"]),
];

/// Gives the number of remembered results that `store` gains.
pub fn merge(store: &Store, transaction: &mut Transaction, other: &Store) -> Result<usize> {
    let (ours, theirs) = (transaction.snapshot().clone(), other.latest_with_tables()?);
    let mut join = Join { transaction, ours: &ours, theirs: &theirs, conflicts: Vec::new() };
    join.check_names()?;
    BY_KEY.iter().try_for_each(|(table, key)| join.by_key(table, key))?;
    join.validated_chains()?;
    ["corrections", "supplied_patches"].iter().try_for_each(|table| join.supplied(table))?;
    join.runs()?;
    join.settings(other)?;
    let new_releases = join.new_releases()?;
    if !join.conflicts.is_empty() {
        let conflicts = listed(join.conflicts.into_iter());
        return Err(problem(
            format!(
                "{} cannot be merged, and nothing was changed:{conflicts}",
                other.dir().display()
            ),
            "settle these in either store; `store delete-run` and `repositories.forget` take things out",
        ));
    }
    let mut releases = list(&ours)?;
    for listing in new_releases {
        let adopted = Some(store.adopt(transaction, &listing.snapshot(other)?)?);
        releases.push(Listing { adopted, ..listing });
        super::save(transaction, &releases)?;
    }
    store.absorb(transaction, other)
}

struct Join<'a> {
    transaction: &'a mut Transaction,
    ours: &'a Snapshot,
    theirs: &'a Snapshot,
    conflicts: Vec<String>,
}

impl Join<'_> {
    /// With a stage's table that no stage wrote, the stage runs again.
    fn entry(&self, table: &str) -> Entry {
        let found = self.ours.tables.get(table).or(self.theirs.tables.get(table));
        let entry = found.cloned().unwrap_or_default();
        Entry { recipe: if entry.recipe.is_empty() { "" } else { "merged" }.into(), ..entry }
    }

    fn rows<T: serde::de::DeserializeOwned>(&self, table: &str) -> Result<[Vec<T>; 2]> {
        Ok([self.ours.rows(table)?, self.theirs.rows(table)?])
    }

    /// A repository's short name starts its instance ids, so it must mean the same in both.
    fn check_names(&mut self) -> Result<()> {
        let [ours, theirs] = self.rows::<Row>("repositories")?;
        let names = |row: &Row| ["repo", "name"].map(|column| text_of(row, column).to_owned());
        for [repo, name] in theirs.iter().map(names).filter(|[_, name]| !name.is_empty()) {
            for [own_repo, own_name] in ours.iter().map(names).filter(|[_, name]| !name.is_empty())
            {
                if own_repo.eq_ignore_ascii_case(&repo) != own_name.eq_ignore_ascii_case(&name) {
                    self.conflicts.push(format!("ids start with `{own_name}` for {own_repo} here, and `{name}` for {repo} there"));
                }
            }
        }
        Ok(())
    }

    fn by_key(&mut self, table: &str, key: &[&str]) -> Result<()> {
        if !self.theirs.has(table) {
            return Ok(());
        }
        let mut session = Session::over(self.ours)?;
        session.add_file("theirs", self.theirs.path(table)?)?;
        let key = Vec::from_iter(key.iter().map(|column| identifier(column))).join(", ");
        let query = match self.ours.has(table) {
            true => format!(
                "SELECT * FROM {table} UNION ALL BY NAME SELECT * FROM theirs LEFT ANTI JOIN {table} USING ({key})"
            ),
            false => "SELECT * FROM theirs".to_owned(),
        };
        let (rows, entry) = (session.stream(&Query::new(table, query))?, self.entry(table));
        self.transaction.put_batches(table, rows, entry)
    }

    fn validated_chains(&mut self) -> Result<()> {
        let (mut all, mut chains) = (earlier::of(self.ours)?, BTreeMap::<String, Row>::new());
        for row in all.rows::<Row>()?.into_iter().chain(earlier::of(self.theirs)?.rows()?) {
            let known =
                chains.entry(text_of(&row, "instance_id").to_owned()).or_insert(row.clone());
            known.extend(row.into_iter().filter(|(_, value)| *value == true));
        }
        all.batches.clear();
        all.append(&Vec::from_iter(chains.into_values()))?;
        let entry = self.entry(earlier::TABLE);
        self.transaction.put_with(earlier::TABLE, &all, entry)
    }

    fn supplied(&mut self, table: &str) -> Result<()> {
        let [mut all, theirs] = self.rows::<Item>(table)?;
        if theirs.is_empty() {
            return Ok(());
        }
        for item in theirs {
            match all.iter().find(|own| own.subject() == item.subject()) {
                Some(own) if (&own.value, &own.patch) == (&item.value, &item.patch) => {}
                Some(_) => {
                    let (id, what) = (item.instance_id, item.verdict.unwrap_or("port".into()));
                    self.conflicts
                        .push(format!("the two stores were given another `{what}` for {id}"));
                }
                // A file at the same path on this machine would be another.
                None => all.push(Item { read_from: Default::default(), ..item }),
            }
        }
        all.sort_by_cached_key(Item::subject);
        let mut merged = Table { batches: Vec::new(), ..self.theirs.read(table)? };
        merged.append(&all)?;
        let entry = self.entry(table);
        self.transaction.put_with(table, &merged, entry)
    }

    fn runs(&mut self) -> Result<()> {
        let [mut all, theirs] = self.rows::<Value>("runs")?;
        if theirs.is_empty() {
            return Ok(());
        }
        for run in theirs {
            let Some(own) = all.iter_mut().find(|own| own["run"] == run["run"]) else {
                all.push(run);
                continue;
            };
            match ledger::joined(own.as_object().unwrap_or(&Row::new()), &run) {
                Ok(joined) => *own = joined,
                Err(names) => self.conflicts.push(format!(
                    "the runs {} differ in {}",
                    run["run"],
                    names.join(", ")
                )),
            }
        }
        let entry = self.entry("runs");
        self.transaction.put_with("runs", &ledger::runs_table(&all)?, entry)
    }

    /// This store's stand, if it has been run at all.
    fn settings(&mut self, other: &Store) -> Result<()> {
        if !self.ours.has("repositories") {
            return [settings::TABLE, origin::TABLE]
                .iter()
                .try_for_each(|table| self.by_key(table, &["pipeline"]));
        }
        let mut differences = Remembered::of(self.ours)?.differences(&Remembered::of(self.theirs)?);
        let files =
            |side| origin::Recorded::main(side).map(|main| main.unwrap_or_default().texts());
        let (own, their) = (files(self.ours)?, files(self.theirs)?);
        differences.extend(
            own.keys()
                .chain(their.keys())
                .filter(|path| own.get(*path) != their.get(*path))
                .cloned(),
        );
        if !differences.is_empty() {
            let (place, names) = (other.dir().display(), Vec::from_iter(differences).join(", "));
            warn!("{place} differs in {names}; this store's settings will apply to its chains");
        }
        Ok(())
    }

    fn new_releases(&mut self) -> Result<Vec<Listing>> {
        let (ours, mut theirs) = (list(self.ours)?, list(self.theirs)?);
        theirs.retain(|listing| {
            let own = ours.iter().find(|own| own.name == listing.name);
            // Stores that were copied from one share its releases.
            if own.is_some_and(|own| own.created_at != listing.created_at) {
                self.conflicts.push(format!("each has a release `{}` of its own", listing.name));
            }
            own.is_none()
        });
        Ok(theirs)
    }
}
