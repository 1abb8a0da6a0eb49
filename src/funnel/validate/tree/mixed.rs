//! Source files that hold their own tests, as Rust's do.

use anyhow::Result;
use git2::Repository;

use super::chosen::MAX_READERS;
use crate::git::files::{EXECUTABLE, File, Files, REGULAR, is_text};
use crate::git::patch::render_beside;
use crate::git::paths::{file_name, parent};
use crate::languages::inline;
use crate::languages::layout::{self, Layout};

/// `None` for what no compiler would read.
fn text_of(repo: &Repository, file: Option<&File>) -> Result<Option<String>> {
    let file = file.filter(|file| matches!(file.mode, REGULAR | EXECUTABLE));
    let bytes = file.map(|file| file.read(repo)).transpose()?.flatten();
    Ok(bytes.filter(|bytes| is_text(bytes)).and_then(|b| String::from_utf8(b.into_owned()).ok()))
}

/// `ours`, as `change` makes it of its text and that of `theirs`.
fn changed(
    repo: &Repository,
    ours: &File,
    theirs: Option<&File>,
    change: impl Fn(&str, &str) -> String,
) -> Result<File> {
    let Some(text) = text_of(repo, Some(ours))? else { return Ok(ours.clone()) };
    let their_text = text_of(repo, theirs)?.unwrap_or_default();
    let new = change(&text, &their_text);
    // Stored files are told apart by their ids, so one that is still the same keeps its own.
    Ok(match theirs {
        _ if new == text => ours.clone(),
        Some(theirs) if new == their_text && !new.is_empty() => {
            File { mode: ours.mode, ..theirs.clone() }
        }
        _ => File::edited(ours.mode, new.into_bytes()),
    })
}

/// The code of `ours` with the tests of `theirs`.
pub fn with_tests(repo: &Repository, ours: &File, theirs: Option<&File>) -> Result<File> {
    changed(repo, ours, theirs, inline::with_tests)
}

/// Gives the file at `path`, if there is one, the tests of `theirs` in place of its own.
pub fn give_tests(
    repo: &Repository,
    files: &mut Files,
    path: &str,
    theirs: Option<&File>,
) -> Result<()> {
    if let Some(ours) = files.get(path) {
        files.insert(path, with_tests(repo, ours, theirs)?);
    }
    Ok(())
}

/// Gives the file of each module that is new in `files` the name that it has in `theirs`, where its
/// tests are. The two names of a module mean the same to the compiler.
pub fn align_modules(
    repo: &Repository,
    files: &mut Files,
    [source, theirs]: [&Files; 2],
    is_movable: impl Fn(&str) -> bool,
) -> Result<()> {
    let is_new = |path: &&String| !source.contains(path) && !theirs.contains(path);
    for path in files.differences(source).iter().filter(is_new).filter(|path| is_movable(path)) {
        let Some(text) = text_of(repo, files.get(path))? else { continue };
        let (other, text) = inline::moved(path, &text);
        if theirs.contains(&other) && !files.contains(&other) {
            files.set(path, None);
            files.insert(&other, File::edited(REGULAR, text.into_bytes()));
        }
    }
    Ok(())
}

/// Gives back the helpers that `files` had as `patched`, if the code may need them: a fake clock
/// under `#[cfg(test)]`, say, beside a real one under `#[cfg(not(test))]`.
pub fn keep_helpers(
    repo: &Repository,
    files: &mut Files,
    [source, patched]: [&Files; 2],
    layout: &Layout,
) -> Result<()> {
    let [mut stripped, mut edited] = [&*files, source].map(|other| patched.differences(other));
    stripped.retain(|path| layout.is_mixed(path));
    edited.retain(|path| layout.is_mixed(path));
    let minds = |path: &String| patched.text(repo, path).is_ok_and(|t| inline::minds_tests(&t));
    if stripped.iter().chain(&edited).any(minds) {
        for path in &stripped {
            let Some(ours) = files.get(path) else { continue };
            files.insert(path, changed(repo, ours, patched.get(path), inline::with_helpers)?);
        }
    }
    Ok(())
}

/// Gives the tests at `path` what they import by way of the code of `origin`, where they come from.
pub fn supply_imports(
    repo: &Repository,
    files: &mut Files,
    path: &str,
    origin: &Files,
) -> Result<()> {
    if let Some(ours) = files.get(path).filter(|ours| Some(*ours) != origin.get(path)) {
        files.insert(path, changed(repo, ours, origin.get(path), inline::with_imports)?);
    }
    Ok(())
}

/// `files` with only the code of each mixed file that differs in `other`, and with only its tests.
/// Every byte keeps its place.
pub fn sides(
    repo: &Repository,
    files: &Files,
    other: &Files,
    layout: &Layout,
) -> Result<[Files; 2]> {
    let (mut code, mut tests) = (files.clone(), files.clone());
    for path in files.differences(other).iter().filter(|path| layout.is_mixed(path)) {
        if let Some(text) = text_of(repo, files.get(path))? {
            let (own_code, own_tests) = inline::sides(&text);
            code.insert(path, File::edited(REGULAR, own_code.into_bytes()));
            tests.insert(path, File::edited(REGULAR, own_tests.into_bytes()));
        }
    }
    Ok([code, tests])
}

#[derive(Default)]
pub struct Parted {
    /// That of the code and that of the tests, unless all of the change goes with the code. Each
    /// applies alone, and the second after the first.
    pub patches: Option<[String; 2]>,
    /// Whether the file has tests to run, and they are not as they were.
    pub changes_tests: bool,
}

pub fn part(
    repo: &Repository,
    path: &str,
    base: Option<&File>,
    head: Option<&File>,
) -> Result<Parted> {
    let (old, Some(new)) = (text_of(repo, base)?, text_of(repo, head)?) else {
        return Ok(Parted::default());
    };
    let fixed = inline::with_tests(&new, old.as_deref().unwrap_or_default());
    if fixed == new {
        return Ok(Parted::default());
    }
    // Two patches cannot both create a file.
    let mode =
        base.map(|file| file.mode).filter(|mode| head.is_some_and(|file| file.mode == *mode));
    let patches = old.zip(mode).and_then(|(old, mode)| {
        let render = |from, to, also| render_beside(path, mode, from, to, also);
        let tested = inline::with_tests(&old, &new);
        let code = render(&old, &fixed, &tested).or_else(|| render(&old, &fixed, &old))?;
        Some([code, render(&fixed, &new, &old)?])
    });
    Ok(Parted { patches, changes_tests: inline::has_tests(&new) })
}

/// The mixed files whose tests name one of the fixtures among `changed`, or else its folder.
pub fn readers(
    repo: &Repository,
    head: &Files,
    layout: &Layout,
    changed: &[String],
) -> Result<Vec<String>> {
    let fixtures = Vec::from_iter(changed.iter().filter(|path| layout::language(path).is_none()));
    let mut tests = Vec::new();
    for (path, file) in
        head.iter().filter(|(path, _)| !fixtures.is_empty() && layout.is_mixed(path))
    {
        tests.push((path, inline::sides(&file.text(repo)?).1));
    }
    let naming = |name: &str| {
        let named = [format!("{name}\""), format!("{name}/")];
        let found = tests.iter().filter(|(_, text)| named.iter().any(|name| text.contains(name)));
        let found: Vec<String> = found.map(|(path, _)| (*path).to_owned()).collect();
        (1..=MAX_READERS).contains(&found.len()).then_some(found)
    };
    let of_one =
        |path: &&String| naming(file_name(path)).or_else(|| naming(file_name(parent(path))));
    let mut found: Vec<String> = fixtures.iter().filter_map(of_one).flatten().collect();
    found.sort();
    found.dedup();
    Ok(found)
}
