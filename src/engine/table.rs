//! Tables in memory, and their conversion to and from plain rows.

use std::sync::Arc;

use anyhow::{Context, Result};
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::json::writer::LineDelimited;
use datafusion::arrow::json::{ReaderBuilder, WriterBuilder};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// One row by column name. Times are RFC 3339 text, which `chrono::DateTime<Utc>` reads and writes.
pub type Row = serde_json::Map<String, serde_json::Value>;

/// Rows per batch. Rows can hold whole patches, and one batch's text must stay under 2 GiB.
const BATCH_ROWS: usize = 1024;

#[derive(Clone, Debug)]
pub struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Table {
    pub fn empty(columns: Vec<Field>) -> Self {
        Self { schema: Arc::new(Schema::new(columns)), batches: Vec::new() }
    }

    /// Fields that `columns` does not name are dropped; columns that a row lacks are null.
    pub fn from_rows<T: Serialize>(columns: Vec<Field>, rows: &[T]) -> Result<Self> {
        let mut table = Self::empty(columns);
        table.append(rows)?;
        Ok(table)
    }

    pub fn append<T: Serialize>(&mut self, rows: &[T]) -> Result<()> {
        let builder = ReaderBuilder::new(self.schema.clone()).with_coerce_primitive(true);
        let mut decoder = builder.with_batch_size(BATCH_ROWS).build_decoder()?;
        for chunk in rows.chunks(BATCH_ROWS) {
            decoder.serialize(chunk)?;
            self.batches.extend(decoder.flush()?);
        }
        Ok(())
    }

    pub fn rows<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut rows = Vec::with_capacity(self.len());
        for batch in &self.batches {
            for line in json_lines(batch)?.split(|&b| b == b'\n').filter(|l| !l.is_empty()) {
                rows.push(serde_json::from_slice(line).context("a row has an unexpected shape")?);
            }
        }
        Ok(rows)
    }

    pub fn len(&self) -> usize {
        self.batches.iter().map(RecordBatch::num_rows).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn column_names(&self) -> Vec<&str> {
        self.schema.fields().iter().map(|field| field.name().as_str()).collect()
    }
}

/// One JSON object per row, with nulls spelt out.
pub fn json_lines(batch: &RecordBatch) -> Result<Vec<u8>> {
    let mut writer =
        WriterBuilder::new().with_explicit_nulls(true).build::<_, LineDelimited>(Vec::new());
    writer.write(batch)?;
    writer.finish()?;
    Ok(writer.into_inner())
}

/// Reads an operator's input row as a typed value.
pub fn from_row<T: DeserializeOwned>(row: &Row) -> Result<T> {
    T::deserialize(row).context("the input row has an unexpected shape")
}

/// Constructors for the column types that the store uses. Every column is nullable.
pub mod column {
    use datafusion::arrow::datatypes::{DataType, TimeUnit};

    pub use datafusion::arrow::datatypes::Field;

    pub fn text(name: &str) -> Field {
        Field::new(name, DataType::Utf8, true)
    }

    pub fn int(name: &str) -> Field {
        Field::new(name, DataType::Int64, true)
    }

    pub fn float(name: &str) -> Field {
        Field::new(name, DataType::Float64, true)
    }

    pub fn boolean(name: &str) -> Field {
        Field::new(name, DataType::Boolean, true)
    }

    pub fn timestamp(name: &str) -> Field {
        Field::new(name, DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())), true)
    }

    pub fn text_list(name: &str) -> Field {
        Field::new_list(name, Field::new_list_field(DataType::Utf8, true), true)
    }

    pub fn int_list(name: &str) -> Field {
        Field::new_list(name, Field::new_list_field(DataType::Int64, true), true)
    }

    /// A list of structs, which SQL opens with `unnest`.
    pub fn records(name: &str, fields: Vec<Field>) -> Field {
        Field::new_list(name, Field::new_list_field(DataType::Struct(fields.into()), true), true)
    }
}

/// A column's text; empty if it has none.
pub fn text_of<'a>(row: &'a Row, column: &str) -> &'a str {
    row.get(column).and_then(serde_json::Value::as_str).unwrap_or_default()
}
