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
use crate::model::selection::draw;

/// A name that more test files than this mention says nothing about who reads a fixture.
pub(super) const MAX_READERS: usize = 8;
/// How many data files or tests near a changed one are taken besides it.
const MAX_NEARBY: usize = 24;
/// How many test files are read to find those that use a changed module.
const MAX_READ: usize = 100;
const IMPORT_EDGES: &[char] = &[' ', '.', ',', ';', ':', '/', '"', '\'', '\n', '\r'];
/// Code in these folders is input to tests, whatever its name.
const SAMPLE_FOLDERS: &[&str] =
    &["testdata", "example_scripts", "__fixtures__", "node_modules", "tap-snapshots"];
/// So is code in these, unless it is named as a test: they may also test a module of that name.
pub const FIXTURE_FOLDERS: &[&str] = &["fixtures", "fixture", "samples", "data", "cases", "roots"];

pub struct Chosen {
    pub files: Vec<String>,
    /// More files, to try if none of these has a failing test. Empty if no others could.
    pub wider: Vec<String>,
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

    let (collector, data) = collected(repo, head, layout, changed, &tests)?.unzip();

    // What a changed test file does is known. Who reads any other file is only a guess.
    let is_test = |path: &str| tests.iter().any(|test| test.path == path);
    let read = changed.iter().filter(|path| !is_test(path) && head.contains(path));
    let read = Vec::from_iter(read.filter(|path| !is_note(path)).map(String::as_str));
    let mut wider =
        nearest(tests.iter().map(|test| test.path).filter(|path| !chosen.contains(path)), &read);
    if chosen.is_empty() && collector.is_none() {
        chosen.extend(wider.drain(..));
    }

    let peers = |path: &str| chosen.iter().filter(|other| family(other) == family(path)).count();
    let commonest = chosen.iter().rev().max_by_key(|path| peers(path)).copied();
    let Some(example) = collector.or(commonest) else { return Ok(None) };
    let Some((rules, language)) = of_path(example) else { return Ok(None) };
    let is_alike = |path: &&str| family(path) == family(example);
    let files = chosen.into_iter().filter(is_alike).chain(data.into_iter().flatten());
    let files = BTreeSet::from_iter(files).into_iter().map(str::to_owned).collect();
    let wider = wider.into_iter().filter(is_alike).map(str::to_owned).collect();
    Ok(Some(Chosen { files, wider, language, runner: rules.runner_of(repo, head, example)? }))
}

/// The code that makes tests of changed data files, if there is any, and those files with the ones
/// nearest to them. Only the runner knows which of them are tests, so it is given them all.
fn collected<'a>(
    repo: &Repository,
    head: &'a Files,
    layout: &Layout,
    changed: &'a [String],
    tests: &[Code],
) -> Result<Option<(&'a str, Vec<&'a str>)>> {
    let is_above = |code: &str, path: &str| {
        parent(code).is_empty() || folders(path).any(|up| up == parent(code))
    };
    for code in head.paths().filter(|code| changed.iter().any(|path| is_above(code, path))) {
        let Some((language, _)) = of_path(code).filter(|_| layout.is_test_side(code)) else {
            continue;
        };
        let is_data = |path: &&str| {
            is_above(code, path) && layout.is_test_side(path) && family(path) != family(code)
        };
        let mut data = Vec::from_iter(changed.iter().map(String::as_str).filter(is_data));
        data.retain(|path| head.contains(path));
        if !data.is_empty()
            && tests.iter().all(|test| test.path != code)
            && language.collects_files(code, &head.text(repo, code)?)
        {
            data.extend(nearest(
                head.paths().filter(is_data).filter(|path| !data.contains(path)),
                &data,
            ));
            return Ok(Some((code, data)));
        }
    }
    Ok(None)
}

/// The `paths` that start most like any of `others`; none if there are no others.
fn nearest<'a>(paths: impl Iterator<Item = &'a str>, others: &[&str]) -> Vec<&'a str> {
    let likeness = |path: &str| others.iter().map(|other| common_start(other, path)).max();
    let mut paths = Vec::from_iter(paths.filter(|_| !others.is_empty()));
    paths.sort_by_cached_key(|path| Reverse(likeness(path)));
    paths.truncate(MAX_NEARBY);
    paths
}

fn common_start(one: &str, other: &str) -> usize {
    one.bytes().zip(other.bytes()).take_while(|(a, b)| a == b).count()
}

fn shared_folders(one: &str, other: &str) -> usize {
    folders(one).zip(folders(other)).take_while(|(a, b)| a == b).count()
}

/// Whether this is among the tests only to tell people or installers something.
fn is_note(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    ["readme", "requirements", "license", ".git"].iter().any(|word| name.contains(word))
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
        beside.map(|own| common_start(own, path)).max()
    };
    let others = runnable(repo, head, layout).into_iter().map(|test| test.path.to_owned());
    let mut others: Vec<String> =
        others.filter(|path| !chosen.contains(path) && likeness(path).is_some()).collect();
    others.sort_by_cached_key(|path| Reverse(likeness(path)));
    others
}

/// Test files of the runner of `chosen` that the change leaves alone: all if `is_whole`, and else a
/// few. First come the nearest, and among those the ones that name a module which it changes.
pub fn others(
    repo: &Repository,
    [base, head]: [&Files; 2],
    layout: &Layout,
    chosen: &[String],
    is_whole: bool,
) -> Result<Vec<String>> {
    let changed = base.differences(head);
    // Tests far from the changed code may be for another platform, and so may their neighbours.
    let nearness = |file: &str| {
        let code = changed
            .iter()
            .filter(|path| family(path) == family(file) && !layout.is_test_side(path));
        code.map(|path| shared_folders(path, file)).max()
    };
    let examples = chosen.iter().filter_map(|file| Some((file, of_path(file)?)));
    let Some((example, (rules, _))) = examples.min_by_key(|(file, _)| Reverse(nearness(file)))
    else {
        return Ok(Vec::new());
    };
    let modules =
        changed.iter().filter(|path| family(path) == family(example) && !layout.is_test_side(path));
    let modules = Vec::from_iter(modules.map(|path| stem(path)));
    let mut tests = runnable(repo, head, layout);
    tests.retain(|test| {
        family(test.path) == family(example)
            && base.get(test.path) == Some(test.file)
            && chosen.iter().all(|own| own != test.path)
    });
    let shared = |test: &Code| shared_folders(test.path, example);
    let distance = |test: &Code| (Reverse(shared(test)), parent(test.path) != parent(example));
    tests.sort_by_cached_key(|test| (distance(test), draw(test.path).to_bits()));
    let most = if is_whole { usize::MAX } else { rules.conventions().other_test_files };
    tests.truncate(most.max(MAX_READ));
    tests.sort_by_cached_key(|test| {
        (distance(test), !modules.iter().any(|module| test.mentions(module, IMPORT_EDGES)))
    });
    let (runner, mut others) = (rules.runner_of(repo, head, example)?, Vec::new());
    for test in tests {
        if others.len() < most && rules.runner_of(repo, head, test.path)? == runner {
            others.push(test.path.to_owned());
        }
    }
    Ok(others)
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

/// What a test file is named for.
fn subject(path: &str) -> &str {
    stem(path).trim_start_matches("test_").trim_end_matches("_test")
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
        let inner_folders =
            folders(fixture).rev().take_while(|folder| *folder != scope).map(file_name);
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
        if let Some(sure) = naming(file_name(fixture)) {
            return sure;
        }
        let mut found = [stem(fixture)]
            .into_iter()
            .chain(inner_folders.clone())
            .find_map(naming)
            .unwrap_or_default();
        // A stem may be named for another reason, while one test makes a case of every file in a folder.
        let own_folders = inner_folders
            .filter(|name| !FIXTURE_FOLDERS.contains(name) && !SAMPLE_FOLDERS.contains(name));
        found.extend(own_folders.clone().find_map(naming).unwrap_or_default());
        let is_named_for_one = |path: &&str| own_folders.clone().any(|name| subject(path) == name);
        found.extend(near.iter().map(|test| test.path).filter(is_named_for_one).take(MAX_READERS));
        if found.is_empty() && is_nested {
            return beside().or_else(namesakes).unwrap_or_default();
        }
        return found;
    }
    Vec::new()
}

/// The tests that import a helper, or that a `conftest.py` stands beside.
fn users<'a>(tests: &[Code<'a>], helper: &str) -> Vec<&'a str> {
    let uses = |test: &&Code| match file_name(helper) {
        "conftest.py" => parent(test.path) == parent(helper),
        _ => test.mentions(stem(helper), IMPORT_EDGES),
    };
    tests.iter().filter(uses).map(|test| test.path).take(MAX_READERS).collect()
}
