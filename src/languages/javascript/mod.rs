//! JavaScript and TypeScript, on Node.js.

mod install;
mod lean;
mod lifecycle;
mod managers;
mod manifests;
mod packages;
mod project;
mod recipes;
mod repairs;
mod runners;
mod scripts;

use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use git2::Repository;
use regex::Regex;

use self::managers::Manager;
pub use self::packages::Node;
use self::packages::{CACHES, MANAGER_FOLDER};
use super::environment::toolchain::Tool;
use super::environment::{Inferred, Request};
use super::runner::Runner;
use super::syntax::{Calls, Kind, Name, Syntax};
use super::{Conventions, Language};
use crate::git::files::Files;
use crate::git::paths::{file_name, folders};

const CONVENTIONS: Conventions = Conventions {
    names: &[
        ("javascript", &["js", "jsx", "mjs", "cjs"]),
        ("typescript", &["ts", "tsx", "mts", "cts"]),
    ],
    manifests: &["package.json"],
    package_names: &[("npm", "package.json", "")],
    programs: &["npm", "npx"],
    ships_test_folders: false,
    runner_configuration: &[
        ".npmrc",
        "mocha.opts",
        "jestconfig.json",
        ".swcrc",
        ".yarnrc.yml",
        "bunfig.toml",
        "jasmine.json",
        "ava.config.*",
        ".taprc",
        ".nycrc*",
        "nyc.config.*",
        "jest.config.*",
        "jest.setup.*",
        "vitest.config.*",
        "vitest.workspace.*",
        "vitest.setup.*",
        "vitest.unit.config.*",
        "vite.config.*",
        "tsconfig.*",
        "rollup.config.*",
        "esbuild.config.*",
        ".mocharc*",
        "babel.config.*",
        ".babelrc*",
    ],
    build_output: &["node_modules"],
    runner_modules: &[],
    other_test_files: 1,
};

static TOOL: Tool = Tool {
    program: "node",
    advice: (
        "JavaScript and TypeScript, unless micromamba can download it",
        "sudo apt install nodejs npm",
    ),
    conda_package: "nodejs",
    version_prefix: "",
    managed: ("NVM_DIR", ".nvm", "versions/node"),
    version_args: &["--version"],
    root_args: &["-p", "path.resolve(process.execPath, '../..')"],
    parts: &["bin", "lib"],
    is_usable: |_, _| true,
};

const TYPED_PATTERNS: &str =
    concat!(include_str!("javascript.scm"), include_str!("typescript.scm"));
static JAVASCRIPT: Syntax =
    dialect(|| tree_sitter_javascript::LANGUAGE.into(), include_str!("javascript.scm"));
static TYPESCRIPT: Syntax =
    dialect(|| tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into(), TYPED_PATTERNS);
static TSX: Syntax = dialect(|| tree_sitter_typescript::LANGUAGE_TSX.into(), TYPED_PATTERNS);

const fn dialect(grammar: fn() -> tree_sitter::Language, patterns: &'static str) -> Syntax {
    Syntax {
        grammar,
        patterns,
        query: OnceLock::new(),
        is_public,
        calls: Calls::Count,
        has_docstrings: false,
        asserts_with_if: false,
        imports_files: true,
    }
}

pub struct JavaScriptLanguage;

impl Language for JavaScriptLanguage {
    fn conventions(&self) -> &'static Conventions {
        &CONVENTIONS
    }

    fn is_test_name(&self, name: &str) -> bool {
        name.contains(".test.") || name.contains(".spec.")
    }

    fn holds_tests(&self, path: &str, text: &str) -> bool {
        static PATTERNS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
            [
                r"(?:^|[-_])(?:tests?|spec)\.[a-z]+$",
                r"(?m)^(?:(?:describe|it|test|suite|tape)(?:\.[a-zA-Z]+)?|(?:t|tap)\.[a-zA-Z]+)\(",
            ]
            .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
        });
        let [name, test] = &*PATTERNS;
        name.is_match(file_name(path)) || test.is_match(text)
    }

    fn runner_of(
        &self,
        repo: &Repository,
        head: &Files,
        test: &str,
    ) -> Result<Option<&'static str>> {
        let manifests = folders(test).rev().map(|folder| format!("{folder}/package.json"));
        let manifests =
            manifests.chain(["package.json".to_owned()]).map(|path| head.text(repo, &path));
        Ok(script_runner(&head.text(repo, test)?, &manifests.collect::<Result<Vec<_>>>()?))
    }

    fn runners(&self) -> &'static [(&'static str, &'static dyn Runner)] {
        &[
            ("ava", &runners::AVA),
            ("jasmine", &runners::JASMINE),
            ("jest", &runners::JEST),
            ("mocha", &runners::MOCHA),
            ("node", &runners::NODE),
            ("tap", &runners::TAP),
            ("tape", &runners::TAPE),
            ("uvu", &runners::UVU),
            ("vitest", &runners::VITEST),
        ]
    }

    fn infer(&self, request: &Request) -> Result<Inferred> {
        recipes::infer(request)
    }

    fn tool(&self) -> Option<&'static Tool> {
        Some(&TOOL)
    }

    fn syntax(&self, path: &str) -> &'static Syntax {
        match path.rsplit('.').next() {
            Some("tsx") => &TSX,
            Some("ts" | "mts" | "cts") => &TYPESCRIPT,
            _ => &JAVASCRIPT,
        }
    }
}

fn is_public(name: &Name) -> bool {
    let is_declared = matches!(name.kind, Kind::Function | Kind::Type | Kind::Variable)
        && !matches!(name.node.kind(), "method_definition" | "assignment_expression");
    !name.is_underscored() && (!is_declared || name.is_exported)
}

/// By what the test imports, then by the scripts and the dependencies of the nearest package.
fn script_runner(test: &str, manifests: &[String]) -> Option<&'static str> {
    const RUNNERS: [(&str, &str, &str); 4] = [
        ("vitest", "vitest", "vitest"),
        ("jest", "@jest/globals", "jest"),
        ("mocha", "mocha", "mocha"),
        ("node", "node:test", "node --test"),
    ];
    // These are words too, and parts of other words, so they count only as a command or a package.
    static SHORT_NAMES: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        [
            r#"(?m)^(?:import|const|var|let|require|\})[^\n'"`]*['"](ava|tape?|uvu|bun:test)['"]"#,
            r#"[ "/](ava|jasmine|tape?|uvu)(?:\.js)?[ "]"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let short = |pattern: &Regex, text: &str| {
        let found = pattern.captures(text)?;
        ["ava", "jasmine", "tap", "tape", "uvu", "bun:test"]
            .into_iter()
            .find(|name| *name == &found[1])
    };
    let is_quoted = |text: &str, name: &str| {
        ['"', '\''].iter().any(|q| text.contains(&format!("{q}{name}{q}")))
    };
    let [import, command] = &*SHORT_NAMES;
    match short(import, test) {
        Some("bun:test") => return None,
        Some(name) if manifests.iter().any(|text| is_quoted(text, name)) => return Some(name),
        _ => {}
    }
    let imported = RUNNERS.iter().find(|(_, module, _)| is_quoted(test, module));
    let named_in = |place: &String| {
        let found = RUNNERS.iter().find(|(_, _, command)| place.contains(command));
        found.map(|(name, ..)| *name).or_else(|| short(command, place))
    };
    let declared = || {
        manifests.iter().find_map(|manifest| {
            let package: serde_json::Value = serde_json::from_str(manifest).ok()?;
            let scripts = &package["scripts"];
            let places =
                [&scripts["test"], scripts, &package["devDependencies"]].map(ToString::to_string);
            places.iter().find_map(named_in)
        })
    };
    imported.map(|(name, ..)| *name).or_else(declared)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_name_is_a_runner_only_as_a_command_or_an_import() {
        let cases = [
            ("", r#"{"scripts": {"test": "xo && ava"}}"#, Some("ava")),
            ("", r#"{"scripts": {"test": "nyc jasmine spec/*.js"}}"#, Some("jasmine")),
            ("", r#"{"scripts": {"test": "java -jar bootstrap | tap-spec"}}"#, None),
            ("", r#"{"scripts": {"test": "mocha -R tap"}}"#, Some("mocha")),
            ("emit('tap')", r#"{"devDependencies": {"jest": "1", "tap": "1"}}"#, Some("jest")),
            (
                "var t = require('tape')",
                r#"{"devDependencies": {"tap": "", "tape": ""}}"#,
                Some("tape"),
            ),
            ("", r#"{"scripts": {"test": "uvu -r tsm test"}}"#, Some("uvu")),
            ("import { it } from 'bun:test'", r#"{"devDependencies": {"jest": "1"}}"#, None),
        ];
        for (test, manifest, runner) in cases {
            assert_eq!(script_runner(test, &[manifest.to_owned()]), runner, "{manifest}");
        }
    }
}
