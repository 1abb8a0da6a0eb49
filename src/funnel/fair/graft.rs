//! The operator `graft_fix`: carries a fix back to a commit to which a merge of lines cannot.

use std::collections::BTreeMap;

use anyhow::{Context as _, Result};
use git2::Repository;
use serde::Deserialize;
use serde_json::json;

use super::change::text_of;
use crate::engine::pipeline::operator::{Outcome, Settings};
use crate::engine::table::column::{Field, int, text};
use crate::engine::table::{Row, from_row};
use crate::funnel::validate::probe::{Prober, Search};
use crate::funnel::validate::tree;
use crate::git::files::{File, Files};
use crate::git::paths;
use crate::languages::layout;
use crate::languages::layout::Layout;
use crate::languages::syntax::merge::{Change, Placed, Version};
use crate::languages::syntax::{Source, holds};
use crate::model::state::TreeSpec;

/// How many choices of hunks are tested.
const MAX_TRIALS: usize = 5;

pub struct GraftFix;

#[derive(Deserialize)]
struct Input {
    /// The tests that the fix should make pass.
    wanted: Vec<String>,
}

impl Search for GraftFix {
    const REQUIRED: &[&str] = &["transplant_base_sha", "transplant_head_sha", "wanted"];

    fn new(_settings: &Settings) -> Result<Self> {
        Ok(Self)
    }

    fn fingerprint(&self) -> String {
        "2".into()
    }

    fn output() -> Vec<Field> {
        vec![text("patch"), text("origin"), int("trials")]
    }

    fn run(&self, row: &Row, repo: &Repository, prober: &Prober) -> Result<Outcome> {
        let (input, mut spec): (Input, TreeSpec) = (from_row(row)?, from_row(row)?);
        let commit = |sha: Option<String>| Files::of_commit(repo, &sha.context("no fix is named")?);
        let ours = Files::of_commit(repo, &spec.source_sha)?;
        // The plain merge has been tested already.
        let plain = tree::compose(repo, &TreeSpec { overlay_sha: None, ..spec.clone() })?.ok();
        let plain = plain
            .map(|(files, _)| crate::git::diff::diff_files(repo, &ours, &files))
            .transpose()?;
        let (base, head) =
            (commit(spec.transplant_base_sha.take())?, commit(spec.transplant_head_sha.take())?);
        let fix = Fix::read(repo, &ours, &base, &head)?;
        let graft = fix.place(repo, &ours, &base)?;

        let mut seen: Vec<String> = plain.into_iter().chain([String::new()]).collect();
        let (untried, mut trials) = (seen.len(), 0);
        for chosen in graft.choices() {
            let Some(files) = graft.tree(&chosen) else { continue };
            let patch = crate::git::diff::diff_files(repo, &ours, &files)?;
            if seen.iter().any(|other| is_same_patch(other, &patch)) {
                continue;
            }
            trials += 1;
            let report = prober.test(&TreeSpec { patch: Some(patch.clone()), ..spec.clone() })?;
            if input.wanted.iter().any(|test| report.passed(test)) {
                let is_whole = graft.is_complete && chosen.len() == graft.hunks.len();
                let origin = if is_whole { "syntax_tree" } else { "needed_hunks" };
                return Outcome::done(
                    &json!({ "patch": patch, "origin": origin, "trials": trials }),
                );
            }
            seen.push(patch);
            if trials == MAX_TRIALS {
                break;
            }
        }
        let reason = if trials == 0 { "nothing_to_try" } else { "tests_still_fail" };
        // The first try is where a person who ports the fix would start.
        Outcome::rejected(reason, &json!({ "patch": seen.get(untried), "trials": trials }))
    }
}

fn is_same_patch(one: &str, other: &str) -> bool {
    let lines = |patch| str::lines(patch).filter(|line| !line.starts_with("index "));
    lines(one).eq(lines(other))
}

/// The source side of a fix.
struct Fix {
    /// The earlier tree with what is no code merged in, as far as it merges.
    rest: Files,
    /// Each file of code, before and after.
    code: Vec<(String, Source, Source)>,
}

struct Hunk {
    /// Which of the fix's files it is from.
    change: usize,
    /// The file of the earlier tree that it goes to.
    path: String,
    placed: Placed,
}

struct Graft<'a> {
    rest: &'a Files,
    changes: Vec<Change<'a>>,
    targets: BTreeMap<String, Source>,
    hunks: Vec<Hunk>,
    /// Whether every hunk has a place.
    is_complete: bool,
}

impl Fix {
    fn read(repo: &Repository, ours: &Files, base: &Files, head: &Files) -> Result<Self> {
        let sides = Layout::read(repo, base, head);
        let (mut rest, mut code) = (ours.clone(), Vec::new());
        for path in base.differences(head) {
            if sides.is_test_side(&path) || tree::is_runner_configuration(&path) {
                continue;
            }
            let fixed = match head.get(&path) {
                Some(file) if sides.is_mixed(&path) => {
                    Some(tree::mixed::with_tests(repo, file, base.get(&path))?)
                }
                file => file.cloned(),
            };
            let parse = |file: Option<&File>| {
                let text = text_of(repo, file)?;
                anyhow::Ok(text.and_then(|text| Source::parse(&path, text)))
            };
            match parse(base.get(&path))?.zip(parse(fixed.as_ref())?) {
                Some((before, after)) => code.push((path, before, after)),
                None if layout::is_documentation(&path) => {}
                None => drop(tree::merge_path(repo, &mut rest, base, &path, fixed.as_ref())?),
            }
        }
        Ok(Self { rest, code })
    }

    fn place(&self, repo: &Repository, ours: &Files, base: &Files) -> Result<Graft<'_>> {
        let changes =
            self.code.iter().map(|(_, before, after)| Change::new(before, after)).collect();
        let (rest, targets, hunks) = (&self.rest, BTreeMap::new(), Vec::new());
        let mut graft = Graft { rest, changes, targets, hunks, is_complete: true };
        // Code that has moved since came from a file that has changed since.
        let sides = Layout::read(repo, ours, base);
        let mut changed = ours.differences(base);
        changed.retain(|path| layout::language(path).is_some() && !sides.is_test_side(path));
        for (at, (path, ..)) in self.code.iter().enumerate() {
            for hunk in graft.changes[at].hunks() {
                let placed = graft.place_hunk(repo, ours, (at, hunk), path, &changed)?;
                graft.is_complete &= placed.is_some();
                graft.hunks.extend(placed.map(|(path, placed)| Hunk { change: at, path, placed }));
            }
        }
        Ok(graft)
    }
}

impl Graft<'_> {
    /// In the file of the same name if that has the hunk's function, and else in one that has.
    fn place_hunk(
        &mut self,
        repo: &Repository,
        ours: &Files,
        (change, hunk): (usize, usize),
        path: &str,
        others: &[String],
    ) -> Result<Option<(String, Placed)>> {
        let change = &self.changes[change];
        let scope = change.scope_name(hunk);
        let mut others: Vec<&str> = others.iter().map(String::as_str).collect();
        others.sort_by_key(|other| paths::file_name(other) != paths::file_name(path));
        others.retain(|other| {
            scope.is_some()
                || paths::file_name(other) == paths::file_name(path) && !ours.contains(path)
        });
        let scoped = [path].into_iter().chain(others).map(|other| (other, scope.is_some()));
        for (target, needs_scope) in scoped.chain([(path, false)]) {
            let Some(text) = text_of(repo, ours.get(target))? else { continue };
            if needs_scope && !scope.is_some_and(|name| holds(&text, name)) {
                continue;
            }
            let Some(source) = self.targets.remove(target).or_else(|| Source::parse(target, text))
            else {
                continue;
            };
            let version = Version::of(&source);
            let is_home = !needs_scope || change.has_scope(hunk, &version);
            let placed = is_home.then(|| change.place(hunk, &version)).flatten();
            drop(version);
            self.targets.insert(target.to_owned(), source);
            if let Some(placed) = placed {
                return Ok(Some((target.to_owned(), placed)));
            }
        }
        Ok(None)
    }

    /// Sets of hunks, from those that disturb the earlier code least and keep most of the fix.
    fn choices(&self) -> Vec<Vec<&Hunk>> {
        let all: Vec<&Hunk> = self.hunks.iter().collect();
        let exact = all.iter().copied().filter(|hunk| hunk.placed.is_exact).collect();
        let mut choices = vec![exact, all.clone()];
        choices.extend(all.chunk_by(|a, b| a.change == b.change).map(<[_]>::to_vec));
        choices.extend(all.chunks(1).map(<[_]>::to_vec));
        choices
    }

    /// `None` if the hunks leave a file that is no valid code.
    fn tree(&self, chosen: &[&Hunk]) -> Option<Files> {
        let mut files = self.rest.clone();
        for (path, source) in &self.targets {
            let own: Vec<&&Hunk> = chosen.iter().filter(|hunk| hunk.path == *path).collect();
            let Some(first) = own.first() else { continue };
            let edits: Vec<_> = own.iter().flat_map(|hunk| hunk.placed.edits.clone()).collect();
            let text = self.changes[first.change].complete(source, &edits)?;
            files.insert(path, File::edited(files.get(path)?.mode, text.into_bytes()));
        }
        Some(files)
    }
}
