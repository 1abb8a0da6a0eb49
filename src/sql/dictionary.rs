//! What each table and column means, from `queries/dictionary.toml`.

use std::collections::BTreeMap;

use anyhow::Result;
use datafusion::arrow::datatypes::{DataType, Schema};
use serde::Deserialize;
use serde_json::json;

use crate::error::problem;
use crate::project::{Project, built_in};
use crate::table::{Table, column};

const PATH: &str = "queries/dictionary.toml";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Dictionary {
    tables: BTreeMap<String, String>,
    /// By `table.column`, or by `column` for what means the same in every table.
    columns: BTreeMap<String, String>,
}

impl Dictionary {
    /// The project's entries, and the built-in ones that it lacks.
    pub fn load(project: &Project) -> Result<Self> {
        let parse = |text: &str| {
            let hint = "it has [tables] and [columns], each of name = \"text\"";
            toml::from_str::<Self>(text).map_err(|error| problem(format!("{PATH}: {error}"), hint))
        };
        let (mut all, own) =
            (parse(built_in(PATH).unwrap_or_default())?, parse(&project.read(PATH)?)?);
        all.tables.extend(own.tables);
        all.columns.extend(own.columns);
        Ok(all)
    }

    pub fn meaning(&self, table: &str, column: &str) -> Option<&String> {
        self.columns.get(&format!("{table}.{column}")).or(self.columns.get(column))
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
