//! Mutated and oversized patches: each applies or is a conflict, and none leaves the tree.

use super::*;
use crate::engine::fuzz;

const CODE: &str =
    "def mean(values):\n    total = sum(values)\n    return total / len(values)\n\n\nx = 1\ny = 2";

const PATCHES: [&str; 5] = [
    "diff --git a/m.py b/m.py\nindex 1234567..89abcde 100644\n--- a/m.py\n+++ b/m.py\n@@ -1,3 +1,4 @@ def\n \
     def mean(values):\n+    assert values\n     total = sum(values)\n     return total / len(values)\n\
     @@ -6,2 +7,2 @@\n x = 1\n-y = 2\n\\ No newline at end of file\n+y = 3\n",
    "--- m.py.orig\t2024-01-01\r\n+++ m.py\r\n@@ -6 +5,0 @@\r\n-x = 1\r\n",
    "diff --git a/m.py \"b/caf\\303\\251 \\\"x\\\".py\"\nsimilarity index 100%\nrename from m.py\n\
     rename to \"caf\\303\\251 \\\"x\\\".py\"\ndiff --git a/m.py b/d/n.py\ncopy from m.py\ncopy to d/n.py\n",
    "diff --git a/l b/l\nnew file mode 120000\n--- /dev/null\n+++ b/l\n@@ -0,0 +1 @@\n+m.py\n\
     diff --git a/m.py b/m.py\ndeleted file mode 100644\nBinary files a/m.py and /dev/null differ\n",
    "diff --git a/m.py b/m.py\nold mode 100644\nnew mode 100755\n",
];

fn repository() -> (tempfile::TempDir, Repository) {
    let dir = tempfile::tempdir().unwrap();
    let repo = Repository::init_bare(dir.path()).unwrap();
    (dir, repo)
}

fn applied(repo: &Repository, content: &str, patch: &str) -> Result<Files> {
    let mut files = Files::default();
    files.insert("m.py", File::edited(REGULAR, content.as_bytes()));
    apply(repo, &mut files, patch, &|_| false).map(|_| files)
}

fn new_binary(path: &str, literal: &str) -> String {
    format!("diff --git a/{path} b/{path}\nnew file mode 100644\nGIT binary patch\n{literal}")
}

#[test]
fn a_patch_applies_inside_the_tree_or_is_a_conflict() {
    let (_dir, repo) = repository();
    let binary = new_binary("b", &binary::literal(CODE.as_bytes()).unwrap());
    let seeds = [&PATCHES[..], &[&binary]].concat();
    fuzz::run(&seeds, |patch| match applied(&repo, CODE, patch) {
        Ok(files) => assert!(files.paths().all(files::is_safe)),
        Err(error) => assert!(error.is::<Conflict>() && !seeds.contains(&patch), "{error:#}"),
    });
}

#[test]
fn a_rendered_change_applies_exactly() {
    let (_dir, repo) = repository();
    let mut old = CODE.to_owned();
    fuzz::run(&[CODE, PATCHES[0], PATCHES[1]], |new| {
        let stored = |text: &str| File {
            mode: REGULAR,
            content: files::Content::Stored(repo.blob(text.as_bytes()).unwrap()),
        };
        let (before, after) = (stored(&old), stored(new));
        let patch = render(&repo, "m.py", Some(&before), Some(&after)).unwrap().unwrap();
        let mut files = Files::default();
        files.insert("m.py", before);
        apply(&repo, &mut files, &patch, &|_| false).unwrap();
        assert_eq!(files.get("m.py").unwrap().text(&repo).unwrap(), new, "from {old:?}");
        old = new.to_owned();
    });
}

#[test]
fn a_delta_gives_the_size_that_it_declares() {
    // Sizes 5 and 7, then "ab", then a copy of the base. Each character stands for its low byte.
    fuzz::run(&["\u{5}\u{7}\u{2}ab\u{91}\0\u{5}"], |text| {
        let delta: Vec<u8> = text.chars().map(|c| c as u8).collect();
        if let (Ok(made), [5, size @ ..0x80, ..]) =
            (binary::apply_delta(b"hello", &delta), &delta[..])
        {
            assert_eq!(made.len(), usize::from(*size));
        }
    });
}

#[test]
fn a_quoted_path_reads_back() {
    fuzz::run(&["a/café \"x\".py", "\"a\\303\\t\""], |text| {
        let path = quote::unquote(text);
        let back = quote::unquote(&quote::quote(&path));
        assert_eq!(files::path_bytes(&back), files::path_bytes(&path));
    });
}

#[test]
fn a_patch_past_a_limit_is_refused() {
    let (_dir, repo) = repository();
    let refusal = |content: &str, patch: &str| {
        let error = applied(&repo, content, patch).map(drop).unwrap_err();
        assert!(error.is::<Conflict>());
        format!("{error:#}")
    };
    assert!(refusal(CODE, &"x".repeat((64 << 20) + 1)).contains("over 64 MiB"));
    assert!(refusal(CODE, &"\n".repeat(5_000_001)).contains("5000000 lines"));
    assert!(refusal(CODE, &"--- a\n+++ a\n".repeat(100_001)).contains("over 100000 files"));
    assert!(
        refusal(CODE, &new_binary(&("d/".repeat(1024) + "f"), "literal 0\n"))
            .contains("not a path")
    );
    let copy = |n| format!("diff --git a/m.py b/{n}\ncopy from m.py\ncopy to {n}\n");
    let copies: String = (0..257).map(copy).collect();
    assert!(refusal(&"x".repeat(1 << 20), &copies).contains("makes over 256 MiB"));
    // Trying every space as the one between two names would take hours.
    assert!(
        refusal(CODE, &format!("diff --git a{}b", " x".repeat(1 << 20))).contains("names no file")
    );
}

#[test]
fn the_search_for_a_hunk_ends_with_its_allowance() {
    let patch = format!("--- a\n+++ a\n@@ -1 +1 @@\n{}-y\n+z\n", " x\n".repeat(100));
    let Body::Text(hunks) = &parse::parse(&patch).unwrap()[0].body else { panic!("not text") };
    let file = "x\n".repeat(1000) + "y\n";
    let with_steps = |steps: usize| {
        let allowance = Allowance { made_bytes: 0.into(), steps: steps.into() };
        hunks::apply(file.as_bytes(), hunks, false, &allowance).map_err(|conflict| conflict.0)
    };
    assert_eq!(with_steps(1_000_000), Ok(file.replace('y', "z").into_bytes()));
    // Some of these end after the search for the hunk's result, and within that for its place.
    for steps in (0..180_000).step_by(20_000) {
        assert!(with_steps(steps).unwrap_err().contains("too much searching"), "{steps}");
    }
}
