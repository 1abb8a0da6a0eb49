//! Releases: named sets of instances that never change.
//!
//! A release is a pinned snapshot, whose table `release_instances` has its rows. So it also holds the
//! evidence and the settings of its time. The table `releases` lists them, and `release_changes`
//! says how each differs from the one before. A [`Draft`] is what the next would hold.

mod audit;
pub mod changes;
pub mod clones;
mod draft;
pub mod hub;
pub mod import;
pub mod merge;
pub mod recorded;
mod upgrade;

use std::collections::BTreeMap;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;

pub use self::draft::{Draft, Request};
use self::recorded::{IMPORTED, OWNER};
pub use self::upgrade::upgrade;
use crate::engine::error::{problem, suggest, usage};
use crate::engine::pipeline::operator::Registry;
use crate::engine::project::Project;
use crate::engine::sql::{Query, Session, quote};
use crate::engine::store::{Snapshot, Store, Transaction, check_name};
use crate::engine::table::column::{int, text, text_list, timestamp};
use crate::engine::table::{Row, Table, text_of};
use crate::grade;
use crate::model::instance;

const RELEASES: &str = "releases";
const ROWS: &str = "release_instances";
const FILES: &str = "release_files";
/// A release never goes, even when the store goes back.
pub const LASTING: [&str; 2] = [RELEASES, changes::TABLE];

pub fn register(registry: &mut Registry) {
    // Hands the funnel what `import`, `selfcheck`, `images` and `eval` have recorded.
    registry.source("recorded", recorded::Recorded::create);
    // Finds an imported row's four commits, by its patches where the row does not name them.
    registry.operator("find_commits", import::FindCommits::create);
}

/// A row of `releases`.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Listing {
    pub name: String,
    /// The command that made it. Each release follows the last, but an import stands alone.
    pub command: String,
    pub previous: Option<String>,
    pub instances: usize,
    snapshot: u64,
    /// For one that came with another store, the name under which its snapshot is kept.
    adopted: Option<String>,
    created_at: DateTime<Utc>,
    /// The instances that were dropped on request, from this release or an earlier one.
    dropped: Vec<String>,
}

impl Listing {
    fn snapshot(&self, store: &Store) -> Result<Snapshot> {
        self.adopted
            .as_ref()
            .map_or_else(|| store.snapshot(self.snapshot), |name| store.adopted(name))
    }
}

pub struct Release {
    pub listing: Listing,
    /// The store as it was, with the release's rows as `instances`.
    pub snapshot: Snapshot,
}

impl Release {
    pub fn open(store: &Store, name: &str) -> Result<Self> {
        let all = list(&store.latest()?)?;
        let Some(listing) = all.iter().find(|listing| listing.name == name) else {
            let hint = match all.is_empty() {
                true => "`foresight release NAME` makes one".to_owned(),
                false => suggest(name, all.iter().map(|listing| &listing.name)),
            };
            return Err(usage(format!("{}: no release `{name}`", store.dir().display()), hint));
        };
        Ok(Self::within(listing.clone(), listing.snapshot(store)?))
    }

    /// The newest that is no import, and if there is a choice, that was made in this store.
    pub fn last(store: &Store, snapshot: &Snapshot) -> Result<Option<Self>> {
        let made = list(snapshot)?.into_iter().filter(|listing| listing.command != "import");
        let last = made.max_by_key(|listing| listing.adopted.is_none());
        last.map(|listing| Self::open(store, &listing.name)).transpose()
    }

    /// The newest release of each store that has been merged in since `last` was made.
    fn merged_since(store: &Store, snapshot: &Snapshot, last: Option<&Self>) -> Result<Vec<Self>> {
        let all = list(snapshot)?;
        let is_last = |one: &Listing| last.is_some_and(|last| last.listing.name == one.name);
        let is_followed =
            |one: &Listing| all.iter().any(|next| next.previous.as_ref() == Some(&one.name));
        let since =
            all.iter().rev().take_while(|one| one.adopted.is_some() || one.command == "import");
        let newest =
            since.filter(|one| one.command != "import" && !is_last(one) && !is_followed(one));
        newest.map(|listing| Self::open(store, &listing.name)).collect()
    }

    fn within(listing: Listing, mut snapshot: Snapshot) -> Self {
        // Without their tables, the splits are views of the release's rows.
        let is_split = |name: &str| recorded::SPLITS.contains(&name);
        snapshot.tables.retain(|name, entry| !grade::owns(entry) && !is_split(name));
        if let Some(rows) = snapshot.tables.get(ROWS).cloned() {
            snapshot.tables.insert("instances".to_owned(), rows);
        }
        Self { listing, snapshot }
    }

    /// Makes `rows` a release, once `transaction` is committed.
    fn freeze(
        transaction: &mut Transaction,
        project: &Project,
        mut listing: Listing,
        rows: &Table,
    ) -> Result<Self> {
        check_name(&listing.name, "the name of a release")?;
        let mut all = list(transaction.snapshot())?;
        if all.iter().any(|other| other.name == listing.name) {
            let hint = "a release never changes, so choose a new name";
            return Err(problem(format!("there is a release `{}` already", listing.name), hint));
        }
        (listing.instances, listing.snapshot, listing.created_at) =
            (rows.len(), transaction.pin(), Utc::now());
        all.push(listing.clone());
        save(transaction, &all)?;
        transaction.put(ROWS, OWNER, rows)?;
        let files = project
            .edited_files()
            .into_iter()
            .map(|(path, text)| json!({"path": path, "text": text}));
        transaction.put(
            FILES,
            OWNER,
            &Table::from_rows(vec![text("path"), text("text")], &Vec::from_iter(files))?,
        )?;
        Ok(Self::within(listing, transaction.snapshot().clone()))
    }

    pub fn rows(&self) -> Result<Table> {
        self.snapshot.read("instances")
    }

    /// The pipelines and queries as they were.
    pub fn project(&self) -> Result<Project> {
        let file = |row: Row| (text_of(&row, "path").to_owned(), text_of(&row, "text").to_owned());
        Ok(Project::frozen(self.snapshot.rows(FILES)?.into_iter().map(file).collect()))
    }

    /// Its rows, with the clones that the store has now.
    pub fn rows_here(&self, now: &Snapshot) -> Result<Table> {
        let mut clones = BTreeMap::new();
        for table in ["instances", "repositories"].into_iter().filter(|table| now.has(table)) {
            let query = format!(
                "SELECT DISTINCT repo, clone_path FROM {table} WHERE clone_path IS NOT NULL"
            );
            let found: Vec<Row> = Session::over(now)?.rows(&Query::new("clones", query))?;
            clones.extend(
                found
                    .iter()
                    .map(|row| (text_of(row, "repo").to_owned(), row["clone_path"].clone())),
            );
        }
        let table = self.rows()?;
        let mut rows: Vec<Row> = table.rows()?;
        for row in &mut rows {
            row.extend(
                clones
                    .get(text_of(row, "repo"))
                    .map(|path| ("clone_path".to_owned(), path.clone())),
            );
        }
        Table::from_rows(instance::fields_with(&[&table]), &rows)
    }

    /// Its tables, and the results of the runs that were graded on it by name.
    pub fn with_results(&self, store: &Store) -> Result<Transaction> {
        let (now, mut view) =
            (store.latest()?, Transaction::dry_run(store, self.snapshot.clone())?);
        let runs: Vec<Row> = now.rows("runs")?;
        let ours = runs.iter().filter(|run| text_of(run, "release") == self.listing.name);
        let names: Vec<String> = ours.map(|run| quote(text_of(run, "run"))).collect();
        for (table, _) in grade::ledger::TABLES.iter().filter(|_| !names.is_empty()) {
            let query = format!("SELECT * FROM {table} WHERE run IN ({})", names.join(", "));
            view.put(table, OWNER, &Session::over(&now)?.query(&Query::new(*table, query))?)?;
        }
        Ok(view)
    }

    /// Lets `work` grade with these rows as the store's instances. Only grading's tables are kept.
    pub fn grading<T>(
        &self,
        transaction: &mut Transaction,
        work: impl FnOnce(&mut Transaction) -> Result<T>,
    ) -> Result<T> {
        let before = transaction.snapshot().clone();
        let table = self.rows_here(&before)?;
        let mut imported: Vec<Row> = table.rows()?;
        imported.retain(|row| row["imported"] == true);
        transaction.put("instances", OWNER, &table)?;
        transaction.put(IMPORTED, OWNER, &Table::from_rows(instance::fields(), &imported)?)?;
        let done = work(transaction)?;
        transaction.retain(|_, entry| grade::owns(entry));
        for (name, entry) in before.tables.into_iter().filter(|(_, entry)| !grade::owns(entry)) {
            transaction.set_entry(&name, entry);
        }
        Ok(done)
    }
}

fn save(transaction: &mut Transaction, all: &[Listing]) -> Result<()> {
    let mut columns = Vec::from(["name", "command", "previous"].map(text));
    columns.extend(["instances", "snapshot"].map(int));
    columns.extend([text("adopted"), timestamp("created_at"), text_list("dropped")]);
    transaction.put(RELEASES, OWNER, &Table::from_rows(columns, all)?)
}

/// Oldest first.
pub fn list(snapshot: &Snapshot) -> Result<Vec<Listing>> {
    snapshot.rows(RELEASES)
}

/// The release `name`, the one that it follows, and so on.
pub fn lineage(snapshot: &Snapshot, name: &str) -> Result<Vec<String>> {
    let all = list(snapshot)?;
    let previous = |name: &String| all.iter().find(|one| one.name == *name)?.previous.clone();
    Ok(std::iter::successors(Some(name.to_owned()), previous).collect())
}

/// The first of `names` that no release has.
fn free_name(snapshot: &Snapshot, mut names: impl Iterator<Item = String>) -> Result<String> {
    let taken = list(snapshot)?;
    Ok(names.find(|name| taken.iter().all(|other| other.name != *name)).unwrap_or_default())
}
