//! Python, with pytest or Django's runner.

mod bytecode;
mod commands;
mod declared;
mod django;
mod extensions;
#[cfg(test)]
mod fuzz;
mod install;
mod interpreter;
mod missing;
mod project;
mod pytest;
mod pytest_config;
mod recipes;
mod requirement;
mod siblings;
mod uv;
mod venv;

use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use git2::Repository;
use regex::Regex;

pub use self::interpreter::Minor;
pub use self::requirement::Requirement;
pub use self::uv::installed as installed_uv;
pub use self::venv::Python;
use super::environment::ini;
use super::environment::{Inferred, Request};
use super::runner::Runner;
use super::syntax::{Calls, Syntax};
use super::{Conventions, Language};
use crate::engine::pipeline::operator::Context;
use crate::git::files::Files;
use crate::git::paths::file_name;

const CONVENTIONS: Conventions = Conventions {
    names: &[("python", &["py", "pyi", "pyx"])],
    manifests: &["pyproject.toml", "setup.py"],
    package_names: &[
        (
            "PyPI",
            "pyproject.toml",
            r#"(?m)^\[(?:project|tool\.poetry)\].*\n(?:(?:[^\[\n].*)?\n)*?\s*name\s*=\s*["']([\w.-]+)"#,
        ),
        (
            "PyPI",
            "setup.cfg",
            r"(?m)^\[metadata\].*\n(?:(?:[^\[\n].*)?\n)*?name\s*[=:]\s*([\w.-]+)",
        ),
        ("PyPI", "setup.py", r#"(?s)\bsetup\(.*?\bname\s*=\s*["']([\w.-]+)"#),
    ],
    programs: &["python", "pip", "pytest"],
    ships_test_folders: true,
    runner_configuration: &[
        "pytest.ini",
        ".pytest.ini",
        "pytest.toml",
        ".pytest.toml",
        "tox.ini",
        "setup.cfg",
        "pyproject.toml",
    ],
    build_output: &[
        "__pycache__",
        ".pytest_cache",
        ".venv",
        ".tox",
        "*.pyc",
        "*.pth",
        "*.egg-info",
        "*.dist-info",
    ],
    runner_modules: &[
        "sitecustomize",
        "usercustomize",
        "pytest",
        "_pytest",
        "pluggy",
        "py",
        "iniconfig",
        "unittest",
    ],
    other_test_files: 6,
};

static SYNTAX: Syntax = Syntax {
    grammar: || tree_sitter_python::LANGUAGE.into(),
    patterns: include_str!("definitions.scm"),
    query: OnceLock::new(),
    is_public: |name| !name.is_underscored(),
    calls: Calls::Names,
    has_docstrings: true,
    asserts_with_if: false,
    imports_files: true,
};

pub struct PythonLanguage;

impl Language for PythonLanguage {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn is_test_name(&self, name: &str) -> bool {
        name.ends_with(".py")
            && (name.starts_with("test_") || name.ends_with("_test.py") || name == "tests.py")
    }

    fn holds_tests(&self, path: &str, text: &str) -> bool {
        static TEST: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?m)^(?:    |\t)?(?:async )?def test").expect("the pattern is valid")
        });
        path.ends_with(".py")
            && !matches!(file_name(path), "conftest.py" | "__init__.py" | "runtests.py")
            && TEST.is_match(text)
    }

    fn collects_files(&self, path: &str, text: &str) -> bool {
        file_name(path) == "conftest.py" && text.contains("def pytest_collect_file")
    }

    fn runner_of(
        &self,
        repo: &Repository,
        head: &Files,
        _test: &str,
    ) -> Result<Option<&'static str>> {
        let script = head.text(repo, "tests/runtests.py")?;
        Ok(Some(if is_djangos_runner(&script, head) { "django" } else { "pytest" }))
    }

    fn runners(&self) -> &'static [(&'static str, &'static dyn Runner)] {
        &[("pytest", &pytest::Pytest), ("django", &django::Django)]
    }

    fn infer(&self, request: &Request) -> Result<Inferred> {
        recipes::infer(request)
    }

    fn check_installer(&self, context: &Context) -> Result<()> {
        uv::program(context).map(drop)
    }

    fn syntax(&self, _path: &str) -> &'static Syntax {
        &SYNTAX
    }
}

/// Django's own script, or one that takes its options in a project that is not set up for pytest.
fn is_djangos_runner(script: &str, head: &Files) -> bool {
    let uses_pytest = script.contains("pytest")
        || ["conftest.py", "tests/conftest.py", "pytest.ini"].iter().any(|p| head.contains(p));
    script.contains("django")
        && (head.contains("django/__init__.py") || script.contains("--noinput") && !uses_pytest)
}
