//! Keeps a clone's index between runs. A file that is damaged, or of another version, is ignored.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tracing::warn;

use crate::engine::digest;
use crate::engine::store::files;

pub struct Cache(PathBuf);

impl Cache {
    pub fn new(cache_dir: &Path, repo: &str, clone: &Path, version: u32) -> Self {
        Self(cache_dir.join("history").join(digest(&(repo, clone.to_string_lossy(), version))))
    }

    pub fn load<T: DeserializeOwned>(&self) -> Option<T> {
        postcard::from_bytes(&zstd::decode_all(std::fs::File::open(&self.0).ok()?).ok()?).ok()
    }

    pub fn save(&self, index: &impl Serialize) {
        let save = || -> Result<()> {
            let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
            encoder.include_checksum(true)?;
            encoder.write_all(&postcard::to_stdvec(index)?)?;
            files::replace(&self.0, &encoder.finish()?)
        };
        if let Err(error) = save() {
            warn!("{error:#}; the next run will do this work again");
        }
    }
}
