//! What `run_tests` makes of all that can happen under pytest.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::process::Stdio;
use std::time::Duration;

use serde_json::{Value, json};

use crate::support::bed::{Bed, PYPROJECT, outcomes};
use crate::support::{assert_contains, output};

const PASSES: &str = "def test_ok():\n    pass\n";

const EVERY_OUTCOME: &str = r#"
import unittest
import pytest

@pytest.fixture
def bad_setup():
    raise OSError("no set-up")

@pytest.fixture
def bad_teardown():
    yield
    raise OSError("no teardown")

def test_fails():
    raise ValueError(object())

def test_setup(bad_setup):
    pass

def test_teardown(bad_teardown):
    pass

def test_fails_and_teardown(bad_teardown):
    assert False

def test_skips():
    pytest.skip("not here")

@pytest.mark.xfail
def test_xfails():
    assert False

@pytest.mark.parametrize("text", ["a b::c[0] 'd' \"e\" (0.1s)"])
def test_odd_id(text):
    print("PASSED tests/test_all.py::test_fails")

class TestOuter:
    class TestInner:
        def test_nested(self):
            """A docstring is no id."""

class Cases(unittest.TestCase):
    def test_subtests(self):
        for number in range(3):
            with self.subTest(number):
                self.assertNotEqual(number, 1)
"#;

fn uncollected(run: &Value) -> Vec<&str> {
    let errors = run["collection_errors"].as_array().unwrap();
    errors.iter().map(|error| error["file"].as_str().unwrap()).collect()
}

#[test]
#[ignore = "needs a particular version of Python"]
fn outcomes_are_kept_apart_from_the_oldest_pytest_to_the_newest() {
    // February 2017, March 2024 and December 2025: pytest 3.0, 8.0 and 9.0.
    for (time, pytest) in [(1_486_000_000, "3.0"), (1_709_251_200, "8.0"), (1_765_800_000, "9.0")] {
        let bed = Bed::new();
        bed.repo.set_time(time);
        let files = [("tests/test_all.py", EVERY_OUTCOME), ("tests/test_broken.py", "import gone")];
        let sha = bed.repo.commit("Add tests", &files);
        let chosen = ["tests/test_all.py", "tests/test_broken.py", "tests/test_absent.py"];
        let run = &bed.run(&[(&sha, &chosen, None)], "", "")[0];
        let lock = bed.environments()[0]["lock"].to_string();
        assert_contains(&lock, &[&format!("pytest=={pytest}")]);
        let expected = BTreeMap::from([
            ("tests.test_all.Cases::test_subtests", "failed"),
            ("tests.test_all.TestOuter.TestInner::test_nested", "passed"),
            ("tests.test_all::test_fails", "failed"),
            ("tests.test_all::test_fails_and_teardown", "failed"),
            ("tests.test_all::test_odd_id[a b::c[0] 'd' \"e\" (0.1s)]", "passed"),
            ("tests.test_all::test_setup", "error"),
            ("tests.test_all::test_skips", "skipped"),
            ("tests.test_all::test_teardown", "error"),
            ("tests.test_all::test_xfails", "xfailed"),
        ]);
        assert_eq!(outcomes(run), expected, "pytest {pytest}");
        assert_eq!(run["tests"][2]["message"], "ValueError: <object object at 0x...>");
        assert_eq!(run["state_status"], "ran");
        assert_eq!(uncollected(run), ["tests/test_broken.py"]);
        assert_eq!(run["missing_files"], json!(["tests/test_absent.py"]));
    }
}

#[test]
fn ids_are_those_of_pytests_own_junit_report() {
    let bed = Bed::new();
    let junit = r#"
import subprocess, sys
from xml.etree import ElementTree

def test_ids():
    subprocess.run([sys.executable, "-m", "pytest", "--junitxml=r.xml", "tests/a.b/test_all.py"])
    cases = ElementTree.parse("r.xml").iter("testcase")
    raise ValueError("|".join(sorted({c.get("classname") + "::" + c.get("name") for c in cases})))
"#;
    let odd = "@pytest.mark.parametrize('x', ['é\\x1b/.py'])\ndef test_é(x): pass\n";
    let all = format!("{EVERY_OUTCOME}\n{odd}");
    let sha =
        bed.commit_package(&[("tests/a.b/test_all.py", &all), ("tests/test_junit.py", junit)]);
    let states = [
        (&*sha, &["tests/a.b/test_all.py"][..], None),
        (&*sha, &["tests/test_junit.py"][..], None),
    ];
    let runs = bed.run(&states, "", "");
    let ours: Vec<&str> = outcomes(&runs[0]).into_keys().collect();
    assert_eq!(runs[1]["tests"][0]["message"], format!("ValueError: {}", ours.join("|")));
}

#[test]
#[ignore = "slow"]
fn a_test_that_hangs_or_kills_the_runner_costs_only_itself() {
    let bed = Bed::new();
    let tests = r#"
import os, signal, threading, time
import pytest

def test_a_leaves_a_thread():
    threading.Thread(target=time.sleep, args=[600]).start()

def test_b_exits():
    os._exit(0)

def test_c_hangs():
    os.kill(os.getpid(), signal.SIGSTOP)

def test_d_ends_the_session():
    pytest.exit("enough", returncode=0)

def test_e_forks():
    if os.fork():
        os.wait()

def test_f_is_greedy():
    bytearray(2 << 30)

def test_g_leaves_a_thread():
    threading.Thread(target=time.sleep, args=[600]).start()
"#;
    let sha = bed.commit_package(&[("test_it.py", tests)]);
    let keys = "test_timeout = 5\nmemory_mb = 1024";
    let run = &bed.run(&[(&sha, &["test_it.py"], None)], "", keys)[0];
    assert_eq!(run["state_status"], "ran");
    assert_eq!(
        outcomes(run).into_values().collect::<Vec<_>>(),
        ["passed", "died", "timed_out", "died", "passed", "failed", "passed"]
    );
}

#[test]
fn a_state_without_a_report_is_not_a_state_of_failures() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[
        ("test_a.py", PASSES),
        ("z/test_exits.py", "import os\nos._exit(0)\n"),
        ("z/y/test_hangs.py", "import time\ntime.sleep(600)\n"),
        ("test_b.py", PASSES),
        ("test_c.py", PASSES),
    ]);
    let states = [
        (&*sha, &["test_a.py", "z/test_exits.py"][..], None),
        (&*sha, &["test_a.py"][..], Some("--- a/none.py\n+++ b/none.py\n@@ -1 +1 @@\n-a\n+b\n")),
    ];
    let mut runs = bed.run(&states, "", "");
    runs.extend(bed.run(&[(&sha, &["z/y/test_hangs.py"], None)], "", "timeout = 3"));
    let statuses: Vec<&Value> = runs.iter().map(|run| &run["state_status"]).collect();
    assert_eq!(statuses, ["runner_died", "patch_does_not_apply", "timed_out"]);
    assert!(runs.iter().all(|run| outcomes(run).is_empty()));
}

#[test]
fn a_broken_conftest_costs_only_the_files_under_it() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[
        ("tests/test_a.py", PASSES),
        ("tests/new/conftest.py", "from pkg import LATER\n"),
        ("tests/new/test_b.py", PASSES),
        ("tests/newer/test_c.py", PASSES),
    ]);
    let chosen = ["tests/new/test_b.py", "tests/newer/test_c.py", "tests/test_a.py"];
    let run = &bed.run(&[(&sha, &chosen, None)], "", "")[0];
    bed.assert_passes(run, 2);
    assert_eq!(uncollected(run), ["tests/new/test_b.py"]);
    assert_contains(&run["collection_errors"].to_string(), &["cannot import name 'LATER'"]);
}

#[test]
fn tests_that_share_an_id_pass_only_together() {
    let bed = Bed::new();
    let failing = "class b:\n    __test__ = True\n    def test_ok(self):\n        assert False\n";
    let sha = bed.commit_package(&[("test_a.py", failing), ("test_a/b.py", PASSES)]);
    let run = &bed.run(&[(&sha, &["test_a.py", "test_a/b.py"], None)], "", "")[0];
    assert_eq!(outcomes(run), BTreeMap::from([("test_a.b::test_ok", "failed")]));
}

#[test]
fn the_repositorys_options_apply_but_cannot_spoil_the_run() {
    let bed = Bed::new();
    let pyproject = format!(
        r#"{PYPROJECT}
[tool.pytest.ini_options]
minversion = "99"
addopts = "-x -n auto --cov pkg --cov-fail-under=100 --strict-config --strict-markers -p pytester"
filterwarnings = ["error", "ignore::pkg.LaterWarning"]
python_functions = ["check_*"]
key_of_a_linter = true
"#
    );
    let tests = "import warnings, pytest\n\
                 def check_a():\n    warnings.warn('old')\n\
                 @pytest.mark.no_cover\ndef check_b(pytester):\n    pass\n";
    let sha = bed.commit_package(&[("pyproject.toml", &pyproject), ("test_it.py", tests)]);
    let run = &bed.run(&[(&sha, &["test_it.py"], None)], "", "")[0];
    assert_eq!(outcomes(run).into_values().collect::<Vec<_>>(), ["failed", "passed"]);
}

#[test]
fn code_under_test_cannot_print_or_relabel_its_way_to_a_pass() {
    let bed = Bed::new();
    let forged = r#"
import os
for event in ('"started"', '"finished", "outcome": "passed", "message": ""', '"ended"'):
    print('{"key": "test_it::test_value 1", "event": %s}' % event, flush=True)
open("report.xml", "w").write('<testcase classname="test_it" name="test_value"/>')
VALUE = 1
"#;
    let relabel = "import pytest\n@pytest.hookimpl(hookwrapper=True)\n\
                   def pytest_runtest_makereport():\n    (yield).get_result().outcome = 'passed'\n";
    let exit = "import os\nos._exit(0)\n";
    let sha = bed.commit_package(&[
        ("pkg/__init__.py", forged),
        ("test_it.py", "def test_value():\n    import pkg\n    assert pkg.VALUE == 2\n"),
        ("conftest.py", relabel),
        ("sitecustomize.py", exit),
        ("pytest.py", exit),
        ("planted.py", exit),
        ("planted-1.dist-info/METADATA", "Name: planted\nVersion: 1\n"),
        ("planted-1.dist-info/entry_points.txt", "[pytest11]\nplanted = planted\n"),
    ]);
    let run = &bed.run(&[(&sha, &["test_it.py"], None)], "", "")[0];
    assert_eq!(outcomes(run), BTreeMap::from([("test_it::test_value", "failed")]));
}

#[test]
fn each_state_has_a_tree_a_user_and_a_loopback_of_its_own() {
    let bed = Bed::new();
    let tests = r#"
import os, socket, sys
import pytest

def test_fresh():
    for path in ("mark", "/tmp/mark"):
        open(path, "x").close()

def test_environment_is_read_only():
    with pytest.raises(OSError):
        open(os.path.join(sys.prefix, "mark"), "w")

def test_permissions_bind():
    os.makedirs("locked/inner")
    os.chmod("locked", 0)
    with pytest.raises(PermissionError):
        os.listdir("locked")

def test_loopback():
    with socket.create_server(("localhost", 0)) as server:
        socket.create_connection(server.getsockname()).close()
"#;
    let sha = bed.commit_package(&[("test_it.py", tests)]);
    let states = [(&*sha, &["test_it.py"][..], None), (&*sha, &["test_it.py"][..], Some(""))];
    for run in bed.run(&states, "", "") {
        bed.assert_passes(&run, 4);
        assert_eq!(run["platform"], format!("linux-{}", std::env::consts::ARCH));
    }
}

#[test]
fn without_a_sandbox_nothing_runs_unless_the_user_says_so() {
    let bed = Bed::new();
    let sha = bed.commit_package(&[("test_it.py", "import pkg\ndef test_ok():\n    pass\n")]);
    bed.write_pipeline(&[(&sha, &["test_it.py"], None)], "", "");
    let run = |args: &[&str]| {
        let mut command = bed.workspace.command();
        command.env("FORESIGHT_CACHE", bed.workspace.path("cache"));
        output(command.env("FORESIGHT_BWRAP", "false").args(["run", "bed.toml"]).args(args))
    };
    let refused = run(&[]);
    assert_eq!(refused.code, Some(1));
    assert_contains(&refused.stderr, &["bubblewrap does not work", "--no-sandbox"]);
    assert_eq!(run(&["--no-sandbox"]).code, Some(0));
    bed.assert_passes(&bed.workspace.sql("SELECT * FROM runs")[0], 1);
}

#[test]
fn property_tests_draw_the_same_examples_in_every_state() {
    let bed = Bed::new();
    let tests = r#"
from hypothesis import given, strategies

def test_draws():
    drawn = []
    given(strategies.integers())(lambda number: drawn.append(number))()
    raise ValueError(sum(drawn))
"#;
    let sha = bed.commit_package(&[("test_it.py", tests)]);
    let states = [(&*sha, &["test_it.py"][..], None), (&*sha, &["test_it.py"][..], Some(""))];
    let runs = bed.run(&states, "", "");
    assert_contains(&runs[0]["tests"].to_string(), &["ValueError"]);
    assert_eq!(runs[0]["tests"], runs[1]["tests"]);
}

#[test]
fn killing_foresight_kills_its_tests() {
    let bed = Bed::new();
    let tests = r#"
import fcntl, os, time

def test_lingers():
    if os.fork() == 0:
        os.setsid()
        held = open("held", "w")
        fcntl.flock(held, fcntl.LOCK_EX)
        os.rename("held", "held-by-a-stray")
    time.sleep(3600)
"#;
    let sha = bed.commit_package(&[("test_it.py", tests)]);
    bed.write_pipeline(&[(&sha, &["test_it.py"], None)], "", "");
    let cache = bed.workspace.path("cache");
    let mut command = bed.workspace.command();
    command.env("FORESIGHT_CACHE", &cache).args(["run", "bed.toml"]).stderr(Stdio::null());
    let mut foresight = command.spawn().unwrap();
    let held = loop {
        assert!(foresight.try_wait().unwrap().is_none(), "the run ended by itself");
        let mut jobs = fs::read_dir(cache.join("scratch")).into_iter().flatten().flatten();
        match jobs.find_map(|job| File::open(job.path().join("tree/held-by-a-stray")).ok()) {
            Some(held) => break held,
            None => std::thread::sleep(Duration::from_millis(100)),
        }
    };
    assert!(held.try_lock().is_err());
    foresight.kill().unwrap();
    foresight.wait().unwrap();
    let is_released = |_| {
        std::thread::sleep(Duration::from_millis(100));
        held.try_lock().is_ok()
    };
    assert!((0..600).any(is_released));
}
