//! What each table and column means, from `queries/dictionary.toml`.

use std::collections::BTreeMap;

use anyhow::Result;
use datafusion::arrow::datatypes::{DataType, Schema};
use serde::Deserialize;
use serde_json::json;

use crate::engine::error::problem;
use crate::engine::project::{Project, built_in};
use crate::engine::table::{Table, column};

const PATH: &str = "queries/dictionary.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dictionary {
    tables: BTreeMap<String, String>,
    /// By `table.column`, or by `column` for what means the same in every table.
    columns: BTreeMap<String, String>,
    /// By reason code, in which one `*` stands for any text.
    #[serde(default)]
    reasons: BTreeMap<String, String>,
}

impl Dictionary {
    /// The project's entries, and the built-in ones that it lacks.
    pub fn load(project: &Project) -> Result<Self> {
        let parse = |text: &str| {
            let hint = "it has [tables], [columns] and [reasons], each of name = \"text\"";
            toml::from_str::<Self>(text).map_err(|error| problem(format!("{PATH}: {error}"), hint))
        };
        let (mut all, own) =
            (parse(built_in(PATH).unwrap_or_default())?, parse(&project.read(PATH)?)?);
        all.tables.extend(own.tables);
        all.columns.extend(own.columns);
        all.reasons.extend(own.reasons);
        Ok(all)
    }

    pub fn meaning(&self, table: &str, column: &str) -> Option<&String> {
        self.columns.get(&format!("{table}.{column}")).or(self.columns.get(column))
    }

    /// Of the patterns that fit `code`, the longest counts.
    pub fn reason(&self, code: &str) -> Option<&String> {
        let fits = |pattern: &str| {
            pattern
                .split_once('*')
                .is_some_and(|(start, end)| code.starts_with(start) && code.ends_with(end))
        };
        let patterns = self.reasons.iter().filter(|(pattern, _)| fits(pattern));
        self.reasons
            .get(code)
            .or_else(|| Some(patterns.max_by_key(|(pattern, _)| pattern.len())?.1))
    }

    pub fn describes(&self, table: &str) -> bool {
        self.tables.contains_key(table)
    }

    /// `tables` are names and, where known, numbers of rows.
    pub fn tables<'a>(
        &self,
        tables: impl Iterator<Item = (&'a str, Option<u64>)>,
    ) -> Result<Table> {
        let rows = tables.map(|(name, rows)| {
            json!({"table_name": name, "rows": rows, "description": self.tables.get(name)})
        });
        let columns =
            vec![column::text("table_name"), column::int("rows"), column::text("description")];
        Table::from_rows(columns, &rows.collect::<Vec<_>>())
    }

    pub fn columns(&self, table: &str, schema: &Schema) -> Result<Table> {
        let rows = schema.fields().iter().map(|field| {
            let name = field.name();
            let description = self.meaning(table, name);
            json!({"column_name": name, "data_type": type_name(field.data_type()), "description": description})
        });
        let columns = ["column_name", "data_type", "description"].map(column::text).to_vec();
        Table::from_rows(columns, &rows.collect::<Vec<_>>())
    }
}

fn type_name(kind: &DataType) -> String {
    match kind {
        DataType::Utf8 => "text".to_owned(),
        DataType::Timestamp(..) => "timestamp".to_owned(),
        DataType::List(item) => format!("list of {}", type_name(item.data_type())),
        DataType::Struct(fields) => {
            format!(
                "({})",
                fields.iter().map(|field| field.name().as_str()).collect::<Vec<_>>().join(", ")
            )
        }
        kind if kind.is_integer() => "integer".to_owned(),
        kind if kind.is_floating() => "float".to_owned(),
        other => other.to_string().to_lowercase(),
    }
}
