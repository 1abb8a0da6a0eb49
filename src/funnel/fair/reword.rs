//! The operator `reword`: a solution as someone else might have written it.
//!
//! Whatever the solution made up and its interface does not give is spelt otherwise. It is as right
//! as before, so a test that now fails needs words that no agent could know.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use git2::Repository;
use serde::Deserialize;
use serde_json::json;

use super::change::ChangedFile;
use super::inventions::{Phrase, Solution, SolutionFile};
use super::mentions::{Mentions, is_coined};
use crate::engine::pipeline::operator::{Context, NoKeys, Operator, Outcome, Settings};
use crate::engine::table::column::{Field, text, text_list};
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::tree;
use crate::git::files::{File, Files};
use crate::git::paths;
use crate::languages::syntax::{Definition, Edit, Kind, edited, holds, words};
use crate::model::report;
use crate::model::state::TreeSpec;

pub fn operator(settings: &Settings) -> Result<Box<dyn Operator>> {
    settings.parse::<NoKeys>()?;
    Ok(Box::new(Reword))
}

struct Reword;

/// The row also has the columns of a [`TreeSpec`], which give the solution.
#[derive(Deserialize)]
struct Input {
    clone_path: PathBuf,
    /// Where the agent starts.
    start_sha: String,
    /// The change that brings the held-out tests.
    pr2_base_sha: String,
    pr2_head_sha: String,
    anticipation_test_files: Vec<String>,
    interface: Option<String>,
    stated_names: Vec<String>,
}

impl Operator for Reword {
    fn fingerprint(&self) -> String {
        "5".to_owned()
    }

    fn required(&self) -> Vec<String> {
        let own = [
            "start_sha",
            "pr2_base_sha",
            "pr2_head_sha",
            "anticipation_test_files",
            "stated_names",
        ];
        ["clone_path", "source_sha"].into_iter().chain(own).map(String::from).collect()
    }

    fn unkeyed(&self) -> &[&str] {
        &["clone_path"]
    }

    fn output(&self) -> Vec<Field> {
        vec![text("reworded_patch"), text_list("reworded"), text_list("unstated_members")]
    }

    fn run(&self, row: &Row, _context: &Context) -> Result<Outcome> {
        let (input, spec): (Input, TreeSpec) = (from_row(row)?, from_row(row)?);
        let repo = crate::git::open(&input.clone_path)?;
        let mut files = match tree::compose(&repo, &spec)? {
            Ok((files, _)) => files,
            Err((status, _)) => return Outcome::rejected(report::name(status), &json!({})),
        };
        let start = Files::of_commit(&repo, &input.start_sha)?;
        let head = Files::of_commit(&repo, &spec.source_sha)?;
        let solution = Solution::new(&repo, &start, &files)?;
        let tests = input.mentions(&repo, &start, &head)?;
        let rewording = Rewording::plan(&solution, &tests, &input);
        let mut reworded = BTreeSet::new();
        for file in &solution.files {
            let edits = rewording.edits(file);
            reworded.extend(edits.iter().map(|edit| &file.source.text[edit.bytes.clone()]));
            let (path, new_path) = (&file.change.path, rewording.path(&file.change.path));
            if let Some(old) = files.get(path).filter(|_| !edits.is_empty() || *path != new_path) {
                // The file itself, since its source has blanks for any inline tests.
                let new = File::edited(old.mode, edited(&old.text(&repo)?, &edits).into_bytes());
                files.set(path, None);
                files.insert(&new_path, new);
            }
        }
        reworded.extend(&rewording.modules);
        let patch =
            (!reworded.is_empty()).then(|| crate::git::diff::diff_files(&repo, &head, &files));
        Outcome::done(&json!({
            "reworded_patch": patch.transpose()?,
            "reworded": reworded,
            "unstated_members": rewording.unstated,
        }))
    }
}

impl Input {
    /// What the tests of both changes say that the tests at the start do not.
    fn mentions(&self, repo: &Repository, start: &Files, head: &Files) -> Result<Mentions> {
        let fixed = Files::of_commit(repo, &self.pr2_head_sha)?;
        let touched = Files::of_commit(repo, &self.pr2_base_sha)?.differences(&fixed);
        let is_held_out = |path: &str| {
            touched.iter().chain(&self.anticipation_test_files).any(|other| other == path)
        };
        let own = ChangedFile::tests(repo, start, head, |_| true)?;
        let mut mentions = Mentions::default();
        own.iter().for_each(|file| mentions.add(file));
        ChangedFile::tests(repo, start, &fixed, is_held_out)?
            .iter()
            .for_each(|file| mentions.add(file));
        Ok(mentions)
    }
}

struct Rewording<'a> {
    solution: &'a Solution,
    tests: &'a Mentions,
    interface: &'a str,
    /// New members that the interface leaves out, and that cannot be told from others of their name.
    unstated: BTreeSet<&'a str>,
    /// Names that the start has nowhere, so that every use is of the new thing.
    coined: BTreeSet<&'a str>,
    /// Names that the start has for something else. Only added lines can mean the new thing.
    reused: Vec<(&'a SolutionFile, &'a Definition)>,
    modules: BTreeSet<&'a str>,
}

impl<'a> Rewording<'a> {
    fn plan(solution: &'a Solution, tests: &'a Mentions, input: &'a Input) -> Self {
        let [mut unstated, mut coined, mut modules] = [const { BTreeSet::new() }; 3];
        let mut reused = Vec::new();
        let interface = input.interface.as_deref().unwrap_or_default();
        let is_taken =
            |name: &str| input.stated_names.iter().any(|own| own.rsplit('.').next() == Some(name));
        for file in &solution.files {
            modules.extend(
                solution.module(file, tests).filter(|_| !holds(interface, &file.change.path)),
            );
            let phrases = solution.phrases(file, tests).into_iter().map(|phrase| phrase.text);
            coined.extend(phrases.filter(|text| is_coined(text) && !holds(interface, text)));
            for definition in solution.names(file, tests) {
                let name = definition.name.as_str();
                let is_stated = input.stated_names.contains(&definition.qualified_name())
                    || definition.is_property() && is_taken(name);
                if is_stated || solution.has_moved(file, definition) {
                    continue;
                }
                // A known name on another type may be one that callers or a base class decide.
                let is_member = !definition.owner.is_empty() || definition.kind == Kind::Attribute;
                let mut owners = file.definitions.iter().filter(|one| one.name == definition.owner);
                if !solution.knows(name) && !is_taken(name) {
                    coined.insert(name);
                } else if !is_member || definition.kind == Kind::Parameter {
                    reused.push((file, definition));
                } else if owners.all(|owner| owner.is_public) {
                    unstated.insert(name);
                }
            }
        }
        Self { solution, tests, interface, unstated, coined, reused, modules }
    }

    fn edits(&self, file: &SolutionFile) -> Vec<Edit> {
        let source = &file.source;
        let is_renamed = |name: &str| self.coined.contains(name) || self.modules.contains(name);
        let mut edits = Vec::new();
        for node in source.identifiers() {
            if is_renamed(source.text_of(node)) || self.is_reused(file, node) {
                edits.push(Edit { bytes: node.byte_range(), text: renamed(source.text_of(node)) });
            }
        }
        // Names also stand in lists of exports, in lookups and in the paths of imports.
        for literal in source.literals() {
            let (text, end) = (literal.text(), literal.node.end_byte());
            let file_name = paths::file_name(text);
            let stem = file_name.split('.').next().unwrap_or_default();
            let start = end - file_name.len();
            let is_listed = file.change.is_added(start)
                && self.reused.iter().any(|(_, one)| one.name == text && one.owner.is_empty());
            if is_renamed(text) || is_listed {
                edits.push(Edit { bytes: literal.node.byte_range(), text: renamed(text) });
            } else if self.modules.contains(stem) {
                edits.push(Edit { bytes: start..start + stem.len(), text: renamed(stem) });
            }
        }
        let phrases = self.solution.phrases(file, self.tests).into_iter();
        let open = phrases.filter(|phrase| phrase.is_free && !self.interface.contains(phrase.text));
        edits.extend(open.filter_map(|phrase| reworded(&phrase, &file.change.old)));
        edits
    }

    fn is_reused(&self, file: &SolutionFile, node: tree_sitter::Node) -> bool {
        let (name, at) = (file.source.text_of(node), node.start_byte());
        let is_field = |field: &str| {
            node.parent().and_then(|outer| outer.child_by_field_name(field)) == Some(node)
        };
        let is_keyword =
            || is_field("name") && node.parent().is_some_and(|p| p.kind() == "keyword_argument");
        self.reused.iter().filter(|(_, one)| one.name == name).any(|(home, one)| match one.kind {
            Kind::Parameter if is_keyword() => {
                let function = one.owner.trim_end_matches(".__init__").rsplit('.').next();
                let call = node.parent().and_then(|keyword| keyword.parent()?.parent());
                let callee = call.and_then(|call| call.child_by_field_name("function"));
                callee.is_some_and(|callee| words(file.source.text_of(callee)).last() == function)
            }
            Kind::Parameter => {
                let mut functions =
                    home.definitions.iter().filter(|f| f.qualified_name() == one.owner);
                std::ptr::eq(*home, file)
                    && functions.any(|function| function.bytes.contains(&at))
                    && !is_field("attribute")
            }
            _ => file.change.is_added(at) && !is_keyword(),
        })
    }

    fn path(&self, path: &str) -> String {
        let (folder, name) = path.split_at(path.len() - paths::file_name(path).len());
        match name.split_once('.').filter(|(stem, _)| self.modules.contains(stem)) {
            Some((stem, extension)) => format!("{folder}{}.{extension}", renamed(stem)),
            None => path.to_owned(),
        }
    }
}

/// Keeps the case of each letter, by which some languages tell what is public. The digit keeps it
/// from being a keyword.
fn renamed(name: &str) -> String {
    rotated(name) + "9"
}

fn rotated(text: &str) -> String {
    let rotate = |letter: char, first: u8| char::from(first + (letter as u8 - first + 13) % 26);
    let letters = text.chars().map(|character| match character {
        'a'..='z' => rotate(character, b'a'),
        'A'..='Z' => rotate(character, b'A'),
        other => other,
    });
    letters.collect()
}

/// A message in other words, but for each run of three that the file had already.
fn reworded(phrase: &Phrase, old: &str) -> Option<Edit> {
    let parts: Vec<&str> = phrase.text.split(' ').collect();
    let mut new: Vec<String> = parts.iter().map(|part| rotated(part)).collect();
    for (at, run) in parts.windows(3).enumerate().filter(|(_, run)| old.contains(&run.join(" "))) {
        new.splice(at..at + run.len(), run.iter().map(|part| (*part).to_owned()));
    }
    let text = new.join(" ");
    (text != phrase.text).then(|| Edit { bytes: phrase.bytes.clone(), text })
}
