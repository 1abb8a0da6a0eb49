//! What a path in a repository is, by the conventions of each language.

use std::collections::HashSet;

use git2::Repository;

use super::{inline, is_conventional, of_path};
use crate::git::files::Files;
use crate::git::paths::{file_name, folders, parent};

/// Folders that hold tests and their data wherever they are.
const TEST_FOLDERS: &[&str] = &[
    "tests",
    "__tests__",
    "testdata",
    "test_data",
    "test-data",
    "test_cases",
    "test-fixtures",
    "test_fixtures",
    "__snapshots__",
    "tap-snapshots",
    "__mocks__",
    "__fixtures__",
];
/// Folders that hold tests in some projects and are a shipped package in others (`django/test`).
const AMBIGUOUS_FOLDERS: &[&str] = &["test", "testing", "spec"];
const DOCUMENTATION_FOLDERS: &[&str] =
    &["doc", "docs", "changelog", "changelog.d", "changes", "news", ".changeset", ".github"];
const DOCUMENTATION_NAMES: &[&str] =
    &["authors", "changelog", "changes", "contributors", "history", "license", "news", "readme"];
const RECIPE_LANGUAGES: &[(&str, &[&str])] = &[
    ("c", &["c", "h"]),
    ("c++", &["cc", "cpp", "cxx", "hh", "hpp"]),
    ("c#", &["cs"]),
    ("kotlin", &["kt"]),
    ("php", &["php"]),
    ("ruby", &["rb"]),
    ("scala", &["scala"]),
    ("swift", &["swift"]),
];

/// The language of a source file, as the card spells it.
pub fn language(path: &str) -> Option<&'static str> {
    Some(of_path(path)?.1)
}

/// The same, or the language of a file that only a recipe's commands can test.
pub fn any_language(path: &str) -> Option<&'static str> {
    language(path).or_else(|| {
        let extension = path.rsplit_once('.')?.1;
        Some(RECIPE_LANGUAGES.iter().find(|(_, all)| all.contains(&extension))?.0)
    })
}

/// Whether a test runner would collect tests from this file by its name.
pub fn is_test_file(path: &str) -> bool {
    !path.contains("src/main/java/")
        && of_path(path).is_some_and(|(language, _)| language.is_test_name(file_name(path)))
        || is_lone_test(path)
}

/// The `test.js` in which a small package keeps all its tests, given its path within that package.
fn is_lone_test(path: &str) -> bool {
    matches!(path, "test.js" | "test.mjs" | "test.cjs" | "test.ts")
}

/// The test that `path` is a snapshot of, if it lies beside it as AVA's do; or else `path`.
fn snapshot_owner(path: &str) -> &str {
    let owner = path.strip_suffix(".snap").or(path.strip_suffix(".md"));
    owner
        .filter(|owner| matches!(language(owner), Some("javascript" | "typescript")))
        .unwrap_or(path)
}

/// Whether this is a test file or something that tests read: fixtures, snapshots, helpers.
///
/// This goes by the path alone, so Python and Go code in a nested `test` or `testing` folder is
/// taken for a shipped package. [`Layout`] knows better, from the rest of the tree.
pub fn is_test_side(path: &str) -> bool {
    let may_be_shipped =
        of_path(path).is_some_and(|(language, _)| language.conventions().ships_test_folders);
    is_surely_test_side(path)
        || ambiguous_folders(path).any(|folder| !may_be_shipped || !folder.contains('/'))
}

/// Whether this is prose or project upkeep, which no test outcome should depend on.
pub fn is_documentation(path: &str) -> bool {
    let name = file_name(path).to_lowercase();
    let (stem, extension) = name.rsplit_once('.').unwrap_or((&name, ""));
    matches!(extension, "md" | "mdx" | "rst" | "adoc")
        || (matches!(extension, "" | "txt") && DOCUMENTATION_NAMES.contains(&stem))
        || path.split_once('/').is_some_and(|(top, _)| DOCUMENTATION_FOLDERS.contains(&top))
}

/// The test side of particular trees.
pub struct Layout {
    /// The ambiguous folders that turned out to hold tests.
    test_folders: HashSet<String>,
    /// Source that is only named like a test, such as `jinja2/tests.py`.
    shipped_modules: HashSet<String>,
    /// Files among the source that only tests use, if the trees' contents were read.
    test_modules: Option<HashSet<String>>,
    /// The folders that have a `package.json`.
    packages: HashSet<String>,
    /// No patch can move one or write in it, so they go with the tests.
    submodules: HashSet<String>,
}

impl Layout {
    /// One layout for both trees, so that a path is on the same side in each.
    pub fn of_both(one: &Files, other: &Files) -> Self {
        let submodules = [one, other].into_iter().flat_map(Files::submodules).map(|(path, _)| path);
        Self { submodules: submodules.collect(), ..Self::of(one.paths().chain(other.paths())) }
    }

    /// As [`Self::of_both`], and with the tests that only the contents of Rust's files show. A file
    /// that is code in either tree is code.
    pub fn read(repo: &Repository, one: &Files, other: &Files) -> Self {
        let layout = Self::of_both(one, other);
        let test_modules = |files: &Files| {
            let is_source =
                |path: &&str| inline::is_possible_in(path) && !layout.is_test_side(path);
            inline::modules::test_files(repo, files, files.paths().filter(is_source))
        };
        let first = test_modules(one);
        let second = if one == other { first.clone() } else { test_modules(other) };
        let is_never_code = |path: &&String| {
            (first.contains(*path) || !one.contains(path))
                && (second.contains(*path) || !other.contains(path))
        };
        let fixtures = layout.inline_fixtures(repo, one, other);
        let test_modules =
            first.union(&second).filter(is_never_code).cloned().chain(fixtures).collect();
        Self { test_modules: Some(test_modules), ..layout }
    }

    /// The data files that differ in `other`, and that only its inline tests name.
    fn inline_fixtures(&self, repo: &Repository, one: &Files, other: &Files) -> Vec<String> {
        let sources = other
            .iter()
            .filter(|(path, _)| inline::is_possible_in(path) && !self.is_test_side(path));
        let mut changed = one.differences(other);
        changed.retain(|path| any_language(path).is_none() && !self.is_test_side(path));
        changed.retain(|path| !is_conventional(file_name(path), |c| c.manifests));
        let texts = Vec::from_iter(
            sources.take_while(|_| !changed.is_empty()).flat_map(|(_, file)| file.text(repo)),
        );
        changed.retain(|path| {
            let name = format!("{}\"", file_name(path));
            let mut naming = texts.iter().filter(|text| text.contains(&name)).peekable();
            naming.peek().is_some() && naming.all(|text| !inline::sides(text).0.contains(&name))
        });
        changed
    }

    /// An ambiguous folder holds tests if it is at a project's root or has a test file of its own.
    pub fn of<'a>(paths: impl IntoIterator<Item = &'a str>) -> Self {
        let paths: Vec<&str> = paths.into_iter().collect();
        let manifests =
            paths.iter().filter(|path| is_conventional(file_name(path), |c| c.manifests));
        let roots: HashSet<&str> = manifests.map(|path| parent(path)).chain([""]).collect();
        let mut test_folders = HashSet::new();
        for &path in &paths {
            for folder in ambiguous_folders(path) {
                let within = &path[folder.len() + 1..];
                // Go keeps tests beside the code, so they say nothing about their folder.
                let holds_tests = match language(path) {
                    Some("python") => is_test_file(path) && !is_in_test_folder(within),
                    Some("javascript" | "typescript") => folder.ends_with("test"),
                    Some("java") => folder.ends_with("src/test"),
                    None => {
                        any_language(path).is_some()
                            && is_surely_test_side(path)
                            && !is_in_test_folder(within)
                    }
                    _ => false,
                };
                if holds_tests || roots.contains(parent(folder)) {
                    test_folders.insert(folder.to_owned());
                }
            }
        }
        let packages = paths.iter().filter_map(|path| path.strip_suffix("/package.json"));
        let packages = packages.map(str::to_owned).collect();
        let mut layout = Self {
            test_folders,
            shipped_modules: HashSet::new(),
            test_modules: None,
            packages,
            submodules: HashSet::new(),
        };
        layout.shipped_modules = layout.shipped_modules_among(&paths);
        layout
    }

    /// Where a project keeps nearly all its tests in test folders, the odd one or two in a package
    /// are part of that package. Their content cannot tell: such modules define `test_` names too.
    fn shipped_modules_among(&self, paths: &[&str]) -> HashSet<String> {
        let tests =
            paths.iter().filter(|path| language(path) == Some("python") && is_test_file(path));
        let (in_folders, mut strays): (HashSet<&str>, HashSet<&str>) =
            tests.partition(|path| self.is_in_test_folder(path));
        let packages: HashSet<&str> =
            paths.iter().filter_map(|path| path.strip_suffix("/__init__.py")).collect();
        strays.retain(|path| packages.contains(parent(path)));
        if strays.len() > 2 || in_folders.len() < 5 {
            return HashSet::new();
        }
        strays.into_iter().map(str::to_owned).collect()
    }

    fn is_in_test_folder(&self, path: &str) -> bool {
        is_in_test_folder(path)
            || ambiguous_folders(path).any(|folder| self.test_folders.contains(folder))
    }

    pub fn is_test_side(&self, path: &str) -> bool {
        self.is_in_test_folder(path)
            || folders(path).chain([path]).any(|place| self.submodules.contains(place))
            || (is_lone_test(file_name(snapshot_owner(path)))
                && self.packages.contains(parent(path)))
            || (is_surely_test_side(path) && !self.shipped_modules.contains(path))
            || (self.test_modules.as_ref())
                .is_some_and(|all| all.contains(path) || is_snapshot(path))
    }

    /// Whether it is source that may have [`inline`] tests.
    pub fn is_mixed(&self, path: &str) -> bool {
        self.test_modules.is_some() && inline::is_possible_in(path) && !self.is_test_side(path)
    }
}

/// As the crate insta keeps them, beside the source file that has the test.
fn is_snapshot(path: &str) -> bool {
    path.ends_with(".snap")
        && file_name(parent(path)) == "snapshots"
        && folders(path).any(|folder| file_name(folder) == "src")
        && file_name(path).contains("__")
}

fn is_surely_test_side(path: &str) -> bool {
    let stem = path.rsplit_once('.').map_or(path, |(stem, _)| stem);
    let is_native_test = ["_test", "_unittest"].iter().any(|end| stem.ends_with(end))
        && matches!(any_language(path), Some("c" | "c++"));
    is_test_file(snapshot_owner(path))
        || is_native_test
        || file_name(path) == "conftest.py"
        || is_in_test_folder(path)
}

fn is_in_test_folder(path: &str) -> bool {
    // Below this, a folder is a package of the product, whatever its name.
    let mut above = folders(path).take_while(|folder| !folder.ends_with("src/main/java"));
    above.any(|folder| {
        TEST_FOLDERS.contains(&file_name(folder)) || folder.ends_with("src/test/java")
    })
}

fn ambiguous_folders(path: &str) -> impl Iterator<Item = &str> {
    folders(path).filter(|folder| AMBIGUOUS_FOLDERS.contains(&file_name(folder)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shipped_package_may_be_called_test_or_testing() {
        let source = ["web/test/client.py", "maths/testing/asserts.py", "pkg/testing/fake.go"];
        let tests = [
            "testing/helpers.py",
            "maths/testing/tests/test_asserts.py",
            "dates/test/test_parse.py",
            "dates/test/common.py",
            "packages/ui/test/samples/a/main.html",
            "pkg/testing/fake_test.go",
        ];
        let layout =
            Layout::of(source.into_iter().chain(tests).chain(["packages/ui/package.json"]));
        assert_eq!(source.map(|path| layout.is_test_side(path)), [false; 3]);
        assert_eq!(tests.map(|path| layout.is_test_side(path)), [true; 6]);
        assert_eq!(source.map(is_test_side), [false; 3]);
    }

    #[test]
    fn a_shipped_module_may_be_named_like_a_test() {
        let package = ["web/__init__.py", "web/test_utils.py", "demo/test_a.py", "demo/test_b.py"];
        let tests = ["a", "b", "c", "d", "e"].map(|name| format!("tests/test_{name}.py"));
        let with_tests = Layout::of(tests.iter().map(String::as_str).chain(package));
        assert!(!with_tests.is_test_side("web/test_utils.py"));
        assert!(with_tests.is_test_side("demo/test_a.py"));
        assert!(with_tests.is_test_side("web/test_added_by_a_patch.py"));
        assert!(Layout::of(package).is_test_side("web/test_utils.py"));
    }

    #[test]
    fn a_package_may_keep_its_tests_in_one_file_with_snapshots_beside_it() {
        let layout = Layout::of(["package.json", "ui/package.json"]);
        let tests = ["test.js", "test.js.snap", "ui/test.ts", "ui/a.test.js.md"];
        assert_eq!(tests.map(|path| layout.is_test_side(path)), [true; 4]);
        assert_eq!(["lib/test.js", "test.md"].map(|path| layout.is_test_side(path)), [false; 2]);
    }

    #[test]
    fn documentation_is_not_code_with_a_like_name() {
        assert_eq!(["CHANGES", "docs/conf.py", "a/notes.md"].map(is_documentation), [true; 3]);
        assert_eq!(["app/history.py", "requirements.txt"].map(is_documentation), [false; 2]);
    }
}
