//! A table on its way to disk, a batch at a time.

use std::iter::zip;
use std::ops::Range;

use anyhow::Result;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnWriter, ArrowLeafColumn, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::parquet;

/// A row group's size once it is read, which is the least that a query can read of a table.
/// Lists of tests take a hundredth of that in the file, so the file's size would be no guide.
const GROUP_BYTES: usize = 8 << 20;

pub struct TableWriter {
    file: SerializedFileWriter<NamedTempFile>,
    encoders: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    rows: u64,
    /// The row group that is not written yet.
    group: Vec<RecordBatch>,
    group_rows: usize,
    group_bytes: usize,
}

impl TableWriter {
    pub(super) fn new(file: NamedTempFile, schema: SchemaRef) -> Result<Self> {
        let (file, encoders) = parquet::writer(file, schema.clone())?.into_serialized_writer()?;
        let (rows, group, group_rows, group_bytes) = Default::default();
        Ok(Self { file, encoders, schema, rows, group, group_rows, group_bytes })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut start = 0;
        while start < batch.num_rows() {
            let size = |end| self.group_bytes + total_bytes(batch.columns(), start..end);
            let last = batch.num_rows().min(start + parquet::GROUP_ROWS - self.group_rows);
            let ends: Vec<usize> = (start + 1..last).collect();
            let end = start + 1 + ends.partition_point(|&end| size(end) < GROUP_BYTES);
            self.group_bytes = size(end);
            self.group_rows += end - start;
            self.group.push(batch.slice(start, end - start));
            if self.group_bytes >= GROUP_BYTES || self.group_rows == parquet::GROUP_ROWS {
                self.write_group()?;
            }
            start = end;
        }
        self.rows += batch.num_rows() as u64;
        Ok(())
    }

    /// Encodes the columns in parallel, into the bytes that one thread would give.
    fn write_group(&mut self) -> Result<()> {
        let encoders = self.encoders.create_column_writers(self.file.flushed_row_groups().len())?;
        let mut leaves: Vec<Vec<ArrowLeafColumn>> = encoders.iter().map(|_| Vec::new()).collect();
        for batch in self.group.drain(..) {
            let mut places = leaves.iter_mut();
            for (field, column) in zip(self.schema.fields(), batch.columns()) {
                zip(compute_leaves(field, column)?, &mut places)
                    .for_each(|(leaf, to)| to.push(leaf));
            }
        }
        let encode = |(mut encoder, parts): (ArrowColumnWriter, Vec<ArrowLeafColumn>)| {
            parts.iter().try_for_each(|part| encoder.write(part))?;
            encoder.close()
        };
        let chunks: Vec<_> =
            (encoders, leaves).into_par_iter().with_max_len(1).map(encode).collect();
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk?.append_to_row_group(&mut group))?;
        group.close()?;
        (self.group_rows, self.group_bytes) = (0, 0);
        Ok(())
    }

    /// The finished file, and how many rows it has.
    pub(super) fn close(mut self) -> Result<(NamedTempFile, u64)> {
        if !self.group.is_empty() {
            self.write_group()?;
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
