//! The operators around a model that ports a fix: the code that it reads, and its edits as a patch.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use anyhow::Result;
use git2::Repository;
use serde::Deserialize;
use serde_json::json;

use super::diffs::file_diffs;
use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{self, Field};
use crate::engine::table::{Row, from_row};
use crate::git::files::{File, Files};
use crate::git::patch::render as render_patch;
use crate::languages::layout::Layout;

/// Lines shown around each place that the fix may belong, and at the top of a file for its imports.
const MARGIN: usize = 40;
/// A line that a file holds more often than this points nowhere.
const MOST_REPEATS: usize = 2;

pub fn excerpts_operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(Excerpts))
}

pub fn edits_operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(ApplyEdits))
}

struct Excerpts;

#[derive(Deserialize)]
struct Chain {
    clone_path: PathBuf,
    pr1_base_sha: String,
    pr1_head_sha: String,
    pr2_base_sha: String,
    pr2_head_sha: String,
}

impl Operator for Excerpts {
    fn fingerprint(&self) -> String {
        "1".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "pr1_base_sha", "pr1_head_sha", "pr2_base_sha", "pr2_head_sha"]
            .map(String::from)
            .into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        vec![column::text("fixed_files"), column::text("other_files")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let chain: Chain = from_row(row)?;
        let repo = Repository::open(&chain.clone_path)?;
        let mut pr1 = file_diffs(&repo, Some(&chain.pr1_base_sha), &chain.pr1_head_sha)?;
        let mut fix = file_diffs(&repo, Some(&chain.pr2_base_sha), &chain.pr2_head_sha)?;
        pr1.retain(|file| file.is_code());
        fix.retain(|file| file.is_code());
        let near_fix: HashSet<&str> =
            fix.iter().flat_map(|file| file.telling_lines(&[' ', '-'])).collect();
        let in_pr1: HashSet<&str> =
            pr1.iter().flat_map(|file| file.telling_lines(&['+'])).collect();

        let files = Files::of_commit(&repo, &chain.pr1_head_sha)?;
        let fixed: BTreeSet<&str> = fix.iter().map(|file| file.path.as_str()).collect();
        let (mut fixed_files, mut other_files) = (String::new(), String::new());
        // The code may have lived in another file then, most likely one that PR1 changed.
        for path in fixed
            .iter()
            .copied()
            .chain(pr1.iter().map(|file| file.path.as_str()))
            .collect::<BTreeSet<_>>()
        {
            let Some(file) = files.get(path) else { continue };
            let text = file.text(&repo)?;
            let excerpt = excerpt(path, &text, &near_fix).or_else(|| excerpt(path, &text, &in_pr1));
            *if fixed.contains(path) { &mut fixed_files } else { &mut other_files } +=
                &excerpt.unwrap_or_default();
        }
        Outcome::done(&json!({ "fixed_files": fixed_files, "other_files": other_files }))
    }
}

/// The parts of `text` around the lines among `anchors`; none if a long file has no such line.
fn excerpt(path: &str, text: &str, anchors: &HashSet<&str>) -> Option<String> {
    let lines: Vec<&str> = text.lines().collect();
    let mut places: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, line) in lines.iter().enumerate().filter(|(_, line)| anchors.contains(line.trim())) {
        places.entry(line.trim()).or_default().push(at);
    }
    let places: Vec<usize> =
        places.into_values().filter(|at| at.len() <= MOST_REPEATS).flatten().collect();
    let is_short = lines.len() <= 4 * MARGIN;
    if places.is_empty() && !is_short {
        return None;
    }
    let is_shown = |at: usize| {
        is_short || at < MARGIN || places.iter().any(|place| place.abs_diff(at) <= MARGIN)
    };
    let mut excerpt = String::new();
    for (at, line) in lines.iter().enumerate().filter(|(at, _)| is_shown(*at)) {
        if at == 0 || !is_shown(at - 1) {
            excerpt += &format!("==> {path}, from line {} of {} <==\n", at + 1, lines.len());
        }
        excerpt.extend([line, "\n"]);
    }
    Some(excerpt)
}

struct ApplyEdits;

#[derive(Deserialize)]
struct Edits {
    clone_path: PathBuf,
    sha: String,
    edits: Vec<Edit>,
}

#[derive(Deserialize)]
struct Edit {
    path: String,
    old: String,
    new: String,
}

impl Operator for ApplyEdits {
    fn fingerprint(&self) -> String {
        "1".to_owned()
    }

    fn required(&self) -> Vec<String> {
        ["clone_path", "sha", "edits"].map(String::from).into()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        vec![column::text("patch")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let input: Edits = from_row(row)?;
        let rejected = |reason: &str| Outcome::rejected(reason, &json!({}));
        let repo = Repository::open(&input.clone_path)?;
        let files = Files::of_commit(&repo, &input.sha)?;
        let layout = Layout::read(&repo, &files, &files);
        let mut edited: BTreeMap<&str, (&File, String)> = BTreeMap::new();
        for edit in &input.edits {
            let Some(file) = files.get(&edit.path) else { return rejected("no_such_file") };
            if layout.is_test_side(&edit.path) {
                return rejected("edits_tests");
            }
            let Some(Ok(text)) =
                file.read(&repo)?.map(|bytes| String::from_utf8(bytes.into_owned()))
            else {
                return rejected("not_text");
            };
            let (_, text) = edited.entry(&edit.path).or_insert((file, text));
            match edit.apply(text) {
                Ok(after) => *text = after,
                Err(reason) => return rejected(reason),
            }
        }
        let mut patch = String::new();
        for (path, (before, text)) in edited {
            if before.text(&repo)? != text {
                let after = File::edited(before.mode, text.into_bytes());
                patch +=
                    &render_patch(&repo, path, Some(before), Some(&after))?.unwrap_or_default();
            }
        }
        if patch.is_empty() {
            rejected("no_edits")
        } else {
            Outcome::done(&json!({ "patch": patch }))
        }
    }
}

impl Edit {
    fn apply(&self, text: &str) -> Result<String, &'static str> {
        // The model saw the file with plain line ends.
        let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
        let [old, new] =
            [&self.old, &self.new].map(|part| part.replace("\r\n", "\n").replace('\n', line_end));
        match text.matches(&old).count() {
            0 => Err("edit_not_found"),
            1 => Ok(text.replacen(&old, &new, 1)),
            _ => Err("edit_ambiguous"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_must_match_one_place() {
        let edit =
            |old: &str| Edit { path: String::new(), old: old.to_owned(), new: "c\nd".to_owned() };
        assert_eq!(edit("a\nb").apply("a\r\nb\r\nb\r\n"), Ok("c\r\nd\r\nb\r\n".to_owned()));
        assert_eq!(edit("b").apply("a\nb\nb\n"), Err("edit_ambiguous"));
        assert_eq!(edit("").apply("a\n"), Err("edit_ambiguous"));
        assert_eq!(edit("x").apply("a\n"), Err("edit_not_found"));
    }

    #[test]
    fn a_long_file_is_shown_at_its_top_and_around_the_anchors() {
        let text: String = (1..=1000).map(|n| format!("line {n}\n")).collect();
        let shown = excerpt("f.py", &text, &HashSet::from(["line 500"])).unwrap();
        assert!(shown.contains("line 40\n==> f.py, from line 460 of 1000 <==\nline 460\n"));
        assert!(shown.ends_with("line 540\n"));
        assert_eq!(excerpt("f.py", &text, &HashSet::from(["elsewhere"])), None);
    }
}
