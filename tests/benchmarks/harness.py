"""What the benchmarks share: running git and foresight, and what that costs."""

from __future__ import annotations

import json
import os
import statistics
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Row = dict[str, Any]


@dataclass
class Cost:
    wall: float
    cpu: float
    mebibytes: float = 0


def median(costs: list[Cost]) -> Cost:
    return Cost(
        statistics.median(cost.wall for cost in costs),
        statistics.median(cost.cpu for cost in costs),
        max(cost.mebibytes for cost in costs),
    )


def git(clone: Path, *args: str) -> str:
    """Git's output; empty if it fails, as it does on a blob that the clone lacks."""
    done = subprocess.run(["git", "-C", str(clone), *args], capture_output=True, check=False)
    return done.stdout.decode(errors="replace")


@dataclass
class Foresight:
    """The binary, with a store and a cache of its own in `work`, and no forge to ask."""

    binary: str
    work: Path

    def command(self, *args: str) -> list[str]:
        places = ["--store", str(self.work / "store"), "--cache", str(self.work / "cache")]
        return [self.binary, *args, *places]

    def run_command(self, until: str, repos: list[str]) -> list[str]:
        named = [f"--repo={repo}" for repo in repos]
        return self.command("run", "--until", until, "--set", "params.github=false", *named)

    def sql(self, query: str) -> list[Row]:
        output = subprocess.check_output(self.command("sql", "--format", "json", query))
        rows: list[Row] = json.loads(output)
        return rows


def default_binary() -> str:
    return os.environ.get("FORESIGHT_BIN", "target/release/foresight")


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in [header, ["---"] * len(header), *rows]:
        print("| " + " | ".join(row) + " |")
    print()
