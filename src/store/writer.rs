//! A table on its way to disk, a batch at a time.

use std::iter::zip;
use std::ops::Range;

use anyhow::{Result, ensure};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::parquet;

/// A row group's size once it is read, which is the least that a query can read of a table.
/// Lists of tests take a hundredth of that in the file, so the file's size would be no guide.
const GROUP_BYTES: usize = 8 << 20;

/// Encodes the columns in parallel, into the bytes that one thread would give.
pub struct TableWriter {
    file: SerializedFileWriter<NamedTempFile>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    rows: u64,
    group: Group,
}

/// The row group that is not in the file yet. It holds encoded pages, and no batch.
#[derive(Default)]
struct Group {
    /// One for each leaf column, from the first row on.
    encoders: Vec<ArrowColumnWriter>,
    rows: usize,
    bytes: usize,
}

impl TableWriter {
    pub(super) fn new(file: NamedTempFile, schema: SchemaRef) -> Result<Self> {
        let (file, factory) = parquet::writer(file, schema.clone())?.into_serialized_writer()?;
        Ok(Self { file, factory, schema, rows: 0, group: Group::default() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            let size = |end| self.group.bytes + total_bytes(batch.columns(), start..end);
            let last = batch.num_rows().min(start + parquet::GROUP_ROWS - self.group.rows);
            let ends: Vec<usize> = (start + 1..last).collect();
            let end = start + 1 + ends.partition_point(|&end| size(end) < GROUP_BYTES);
            self.group.bytes = size(end);
            self.encode(&batch.slice(start, end - start))?;
            if self.group.bytes >= GROUP_BYTES || self.group.rows == parquet::GROUP_ROWS {
                self.end_group()?;
            }
            start = end;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    fn encode(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.group.rows == 0 {
            let number = self.file.flushed_row_groups().len();
            self.group.encoders = self.factory.create_column_writers(number)?;
        }
        self.group.rows += batch.num_rows();
        let mut leaves = Vec::new();
        for (field, column) in zip(self.schema.fields(), batch.columns()) {
            leaves.extend(compute_leaves(field, column)?);
        }
        ensure!(leaves.len() == self.group.encoders.len(), "a batch does not fit its table");
        let columns = (&mut self.group.encoders, leaves).into_par_iter().with_max_len(1);
        Ok(columns.try_for_each(|(encoder, leaf)| encoder.write(&leaf))?)
    }

    fn end_group(&mut self) -> Result<()> {
        let encoders = std::mem::take(&mut self.group).encoders.into_par_iter().with_max_len(1);
        let chunks: Vec<_> = encoders.map(ArrowColumnWriter::close).collect();
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk?.append_to_row_group(&mut group))?;
        group.close()?;
        Ok(())
    }

    /// The finished file, and how many rows it has.
    pub(super) fn close(mut self) -> Result<(NamedTempFile, u64)> {
        if self.group.rows > 0 {
            self.end_group()?;
        }
        Ok((self.file.into_inner()?, self.rows))
    }
}

fn total_bytes(columns: &[ArrayRef], rows: Range<usize>) -> usize {
    columns.iter().map(|column| bytes(column, rows.clone())).sum()
}

fn bytes(column: &dyn Array, rows: Range<usize>) -> usize {
    let items = |offsets: &[i32]| offsets[rows.start] as usize..offsets[rows.end] as usize;
    let held = match column.data_type() {
        DataType::Utf8 => items(column.as_string::<i32>().value_offsets()).len(),
        DataType::List(_) => {
            let list = column.as_list::<i32>();
            bytes(list.values(), items(list.value_offsets()))
        }
        DataType::Struct(_) => total_bytes(column.as_struct().columns(), rows.clone()),
        _ => 0,
    };
    held + 4 * rows.len()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::table::{Table, column};

    #[test]
    fn groups_end_by_their_size_in_memory_wherever_the_batches_do() {
        let columns = vec![column::records("tests", vec![column::text("message")])];
        let row = json!({"tests": [{"message": "x".repeat(GROUP_BYTES / 3)}]});
        let table = Table::from_rows(columns, &vec![row; 7]).unwrap();
        for step in [1, 2, 7] {
            let file = NamedTempFile::new().unwrap();
            let mut writer = TableWriter::new(file, table.schema.clone()).unwrap();
            for start in (0..7).step_by(step) {
                writer.write(&table.batches[0].slice(start, step.min(7 - start))).unwrap();
            }
            let (file, rows) = writer.close().unwrap();
            let metadata = parquet::metadata(file.path()).unwrap();
            let groups: Vec<i64> = metadata.row_groups().iter().map(|g| g.num_rows()).collect();
            assert_eq!((rows, groups), (7, vec![3, 3, 1]));
        }
    }

    #[test]
    fn the_bytes_are_those_of_a_writer_with_one_thread() {
        let tests = column::records("tests", vec![column::text("id"), column::int("line")]);
        let columns = vec![column::int("n"), tests, column::text("text")];
        let row = |n: usize| json!({"n": n, "tests": vec![json!({"id": "a", "line": n}); n % 3]});
        let mut table = Table::from_rows(columns, &Vec::from_iter((0..1000).map(row))).unwrap();
        for batches in [0, 1, parquet::GROUP_ROWS / 1000 + 2] {
            let all = vec![table.batches[0].clone(); batches];
            let kept = std::mem::replace(&mut table.batches, all);
            let mut expected = Vec::new();
            parquet::write(&mut expected, &table).unwrap();
            let file = NamedTempFile::new().unwrap();
            let mut writer = TableWriter::new(file, table.schema.clone()).unwrap();
            table.batches.iter().for_each(|batch| writer.write(batch).unwrap());
            let (file, _) = writer.close().unwrap();
            assert!(std::fs::read(file).unwrap() == expected, "{batches} batches");
            table.batches = kept;
        }
    }
}
