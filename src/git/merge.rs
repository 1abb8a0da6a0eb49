//! Three-way merges of one file.

use anyhow::Result;
use git2::{MergeFileInput, MergeFileOptions, Repository};

use super::files::{EXECUTABLE, File, REGULAR, lines};

/// Longer than any run of `<` or `=` that starts a line of real code.
const MARKER_SIZE: u16 = 97;

pub enum Merged {
    Clean(File),
    /// With a guess at how to keep only their change where the two sides met.
    Conflicted(File),
}

pub fn merge(repo: &Repository, base: &File, ours: &File, theirs: &File) -> Result<Merged> {
    let mode = if theirs.mode == base.mode { ours.mode } else { theirs.mode };
    if ours.content == base.content || ours.content == theirs.content {
        return Ok(Merged::Clean(File { mode, ..theirs.clone() }));
    }
    let mut texts = Vec::new();
    for file in [base, ours, theirs] {
        match file.read(repo)? {
            Some(bytes) if matches!(file.mode, REGULAR | EXECUTABLE) && !bytes.contains(&0) => {
                texts.push(bytes);
            }
            _ => return Ok(Merged::Conflicted(theirs.clone())),
        }
    }
    let [base, ours, theirs] = [0, 1, 2].map(|side| {
        let mut input = MergeFileInput::new();
        input.content(&texts[side]);
        input
    });
    let mut options = MergeFileOptions::new();
    options.style_diff3(true).marker_size(MARKER_SIZE);
    let result = git2::merge_file(&base, &ours, &theirs, Some(&mut options))?;
    Ok(match result.is_automergeable() {
        true => Merged::Clean(File::edited(mode, result.content())),
        false => Merged::Conflicted(File::edited(mode, resolve(result.content()))),
    })
}

fn resolve(marked: &[u8]) -> Vec<u8> {
    let is_marker = |line: &&[u8]| {
        let run = line.get(..MARKER_SIZE.into()).unwrap_or_default();
        b"<|=>".iter().any(|mark| !run.is_empty() && run.iter().all(|byte| byte == mark))
    };
    let lines = lines(marked);
    let sections: Vec<&[&[u8]]> = lines.split(is_marker).collect();
    let mut resolved = Vec::new();
    for group in sections.chunks(4) {
        resolved.extend(group[0].concat());
        if let [_, ours, base, theirs] = group {
            resolved.extend(resolve_conflict(ours, base, theirs));
        }
    }
    resolved
}

/// Where they only added lines beside ones that we lack, adds just those; otherwise takes theirs.
fn resolve_conflict(ours: &[&[u8]], base: &[&[u8]], theirs: &[&[u8]]) -> Vec<u8> {
    let indent = |lines: &[&[u8]]| {
        let filled = lines.iter().filter(|line| !line.trim_ascii().is_empty());
        filled.map(|line| line.len() - line.trim_ascii_start().len()).min().unwrap_or(usize::MAX)
    };
    match (theirs.strip_prefix(base), theirs.strip_suffix(base)) {
        // Deeper lines continue a block that opens in the base's lines, and need it.
        (Some(added), _) if indent(added) <= indent(base) => {
            [ours.concat(), added.concat()].concat()
        }
        (None, Some(added)) => [added.concat(), ours.concat()].concat(),
        _ => theirs.concat(),
    }
}
