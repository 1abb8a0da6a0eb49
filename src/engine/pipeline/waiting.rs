//! The rows that an operator has yet to work on. They hold whole patches and lock files, so they
//! wait in a temporary file.

use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use anyhow::Result;

use crate::engine::error::problem;
use crate::engine::store::memo::Key;
use crate::engine::table::Row;

#[derive(Default)]
pub struct Rows {
    file: Option<File>,
    places: Vec<(Key, Range<u64>)>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.places.len()
    }

    pub fn is_empty(&self) -> bool {
        self.places.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = Result<Row>> {
        (0..self.len()).map(|index| self.row(index))
    }

    pub(super) fn key(&self, index: usize) -> Key {
        self.places[index].0
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = Key> {
        self.places.iter().map(|(key, _)| *key)
    }

    pub(super) fn row(&self, index: usize) -> Result<Row> {
        let place = &self.places[index].1;
        let mut json = vec![0; (place.end - place.start) as usize];
        self.file.iter().try_for_each(|file| file.read_exact_at(&mut json, place.start))?;
        Ok(serde_json::from_slice(&json)?)
    }

    pub(super) fn push(&mut self, key: Key, row: &Row) -> Result<()> {
        let json = serde_json::to_vec(row)?;
        let start = self.places.last().map_or(0, |(_, place)| place.end);
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok);
        file.and_then(|file| self.file.insert(file).write_all_at(&json, start)).map_err(
            |error| {
                problem(
                    format!("cannot write in {}: {error}", std::env::temp_dir().display()),
                    "make room there, or set TMPDIR to another folder",
                )
            },
        )?;
        self.places.push((key, start..start + json.len() as u64));
        Ok(())
    }
}
