//! Writes one file's change as `git diff --binary --full-index --no-renames` would.

use anyhow::Result;
use git2::{DiffOptions, Oid, Patch, Repository};

use super::binary;
use super::quote::quote;
use crate::git::files::{File, is_text};

const KIND: u32 = 0o170000;

/// `None` if the clone lacks either side. Text that is not UTF-8 is written as binary, so that the
/// patch survives any text column.
pub fn render(
    repo: &Repository,
    path: &str,
    old: Option<&File>,
    new: Option<&File>,
) -> Result<Option<String>> {
    if old.zip(new).is_some_and(|(old, new)| old.mode & KIND != new.mode & KIND) {
        let halves = render(repo, path, old, None)?.zip(render(repo, path, None, new)?);
        return Ok(halves.map(|(deletion, creation)| deletion + &creation));
    }
    let read = |file: Option<&File>| match file {
        Some(file) => anyhow::Ok(file.read(repo)?.map(|bytes| bytes.into_owned())),
        None => Ok(Some(Vec::new())),
    };
    let (Some(before), Some(after)) = (read(old)?, read(new)?) else { return Ok(None) };

    let (a, b) = (quote(&format!("a/{path}")), quote(&format!("b/{path}")));
    let mut text = format!("diff --git {a} {b}\n");
    let mut same_mode = String::new();
    match (old.map(|file| file.mode), new.map(|file| file.mode)) {
        (None, Some(mode)) => text += &format!("new file mode {mode:o}\n"),
        (Some(mode), None) => text += &format!("deleted file mode {mode:o}\n"),
        (Some(old), Some(new)) if old != new => {
            text += &format!("old mode {old:o}\nnew mode {new:o}\n")
        }
        (mode, _) => same_mode = format!(" {:o}", mode.unwrap_or_default()),
    }
    let [old_id, new_id] =
        [old, new].map(|file| file.and_then(File::stored_id).unwrap_or(Oid::ZERO_SHA1));
    if old_id != new_id {
        text += &format!("index {old_id}..{new_id}{same_mode}\n");
    }
    if before == after {
        return Ok(Some(text));
    }
    if !is_text(&before) || !is_text(&after) {
        return Ok(Some(
            text + "GIT binary patch\n" + &binary::literal(&after)? + &binary::literal(&before)?,
        ));
    }
    let name = |file: Option<&File>, name: String| match file {
        None => "/dev/null".to_owned(),
        Some(_) if name.contains(' ') => name + "\t",
        Some(_) => name,
    };
    text += &format!("--- {}\n+++ {}\n", name(old, a), name(new, b));
    let mut options = DiffOptions::new();
    options.force_text(true).indent_heuristic(true);
    let diff = Patch::from_buffers(&before, None, &after, None, Some(&mut options))?.to_buf()?;
    let diff = String::from_utf8_lossy(&diff);
    Ok(Some(text + diff.find("\n@@ ").map_or("", |start| &diff[start + 1..])))
}
