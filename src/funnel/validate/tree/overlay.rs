//! Gives a tree another commit's tests.

use anyhow::Result;
use git2::Repository;

use super::mixed;
use crate::git::files::Files;
use crate::git::merge::{Merged, merge};
use crate::git::paths;
use crate::languages::layout;
use crate::languages::layout::Layout;

/// Replaces the whole test side: no list of what the chosen tests need could be complete.
pub fn whole_files(
    repo: &Repository,
    files: &mut Files,
    overlay: &Files,
    layout: &Layout,
) -> Result<()> {
    for path in files.differences(overlay) {
        if layout.is_test_side(&path) {
            files.set(&path, overlay.get(&path));
        } else if layout.is_mixed(&path) {
            mixed::give_tests(repo, files, &path, overlay.get(&path))?;
        }
    }
    Ok(())
}

/// Applies only what `base..head` did to the test side, leaving out what came before it.
pub fn hunks(
    repo: &Repository,
    files: &mut Files,
    base: &Files,
    head: &Files,
    layout: &Layout,
) -> Result<()> {
    let changed = base.differences(head);
    for path in changed.iter().filter(|path| layout.is_mixed(path)) {
        let (Some(ours), Some(theirs)) = (files.get(path), head.get(path)) else { continue };
        // Amid the same code, the versions differ only in their tests.
        let [before, ours] =
            [base.get(path), Some(ours)].map(|tests| mixed::with_tests(repo, theirs, tests));
        let (Merged::Clean(tests) | Merged::Conflicted(tests)) =
            merge(repo, &before?, &ours?, theirs)?;
        mixed::give_tests(repo, files, path, Some(&tests))?;
    }
    for path in changed.iter().filter(|path| layout.is_test_side(path)) {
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
