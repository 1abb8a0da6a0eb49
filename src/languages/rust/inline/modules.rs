//! Which file is which module, by the `mod name;` that declares it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::LazyLock;

use git2::Repository;
use regex::Regex;

use super::outline::{MAX_DEPTH, declarations, is_test_block, parse};
use crate::git::files::Files;
use crate::git::paths::{file_name, normal, parent};

#[derive(Clone)]
pub struct Module {
    pub file: String,
    /// What the names of its tests start with, such as `parser::tests::`.
    pub prefix: String,
    /// Whether it is compiled only for tests.
    pub is_test: bool,
}

/// The files of the crate that starts at `root`, less those that only a macro declares.
pub fn of_crate(root: &str, read: impl Fn(&str) -> Option<String>) -> Vec<Module> {
    let mut found = Vec::<Module>::new();
    let mut pending = vec![Module { file: root.into(), prefix: String::new(), is_test: false }];
    while let Some(mut module) = pending.pop() {
        if found.iter().any(|other| other.file == module.file) {
            continue;
        }
        let text = read(&module.file).unwrap_or_default();
        let (is_test, children) = declared(&module.file, &text, |file| read(file).is_some());
        module.is_test |= is_test;
        pending.extend(children.into_iter().map(|child| Module {
            file: child.file,
            prefix: format!("{}{}", module.prefix, child.prefix),
            is_test: module.is_test || child.is_test,
        }));
        found.push(module);
    }
    found
}

/// Those of `paths` that are compiled only for tests.
pub fn test_files<'a>(
    repo: &Repository,
    files: &Files,
    paths: impl Iterator<Item = &'a str>,
) -> BTreeSet<String> {
    let mut tests = BTreeSet::new();
    // For each file, those that declare it, and whether only for tests.
    let mut parents: BTreeMap<String, Vec<(&str, bool)>> = BTreeMap::new();
    for path in paths {
        let text = files.text(repo, path).unwrap_or_default();
        let (is_test, children) = declared(path, &text, |file| files.contains(file));
        tests.extend(is_test.then(|| path.to_owned()));
        for child in children {
            parents.entry(child.file).or_default().push((path, child.is_test));
        }
    }
    loop {
        let is_for_tests = |(parent, is_test): &(&str, bool)| *is_test || tests.contains(*parent);
        let more = parents.extract_if(.., |_, parents| parents.iter().all(is_for_tests));
        let more: Vec<String> = more.map(|(file, _)| file).collect();
        if more.is_empty() {
            return tests;
        }
        tests.extend(more);
    }
}

/// Whether a file says that it is for tests, and the modules that it declares, relative to itself.
fn declared(path: &str, text: &str, exists: impl Fn(&str) -> bool) -> (bool, Vec<Module>) {
    static SIGN: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?-u)mod\s+(?:r#)?\w+\s*;|#!\[cfg\(").expect("the pattern is valid")
    });
    let Some(source) = SIGN.is_match(text).then(|| parse(text)).flatten() else {
        return (false, Vec::new());
    };
    // A crate's root, of whatever name, has its modules beside it.
    let mut homes = vec![path.trim_end_matches(".rs"), parent(path)];
    if matches!(file_name(path), "lib.rs" | "main.rs" | "mod.rs") {
        homes.remove(0);
    }
    let (mut found, mut blocks) = (Vec::new(), vec![(source.root(), Vec::new(), false)]);
    while let Some((block, outer, in_tests)) = blocks.pop() {
        for one in declarations(&source, block).into_iter().filter(|one| one.is_module()) {
            let names = [&outer[..], &[one.name().unwrap_or_default()]].concat();
            let is_test = in_tests || one.is_test();
            if let Some(body) = one.body() {
                blocks.extend((names.len() < MAX_DEPTH).then_some((body, names, is_test)));
                continue;
            }
            let stem = names.join("/").replace("r#", "");
            let given = one.attributes.iter().find_map(|one| one.strip_prefix("path="));
            let places = |home: &&str| match given.map(|given| given.trim_matches('"')) {
                Some(given) if outer.is_empty() => vec![format!("{}/{given}", parent(path))],
                Some(given) => vec![format!("{home}/{}/{given}", outer.join("/"))],
                None => vec![format!("{home}/{stem}.rs"), format!("{home}/{stem}/mod.rs")],
            };
            let mut files = homes.iter().flat_map(places).filter_map(|place| normal(&place));
            let prefix = names.join("::") + "::";
            found.extend(files.find(|file| exists(file)).map(|file| Module {
                file,
                prefix,
                is_test,
            }));
        }
    }
    (is_test_block(&source, source.root()), found)
}
