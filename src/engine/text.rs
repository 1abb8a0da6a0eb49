//! Reads text files as people save them.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use encoding_rs::{Encoding, UTF_8};
use regex::Regex;

use super::error::problem;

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
    Ok(normalise(&decode_strictly(&path.display().to_string(), &bytes)?))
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

/// UTF-8, or what a byte-order mark says. Bytes that are neither become U+FFFD.
pub fn decode(bytes: &[u8]) -> String {
    UTF_8.decode(bytes).0.into_owned()
}

/// The same for the user's own file `name`, in which such a byte is an error.
pub fn decode_strictly(name: &str, bytes: &[u8]) -> Result<String> {
    let (text, _, is_malformed) = UTF_8.decode(bytes);
    if is_malformed {
        let valid = &bytes[..Encoding::utf8_valid_up_to(bytes)];
        let line = 1 + valid.iter().filter(|&&byte| byte == b'\n').count();
        let hint = "save it as UTF-8; a spreadsheet calls that \"CSV UTF-8\"";
        return Err(problem(format!("{name}:{line}: not UTF-8"), hint));
    }
    Ok(text.into_owned())
}

/// Ends every line with a line feed.
pub fn normalise(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// `text` with no password or token in any URL that it has. Over HTTP the user's name can be the token.
pub fn without_credentials(text: &str) -> String {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        let user = r"((?i:https?)://)[^/\s]*@()";
        let password = r"(\w+://[^/\s:@]*):[^/\s]*(@)";
        let query = r#"(\w+://[^\s?"']*)\?(?:[^\s"',]*&)?[^\s"',&=]*(?i:token|key|secret|pass|auth|sig|cred|code)[^\s"',]*()"#;
        [user, password, query].map(|pattern| Regex::new(pattern).expect("a valid pattern"))
    });
    PATTERNS.iter().fold(text.to_owned(), |text, pattern| pattern.replace_all(&text, "$1$2").into())
}

/// Repository text must not be able to drive the terminal.
pub fn printable(text: &str) -> String {
    text.replace('\t', "    ").replace(|c: char| c.is_control() && c != '\n', "\u{fffd}")
}
