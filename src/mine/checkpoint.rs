//! The rows of a clone's changes and edges, kept so that a later run makes only those of new changes.
//!
//! A change's rows depend on no change that landed after the next one on the mainline. So they
//! stand for as long as the history begins with the same changes, which a digest tells.

use anyhow::Result;
use bytes::Bytes;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::buffer::Buffer;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::ipc::reader::StreamDecoder;
use datafusion::arrow::ipc::writer::StreamWriter;

use super::changes::Changes;

/// Batches end at multiples of this however the rows came, as they shape a Parquet file's pages.
const BATCH_ROWS: usize = if cfg!(test) { 16 } else { 4096 };

#[derive(Default)]
pub struct Checkpoint {
    digest: [u8; blake3::OUT_LEN],
    /// The batches of `changes` and of `history_edges`.
    pub tables: [Vec<RecordBatch>; 2],
}

impl Checkpoint {
    /// How many changes it has the rows of.
    pub fn len(&self) -> usize {
        self.tables[0].iter().map(RecordBatch::num_rows).sum()
    }

    pub fn begins(&self, changes: &Changes) -> bool {
        self.len() <= changes.all.len() && changes.digest(self.len()) == self.digest
    }

    /// Adds the rows that `changes` has beyond these.
    pub fn extend(&mut self, rows: [RecordBatch; 2]) -> Result<()> {
        for (batches, new) in self.tables.iter_mut().zip(rows) {
            let all = concat_batches(&new.schema(), batches.pop().iter().chain([&new]))?;
            let starts = (0..all.num_rows()).step_by(BATCH_ROWS);
            batches.extend(starts.map(|at| all.slice(at, BATCH_ROWS.min(all.num_rows() - at))));
        }
        Ok(())
    }

    /// An Arrow stream for each table, where the second starts, and the digest of `changes`.
    pub fn encode(&self, changes: &Changes) -> Result<Vec<u8>> {
        let (mut bytes, mut start) = (Vec::new(), 0);
        for batches in &self.tables {
            start = bytes.len() as u64;
            let Some(first) = batches.first() else { continue };
            let mut stream = StreamWriter::try_new(&mut bytes, &first.schema())?;
            batches.iter().try_for_each(|batch| stream.write(batch))?;
            stream.finish()?;
        }
        bytes.extend(start.to_le_bytes());
        bytes.extend(changes.digest(self.len()));
        Ok(bytes)
    }

    /// The batches share `bytes`, without a copy.
    pub fn decode(bytes: Bytes) -> Option<Self> {
        let (rest, &digest) = bytes.split_last_chunk()?;
        let (streams, &start) = rest.split_last_chunk()?;
        let (start, end) = (usize::try_from(u64::from_le_bytes(start)).ok()?, streams.len());
        let bytes = Buffer::from(bytes);
        let read = |from: usize, until: usize| {
            let mut stream = bytes.slice_with_length(from, until - from);
            let mut decoder = StreamDecoder::new();
            let batches = std::iter::from_fn(|| decoder.decode(&mut stream).transpose());
            batches.collect::<Result<_, _>>().ok()
        };
        Some(Self { digest, tables: [read(0, start)?, read(start, end)?] })
    }
}
