//! Which tests a change is validated by, and what runs them.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeSet;

use anyhow::Result;
use git2::Repository;

use crate::git::files::{File, Files};
use crate::git::paths::{file_name, folders, parent};
use crate::languages::layout::{self, Layout};
use crate::languages::of_path;

/// A name that more test files than this mention says nothing about who reads a fixture.
const MAX_READERS: usize = 8;
/// Code in these folders is input to tests, whatever its name.
const SAMPLE_FOLDERS: &[&str] =
    &["testdata", "example_scripts", "__fixtures__", "node_modules", "tap-snapshots"];
/// So is code in these, unless it is named as a test: they may also test a module of that name.
pub const FIXTURE_FOLDERS: &[&str] = &["fixtures", "fixture", "samples", "data", "cases", "roots"];

pub struct Chosen {
    pub files: Vec<String>,
    pub language: &'static str,
    pub runner: Option<&'static str>,
}

/// The tests among `changed`, and those that read its fixtures. If it changed only helpers, the
/// tests that use them. Where languages mix, the one with the most files is taken.
pub fn choose(
    repo: &Repository,
    head: &Files,
    layout: &Layout,
    changed: &[String],
) -> Result<Option<Chosen>> {
    let tests = runnable(repo, head, layout);
    let mut chosen: BTreeSet<&str> = BTreeSet::new();
    let mut helpers = Vec::new();
    for path in changed {
        match tests.iter().find(|test| test.path == path) {
            Some(test) => drop(chosen.insert(test.path)),
            None if is_fixture(path) => chosen.extend(readers(&tests, path)),
            None if head.contains(path) => helpers.push(path),
            None => {}
        }
    }
    if chosen.is_empty() {
        chosen.extend(helpers.iter().flat_map(|helper| users(&tests, helper)));
    }
    // Code that nothing imports may be loaded with the rest of its folder.
    if chosen.is_empty() {
        chosen.extend(helpers.iter().flat_map(|helper| readers(&tests, helper)));
    }

    let peers = |path: &str| chosen.iter().filter(|other| family(other) == family(path)).count();
    let Some(&example) = chosen.iter().rev().max_by_key(|path| peers(path)) else {
        return Ok(None);
    };
    let Some((rules, language)) = of_path(example) else { return Ok(None) };
    let files = chosen.iter().filter(|path| family(path) == family(example));
    let files = files.map(|path| (*path).to_owned()).collect();
    Ok(Some(Chosen { files, language, runner: rules.runner_of(repo, head, example)? }))
}

/// The other tests in the folders of `chosen`, the most alike in name first.
pub fn neighbours(
    repo: &Repository,
    head: &Files,
    layout: &Layout,
    chosen: &[String],
) -> Vec<String> {
    let likeness = |path: &str| {
        let beside =
            chosen.iter().filter(|own| parent(own) == parent(path) && family(own) == family(path));
        beside.map(|own| own.bytes().zip(path.bytes()).take_while(|(a, b)| a == b).count()).max()
    };
    let others = runnable(repo, head, layout).into_iter().map(|test| test.path.to_owned());
    let mut others: Vec<String> =
        others.filter(|path| !chosen.contains(path) && likeness(path).is_some()).collect();
    others.sort_by_cached_key(|path| Reverse(likeness(path)));
    others
}

fn runnable<'a>(repo: &'a Repository, head: &'a Files, layout: &Layout) -> Vec<Code<'a>> {
    let code = head
        .iter()
        .filter(|(path, _)| layout.is_test_side(path) && layout::language(path).is_some());
    let code = code.map(|(path, file)| Code { repo, path, file, text: OnceCell::new() });
    code.filter(Code::is_runnable).collect()
}

/// The same for dialects that share their runners, as JavaScript and TypeScript do.
fn family(path: &str) -> Option<&'static str> {
    Some(of_path(path)?.0.conventions().names[0].0)
}

/// A source file on the test side, read only when it is needed.
struct Code<'a> {
    repo: &'a Repository,
    path: &'a str,
    file: &'a File,
    text: OnceCell<String>,
}

impl Code<'_> {
    fn text(&self) -> &str {
        self.text.get_or_init(|| self.file.text(self.repo).unwrap_or_default())
    }

    fn is_runnable(&self) -> bool {
        if is_below(self.path, SAMPLE_FOLDERS) {
            return false;
        }
        if layout::is_test_file(self.path) {
            return true;
        }
        !is_below(self.path, FIXTURE_FOLDERS)
            && of_path(self.path)
                .is_some_and(|(language, _)| language.holds_tests(self.path, self.text()))
    }

    /// Whether `name` stands in the text with one of `edges` on each side.
    fn mentions(&self, name: &str, edges: &[char]) -> bool {
        let text = self.text();
        !name.is_empty()
            && text.match_indices(name).any(|(start, _)| {
                text[..start].ends_with(edges) && text[start + name.len()..].starts_with(edges)
            })
    }
}

fn is_below(path: &str, names: &[&str]) -> bool {
    folders(path).any(|folder| names.contains(&file_name(folder)))
}

fn is_fixture(path: &str) -> bool {
    layout::language(path).is_none()
        || is_below(path, SAMPLE_FOLDERS)
        || is_below(path, FIXTURE_FOLDERS)
}

fn stem(path: &str) -> &str {
    file_name(path).split('.').next().unwrap_or_default()
}

/// Looks outwards from the fixture for tests that name it, or else a folder that it is in.
fn readers<'a>(tests: &[Code<'a>], fixture: &str) -> Vec<&'a str> {
    const PATH_EDGES: &[char] = &['"', '\'', '`', '/'];
    if let Some(snapshot) = file_name(fixture).strip_suffix(".snap") {
        let owners = tests.iter().filter(|test| {
            file_name(test.path) == snapshot && fixture.starts_with(parent(test.path))
        });
        return owners.map(|test| test.path).collect();
    }
    let few = |found: Vec<&'a str>| (1..=MAX_READERS).contains(&found.len()).then_some(found);
    for scope in folders(fixture).rev().chain([""]) {
        let is_inside =
            |path: &str| scope.is_empty() || folders(path).any(|folder| folder == scope);
        let near: Vec<&Code> = tests.iter().filter(|test| is_inside(test.path)).collect();
        if near.is_empty() {
            continue;
        }
        let inner_folders = folders(fixture).rev().take_while(|folder| *folder != scope);
        let mut names =
            [file_name(fixture), stem(fixture)].into_iter().chain(inner_folders.map(file_name));
        let naming = |name: &str| {
            few(near
                .iter()
                .filter(|test| test.mentions(name, PATH_EDGES))
                .map(|test| test.path)
                .collect())
        };
        let beside = || {
            few(near.iter().map(|test| test.path).filter(|path| parent(path) == scope).collect())
        };
        // Tests may put a name together, as `"renderer_" + kind`.
        let namesakes = || {
            let word = stem(fixture).split(['_', '-']).next().filter(|word| word.len() > 3)?;
            let paths = near.iter().map(|test| test.path);
            few(paths.filter(|path| stem(path).contains(word)).collect())
        };
        // A stray note or list of requirements among the tests is read by none of them.
        let is_nested = parent(fixture) != scope;
        return names
            .find_map(naming)
            .or_else(|| beside().or_else(namesakes).filter(|_| is_nested))
            .unwrap_or_default();
    }
    Vec::new()
}

/// The tests that import a helper, or that a `conftest.py` stands beside.
fn users<'a>(tests: &[Code<'a>], helper: &str) -> Vec<&'a str> {
    const IMPORT_EDGES: &[char] = &[' ', '.', ',', '/', '"', '\'', '\n', '\r'];
    let uses = |test: &&Code| match file_name(helper) {
        "conftest.py" => parent(test.path) == parent(helper),
        _ => test.mentions(stem(helper), IMPORT_EDGES),
    };
    tests.iter().filter(uses).map(|test| test.path).take(MAX_READERS).collect()
}
