//! Which names of subtests can be ids: those that are the same in every run and for every solution.

use std::path::Path;

use tree_sitter::Node;
use walkdir::WalkDir;

use crate::git::paths::parent;
use crate::languages::layout;
use crate::languages::syntax::{Source, descendants, holds, words};
use crate::sandbox::files::{folder_within, read_within};

/// How many names of files are read below a package.
const MAX_FILES: usize = 50_000;

/// A number this short may count the rows of a table.
const MAX_INDEX_DIGITS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub enum Spelling {
    /// It is a string of the test's file, or the name of a test or a fixture.
    Whole,
    /// It is put together from their words and small numbers.
    Words,
    /// It holds something else, such as a port, a date or an address.
    Unknown,
}

/// A test's file and the names of the fixtures below its folder, in lower case.
pub struct Vocabulary(String);

impl Vocabulary {
    pub fn of(tree: &Path, file: &str) -> Self {
        let mut text = read_within(tree, file).unwrap_or_default();
        let folder = folder_within(tree, Path::new(parent(file)));
        let entries =
            folder.into_iter().flat_map(|folder| WalkDir::new(folder).sort_by_file_name());
        for entry in entries.flatten().skip(1).take(MAX_FILES) {
            let name = entry.file_name().to_string_lossy();
            // A solution chooses the names of the other files, and some states set a test file aside.
            let path = entry.path().strip_prefix(tree).unwrap_or(entry.path());
            if layout::is_test_side(&path.to_string_lossy()) && !name.ends_with("_test.go") {
                text.extend(["\"", &name, "\""]);
            }
        }
        // Go does the same to a name.
        Self(text.to_lowercase().replace(char::is_whitespace, "_").replace('`', "\""))
    }

    pub fn spelling(&self, name: &str) -> Spelling {
        let is_method = name.strip_prefix("Test").is_some_and(|rest| {
            rest.starts_with(char::is_uppercase)
                && rest.chars().all(|c| c.is_alphabetic() || c == '_')
        });
        let name = name.to_lowercase();
        let is_known = |word: &str| {
            word.len() <= MAX_INDEX_DIGITS && word.bytes().all(|byte| byte.is_ascii_digit())
                || self.0.contains(word)
        };
        // A number may follow a word without a break.
        let pieces = |word: &str| {
            let (stem, number) =
                word.split_at(word.trim_end_matches(|c: char| c.is_ascii_digit()).len());
            is_known(stem) && is_known(number)
        };
        if is_method || self.0.contains(&format!("\"{name}\"")) {
            Spelling::Whole
        } else if name.split(|c: char| !c.is_alphanumeric()).all(pieces) {
            Spelling::Words
        } else {
            Spelling::Unknown
        }
    }
}

/// Without the number by which Go tells a repeated name apart: rows from a map get theirs at
/// random. A row with no name has only its number.
pub fn unnumbered(name: &str) -> &str {
    match name.rsplit_once('#') {
        Some((stem, number))
            if !stem.is_empty() && number.len() > 1 && number.parse::<u32>().is_ok() =>
        {
            stem
        }
        _ => name,
    }
}

/// Whether the function `test` draws subtests from a map, and names them by neither key nor value.
/// A name then stands for another row in each run.
pub fn is_shuffled(text: &str, test: &str) -> bool {
    let source = text.contains("map[").then(|| Source::parse("a_test.go", text)).flatten();
    let Some(source) = &source else { return false };
    let field = |node: Node, name: &str| {
        node.child_by_field_name(name).map_or("", |child| source.text_of(child))
    };
    let is_test =
        |node: &Node| node.kind() == "function_declaration" && field(*node, "name") == test;
    let Some(function) = source.nodes().find(is_test) else { return false };
    let declared = |scope: Node, name: &str| {
        descendants(scope).find_map(|node| match node.kind() {
            "short_var_declaration" if field(node, "left") == name => Some(field(node, "right")),
            "var_spec" if field(node, "name") == name => {
                [field(node, "type"), field(node, "value")].into_iter().find(|one| !one.is_empty())
            }
            _ => None,
        })
    };
    let global = |name: &str| {
        let root = source.root();
        let items = (0..root.named_child_count()).filter_map(|at| root.named_child(at as _));
        items.filter(|item| item.kind() == "var_declaration").find_map(|item| declared(item, name))
    };
    descendants(function).filter(|node| node.kind() == "range_clause").any(|range| {
        let (table, Some(body)) = (field(range, "right"), range.parent()) else { return false };
        let table = declared(function, table).or_else(|| global(table)).unwrap_or(table);
        let is_of_row = |name: &str| words(field(range, "left")).any(|word| holds(name, word));
        let calls = descendants(body).filter(|node| field(*node, "function").ends_with(".Run"));
        let mut names =
            calls.filter_map(|call| call.child_by_field_name("arguments")?.named_child(0));
        table.trim_start_matches("make(").starts_with("map[")
            && names.next().map(|name| source.text_of(name)).is_some_and(|name| {
                !is_of_row(name) && !declared(body, name).is_some_and(is_of_row)
            })
    })
}
