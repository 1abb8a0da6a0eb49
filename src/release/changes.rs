//! What came, went or changed from one set of instances to another.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::engine::table::column::{Field, text, text_list};
use crate::engine::table::{Row, Table, text_of};
use crate::model::instance::by_id;

pub const TABLE: &str = "release_changes";
/// These say where a row is on one machine, or follow from its other columns.
const IGNORED: [&str; 2] = ["clone_path", "instance_hash"];

#[derive(Clone, Serialize, Deserialize)]
pub struct Change {
    pub release: String,
    pub instance_id: String,
    /// `came`, `went`, `excluded` or `changed`.
    pub change: String,
    pub columns: Vec<String>,
    pub why: Option<String>,
}

pub fn fields() -> Vec<Field> {
    vec![text("release"), text("instance_id"), text("change"), text_list("columns"), text("why")]
}

fn value<'a>(row: &'a Row, column: &str) -> &'a Value {
    row.get(column).unwrap_or(&Value::Null)
}

pub fn between(old: &BTreeMap<String, Row>, new: &BTreeMap<String, Row>) -> Vec<Change> {
    let change = |id: &String| {
        let (change, columns, why) = match (old.get(id), new.get(id)) {
            (Some(old), Some(new)) => {
                let names = new.keys().chain(old.keys().filter(|name| !new.contains_key(*name)));
                let differs = |name: &&String| {
                    !IGNORED.contains(&name.as_str()) && value(old, name) != value(new, name)
                };
                let columns: Vec<String> = names.filter(differs).cloned().collect();
                columns.first()?;
                match old["gradeable"] == true && new["gradeable"] != true {
                    true => ("excluded", Vec::new(), Some(text_of(new, "exclusion_reason"))),
                    false => ("changed", columns, None),
                }
            }
            (None, Some(new)) => {
                let why = match new["imported"] == true {
                    true => "imported",
                    false => new["exclusion_reason"].as_str().unwrap_or("sampled"),
                };
                ("came", Vec::new(), Some(why))
            }
            (_, None) => ("went", Vec::new(), None),
        };
        let (instance_id, why) = (id.clone(), why.map(str::to_owned));
        Some(Change {
            release: String::new(),
            instance_id,
            change: change.to_owned(),
            columns,
            why,
        })
    };
    BTreeSet::from_iter(old.keys().chain(new.keys())).into_iter().filter_map(change).collect()
}

/// A row for each instance that came, went or was excluded, and for each column that changed, with
/// its old and new text. The last of the `recorded` changes of a kind says why.
pub fn in_full(old: &Table, new: &Table, recorded: &[Change]) -> Result<Table> {
    let (old, new) = (by_id(old)?, by_id(new)?);
    let mut rows = Vec::new();
    for Change { instance_id: id, change, columns, why, .. } in between(&old, &new) {
        let known =
            recorded.iter().rfind(|known| known.instance_id == id && known.change == change);
        let why = known.map_or(why, |known| known.why.clone());
        let columns =
            if columns.is_empty() { vec![None] } else { columns.into_iter().map(Some).collect() };
        for column in columns {
            let [before, after] =
                [&old, &new].map(|rows| match value(rows.get(&id)?, column.as_ref()?) {
                    Value::Null => None,
                    Value::String(text) => Some(text.clone()),
                    other => Some(other.to_string()),
                });
            rows.push(json!({"instance_id": id, "change": change, "column": column, "old": before, "new": after, "why": why}));
        }
    }
    Table::from_rows(
        ["instance_id", "change", "column", "old", "new", "why"].map(text).into(),
        &rows,
    )
}
