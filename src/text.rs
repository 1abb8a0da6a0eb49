//! Reads text files as people save them.

use std::path::Path;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8, WINDOWS_1252};

use crate::error::problem;

/// The file's text, whatever its byte-order mark and line ends.
pub fn read(path: &Path) -> Result<String> {
    let bytes = std::fs::read(path).map_err(|error| {
        problem(format!("{}: {error}", path.display()), "check the path and its permissions")
    })?;
    Ok(normalise(&decode(&bytes)))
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
