//! Source files as syntax trees: their names, literals and definitions, and merges between versions.

mod definitions;
mod imports;
mod literals;
pub mod merge;
mod mutations;
mod units;

use std::ops::Range;
use std::sync::OnceLock;

use tree_sitter::{Node, Parser, Query, Tree};

pub use self::definitions::{Definition, Kind, Name};
pub use self::units::Unit;

/// A larger file is generated, and nobody's solution.
const MAX_BYTES: usize = 2 << 20;

/// How one grammar is read.
pub struct Syntax {
    pub grammar: fn() -> tree_sitter::Language,
    /// Finds definitions: it captures each as its [`Kind`], in lower case, and its `name`.
    pub patterns: &'static str,
    pub query: OnceLock<Query>,
    pub is_public: fn(&Name) -> bool,
    pub calls: Calls,
    /// A function's documentation is a string in its body, and no comment above it.
    pub has_docstrings: bool,
    /// A test checks with a plain `if`.
    pub asserts_with_if: bool,
    /// An import names a file, and not only its folder.
    pub imports_files: bool,
}

/// What a caller has to know of a function's parameters.
#[derive(Clone, Copy)]
pub enum Calls {
    Names,
    Types,
    Count,
}

pub struct Source {
    pub syntax: &'static Syntax,
    pub text: String,
    tree: Tree,
}

impl Source {
    /// `None` for a language that has no runner, and for a generated file's size.
    pub fn parse(path: &str, text: impl Into<String>) -> Option<Self> {
        Self::parse_as(super::of_path(path)?.0.syntax(path), text.into())
    }

    fn parse_as(syntax: &'static Syntax, text: String) -> Option<Self> {
        let mut parser = Parser::new();
        parser.set_language(&(syntax.grammar)()).expect("the grammar suits this tree-sitter");
        let tree = (text.len() <= MAX_BYTES).then(|| parser.parse(&text, None))??;
        Some(Self { syntax, text, tree })
    }

    pub fn text_of(&self, node: Node) -> &str {
        self.text.get(node.byte_range()).unwrap_or_default()
    }

    pub fn root(&self) -> Node<'_> {
        self.tree.root_node()
    }

    /// Every node, parents first.
    pub fn nodes(&self) -> impl Iterator<Item = Node<'_>> {
        descendants(self.tree.root_node())
    }

    pub fn identifiers(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes().filter(|node| is_identifier(*node))
    }

    /// The names that assignments, loops and declarations bind, in functions too.
    pub fn bindings(&self) -> impl Iterator<Item = Node<'_>> {
        let targets = self.nodes().filter_map(|node| match node.kind() {
            "assignment" | "for_statement" | "short_var_declaration" | "range_clause" => {
                node.child_by_field_name("left")
            }
            "named_expression" | "variable_declarator" | "function_definition" => {
                node.child_by_field_name("name")
            }
            "let_declaration" => node.child_by_field_name("pattern"),
            _ => None,
        });
        targets.flat_map(|target| {
            let is_list = target.kind().contains("pattern") || target.kind().ends_with("list");
            descendants(target)
                .filter(move |node| is_identifier(*node) && (is_list || *node == target))
        })
    }

    pub fn comments(&self) -> impl Iterator<Item = Node<'_>> {
        self.nodes().filter(|node| is_comment(*node))
    }

    pub fn numbers(&self) -> impl Iterator<Item = Node<'_>> {
        let kinds = [
            "integer",
            "float",
            "number",
            "int_literal",
            "integer_literal",
            "float_literal",
            "decimal_integer_literal",
            "decimal_floating_point_literal",
        ];
        self.nodes().filter(move |node| node.is_named() && kinds.contains(&node.kind()))
    }

    /// Whether `node` is part of an error or a warning that the code gives.
    pub fn is_in_complaint(&self, node: Node) -> bool {
        ancestors(node).take_while(|outer| !is_block(*outer)).any(|outer| {
            let callee = ["function", "constructor", "macro"]
                .into_iter()
                .find_map(|field| outer.child_by_field_name(field));
            let callee = callee.map(|callee| self.text_of(callee).to_lowercase());
            let complains = |name: String| {
                let words = ["error", "exception", "warn", "panic", "fail", "bail", "abort"];
                words.iter().any(|word| name.contains(word))
            };
            matches!(outer.kind(), "raise_statement" | "throw_statement")
                || callee.is_some_and(complains)
        })
    }

    /// Whether `node` is in a statement by which a test checks something.
    pub fn is_in_assertion(&self, node: Node) -> bool {
        let statement = ancestors(node).take_while(|outer| !is_block(*outer)).last();
        let text = statement.map_or("", |statement| self.text_of(statement)).trim_start();
        let start = text.split(['(', '\n']).next().unwrap_or_default().to_lowercase();
        let checks_by_hand = self.syntax.asserts_with_if && start.starts_with("if ");
        checks_by_hand || ["assert", "expect", "require."].iter().any(|word| start.contains(word))
    }

    fn faults(&self) -> usize {
        self.nodes().filter(|node| node.is_error() || node.is_missing()).count()
    }
}

pub(super) fn descendants(root: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let (mut cursor, mut is_over) = (root.walk(), false);
    std::iter::from_fn(move || {
        let node = (!is_over).then(|| cursor.node())?;
        if !cursor.goto_first_child() {
            while !is_over && !cursor.goto_next_sibling() {
                is_over = !cursor.goto_parent();
            }
        }
        Some(node)
    })
}

/// The nodes around `node`, innermost first. Finding a parent walks down from the root, so only
/// the nearest are given.
pub(super) fn ancestors(node: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    std::iter::successors(node.parent(), Node::parent).take(32)
}

fn is_identifier(node: Node) -> bool {
    node.child_count() == 0 && node.is_named() && node.kind().contains("identifier")
}

fn is_comment(node: Node) -> bool {
    node.kind().ends_with("comment")
}

/// Whether its children are statements or declarations.
fn is_block(node: Node) -> bool {
    matches!(
        node.kind(),
        "module"
            | "program"
            | "source_file"
            | "block"
            | "statement_block"
            | "statement_list"
            | "class_body"
            | "constructor_body"
            | "enum_body_declarations"
            | "interface_body"
            | "declaration_list"
    )
}

pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

/// The runs of letters, digits and underscores.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character| !is_word_character(character)).filter(|word| !word.is_empty())
}

/// Whether `part` stands in `text` other than as a piece of a longer word.
pub fn holds(text: &str, part: &str) -> bool {
    memchr::memmem::find_iter(text.as_bytes(), part).filter(|_| !part.is_empty()).any(|at| {
        let (before, after) = (&text[..at], &text[at + part.len()..]);
        let runs_on = part.ends_with(is_word_character) && after.starts_with(is_word_character);
        !(runs_on || part.starts_with(is_word_character) && before.ends_with(is_word_character))
    })
}

/// Text to put in place of some bytes.
#[derive(Clone, Debug, PartialEq)]
pub struct Edit {
    pub bytes: Range<usize>,
    pub text: String,
}

/// Of edits that overlap, the first is made.
pub fn edited<'a>(text: &str, edits: impl IntoIterator<Item = &'a Edit>) -> String {
    let mut edits: Vec<&Edit> = edits.into_iter().collect();
    edits.sort_by_key(|edit| (edit.bytes.start, !edit.bytes.is_empty()));
    let (mut result, mut done) = (String::new(), 0);
    for edit in edits {
        if let Some(kept) = text.get(done..edit.bytes.start) {
            result.extend([kept, &edit.text]);
            done = edit.bytes.end;
        }
    }
    result + &text[done..]
}
