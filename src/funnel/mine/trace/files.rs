//! Which files are traced, and as what.

use super::lines::Syntax;
use crate::git::paths;
use crate::languages::layout;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Source,
    Test,
    /// Traced as source, and counted as both.
    SourceOrTest,
    /// Test-side data, which is counted and not traced.
    Fixture,
    Changelog,
    Other,
}

/// History is traced in these too, though only a recipe's commands can test them.
#[rustfmt::skip]
const OTHER_LANGUAGES: &[(Syntax, &[&str])] = &[
    (Syntax::Slash, &[
        "vue", "svelte", "astro",
        "c", "h", "cc", "cpp", "cxx", "hpp", "hh", "cu", "m", "mm", "cs", "kt", "scala",
        "groovy", "swift", "dart", "php", "zig", "d", "v", "sv", "sol", "fs", "ml", "pas", "proto",
        "y", "g4", "pegjs", "lark", "html", "jinja", "j2", "tmpl", "tpl", "hbs", "css", "scss",
    ]),
    (Syntax::Hash, &[
        "rb", "pl", "pm", "r", "R", "jl", "ex", "exs", "sh", "bash", "zsh", "ps1", "tcl", "nim",
        "cr", "coffee", "erl", "clj", "el", "lisp", "scm", "f90", "vb",
    ]),
    (Syntax::Dash, &["lua", "hs", "elm", "sql", "adb"]),
];
const FOREIGN_FOLDERS: &[&str] =
    &["vendor", "_vendor", "vendored", "third_party", "node_modules", "dist", ".yarn"];
const SUPPORT_FOLDERS: &[&str] = &[
    "doc",
    "docs",
    "docs_src",
    "documentation",
    "example",
    "examples",
    "benchmarks",
    "bench",
    "playground",
    "playgrounds",
    "site",
    "sites",
    "website",
    "scripts",
    ".github",
];
const GENERATED_ENDINGS: &[&str] = &[".min.js", ".pb.go", "_pb2.py", ".y.go", "_generated.go"];
const CHANGELOG_NAMES: &[&str] = &[
    "change",
    ".changeset",
    "news",
    "history",
    "whatsnew",
    "whats-new",
    "whats_new",
    "release",
    "upcoming_changes",
];

pub fn role(path: &str) -> Role {
    let folders = || path.split('/').rev().skip(1);
    if folders().any(|folder| FOREIGN_FOLDERS.contains(&folder)) {
        return Role::Other;
    }
    if layout::is_test_side(path) {
        let is_test = layout::is_test_file(path) && syntax(path).is_some();
        return if is_test { Role::Test } else { Role::Fixture };
    }
    if syntax(path).is_none() {
        return if is_changelog(path) { Role::Changelog } else { Role::Other };
    }
    // `pkg/test/testutil.py` may be a test or shipped code. Validation will tell, if it gets there.
    if folders().next() == Some("test") && paths::file_name(path).starts_with("test") {
        return Role::SourceOrTest;
    }
    // Only at the top: `contrib/sites` and `src/scripts` are part of a product.
    let supports = folders().last().is_some_and(|top| SUPPORT_FOLDERS.contains(&top));
    let generated = GENERATED_ENDINGS.iter().any(|ending| path.ends_with(ending));
    if supports || generated { Role::Other } else { Role::Source }
}

pub fn is_code(path: &str) -> bool {
    syntax(path).is_some()
}

/// How a file of code writes its comments; `None` for any other file.
pub fn syntax(path: &str) -> Option<Syntax> {
    Some(match path.rsplit_once('.')?.1 {
        "py" | "pyi" | "pyx" | "pxd" => Syntax::Python,
        extension => match OTHER_LANGUAGES.iter().find(|(_, all)| all.contains(&extension)) {
            Some((syntax, _)) => *syntax,
            None => crate::languages::of_path(path).map(|_| Syntax::Slash)?,
        },
    })
}

fn is_changelog(path: &str) -> bool {
    let path = path.to_ascii_lowercase();
    let is_data = [".json", ".toml", ".yml", ".png", ".html"].iter().any(|end| path.ends_with(end));
    !is_data
        && path.split('/').any(|part| CHANGELOG_NAMES.iter().any(|name| part.starts_with(name)))
}

/// What the name of a changelog fragment, such as `123.bugfix.rst`, says of the change.
pub fn fragment_kind(path: &str) -> Option<&'static str> {
    path.rsplit('/').next()?.split(['.', '-']).find_map(|word| match word {
        "bugfix" | "bug" | "fix" | "fixed" | "security" => Some("bugfix"),
        "feature" | "feat" | "improvement" | "enhancement" | "added" => Some("feature"),
        "deprecation" | "removal" | "breaking" => Some("removal"),
        _ => None,
    })
}
