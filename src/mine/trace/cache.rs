//! Keeps an index between runs. One that is damaged, or from other rules, is built again.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Index;

/// The code that decides what an index holds. Any edit to it retires the indexes it wrote.
pub const RULES: &[&str] = &[
    include_str!("align.rs"),
    include_str!("chunks.rs"),
    include_str!("clues.rs"),
    include_str!("diff.rs"),
    include_str!("edits.rs"),
    include_str!("files.rs"),
    include_str!("lines.rs"),
    include_str!("mod.rs"),
    include_str!("names.rs"),
    include_str!("objects.rs"),
    include_str!("pass.rs"),
    include_str!("provenance.rs"),
    include_str!("../message.rs"),
    include_str!("../references.rs"),
    include_str!("../../layout.rs"),
];

/// Fewer new commits than one in this many are quicker to read again than to save.
const WORTH_SAVING: usize = 500;

pub struct Cache {
    path: PathBuf,
}

impl Cache {
    pub fn new(cache_dir: &Path, repo: &str, clone: &Path) -> Self {
        let key = blake3::hash(format!("{repo}\n{}", clone.display()).as_bytes());
        Self { path: cache_dir.join("history").join(&key.to_hex()[..32]) }
    }

    pub fn load(&self) -> Option<Index> {
        let bytes = std::fs::read(&self.path).ok()?;
        let (body, seal_found) = bytes.split_last_chunk()?;
        (seal(body) == *seal_found).then(|| postcard::from_bytes(body).ok())?
    }

    pub fn save(&self, index: &Index, added: usize) -> Result<()> {
        if added * WORTH_SAVING < index.len() {
            return Ok(());
        }
        let mut bytes = postcard::to_stdvec(index)?;
        bytes.extend(seal(&bytes));
        crate::store::files::replace(&self.path, &bytes)
    }
}

fn seal(body: &[u8]) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    for rule in RULES {
        hasher.update(rule.as_bytes());
    }
    hasher.update(body).finalize().into()
}
