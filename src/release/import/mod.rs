//! Reads a dataset in the card's columns into the store, whoever wrote it.

mod check;
mod commits;
mod files;
mod heads;
mod instance;
mod values;

use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::{Value, json};
use tracing::{info, warn};

pub use self::check::{Checker, SOURCES, name_sources};
pub use self::commits::FindCommits;
use self::files::Source;
use super::recorded::{self, IMPORTED, OWNER};
use super::{Listing, Release};
use crate::engine::error::{listed, problem};
use crate::engine::project::Project;
use crate::engine::sql::output::cells;
use crate::engine::sql::{Query, Session};
use crate::engine::store::{Store, Transaction};
use crate::engine::table::{Row, Table, text_of};
use crate::model::instance as columns;
use crate::model::instance::by_id;

const GRADED_BY: [&str; 4] =
    ["problem_statement", "FAIL_TO_PASS", "PASS_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"];

const HIDDEN: &str = "SELECT instance_id FROM imported_instances
    WHERE instance_id IN (SELECT instance_id FROM instances WHERE imported_from IS NULL) ORDER BY 1";

/// The rows of one dataset, by id.
pub struct Import {
    origin: String,
    pub rows: BTreeMap<String, Row>,
}

impl Import {
    /// `source` is a folder, a file or a dataset on the Hub. Unless told to `skip_bad_rows`, one
    /// bad row refuses all: a split that is short of rows gives other scores.
    pub fn read(source: &str, only_split: Option<&str>, skip_bad_rows: bool) -> Result<Self> {
        let Source { origin, files } = files::read(source, only_split)?;
        let mut rows: BTreeMap<String, Row> = BTreeMap::new();
        let (mut places, mut faults) = (BTreeMap::new(), Vec::new());
        let mut differing = Vec::new();
        for file in &files {
            for (place, given) in &file.rows {
                let row = match instance::convert(given, file.split, &origin) {
                    Ok(row) => row,
                    Err(why) => {
                        faults.push(format!("{place}: {why}"));
                        continue;
                    }
                };
                let id = text_of(&row, "instance_id").to_owned();
                if let Some(first) = places.insert((file.split, id.clone()), place) {
                    faults.push(format!("{place}: duplicate instance_id `{id}`, also at {first}"));
                } else if let Some(earlier) = rows.remove(&id) {
                    if GRADED_BY.iter().any(|column| earlier[*column] != row[*column]) {
                        differing.push(id.clone());
                    }
                    rows.insert(id, in_both_splits(earlier, row));
                } else {
                    rows.insert(id, row);
                }
            }
        }
        if !differing.is_empty() {
            warn!(
                "these rows have another task or other tests in each split, and are graded \
                 as in `verified`; to score `test` as published, import with --split test:{}",
                listed(differing.into_iter())
            );
        }
        let (count, list) = (faults.len(), listed(faults.into_iter()));
        if count > 0 && (rows.is_empty() || !skip_bad_rows) {
            return Err(problem(
                format!("{count} row(s) cannot be imported, so none was:{list}"),
                "mend them, or leave them out with --skip-bad-rows",
            ));
        } else if count > 0 {
            warn!("{count} row(s) are left out:{list}");
        } else if rows.is_empty() {
            return Err(problem(format!("{source}: no rows"), "name a dataset that has some"));
        }
        if let plain @ 1.. = rows.values().filter(|row| !instance::has_pr2(row)).count() {
            info!("{plain} row(s) have no PR2. They are graded for X, and their Y is null.");
        }
        Ok(Self { origin, rows })
    }

    /// Adds the rows to `instances`. With `replace`, all that was imported before goes.
    pub fn store(
        &self,
        project: &Project,
        transaction: &mut Transaction,
        replace: bool,
    ) -> Result<()> {
        let earlier = recorded::read_or_empty(transaction.snapshot(), IMPORTED, columns::fields())?;
        let mut all = if replace { BTreeMap::new() } else { by_id(&earlier)? };
        for (id, row) in &self.rows {
            let old = all.insert(id.clone(), row.clone());
            let from = old.as_ref().map(|old| text_of(old, "imported_from"));
            if let Some(from) = from.filter(|from| *from != self.origin) {
                warn!("{id} replaces the row imported from {from}");
            }
        }
        let all: Vec<Row> = all.into_values().collect();
        transaction.put(IMPORTED, OWNER, &Table::from_rows(columns::fields(), &all)?)?;
        recorded::refresh_instances(project, transaction)?;
        let hidden = Session::over(transaction.snapshot())?.query(&Query::new("import", HIDDEN))?;
        if !hidden.is_empty() {
            let ids = listed(cells(&hidden)?.concat().into_iter());
            warn!(
                "chains mined here have these ids and another base_commit, and hide the \
                 imported rows; import them into a store of their own:{ids}"
            );
        }
        Ok(())
    }

    /// Makes these rows a release, named after their source unless it has a `name`. The same rows
    /// imported again keep the release that they have.
    pub fn freeze(
        &self,
        project: &Project,
        store: &Store,
        transaction: &mut Transaction,
        name: Option<&str>,
    ) -> Result<String> {
        let snapshot = transaction.snapshot();
        let mut rows: Vec<Row> = snapshot.rows("imported_instances")?;
        rows.retain(|row| self.rows.contains_key(text_of(row, "instance_id")));
        let rows = recorded::with_hashes(
            project,
            &Table::from_rows(columns::fields(), &rows)?,
            columns::fields(),
        )?;
        for listing in
            super::list(snapshot)?.into_iter().filter(|listing| listing.command == "import")
        {
            if name.is_none_or(|name| name == listing.name)
                && listing.instances == rows.len()
                && by_id(&Release::open(store, &listing.name)?.rows()?)? == by_id(&rows)?
            {
                return Ok(listing.name);
            }
        }
        let plain =
            self.origin.replace(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_', "-");
        let stem =
            if plain.starts_with(char::is_alphabetic) { plain } else { format!("import-{plain}") };
        let names =
            std::iter::once(stem.clone()).chain((2..).map(|number| format!("{stem}-{number}")));
        let name =
            name.map_or_else(|| super::free_name(snapshot, names), |name| Ok(name.to_owned()))?;
        let listing = Listing { name, command: "import".to_owned(), ..Listing::default() };
        Ok(Release::freeze(transaction, project, listing, &rows)?.listing.name)
    }
}

/// The verified row is the one that was judged more strictly; the other fills its gaps.
fn in_both_splits(one: Row, other: Row) -> Row {
    let is_verified = one["splits"] == json!(["verified"]);
    let (mut verified, test) = if is_verified { (one, other) } else { (other, one) };
    for (column, value) in test.into_iter().filter(|(column, _)| column != "exclusion_reason") {
        if verified.get(&column).is_none_or(Value::is_null) {
            verified.insert(column, value);
        }
    }
    verified.insert("splits".to_owned(), json!(["test", "verified"]));
    verified
}
