//! Gives one version of a file the tests of another.

use super::first_sign;
use super::outline::{Block, Item, Outline};
use crate::languages::syntax::{Edit, edited};

/// The code of `ours` with the test items of `theirs`, and none of its own. An item is left out if
/// `ours` lacks the module or `impl` around it, or if it is a helper and `ours` has code of its name.
pub fn with_tests(ours: &str, theirs: &str) -> String {
    let has_signs = [ours, theirs].iter().any(|text| first_sign(text.as_bytes()).is_some());
    let outlines = has_signs.then(|| Outline::of(ours).zip(Outline::of(theirs))).flatten();
    let Some((home, donor)) = outlines else { return ours.to_owned() };
    if tests(ours, &home) == tests(theirs, &donor) {
        return ours.to_owned();
    }
    let mut edits = removals(&home);
    if edited(ours, &edits) == edited(theirs, &removals(&donor)) {
        return theirs.to_owned();
    }
    for block in &donor.blocks {
        for (index, item) in block.items.iter().enumerate().filter(|(_, item)| item.is_test) {
            let text = &theirs[item.bytes.clone()];
            let Some(at) = place(&home, block, index, !text.contains("test]")) else { continue };
            // Either file may end in the midst of a line, and that may be a comment.
            let is_open = at > 0 && !ours[..at].ends_with('\n');
            let replaces =
                edits.iter().any(|edit| !edit.bytes.is_empty() && edit.bytes.start == at);
            let is_last = edits.iter().any(|edit| edit.bytes == (at..ours.len()));
            let before = if is_open && !replaces { "\n" } else { "" };
            let after = if text.ends_with('\n') || is_last { "" } else { "\n" };
            edits.push(Edit { bytes: at..at, text: [before, text, after].concat() });
        }
    }
    edited(ours, &edits)
}

/// `ours` with the test items of `former` that it has lost, less those that hold tests and those
/// whose like it has now.
pub fn with_helpers(ours: &str, former: &str) -> String {
    let Some((home, donor)) = Outline::of(ours).zip(Outline::of(former)) else {
        return ours.to_owned();
    };
    let (present, mut edits) = (home.tests(), Vec::new());
    for block in &donor.blocks {
        for (index, item) in block.items.iter().enumerate().filter(|(_, item)| item.is_test) {
            let text = &former[item.bytes.clone()];
            let is_replaced =
                present.iter().any(|(path, own)| **path == block.path && own.key == item.key);
            let at = place(&home, block, index, true);
            let at = at.filter(|_| !is_replaced && !text.contains("test]"));
            edits.extend(at.map(|at| Edit { bytes: at..at, text: format!("\n{text}\n") }));
        }
    }
    edited(ours, &edits)
}

fn tests<'a>(text: &'a str, outline: &'a Outline) -> Vec<(&'a [String], &'a str)> {
    outline.tests().into_iter().map(|(path, item)| (path, &text[item.bytes.clone()])).collect()
}

fn removals(outline: &Outline) -> Vec<Edit> {
    let remove = |(_, item): (_, &Item)| Edit { bytes: item.bytes.clone(), text: String::new() };
    outline.tests().into_iter().map(remove).collect()
}

/// Where in `home` an item of `block` goes: in the place of its like, or else beside its neighbours.
/// The order matters, since a macro is known only below its definition.
fn place(home: &Outline, block: &Block, index: usize, is_helper: bool) -> Option<usize> {
    let blocks = || home.blocks.iter().filter(|own| own.path == block.path);
    let items = || blocks().flat_map(|own| &own.items);
    let like = |item: &Item| items().find(|own| own.key == item.key && own.is_test == item.is_test);
    let (above, from_here) = block.items.split_at(index);
    if is_helper && items().any(|own| !own.is_test && own.takes_name && own.key == from_here[0].key)
    {
        return None;
    }
    let first = blocks().next()?;
    let replaced = from_here.iter().take_while(|item| item.is_test).find_map(like);
    let is_followed = from_here.iter().any(|item| !item.is_test);
    let beside = || match above.iter().rev().find_map(like) {
        Some(neighbour) => Some(neighbour.bytes.end),
        None => Some(from_here.iter().find_map(like)?.bytes.start),
    };
    let found = replaced.map(|own| own.bytes.start);
    Some(found.or_else(|| is_followed.then(beside)?).unwrap_or(first.end))
}
