//! Small edits that leave code valid and change what it does.

use tree_sitter::Node;

use super::{Edit, Source, is_block};

const SWAPS: [(&str, &str); 16] = [
    ("==", "!="),
    ("!=", "=="),
    ("===", "!=="),
    ("!==", "==="),
    ("<", "<="),
    ("<=", "<"),
    (">", ">="),
    (">=", ">"),
    ("and", "or"),
    ("or", "and"),
    ("&&", "||"),
    ("||", "&&"),
    ("True", "False"),
    ("False", "True"),
    ("true", "false"),
    ("false", "true"),
];

impl Source {
    /// In the file's order.
    pub fn mutations(&self) -> Vec<Edit> {
        let changed = self.nodes().filter_map(|node| Some((node, self.mutated(node)?)));
        let counted = self.numbers().filter_map(|node| {
            Some((node, self.text_of(node).parse::<u32>().ok()?.checked_add(1)?.to_string()))
        });
        let edit = |(node, text): (Node, String)| Edit { bytes: node.byte_range(), text };
        let mut edits: Vec<Edit> = changed.chain(counted).map(edit).collect();
        edits.sort_by_key(|edit| edit.bytes.start);
        edits
    }

    fn mutated(&self, node: Node) -> Option<String> {
        let (text, outer) = (self.text_of(node), node.parent()?);
        let is_python = self.root().kind() == "module";
        let is_operation =
            ["binary", "comparison", "boolean"].iter().any(|word| outer.kind().starts_with(word));
        if outer.child_by_field_name("condition") == Some(node) && outer.kind().contains("if") {
            return Some(if is_python { format!("not ({text})") } else { format!("(!({text}))") });
        }
        if node.kind() == "expression_statement" && is_block(outer) {
            let inner = node.named_child(0)?.kind();
            let has_effect =
                ["call", "invocation", "assignment"].iter().any(|word| inner.contains(word));
            return has_effect.then(|| if is_python { "pass" } else { "" }.to_owned());
        }
        let is_value = ["true", "false"].contains(&node.kind());
        let swap = SWAPS.iter().find(|(one, _)| *one == text && node.child_count() == 0);
        let is_operator = is_operation && !node.is_named();
        swap.filter(|_| is_value || is_operator).map(|(_, other)| (*other).to_owned())
    }
}

#[cfg(test)]
mod tests {
    use super::super::edited;
    use super::*;

    fn mutants(path: &str, text: &str) -> Vec<String> {
        let source = Source::parse(path, text).unwrap();
        source.mutations().iter().map(|edit| edited(text, [edit])).collect()
    }

    #[test]
    fn conditions_operators_values_and_statements_are_changed() {
        assert_eq!(
            mutants("a.py", "if a < 1: f(True, 'or')"),
            [
                "if not (a < 1): f(True, 'or')",
                "if a <= 1: f(True, 'or')",
                "if a < 2: f(True, 'or')",
                "if a < 1: pass",
                "if a < 1: f(False, 'or')",
            ]
        );
        assert_eq!(
            mutants("a.ts", "if (a && b) { let c: D<E> = true }"),
            [
                "if (!((a && b))) { let c: D<E> = true }",
                "if (a || b) { let c: D<E> = true }",
                "if (a && b) { let c: D<E> = false }",
            ]
        );
    }
}
