//! Names by which the tests that a change touches can be told from the rest of their files.

use std::collections::{BTreeSet, HashSet};

use anyhow::Result;
use git2::Repository;

use crate::git::files::Files;
use crate::git::paths::{file_name, folders};
use crate::languages::layout;
use crate::languages::syntax::{Source, Unit, holds};

/// A folder with no more files than this is one case of a suite.
const MAX_CASE_FILES: usize = 24;
/// A shorter name is part of too many ids.
const SHORTEST_NAME: usize = 3;
/// How far a change is followed, from a table to the helper that reads it and on to that one's tests.
const MAX_STEPS: usize = 3;

/// The tests and groups of `chosen` that differ, the `changed` fixtures and helpers, and whatever uses any of them.
pub fn names(
    repo: &Repository,
    [base, head]: [&Files; 2],
    changed: &[String],
    chosen: &[String],
) -> Result<Vec<String>> {
    let units_of = |files: &Files, path: &str| {
        anyhow::Ok(
            Source::parse(path, files.text(repo, path)?)
                .map(|source| source.units())
                .unwrap_or_default(),
        )
    };
    let own_name = |unit: &Unit| unit.names.last().cloned().unwrap_or_default();
    let (mut names, mut units) = (BTreeSet::new(), Vec::new());
    for path in BTreeSet::from_iter(changed.iter().chain(chosen)) {
        let is_test = chosen.contains(path) && layout::language(path).is_some();
        if !is_test && changed.contains(path) {
            // A name that is in a test file's path, as a snapshot's is, is in all of its ids.
            let is_in_path = |name| {
                chosen.iter().any(|file| layout::language(file).is_some() && file.contains(name))
            };
            names.extend(
                fixture_names(head, path)
                    .into_iter()
                    .filter(|name| !is_in_path(*name))
                    .map(str::to_owned),
            );
        }
        let now = units_of(head, path)?;
        if base.get(path) != head.get(path) && (is_test || base.contains(path)) {
            let before: HashSet<Unit> = units_of(base, path)?.into_iter().collect();
            names.extend(now.iter().filter(|unit| !before.contains(unit)).map(own_name));
        }
        units.extend(now.into_iter().filter(|_| is_test));
    }
    let is_telling = |name: &String| name.len() >= SHORTEST_NAME;
    names.retain(is_telling);
    let mut newest = names.clone();
    for _ in 0..MAX_STEPS {
        let users = units.iter().filter(|unit| newest.iter().any(|name| holds(&unit.text, name)));
        newest =
            users.map(own_name).filter(|name| is_telling(name) && !names.contains(name)).collect();
        names.extend(newest.iter().cloned());
    }
    Ok(names.into_iter().collect())
}

/// The case that `path` belongs to, and its own name unless files in other cases have that too.
fn fixture_names<'a>(head: &Files, path: &'a str) -> Vec<&'a str> {
    let stem = file_name(path).split('.').next().unwrap_or_default();
    let is_case = |folder: &&str| head.under(folder).nth(MAX_CASE_FILES).is_none();
    let Some(case) = folders(path).skip(1).find(is_case) else { return vec![stem] };
    let mut namesakes = head.paths().filter(|other| file_name(other) == file_name(path));
    [file_name(case)].into_iter().chain(namesakes.nth(1).is_none().then_some(stem)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::files::{File, REGULAR};

    /// What is touched where each of `edits` is made to the one test file, or else to a fixture.
    fn touched(
        path: &str,
        before: &str,
        edits: &[(&str, &str)],
        fixture: Option<&str>,
    ) -> Vec<String> {
        let dir = tempfile::tempdir().unwrap();
        let repo = Repository::init_bare(dir.path()).unwrap();
        let after = edits.iter().fold(before.to_owned(), |text, (old, new)| text.replace(old, new));
        let [base, mut head] = [before, &after].map(|text| {
            let mut files = Files::default();
            files.insert(path, File::edited(REGULAR, text.as_bytes()));
            for case in 0..30 {
                files.insert(
                    &format!("tests/samples/case{case}/main.txt"),
                    File::edited(REGULAR, []),
                );
                files.insert(&format!("tests/rules/rule{case}.yml"), File::edited(REGULAR, []));
            }
            files
        });
        fixture.inspect(|path| head.insert(path, File::edited(REGULAR, *b"new")));
        names(&repo, [&base, &head], &base.differences(&head), &[path.to_owned()]).unwrap()
    }

    #[test]
    fn a_change_is_followed_from_a_table_to_its_tests_and_no_further() {
        let python = "import a\nROWS = [1]\n\n@pytest.mark.parametrize('row', ROWS)\ndef test_rows(row): pass\n\n\
            class TestGroup:\n    def test_one(self): assert 2\n    def test_two(self): pass\n";
        let edits = [("import a", "import b"), ("[1]", "[1, 3]"), ("assert 2", "assert 4")];
        assert_eq!(
            touched("tests/test_a.py", python, &edits, None),
            ["ROWS", "test_one", "test_rows"]
        );

        let script = "describe('outer', () => {\n  it('stays', () => {})\n  it.each([1])('adds %s to the sum', (n) => {})\n\
            describe('inner', () => { beforeEach(() => 2); it('leaf', () => {}) })\n})\n";
        let edits = [("[1]", "[1, 3]"), ("=> 2", "=> 4")];
        assert_eq!(touched("tests/a.test.js", script, &edits, None), ["inner", "to the sum"]);

        let go = "package a\nvar cases = []int{1}\nfunc TestCases(t *T) { use(cases) }\nfunc TestOther(t *T) {}\n";
        assert_eq!(touched("a_test.go", go, &[("{1}", "{3}")], None), ["TestCases", "cases"]);
        let java = "class ATest {\n  @Test void parses() { f(1); }\n  @Test void prints() {}\n}\n";
        assert_eq!(touched("src/test/java/ATest.java", java, &[("(1)", "(3)")], None), ["parses"]);
        let rust =
            "mod tests {\n  #[test]\n  fn parses() { f(1); }\n  #[test]\n  fn prints() {}\n}\n";
        assert_eq!(touched("tests/a.rs", rust, &[("(1)", "(3)")], None), ["parses"]);
    }

    #[test]
    fn a_fixture_goes_by_its_case_or_else_by_its_own_name() {
        let of = |fixture| touched("tests/test_a.py", "def test_all(): pass\n", &[], Some(fixture));
        assert_eq!(of("tests/samples/case7/main.txt"), ["case7"]);
        assert_eq!(of("tests/rules/rule7.yml"), ["rule7"]);
    }
}
