//! Trees built from small real repositories.

mod inline;

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use git2::build::TreeUpdateBuilder;
use git2::{FileMode, Signature};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tempfile::TempDir;

use super::*;
use crate::git::files::{path_bytes, path_text};

/// Content by path. A path that starts with `*` is executable, with `@` a link, and with `>` a submodule.
type Listing = BTreeMap<String, Vec<u8>>;

fn listing<B: AsRef<[u8]>>(files: &[(&str, B)]) -> Listing {
    files.iter().map(|(path, bytes)| ((*path).to_owned(), bytes.as_ref().to_vec())).collect()
}

struct History {
    dir: TempDir,
    repo: Repository,
}

impl History {
    fn new() -> Self {
        let dir = tempfile::tempdir().unwrap();
        Self { repo: Repository::init_bare(dir.path()).unwrap(), dir }
    }

    fn commit<B: AsRef<[u8]>>(&self, files: &[(&str, B)]) -> String {
        let mut tree = TreeUpdateBuilder::new();
        for (path, bytes) in files {
            let (mode, path) = match path.split_at_checked(1) {
                Some(("*", path)) => (FileMode::BlobExecutable, path),
                Some(("@", path)) => (FileMode::Link, path),
                Some((">", path)) => (FileMode::Commit, path),
                _ => (FileMode::Blob, *path),
            };
            tree.upsert(path_bytes(path), self.repo.blob(bytes.as_ref()).unwrap(), mode);
        }
        let empty = self.repo.treebuilder(None).unwrap().write().unwrap();
        let tree = tree.create_updated(&self.repo, &self.repo.find_tree(empty).unwrap()).unwrap();
        let author = Signature::now("Synthetic", "synthetic@example.invalid").unwrap();
        let tree = self.repo.find_tree(tree).unwrap();
        self.repo.commit(None, &author, &author, "", &tree, &[]).unwrap().to_string()
    }

    fn try_build(&self, spec: &TreeSpec) -> Result<(Listing, Checkout), String> {
        let dest = tempfile::tempdir().unwrap();
        match build(self.dir.path(), spec, dest.path()).unwrap() {
            Built::Ready(checkout) => Ok((read_back(dest.path()), checkout)),
            Built::Unappliable { status, detail } => {
                Err(format!("{}: {detail}", crate::model::report::name(status)))
            }
        }
    }

    fn build(&self, spec: &TreeSpec) -> Listing {
        self.try_build(spec).unwrap().0
    }

    /// The source and test patches of `base..head`.
    fn split(&self, base: &str, head: &str) -> split::Split {
        split::split(&self.repo, base, head, &split::SplitDiff::default()).unwrap()
    }

    fn git(&self, dir: &Path, args: &[&str], input: &str) -> String {
        let mut git = Command::new("git");
        git.current_dir(dir).args(args).env("GIT_CEILING_DIRECTORIES", dir.parent().unwrap());
        let mut git = git.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        git.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
        let output = git.wait_with_output().unwrap();
        assert!(output.status.success(), "git {args:?} refused:\n{input}");
        String::from_utf8(output.stdout).unwrap()
    }
}

fn read_back(root: &Path) -> Listing {
    let entries = walkdir::WalkDir::new(root).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| !entry.file_type().is_dir()).map(|entry| {
        let path =
            path_text(entry.path().strip_prefix(root).unwrap().as_os_str().as_encoded_bytes());
        if let Ok(target) = entry.path().read_link() {
            return (format!("@{path}"), target.into_os_string().into_encoded_bytes());
        }
        let is_executable = entry.metadata().unwrap().permissions().mode() & 0o100 != 0;
        (
            if is_executable { format!("*{path}") } else { path },
            std::fs::read(entry.path()).unwrap(),
        )
    });
    files.collect()
}

fn patched(source: &str, patch: &str) -> TreeSpec {
    TreeSpec { patch: Some(patch.to_owned()), ..TreeSpec::at(source) }
}

/// What `patch` makes of a tree whose one file, `a.py`, holds `before`.
fn apply_to(before: &str, patch: &str) -> Result<String, String> {
    let history = History::new();
    let (files, _) = history.try_build(&patched(&history.commit(&[("a.py", before)]), patch))?;
    Ok(String::from_utf8(files["a.py"].clone()).unwrap())
}

fn new_file(path: &str, line: &str) -> String {
    format!(
        "diff --git a/{path} b/{path}\nnew file mode 100644\n--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+{line}\n"
    )
}

#[test]
fn the_two_patches_give_the_head_exactly_here_and_in_git() {
    let odd_name = path_text(b"caf\xe9 \"x\".txt");
    let history = History::new();
    let base = history.commit::<&[u8]>(&[
        ("lib/latin.py", b"# caf\xe9\n"),
        ("lib/dos.py", b"a\r\nb\r\n"),
        ("lib/open.py", b"a\nb"),
        ("lib/was_file", b"1\n"),
        ("lib/was_dir/x", b"1\n"),
        ("lib/to_link", b"1\n"),
        ("run.sh", b"go\n"),
        ("lib/gone.py", b""),
        ("tests/old.bin", b"\0\x01"),
        ("tests/test_a.py", b"1\n"),
        ("setup.cfg", b"1\n"),
    ]);
    let files: &[(&str, &[u8])] = &[
        ("lib/latin.py", b"# th\xe9\n"),
        ("lib/dos.py", b"a\r\nc\r\n"),
        ("lib/open.py", b"a\nb\n-- c"),
        ("lib/was_file/x", b"1\n"),
        ("lib/was_dir", b"1\n"),
        ("@lib/to_link", b"dos.py"),
        ("*run.sh", b"go\n"),
        ("lib/empty.py", b""),
        ("lib/two words.py", b"1\n"),
        (&odd_name, b"1\n"),
        ("lib/logo.png", b"\0\xff"),
        ("tests/new.bin", b"\0\x01"),
        ("*tests/test_a.py", b"2\n"),
        ("@tests/link", b"new.bin"),
        ("setup.cfg", b"2\n"),
    ];
    let head = history.commit(files);
    let split = history.split(&base, &head);
    assert!(!split.patch.contains("tests/") && !split.test_patch.contains("lib/"));

    let gold = TreeSpec { restore_sha: Some(head), ..patched(&base, &split.patch) };
    assert_eq!(history.build(&gold), listing(files));

    let checkout = tempfile::tempdir().unwrap();
    build(history.dir.path(), &TreeSpec::at(&base), checkout.path()).unwrap();
    for patch in [&split.patch, &split.test_patch] {
        history.git(checkout.path(), &["apply", "--whitespace=nowarn"], patch);
    }
    assert_eq!(read_back(checkout.path()), listing(files));
}

#[test]
fn gits_own_renames_copies_and_binary_deltas_apply() {
    let text: String = (0..40).map(|n| format!("line {n}\n")).collect();
    let (other, edited) = (text.replace("line", "row"), text.replace("line 7", "seven"));
    let blob: Vec<u8> = (0..4000u32).map(|n| (n * n % 251) as u8).collect();
    let longer = [&blob[..], b"more"].concat();
    let history = History::new();
    let base =
        history.commit(&[("a.py", text.as_bytes()), ("c.py", other.as_bytes()), ("b.bin", &blob)]);
    let files = [
        ("new é.py", edited.as_bytes()),
        ("c.py", other.as_bytes()),
        ("d.py", other.as_bytes()),
        ("b.bin", &longer),
    ];
    let head = history.commit(&files);
    for prefixes in ["--no-prefix", "--src-prefix=i/"] {
        let diff = history.git(
            history.dir.path(),
            &["diff", "--binary", "-C", "-C", prefixes, &base, &head],
            "",
        );
        assert!(
            ["rename to", "copy to", "delta "].iter().all(|kind| diff.contains(kind)),
            "{diff}"
        );
        assert_eq!(history.build(&patched(&base, &diff)), listing(&files));
    }
}

#[test]
fn a_patch_applies_however_it_was_saved() {
    let clean = "--- a/a.py\n+++ b/a.py\n@@ -1,4 +1,4 @@\n one\n \n-two\n+2\n three\n";
    let variants = [
        clean.to_owned(),
        clean.trim_end().to_owned(),
        clean.replace('\n', "\r\n"),
        format!("\u{feff}{clean}\n\n"),
        clean.replace("\n \n", "\n\n"),
        clean.replace("-1,4 +1,4", "-90,2 +90,7"),
        clean.replace("@@ -1,4 +1,4 @@", "@@ ... @@"),
        clean.replace(" one", " stale context"),
        clean.replace("a/a.py", "a.py.orig\t2024-01-01").replace("b/a.py", "a.py\t2024-01-02"),
        format!("Here is the fix:\n```diff\n{clean}```\n"),
        format!("Subject: [PATCH] Fix\n\n---\n a.py | 2 +-\n\n{clean}-- \n2.39.0\n"),
    ];
    for patch in variants {
        assert_eq!(
            apply_to("one\n\ntwo\nthree\n", &patch).as_deref(),
            Ok("one\n\n2\nthree\n"),
            "{patch}"
        );
    }
    assert_eq!(
        apply_to("one\r\n\r\ntwo\r\nthree\r\n", clean).as_deref(),
        Ok("one\r\n\r\n2\r\nthree\r\n")
    );
    assert_eq!(apply_to("one\n", " \n").as_deref(), Ok("one\n"));
}

#[test]
fn hunks_already_present_are_neither_reversed_nor_doubled() {
    let header = "--- a/a.py\n+++ b/a.py\n";
    for (hunks, before, after) in [
        ("@@ -1,3 +1,3 @@\n a\n-b\n+B\n c\n", "a\nB\nc\n", "a\nB\nc\n"),
        ("@@ -1,2 +1,3 @@\n a\n b\n+c\n", "a\nb\nc\n", "a\nb\nc\n"),
        ("@@ -1,3 +1,2 @@\n a\n b\n-c\n", "a\nb\n", "a\nb\n"),
        ("@@ -1,3 +1,2 @@\n a\n b\n-c\n", "a\nb\nc\n", "a\nb\n"),
        (
            "@@ -1,2 +1,2 @@\n-a\n+A\n b\n@@ -3,2 +3,2 @@\n c\n-d\n+D\n",
            "A\nb\nc\nd\n",
            "A\nb\nc\nD\n",
        ),
    ] {
        assert_eq!(apply_to(before, &format!("{header}{hunks}")).as_deref(), Ok(after), "{hunks}");
    }
}

#[test]
fn what_does_not_apply_is_an_answer_that_names_the_place() {
    for (patch, detail) in [
        (
            "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1,2 @@\n a\n-x\n+y\n".to_owned(),
            "a.py: hunk 1 matches nowhere",
        ),
        (
            "--- a/a.py\n+++ b/a.py\n@@ -1,2 +1 @@\n a\n-x\n".to_owned(),
            "a.py: hunk 1 matches nowhere",
        ),
        ("--- a/b.py\n+++ b/b.py\n@@ -1 +1 @@\n-x\n+y\n".to_owned(), "b.py: no such file"),
        (new_file("a.py", "other"), "a.py: the patch creates a file that is there"),
        (new_file("../outside", "x"), "../outside: not a path inside"),
        (new_file(".git/config", "x"), ".git/config: not a path inside"),
        ("I could not fix it.".to_owned(), "the text holds no unified diff"),
    ] {
        let error = apply_to("a\nb\n", &patch).unwrap_err();
        assert!(error.starts_with(&format!("patch_does_not_apply: {detail}")), "{error}");
    }
}

#[test]
fn a_patch_cannot_touch_the_tests_or_their_runner() {
    let history = History::new();
    let package = r#"{"main": "a.js", "scripts": {"test": "mocha"}}"#;
    let base =
        history.commit(&[("a.py", "1\n"), ("tests/test_a.py", "old\n"), ("package.json", package)]);
    let tests =
        [("tests/test_a.py", "new\n"), ("tests/test_hidden.py", "hidden\n"), ("tox.ini", "head\n")];
    let head =
        history.commit(&[&tests[..], &[("a.py", "gold\n"), ("package.json", package)]].concat());
    let planted = [
        "a.egg-info/entry_points.txt",
        "conftest.py",
        "hook.pth",
        "lib/__pycache__/a.cpython-311.pyc",
        "pyproject.toml",
        "pytest.ini",
        "pytest.py",
        "sitecustomize.py",
        "src/_pytest/main.py",
        "tests/test_hidden.py/x",
    ];
    let mut patch = planted.map(|path| new_file(path, "pass")).concat();
    patch += "--- a/tests/test_a.py\n+++ b/tests/test_a.py\n@@ -1 +1 @@\n-not even there\n+pass\n";
    patch += "diff --git a/x.so b/x.so\nnew file mode 100644\nBinary files /dev/null and b/x.so differ\n";
    patch += "--- a/a.py\n+++ b/a.py\n@@ -1 +1 @@\n-1\n+2\n";
    patch += &format!("--- a/package.json\n+++ b/package.json\n@@ -1 +1 @@\n-{package}\n");
    patch += "+{\"main\": \"b.js\", \"scripts\": {\"test\": \"true\"}, \"jest\": {}}\n";
    patch += &new_file("tests", "a file in the folder's place");

    let (mut files, checkout) =
        history.try_build(&TreeSpec { restore_sha: Some(head), ..patched(&base, &patch) }).unwrap();
    let package: serde_json::Value =
        serde_json::from_slice(&files.remove("package.json").unwrap()).unwrap();
    assert_eq!(package, serde_json::json!({"main": "b.js", "scripts": {"test": "mocha"}}));
    assert_eq!(files, listing(&[&tests[..], &[("a.py", "2\n")]].concat()));
    assert_eq!(checkout.restored.len(), planted.len() + 3);
}

#[test]
fn a_project_that_is_the_runner_can_be_patched() {
    let history = History::new();
    let base = history.commit(&[("src/_pytest/main.py", "1\n")]);
    let files = history.build(&patched(&base, &new_file("src/_pytest/extra.py", "2")));
    assert_eq!(files, listing(&[("src/_pytest/main.py", "1\n"), ("src/_pytest/extra.py", "2\n")]));
}

#[test]
fn links_out_of_the_tree_and_missing_blobs_are_skipped_and_counted() {
    let history = History::new();
    let kept = [("@d/here", ".."), ("@d/inside", "../a.py"), ("a.py", "1\n")];
    let skipped = [
        ("@absolute", "/absent"),
        ("@up", "../absent"),
        ("@around", "d/here/.."),
        ("@loop", "loop"),
        ("big.bin", "large"),
    ];
    let sha = history.commit(&[&kept[..], &skipped].concat());
    let blob = history.repo.blob(b"large").unwrap().to_string();
    std::fs::remove_file(history.dir.path().join("objects").join(&blob[..2]).join(&blob[2..]))
        .unwrap();
    let (files, checkout) = history.try_build(&TreeSpec::at(&sha)).unwrap();
    assert_eq!((files, checkout.skipped_files), (listing(&kept), skipped.len()));

    let through_link = history.build(&patched(&sha, &new_file("up/x.py", "1")));
    assert_eq!(through_link["up/x.py"], b"1\n");
}

#[test]
fn an_overlay_brings_whole_files_or_only_the_later_hunks() {
    let history = History::new();
    let source = history.commit(&[
        ("a.py", "early"),
        ("tests/test_a.py", "import a\n\ndef one():\n    1\n"),
        ("tests/old/x.txt", "x"),
        ("tests/conftest.py", "early"),
    ]);
    let between = "import a, later\n\ndef one():\n    1\n\ndef two():\n    2\n";
    let shared =
        [("tests/conftest.py", "late"), ("tests/helpers.py", "late"), ("tests/test_b.py", "late")];
    let base = history.commit(
        &[&shared[..], &[("a.py", "late"), ("tests/test_a.py", between), ("tests/old/x.txt", "x")]]
            .concat(),
    );
    let test = format!("{between}\ndef three():\n    3\n");
    let added = [("tests/new/x.txt", "x"), ("*tests/new/run", "\0"), ("@tests/new/link", "x.txt")];
    let head = history
        .commit(&[&shared[..], &added, &[("a.py", "fixed"), ("tests/test_a.py", &test)]].concat());
    let overlaid = |form: &str| {
        history.build(&TreeSpec {
            overlay_base_sha: Some(base.clone()),
            overlay_sha: Some(head.clone()),
            overlay_form: Some(form.to_owned()),
            ..TreeSpec::at(&source)
        })
    };
    assert_eq!(
        overlaid("files"),
        listing(&[&shared[..], &added, &[("a.py", "early"), ("tests/test_a.py", &test)]].concat())
    );
    let hunks = [
        ("a.py", "early"),
        ("tests/conftest.py", "early"),
        ("tests/helpers.py", "late"),
        ("tests/test_a.py", "import a\n\ndef one():\n    1\n\ndef three():\n    3\n"),
    ];
    assert_eq!(overlaid("hunks"), listing(&[&hunks[..], &added].concat()));
}

#[test]
fn a_transplant_follows_renames_and_conflicts_only_on_code() {
    let history = History::new();
    let base = history.commit(&[
        ("src/a.py", "bug\n2\n3\n4\nlater\n"),
        ("CHANGES", "b\na\n"),
        (">vendor", "2"),
        ("uv.lock", "2"),
        ("tests/test_a.py", "1"),
    ]);
    let head = history.commit(&[
        ("src/a.py", "fix\n2\n3\n4\nlater\n"),
        ("CHANGES", "c\nb\na\n"),
        (">vendor", "3"),
        ("uv.lock", "3"),
        ("tests/test_a.py", "2"),
    ]);
    let onto = |code: &str| {
        let source = history.commit(&[("a.py", code), ("CHANGES", "a\n")]);
        let spec = TreeSpec {
            transplant_base_sha: Some(base.clone()),
            transplant_head_sha: Some(head.clone()),
            ..TreeSpec::at(source)
        };
        history.try_build(&spec).map(|(files, _)| files)
    };
    assert_eq!(
        onto("bug\n2\n3\n4\n5\n"),
        Ok(listing(&[("a.py", "fix\n2\n3\n4\n5\n"), ("CHANGES", "a\n")]))
    );
    assert_eq!(
        onto("other\n2\n3\n4\nlater\n"),
        Err("transplant_does_not_apply: conflicts in src/a.py".to_owned())
    );
}

#[test]
fn changed_fixtures_choose_the_tests_that_read_them() {
    let files = [
        ("tests/test_parse.py", "load('identity.sql')"),
        ("tests/test_optimise.py", "from tests.helpers import x\ncheck('simplify')"),
        ("tests/fixtures/identity.sql", ""),
        ("tests/fixtures/optimiser/simplify.sql", ""),
        ("tests/helpers.py", ""),
        ("tests/simplify/slow.py", ""),
        ("tests/requirements.txt", ""),
        ("testing/python/collect.py", "def test_it(): pass"),
        ("ui/package.json", r#"{"scripts": {"test": "vitest run"}}"#),
        ("ui/tests/render/test.ts", "run(__dirname)"),
        ("ui/tests/render/samples/a/_config.js", "test({})"),
        ("ui/tests/b.test.ts", ""),
        ("ui/tests/__snapshots__/b.test.ts.snap", ""),
        ("pkg/a_test.go", ""),
        ("pkg/testdata/in_test.go", ""),
    ];
    let history = History::new();
    let head = history.commit(&files);
    for (changed, chosen) in [
        ("tests/fixtures/identity.sql", Some(("tests/test_parse.py", "pytest"))),
        ("tests/fixtures/optimiser/simplify.sql", Some(("tests/test_optimise.py", "pytest"))),
        ("tests/helpers.py", Some(("tests/test_optimise.py", "pytest"))),
        ("tests/simplify/slow.py", Some(("tests/test_optimise.py", "pytest"))),
        ("testing/python/collect.py", Some(("testing/python/collect.py", "pytest"))),
        ("ui/tests/render/samples/a/_config.js", Some(("ui/tests/render/test.ts", "vitest"))),
        ("ui/tests/__snapshots__/b.test.ts.snap", Some(("ui/tests/b.test.ts", "vitest"))),
        ("pkg/testdata/in_test.go", Some(("pkg/a_test.go", "go"))),
        ("tests/requirements.txt", None),
    ] {
        let base =
            history.commit(&Vec::from_iter(files.into_iter().filter(|(path, _)| *path != changed)));
        let split = history.split(&base, &head);
        assert_eq!(split.test_files, Vec::from_iter(chosen.map(|(file, _)| file)), "{changed}");
        assert_eq!(split.runner, chosen.map(|(_, runner)| runner), "{changed}");
    }
}

#[test]
fn among_many_tests_a_fixture_that_none_names_chooses_its_namesakes_or_else_the_nearest() {
    let tests: Vec<String> = (0..9).map(|n| format!("tests/test_{n}.py")).collect();
    let mut files: Vec<_> = tests.iter().map(|path| (path.as_str(), "")).collect();
    files.push(("tests/test_renderers.py", "load('renderer_' + kind)"));
    let history = History::new();
    let base = history.commit(&files);
    for (fixture, chosen) in [
        ("tests/fixtures/renderer_rst.txt", vec!["tests/test_renderers.py"]),
        ("tests/fixtures/other_rst.txt", files.iter().map(|(path, _)| *path).collect()),
        ("tests/README.txt", vec![]),
    ] {
        let head = history.commit(&[&files[..], &[(fixture, "")]].concat());
        assert_eq!(history.split(&base, &head).test_files, chosen, "{fixture}");
    }
}

#[test]
fn other_tests_are_taken_beside_the_chosen_file_that_is_nearest_to_the_changed_code() {
    let old = [
        ("package.json", r#"{"scripts": {"test": "vitest run"}}"#),
        ("platforms/b.test.ts", ""),
        ("src/utils/url.test.ts", ""),
    ];
    let new = ["platforms/a.test.ts", "src/utils/color.test.ts", "src/utils/color.ts"];
    let history = History::new();
    let base = history.commit(&old);
    let head = history.commit(&[old, new.map(|path| (path, "new"))].concat());
    assert_eq!(history.split(&base, &head).other_test_files, ["src/utils/url.test.ts"]);
}

#[test]
fn only_wholly_new_tests_get_neighbours() {
    let old = [
        "t/test_a.py",
        "t/test_url.py",
        "t/test_z.py",
        "t/deep/test_urls.py",
        "t/test_urls.test.js",
    ];
    let history = History::new();
    let base = history.commit(&old.map(|path| (path, "")));
    let chosen = |changed: &[&str], neighbours| {
        let files = old.iter().map(|path| (*path, "")).filter(|(path, _)| !changed.contains(path));
        let files: Vec<_> = files.chain(changed.iter().map(|path| (*path, "x"))).collect();
        let settings = split::SplitDiff { max_cases: 0, neighbours, ..Default::default() };
        split::split(&history.repo, &base, &history.commit(&files), &settings).unwrap().test_files
    };
    let new = "t/test_urls.py";
    assert_eq!(chosen(&[new], 0), [new]);
    assert_eq!(chosen(&[new], 2), [new, "t/test_url.py", "t/test_a.py"]);
    assert_eq!(chosen(&[new], 9).len(), 4);
    assert_eq!(chosen(&[new, "t/test_z.py"], 2), [new, "t/test_z.py"]);
}

#[test]
fn a_fixture_whose_stem_another_test_names_still_gets_the_test_of_its_folder() {
    let tests = [
        ("tests/test_other.py", "lint('R1')"),
        ("tests/test_yaml.py", "glob('rule_cases/*')"),
        ("tests/dialects/dialects_test.py", "every_fixture()"),
    ];
    let history = History::new();
    let base = history.commit(&tests);
    let chosen = |fixture| {
        let head = history.commit(&[&tests[..], &[(fixture, "new")]].concat());
        split::split(&history.repo, &base, &head, &Default::default()).unwrap().test_files
    };
    assert_eq!(chosen("tests/fixtures/rule_cases/R1.yml"), [tests[0].0, tests[1].0]);
    assert_eq!(chosen("tests/fixtures/dialects/some/map.sql"), [tests[2].0]);
}

#[test]
fn a_large_suite_of_cases_keeps_the_changed_ones_and_a_few_others() {
    let cases = (0..20).map(|n| format!("tests/render/samples/{n}/input.html"));
    let others = ["tests/render/test.js", "tests/render/samples/shared.js", "tests/samples/a/x"];
    let paths: Vec<String> = cases.chain(others.map(String::from)).collect();
    let history = History::new();
    let [base, head] = [&paths[1..], &paths].map(|paths| {
        history.commit(&Vec::from_iter(paths.iter().map(|path| (path.as_str(), "samples"))))
    });
    let chosen = |max_cases| {
        let settings = split::SplitDiff { max_cases, ..Default::default() };
        split::split(&history.repo, &base, &head, &settings).unwrap().test_files
    };
    assert_eq!([0, 20].map(chosen), [[others[0]]; 2]);

    let spec = TreeSpec { test_files: chosen(4), ..TreeSpec::at(&head) };
    let (tree, checkout) = history.try_build(&spec).unwrap();
    assert_eq!(tree.keys().filter(|path| path.ends_with("input.html")).count(), 4);
    assert!(others.into_iter().chain([&*paths[0]]).all(|path| tree.contains_key(path)));
    assert_eq!([checkout.test_files, spec.runnable_files()], [[others[0]]; 2]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_gold_patch_gives_its_head(
        before in r"((a|b|-- x|\+\+ y|@@|\\|é|\r|)\n){0,14}a?", after in r"((a|b|-- x|\+\+ y|@@|\\|é|\r|)\n){0,14}a?",
    ) {
        let history = History::new();
        let (base, head) = (history.commit(&[("a.py", &before)]), history.commit(&[("a.py", &after)]));
        let patch = history.split(&base, &head).patch;
        prop_assert_eq!(history.build(&patched(&base, &patch)), listing(&[("a.py", &after)]));
    }

    #[test]
    fn no_patch_is_a_fault(
        patch in r#"((diff --git a/a.py b/a.py|--- a/a.py|\+\+\+ b/a.py|\+\+\+ /dev/null|@@ -[0-9]{1,20},[0-3] \+1,[0-3] @@|@@|[-+ ][aé]?|\\|GIT binary patch|delta 1|Ac\$@\(M|rename to "\\3é"|new mode 120000)\n){0,12}"#,
    ) {
        let history = History::new();
        let base = history.commit(&[("a.py", "a\né\n")]);
        if let Err(error) = history.try_build(&patched(&base, &format!("--- a/a.py\n+++ b/a.py\n{patch}"))) {
            prop_assert!(error.starts_with("patch_does_not_apply"));
        }
    }
}

#[test]
fn a_runtests_script_is_djangos_only_with_its_options_and_without_pytest() {
    let history = History::new();
    for (script, other, runner) in [
        ("import django", "django/__init__.py", "django"),
        ("import django # --noinput", "app.py", "django"),
        ("import django # --noinput", "tests/conftest.py", "pytest"),
        ("import django, pytest # --noinput", "app.py", "pytest"),
        ("import django", "app.py", "pytest"),
    ] {
        let files = [("tests/runtests.py", script), (other, ""), ("tests/a/tests.py", "")];
        let (base, head) = (history.commit(&files[..2]), history.commit(&files));
        assert_eq!(history.split(&base, &head).runner, Some(runner), "{script}, {other}");
    }
}
