//! Gives a tree another commit's tests.

use anyhow::Result;
use git2::Repository;

use crate::git::files::Files;
use crate::git::merge::{Merged, merge};
use crate::git::paths;
use crate::languages::layout;
use crate::languages::layout::Layout;

/// Replaces the whole test side: no list of what the chosen tests need could be complete.
/// The layout comes from `source`, so that a patch cannot move a folder to the other side.
pub fn whole_files(files: &mut Files, source: &Files, overlay: &Files) {
    let layout = Layout::of_both(source, overlay);
    for path in files.differences(overlay).iter().filter(|path| layout.is_test_side(path)) {
        files.set(path, overlay.get(path));
    }
}

/// Applies only what `base..head` did to the test side, leaving out what came before it.
pub fn hunks(repo: &Repository, files: &mut Files, base: &Files, head: &Files) -> Result<()> {
    let layout = Layout::of_both(base, head);
    for path in base.differences(head).iter().filter(|path| layout.is_test_side(path)) {
        match (base.get(path), files.get(path), head.get(path)) {
            (Some(base), Some(ours), Some(theirs)) => {
                let (Merged::Clean(file) | Merged::Conflicted(file)) =
                    merge(repo, base, ours, theirs)?;
                files.insert(path, file);
            }
            (_, _, theirs) => files.set(path, theirs),
        }
    }
    // The hunks may name a helper or fixture that came in between. Those do nothing until used,
    // unlike tests and `conftest.py`.
    for (path, file) in head.iter() {
        let is_passive = !layout::is_test_file(path) && paths::file_name(path) != "conftest.py";
        if is_passive && layout.is_test_side(path) && !files.contains(path) {
            files.insert(path, file.clone());
        }
    }
    Ok(())
}
