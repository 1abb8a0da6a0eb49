//! Go, with modules.

mod cgo;
mod events;
mod modules;
mod names;
mod runner;
mod subtests;
mod workspace;

use std::sync::OnceLock;

use anyhow::Result;

pub use self::modules::Go;
use super::environment::toolchain::Tool;
use super::environment::{Inferred, Request};
use super::runner::Runner;
use super::runner::compiled::OneByOne;
use super::syntax::{Calls, Syntax};
use super::{Conventions, Language};

const CONVENTIONS: Conventions = Conventions {
    names: &[("go", &["go"])],
    manifests: &["go.mod"],
    package_names: &[("Go", "go.mod", r#"(?m)^module\s+"?([^\s"]+)"#)],
    programs: &["go"],
    ships_test_folders: true,
    runner_configuration: &["go.work"],
    build_output: &[],
    runner_modules: &[],
    other_test_files: 3,
};

static TOOL: Tool = Tool {
    program: "go",
    advice: ("Go, unless micromamba can download it", "sudo apt install golang-go"),
    conda_package: "go-nocgo",
    version_prefix: "1.",
    managed: ("HOME", "", "sdk"),
    version_args: &["version"],
    root_args: &["env", "GOROOT"],
    parts: &[],
    is_usable: |_, _| true,
};

static SYNTAX: Syntax = Syntax {
    grammar: || tree_sitter_go::LANGUAGE.into(),
    patterns: include_str!("definitions.scm"),
    query: OnceLock::new(),
    is_public: |name| name.text.starts_with(char::is_uppercase),
    calls: Calls::Types,
    has_docstrings: false,
    asserts_with_if: true,
    imports_files: false,
};

pub struct GoLanguage;

impl Language for GoLanguage {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn is_test_name(&self, name: &str) -> bool {
        name.ends_with("_test.go")
    }

    fn runners(&self) -> &'static [(&'static str, &'static dyn Runner)] {
        &[("go", &OneByOne(runner::GoTest))]
    }

    fn infer(&self, request: &Request) -> Result<Inferred> {
        modules::infer(request)
    }

    fn tool(&self) -> Option<&'static Tool> {
        Some(&TOOL)
    }

    fn syntax(&self, _path: &str) -> &'static Syntax {
        &SYNTAX
    }
}
