# /// script
# requires-python = ">=3.10"
# dependencies = ["pydriller"]
# ///
"""Times `run --until candidates` beside `git log -p -U0 -M` and PyDriller's blame.

    uv run tests/benchmarks/mining_speed.py CLONE...

The cold run stops a few commits short of HEAD, and those then arrive one at a time. PyDriller
blames a seeded sample of the commits that change source and tests, scaled to all of them.
"""

from __future__ import annotations

import argparse
import importlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Cost, Foresight, default_binary, git, median, print_table

NEW_COMMITS = 5


def shown(cost: Cost) -> str:
    return f"{cost.wall:.2f} s ({cost.cpu:.2f} s CPU)"


def measure(command: list[str]) -> Cost:
    with tempfile.TemporaryFile() as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        wall = time.perf_counter() - started
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read().decode(errors='replace')}")
    kibibytes = usage.ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return Cost(wall, usage.ru_utime + usage.ru_stime, kibibytes / 1024)


def borrow(clone: Path, view: Path) -> None:
    """Makes a repository that reads the clone's objects, so that its HEAD can be moved."""
    subprocess.run(["git", "init", "--quiet", str(view)], check=True)
    objects = git(clone, "rev-parse", "--path-format=absolute", "--git-path", "objects")
    (view / ".git/objects/info/alternates").write_text(objects)


def pydriller_cost(view: Path, fixes: list[str], sample: int) -> Cost:
    repository = importlib.import_module("pydriller").Git(str(view))
    chosen = random.Random(0).sample(fixes, min(sample, len(fixes)))
    started, before = time.perf_counter(), sum(os.times()[:4])
    for sha in chosen:
        repository.get_commits_last_modified_lines(repository.get_commit(sha))
    scale = len(fixes) / max(len(chosen), 1)
    return Cost((time.perf_counter() - started) * scale, (sum(os.times()[:4]) - before) * scale)


def benchmark(clone: Path, work: Path, args: argparse.Namespace) -> list[str]:
    view = work / "view"
    borrow(clone, view)
    tips = git(clone, "rev-list", "--first-parent", f"-{NEW_COMMITS + 1}", "HEAD").split()
    logs, colds, steps = [], [], []
    # Each round times all three, so a machine whose speed drifts favours none.
    for attempt in range(args.repeats):
        foresight = Foresight(args.binary, work / str(attempt))
        command = foresight.run_command("candidates", [f"benchmark/clone={view}"])
        git(view, "update-ref", "HEAD", tips[-1])
        logs.append(measure(["git", "-C", str(view), "log", "-p", "-U0", "-M"]))
        colds.append(measure(command))
        for tip in reversed(tips[:-1]):
            git(view, "update-ref", "HEAD", tip)
            steps.append(measure(command))
    log, cold, step = median(logs), median(colds), median(steps)

    # PyDriller sees no diff in a merge, so it is given the commits within.
    changes = foresight.sql(
        "SELECT commits FROM changes "
        "WHERE n_source_files > 0 AND n_test_files > 0 AND kind <> 'bundle' ORDER BY head_sha"
    )
    fixes = [sha for change in changes for sha in change["commits"]]
    driller = pydriller_cost(view, fixes, args.sample) if args.sample else None
    return [
        shown(log),
        shown(cold),
        f"{cold.wall / log.wall:.2f}",
        f"{cold.mebibytes:.0f} MiB",
        shown(step),
        f"{step.wall / cold.wall:.3f}",
        f"{driller.wall:.0f} s for {len(fixes)} commits" if driller else "",
        f"{driller.wall / cold.wall:.0f}" if driller else "",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clones", nargs="+", type=Path)
    parser.add_argument("--binary", default=default_binary())
    parser.add_argument("--repeats", type=int, default=3, choices=range(1, 10))
    parser.add_argument("--sample", type=int, default=60, help="commits for PyDriller; 0 skips it")
    args = parser.parse_args()
    rows = []
    for clone in args.clones:
        with tempfile.TemporaryDirectory() as work:
            rows.append([str(clone), *benchmark(clone, Path(work), args)])
    header = ["clone", "git log", "cold", "cold / git log", "peak memory", "one new commit"]
    print_table([*header, "new / cold", "PyDriller", "PyDriller / cold"], rows)


if __name__ == "__main__":
    main()
