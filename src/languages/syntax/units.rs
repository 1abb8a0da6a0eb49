//! A test file as its named parts: tests, their groups, and the helpers and tables that they use.

use tree_sitter::Node;

use super::{Source, is_block, is_comment, is_identifier};

/// How far below a statement its name may be, and how deep groups may nest.
const MAX_DEPTH: usize = 3;
const MAX_NESTING: usize = 16;

#[derive(PartialEq, Eq, Hash)]
pub struct Unit {
    /// The names of the groups around it, and last its own: an identifier, or a test's title.
    pub names: Vec<String>,
    /// For a group, only what belongs to none of its members.
    pub text: String,
}

impl Source {
    pub fn units(&self) -> Vec<Unit> {
        let mut units = Vec::new();
        self.add_members(self.root(), &[], &mut units);
        units
    }

    /// Gives the text of the statements that have no name.
    fn add_members(&self, block: Node, outer: &[String], units: &mut Vec<Unit>) -> String {
        let mut rest = String::new();
        for statement in block.named_children(&mut block.walk()) {
            let kind = statement.kind();
            if is_comment(statement)
                || kind.contains("import")
                || kind.starts_with("use_")
                || kind == "attribute_item"
            {
                continue;
            }
            let Some((name, members)) = self.heading(statement, MAX_DEPTH) else {
                rest += self.text_of(statement);
                continue;
            };
            let names = [outer, &[name.to_owned()]].concat();
            let text = match members.filter(|_| outer.len() < MAX_NESTING) {
                Some(members) => self.add_members(members, &names, units),
                None => self.text_of(statement).to_owned(),
            };
            units.push(Unit { names, text });
        }
        rest
    }

    /// The name that a statement defines or the title that it is called with, and its members if it has any.
    fn heading<'t>(&self, node: Node<'t>, depth: usize) -> Option<(&str, Option<Node<'t>>)> {
        if let Some((title, body)) = self.titled_call(node) {
            // A test with subtests is no group: they run only if it does.
            let callee =
                node.child_by_field_name("function").map_or("", |callee| self.text_of(callee));
            let is_group =
                ["describe", "suite", "context"].iter().any(|word| callee.starts_with(word));
            return Some((title, body.filter(|_| is_group)));
        }
        let name = node.child_by_field_name("name").or_else(|| node.child_by_field_name("left"));
        if let Some(name) = name.filter(|name| is_identifier(*name)) {
            let is_group = node.kind().starts_with("class") || node.kind() == "mod_item";
            return Some((
                self.text_of(name),
                node.child_by_field_name("body").filter(|_| is_group),
            ));
        }
        let mut cursor = node.walk();
        let mut inner = node
            .named_children(&mut cursor)
            .filter(|inner| !is_block(*inner) && inner.kind() != "decorator");
        inner.find_map(|inner| self.heading(inner, depth.checked_sub(1)?))
    }

    /// Of a call such as `it("title", () => {})`: the longest fixed part of the title, and the body.
    fn titled_call<'t>(&self, node: Node<'t>) -> Option<(&str, Option<Node<'t>>)> {
        let arguments = node.child_by_field_name("arguments")?;
        let title = arguments.named_child(0).filter(|first| first.kind().ends_with("string"))?;
        let mut cursor = arguments.walk();
        let body = arguments
            .named_children(&mut cursor)
            .find_map(|one| one.child_by_field_name("body"))?;
        let fragments = title
            .named_children(&mut title.walk())
            .filter(|part| part.kind() == "string_fragment")
            .collect::<Vec<_>>();
        // A table's row takes the place of `%s` or `$name`.
        let fixed = fragments.into_iter().flat_map(|part| {
            self.text_of(part).split(['%', '$']).enumerate().map(|(at, piece)| match at {
                0 => piece,
                _ => piece.trim_start_matches(|c: char| !c.is_whitespace()),
            })
        });
        Some((
            fixed.max_by_key(|piece| piece.len())?.trim(),
            Some(body).filter(|body| is_block(*body)),
        ))
    }
}
