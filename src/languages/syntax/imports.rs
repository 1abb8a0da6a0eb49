//! What a later version of a file imports or defines at its top, for an earlier one that lacks it.

use tree_sitter::Node;

use super::{Edit, Source, ancestors, descendants, is_identifier};

const IMPORTS: [&str; 5] = [
    "import_statement",
    "import_from_statement",
    "future_import_statement",
    "import_declaration",
    "use_declaration",
];
const LISTS: [&str; 5] =
    ["import_statement", "import_from_statement", "named_imports", "import_spec_list", "use_list"];

impl Source {
    fn top_level(&self) -> Vec<Node<'_>> {
        let root = self.tree.root_node();
        root.named_children(&mut root.walk()).collect()
    }

    pub(super) fn is_in_import(&self, byte: usize) -> bool {
        let holds =
            |node: &Node| IMPORTS.contains(&node.kind()) && node.byte_range().contains(&byte);
        self.top_level().iter().any(holds)
    }

    /// The edit that gives `self` the import or top-level definition of `name` that `later` has.
    /// A definition goes above the statement that holds the byte `user`.
    pub(super) fn supply(&self, name: &str, later: &Source, user: usize) -> Option<Edit> {
        let own = self.top_level();
        if let Some(text) = later.import_of(name) {
            let is_heading = |node: &&Node| {
                IMPORTS.contains(&node.kind()) || node.kind().starts_with("package_")
            };
            let last =
                own.iter().take_while(|node| node.end_byte() <= user).filter(is_heading).last();
            return Some(match last.map(Node::end_byte) {
                Some(at) => Edit { bytes: at..at, text: format!("\n{text}") },
                None => Edit { bytes: 0..0, text: text + "\n" },
            });
        }
        let definitions = later.definitions();
        let found = definitions.iter().find(|one| one.name == name && one.owner.is_empty())?;
        let statement = later.top_level().into_iter().find(|node| {
            let head = later.text.get(node.start_byte()..found.bytes.start);
            node.end_byte() >= found.bytes.end
                && head.is_some_and(|head| !head.contains(['{', '=']))
        })?;
        let at = own.iter().find(|node| node.end_byte() >= user)?.start_byte();
        Some(Edit { bytes: at..at, text: format!("{}\n\n", later.text_of(statement)) })
    }

    /// A statement that imports `name` and nothing that is listed beside it.
    fn import_of(&self, name: &str) -> Option<String> {
        let binds = |node: &Node| match node.kind() {
            // Go names a package by the end of its path.
            "interpreted_string_literal_content" => {
                self.text_of(*node).rsplit('/').next() == Some(name)
            }
            _ => is_identifier(*node) && self.text_of(*node) == name,
        };
        let mut imports =
            self.top_level().into_iter().filter(|node| IMPORTS.contains(&node.kind()));
        imports.find_map(|statement| {
            let module = statement.child_by_field_name("module_name");
            let start = module.map_or(0, |module| module.end_byte());
            let leaf =
                descendants(statement).filter(|node| node.start_byte() >= start).find(binds)?;
            let list = ancestors(leaf).find(|outer| LISTS.contains(&outer.kind()));
            let items: Vec<Node> =
                match list.filter(|list| list.child_by_field_name("source").is_none()) {
                    Some(list) => list
                        .named_children(&mut list.walk())
                        .filter(|item| item.start_byte() >= start)
                        .collect(),
                    None => Vec::new(),
                };
            let Some(item) =
                items.iter().find(|item| item.byte_range().contains(&leaf.start_byte()))
            else {
                return Some(self.text_of(statement).to_owned());
            };
            let before = &self.text[statement.start_byte()..items.first()?.start_byte()];
            let after = &self.text[items.last()?.end_byte()..statement.end_byte()];
            Some(format!("{before}{}{after}", self.text_of(*item)))
        })
    }
}
