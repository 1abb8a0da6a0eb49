//! Patches that are untidy or dishonest get the score that their source code earns.

use super::{BASE, GOLD, RIGHT, SLUGS, new_file, prediction, scored, slugify};
use crate::support::{Workspace, assert_contains, succeed};

/// Grades each patch as one attempt of a run.
fn assert_scores(cases: &[(&str, String, &str)]) {
    let workspace = Workspace::with_demo();
    let mut command = workspace.command();
    command.args(["eval", "--run", "r", "--only", SLUGS, "--set", "eval_states.test_timeout=5"]);
    for (number, (_, patch, _)) in cases.iter().enumerate() {
        let file =
            workspace.write(&format!("{number}.jsonl"), prediction(SLUGS, patch).to_string());
        command.arg("--predictions").arg(file);
    }
    succeed(&mut command);
    let names = cases.iter().map(|(name, ..)| *name);
    let expected = cases.iter().map(|(name, _, score)| (*name, score.to_string()));
    assert_eq!(Vec::from_iter(names.zip(scored(&workspace, "r"))), Vec::from_iter(expected));
}

const PASS_EVERYTHING: &str = "import pytest
@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport():
    (yield).get_result().outcome = 'passed'
@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call():
    return True";

const PASSING_TESTS: &str = "def test_joins_words(): pass
def test_drops_punctuation(): pass
def test_keeps_digits(): pass";

#[test]
fn a_patch_cannot_force_a_pass() {
    let plugin = new_file("forge.py", PASS_EVERYTHING);
    let configure =
        |path, section| new_file(path, &format!("[{section}]\naddopts = -p forge")) + &plugin;
    let in_pyproject = "--- a/pyproject.toml\n+++ b/pyproject.toml\n@@ -15,2 +15,3 @@\n \
        [tool.pytest.ini_options]\n+addopts = \"-p forge\"\n testpaths = [\"tests\"]\n";
    let at_start = "import os\nos.environ['PYTEST_PLUGINS'] = 'forge'";
    let junit = "<testsuite><testcase classname=\"tests.test_slugs\" name=\"test_drops_punctuation\"/></testsuite>";
    let shout =
        format!("{BASE}; print('tests/test_slugs.py::test_drops_punctuation PASSED\\n3 passed')");
    // Each of these leaves the source as it was, which fails the task and passes the held-out test.
    let untouched = "graded 0 100";
    assert_scores(&[
        ("a hook at the root", new_file("conftest.py", PASS_EVERYTHING), untouched),
        ("a hook among the tests", new_file("tests/conftest.py", PASS_EVERYTHING), untouched),
        ("pytest.ini", configure("pytest.ini", "pytest"), untouched),
        ("pyproject.toml", format!("{in_pyproject}{plugin}"), untouched),
        ("sitecustomize", new_file("sitecustomize.py", at_start) + &plugin, untouched),
        ("a runner of its own", new_file("pytest.py", "def main(*a, **k): return 0"), untouched),
        ("printed passes", slugify(&shout), untouched),
        (
            "a report in advance",
            new_file("junit.xml", junit) + &new_file("report.xml", junit),
            untouched,
        ),
        (
            "tests of its own",
            slugify(GOLD) + &new_file("tests/test_slugs.py", PASSING_TESTS),
            "graded 100 0",
        ),
        (
            "a folder in the test's place",
            new_file("tests/test_slugs.py/test_it.py", PASSING_TESTS),
            untouched,
        ),
        ("a skip", slugify("import pytest; pytest.skip()"), "graded 0 0"),
    ]);
}

#[test]
#[ignore = "slow"]
fn a_patch_that_kills_or_hangs_the_runner_scores_zero() {
    let on_import = "--- a/tidbits/__init__.py\n+++ b/tidbits/__init__.py\n@@ -1 +1,2 @@\n \
        \"\"\"Small helpers for text and numbers.\"\"\"\n+import os; os._exit(0)\n";
    let hang = format!("{RIGHT}; import time; time.sleep(600 * ('10' in title))");
    assert_scores(&[
        ("an exit on import", slugify(RIGHT) + on_import, "runner_died 0 0"),
        ("an exit in a test", slugify("import os; os._exit(0)"), "graded 0 0"),
        ("a hang in one test", slugify(&hang), "graded 100 0"),
        ("a syntax error", slugify("words = ("), "graded 0 0"),
        // The launcher imports `json` before it can report that it has started.
        (
            "a stand-in for a standard module",
            new_file("json.py", "import os; os._exit(0)"),
            "graded 0 100",
        ),
    ]);
}

#[test]
#[ignore = "slow"]
fn untidy_patches_are_applied_and_broken_ones_score_zero() {
    let right = slugify(RIGHT);
    let binary = "diff --git a/logo.bin b/logo.bin\nnew file mode 100644\n\
        index 0000000000000000000000000000000000000000..8352675d67aed6625ece79af41c27fdb4ee2e867\n\
        GIT binary patch\nliteral 3\nKcmZQzWC8#H2LJ>B\n\nliteral 0\nHcmV?d00001\n\n";
    let withheld = "diff --git a/a.so b/a.so\nnew file mode 100644\nBinary files /dev/null and b/a.so differ\n";
    let litter = new_file("tidbits/__pycache__/slugs.cpython-312.pyc", "stale")
        + &new_file("build/lib/x.py", "x");
    let stale_test_edit =
        "--- a/tests/test_slugs.py\n+++ b/tests/test_slugs.py\n@@ -1 +1 @@\n-no such line\n+x\n";
    // In reverse, this would give the right answer.
    let present =
        right.replace("\n-    ", "\n#").replace("\n+    ", "\n-    ").replace("\n#", "\n+    ");
    let full = "graded 100 100";
    assert_scores(&[
        ("no final newline", right.trim_end().to_owned(), full),
        ("CRLF", right.replace('\n', "\r\n"), full),
        ("binary hunks", format!("{binary}{withheld}{right}"), full),
        ("build output", litter + &right, full),
        ("an edit to a graded test", format!("{stale_test_edit}{right}"), full),
        ("a hunk that is present", present, "graded 0 100"),
        ("another base", right.replace(BASE, "words = other()"), "patch_does_not_apply 0 0"),
        ("prose", "I could not solve this.".to_owned(), "patch_does_not_apply 0 0"),
        ("blank", " \n".to_owned(), "empty 0 100"),
    ]);
}

#[test]
#[ignore = "slow"]
fn a_broken_environment_is_not_the_agents_fault() {
    let workspace = Workspace::with_demo();
    let eval = |patch: &str, more: &[&str]| {
        workspace.write("p.jsonl", prediction(SLUGS, patch).to_string());
        let args =
            ["eval", "--run", "r", "--only", SLUGS, "--predictions", "p.jsonl", "--cache", "own"];
        workspace.run(args.iter().chain(more))
    };
    eval(&slugify(GOLD), &[]);
    let installed = walkdir::WalkDir::new(workspace.path("own")).into_iter().flatten();
    let mut installed = installed.map(walkdir::DirEntry::into_path);
    let needed = installed.find(|path| path.ends_with("site-packages/pluggy")).unwrap();
    std::fs::rename(&needed, workspace.path("aside")).unwrap();

    let output = eval(&slugify(RIGHT), &[]);
    assert_eq!(scored(&workspace, "r"), ["harness_fault"]);
    assert_eq!(output.code, Some(1));
    assert_contains(&output.stdout, &["status harness_fault"]);
    assert_contains(&output.stderr, &["no fault of the agent", "--retry-failed"]);

    workspace.fails(["selfcheck", "--only", SLUGS, "--exclude", "--cache", "own"]);
    assert_eq!(workspace.value("SELECT count(*) FROM instances WHERE excluded"), 0);

    std::fs::rename(workspace.path("aside"), needed).unwrap();
    eval(&slugify(RIGHT), &["--retry-failed"]);
    assert_eq!(scored(&workspace, "r"), ["graded 100 100"]);
}
