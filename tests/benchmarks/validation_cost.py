"""Validates the same chains with an earlier build and with this one, each from an empty cache.

    python tests/benchmarks/validation_cost.py --baseline OLD_BINARY --work DIR --limit 3 OWNER/NAME=CLONE...

The baseline takes its likeliest chains, and this build then takes just those, with its fairness checks.
With --ranked it also takes as many by its own ranking. A run that DIR has already is not made again.
"""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

from harness import Foresight, Row, default_binary, print_table

CPU_OF = Path(__file__).resolve().with_name("cpu_of.py")
SETS = ["FAIL_TO_PASS", "ANTICIPATION_FAIL_TO_PASS"]
CHAINS = f"""
SELECT instance_id, reason, {", ".join(SETS)} FROM executable
WHERE coalesce(reason, '') NOT IN ('over_limit', 'before_since', 'unlikely_cause')
"""
# One run of a change's chosen tests on each side, for each chain.
FLOOR = """
SELECT coalesce(sum(seconds), 0) AS seconds FROM state_runs
WHERE attempt_number = 1 AND state IN ('pr1_head', 'pr1_base', 'pr2_head', 'pr2_base')
"""


def measure(foresight: Foresight, repo: str, flags: list[str]) -> Counter[str]:
    """The run's CPU seconds, those of the program itself, and the megabytes that it has installed."""
    ledger = foresight.work / "cost.jsonl"
    if not ledger.exists():
        unfinished = ledger.with_suffix(".partial")
        foresight.work.mkdir(parents=True, exist_ok=True)
        run = foresight.command("run", "--jobs=1", "--set=params.github=false", f"--repo={repo}", *flags)
        timed = [sys.executable, str(CPU_OF), str(unfinished), *run]
        with (foresight.work / "run.log").open("w") as log:
            subprocess.run(timed, check=True, stdout=log, stderr=log)
        unfinished.rename(ledger)
    cost = json.loads(ledger.read_text().splitlines()[-1])
    size = subprocess.check_output(["du", "-sm", foresight.work / "cache/environments"]).split()[0]
    return Counter(cpu=round(cost["cpu"]), own=round(cost["own_cpu"]), megabytes=int(size))


def sampled(foresight: Foresight) -> int:
    return len(foresight.sql("SELECT instance_id FROM sample WHERE kept"))


def differences(old: Row, new: Row) -> list[str]:
    if old.get("reason") or new.get("reason"):
        fates = [chain.get("reason") or "gradeable" for chain in (old, new)]
        return [] if all(chain.get("reason") for chain in (old, new)) else [" -> ".join(fates)]
    changed = [name for name in SETS if set(old[name]) != set(new[name])]
    return [
        f"{name}: {sorted(set(old[name]) - set(new[name]))} -> {sorted(set(new[name]) - set(old[name]))}"
        for name in changed
    ]


def compare(args: argparse.Namespace, repo: str) -> Counter[str]:
    work = args.work / repo.partition("=")[0].replace("/", "+")
    old, new = Foresight(args.baseline, work / "old"), Foresight(args.binary, work / "new")
    costs = {"old": measure(old, repo, [f"--limit={args.limit}"])}
    chains = {chain["instance_id"]: chain for chain in old.sql(CHAINS)}
    # No chain is as late as this, so only those that are added have a turn.
    costs["new"] = measure(new, repo, ["--since=2200-01-01", *(f"--add={name}" for name in chains)])
    found = {chain["instance_id"]: chain for chain in new.sql(CHAINS)}
    for name, chain in chains.items():
        for difference in differences(chain, found.get(name, {"reason": "not validated"})):
            print(f"{name}: {difference}")
    counts = Counter(chains=len(chains), fair=sampled(new), floor=round(new.sql(FLOOR)[0]["seconds"]))
    if args.ranked:
        ranked = Foresight(args.binary, work / "ranked")
        costs["ranked"] = measure(ranked, repo, [f"--limit={args.limit}"])
        counts["ranked fair"] = sampled(ranked)
    return counts + Counter({f"{run} {name}": value for run, cost in costs.items() for name, value in cost.items()})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repos", nargs="+", metavar="OWNER/NAME=CLONE")
    parser.add_argument("--baseline", required=True)
    parser.add_argument("--binary", default=default_binary())
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--limit", type=int, default=3)
    parser.add_argument("--ranked", action="store_true")
    args = parser.parse_args()
    args.work, args.baseline, args.binary = args.work.resolve(), *map(os.path.abspath, [args.baseline, args.binary])
    args.repos = [f"{name}={Path(clone).resolve()}" for name, _, clone in (repo.partition("=") for repo in args.repos)]
    # In a checkout, both builds would take its pipelines for their own.
    args.work.mkdir(parents=True, exist_ok=True)
    os.chdir(args.work)
    found = {repo.partition("=")[0]: compare(args, repo) for repo in args.repos}
    found["all"] = sum(found.values(), Counter[str]())
    columns = ["chains", "fair", "old cpu", "new cpu", "old own", "new own", "floor", "old megabytes", "new megabytes"]
    columns += ["ranked fair", "ranked cpu"] if args.ranked else []
    print_table(
        ["", *columns], [[name, *(str(counts[column]) for column in columns)] for name, counts in found.items()]
    )


if __name__ == "__main__":
    main()
