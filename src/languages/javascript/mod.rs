//! JavaScript and TypeScript, on Node.js.

mod install;
mod manifests;
mod packages;
mod recipes;
mod runners;
mod scripts;

use std::sync::{LazyLock, OnceLock};

use anyhow::Result;
use git2::Repository;
use regex::Regex;

pub use self::packages::Node;
use self::packages::{CACHES, MANAGER_FOLDER, Manager};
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
                r"(?m)^(?:describe|it|test|suite)(?:\.[a-zA-Z]+)?\(",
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
            ("jest", &runners::JEST),
            ("mocha", &runners::MOCHA),
            ("node", &runners::NODE),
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
    let is_quoted = |text: &str, name: &str| {
        ['"', '\''].iter().any(|q| text.contains(&format!("{q}{name}{q}")))
    };
    let imported = RUNNERS.iter().find(|(_, module, _)| is_quoted(test, module));
    let declared = || {
        manifests.iter().find_map(|manifest| {
            let package: serde_json::Value = serde_json::from_str(manifest).ok()?;
            let scripts = &package["scripts"];
            let places =
                [&scripts["test"], scripts, &package["devDependencies"]].map(ToString::to_string);
            places
                .iter()
                .find_map(|place| RUNNERS.iter().find(|(_, _, command)| place.contains(command)))
        })
    };
    imported.or_else(declared).map(|(name, ..)| *name)
}
