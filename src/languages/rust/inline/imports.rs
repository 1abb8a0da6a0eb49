//! With `use super::*`, tests lean on what the code around them imports. Another right solution
//! imports other things.

use tree_sitter::Node;

use super::outline::{Declaration, MAX_DEPTH, declarations, parse};
use crate::languages::syntax::{Edit, Source, edited, holds};

/// `ours`, whose test modules also import what they would have had from the code of `theirs`.
pub fn with_imports(ours: &str, theirs: &str) -> String {
    let Some((home, donor)) = parse(ours).zip(parse(theirs)) else { return ours.to_owned() };
    let mut offered = declarations(&donor, donor.root());
    offered.retain(|one| !one.is_conditional());
    let (offered, own) = (imports(&donor, &offered), declarations(&home, home.root()));
    let mut edits = Vec::new();
    for body in own.iter().filter(|one| one.is_test()).filter_map(Declaration::body) {
        let inner = declarations(&home, body);
        let is_glob = |one: &&Declaration| home.text_of(one.node) == "use super::*;";
        let Some(glob) = inner.iter().find(is_glob) else { continue };
        let taken = [imports(&home, &own), imports(&home, &inner)].concat();
        let is_taken = |path: &str| {
            taken.iter().any(|other| name(other) == name(path))
                || own.iter().chain(&inner).any(|one| one.name() == Some(name(path)))
        };
        // A trait is used without being named.
        let may_be_used = |path: &str| {
            name(path) == path
                || name(path).starts_with(char::is_uppercase)
                || holds(home.text_of(body), name(path))
        };
        let missing = offered.iter().filter(|path| !is_taken(path) && may_be_used(path));
        // On the same line, so that failures keep their line numbers.
        let text = missing.map(|path| format!(" use {};", from_child(path))).collect();
        edits.push(Edit { bytes: glob.node.end_byte()..glob.node.end_byte(), text });
    }
    edited(ours, &edits)
}

/// Each path that is imported, as it would stand in a `use` of its own.
fn imports(source: &Source, items: &[Declaration]) -> Vec<String> {
    let uses = items.iter().filter(|one| one.node.kind() == "use_declaration");
    let trees = uses.filter_map(|one| one.node.child_by_field_name("argument"));
    trees.flat_map(|tree| paths(source, tree, "", 0)).collect()
}

fn paths(source: &Source, tree: Node, prefix: &str, depth: usize) -> Vec<String> {
    let (field, text) = (|name| tree.child_by_field_name(name), source.text_of(tree));
    let within = |tree, prefix: &str| paths(source, tree, prefix, depth + 1);
    match tree.kind() {
        _ if depth > MAX_DEPTH || tree.is_extra() => Vec::new(),
        "use_list" => {
            tree.named_children(&mut tree.walk()).flat_map(|one| within(one, prefix)).collect()
        }
        "scoped_use_list" => {
            let path = field("path").map_or("", |path| source.text_of(path));
            field("list").map_or(Vec::new(), |list| within(list, &format!("{prefix}{path}::")))
        }
        _ if text == "self" || text.starts_with("self ") => {
            vec![format!("{}{}", prefix.trim_end_matches(':'), &text["self".len()..])]
        }
        _ => vec![format!("{prefix}{text}")],
    }
}

/// The name that an import takes, or all of it if it takes none.
fn name(path: &str) -> &str {
    path.rsplit([':', ' ']).next().filter(|name| !["*", "_"].contains(name)).unwrap_or(path)
}

fn from_child(path: &str) -> String {
    match path.split_once("::") {
        Some(("self", rest)) => format!("super::{rest}"),
        Some(("super", _)) => format!("super::{path}"),
        _ => path.to_owned(),
    }
}
