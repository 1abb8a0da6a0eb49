//! Suites in which every folder is a test, such as `samples/<case>/`, cut down to some of their cases.
//!
//! A kept case stands among the chosen tests as its folder with a closing slash, so whatever
//! validated a chain also grades it.

use std::collections::{BTreeMap, BTreeSet};

use super::chosen::FIXTURE_FOLDERS;
use crate::git::files::Files;
use crate::git::paths::{file_name, folders, parent};
use crate::model::state::is_case;

/// The folder of the case that `path` belongs to.
fn case_of(path: &str) -> Option<&str> {
    folders(path).find(|folder| FIXTURE_FOLDERS.contains(&file_name(parent(folder))))
}

/// For each suite of more than `most` cases that `changed` touches: the touched cases, and others
/// up to `most`. Those are drawn by a hash of their names, so that commits mostly agree on them.
pub fn choose(head: &Files, changed: &[String], most: usize) -> Vec<String> {
    let mut touched: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    for case in changed.iter().filter_map(|path| case_of(path)) {
        touched.entry(parent(case)).or_default().insert(case);
    }
    let mut kept = Vec::new();
    for (suite, touched) in touched {
        let all: BTreeSet<&str> = head.under(suite).filter_map(case_of).collect();
        if all.len() <= most {
            continue;
        }
        let (mut cases, mut others): (Vec<&str>, Vec<&str>) =
            all.into_iter().partition(|case| touched.contains(case));
        others.sort_by_cached_key(|case| *blake3::hash(case.as_bytes()).as_bytes());
        // Even a change that touches many needs some that it leaves alone, to pass on both sides.
        others.truncate(most.saturating_sub(cases.len()).max(most.div_ceil(2)));
        cases.extend(others);
        kept.extend(cases.into_iter().map(|case| format!("{case}/")));
    }
    kept.sort();
    kept
}

/// Takes out of `files` the siblings of the cases among `chosen`.
pub fn narrow(files: &mut Files, chosen: &[String]) {
    let kept: BTreeSet<&str> = chosen.iter().filter_map(|entry| case_of(entry)).collect();
    let suites = chosen.iter().filter(|entry| is_case(entry)).filter_map(|entry| case_of(entry));
    let suites: BTreeSet<&str> = suites.map(parent).collect();
    let paths = suites.iter().flat_map(|suite| files.under(suite));
    let unwanted = paths.filter(|path| case_of(path).is_some_and(|case| !kept.contains(case)));
    for path in unwanted.map(str::to_owned).collect::<Vec<_>>() {
        files.set(&path, None);
    }
}
