//! Parquet files, written the same way everywhere so that equal tables give equal bytes.

use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use datafusion::parquet::arrow::{ArrowWriter, ProjectionMask};
use datafusion::parquet::basic::{Compression, ZstdLevel};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::parquet::file::properties::WriterProperties;

use crate::engine::error::problem;
use crate::engine::table::Table;

pub const GROUP_ROWS: usize = 128 * 1024;

pub fn writer<W: Write + Send>(sink: W, schema: SchemaRef) -> Result<ArrowWriter<W>> {
    let properties = WriterProperties::builder()
        .set_compression(Compression::ZSTD(ZstdLevel::default()))
        .set_max_row_group_row_count(Some(GROUP_ROWS))
        .build();
    Ok(ArrowWriter::try_new(sink, schema, Some(properties))?)
}

pub fn write(sink: impl Write + Send, table: &Table) -> Result<()> {
    let mut writer = writer(sink, table.schema.clone())?;
    for batch in &table.batches {
        writer.write(batch)?;
    }
    writer.close()?;
    Ok(())
}

pub fn read(path: &Path) -> Result<Table> {
    let reader = open(path)?;
    let schema = reader.schema().clone();
    let batches = reader.build()?.collect::<Result<_, _>>().map_err(|e| damaged(path, &e))?;
    Ok(Table { schema, batches })
}

pub fn read_column(path: &Path, name: &str) -> Result<Table> {
    let reader = open(path)?;
    let index = reader.schema().index_of(name)?;
    let schema = reader.schema().project(&[index])?.into();
    let mask = ProjectionMask::roots(reader.parquet_schema(), [index]);
    let batches = reader.with_projection(mask).build()?.collect::<Result<_, _>>();
    Ok(Table { schema, batches: batches.map_err(|error| damaged(path, &error))? })
}

pub fn schema(path: &Path) -> Result<SchemaRef> {
    Ok(open(path)?.schema().clone())
}

/// Its columns, and how many rows it has.
pub fn shape(path: &Path) -> Result<(SchemaRef, i64)> {
    let reader = open(path)?;
    Ok((reader.schema().clone(), reader.metadata().file_metadata().num_rows()))
}

pub fn metadata(path: &Path) -> Result<Arc<ParquetMetaData>> {
    Ok(open(path)?.metadata().clone())
}

fn open(path: &Path) -> Result<ParquetRecordBatchReaderBuilder<File>> {
    let file = File::open(path).map_err(|error| damaged(path, &error))?;
    ParquetRecordBatchReaderBuilder::try_new(file).map_err(|error| damaged(path, &error))
}

fn damaged(path: &Path, error: &dyn std::error::Error) -> anyhow::Error {
    problem(
        format!("{}: not a readable Parquet file: {error}", path.display()),
        "if it belongs to a store, `foresight store restore` mends it",
    )
}
