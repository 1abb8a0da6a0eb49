//! What a patch has no say over: the tests, and how they are run.

use anyhow::Result;
use git2::Repository;
use serde_json::{Map, Value};

use super::mixed;
use crate::git::files::{File, Files};
use crate::git::paths;
use crate::languages::is_conventional;
use crate::languages::layout::Layout;

/// The rest of `package.json` is part of the program, such as its exports.
const PACKAGE_JSON_KEYS: &[&str] =
    &["scripts", "jest", "mocha", "vitest", "babel", "ava", "tap", "nyc"];
pub struct Guard<'a> {
    source: &'a Files,
    reference: &'a Files,
    pub layout: Layout,
}

impl<'a> Guard<'a> {
    pub fn new(source: &'a Files, reference: &'a Files, layout: Layout) -> Self {
        Self { source, reference, layout }
    }

    /// Whether `path` is the reference's to decide.
    pub fn protects(&self, path: &str) -> bool {
        self.layout.is_test_side(path) || is_runner_configuration(path) || self.is_planted(path)
    }

    /// Build output or a stand-in for the runner, in a place where the project has none of its own.
    fn is_planted(&self, path: &str) -> bool {
        paths::folders(path).chain([path]).any(|place| {
            let name = paths::file_name(place);
            let module = if place == path { name.split('.').next().unwrap_or(name) } else { name };
            let suspect = is_conventional(name, |c| c.build_output)
                || (is_conventional(module, |c| c.runner_modules)
                    && matches!(paths::parent(place), "" | "src"));
            let is_in =
                |files: &Files| files.contains(place) || files.under(place).next().is_some();
            suspect && !is_in(self.source) && !is_in(self.reference)
        })
    }

    pub fn restore(&self, repo: &Repository, files: &mut Files) -> Result<()> {
        for path in files.differences(self.reference) {
            if self.protects(&path) {
                files.set(&path, self.reference.get(&path));
            } else if self.layout.is_mixed(&path) {
                mixed::give_tests(repo, files, &path, self.reference.get(&path))?;
            } else if paths::file_name(&path) == "package.json" {
                self.restore_package_json(repo, files, &path)?;
            }
        }
        Ok(())
    }

    /// Each `package.json` in which `files` has edited a key that will be restored.
    pub fn overruled_packages(&self, repo: &Repository, files: &Files) -> Result<Vec<String>> {
        let mut found = Vec::new();
        let changed = files.differences(self.source).into_iter();
        for path in changed.filter(|path| paths::file_name(path) == "package.json") {
            let Some(new) = parse(repo, files.get(&path))? else { continue };
            let old = parse(repo, self.source.get(&path))?.unwrap_or_default();
            if PACKAGE_JSON_KEYS.iter().any(|&key| old.get(key) != new.get(key)) {
                found.push(path);
            }
        }
        Ok(found)
    }

    fn restore_package_json(&self, repo: &Repository, files: &mut Files, path: &str) -> Result<()> {
        let Some(patched) = parse(repo, files.get(path))? else { return Ok(()) };
        let trusted = parse(repo, self.reference.get(path))?.unwrap_or_default();
        let mut restored = patched.clone();
        for &key in PACKAGE_JSON_KEYS {
            match trusted.get(key) {
                Some(value) => restored.insert(key.to_owned(), value.clone()),
                None => restored.shift_remove(key),
            };
        }
        if restored != patched {
            files.insert(
                path,
                File::edited(crate::git::files::REGULAR, serde_json::to_vec_pretty(&restored)?),
            );
        }
        Ok(())
    }
}

fn parse(repo: &Repository, file: Option<&File>) -> Result<Option<Map<String, Value>>> {
    let text = file.map(|file| file.text(repo)).transpose()?.unwrap_or_default();
    Ok(serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
}

pub fn is_runner_configuration(path: &str) -> bool {
    is_conventional(paths::file_name(path), |c| c.runner_configuration)
        // Elsewhere, a `jasmine.js` may be source.
        || path.contains("spec/support/jasmine.")
}
