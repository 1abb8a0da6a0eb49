//! What the services answered, kept under the store's `raw/` so that nothing is asked for twice.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::engine::pipeline::operator::Context;
use crate::engine::store::files;

/// The files of one service for one repository.
pub struct Archive {
    folder: PathBuf,
}

impl Archive {
    pub fn of(context: &Context, service: &str, repo: &str) -> Self {
        Self { folder: context.store_dir.join("raw").join(service).join(file_name(repo)) }
    }

    /// `None` if the file is missing or damaged, so that it is fetched again.
    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.path(name, "json")).ok()?).ok()
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::replace(&self.path(name, "json"), &serde_json::to_vec(value)?)
    }

    /// Every entry of a journal, oldest first, less one that a crash cut short.
    pub fn journal<T: DeserializeOwned>(&self, name: &str) -> Result<Vec<T>> {
        let path = self.path(name, "jsonl");
        let unreadable = || format!("could not read {}", path.display());
        let file = match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            file => file.with_context(unreadable)?,
        };
        let mut entries = Vec::new();
        for line in BufReader::new(file).split(b'\n') {
            entries.extend(serde_json::from_slice(&line.with_context(unreadable)?).ok());
        }
        Ok(entries)
    }

    pub fn append(&self, name: &str, entry: &impl Serialize) -> Result<()> {
        let path = self.path(name, "jsonl");
        let append = || -> Result<()> {
            // The line feed comes first, so that it also ends an entry that was cut short.
            let mut line = vec![b'\n'];
            serde_json::to_writer(&mut line, entry)?;
            fs::create_dir_all(&self.folder)?;
            let mut file = File::options().create(true).append(true).open(&path)?;
            file.write_all(&line)?;
            Ok(file.sync_data()?)
        };
        append().with_context(|| format!("could not write {}", path.display()))
    }

    fn path(&self, name: &str, extension: &str) -> PathBuf {
        self.folder.join(format!("{}.{extension}", file_name(name)))
    }
}

fn file_name(text: &str) -> String {
    url::form_urlencoded::byte_serialize(text.to_lowercase().as_bytes()).collect()
}
