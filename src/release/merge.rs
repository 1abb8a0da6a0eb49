//! Joins another store into this one.
//!
//! Only what cannot be worked out again is taken: repositories, validated chains, corrections,
//! imports, runs, releases and remembered results. The next run makes the other tables from those.

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::Value;
use tracing::warn;

use super::changes::Change;
use super::import::SOURCES;
use super::recorded::{IMAGES, IMPORTED, OWNER};
use super::{Listing, changes, list};
use crate::engine::error::{listed, problem};
use crate::engine::pipeline::origin;
use crate::engine::pipeline::settings::{self, Remembered};
use crate::engine::sql::output::cells;
use crate::engine::sql::{Query, Session, identifier};
use crate::engine::store::{Entry, Snapshot, Store, Transaction, parquet};
use crate::engine::table::{Row, Table, text_of};
use crate::funnel::judge::supplied::Item;
use crate::funnel::mine::earlier;
use crate::grade::ledger;

/// Tables that gain the rows for whose key they have none.
const BY_KEY: [(&str, &[&str]); 11] = [
    ("repositories", &["repo"]),
    // For chains that a force push has taken out of history.
    ("changes", &["repo", "head_sha"]),
    ("history_edges", &["repo", "pr1_head_sha", "pr2_head_sha"]),
    (IMPORTED, &["instance_id"]),
    (SOURCES, &["repo"]),
    (IMAGES, &["instance_id"]),
    ("exclusions", &["instance_id"]),
    ("selfchecks", &["round", "instance_id"]),
    ("results", &["run", "instance_id"]),
    ("result_tests", &["run", "instance_id"]),
    ("predictions", &["run", "instance_id"]),
];

/// The results that both stores have, and that are not the same.
const DIFFERING_RESULTS: &str = "
WITH both_stores AS (
    SELECT run, instance_id, attempt, instance_hash, status, x, y, patch
    FROM results LEFT JOIN predictions USING (run, instance_id, attempt)
    UNION
    SELECT run, instance_id, attempt, instance_hash, status, x, y, patch
    FROM their_results LEFT JOIN their_predictions USING (run, instance_id, attempt)
)
SELECT concat('the runs `', run, '` have other results for ', min(instance_id))
FROM (SELECT run, instance_id FROM both_stores GROUP BY run, instance_id, attempt HAVING count(*) > 1)
GROUP BY run ORDER BY run";

/// Gives the number of remembered results that `store` gains.
pub fn merge(store: &Store, transaction: &mut Transaction, other: &Store) -> Result<usize> {
    let (ours, theirs) = (transaction.snapshot().clone(), other.latest_with_tables()?);
    let mut join = Join { transaction, ours: &ours, theirs: &theirs, conflicts: Vec::new() };
    join.check_names()?;
    BY_KEY.iter().try_for_each(|(table, key)| join.by_key(table, key))?;
    join.validated_chains()?;
    ["corrections", "supplied_patches"].iter().try_for_each(|table| join.supplied(table))?;
    let names = release_names(&ours, &theirs)?;
    join.runs(&names)?;
    join.settings(other)?;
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
    let (mut releases, mut all) = (list(&ours)?, ours.rows::<Change>(changes::TABLE)?);
    for listing in list(&theirs)? {
        let name = names[&listing.name].clone();
        if releases.iter().any(|own| own.name == name) {
            continue;
        } else if name != listing.name {
            warn!(
                "this store has a release `{}` of its own; the other is `{name}` here",
                listing.name
            );
        }
        let own = theirs.rows::<Change>(changes::TABLE)?.into_iter();
        let own = own.filter(|change| change.release == listing.name);
        all.extend(own.map(|change| Change { release: name.clone(), ..change }));
        transaction.put(changes::TABLE, OWNER, &Table::from_rows(changes::fields(), &all)?)?;
        let adopted = Some(store.adopt(transaction, &listing.snapshot(other)?)?);
        let previous = listing.previous.as_ref().and_then(|name| names.get(name).cloned());
        releases.push(Listing { name, previous, adopted, ..listing });
        super::save(transaction, &releases)?;
    }
    store.absorb(transaction, other)
}

/// What each of their releases is called here. Stores that were copied from one share its releases.
fn release_names(ours: &Snapshot, theirs: &Snapshot) -> Result<BTreeMap<String, String>> {
    let (ours, theirs) = (list(ours)?, list(theirs)?);
    let is_taken = |name: &str, all: &[Listing]| all.iter().any(|one| one.name == name);
    let here = |listing: &Listing| {
        let name = &listing.name;
        match ours.iter().find(|own| own.created_at == listing.created_at) {
            Some(shared) => shared.name.clone(),
            None if !is_taken(name, &ours) => name.clone(),
            None => (2..)
                .map(|number| format!("{name}.{number}"))
                .find(|name| !is_taken(name, &ours) && !is_taken(name, &theirs))
                .unwrap_or_default(),
        }
    };
    Ok(theirs.iter().map(|listing| (listing.name.clone(), here(listing))).collect())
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

    fn runs(&mut self, releases: &BTreeMap<String, String>) -> Result<()> {
        let [mut all, theirs] = self.rows::<Value>("runs")?;
        if theirs.is_empty() {
            return Ok(());
        }
        if !all.is_empty() {
            let mut session = Session::over(self.ours)?;
            for table in ["results", "predictions"] {
                session.add_file(&format!("their_{table}"), self.theirs.path(table)?)?;
            }
            let sides =
                [self.ours, self.theirs].map(|side| parquet::schema(&side.path("results")?));
            let has_hashes =
                sides.iter().flatten().all(|one| one.index_of("instance_hash").is_ok());
            let query = DIFFERING_RESULTS
                .replace("instance_hash, ", if has_hashes { "instance_hash, " } else { "" });
            self.conflicts.extend(cells(&session.query(&Query::new("merge", query))?)?.concat());
        }
        for mut run in theirs {
            run["release"] =
                run["release"].as_str().and_then(|name| releases.get(name)).cloned().into();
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
}
