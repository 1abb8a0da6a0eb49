"""Times `foresight eval --predictions gold` beside the bare test commands of the same instances.

    python tests/benchmarks/grading.py STORE [--instances N] [--rounds N] [--foresight PATH]

STORE is only read. It needs pytest instances; one is taken for each PR1, so that no test run is
shared. Both sides run one job at a time, in environments that are installed beforehand, on sources
with no bytecode. The bare side is timed for its test commands alone: no checkout, no sandbox.
"""

import argparse
import json
import os
import shlex
import shutil
import statistics
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

TARGET = 1.15
# As the grader passes them: pytest's own tracebacks are slow to make.
PYTEST_FLAGS = ["--continue-on-collection-errors", "--tb=native"]
INSTANCES = """
SELECT instance_id, clone_path, pr1_head_sha, pr2_head_sha, install_cmd, pr1_test_files,
       anticipation_test_files
FROM (SELECT *, row_number() OVER (PARTITION BY pr1_head_sha ORDER BY instance_id) AS place
      FROM instances WHERE gradeable AND runner = 'pytest' AND overlay_form = 'files')
WHERE place = 1 ORDER BY stable_hash(instance_id) LIMIT {limit}
"""


@dataclass
class Instance:
    instance_id: str
    clone_path: str
    pr1_head_sha: str
    pr2_head_sha: str
    install_cmd: str
    pr1_test_files: list[str]
    anticipation_test_files: list[str]


def run(*command: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(command, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def install(instance: Instance, tree: Path) -> bool:
    run("git", "clone", "--quiet", "--shared", "--no-checkout", instance.clone_path, tree)
    run("git", "checkout", "--quiet", instance.pr1_head_sha, cwd=tree)
    # uv finds pyenv's other versions only if they are on the path.
    pyenv = sorted(Path.home().glob(".pyenv/versions/3*/bin"))
    path = shlex.quote(os.pathsep.join([*map(str, pyenv), os.environ["PATH"]]))
    program = shlex.quote(shutil.which("uv") or "uv")
    uv = f'uv() {{ PATH={path} {program} --quiet "$@"; }}'
    if subprocess.run(["sh", "-c", f"{uv}; {instance.install_cmd}"], cwd=tree, check=False).returncode:
        print(f"{instance.instance_id} is left out: its install_cmd fails outside the sandbox")
        return False
    # The first run compiles the installed packages.
    time_tests(tree, ["--collect-only", *instance.pr1_test_files])
    return True


def time_tests(tree: Path, files: list[str]) -> float:
    for name in run("git", "ls-files", "--others", "--directory", cwd=tree).splitlines():
        if name.endswith("__pycache__/"):
            shutil.rmtree(tree / name)
    command = [".venv/bin/python", "-m", "pytest", *PYTEST_FLAGS, *files]
    started = time.perf_counter()
    # Linux shares a busy machine between sessions, and a sandboxed job has its own.
    done = subprocess.run(command, cwd=tree, capture_output=True, text=True, check=False, start_new_session=True)
    seconds = time.perf_counter() - started
    if done.returncode not in (0, 1) and "conftest" not in done.stderr:
        raise SystemExit(f"{tree.name}: the bare command ran no tests:\n{done.stderr}")
    return seconds


def time_bare(instance: Instance, tree: Path) -> float:
    run("git", "reset", "--quiet", "--hard", instance.pr1_head_sha, cwd=tree)
    seconds = time_tests(tree, instance.pr1_test_files)
    folders = {str(Path(file).parent) for file in instance.anticipation_test_files}
    run("git", "checkout", "--quiet", instance.pr2_head_sha, "--", *folders, cwd=tree)
    return seconds + time_tests(tree, instance.anticipation_test_files)


def time_grading(foresight: str, store: Path, instances: list[Instance], name: str) -> float:
    (store / "memo/grade.log").unlink(missing_ok=True)
    only = [f"--only={instance.instance_id}" for instance in instances]
    arguments = ["eval", "--run", name, "--predictions", "gold", "--jobs", "1", "--format", "json"]
    started = time.perf_counter()
    scores = json.loads(run(foresight, *arguments, *only, "--store", store))
    seconds = time.perf_counter() - started
    resolved = next(score for score in scores if score["metric"] == "resolved")
    if resolved["value"] != 100 or resolved["faults"]:
        raise SystemExit(f"the gold patches did not all pass: {resolved}")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store", type=Path)
    parser.add_argument("--instances", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--foresight", default="foresight")
    options = parser.parse_args()
    # It would make the bare side compile its packages on every run.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    with tempfile.TemporaryDirectory() as temporary:
        work = Path(temporary)
        store = shutil.copytree(options.store, work / "store", symlinks=True)
        query = INSTANCES.format(limit=options.instances)
        rows = json.loads(run(options.foresight, "sql", query, "--format=json", "--store", store))
        instances = [Instance(**row) for row in rows]
        instances = [instance for instance in instances if install(instance, work / instance.instance_id)]
        if not instances:
            raise SystemExit("the store has no instance to time")
        time_grading(options.foresight, store, instances, "installs")

        ratios = []
        for number in range(1, options.rounds + 1):
            bare = sum(time_bare(instance, work / instance.instance_id) for instance in instances)
            graded = time_grading(options.foresight, store, instances, f"round-{number}")
            ratios.append(graded / bare)
            print(f"round {number}: bare {bare:.1f} s, graded {graded:.1f} s", flush=True)

    ratio = statistics.median(ratios)
    print(f"{len(instances)} instances: grading takes {ratio:.2f} times as long (target {TARGET})")
    raise SystemExit(ratio > TARGET)


if __name__ == "__main__":
    main()
