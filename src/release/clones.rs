//! Finds the clones again, after the cache was deleted or the store moved to another machine.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use super::recorded::SPLITS;
use crate::engine::error::{problem, suggest, usage};
use crate::engine::store::{Snapshot, Transaction, parquet};
use crate::engine::table::{Row, Table, text_of};
use crate::funnel::mine::{demo, repositories};
use crate::git::address::{self, Address, Location};
use crate::git::clone;

/// New values for columns, by repository.
#[derive(Default)]
pub struct Moves(BTreeMap<String, Row>);

/// Gets a clone of each mined repository that `is_needed` and has none, or that `arguments` name.
pub fn find(
    snapshot: &Snapshot,
    arguments: &[String],
    is_needed: impl Fn(&str) -> bool,
    cache_dir: &Path,
) -> Result<Moves> {
    let (known, mut moves): (Vec<Row>, _) = (snapshot.rows("repositories")?, Moves::default());
    let mut named = BTreeMap::new();
    for argument in arguments {
        for Address { repo, location, .. } in address::expand(argument, &address::default_host())? {
            let names = || known.iter().map(|row| text_of(row, "repo"));
            let Some(name) = names().find(|name| name.eq_ignore_ascii_case(&repo)) else {
                let hint = match known.is_empty() {
                    true => "name the clone of imported rows with `foresight import --repo`".into(),
                    false => format!("write it as OWNER/NAME=SOURCE; {}", suggest(&repo, names())),
                };
                return Err(usage(format!("--repo: the store has not mined {repo}"), hint));
            };
            named.insert(name, location);
        }
    }
    for row in &known {
        let (repo, path) = (text_of(row, "repo"), text_of(row, "clone_path"));
        let mut columns = Row::new();
        let found = match named.get(repo) {
            Some(location) => {
                columns.insert("source".into(), location.shown().into());
                clone::obtain(location, cache_dir)?.path
            }
            None if path.is_empty()
                || !is_needed(repo)
                || crate::git::open(Path::new(path)).is_ok() =>
            {
                continue;
            }
            None if row.get("synthetic").is_some_and(|flag| flag == true) => {
                demo::materialise(cache_dir)?
            }
            None => {
                let location = Location::stored(text_of(row, "source"));
                let origin = row.get("url").and_then(|url| url.as_str());
                let gone = |error| {
                    let message = format!("the clone of {repo} cannot be had: {error:#}");
                    problem(message, format!("name one with --repo {repo}=PATH"))
                };
                repositories::obtain(&location, origin, cache_dir).map_err(gone)?.path
            }
        };
        columns.insert("clone_path".into(), found.display().to_string().into());
        if columns.iter().any(|(name, value)| row.get(name) != Some(value)) {
            moves.0.insert(repo.to_owned(), columns);
        }
    }
    Ok(moves)
}

impl Moves {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Writes the new places into the tables from which commands take them.
    pub fn apply(&self, transaction: &mut Transaction) -> Result<()> {
        let snapshot = transaction.snapshot().clone();
        let tables = ["repositories", "mined_instances", "instances"].into_iter().chain(SPLITS);
        for name in tables.filter(|name| !self.is_empty() && snapshot.has(name)) {
            let schema = parquet::schema(&snapshot.path(name)?)?;
            let mut rows: Vec<Row> = snapshot.rows(name)?;
            for row in &mut rows {
                row.extend(self.0.get(text_of(row, "repo")).cloned().unwrap_or_default());
            }
            let mut table = Table { schema, batches: Vec::new() };
            table.append(&rows)?;
            transaction.amend(name, &table)?;
        }
        Ok(())
    }
}
