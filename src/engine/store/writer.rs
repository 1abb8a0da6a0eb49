//! A table on its way to disk, a batch at a time.

use std::ops::Range;

use anyhow::Result;
use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::parquet::arrow::ArrowWriter;
use tempfile::NamedTempFile;

use super::parquet;

/// A row group's size once it is read, which is the least that a query can read of a table.
/// Lists of tests take a hundredth of that in the file, so the file's size would be no guide.
const GROUP_BYTES: usize = 8 << 20;

pub struct TableWriter {
    file: ArrowWriter<NamedTempFile>,
    rows: u64,
    group_bytes: usize,
}

impl TableWriter {
    pub(super) fn new(file: NamedTempFile, schema: SchemaRef) -> Result<Self> {
        Ok(Self { file: parquet::writer(file, schema)?, rows: 0, group_bytes: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        self.rows += batch.num_rows() as u64;
        let mut rest = batch.clone();
        while rest.num_rows() > 0 {
            let size = |rows| self.group_bytes + total_bytes(rest.columns(), 0..rows);
            let room = parquet::GROUP_ROWS - self.file.in_progress_rows();
            let fewer: Vec<usize> = (1..rest.num_rows().min(room)).collect();
            let rows = 1 + fewer.partition_point(|&rows| size(rows) < GROUP_BYTES);
            self.group_bytes = size(rows);
            self.file.write(&rest.slice(0, rows))?;
            if self.group_bytes >= GROUP_BYTES || rows == room {
                self.file.flush()?;
                self.group_bytes = 0;
            }
            rest = rest.slice(rows, rest.num_rows() - rows);
        }
        Ok(())
    }

    /// The finished file, and how many rows it has.
    pub(super) fn close(self) -> Result<(NamedTempFile, u64)> {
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
    use crate::engine::table::{Table, column};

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
}
