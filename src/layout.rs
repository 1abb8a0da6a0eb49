//! What a path in a repository is, by the conventions of each language.

const TEST_FOLDERS: &[&str] =
    &["test", "tests", "testing", "__tests__", "spec", "testdata", "__snapshots__", "__mocks__"];

/// The language of a source file, as the card spells it.
pub fn language(path: &str) -> Option<&'static str> {
    match path.rsplit_once('.')?.1 {
        "py" | "pyi" | "pyx" => Some("python"),
        "js" | "jsx" | "mjs" | "cjs" => Some("javascript"),
        "ts" | "tsx" | "mts" | "cts" => Some("typescript"),
        "go" => Some("go"),
        "rs" => Some("rust"),
        _ => None,
    }
}

/// Whether a test runner would collect tests from this file.
pub fn is_test_file(path: &str) -> bool {
    let name = file_name(path);
    match language(path) {
        Some("python") => {
            name.starts_with("test_") || name.ends_with("_test.py") || name == "tests.py"
        }
        Some("javascript" | "typescript") => name.contains(".test.") || name.contains(".spec."),
        Some("go") => name.ends_with("_test.go"),
        _ => false,
    }
}

/// Whether this is a test file or something that tests read: fixtures, snapshots, helpers.
pub fn is_test_side(path: &str) -> bool {
    is_test_file(path)
        || file_name(path) == "conftest.py"
        || path.split('/').rev().skip(1).any(|folder| TEST_FOLDERS.contains(&folder))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
