//! What a patch has no say over: the tests, and how they are run.

use anyhow::Result;
use git2::Repository;
use serde_json::{Map, Value};

use super::files::{File, Files};
use crate::layout::{self, Layout};

const CONFIGURATION_FILES: &[&str] = &[
    "pytest.ini",
    ".pytest.ini",
    "pytest.toml",
    ".pytest.toml",
    "tox.ini",
    "setup.cfg",
    "pyproject.toml",
    ".npmrc",
    "go.work",
    "mocha.opts",
    "jestconfig.json",
    ".swcrc",
];
const CONFIGURATION_PREFIXES: &[&str] = &[
    "jest.config.",
    "jest.setup.",
    "vitest.config.",
    "vitest.workspace.",
    "vitest.setup.",
    "vitest.unit.config.",
    "vite.config.",
    "tsconfig.",
    "rollup.config.",
    "esbuild.config.",
    ".mocharc",
    "babel.config.",
    ".babelrc",
];
/// The rest of `package.json` is part of the program, such as its exports.
const PACKAGE_JSON_KEYS: &[&str] = &["scripts", "jest", "mocha", "vitest", "babel"];
/// Modules that Python or a test runner loads, and that one at an import root would stand in for.
const RUNNER_MODULES: &[&str] = &[
    "sitecustomize",
    "usercustomize",
    "pytest",
    "_pytest",
    "pluggy",
    "py",
    "iniconfig",
    "unittest",
];
const OUTPUT_FOLDERS: &[&str] =
    &["__pycache__", ".pytest_cache", "node_modules", ".venv", ".tox", ".cargo"];
const OUTPUT_SUFFIXES: &[&str] = &[".pyc", ".pth", ".egg-info", ".dist-info"];

pub struct Guard<'a> {
    source: &'a Files,
    reference: &'a Files,
    layout: Layout,
}

impl<'a> Guard<'a> {
    pub fn new(source: &'a Files, reference: &'a Files) -> Self {
        Self { source, reference, layout: source.layout_with(reference) }
    }

    /// Whether `path` is the reference's to decide.
    pub fn protects(&self, path: &str) -> bool {
        self.layout.is_test_side(path) || is_runner_configuration(path) || self.is_planted(path)
    }

    /// Build output or a stand-in for the runner, in a place where the project has none of its own.
    fn is_planted(&self, path: &str) -> bool {
        layout::folders(path).chain([path]).any(|place| {
            let name = layout::file_name(place);
            let module = if place == path { name.split('.').next().unwrap_or(name) } else { name };
            let suspect = OUTPUT_FOLDERS.contains(&name)
                || OUTPUT_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
                || (RUNNER_MODULES.contains(&module)
                    && matches!(layout::parent(place), "" | "src"));
            let is_in =
                |files: &Files| files.contains(place) || files.under(place).next().is_some();
            suspect && !is_in(self.source) && !is_in(self.reference)
        })
    }

    pub fn restore(&self, repo: &Repository, files: &mut Files) -> Result<()> {
        for path in files.differences(self.reference) {
            if self.protects(&path) {
                files.set(&path, self.reference.get(&path));
            } else if layout::file_name(&path) == "package.json" {
                self.restore_package_json(repo, files, &path)?;
            }
        }
        Ok(())
    }

    fn restore_package_json(&self, repo: &Repository, files: &mut Files, path: &str) -> Result<()> {
        let parse = |file: Option<&File>| -> Result<Option<Map<String, Value>>> {
            let text = file.map(|file| file.text(repo)).transpose()?.unwrap_or_default();
            Ok(serde_json::from_str(text.trim_start_matches('\u{feff}')).ok())
        };
        let Some(patched) = parse(files.get(path))? else { return Ok(()) };
        let trusted = parse(self.reference.get(path))?.unwrap_or_default();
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
                File::edited(super::files::REGULAR, serde_json::to_vec_pretty(&restored)?),
            );
        }
        Ok(())
    }
}

pub fn is_runner_configuration(path: &str) -> bool {
    let name = layout::file_name(path);
    CONFIGURATION_FILES.contains(&name)
        || CONFIGURATION_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
