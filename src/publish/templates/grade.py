"""Grades the checkout in the working directory, and writes the rewards to the file named. It runs on Python 3.6 too."""

# ruff: noqa: UP006, UP035

import json
import os
import shutil
import sys
from typing import Dict, List

import outcomes

HERE = os.path.dirname(os.path.abspath(__file__))
STEER_PYTEST = ("conftest.py", "pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg", "pytest.py")


def remove(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.remove(path)


def remove_configuration() -> None:
    """The first overlay brings back the project's own."""
    for folder, folders, files in os.walk("."):
        folders[:] = [name for name in folders if name not in (".git", ".venv")]
        for name in files:
            if name == "conftest.py" or (folder == "." and name in STEER_PYTEST):
                remove(os.path.join(folder, name))


def run(name: str, overlay: Dict[str, List[str]]) -> Dict[str, bool]:
    for path in overlay["remove"] + overlay["copy"]:
        remove(path)
    for path in overlay["copy"]:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        shutil.copy(os.path.join(HERE, name, path), path, follow_symlinks=False)
    return outcomes.run(overlay["files"])


def share(tests: List[str], passed: Dict[str, bool]) -> float:
    return 100 * sum(passed.get(test, False) for test in tests) / len(tests)


def main() -> None:
    with open(os.path.join(HERE, "plan.json"), encoding="utf-8") as file:
        plan = json.load(file)
    remove_configuration()
    own = run("x", plan["x"])
    held_out = run("y", plan["y"])
    x = share(plan["FAIL_TO_PASS"], own)
    y = share(plan["ANTICIPATION_FAIL_TO_PASS"], held_out)
    resolved = share(plan["FAIL_TO_PASS"] + plan["PASS_TO_PASS"], own) == 100
    rewards = {
        "x": x,
        "y": y,
        "gap": x - y,
        "resolved": int(resolved),
        "anticipated": int(resolved and y == 100),
    }
    with open(sys.argv[1], "w", encoding="utf-8") as file:
        json.dump(rewards, file)


if __name__ == "__main__":
    main()
