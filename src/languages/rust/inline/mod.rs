//! Rust's tests within source files, and how they are parted from the code around them.
//!
//! A test item is one under `#[cfg(test)]`, or a `#[test]` function. Statements, fields and
//! `cfg_attr` belong to the code, as does all within a macro.

mod imports;
pub mod modules;
mod outline;
mod splice;

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

pub use self::imports::with_imports;
use self::outline::Outline;
pub(super) use self::outline::test_item_at;
pub use self::splice::{with_helpers, with_tests};
use crate::git::paths::file_name;

/// Whether a file of this name can hold both code and tests.
pub fn is_possible_in(path: &str) -> bool {
    path.ends_with(".rs")
}

/// Where the first test item may be. Far quicker than parsing, and never later than the item.
pub fn first_sign(text: &[u8]) -> Option<usize> {
    static SIGN: LazyLock<regex::bytes::Regex> = LazyLock::new(|| {
        let pattern = r"(?-u)#!?\s*\[[^\]]*(?:test|quickcheck)|\bmod\s+tests?\b";
        regex::bytes::Regex::new(pattern).expect("the pattern is valid")
    });
    Some(SIGN.find(text)?.start())
}

/// The bytes of each test item, in order, with its attributes, comments and the blank lines above.
pub fn test_bytes(text: &str) -> Vec<Range<usize>> {
    let outline = first_sign(text.as_bytes()).and_then(|_| Outline::of(text)).unwrap_or_default();
    outline.tests().into_iter().map(|(_, item)| item.bytes.clone()).collect()
}

/// Whether it has test functions, or a test module in which macros may make some.
pub fn has_tests(text: &str) -> bool {
    let outline = first_sign(text.as_bytes()).and_then(|_| Outline::of(text)).unwrap_or_default();
    outline.tests().iter().any(|(_, item)| item.holds_tests)
}

/// Whether a file is all tests, as far as that shows without the file that declares it.
pub fn looks_all_tests(path: &str, text: &str) -> bool {
    static NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?:^|[/_])tests?\.rs$").expect("the pattern is valid"));
    text.contains("#![cfg(test)]") || NAME.is_match(path) && !text.contains("#[cfg(test)]")
}

/// Whether its code differs in a build for tests. Only such code can need a test item.
pub fn minds_tests(text: &str) -> bool {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)\bcfg(?:_attr)?\s*\([\w\s(),=\x22-]*\btest\b")
            .expect("the pattern is valid")
    });
    SIGN.is_match(text) && SIGN.is_match(&sides(text).0)
}

/// The other name that the file of a module can have, `x.rs` or `x/mod.rs`, and its text for there.
pub fn moved(path: &str, text: &str) -> (String, String) {
    static RELATIVE: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?m)(\binclude(?:_str|_bytes)?!\s*\(\s*"|^#\[path\s*=\s*")([^/])"#;
        Regex::new(pattern).expect("the pattern is valid")
    });
    let stem = path.trim_end_matches(".rs");
    let (other, way_back) = match stem.strip_suffix("/mod") {
        Some(folder) => (format!("{folder}.rs"), file_name(folder)),
        None => (format!("{stem}/mod.rs"), ".."),
    };
    let rebased = |found: &regex::Captures| format!("{}{way_back}/{}", &found[1], &found[2]);
    (other, RELATIVE.replace_all(text, rebased).into_owned())
}

/// The code alone, and the tests alone. Each has blanks for the other, so every byte keeps its place.
pub fn sides(text: &str) -> (String, String) {
    let (mut code, mut tests, mut done) = (String::new(), String::new(), 0);
    for bytes in test_bytes(text).into_iter().chain(std::iter::once(text.len()..text.len())) {
        let (plain, test) = (&text[done..bytes.start], &text[bytes.clone()]);
        code.extend([plain, &blank(test)]);
        tests.extend([&blank(plain), test]);
        done = bytes.end;
    }
    (code, tests)
}

/// As many bytes, on as many lines.
pub(super) fn blank(text: &str) -> String {
    text.bytes().map(|byte| if byte == b'\n' { '\n' } else { ' ' }).collect()
}
