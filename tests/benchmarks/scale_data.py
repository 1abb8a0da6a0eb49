"""The synthetic world of scale.py: SQL for the mined tables, and a stand-in for Slurm's `sbatch`.

The stand-in runs no test. It writes the result files that a worker would, so the driver, the memo and
every query are the real ones. Chain k of a repository is its changes 3k+1 and 3k+3, and a commit's last
six digits are its position.
"""

from __future__ import annotations

import json
import random
import shlex
import sys
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

Row = dict[str, Any]

CHAINS_PER_REPOSITORY = 100
VALIDATED_PER_REPOSITORY = 10
OLD_TESTS = 89

_random = random.Random(0)
_WORDS = ["".join(_random.choices("etaoinshrdlucmfwyp", k=_random.randint(2, 9))) for _ in range(3000)]
_TEXT = "_".join(_random.choices(_WORDS, k=100_000))


def mined_tables(repositories: int) -> dict[str, str]:
    def sha(position: str) -> str:
        return f"concat(left(stable_hash(concat(repo, '@', {position})), 34), lpad(concat({position}), 6, '0'))"

    def numbered(count: int) -> str:
        return f"(SELECT repo, unnest(range(1, {count + 1})) AS n FROM repositories)"

    time = "arrow_cast(to_timestamp_micros((1600000000 + n * 400000) * 1000000), 'Timestamp(µs, \"UTC\")')"
    no_text = "CAST(NULL AS VARCHAR)"
    return {
        "repositories": f"""
            SELECT 'owner/' || name AS repo, name, name AS source, {no_text} AS url, 'clones/' || name AS clone_path,
              'tip' AS tip, false AS synthetic, 'MIT' AS license, 'done' AS status, {no_text} AS reason
            FROM (SELECT concat('project', value) AS name FROM range({repositories})) ORDER BY repo""",
        "changes": f"""
            SELECT repo, n AS pr, concat(n) AS label, 'pull_request' AS numbering, n AS pull_request,
              'squash' AS kind, n AS position, {sha("n - 1")} AS base_sha, {sha("n")} AS head_sha,
              [{sha("n")}] AS commits,
              concat(CASE WHEN n % 15 = 3 OR n % 3 > 0 THEN 'Add ' ELSE 'Fix ' END, 'the handling of case ', n) AS title,
              repeat(concat('The case ', stable_hash(concat(repo, n)), ' is now handled. '), 4) AS body,
              'An Author' AS author, {time} AS created_at, {time} AS landed_at, 'python' AS language,
              3 AS n_files, 2 AS n_source_files, CASE WHEN n % 12 = 0 THEN 0 ELSE 1 END AS n_test_files,
              0 AS n_missing_blobs, 5 + n * 37 % 90 AS lines_added, 3 AS lines_removed, [n + 1000] AS closes,
              {no_text} AS changelog, {no_text} AS changelog_kind, false AS is_revert, false AS is_backport
            FROM {numbered(3 * CHAINS_PER_REPOSITORY)}""",
        "history_edges": f"""
            SELECT repo, {sha("3 * n - 2")} AS pr1_head_sha, {sha("3 * n")} AS pr2_head_sha, 'szz' AS source,
              1 AS rank, 'szz' AS category, concat('PR1 wrote ', n, ' lines that PR2 changes') AS evidence,
              0.6 + 0.1 * ((n + ascii(right(repo, 1))) % 5) AS share, n AS lines
            FROM {numbered(CHAINS_PER_REPOSITORY)}""",
    }


def text(seed: str, length: int) -> str:
    start = zlib.crc32(seed.encode()) % (len(_TEXT) - length)
    return _TEXT[start : start + length]


def split_diff(row: Row) -> Row:
    chain = (int(row["head_sha"][-6:]) - 1) // 3
    return {
        "patch": text(row["head_sha"], 3000),
        "test_patch": text(row["base_sha"], 2000),
        "test_files": [f"tests/test_{text(row['clone_path'], 10)}_{chain}.py"],
        "runner": "pytest",
        "language": "python",
        "skipped_files": 0,
    }


def environment(row: Row) -> Row:
    """The demo's, so that the driver finds it installed, padded to the size of a real lock."""
    lock = text(row["repo"], 2000)
    described = json.loads(Path("environment.json").read_text()) | {"variables": {"PADDING": lock}}
    return {"environment": json.dumps(described), "install_cmd": lock, "lock": lock}


def run_tests(row: Row) -> Row:
    """PR1 of one chain in ten breaks no test. Of the others, one in three is not mended by the transplant.

    The edge case is older than PR1 in one chain in seven, and a regression in another. One in eleven has a flaky test.
    """
    file = row["test_files"][0]
    kind = zlib.crc32(file.encode())
    # 0 is PR1's base, 1 its head, 2 PR2's base and 3 its head.
    step = int(row["source_sha"][-6:]) - 3 * int(file[:-3].rsplit("_", 1)[1]) + bool(row["patch"])
    passes = {f"{text(f'{file}{number}', 28)}{number}": True for number in range(OLD_TESTS)}
    passes["new"] = step >= 1 or kind % 10 == 0
    passes["flaky"] = not (kind % 11 == 0 and step == 1 and row.get("attempt") == 2)
    if step >= 2 or row["overlay_sha"]:
        passes["edge"] = step == 3 or bool(row["transplant_head_sha"] and kind % 3) or (step, kind % 7) == (0, 1)
    failure = "AssertionError: " + text(f"{file}{step == 0 and kind % 7 > 0}", 300)
    tests = [
        {
            "test_id": f"{file[:-3].replace('/', '.')}::test_{name}",
            "file": file,
            "outcome": "passed" if passed else "failed",
            "message": "" if passed else failure,
        }
        for name, passed in sorted(passes.items())
    ]
    lists = {"tests": tests, "collection_errors": [], "missing_files": []}
    return {"state_status": "ran", "detail": "", "seconds": 1.5, "test_cmd": f"pytest {file}", **lists}


def test_change(row: Row) -> Row:
    sides = {"head": row["source_sha"], "base": row["base_sha"]}
    plain = {"patch": None, "overlay_sha": None, "transplant_head_sha": None}
    runs = [{"side": side, "attempt": 1, **run_tests(row | plain | {"source_sha": sha})} for side, sha in sides.items()]
    return {"test_files": row["test_files"], "attempts": 1, "runs": runs}


OPERATORS: dict[str, Callable[[Row], Row]] = {
    "split_diff": split_diff,
    "environment": environment,
    "test_change": test_change,
    "run_tests": run_tests,
    "grade": run_tests,
    "locate_cause": lambda _: {"trials": 2},
    "graft_fix": lambda _: {},
    "describe_change": lambda row: {"release_note": text(row["head_sha"], 200), "stated_names": ["case"]},
    "reword": lambda _: {"reworded": [], "unstated_members": []},
    "scan_leaks": lambda _: {"leaked_names": []},
    "mutate_fix": lambda row: {"mutants": row["max_mutants"], "mutants_caught": row["max_mutants"], "survivors": []},
    "find_recall": lambda _: {"recalled_names": [], "copies_humans": False},
}


def sbatch(arguments: list[str]) -> None:
    batch = Path(shlex.split(arguments[-1])[3])
    order = json.loads((batch / "order.json").read_text())
    operator = OPERATORS[order["blueprint"]["operator"]]
    (batch / "results").mkdir()
    for task in range(len(order["tasks"])):
        for key, row in json.loads((batch / f"{task}.json").read_text()):
            answer = operator(row)
            outcome = {"Done": answer} if answer else {"Rejected": {"reason": "nothing_to_try", "row": {}}}
            (batch / "results" / bytes(key).hex()).write_text(json.dumps({"Ok": outcome}))


if __name__ == "__main__":
    sbatch(sys.argv[1:])
