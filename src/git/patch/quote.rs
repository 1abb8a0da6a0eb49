//! Git's C-style quoting of unusual paths.

use crate::git::files::{path_bytes, path_text};

const ESCAPES: [(u8, u8); 9] = [
    (b'a', 7),
    (b'b', 8),
    (b't', 9),
    (b'n', 10),
    (b'v', 11),
    (b'f', 12),
    (b'r', 13),
    (b'"', b'"'),
    (b'\\', b'\\'),
];

pub fn quote(path: &str) -> String {
    let mut quoted = String::new();
    for byte in path_bytes(path) {
        match ESCAPES.iter().find(|(_, raw)| *raw == byte) {
            Some((letter, _)) => quoted.extend(['\\', char::from(*letter)]),
            None if (b' '..=b'~').contains(&byte) => quoted.push(byte.into()),
            None => quoted += &format!("\\{byte:03o}"),
        }
    }
    if quoted == path { quoted } else { format!("\"{quoted}\"") }
}

pub fn unquote(text: &str) -> String {
    let Some(inner) = text.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) else {
        return text.to_owned();
    };
    let (mut bytes, mut rest) = (Vec::new(), inner.as_bytes());
    loop {
        let (byte, length) = match rest {
            [b'\\', a @ b'0'..=b'3', b @ b'0'..=b'7', c @ b'0'..=b'7', ..] => {
                ((a - b'0') * 64 + (b - b'0') * 8 + (c - b'0'), 4)
            }
            [b'\\', letter, ..] => (
                ESCAPES.iter().find(|(known, _)| known == letter).map_or(*letter, |(_, raw)| *raw),
                2,
            ),
            [byte, ..] => (*byte, 1),
            [] => return path_text(&bytes),
        };
        bytes.push(byte);
        rest = &rest[length..];
    }
}
