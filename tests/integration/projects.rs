//! Projects that are laid out in less usual ways give gradeable chains, with no override.

use serde_json::{Value, json};

use crate::eval::{prediction, scored};
use crate::support::{Repo, Workspace, assert_contains};

const RULES: [&str; 3] = ["1", "-1 if n <= 0 else 1", "-1 if n < 0 else 1"];
const CASES: [(&str, i32, i32); 3] = [("positive", 2, 1), ("negative", -2, -1), ("zero", 0, 1)];

fn pyproject(name: &str, more: &str) -> String {
    format!("[project]\nname = '{name}'\nversion = '1'\n{more}\n")
}

/// Lands a start, PR1 and PR2 of `sign`. `step` writes the other files of each.
fn land(workspace: &Workspace, (module, head): (&str, &str), step: impl Fn(&Repo, usize)) -> Repo {
    let repo = Repo::init(workspace.path("sign"));
    for (at, subject) in
        ["Start", "Fix negatives (#1)", "Fix zero, broken by #1 (#2)"].iter().enumerate()
    {
        step(&repo, at);
        repo.commit(
            subject,
            &[(module, &format!("{head}\ndef sign(n):\n    return {}\n", RULES[at]))],
        );
    }
    repo
}

/// The tests up to the step `at`, each of which starts with `first`.
fn tests(at: usize, first: &str) -> String {
    let test = |(name, n, sign): &(&str, i32, i32)| {
        format!("def test_{name}():\n    {first}\n    assert sign({n}) == {sign}\n")
    };
    format!(
        "import pytest\nfrom sign import sign\n{}",
        String::from_iter(CASES[..=at].iter().map(test))
    )
}

fn validate(workspace: &Workspace, repo: &str) -> Value {
    let flags = [
        "--only=sign__1-2",
        "--until=executable",
        "--set=params.repeats=0",
        "--set=params.fair=false",
    ];
    workspace.ok(["run", &format!("--repo=acme/sign={repo}")].iter().chain(&flags));
    workspace.sql("SELECT reason, detail, \"FAIL_TO_PASS\", \"ANTICIPATION_FAIL_TO_PASS\" FROM executable").remove(0)
}

#[track_caller]
fn assert_gradeable(workspace: &Workspace, [fixed, held_out]: [&str; 2]) {
    let expected = json!({"reason": null, "detail": null, "FAIL_TO_PASS": [fixed], "ANTICIPATION_FAIL_TO_PASS": [held_out]});
    let found = validate(workspace, "sign");
    assert_eq!(found, expected, "{:#?}", workspace.sql("SELECT tried FROM pr1_environments"));
}

#[test]
#[ignore = "slow"]
fn a_package_in_a_subfolder_with_a_sibling_a_generated_module_and_an_optional_one() {
    let workspace = Workspace::new();
    let head = "import _sign_version, sign_core";
    land(&workspace, ("libs/sign/src/sign/__init__.py", head), |repo, at| {
        let rest = "dependencies = ['sign-core']\noptional-dependencies = { default = ['idna'], other = ['six'] }";
        repo.write("libs/sign/pyproject.toml", pyproject("sign", rest));
        let setup = "import setuptools\nopen('src/_sign_version.py', 'w').write('V = 1')\nsetuptools.setup()\n";
        repo.write("libs/sign/setup.py", setup);
        repo.write("libs/core/pyproject.toml", pyproject("sign-core", ""));
        repo.write("libs/core/sign_core.py", "");
        let marked = "import importlib.util\n\
            pytestmark = pytest.mark.skipif(not importlib.util.find_spec('six'), reason='requires six')\n";
        let first = "pytest.importorskip('idna'); open('tests/test_sign.py').close()";
        repo.write("libs/sign/tests/test_sign.py", tests(at, first) + marked);
    });
    let ids = ["negative", "zero"].map(|name| format!("libs.sign.tests.test_sign::test_{name}"));
    assert_gradeable(&workspace, ids.each_ref().map(String::as_str));
}

const COLLECTOR: &str = "import pytest
from sign import sign

class Case(pytest.Item):
    def runtest(self):
        n, expected = map(int, self.path.read_text().split())
        assert sign(n) == expected

class Cases(pytest.File):
    def collect(self):
        yield Case.from_parent(self, name='case')

def pytest_collect_file(file_path, parent):
    if file_path.suffix == '.case':
        return Cases.from_parent(parent, path=file_path)
";

#[test]
fn data_files_that_a_conftest_collects_are_tests() {
    let workspace = Workspace::new();
    land(&workspace, ("sign.py", ""), |repo, at| {
        let (name, n, sign) = CASES[at];
        repo.write("tests/conftest.py", COLLECTOR);
        repo.write(&format!("tests/{name}/a.case"), format!("{n} {sign}"));
        repo.write(&format!("tests/{name}/a.origin"), "no test");
    });
    assert_gradeable(&workspace, ["tests.negative.a.case::case", "tests.zero.a.case::case"]);
}

#[test]
#[ignore = "slow"]
fn a_choice_that_shows_no_failing_test_is_widened() {
    let workspace = Workspace::new();
    land(&workspace, ("sign.py", ""), |repo, at| {
        let reader = "import glob, pytest\nfrom sign import sign\n\
            @pytest.mark.parametrize('line', open(glob.glob('t*/d*/*')[0]).read().split())\n\
            def test_sign(line):\n    n, expected = map(int, line.split(','))\n    assert sign(n) == expected\n";
        repo.write("tests/test_reader.py", reader);
        repo.write("tests/test_decoy.py", "def test_name():\n    assert 'signs.txt'\n");
        let lines = CASES[..=at].iter().map(|(_, n, sign)| format!("{n},{sign}\n"));
        repo.write("tests/data/signs.txt", String::from_iter(lines));
    });
    let ids = ["-2,-1", "0,1"].map(|line| format!("tests.test_reader::test_sign[{line}]"));
    assert_gradeable(&workspace, ids.each_ref().map(String::as_str));
}

#[test]
#[ignore = "slow"]
fn a_submodule_is_filled_at_its_recorded_commit_or_is_named_and_git_can_be_asked() {
    let workspace = Workspace::new();
    let cases = Repo::init(workspace.path("origin"));
    cases.commit("Start", &[("word", "recorded")]);
    let repo = land(&workspace, ("sign.py", ""), |repo, at| {
        if at == 0 {
            repo.git(&[
                "-c",
                "protocol.file.allow=always",
                "submodule",
                "add",
                "--quiet",
                "../origin",
                "cases",
            ]);
            // No host may be asked for it.
            repo.git(&["config", "--file=.gitmodules", "submodule.cases.url", "file:///absent"]);
        }
        let first = "assert open('cases/word').read() == 'recorded'; \
            __import__('subprocess').check_call(['git', 'rev-parse', 'HEAD'])";
        repo.write("tests/test_sign.py", tests(at, first));
    });
    repo.write("cases/word", "later");
    repo.git(&["-C", "cases", "commit", "--quiet", "--all", "--message=Later"]);
    assert_gradeable(&workspace, ["tests.test_sign::test_negative", "tests.test_sign::test_zero"]);

    workspace.ok(["run"]);
    let own = |path: &str| format!("--- /dev/null\n+++ b/{path}\n@@ -0,0 +1 @@\n+mine\n");
    let patch = workspace.value("SELECT patch FROM instances").as_str().unwrap().to_owned()
        + &own("cases/word");
    workspace.write("p.jsonl", prediction("sign__1-2", &patch).to_string());
    workspace.ok(["eval", "--run=r", "--only=sign__1-2", "--predictions=p.jsonl"]);
    assert_eq!(scored(&workspace, "r"), ["graded 100 0"]);

    let other = Workspace::new();
    repo.git(&["clone", "--quiet", "--bare", ".", other.path("bare").to_str().unwrap()]);
    let lost = validate(&other, "bare");
    assert_eq!(lost["reason"], "env_failed_pr2");
    assert_contains(lost["detail"].as_str().unwrap(), &["a submodule could not be had: cases"]);
}
