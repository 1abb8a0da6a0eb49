//! What came, went or changed in a table between two snapshots, and why.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::Snapshot;
use crate::engine::table::Row;

/// Values longer than this are named but not shown.
const LONGEST_SHOWN: usize = 40;

#[derive(Serialize)]
pub struct Difference {
    table: String,
    key: String,
    change: &'static str,
    what: String,
    why: String,
}

/// Rows are matched by the `keys` columns; rows that share a key are compared as a set.
pub fn between(
    old: &Snapshot,
    new: &Snapshot,
    table: &str,
    keys: &[String],
) -> Result<Vec<Difference>> {
    let checksum =
        |snapshot: &Snapshot| snapshot.tables.get(table).map(|entry| entry.checksum.clone());
    if checksum(old) == checksum(new) {
        return Ok(Vec::new());
    }
    let why = why(old, new, table).join("; ");
    let (before, after) = (keyed(old, table, keys)?, keyed(new, table, keys)?);
    let mut differences = Vec::new();
    for key in before.keys().chain(after.keys()).collect::<BTreeSet<_>>() {
        let (change, what) =
            match (before.get(key).map(Vec::as_slice), after.get(key).map(Vec::as_slice)) {
                (before, after) if before == after => continue,
                (Some([before]), Some([after])) => ("changed", changed_columns(before, after)),
                (Some(before), Some(after)) => {
                    ("changed", format!("{} -> {} rows", before.len(), after.len()))
                }
                (None, rows) => ("came", standing(rows)),
                (rows, None) => ("went", standing(rows)),
            };
        differences.push(Difference {
            table: table.to_owned(),
            key: key.clone(),
            change,
            what,
            why: why.clone(),
        });
    }
    Ok(differences)
}

fn keyed(snapshot: &Snapshot, table: &str, keys: &[String]) -> Result<BTreeMap<String, Vec<Row>>> {
    let mut keyed: BTreeMap<String, Vec<Row>> = BTreeMap::new();
    if !snapshot.has(table) {
        return Ok(keyed);
    }
    let rows = snapshot.read(table)?;
    if let Some(missing) = keys.iter().find(|key| !rows.column_names().contains(&key.as_str())) {
        let hint = format!(
            "name the columns that identify a row with --key: {}",
            rows.column_names().join(", ")
        );
        return Err(crate::engine::error::usage(
            format!("`{table}` has no column `{missing}`"),
            hint,
        ));
    }
    for row in rows.rows::<Row>()? {
        let key: Vec<String> = keys.iter().map(|key| plain(&row[key])).collect();
        keyed.entry(key.join(" ")).or_default().push(row);
    }
    for rows in keyed.values_mut().filter(|rows| rows.len() > 1) {
        rows.sort_by_cached_key(|row| Value::from(row.clone()).to_string());
    }
    Ok(keyed)
}

fn changed_columns(before: &Row, after: &Row) -> String {
    let names = after.keys().chain(before.keys().filter(|name| !after.contains_key(*name)));
    let changes = names.filter(|name| before.get(*name) != after.get(*name)).map(|name| {
        let [old, new] =
            [before, after].map(|row| row.get(name).map_or("absent".to_owned(), plain));
        if old.len().max(new.len()) > LONGEST_SHOWN {
            name.clone()
        } else {
            format!("{name}: {old} -> {new}")
        }
    });
    changes.collect::<Vec<_>>().join(", ")
}

fn standing(rows: Option<&[Row]>) -> String {
    match rows.unwrap_or_default() {
        [row] if row.get("kept") == Some(&Value::Bool(true)) => "kept".to_owned(),
        [row] => row.get("reason").and_then(Value::as_str).unwrap_or_default().to_owned(),
        rows => format!("{} rows", rows.len()),
    }
}

/// Where the changes to `table` began.
pub fn why(old: &Snapshot, new: &Snapshot, table: &str) -> Vec<String> {
    Vec::from_iter(causes(old, new, table, &mut BTreeSet::new()))
}

/// Follows changed inputs back to where the change began.
fn causes(
    old: &Snapshot,
    new: &Snapshot,
    table: &str,
    seen: &mut BTreeSet<String>,
) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    if !seen.insert(table.to_owned()) || new.tables.get(table).is_some_and(|entry| entry.is_echo) {
        return found;
    }
    let (before, after) = match (old.tables.get(table), new.tables.get(table)) {
        (Some(before), Some(after)) => (before, after),
        (None, _) => return [format!("`{table}` is new")].into(),
        (_, None) => return [format!("`{table}` was removed")].into(),
    };
    let changed: Vec<_> =
        after.inputs.iter().filter(|(name, sum)| before.inputs.get(*name) != Some(sum)).collect();
    if before.recipe != after.recipe {
        found.insert(format!("the SQL or settings of `{table}` changed"));
    } else if changed.is_empty() && before.checksum != after.checksum {
        found.insert(format!("`{table}` has new data"));
    }
    for (input, _) in changed {
        found.append(&mut causes(old, new, input, seen));
    }
    found
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
