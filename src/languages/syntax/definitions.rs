//! The names that a file defines for other code to use. Each language's patterns find them.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use tree_sitter::{Node, Query, QueryCursor, StreamingIterator};

use super::{Source, ancestors, descendants, is_block, is_comment, is_identifier, words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Function,
    Type,
    /// Gives methods to a type that is defined elsewhere.
    Extension,
    Variable,
    Attribute,
    /// One that a caller can name.
    Parameter,
    /// A key of an object that the code makes.
    Key,
    /// A property that the code reads, and so may expect of its caller.
    Option,
}

#[derive(Clone, Debug)]
pub struct Definition {
    pub name: String,
    pub kind: Kind,
    /// The type that has it, or a parameter's function, with dots between; empty at the top.
    pub owner: String,
    pub is_public: bool,
    pub bytes: Range<usize>,
    /// On one line, without the body. Empty for what is no function or type.
    pub signature: String,
    /// Where its docstring or leading comment is.
    pub documentation: Option<Range<usize>>,
}

impl Definition {
    pub fn qualified_name(&self) -> String {
        match self.owner.as_str() {
            "" => self.name.clone(),
            owner => format!("{owner}.{}", self.name),
        }
    }

    /// Whether it is only a property that the code reads or writes, which may be defined elsewhere.
    pub fn is_property(&self) -> bool {
        matches!(self.kind, Kind::Key | Kind::Option)
    }
}

/// A definition, for its language to say whether other code may use it.
pub struct Name<'a> {
    pub text: &'a str,
    pub kind: Kind,
    pub node: Node<'a>,
    pub source: &'a Source,
    /// An `export` statement or an assignment to `exports` names it.
    pub is_exported: bool,
}

impl Name<'_> {
    pub fn is_underscored(&self) -> bool {
        self.text.starts_with('_') && !self.text.ends_with("__")
    }
}

struct Match<'a> {
    pattern: usize,
    kind: Kind,
    name: Node<'a>,
    node: Node<'a>,
    receiver: Option<Node<'a>>,
}

impl Source {
    /// In the file's order. What is local to a function is left out.
    pub fn definitions(&self) -> Vec<Definition> {
        let exported = self.exported_names();
        let mut definitions: Vec<Definition> = Vec::new();
        // The functions and types around the present match, and whether each is local.
        let mut open: Vec<(Definition, bool)> = Vec::new();
        for Match { kind, name, node, receiver, .. } in self.matches() {
            open.retain(|(outer, _)| outer.bytes.contains(&name.start_byte()));
            let is_member = matches!(kind, Kind::Attribute | Kind::Key | Kind::Option);
            let mut around = open.iter().rev();
            let outer = match is_member {
                true => around.find(|(outer, _)| outer.kind != Kind::Function),
                false => around.next(),
            };
            let is_local = outer.is_some_and(|(outer, is_local)| {
                *is_local || outer.kind == Kind::Function && kind != Kind::Parameter
            });
            let outer = outer.map(|(outer, _)| outer);
            let is_scope = matches!(kind, Kind::Function | Kind::Type | Kind::Extension);
            let name = match kind {
                Kind::Extension => self.type_name(name),
                _ => self.text_of(name).to_owned(),
            };
            let owner = receiver.map(|receiver| self.type_name(receiver));
            let definition = Definition {
                is_public: outer.is_none_or(|outer| outer.is_public)
                    && (self.syntax.is_public)(&Name {
                        text: &name,
                        kind,
                        node,
                        source: self,
                        is_exported: exported.contains(name.as_str()),
                    }),
                owner: owner.or(outer.map(Definition::qualified_name)).unwrap_or_default(),
                bytes: node.byte_range(),
                signature: if is_scope { self.signature(node) } else { String::new() },
                documentation: is_scope.then(|| self.documentation(node)).flatten(),
                name,
                kind,
            };
            if is_scope {
                open.push((definition.clone(), is_local));
            }
            if !is_local {
                definitions.push(definition);
            }
        }
        definitions
    }

    /// One for each name: that of the earliest pattern.
    fn matches(&self) -> impl Iterator<Item = Match<'_>> {
        let query = self.syntax.query.get_or_init(|| {
            Query::new(&(self.syntax.grammar)(), self.syntax.patterns)
                .expect("the patterns suit the grammar")
        });
        let mut by_place: BTreeMap<usize, Match> = BTreeMap::new();
        let mut cursor = QueryCursor::new();
        let mut matches = cursor.matches(query, self.tree.root_node(), self.text.as_bytes());
        while let Some(found) = matches.next() {
            let captured = |wanted: &str| {
                let index = query.capture_index_for_name(wanted)?;
                found.nodes_for_capture_index(index).next()
            };
            let kinds = [
                ("function", Kind::Function),
                ("type", Kind::Type),
                ("extension", Kind::Extension),
                ("variable", Kind::Variable),
                ("attribute", Kind::Attribute),
                ("parameter", Kind::Parameter),
                ("key", Kind::Key),
                ("option", Kind::Option),
            ];
            let whole = kinds.into_iter().find_map(|(name, kind)| Some((captured(name)?, kind)));
            let (Some(name), Some((node, kind))) = (captured("name"), whole) else { continue };
            let pattern = found.pattern_index;
            if by_place.get(&name.start_byte()).is_none_or(|other| pattern < other.pattern) {
                let receiver = captured("owner");
                by_place.insert(name.start_byte(), Match { pattern, kind, name, node, receiver });
            }
        }
        by_place.into_values()
    }

    /// `Tree`, of `*Tree[T]`.
    fn type_name(&self, node: Node) -> String {
        words(self.text_of(node)).next().unwrap_or_default().to_owned()
    }

    /// What a script's `export` statements and assignments to `exports` name.
    fn exported_names(&self) -> HashSet<&str> {
        let mut names = HashSet::new();
        for node in self.nodes() {
            let is_export = match node.kind() {
                "export_statement" => true,
                "assignment_expression" => (node.child_by_field_name("left"))
                    .is_some_and(|left| words(self.text_of(left)).any(|word| word == "exports")),
                _ => false,
            };
            if is_export {
                let is_body = |inner: &Node| is_block(*inner) || inner.kind() == "arrow_function";
                let body = descendants(node).find(is_body);
                let end = body.map_or(node.end_byte(), |body| body.start_byte());
                let head = descendants(node).take_while(|inner| inner.start_byte() < end);
                names.extend(head.filter(|n| is_identifier(*n)).map(|name| self.text_of(name)));
            }
        }
        names
    }

    fn signature(&self, node: Node) -> String {
        let value = ["value", "right"].into_iter().find_map(|name| node.child_by_field_name(name));
        let body = value.unwrap_or(node).child_by_field_name("body");
        let end = body.map_or_else(
            || node.start_byte() + self.text_of(node).find('{').unwrap_or(self.text_of(node).len()),
            |body| body.start_byte(),
        );
        let mut text = String::new();
        let mut done = node.start_byte();
        let head = descendants(node).take_while(|inner| inner.start_byte() < end);
        for comment in head.filter(|inner| is_comment(*inner)) {
            text += self.text.get(done..comment.start_byte()).unwrap_or_default();
            done = comment.end_byte();
        }
        text += self.text.get(done..end).unwrap_or_default();
        let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let text = text.replace("( ", "(").replace(", )", ")").replace(" )", ")");
        text.trim_end_matches([':', ';', ' ']).trim_end_matches(" =>").to_owned()
    }

    fn documentation(&self, node: Node) -> Option<Range<usize>> {
        if self.syntax.has_docstrings {
            let first = node.child_by_field_name("body")?.named_child(0)?;
            let string = descendants(first).take(2).find(|inner| inner.kind() == "string")?;
            let content = descendants(string).find(|inner| inner.kind() == "string_content")?;
            return Some(content.byte_range());
        }
        let statement = ancestors(node).take_while(|outer| !is_block(*outer)).last();
        let mut below = statement.unwrap_or(node);
        let mut comments: Option<Range<usize>> = None;
        while let Some(above) = below.prev_sibling() {
            if above.end_position().row + 1 < below.start_position().row {
                break;
            } else if is_comment(above) {
                comments = Some(above.start_byte()..comments.map_or(above.end_byte(), |c| c.end));
            } else if above.kind() != "attribute_item" {
                break;
            }
            below = above;
        }
        comments
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each definition's name, after `-` if it is private.
    fn names(path: &str, text: &str) -> String {
        let definitions = Source::parse(path, text).unwrap().definitions();
        let shown = definitions
            .iter()
            .filter(|one| one.kind != Kind::Extension)
            .map(|one| format!("{}{}", if one.is_public { "" } else { "-" }, one.qualified_name()));
        shown.collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn each_language_has_its_own_idea_of_public() {
        let python = "LIMIT = 1\nclass Box:\n  def put(self, item, *, strict=False):\n    \
            def inner(x): pass\n    local = 1\n    self._items = []\ndef _helper(): pass\n";
        assert_eq!(
            names("a.py", python),
            "LIMIT Box Box.put Box.put.self Box.put.item Box.put.strict -Box._items -_helper"
        );
        let script = "function hidden() { const local = 1 }\nfunction shown(o) { return o.depth }\n\
            export class Box { put() { this._n = 1 } }\nexport const twice = (x) => hidden(x)\n\
            module.exports = { shown }\n";
        for path in ["a.js", "a.ts", "a.tsx"] {
            assert_eq!(
                names(path, script),
                "-hidden shown depth Box Box.put -Box._n twice exports shown"
            );
        }
        let go = "package a\ntype Box struct { Size int; items []int }\n\
            func (b *Box) Put() { var local int }\nfunc helper() {}\n";
        assert_eq!(names("a.go", go), "Box Box.Size -Box.items Box.Put -helper");
        let rust = "pub enum Mode { Fast }\nimpl Mode { pub fn new() {} pub(crate) fn old() {} }\n";
        assert_eq!(names("a.rs", rust), "Mode Mode.Fast Mode.new -Mode.old");
    }

    #[test]
    fn a_signature_is_one_line_without_the_body() {
        for (path, text, signature, documentation) in [
            (
                "a.py",
                "def f(\n  a,  # why\n  b=1,\n) -> int:\n  '''Adds.'''\n  return a\n",
                "def f(a, b=1) -> int",
                "Adds.",
            ),
            (
                "a.ts",
                "/** Adds. */\nexport const f = (a: number) => a\n",
                "f = (a: number)",
                "/** Adds. */",
            ),
            (
                "a.go",
                "package a\n// Adds.\nfunc F(a int) int { return a }\n",
                "func F(a int) int",
                "// Adds.",
            ),
            ("a.rs", "/// Adds.\n#[inline]\npub fn f(a: u8) {}\n", "pub fn f(a: u8)", "/// Adds."),
        ] {
            let found = &Source::parse(path, text).unwrap().definitions()[0];
            assert_eq!(found.signature, signature);
            assert_eq!(text[found.documentation.clone().unwrap()].trim(), documentation);
        }
    }
}
