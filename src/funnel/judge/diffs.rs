//! The source `diffs`: changes as a judge reads them, with wide context and the related part apart.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use git2::{DiffOptions, Patch, Repository};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::engine::pipeline::operator::{Context, NoKeys, Settings, Source, SourceInput};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Table, from_row};
use crate::git::files::Files;
use crate::languages::inline;
use crate::languages::layout::Layout;

/// A defect is often in how a changed line meets the unchanged ones around it.
const SOURCE_CONTEXT: u32 = 10;
const TEST_CONTEXT: u32 = 3;
/// A long new file is judged related piece by piece, so that a cut does not take the piece that matters.
const PIECE_LINES: usize = 80;
/// No prompt has room for more of one column.
const MAX_TEXT_BYTES: usize = 1 << 20;

pub fn source(settings: &Settings) -> Result<Box<dyn Source>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(Diffs))
}

struct Diffs;

#[derive(Deserialize)]
struct Input {
    instance_id: String,
    role: String,
    clone_path: PathBuf,
    /// None for a root commit.
    base_sha: Option<String>,
    head_sha: String,
    /// The fix by which `related_patch` is chosen.
    fix_base_sha: Option<String>,
    fix_head_sha: Option<String>,
}

#[derive(Default, Serialize)]
struct Output {
    instance_id: String,
    role: String,
    head_sha: String,
    related_patch: String,
    patch: String,
    test_patch: String,
    error: Option<String>,
}

impl Source for Diffs {
    fn tables(&self) -> Vec<(&'static str, Vec<Field>)> {
        let names =
            ["instance_id", "role", "head_sha", "related_patch", "patch", "test_patch", "error"];
        vec![("", names.map(column::text).into())]
    }

    fn fingerprint(&self) -> Option<String> {
        Some("3".to_owned())
    }

    fn required(&self) -> Vec<String> {
        ["instance_id", "role", "clone_path", "base_sha", "head_sha"].map(String::from).into()
    }

    fn read(&self, input: &SourceInput, _context: &Context) -> Result<Vec<Table>> {
        let rows = input.rows.par_iter().map(|row| {
            let input: Input = from_row(row)?;
            let failed = |error| Output { error: Some(format!("{error:#}")), ..Output::default() };
            let texts = read_diffs(&input).unwrap_or_else(failed);
            Ok(Output {
                instance_id: input.instance_id,
                role: input.role,
                head_sha: input.head_sha,
                ..texts
            })
        });
        Ok(vec![Table::from_rows(self.tables().remove(0).1, &rows.collect::<Result<Vec<_>>>()?)?])
    }

    fn is_cheap(&self) -> bool {
        true
    }
}

fn read_diffs(input: &Input) -> Result<Output> {
    let repo = Repository::open(&input.clone_path)?;
    let fix = match (&input.fix_base_sha, &input.fix_head_sha) {
        (Some(base), Some(head)) => file_diffs(&repo, Some(base), head)?,
        _ => Vec::new(),
    };
    let fix: Vec<&FileDiff> = fix.iter().filter(|file| file.is_code()).collect();
    let near_fix: HashSet<&str> =
        fix.iter().flat_map(|file| file.telling_lines(&[' ', '-'])).collect();

    let mut output = Output::default();
    for file in file_diffs(&repo, input.base_sha.as_deref(), &input.head_sha)? {
        // Beside a fix, a change's documentation would only take the room of its code.
        if input.fix_head_sha.is_some() && crate::languages::layout::is_documentation(&file.path) {
            continue;
        }
        // One shared line is a coincidence, unless it is in a file that the fix changes.
        let needed = if fix.iter().any(|fixed| fixed.path == file.path) { 1 } else { 3 };
        let is_related = |hunk: &&String| {
            file.is_code()
                && telling_lines(hunk, &['+', '-']).filter(|line| near_fix.contains(line)).count()
                    >= needed
        };
        let (related, rest): (Vec<_>, Vec<_>) = file.hunks.iter().partition(is_related);
        file.write(&related, &mut output.related_patch);
        file.write(
            &rest,
            if file.is_test_side { &mut output.test_patch } else { &mut output.patch },
        );
    }
    Ok(output)
}

pub struct FileDiff {
    pub path: String,
    is_test_side: bool,
    hunks: Vec<String>,
}

impl FileDiff {
    pub fn is_code(&self) -> bool {
        !self.is_test_side && !crate::languages::layout::is_documentation(&self.path)
    }

    /// The lines with one of `signs` that are long enough to say where they come from.
    pub fn telling_lines(&self, signs: &'static [char]) -> impl Iterator<Item = &str> {
        self.hunks.iter().flat_map(move |hunk| telling_lines(hunk, signs))
    }

    fn write(&self, hunks: &[&String], text: &mut String) {
        if !hunks.is_empty() && text.len() < MAX_TEXT_BYTES {
            *text += &format!("diff --git a/{0} b/{0}\n", self.path);
            hunks
                .iter()
                .for_each(|hunk| *text += &hunk[..hunk.floor_char_boundary(MAX_TEXT_BYTES)]);
        }
    }
}

fn telling_lines<'a>(hunk: &'a str, signs: &'static [char]) -> impl Iterator<Item = &'a str> {
    let lines = hunk.lines().filter_map(move |line| line.strip_prefix(signs)).map(str::trim);
    lines.filter(|line| line.chars().filter(|c| c.is_alphanumeric()).count() >= 10)
}

/// The files that differ, code first. One that the clone lacks reads as empty.
pub fn file_diffs(repo: &Repository, base: Option<&str>, head: &str) -> Result<Vec<FileDiff>> {
    let base = base.map(|sha| Files::of_commit(repo, sha)).transpose()?.unwrap_or_default();
    let head = Files::of_commit(repo, head)?;
    let layout = Layout::read(repo, &base, &head);
    let mut diffs = Vec::new();
    for path in base.differences(&head) {
        let text =
            |files: &Files| files.get(&path).map_or(Ok(String::new()), |file| file.text(repo));
        let is_test_side = layout.is_test_side(&path);
        let is_narrow = is_test_side || crate::languages::layout::is_documentation(&path);
        let context = if is_narrow { TEST_CONTEXT } else { SOURCE_CONTEXT };
        let (old, mut new) = (text(&base)?, text(&head)?);
        if layout.is_mixed(&path) && head.contains(&path) {
            let fixed = inline::with_tests(&new, &old);
            let hunks = hunks(&path, &fixed, &new, TEST_CONTEXT)?;
            diffs.push(FileDiff { path: path.clone(), is_test_side: true, hunks });
            new = fixed;
        }
        let hunks = hunks(&path, &old, &new, context)?;
        diffs.push(FileDiff { path, is_test_side, hunks });
    }
    diffs.sort_by_key(|diff| !diff.is_code());
    Ok(diffs)
}

fn hunks(path: &str, old: &str, new: &str, context: u32) -> Result<Vec<String>> {
    let (path, mut options) = (Some(Path::new(path)), DiffOptions::new());
    let mut patch = Patch::from_buffers(
        old.as_bytes(),
        path,
        new.as_bytes(),
        path,
        Some(options.context_lines(context)),
    )?;
    let text = String::from_utf8_lossy(&patch.to_buf()?).into_owned();
    let body = text.split_inclusive('\n').skip_while(|line| !line.starts_with("@@ "));
    let lines: Vec<&str> = body.collect();
    let pieces = lines.chunk_by(|_, next| !next.starts_with("@@ ")).flat_map(|hunk| {
        // A hunk that both removes and adds stays whole, or moved code would read as new.
        let rewrites =
            ['-', '+'].iter().all(|sign| hunk.iter().any(|line| line.starts_with(*sign)));
        let size = if rewrites {
            hunk.len()
        } else {
            hunk.len().div_ceil(hunk.len().div_ceil(PIECE_LINES))
        };
        hunk.chunks(size).enumerate().map(move |(at, piece)| match at {
            0 => piece.concat(),
            _ => format!("@@ from line {} of a long hunk @@\n{}", at * size, piece.concat()),
        })
    });
    Ok(pieces.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_new_file_comes_in_pieces_and_a_rewrite_does_not() {
        let text: String = (1..=200).map(|n| format!("line {n}\n")).collect();
        let pieces = hunks("f.py", "", &text, 3).unwrap();
        assert_eq!(pieces.len(), 3);
        assert!(pieces[1].starts_with("@@ from line 67 of a long hunk @@\n+line 67\n"));
        assert_eq!(pieces.concat().matches("+line").count(), 200);
        assert_eq!(hunks("f.py", "old\n", &text, 3).unwrap().len(), 1);
    }
}
