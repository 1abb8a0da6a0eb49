//! Rust, with Cargo.

mod crates;
pub mod inline;
mod runner;
mod set_aside;

use std::sync::OnceLock;

use anyhow::Result;
use tree_sitter::Node;

pub use self::crates::{Cargo, lock_part};
use super::environment::toolchain::Tool;
use super::environment::{Inferred, Request};
use super::runner::Runner;
use super::runner::compiled::OneByOne;
use super::syntax::{Calls, Kind, Name, Syntax, ancestors};
use super::{Conventions, Language};
use crate::git::paths::{file_name, parent};

const CONVENTIONS: Conventions = Conventions {
    names: &[("rust", &["rs"])],
    manifests: &["Cargo.toml"],
    package_names: &[(
        "crates.io",
        "Cargo.toml",
        r#"(?m)^\[package\].*\n(?:(?:[^\[\n].*)?\n)*?\s*name\s*=\s*["']([\w-]+)"#,
    )],
    programs: &["cargo"],
    ships_test_folders: false,
    runner_configuration: &[],
    build_output: &[".cargo"],
    runner_modules: &[],
    other_test_files: 1,
};

static TOOL: Tool = Tool {
    program: "rustc",
    advice: (
        "Rust, unless micromamba can download it",
        "sudo apt install rustup && rustup default stable",
    ),
    conda_package: "rust",
    version_prefix: "1.",
    managed: ("RUSTUP_HOME", ".rustup", "toolchains"),
    version_args: &["--version"],
    root_args: &["--print", "sysroot"],
    parts: &["bin", "lib"],
    // A nightly is not the release whose number it has.
    is_usable: |version, root| {
        !version.contains("-nightly")
            && !version.contains("-beta")
            && root.join("bin/cargo").exists()
    },
};

static SYNTAX: Syntax = Syntax {
    grammar: || tree_sitter_rust::LANGUAGE.into(),
    patterns: include_str!("definitions.scm"),
    query: OnceLock::new(),
    is_public,
    calls: Calls::Types,
    has_docstrings: false,
    asserts_with_if: false,
    imports_files: true,
};

pub struct RustLanguage;

impl Language for RustLanguage {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn is_test_name(&self, _name: &str) -> bool {
        false
    }

    fn holds_tests(&self, path: &str, text: &str) -> bool {
        file_name(parent(path)) == "tests"
            || file_name(path) == "tests.rs"
            || text.contains("test]")
    }

    fn runners(&self) -> &'static [(&'static str, &'static dyn Runner)] {
        &[("cargo", &OneByOne(runner::CargoTest))]
    }

    fn infer(&self, request: &Request) -> Result<Inferred> {
        crates::infer(request)
    }

    fn tool(&self) -> Option<&'static Tool> {
        Some(&TOOL)
    }

    fn syntax(&self, _path: &str) -> &'static Syntax {
        &SYNTAX
    }
}

fn is_public(name: &Name) -> bool {
    let shares_owners = |outer: Node| {
        matches!(outer.kind(), "trait_item" | "enum_item")
            || outer.child_by_field_name("trait").is_some()
    };
    name.kind == Kind::Extension
        || name.node.kind() == "macro_definition"
        || name.source.text_of(name.node).starts_with("pub ")
        || ancestors(name.node).any(shares_owners)
}
