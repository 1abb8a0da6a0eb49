//! A user's CSV, JSON Lines or Parquet file as a table.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use datafusion::arrow::json::reader::infer_json_schema_from_iterator;
use regex::Regex;
use serde_json::Value;
use tracing::warn;

use super::Session;
use crate::engine::csv_file::{self, CsvFile};
use crate::engine::error::problem;
use crate::engine::table::{Row, Table, column};

enum Kind {
    Delimited,
    Json,
    Parquet,
}

fn kind(path: &Path) -> Option<Kind> {
    match path.extension()?.to_str()?.to_lowercase().as_str() {
        "csv" | "tsv" | "txt" => Some(Kind::Delimited),
        "json" | "jsonl" | "ndjson" => Some(Kind::Json),
        "parquet" => Some(Kind::Parquet),
        _ => None,
    }
}

pub fn is_data_file(path: &Path) -> bool {
    kind(path).is_some()
}

pub fn add(session: &mut Session, name: &str, path: &Path) -> Result<()> {
    match kind(path) {
        Some(Kind::Delimited) => session.add_table(name, &delimited(path, csv_file::read(path)?)?),
        Some(Kind::Json) => session.add_table(name, &json(path)?),
        Some(Kind::Parquet) => session.add_file(name, path.to_owned()),
        None => Err(problem(
            format!("{}: unknown kind of file", path.display()),
            "the name must end in .csv, .tsv, .jsonl, .json or .parquet",
        )),
    }
}

/// A column is a number or a boolean only if all its values are; an empty cell is null.
fn delimited(path: &Path, file: CsvFile) -> Result<Table> {
    // Leading zeros and long runs of digits are identifiers, such as shas.
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?((0|[1-9]\d{0,17})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|\.\d+)$")
            .expect("a valid pattern")
    });
    let number = |cell: &str| {
        // Spreadsheets separate with semicolons where the comma is the decimal mark.
        let cell = if file.separator == b';' { cell.replace(',', ".") } else { cell.to_owned() };
        NUMBER.is_match(&cell).then_some(cell)
    };
    type Parse<'a> = &'a dyn Fn(&str) -> Option<Value>;
    type Column = fn(&str) -> column::Field;
    let types: [(Column, Parse); 4] = [
        (column::int, &|cell| Some(number(cell)?.parse::<i64>().ok()?.into())),
        (column::float, &|cell| Some(number(cell)?.parse::<f64>().ok()?.into())),
        (column::boolean, &|cell| Some(cell.to_lowercase().parse::<bool>().ok()?.into())),
        (column::text, &|cell| Some(cell.into())),
    ];
    let (mut columns, mut rows) = (Vec::new(), vec![Row::new(); file.records.len()]);
    for (at, name) in file.header.iter().enumerate() {
        let cells = || file.records.iter().map(|record| record.cells[at].as_str());
        let fits = |parse: Parse| {
            cells().any(|cell| !cell.is_empty())
                && cells().all(|cell| cell.is_empty() || parse(cell).is_some())
        };
        let (field, parse) = types.iter().find(|(_, parse)| fits(parse)).unwrap_or(&types[3]);
        // As text, such a column would sort and compare by its letters without a word said.
        let filled = || file.records.iter().filter(|record| !record.cells[at].is_empty());
        let odd: Vec<_> = filled().filter(|record| number(&record.cells[at]).is_none()).collect();
        if let Some(first) = odd.first().filter(|_| odd.len() * 2 <= filled().count()) {
            let (path, line, value) = (path.display(), first.line, &first.cells[at]);
            warn!("{path}:{line}: {value:?} is not a number, so all of {name:?} is text");
        }
        columns.push(field(name));
        for (row, cell) in rows.iter_mut().zip(cells()).filter(|(_, cell)| !cell.is_empty()) {
            row.insert(name.clone(), parse(cell).into());
        }
    }
    Table::from_rows(columns, &rows)
}

/// Objects one after another, or in one list.
fn json(path: &Path) -> Result<Table> {
    let bad = |what: String| {
        problem(
            format!("{}{what}", path.display()),
            "write one JSON object a line, with the same type under each key",
        )
    };
    let text = crate::engine::text::read(path)?;
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_str(&text).into_iter::<Value>() {
        match value.map_err(|error| bad(format!(":{}: {error}", error.line())))? {
            Value::Array(items) => rows.extend(items),
            item => rows.push(item),
        }
    }
    let schema =
        infer_json_schema_from_iterator(rows.iter().map(Ok)).map_err(|e| bad(format!(": {e}")))?;
    let columns = schema.fields().iter().map(|field| field.as_ref().clone()).collect();
    Table::from_rows(columns, &rows).map_err(|error| bad(format!(": {error}")))
}
