//! A table on its way to disk, a batch at a time.

use std::io::BufWriter;
use std::iter::zip;
use std::ops::Range;

use anyhow::{Result, ensure};
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef};
use datafusion::parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use datafusion::parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;
use tempfile::NamedTempFile;

use super::parquet;

/// A row group's size once it is read, which is the least that a query can read of a table.
/// Lists of tests take a hundredth of that in the file, so the file's size would be no guide.
const GROUP_BYTES: usize = 8 << 20;
/// Parquet's own buffer would make a system call of every 8 KiB.
const WRITE_BYTES: usize = 256 << 10;

/// Encodes row groups and their columns in parallel, into the bytes that one thread would give.
pub struct TableWriter {
    file: SerializedFileWriter<BufWriter<NamedTempFile>>,
    factory: ArrowRowGroupWriterFactory,
    schema: SchemaRef,
    rows: u64,
    group: Group,
}

/// A row group that is not in the file yet. Between writes it holds encoded pages, and no batch.
#[derive(Default)]
struct Group {
    number: usize,
    /// One for each leaf column, from the first row on.
    encoders: Vec<ArrowColumnWriter>,
    waiting: Vec<RecordBatch>,
    rows: usize,
    bytes: usize,
}

impl Group {
    fn is_full(&self) -> bool {
        self.bytes >= GROUP_BYTES || self.rows == parquet::GROUP_ROWS
    }

    /// Takes the first rows of `batch` that it has room for, and gives back the others.
    fn take(&mut self, batch: &RecordBatch) -> RecordBatch {
        let size = |rows| self.bytes + total_bytes(batch.columns(), 0..rows);
        let fewer: Vec<usize> =
            (1..batch.num_rows().min(parquet::GROUP_ROWS - self.rows)).collect();
        let rows = 1 + fewer.partition_point(|&rows| size(rows) < GROUP_BYTES);
        (self.rows, self.bytes) = (self.rows + rows, size(rows));
        self.waiting.push(batch.slice(0, rows));
        batch.slice(rows, batch.num_rows() - rows)
    }

    fn encode(&mut self, factory: &ArrowRowGroupWriterFactory, schema: &Schema) -> Result<()> {
        if self.encoders.is_empty() && self.rows > 0 {
            self.encoders = factory.create_column_writers(self.number)?;
        }
        let mut pieces: Vec<Vec<_>> = self.encoders.iter().map(|_| Vec::new()).collect();
        for batch in self.waiting.drain(..) {
            let mut leaves = Vec::new();
            for (field, column) in zip(schema.fields(), batch.columns()) {
                leaves.extend(compute_leaves(field, column)?);
            }
            ensure!(leaves.len() == pieces.len(), "a batch does not fit its table");
            zip(&mut pieces, leaves).for_each(|(column, leaf)| column.push(leaf));
        }
        let columns = (&mut self.encoders, pieces).into_par_iter().with_max_len(1);
        Ok(columns
            .try_for_each(|(to, pieces)| pieces.iter().try_for_each(|leaf| to.write(leaf)))?)
    }

    fn close(self) -> Result<Vec<ArrowColumnChunk>> {
        let encoders = self.encoders.into_par_iter().with_max_len(1);
        Ok(encoders.map(ArrowColumnWriter::close).collect::<Result<_, _>>()?)
    }
}

impl TableWriter {
    pub(super) fn new(file: NamedTempFile, schema: SchemaRef) -> Result<Self> {
        let file = BufWriter::with_capacity(WRITE_BYTES, file);
        let (file, factory) = parquet::writer(file, schema.clone())?.into_serialized_writer()?;
        Ok(Self { file, factory, schema, rows: 0, group: Group::default() })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.write_all(std::slice::from_ref(batch))
    }

    pub(super) fn write_all(&mut self, batches: &[RecordBatch]) -> Result<()> {
        let mut full = Vec::new();
        for batch in batches {
            let mut rest = batch.clone();
            while rest.num_rows() > 0 {
                rest = self.group.take(&rest);
                if self.group.is_full() {
                    let next = Group { number: self.group.number + 1, ..Group::default() };
                    full.push(std::mem::replace(&mut self.group, next));
                }
            }
            self.rows += batch.num_rows() as u64;
        }
        let Self { factory, schema, group, .. } = self;
        let finish = |mut group: Group| group.encode(factory, schema).and_then(|()| group.close());
        let (full, last) = rayon::join(
            || full.into_par_iter().with_max_len(1).map(finish).collect::<Result<Vec<_>>>(),
            || group.encode(factory, schema),
        );
        full?.into_iter().try_for_each(|chunks| self.append(chunks)).and(last)
    }

    fn append(&mut self, chunks: Vec<ArrowColumnChunk>) -> Result<()> {
        let mut group = self.file.next_row_group()?;
        chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
        group.close()?;
        Ok(())
    }

    /// The finished file, and how many rows it has.
    pub(super) fn close(mut self) -> Result<(NamedTempFile, u64)> {
        if self.group.rows > 0 {
            let chunks = std::mem::take(&mut self.group).close()?;
            self.append(chunks)?;
        }
        Ok((self.file.into_inner()?.into_inner().map_err(|error| error.into_error())?, self.rows))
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
            for at_once in [1, 50, usize::MAX] {
                let file = NamedTempFile::new().unwrap();
                let mut writer = TableWriter::new(file, table.schema.clone()).unwrap();
                table.batches.chunks(at_once).for_each(|some| writer.write_all(some).unwrap());
                let (file, _) = writer.close().unwrap();
                assert!(std::fs::read(file).unwrap() == expected, "{batches} batches, {at_once}");
            }
            table.batches = kept;
        }
    }
}
