//! Keeps what mining learnt between runs. A file that is damaged, or from other rules, is ignored.

use std::path::{Path, PathBuf};

use anyhow::Result;
use bytes::Bytes;

/// Fewer new items than one in this many are quicker to make again than to save.
const WORTH_SAVING: usize = 500;

pub struct Cache {
    path: PathBuf,
    /// The code that decides what the file holds. Any edit to it retires the files it wrote.
    rules: &'static [&'static [&'static str]],
}

impl Cache {
    /// The file of one clone with this `extension`.
    pub fn new(
        cache_dir: &Path,
        (repo, clone): (&str, &Path),
        extension: &str,
        rules: &'static [&'static [&'static str]],
    ) -> Self {
        let key = blake3::hash(format!("{repo}\n{}", clone.display()).as_bytes());
        let path = cache_dir.join("history").join(&key.to_hex()[..32]).with_extension(extension);
        Self { path, rules }
    }

    pub fn load(&self) -> Option<Bytes> {
        let file = std::fs::File::open(&self.path).ok()?;
        // SAFETY: `save` replaces the file whole, and nothing writes into it.
        let map = unsafe { memmap2::MmapOptions::new().populate().map(&file) };
        let mut bytes = Bytes::from_owner(map.ok()?);
        let seal = bytes.split_off(bytes.len().checked_sub(blake3::OUT_LEN)?);
        (self.seal(&bytes) == *seal).then_some(bytes)
    }

    /// Saves what `encode` gives, if enough of its `total` items are `new`.
    pub fn save(&self, new: usize, total: usize, encode: impl FnOnce() -> Result<Vec<u8>>) {
        if new * WORTH_SAVING < total {
            return;
        }
        let saved = encode().and_then(|mut bytes| {
            bytes.extend(self.seal(&bytes).as_bytes());
            crate::store::files::replace(&self.path, &bytes)
        });
        if let Err(error) = saved {
            eprintln!("warning: {error:#}; the next run will do this work again");
        }
    }

    fn seal(&self, body: &[u8]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new();
        for rule in self.rules.iter().copied().flatten() {
            hasher.update(rule.as_bytes());
        }
        hasher.update(body).finalize()
    }
}
