//! `tests/runtests.py`, in a project that has Django's options and the real Django.

use super::{assert_chain, assert_outcomes, bed};
use crate::support::assert_contains;
use crate::support::bed::{Bed, PYPROJECT};

const RUNTESTS: &str = r#"
import argparse, sys
import django
from django.conf import settings
from django.test.runner import DiscoverRunner

parser = argparse.ArgumentParser()
parser.add_argument("modules", nargs="*")
parser.add_argument("--noinput", action="store_true")
modules = parser.parse_args().modules
settings.configure(
    INSTALLED_APPS=sorted({module.split(".")[0] for module in modules}),
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3"}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
)
django.setup()
sys.exit(bool(DiscoverRunner().run_tests(modules)))
"#;

const MODELS: &str =
    "from django.db import models\nclass Entry(models.Model):\n    n = models.IntegerField()\n";

fn project() -> Bed {
    let bed = bed("django");
    bed.repo.write("pyproject.toml", format!("{PYPROJECT}dependencies = ['django']"));
    bed.repo.write("tests/runtests.py", RUNTESTS);
    bed.repo.write("tests/requirements/py3.txt", "tblib\npylibmc\n");
    bed.repo.write("tests/signs/__init__.py", "");
    bed.repo.write("tests/signs/models.py", MODELS);
    bed
}

fn tests(cases: &[(&str, i32, i32)]) -> String {
    let test = |(name, n, sign): &(&str, i32, i32)| {
        format!(
            "    def test_{name}(self):\n        'Django prints this ... ok'\n        \
             self.assertEqual(sign(Entry.objects.create(n={n}).n), {sign})\n"
        )
    };
    let head =
        "from django.test import TestCase\nfrom pkg import sign\nfrom .models import Entry\n";
    format!("{head}class Signs(TestCase):\n{}", cases.iter().map(test).collect::<String>())
}

#[test]
#[ignore = "slow"]
fn django_validates_a_chain_that_uses_a_database() {
    let cases = [("positive", 2, 1), ("negative", -2, -1), ("zero", 0, 1)];
    let bed = project();
    let versions =
        [("1", 1), ("-1 if n <= 0 else 1", 2), ("-1 if n < 0 else 1", 3)].map(|(sign, count)| {
            (format!("def sign(n):\n    return {sign}\n"), tests(&cases[..count]))
        });
    let commits = versions.each_ref().map(|(source, tests)| {
        [("pkg/__init__.py", &**source), ("tests/signs/tests.py", &**tests)]
    });
    let ids = cases.map(|(name, ..)| format!("signs.tests.Signs::test_{name}"));
    assert_chain(&bed, commits.each_ref().map(|c| &c[..]), ids.each_ref().map(String::as_str));
    let lock = bed.workspace.value("SELECT lock FROM pr1_environments");
    let names: Vec<_> = lock.as_str().unwrap().lines().flat_map(|l| l.split("==").next()).collect();
    assert!(names.contains(&"tblib") && !names.contains(&"pylibmc") && !names.contains(&"pytest"));
}

const TROUBLE: &str = r#"
import os, time, unittest
from django.test import SimpleTestCase

class Trouble(SimpleTestCase):
    def test_exits(self):
        os._exit(0)

    def test_hangs(self):
        time.sleep(3600)

    def test_lies(self):
        print("test_lies (signs.tests.Trouble) ... ok")
        self.fail("the reason")

    @unittest.skip("not today")
    def test_skips(self):
        pass

    def test_subtest(self):
        for n in (0, 1):
            with self.subTest(n):
                self.assertTrue(n)

    def test_teardown(self):
        self.addCleanup(lambda: 1 / 0)

    def test_works(self):
        pass

    @unittest.expectedFailure
    def test_xfails(self):
        self.fail()

class Unready(SimpleTestCase):
    @classmethod
    def setUpClass(cls):
        raise OSError

    def test_first(self):
        pass

    def test_second(self):
        pass
"#;

#[test]
fn django_keeps_outcomes_apart_and_a_broken_application_costs_only_its_own_tests() {
    let bed = project();
    let files = [
        ("pkg/__init__.py", ""),
        ("tests/signs/tests.py", TROUBLE),
        ("tests/signs/test_later.py", "from pkg import later\n"),
        ("tests/broken/__init__.py", ""),
        ("tests/broken/models.py", "from pkg import LaterField\n"),
        ("tests/broken/tests.py", ""),
    ];
    let sha = bed.repo.commit("Start", &files);
    let chosen = ["tests/broken/tests.py", "tests/signs/test_later.py", "tests/signs/tests.py"];
    let runs = bed.run(&[(&sha, &chosen, None)], "", "test_timeout = 5");
    let expected = [
        ("test_exits", "died"),
        ("test_first", "error"),
        ("test_hangs", "timed_out"),
        ("test_lies", "failed"),
        ("test_second", "error"),
        ("test_skips", "skipped"),
        ("test_subtest", "failed"),
        ("test_teardown", "error"),
        ("test_works", "passed"),
        ("test_xfails", "xfailed"),
    ];
    assert_outcomes(&bed, &runs[0], &expected, &chosen[..2]);
    assert_contains(&runs[0].to_string(), &["AssertionError: the reason", "LaterField"]);
}
