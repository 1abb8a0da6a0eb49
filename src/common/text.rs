//! Reads text files as people save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::error::problem;

/// A file is held in memory several times over while it is read.
const MAX_BYTES: u64 = 1 << 30;

/// The file's text, whatever its byte-order mark and line ends.
pub fn read(path: &Path) -> Result<String> {
    let bytes = within_limit(path).map_err(|error| {
        problem(format!("{}: {error}", path.display()), "check the path and its permissions")
    })?;
    let bytes = bytes.ok_or_else(|| {
        let message = format!("{}: larger than {} GiB", path.display(), MAX_BYTES >> 30);
        problem(message, "check that it is the right file, and take out what is not needed")
    })?;
    Ok(normalise(&decode(&bytes)))
}

fn within_limit(path: &Path) -> io::Result<Option<Vec<u8>>> {
    let file = File::open(path)?;
    if file.metadata()?.len() > MAX_BYTES {
        return Ok(None);
    }
    // A pipe has no length to ask for.
    let mut bytes = Vec::new();
    let length = file.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    Ok((length as u64 <= MAX_BYTES).then_some(bytes))
}

/// Follows a byte-order mark; without one, what is not UTF-8 is taken for Windows-1252.
pub fn decode(bytes: &[u8]) -> String {
    let fallback = if std::str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    let encoding = Encoding::for_bom(bytes).map_or(fallback, |(encoding, _)| encoding);
    encoding.decode(bytes).0.into_owned()
}

/// Ends every line with a line feed.
pub fn normalise(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}
