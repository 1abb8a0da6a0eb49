//! One operator's remembered results: an append-only log, synced as each result arrives.
//!
//! A line is `<key> <status> <checksum> <base64 of zstd of JSON>`. The last line for a key counts.
//! A line that a crash cut short, or that was damaged since, is passed over and its row runs again.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};

use super::files;
use crate::engine::table::Row;

pub type Key = [u8; 16];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Done,
    Rejected,
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Rejected => "rejected",
            Self::Failed => "failed",
        }
    }

    fn parse(name: &str) -> Option<Self> {
        [Self::Done, Self::Rejected, Self::Failed].into_iter().find(|status| status.name() == name)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    pub reason: Option<String>,
    pub row: Row,
    /// Those under which the operator worked, if they were not its usual ones.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limits: Option<serde_json::Value>,
}

#[derive(Clone, Copy)]
struct Place {
    status: Status,
    offset: u64,
    length: usize,
}

impl Place {
    fn line(&self, log: &File) -> Result<Vec<u8>> {
        let mut line = vec![0; self.length];
        log.read_exact_at(&mut line, self.offset)?;
        Ok(line)
    }
}

pub struct Memo {
    path: PathBuf,
    reader: Option<File>,
    appender: Option<File>,
    index: HashMap<Key, Place>,
    /// The length of the log up to its last whole line.
    end: u64,
    damaged_lines: Vec<usize>,
}

impl Memo {
    pub(super) fn open(path: PathBuf) -> Result<Self> {
        let reader = match File::open(&path) {
            Ok(file) => Some(file),
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(error).context(format!("cannot read {}", path.display())),
        };
        let (mut index, mut end, mut damaged_lines) = (HashMap::new(), 0, Vec::new());
        if let Some(file) = &reader {
            let mut lines = BufReader::with_capacity(1 << 20, file);
            let mut line = Vec::new();
            for number in 1.. {
                line.clear();
                lines.read_until(b'\n', &mut line)?;
                if line.last() != Some(&b'\n') {
                    break;
                }
                match parse(&line) {
                    Some((key, status, _)) => {
                        index.insert(key, Place { status, offset: end, length: line.len() });
                    }
                    None => damaged_lines.push(number),
                }
                end += line.len() as u64;
            }
        }
        Ok(Self { path, reader, appender: None, index, end, damaged_lines })
    }

    /// Names the file and its unreadable lines, if it has any.
    pub fn damage(&self) -> Option<String> {
        let (first, count) = (self.damaged_lines.first()?, self.damaged_lines.len());
        Some(format!("{}:{first}: {count} damaged line(s)", self.path.display()))
    }

    pub fn status(&self, key: &Key) -> Option<Status> {
        self.index.get(key).map(|place| place.status)
    }

    /// The [`Record`] as JSON.
    pub fn get(&self, key: &Key) -> Result<Option<(Status, Vec<u8>)>> {
        let (Some(place), Some(file)) = (self.index.get(key), &self.reader) else {
            return Ok(None);
        };
        let read = || -> Result<Vec<u8>> {
            let line = place.line(file)?;
            let (_, _, payload) = parse(&line).context("it changed while it was open")?;
            Ok(zstd::decode_all(&*BASE64_STANDARD.decode(payload)?)?)
        };
        let json = read().with_context(|| format!("cannot read {}", self.path.display()))?;
        Ok(Some((place.status, json)))
    }

    /// Returns once the result is on disk.
    pub fn append(&mut self, key: Key, status: Status, record: &Record) -> Result<()> {
        let payload = BASE64_STANDARD.encode(zstd::encode_all(&*serde_json::to_vec(record)?, 0)?);
        let (key_hex, name) = (hex::encode(key), status.name());
        let line = format!("{key_hex} {name} {} {payload}\n", checksum(&key_hex, name, &payload));
        self.write(line.as_bytes()).with_context(|| files::cannot_write(&self.path))?;
        self.index.insert(key, Place { status, offset: self.end, length: line.len() });
        self.end += line.len() as u64;
        Ok(())
    }

    /// Appends the results of `other` for which this has no answer, and gives their number.
    pub(super) fn absorb(mut self, other: &Self) -> Result<usize> {
        let Some(file) = &other.reader else { return Ok(0) };
        let is_news = |key: &Key, theirs: &Place| {
            self.status(key).is_none_or(|own| own == Status::Failed && theirs.status != own)
        };
        let news = other.index.iter().filter(|(key, place)| is_news(key, place));
        let mut places: Vec<&Place> = news.map(|(_, place)| place).collect();
        places.sort_by_key(|place| place.offset);
        for some in places.chunks(256) {
            let lines = some.iter().map(|place| place.line(file)).collect::<Result<Vec<_>>>()?;
            self.write(&lines.concat()).with_context(|| files::cannot_write(&self.path))?;
        }
        Ok(places.len())
    }

    /// Rewrites the log with only the lines that count, and gives the bytes saved.
    pub(super) fn compact(self) -> Result<u64> {
        let (Some(file), Some(folder)) = (&self.reader, self.path.parent()) else { return Ok(0) };
        let mut places: Vec<&Place> = self.index.values().collect();
        places.sort_by_key(|place| place.offset);
        let mut compacted = files::temporary(folder)?;
        for place in places {
            compacted.write_all(&place.line(file)?)?;
        }
        compacted.as_file().sync_all()?;
        let saved = file.metadata()?.len() - compacted.as_file().metadata()?.len();
        compacted.persist(&self.path).with_context(|| files::cannot_write(&self.path))?;
        files::sync_parent(&self.path).map(|()| saved)
    }

    fn write(&mut self, line: &[u8]) -> Result<()> {
        // A failed write drops the handle, so that the next one cuts off its remains.
        let mut file = match self.appender.take() {
            Some(file) => file,
            None => {
                fs::create_dir_all(self.path.parent().context("the memo has no folder")?)?;
                let file = File::options().create(true).append(true).open(&self.path)?;
                file.set_len(self.end)?;
                files::sync_parent(&self.path)?;
                self.reader = Some(File::open(&self.path)?);
                file
            }
        };
        file.write_all(line)?;
        file.sync_data()?;
        self.appender = Some(file);
        Ok(())
    }
}

fn parse(line: &[u8]) -> Option<(Key, Status, &str)> {
    let mut fields = std::str::from_utf8(line).ok()?.trim_end().splitn(4, ' ');
    let (key, status, sum, payload) =
        (fields.next()?, fields.next()?, fields.next()?, fields.next()?);
    if sum != checksum(key, status, payload) {
        return None;
    }
    Some((hex::decode(key).ok()?.try_into().ok()?, Status::parse(status)?, payload))
}

fn checksum(key: &str, status: &str, payload: &str) -> String {
    let mut hasher = blake3::Hasher::new();
    hasher.update(key.as_bytes()).update(status.as_bytes()).update(payload.as_bytes());
    hasher.finalize().to_hex()[..16].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(n: u8) -> Record {
        Record { row: Row::from_iter([("n".to_owned(), n.into())]), ..Record::default() }
    }

    fn json(n: u8) -> Vec<u8> {
        serde_json::to_vec(&record(n)).unwrap()
    }

    fn three_results() -> (tempfile::TempDir, PathBuf, Vec<u8>) {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join("op.log");
        let mut memo = Memo::open(path.clone()).unwrap();
        for n in 0..3 {
            memo.append([n; 16], Status::Done, &record(n)).unwrap();
        }
        let bytes = fs::read(&path).unwrap();
        (dir, path, bytes)
    }

    #[test]
    fn a_log_cut_at_any_byte_keeps_its_whole_lines_and_takes_more() {
        let (_dir, path, bytes) = three_results();
        for cut in (0..=bytes.len()).step_by(7) {
            fs::write(&path, &bytes[..cut]).unwrap();
            Memo::open(path.clone()).unwrap().append([9; 16], Status::Done, &record(9)).unwrap();
            let memo = Memo::open(path.clone()).unwrap();
            let whole = bytes[..cut].iter().filter(|&&b| b == b'\n').count() as u8;
            for n in [0, 1, 2, 9] {
                let expected = (n < whole || n == 9).then(|| (Status::Done, json(n)));
                assert_eq!(memo.get(&[n; 16]).unwrap(), expected, "cut at {cut}");
            }
            assert_eq!(memo.damage(), None);
        }
    }

    #[test]
    fn a_changed_byte_is_named_and_never_gives_a_wrong_result() {
        let (_dir, path, bytes) = three_results();
        for at in 0..bytes.len() - 1 {
            let mut changed = bytes.clone();
            changed[at] ^= 1;
            fs::write(&path, changed).unwrap();
            let memo = Memo::open(path.clone()).unwrap();
            assert!(memo.damage().unwrap().contains("op.log:"));
            for n in 0..3 {
                assert!(memo.get(&[n; 16]).unwrap().is_none_or(|(_, found)| found == json(n)));
            }
        }
    }
}
