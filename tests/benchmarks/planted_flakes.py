"""Plants flaky and order-dependent tests in a chain, and counts those that each build goes on to grade by.

    python tests/benchmarks/planted_flakes.py --baseline OLD_BINARY

A flaky test passes four runs in five. An order-dependent one passes only after the one before it, so it
does harm only if it is graded without that one. The gold patch is graded to show the harm.
"""

from __future__ import annotations

import argparse
import os
import subprocess
import tempfile
from pathlib import Path

from harness import Foresight, default_binary, print_table

PLANTED = """import random, pytest
from lib import core
SEEN = [0]
def test_old(): pass
@pytest.mark.parametrize("n", range({count}))
def test_flaky(n): assert random.SystemRandom().random() < 0.8
@pytest.mark.parametrize("n", range(10))
def test_in_order(n): SEEN.append(n + 1); assert n in SEEN
"""
CHANGES = [
    ("Start", "", ""),
    ("Add mean (#1)", "def mean(v): return sum(v) / len(v)", "def test_mean(): assert core.mean([2, 4]) == 3\n"),
    ("Fix mean (#2)", "def mean(v): return sum(v) / (len(v) or 1)", "def test_none(): assert core.mean([]) == 0\n"),
]
COUNTS = """
SELECT count(*) FILTER (WHERE test_id LIKE '%flaky%') AS flaky,
       count(*) FILTER (WHERE test_id LIKE '%in_order%' AND outcome <> 'passed') AS out_of_order
FROM result_tests
"""


def plant(repo: Path, count: int) -> None:
    (repo / "lib").mkdir(parents=True)
    (repo / "lib/__init__.py").touch()
    (repo / "pyproject.toml").write_text('[project]\nname = "lib"\nversion = "1"\n')
    git = ["git", "-C", str(repo), "-c", "user.name=Test", "-c", "user.email=test@localhost"]
    subprocess.run([*git, "init", "--quiet"], check=True)
    tests = PLANTED.format(count=count)
    for message, code, test in CHANGES:
        tests += test
        (repo / "lib/core.py").write_text(code + "\n")
        (repo / "test_core.py").write_text(tests)
        subprocess.run([*git, "add", "."], check=True)
        subprocess.run([*git, "commit", "--quiet", "--message", message], check=True)


def graded(foresight: Foresight, repo: Path) -> list[str]:
    for args in [
        ["run", f"--repo=acme/lib={repo}", "--only=lib__1-2"],
        ["eval", "--run=gold", "--predictions=gold", "--split=all"],
    ]:
        subprocess.run(foresight.command(*args), check=False, capture_output=True)
    counts = foresight.sql(COUNTS)[0]
    return [str(counts["flaky"]), str(counts["out_of_order"])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--baseline", required=True, type=os.path.abspath)
    parser.add_argument("--binary", default=default_binary(), type=os.path.abspath)
    args = parser.parse_args()
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        # In a checkout, both builds would take its pipelines for their own.
        os.chdir(scratch)
        for count in [80, 1000]:
            repo = Path(scratch, str(count), "lib")
            plant(repo, count)
            for name, binary in [("baseline", args.baseline), ("this build", args.binary)]:
                rows.append([str(count), name, *graded(Foresight(binary, repo.with_name(name)), repo)])
    print_table(["flaky tests planted", "", "graded by", "order-dependent tests that gold did not pass"], rows)


if __name__ == "__main__":
    main()
