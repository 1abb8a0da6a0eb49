"""Runs the default pipeline on synthetic data of two sizes, beside DuckDB on the same files.

    python tests/benchmarks/scale.py [--candidates 10000 100000] [--foresight PATH] [--work DIR]

100,000 candidates give 10 million test outcomes. scale_data.py stands in for mining and for the tests; its
time is in the wall seconds and not in the CPU seconds. Needs `duckdb` and `jinja2`, and what the demo needs.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import scale_data
from harness import Cost, Foresight, Row, default_binary, git, median, print_table

REPEATS = 5
MINING_STAGES = re.compile(r"^\[stage\.(repositories|history)\]\n(.+\n)*", re.MULTILINE)


def shown(cost: Cost) -> str:
    return f"{cost.cpu:.3g} ({cost.wall:.3g})"


def comparable(rows: list[Row]) -> list[Row]:
    """The engines hash differently, so the leaderboard's digests are replaced by their order of appearance."""
    digests: dict[str, int] = {}
    return [
        row | {"benchmark": digests.setdefault(row["benchmark"], len(digests))} if "benchmark" in row else row
        for row in rows
    ]


def call_duckdb(function: str, *arguments: object) -> Any:
    import scale_duckdb

    return getattr(scale_duckdb, function)(*arguments)


class Bench:
    """A project whose pipeline is the default one with SQL in place of its two mining sources."""

    def __init__(self, binary: str, work: Path, candidates: int) -> None:
        self.work, self.foresight = work, Foresight(binary, work)
        # A child's peak memory counts its parent's, so DuckDB has a process of its own.
        self.duckdb = ProcessPoolExecutor(1)
        if (work / "printed").exists() and (work / "bin").is_dir():
            shutil.rmtree(work)
        (work / "bin").mkdir(parents=True)
        self.measure("run", "--until", "pr1_environments")
        found = self.foresight.sql("SELECT environment FROM pr1_environments WHERE status = 'done'")
        (work / "environment.json").write_text(found[0]["environment"])
        shutil.rmtree(work / "store")

        self.measure("init")
        part = work / "pipelines/parts/candidates.toml"
        repositories = candidates // scale_data.CHAINS_PER_REPOSITORY
        # `eval` asks for each clone, though the script reads none.
        for number in range(repositories):
            git(work, "init", "--bare", "--template=", f"clones/project{number}")
        tables = scale_data.mined_tables(repositories)
        stages = [f'[stage.{name}]\nsql = {json.dumps(sql)}\nnot_held_out = ["*"]\n' for name, sql in tables.items()]
        part.write_text(MINING_STAGES.sub("", part.read_text()) + "".join(stages))
        for name in tables:
            self.measure("run", "--until", name)

        operators = json.dumps(list(scale_data.OPERATORS))
        (work / "site.toml").write_text(f"operators = {operators}\nrows_per_task = 200\npoll_seconds = 0.01\n")
        sbatch = f'exec {shlex.join([sys.executable, scale_data.__file__])} "$@"'
        for name, script in {"sbatch": sbatch, "squeue": "", "scancel": "", "scontrol": ""}.items():
            (work / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (work / "bin" / name).chmod(0o755)

    def measure(self, *arguments: str) -> Cost:
        """The command's own cost. What it prints is left in the file `printed`."""
        environment = os.environ | {"PATH": f"{self.work / 'bin'}:{os.environ['PATH']}"}
        started = time.perf_counter()
        with open(self.work / "printed", "w") as printed:
            command = self.foresight.command(*arguments)
            child = subprocess.Popen(command, cwd=self.work, env=environment, stdout=printed)
        os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
        wall = time.perf_counter() - started
        ticks_of_children = Path(f"/proc/{child.pid}/stat").read_text().rsplit(")")[1].split()[13:15]
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode:
            raise SystemExit(f"{shlex.join(command)} failed")
        of_children = sum(map(int, ticks_of_children)) / os.sysconf("SC_CLK_TCK")
        return Cost(wall, usage.ru_utime + usage.ru_stime - of_children, usage.ru_maxrss / 1024)

    def baseline(self, function: str, *arguments: object) -> tuple[Cost, list[Row]]:
        cpu, wall, rows = self.duckdb.submit(call_duckdb, function, *arguments).result()
        return Cost(wall, cpu), rows

    def funnel(self) -> Cost:
        limit = f"--limit={scale_data.VALIDATED_PER_REPOSITORY}"
        return self.measure("run", limit, "--set=params.github=false", "--slurm=site.toml")

    def tables(self) -> dict[str, Any]:
        tables: dict[str, Any] = json.loads(max((self.work / "store/snapshots").iterdir()).read_text())["tables"]
        if unfinished := [name for name, table in tables.items() if table["failed"] or table["pending"]]:
            raise SystemExit(f"rows without an answer in {unfinished}: does scale_data.py lack an operator?")
        return tables

    def commands(self) -> dict[str, Cost]:
        costs = {"first run": self.funnel()}
        tables = self.tables()
        if not tables["test"]["rows"]:
            raise SystemExit("the sample is empty, so most reports would have nothing to read")
        reruns = [self.funnel() for _ in range(REPEATS)]
        if self.tables()["instances"] != tables["instances"]:
            raise SystemExit("a rerun changed `instances`")
        inputs = sorted({name for table in tables.values() for name in table["inputs"]})
        costs["unchanged rerun"] = median(reruns)
        costs["DuckDB: one scan of the stage inputs"] = self.baseline("scan", self.work / "store", inputs)[0]
        # PR1's patches come from a file, since those of `--predictions=gold` are not read for recall.
        self.measure("sql", "--format=jsonl", "SELECT instance_id, patch AS model_patch FROM instances")
        (self.work / "printed").replace(self.work / "pr1.jsonl")
        for run, predictions in {"empty": "empty", "pr1": "pr1.jsonl"}.items():
            grading = ["eval", f"--run={run}", f"--predictions={predictions}", "--split=all", "--slurm=site.toml"]
            costs["eval of every instance"] = self.measure(*grading)
        return costs

    def report(self, name: str) -> tuple[int, Cost, Cost]:
        """The number of rows, and what they cost here and in DuckDB."""
        ours, theirs = [], []
        for _ in range(REPEATS):
            ours.append(self.measure("sql", "--named", name, "--format=json"))
            cost, expected = self.baseline("report", self.work, self.work / "store", name)
            theirs.append(cost)
        rows = json.loads((self.work / "printed").read_text())
        if comparable(rows) != comparable(expected):
            raise SystemExit(f"{name}: DuckDB gives other rows")
        return len(rows), median(ours), median(theirs)


def benchmark(bench: Bench) -> None:
    costs = bench.commands()
    tables = bench.tables()
    counts = [f"{tables[name]['rows']:,} {name}" for name in ("candidates", "test_outcomes", "instances", "results")]
    print(", ".join(counts), end="\n\n")
    rows = [[name, shown(cost), f"{cost.mebibytes:.0f}" if cost.mebibytes else ""] for name, cost in costs.items()]
    print_table(["command", "CPU (wall) s", "peak MiB"], rows)
    rows = []
    for name in sorted(file.stem for file in (bench.work / "queries/reports").iterdir()):
        count, ours, theirs = bench.report(name)
        ratio = Cost(ours.wall / theirs.wall, ours.cpu / theirs.cpu)
        rows.append([name, f"{count:,}", shown(ours), shown(theirs), shown(ratio), f"{ours.mebibytes:.0f}"])
    print_table(["query", "rows", "CPU (wall) s", "DuckDB", "ratio", "peak MiB"], rows)
    sys.stdout.flush()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--candidates", type=int, nargs="+", default=[10_000, 100_000])
    parser.add_argument("--foresight", default=default_binary())
    parser.add_argument("--work", type=Path, help="keep the projects and stores in this folder, replacing earlier ones")
    arguments = parser.parse_args()
    binary = str(Path(shutil.which(arguments.foresight) or arguments.foresight).resolve())
    with tempfile.TemporaryDirectory() as temporary:
        for candidates in arguments.candidates:
            bench = Bench(binary, Path(arguments.work or temporary, str(candidates)).resolve(), candidates)
            with bench.duckdb:
                benchmark(bench)


if __name__ == "__main__":
    main()
