//! Maven Central, and the local repositories that are made from a list of its files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use sha2::{Digest, Sha256};

use crate::engine::digest;
use crate::engine::http::{self, Client, Limits};
use crate::engine::store::files::replace;
use crate::git::paths::{file_name, parent};
use crate::languages::environment::index::without_credentials;
use crate::sandbox::files::{lock, open_within, remove};

const MAX_FILE_BYTES: u64 = 1 << 30;

/// Each file's path in a Maven repository, and its SHA-256.
pub type Artifacts = BTreeMap<String, String>;

/// Central, or the mirror in the variable that Maven's wrapper reads.
pub fn address() -> String {
    let mirror = std::env::var("MVNW_REPOURL").ok().filter(|url| !url.is_empty());
    let url = mirror.as_deref().unwrap_or("https://repo.maven.apache.org/maven2");
    without_credentials(url).trim_end_matches('/').to_owned()
}

pub fn client() -> Result<Client> {
    Client::new(&address(), None, Limits { max_bytes: MAX_FILE_BYTES, ..Limits::default() })
}

pub fn fetch(client: &Client, path: &str, checksum: &str) -> Result<Vec<u8>> {
    let url = format!("{}/{path}", address());
    let bytes = client.send(&url, None, http::transient)?.success()?.body;
    ensure!(hex::encode(Sha256::digest(&bytes)) == checksum, "{url} has the wrong checksum");
    Ok(bytes)
}

/// Where the cache `folder` keeps files by checksum. No command can write there.
fn kept(folder: &Path, checksum: &str) -> PathBuf {
    folder.join("maven-files").join(checksum)
}

/// Keeps a file that Maven has put in `downloads`, and gives its checksum.
pub fn keep(folder: &Path, downloads: &Path, path: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let file = open_within(downloads, path).with_context(|| format!("Maven has lost {path}"))?;
    file.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
    let checksum = hex::encode(Sha256::digest(&bytes));
    if !kept(folder, &checksum).exists() {
        replace(&kept(folder, &checksum), &bytes)?;
    }
    Ok(checksum)
}

/// A local repository of `artifacts` alone: what later commits need could be a later release of the
/// project itself.
pub fn repository(folder: &Path, artifacts: &Artifacts) -> Result<PathBuf> {
    let repository = folder.join("maven-repositories").join(digest(artifacts));
    let _making = lock(&repository.with_extension("lock"))?;
    if repository.exists() {
        return Ok(repository);
    }
    let (partial, client) = (repository.with_extension("partial"), client()?);
    remove(&partial);
    fs::create_dir_all(&partial)?;
    let mut versions: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for (path, checksum) in artifacts {
        let file = kept(folder, checksum);
        if !file.exists() {
            replace(&file, &fetch(&client, path, checksum)?)?;
        }
        fs::create_dir_all(partial.join(parent(path)))?;
        let place = partial.join(path);
        fs::hard_link(&file, &place).or_else(|_| fs::copy(&file, &place).map(drop))?;
        versions.entry(parent(parent(path))).or_default().insert(file_name(parent(path)));
    }
    // By these, a range of versions resolves to what it did at first.
    for (artifact, versions) in versions {
        let tagged = versions.iter().map(|one| ["<version>", one, "</version>"].concat());
        let list: String = tagged.collect();
        let text =
            format!("<metadata><versioning><versions>{list}</versions></versioning></metadata>");
        fs::write(partial.join(artifact).join("maven-metadata-local.xml"), text)?;
    }
    fs::rename(partial, &repository)?;
    Ok(repository)
}
