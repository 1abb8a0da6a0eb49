//! The items of a file, and which of them exist only for tests.

use std::ops::Range;

use tree_sitter::Node;

use crate::languages::syntax::{Source, ancestors};

/// Modules nest no deeper in any real file, and a patch must not overflow the stack.
pub const MAX_DEPTH: usize = 32;

/// The last names of the attributes that make a function a test.
const TEST_ATTRIBUTES: [&str; 4] = ["test", "rstest", "test_case", "quickcheck"];

pub fn parse(text: &str) -> Option<Source> {
    Source::parse("lib.rs", text)
}

/// An item in its syntax tree.
pub struct Declaration<'a> {
    source: &'a Source,
    pub node: Node<'a>,
    /// Each without its brackets and spaces, such as `cfg(test)`.
    pub attributes: Vec<String>,
    /// With its attributes and comments, and in whole lines where it has them to itself.
    pub bytes: Range<usize>,
}

/// The items directly within a file, a module, a trait or an `impl`.
pub fn declarations<'a>(source: &'a Source, block: Node<'a>) -> Vec<Declaration<'a>> {
    let text = source.text.as_str();
    let mut found: Vec<Declaration> = Vec::new();
    let (mut lead, mut is_attached, mut attributes) = (None, false, Vec::new());
    for node in block.named_children(&mut block.walk()) {
        let (own, start) = (source.text_of(node), node.start_byte());
        let end = start + own.trim_end().len();
        let gap = &text[text[..start].trim_end().len()..start];
        if !is_attached && gap.matches('\n').count() > 1 {
            lead = None;
        }
        let taken = found.last().map_or(0, |last| last.bytes.end);
        let is_inner_doc = own.starts_with("//!") || own.starts_with("/*!");
        match node.kind() {
            "line_comment" | "block_comment" if start < taken => {}
            "line_comment" | "block_comment" if !is_inner_doc => {
                is_attached |= own.starts_with("///") || own.starts_with("/**");
                lead = lead.or(Some(start));
            }
            "attribute_item" => {
                attributes.push(attribute(own));
                (lead, is_attached) = (lead.or(Some(start)), true);
            }
            // The semicolon after a macro's call.
            "empty_statement" if lead.is_none() && !found.is_empty() => {
                let last = found.len() - 1;
                found[last].bytes.end = line_end(text, end);
            }
            _ => {
                let bytes = lines_start(text, lead.take().unwrap_or(start)).max(taken)
                    ..line_end(text, end).max(taken);
                let attributes = std::mem::take(&mut attributes);
                found.push(Declaration { source, node, attributes, bytes });
                is_attached = false;
            }
        }
    }
    found
}

fn attribute(text: &str) -> String {
    let plain = squeezed(text);
    let inside = plain.trim_start_matches(['#', '!']).strip_prefix('[');
    inside.and_then(|inside| inside.strip_suffix(']')).unwrap_or_default().to_owned()
}

fn squeezed(text: &str) -> String {
    text.split_whitespace().collect()
}

/// The start of the first of the blank lines above `at`, if `at` opens its line.
fn lines_start(text: &str, at: usize) -> usize {
    match text[..at].trim_end().len() {
        0 => 0,
        filled => text[filled..at].find('\n').map_or(at, |newline| filled + newline + 1),
    }
}

/// The end of the line of `at`, if at most a comment follows on it.
fn line_end(text: &str, at: usize) -> usize {
    let rest = text[at..].split_inclusive('\n').next().unwrap_or_default();
    if rest.trim().is_empty() || rest.trim_start().starts_with("//") { at + rest.len() } else { at }
}

/// Whether an attribute is a `cfg` that holds only in a build for tests.
fn is_for_tests(attribute: &str) -> bool {
    arguments(attribute, "cfg").is_some_and(|all| all.iter().any(|one| needs_test(one, 0)))
}

fn needs_test(condition: &str, depth: usize) -> bool {
    let needs = |one: &&str| depth < MAX_DEPTH && needs_test(one, depth + 1);
    condition == "test"
        || arguments(condition, "all").is_some_and(|all| all.iter().any(needs))
        || arguments(condition, "any").is_some_and(|any| !any.is_empty() && any.iter().all(needs))
}

/// Those of `call`, if it is one of `name`.
fn arguments<'a>(call: &'a str, name: &str) -> Option<Vec<&'a str>> {
    let list = call.strip_prefix(name)?.strip_prefix('(')?.strip_suffix(')')?;
    let mut depth = 0;
    let parts = list.split(|character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    });
    Some(parts.filter(|part| !part.is_empty()).collect())
}

/// Whether a file or a module's body starts with `#![cfg(test)]`.
pub fn is_test_block(source: &Source, block: Node) -> bool {
    block.named_children(&mut block.walk()).any(|node| {
        node.kind() == "inner_attribute_item" && is_for_tests(&attribute(source.text_of(node)))
    })
}

impl<'a> Declaration<'a> {
    fn field(&self, name: &str) -> Option<&'a str> {
        Some(self.source.text_of(self.node.child_by_field_name(name)?))
    }

    pub fn name(&self) -> Option<&'a str> {
        self.field("name")
    }

    pub fn is_module(&self) -> bool {
        self.node.kind() == "mod_item"
    }

    /// The block of items that it has, if any.
    pub fn body(&self) -> Option<Node<'a>> {
        self.node.child_by_field_name("body").filter(|body| body.kind() == "declaration_list")
    }

    pub fn is_conditional(&self) -> bool {
        self.attributes.iter().any(|attribute| attribute.starts_with("cfg("))
    }

    fn is_test_function(&self) -> bool {
        let mut names =
            self.attributes.iter().filter_map(|a| a.split('(').next()?.rsplit(':').next());
        self.node.kind() == "function_item" && names.any(|name| TEST_ATTRIBUTES.contains(&name))
    }

    pub fn is_test(&self) -> bool {
        let has_only_tests = |body: Node<'a>| {
            is_test_block(self.source, body)
                || matches!(self.name(), Some("test" | "tests"))
                    && !self.source.text_of(self.node).starts_with("pub")
                    && declarations(self.source, body).iter().any(Self::is_test_function)
        };
        self.attributes.iter().any(|attribute| is_for_tests(attribute))
            || self.is_test_function()
            || self.body().is_some_and(has_only_tests)
    }

    /// What it is known by in another version of its file.
    fn key(&self) -> String {
        let plain = |field| self.field(field).and_then(|text| text.split('<').next());
        match (self.node.kind(), self.name()) {
            ("impl_item", _) => format!("impl {:?} {:?}", plain("trait"), plain("type")),
            ("use_declaration", _) => squeezed(self.field("argument").unwrap_or_default()),
            (kind, Some(name)) => format!("{kind} {name}"),
            _ => squeezed(self.source.text_of(self.node)),
        }
    }
}

/// A file as its blocks of items. Test items are not looked into.
#[derive(Default)]
pub struct Outline {
    pub blocks: Vec<Block>,
}

pub struct Block {
    /// The keys of the items around it. Several `impl` blocks can share them.
    pub path: Vec<String>,
    pub items: Vec<Item>,
    /// Where an item would go to be its last.
    pub end: usize,
}

pub struct Item {
    pub key: String,
    pub bytes: Range<usize>,
    pub is_test: bool,
    pub holds_tests: bool,
    /// Whether it takes a name in every build, so that no other item can have its key.
    pub takes_name: bool,
}

impl Outline {
    pub fn of(text: &str) -> Option<Self> {
        let source = parse(text)?;
        let mut outline = Self::default();
        outline.add(&source, source.root(), Vec::new(), text.len());
        Some(outline)
    }

    fn add(&mut self, source: &Source, block: Node, path: Vec<String>, if_empty: usize) {
        let mut items = Vec::new();
        for one in declarations(source, block) {
            let (key, is_test) = (one.key(), one.is_test());
            if let Some(body) = one.body().filter(|_| !is_test && path.len() < MAX_DEPTH) {
                let path = path.iter().chain([&key]).cloned().collect();
                self.add(source, body, path, line_end(&source.text, body.start_byte() + 1));
            }
            let is_named = one.name().is_some() || one.node.kind() == "use_declaration";
            items.push(Item {
                key,
                is_test,
                holds_tests: one.is_test_function() || one.is_module() && one.body().is_some(),
                takes_name: is_named && !one.is_module() && !one.is_conditional(),
                bytes: one.bytes,
            });
        }
        let end = items.last().map_or(if_empty, |last| last.bytes.end);
        self.blocks.push(Block { path, items, end });
    }

    /// The test items in the file's order, each with its block's path.
    pub fn tests(&self) -> Vec<(&[String], &Item)> {
        let all = self.blocks.iter().flat_map(|b| b.items.iter().map(|item| (&b.path[..], item)));
        let mut tests: Vec<_> = all.filter(|(_, item)| item.is_test).collect();
        tests.sort_by_key(|(_, item)| item.bytes.start);
        tests
    }
}

/// The least of the tests that can be taken out to be rid of the byte `at`, and whether that is
/// only an import. A module stays, so that no other can take its name.
pub fn test_item_at(text: &str, at: usize, is_all_tests: bool) -> Option<(Range<usize>, bool)> {
    let source = parse(text)?;
    let (mut block, mut in_tests, mut found) = (Some(source.root()), is_all_tests, None);
    while let Some(one) = block.and_then(|block| {
        declarations(&source, block).into_iter().find(|one| one.bytes.contains(&at))
    }) {
        in_tests |= one.is_test();
        block = one.body();
        if in_tests && !(one.is_module() && block.is_some()) {
            found = Some(one);
        }
    }
    let found = found?;
    if found.node.kind() != "use_declaration" {
        return Some((found.bytes, false));
    }
    let inner = found.node.descendant_for_byte_range(at, at + 1)?;
    let is_listed = |node: &Node| {
        node.is_named() && node.parent().is_some_and(|list| list.kind() == "use_list")
    };
    let entry = [inner].into_iter().chain(ancestors(inner)).find(is_listed).map(|entry| {
        let comma = entry.next_sibling().filter(|next| next.kind() == ",");
        entry.start_byte()..comma.unwrap_or(entry).end_byte()
    });
    Some((entry.unwrap_or(found.bytes), true))
}
