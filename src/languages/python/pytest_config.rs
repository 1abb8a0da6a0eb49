//! A repository's pytest settings, less those that would spoil a measurement.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use toml::Value;

use super::ini;
use super::requirement::Requirement;
use crate::git::commit::Commit;

/// Settings that would refuse to run, run other tests, or write reports of their own.
const DROPPED_KEYS: &[&str] = &[
    "minversion",
    "required_plugins",
    "testpaths",
    "strict_config",
    "strict_markers",
    "log_cli",
    "log_file",
    "faulthandler_timeout",
];

/// Options for coverage, parallel or random order, stopping early, linting and reporting.
const DROPPED_OPTIONS: &[&str] = &[
    "--basetemp",
    "--black",
    "--cache-clear",
    "--codestyle",
    "--color",
    "--cov",
    "--dist",
    "--durations",
    "--exitfirst",
    "--failed-first",
    "--ff",
    "--flake",
    "--force-sugar",
    "--html",
    "--isort",
    "--junit",
    "--last-failed",
    "--lf",
    "--max-worker",
    "--maxfail",
    "--maxprocesses",
    "--mypy",
    "--new-first",
    "--nf",
    "--no-cov",
    "--numprocesses",
    "--pdb",
    "--pep8",
    "--pyargs",
    "--pycodestyle",
    "--pydocstyle",
    "--pylint",
    "--random",
    "--reruns",
    "--rootdir",
    "--ruff",
    "--self-contained-html",
    "--stepwise",
    "--strict",
    "--sw",
    "--tb",
];

/// Frozen with the environment, so that all of its states run alike and no patch can change it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct PytestConfig(BTreeMap<String, String>);

impl PytestConfig {
    /// From the first file that pytest itself would take.
    pub fn of(commit: &Commit) -> Self {
        let in_ini = |path, name| ini::section(&commit.read(path), name);
        let in_toml = |path, keys: &[&str]| {
            let root = Value::Table(commit.read(path).parse().ok()?);
            let table = keys.iter().try_fold(&root, |value, key| value.get(*key))?.as_table()?;
            Some(table.iter().map(|(key, value)| (key.clone(), ini_value(key, value))).collect())
        };
        let found = in_toml("pytest.toml", &["pytest"])
            .or_else(|| in_toml(".pytest.toml", &["pytest"]))
            .or_else(|| in_ini("pytest.ini", "pytest"))
            .or_else(|| in_ini(".pytest.ini", "pytest"))
            .or_else(|| in_toml("pyproject.toml", &["tool", "pytest", "ini_options"]))
            .or_else(|| in_toml("pyproject.toml", &["tool", "pytest"]))
            .or_else(|| in_ini("tox.ini", "pytest"))
            .or_else(|| in_ini("setup.cfg", "tool:pytest"))
            .or_else(|| in_ini("setup.cfg", "pytest"))
            .or_else(|| in_ini("tests/pytest.ini", "pytest"));
        let mut settings: BTreeMap<String, String> = found.unwrap_or_default();
        settings.retain(|key, _| !DROPPED_KEYS.contains(&key.as_str()));
        if let Some(addopts) = settings.get_mut("addopts") {
            *addopts = harmless_options(addopts);
        }
        Self(settings)
    }

    pub fn get(&self, key: &str) -> &str {
        self.0.get(key).map_or("", String::as_str)
    }

    pub fn to_ini(&self) -> String {
        let entries = self.0.iter().map(|(k, v)| format!("{k} = {}\n", v.replace('\n', "\n    ")));
        format!("[pytest]\n{}", entries.collect::<String>())
    }
}

fn ini_value(key: &str, value: &Value) -> String {
    match value {
        Value::String(text) => text.trim().to_owned(),
        Value::Array(items) => {
            let items = items.iter().map(|item| ini_value(key, item));
            let quote = |item: String| match key {
                "addopts" => shlex::try_quote(&item).unwrap_or_default().into_owned(),
                _ => item,
            };
            items.map(quote).collect::<Vec<_>>().join("\n")
        }
        other => other.to_string(),
    }
}

/// A bare word is kept only as the value of an option that is: alone, it would choose tests.
fn harmless_options(addopts: &str) -> String {
    let mut kept: Vec<String> = Vec::new();
    let mut wants_value = false;
    for word in shlex::split(addopts).unwrap_or_default() {
        if !word.starts_with('-') {
            if !std::mem::take(&mut wants_value) {
                continue;
            }
            if kept.pop_if(|option| option == "-p" && is_left_out(&word)).is_none() {
                kept.push(word);
            }
        } else if word.starts_with("--") {
            let is_kept = !DROPPED_OPTIONS.iter().any(|option| word.starts_with(option));
            let is_flag = ["--doctest-modules", "--verbose", "--showlocals"].contains(&&*word);
            wants_value = is_kept && !is_flag && !word.contains('=');
            kept.extend(is_kept.then_some(word));
        } else {
            // The other short options only change the output, the order or when to stop.
            let is_kept = word[1..].starts_with(['p', 'm', 'k', 'o', 'W'])
                && !word.strip_prefix("-p").is_some_and(is_left_out);
            wants_value = is_kept && word.len() == 2;
            kept.extend(is_kept.then_some(word));
        }
    }
    shlex::try_join(kept.iter().map(String::as_str)).unwrap_or_default()
}

/// Whether `plugin` is a module of a tool that environments do not get.
fn is_left_out(plugin: &str) -> bool {
    Requirement::named(plugin.split('.').next().unwrap_or_default()).is_tool()
}

#[cfg(test)]
mod tests {
    use super::harmless_options;

    #[test]
    fn options_that_spoil_a_measurement_go_with_their_values() {
        let kept = harmless_options(
            "-rfEX -p pytester --cov pkg --cov-report=xml -n auto -xvs --maxfail 1 \
             -m 'not slow' --strict-markers --import-mode importlib --doctest-modules tests",
        );
        assert_eq!(kept, "-p pytester -m 'not slow' --import-mode importlib --doctest-modules");
    }

    #[test]
    fn plugins_of_tools_that_are_not_installed_are_not_loaded() {
        let kept = harmless_options("-p pytest_cov -ppytest_cov.plugin -p no:cov -k pytest_cov");
        assert_eq!(kept, "-p no:cov -k pytest_cov");
    }
}
