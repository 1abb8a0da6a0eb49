//! Writes a table in the format that the user asked for.

use std::io::Write;

use anyhow::Result;
use comfy_table::{CellAlignment, ContentArrangement, presets};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::engine::store::parquet;
use crate::engine::table::{Row, Table, json_lines};
use crate::engine::text::printable;

#[derive(Clone, Copy, Debug, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Table,
    Csv,
    Json,
    Jsonl,
    Markdown,
    Parquet,
}

pub fn write(out: &mut (impl Write + Send), table: &Table, format: Format) -> Result<()> {
    match format {
        Format::Table => writeln!(out, "{}", drawn(table)?)?,
        Format::Markdown => write_markdown(out, table)?,
        Format::Csv => out.write_all(&spreadsheet_safe_csv(table)?)?,
        Format::Json => {
            let rows: Vec<serde_json::Value> = table.rows()?;
            writeln!(out, "{}", serde_json::to_string_pretty(&rows)?)?;
        }
        Format::Jsonl => {
            for batch in &table.batches {
                out.write_all(&json_lines(batch)?)?;
            }
        }
        Format::Parquet => parquet::write(out, table)?,
    }
    Ok(())
}

/// Every value as text; null is empty.
pub fn cells(table: &Table) -> Result<Vec<Vec<String>>> {
    let options = FormatOptions::default();
    let mut rows = Vec::with_capacity(table.len());
    for batch in &table.batches {
        let columns =
            batch.columns().iter().map(|column| ArrayFormatter::try_new(column, &options));
        let columns = columns.collect::<Result<Vec<_>, _>>()?;
        for row in 0..batch.num_rows() {
            rows.push(columns.iter().map(|column| column.value(row).to_string()).collect());
        }
    }
    Ok(rows)
}

/// Text that a spreadsheet would run as a formula gets a leading `'`. Lists are written as JSON.
fn spreadsheet_safe_csv(table: &Table) -> Result<Vec<u8>> {
    let inert = |text: &str| {
        let is_formula =
            text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']);
        if is_formula { format!("'{text}") } else { text.to_owned() }
    };
    let fields = table.schema.fields();
    let nested: Vec<Row> = if fields.iter().any(|field| field.data_type().is_nested()) {
        table.rows()?
    } else {
        Vec::new()
    };
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(table.column_names().into_iter().map(inert))?;
    for (at, row) in cells(table)?.into_iter().enumerate() {
        writer.write_record(row.into_iter().zip(fields).map(
            |(cell, field)| match field.data_type() {
                kind if kind.is_numeric() || cell.is_empty() => cell,
                kind if kind.is_nested() => nested[at][field.name()].to_string(),
                _ => inert(&cell),
            },
        ))?;
    }
    Ok(writer.into_inner()?)
}

fn drawn(table: &Table) -> Result<comfy_table::Table> {
    let mut drawn = comfy_table::Table::new();
    drawn.load_style(presets::UTF8_FULL_CONDENSED);
    drawn.set_header(table.column_names().into_iter().map(printable));
    // Wrapped into less than this, a column is harder to read than a line that runs over.
    const NARROWEST_COLUMN: usize = 12;
    if drawn
        .width()
        .is_some_and(|width| usize::from(width) >= NARROWEST_COLUMN * table.schema.fields().len())
    {
        drawn.set_content_arrangement(ContentArrangement::Dynamic);
    }
    for row in cells(table)? {
        drawn.add_row(row.iter().map(|cell| printable(cell)));
    }
    for (column, field) in drawn.column_iter_mut().zip(table.schema.fields()) {
        if field.data_type().is_numeric() {
            column.set_cell_alignment(CellAlignment::Right);
        }
    }
    Ok(drawn)
}

fn write_markdown(out: &mut impl Write, table: &Table) -> Result<()> {
    let line = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let escaped = |text: &str| {
        let text = html_escape::encode_text(&printable(text)).replace('\\', "\\\\");
        text.replace('|', "\\|").replace("](", "\\](").replace('\n', "<br>")
    };
    writeln!(out, "{}", line(table.column_names().into_iter().map(escaped).collect()))?;
    let rules = table.schema.fields().iter().map(|field| match field.data_type().is_numeric() {
        true => "---:".to_owned(),
        false => "---".to_owned(),
    });
    writeln!(out, "{}", line(rules.collect()))?;
    for row in cells(table)? {
        writeln!(out, "{}", line(row.iter().map(|cell| escaped(cell)).collect()))?;
    }
    Ok(())
}
