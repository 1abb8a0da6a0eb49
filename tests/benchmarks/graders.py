"""Whether `eval`, the Harbor task and `eval_script` give each test the same outcome.

    python tests/benchmarks/graders.py STORE INSTANCE_ID...

Each instance is graded with no change, with PR1's patch and with the reference solution. The scripts run as a
task's container would run them, in a checkout that `foresight task install` has set up. It adds a run and a release
to the store, and ends with status 1 if the graders disagree. It makes the reference with `git apply`, so it cannot
take a chain whose files were moved between the two changes.
"""

from __future__ import annotations

import argparse
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import Row, default_binary

RUN = "graders"


def call(*args: str | Path, cwd: Path | None = None, stdin: str = "", **variables: str) -> str:
    done = subprocess.run(
        args, cwd=cwd, input=stdin.encode(), env=os.environ | variables, capture_output=True, check=False
    )
    if done.returncode:
        sys.exit(f"{shlex.join(map(str, args))}:\n{done.stderr.decode(errors='replace')[-4000:]}")
    return done.stdout.decode(errors="replace")


def outcomes(log: str) -> list[tuple[str, bool]]:
    lines = [line for line in log.split("\n") if line.startswith(("[PASSED] ", "[FAILED] "))]
    return [(line[9:].removesuffix("␃").replace("␊", "\n"), line.startswith("[PASSED]")) for line in lines]


def patches(row: Row, work: Path) -> list[str]:
    """No change, PR1, and PR1 with the fix."""
    git = ["git", "--git-dir", str(work / "tasks" / row["instance_id"] / "tests/states")]
    scratch = shutil.copytree(git[2], work / "states" / row["instance_id"])
    git[2], index = str(scratch), str(scratch / "index")
    call(*git, "read-tree", row["base_commit"], GIT_INDEX_FILE=index)
    made = [""]
    for patch in row["patch"], row["ported_patch"] or row["anticipation_patch"]:
        # A changelog seldom merges, and no test reads it.
        prose = [] if len(made) == 1 else [f"--exclude={name}" for name in ("*.md", "*.rst", "*.txt", "CHANGE*")]
        call(*git, "apply", "--cached", "--3way", *prose, stdin=patch, GIT_INDEX_FILE=index)
        made.append(call(*git, "diff-index", "--cached", "-p", "--binary", row["base_commit"], GIT_INDEX_FILE=index))
    return made


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("ids", nargs="+")
    parser.add_argument("--binary", default=default_binary())
    args = parser.parse_args()
    binary = Path(args.binary).resolve()

    def foresight(*words: str | Path) -> str:
        return call(binary, "--store", args.store, *words)

    def sql(query: str) -> list[Row]:
        rows: list[Row] = json.loads(foresight("sql", "--format", "json", query))
        return rows

    with tempfile.TemporaryDirectory() as scratch:
        work = Path(scratch)
        (work / "bin").mkdir()
        (work / "bin/foresight").symlink_to(binary)
        os.environ["PATH"] = f"{work / 'bin'}:{os.environ['PATH']}"
        chosen = "instance_id IN ('" + "', '".join(args.ids) + "')"
        foresight("export", work / "rows", "--where", chosen)
        foresight("export", work / "tasks", "--format", "harbor", "--where", chosen)
        rows = sql(f"SELECT * FROM '{work}/rows/data/test-00000-of-00001.parquet'")
        made = {row["instance_id"]: patches(row, work) for row in rows}
        for attempt in range(3):
            lines = [json.dumps({"instance_id": name, "model_patch": three[attempt]}) for name, three in made.items()]
            (work / f"{attempt}.jsonl").write_text("\n".join(lines))
        foresight("eval", "--run", RUN, "--split", chosen, *(f"--predictions={work}/{n}.jsonl" for n in range(3)))
        results = sql(f"SELECT * FROM results WHERE run = '{RUN}'")
        tests = sql(f"SELECT * FROM result_tests WHERE run = '{RUN}'")

        disagreements = 0
        for row in rows:
            name = row["instance_id"]
            task, checkout = work / "tasks" / name, work / "checkouts" / name
            checkout.mkdir(parents=True)
            call(task / "environment/foresight", "task", "install", task / "environment", cwd=checkout)
            script = row["eval_script"].replace("cd /testbed", "", 1)
            for attempt, (kind, patch) in enumerate(zip(["empty", "gold", "reference"], made[name], strict=True), 1):
                if kind == "gold":
                    call(task / "solution/solve.sh", cwd=checkout)
                elif patch:
                    call("git", "reset", "--quiet", "--hard", cwd=checkout)
                    call("git", "apply", cwd=checkout, stdin=patch)
                (result,) = [one for one in results if (one["instance_id"], one["attempt"]) == (name, attempt)]
                own = [one for one in tests if (one["instance_id"], one["attempt"]) == (name, attempt)]
                expected = [(one["test_id"], one["outcome"] == "passed") for one in own]
                by_harbor = outcomes(call(task / "tests/test.sh", work / "reward.json", cwd=checkout))
                rewards = json.loads((work / "reward.json").read_text())
                by_script = dict(outcomes(call("bash", "-s", cwd=checkout, stdin=script)))
                of_pr1 = [pair for pair, one in zip(expected, own, strict=True) if one["counts_for"] != "y"]
                agree = (
                    sorted(by_harbor) == sorted(expected)
                    and all(rewards[score] == result[score] for score in ("x", "y", "gap", "resolved", "anticipated"))
                    and all(by_script.get(test, False) == passed for test, passed in of_pr1)
                )
                disagreements += not agree
                print(
                    f"{name} {kind}: x {result['x']}, y {result['y']}, {'agree' if agree else 'DISAGREE'}", flush=True
                )
    sys.exit(disagreements > 0)


if __name__ == "__main__":
    main()
