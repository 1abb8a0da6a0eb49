"""Runs pytest on the files named, and prints each test's outcome under its Foresight id.

It runs in the repository's own environment, so it keeps to what Python 3.6 has.
"""

# ruff: noqa: UP006, UP035

import os
import subprocess
import sys
import tempfile
from typing import Dict, List
from xml.etree import ElementTree


def run(files: List[str]) -> Dict[str, bool]:
    """Whether each test passed. One that was skipped, or failed in its teardown, did not."""
    files = [file for file in files if os.path.exists(file)]
    passed: Dict[str, bool] = {}
    with tempfile.TemporaryDirectory() as folder:
        report = os.path.join(folder, "report.xml")
        options = ["--continue-on-collection-errors", "--rootdir=.", "--junitxml", report]
        if files:
            log = subprocess.run(
                [sys.executable, "-m", "pytest"] + options + files,
                env=dict(os.environ, PYTHONDONTWRITEBYTECODE="1"),
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                check=False,
            ).stdout
            # With a margin, nothing that a test prints can be taken for an outcome.
            for line in log.decode("ascii", "ignore").splitlines():
                print("| " + line)
        if os.path.exists(report):
            for case in ElementTree.parse(report).iter("testcase"):
                test_id = case.get("classname", "") + "::" + case.get("name", "")
                is_clean = all(part.tag not in ("failure", "error", "skipped") for part in case)
                passed[test_id] = passed.get(test_id, True) and is_clean
    return passed


if __name__ == "__main__":
    outcomes = run(sys.argv[1:])
    for name in sorted(outcomes):
        print(("[PASSED] " if outcomes[name] else "[FAILED] ") + name)
