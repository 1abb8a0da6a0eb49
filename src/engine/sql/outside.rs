//! A user's CSV, JSON Lines or Parquet file as a table.

use std::collections::BTreeSet;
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
use crate::engine::project::Project;
use crate::engine::store::parquet;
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
        Some(Kind::Parquet) => session.add_file(name, path.to_owned()),
        _ => session.add_table(name, &load(path, || crate::engine::text::read(path))?),
    }
}

pub fn read(project: &Project, path: &str) -> Result<Table> {
    load(&project.path(path), || project.read(path))
}

fn load(path: &Path, text: impl FnOnce() -> Result<String>) -> Result<Table> {
    match kind(path) {
        Some(Kind::Delimited) => {
            delimited(path, csv_file::parse(&path.display().to_string(), &text()?)?)
        }
        Some(Kind::Json) => json(path, &text()?),
        Some(Kind::Parquet) => parquet::read(path),
        None => Err(problem(
            format!("{}: unknown kind of file", path.display()),
            "the name must end in .csv, .tsv, .jsonl, .json or .parquet",
        )),
    }
}

/// The first of a column's `numbers` that might not mean what it would be read as, and why.
fn ambiguous<'a>(
    numbers: &[(u64, &'a str)],
    separator: u8,
) -> Option<(u64, &'a str, &'static str)> {
    let decimals =
        |cell: &'a str| Some(cell.split_once(['.', ','])?.1).filter(|_| !cell.contains(['e', 'E']));
    let lengths: BTreeSet<usize> =
        numbers.iter().filter_map(|(_, cell)| Some(decimals(cell)?.len())).collect();
    let wholes = BTreeSet::from_iter(numbers.iter().filter_map(|(_, cell)| cell.split('.').next()));
    let is_one_series = lengths.contains(&2) && wholes.len() == 1 && !wholes.contains("0");
    numbers.iter().find_map(|&(line, cell)| {
        let why = match decimals(cell) {
            Some(digits) if separator == b';' && cell.contains('.') && digits.len() == 3 => {
                "may have a thousands separator"
            }
            // Prices have a fixed number of decimals, and programs write none that are idle.
            Some(digits)
                if digits.len() > 1
                    && digits.ends_with('0')
                    && (lengths.len() > 1 || is_one_series && cell.contains('.')) =>
            {
                "may be a version"
            }
            None if !lengths.is_empty()
                && cell.parse::<i64>().is_ok_and(|whole| whole.abs() > 1 << 53) =>
            {
                "is too long for a column of fractions"
            }
            _ => return None,
        };
        Some((line, cell, why))
    })
}

/// A column is a number or a boolean only if all its values are; an empty cell is null.
fn delimited(path: &Path, file: CsvFile) -> Result<Table> {
    // Leading zeros and long runs of digits are identifiers, such as shas.
    static NUMBER: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^[-+]?((0|[1-9]\d{0,17})(\.\d+([eE][-+]?\d+)?|[eE][-+]\d+)?|\.\d+)$")
            .expect("a valid pattern")
    });
    static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"^-?\d{1,3}([,.'\s]\d{3})+([.,]\d+)?$").expect("a valid pattern")
    });
    if let Some(last) =
        file.records.last().filter(|last| last.cells[0].eq_ignore_ascii_case("total"))
    {
        warn!(
            "{}:{}: this looks like a row of totals, and is read as any other",
            path.display(),
            last.line
        );
    }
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
        let mut chosen = types.iter().find(|(_, parse)| fits(parse)).unwrap_or(&types[3]);
        let filled = file.records.iter().map(|record| (record.line, record.cells[at].as_str()));
        let (numbers, odd): (Vec<_>, Vec<_>) = filled
            .filter(|(_, cell)| !cell.is_empty())
            .partition(|(_, cell)| number(cell).is_some());
        let doubt = match odd.first() {
            Some(&(line, cell)) => (odd.len() <= numbers.len() || GROUPED.is_match(cell))
                .then_some((line, cell, "is not a number")),
            None => ambiguous(&numbers, file.separator),
        };
        // As text, such a column would sort and compare by its letters without a word said.
        if let Some((line, cell, why)) = doubt {
            warn!("{}:{line}: {cell:?} {why}, so all of {name:?} is text", path.display());
            chosen = &types[3];
        }
        let (field, parse) = chosen;
        columns.push(field(name));
        for (row, cell) in rows.iter_mut().zip(cells()).filter(|(_, cell)| !cell.is_empty()) {
            row.insert(name.clone(), parse(cell).into());
        }
    }
    Table::from_rows(columns, &rows)
}

/// Objects one after another, or in one list.
fn json(path: &Path, text: &str) -> Result<Table> {
    let bad = |what: String| {
        problem(
            format!("{}{what}", path.display()),
            "write one JSON object a line, with the same type under each key",
        )
    };
    let mut rows = Vec::new();
    for value in serde_json::Deserializer::from_str(text).into_iter::<Value>() {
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
