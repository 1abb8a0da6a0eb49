//! The strings in a file.

use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;
use tree_sitter::Node;

use super::{Source, ancestors, is_block};

const CONTENTS: [&str; 6] = [
    "string_content",
    "string_fragment",
    "multiline_string_fragment",
    "interpreted_string_literal_content",
    "raw_string_literal_content",
    "regex_pattern",
];

/// Escapes, and the slots of each language's formatting.
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = concat!(
        r"%(?:\(\w+\))?[-#+0-9.*\[\]]*[a-zA-Z%]|\{[^{}]*\}",
        r"|\\(?:[Nu]\{[^}]*\}|x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|(?s:.))"
    );
    Regex::new(pattern).expect("the pattern is valid")
});

/// A run of text within a string or a regular expression.
pub struct Literal<'a> {
    source: &'a Source,
    pub node: Node<'a>,
}

impl Source {
    /// Docstrings are left out.
    pub fn literals(&self) -> impl Iterator<Item = Literal<'_>> {
        let contents = self.nodes().filter(|node| CONTENTS.contains(&node.kind()));
        contents.map(|node| Literal { source: self, node }).filter(|literal| {
            let user = literal.whole().parent();
            !user.is_some_and(|user| user.kind() == "expression_statement" || is_block(user))
        })
    }
}

impl<'a> Literal<'a> {
    pub fn text(&self) -> &'a str {
        self.source.text_of(self.node)
    }

    /// The string that this is part of, with any that are written next to it.
    fn whole(&self) -> Node<'a> {
        let string = self.node.parent().unwrap_or(self.node);
        string.parent().filter(|outer| outer.kind() == "concatenated_string").unwrap_or(string)
    }

    /// The whole string as the code spells it.
    pub fn spelling(&self) -> &'a str {
        self.source.text_of(self.whole())
    }

    /// The places in the file of the fixed text between its placeholders.
    pub fn phrases(&self) -> Vec<Range<usize>> {
        let (text, offset) = (self.text(), self.node.start_byte());
        let gaps = PLACEHOLDER.find_iter(text).map(|gap| (gap.start(), gap.end()));
        let (mut phrases, mut start) = (Vec::new(), 0);
        for (end, next) in gaps.chain([(text.len(), text.len())]) {
            let is_padding = |c: char| !c.is_alphanumeric() && c != '_' && c != '-';
            let rest = text[start..end].trim_start_matches(is_padding);
            let phrase = rest.trim_end_matches(is_padding);
            if phrase.contains(char::is_alphabetic) {
                let from = offset + end - rest.len();
                phrases.push(from..from + phrase.len());
            }
            start = next;
        }
        phrases
    }

    /// Whether the code looks for this text, or imports by it, and so did not choose it.
    pub fn is_sought(&self) -> bool {
        let seeks = |outer: Node| match outer.kind() {
            "comparison_operator" | "regex" | "import_statement" | "import_spec" => true,
            "binary_expression" => (outer.child_by_field_name("operator"))
                .is_some_and(|operator| operator.kind().contains('=')),
            _ => false,
        };
        ancestors(self.node).take(2).any(seeks)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn phrases(path: &str, text: &str) -> Vec<String> {
        let source = Source::parse(path, text).unwrap();
        let chosen = source.literals().filter(|literal| !literal.is_sought());
        chosen.flat_map(|literal| literal.phrases()).map(|at| text[at].to_owned()).collect()
    }

    #[test]
    fn phrases_are_the_text_between_placeholders() {
        let expected = ["size", "is too large"];
        for (path, text) in [
            ("a.py", "'''Doc.'''\nif a == 'x y': f(f'size {n!r} is too large.\\n')"),
            ("a.py", "f('size: %(n)5d is too large' % n)"),
            ("a.js", "import a from 'b'\nf(`size ${n} is too large`, /x y/)"),
            ("a.go", "package a\nvar e = f(\"size %q is too large\")"),
            ("a.rs", "fn a() { panic!(\"size {n:?} is too large\") }"),
        ] {
            assert_eq!(phrases(path, text), expected, "{text}");
        }
    }
}
