"""Prints the funnel of a store by language, its losses, its sample and its cost, as Markdown tables.

    python tests/benchmarks/cpu_of.py COSTS.jsonl foresight run --store STORE --repo OWNER/NAME ...
    python tests/benchmarks/cpu_of.py COSTS.jsonl foresight selfcheck --store STORE
    python tests/benchmarks/funnel_by_language.py STORE COSTS.jsonl

A repository and its candidates count under the language of most of its changes, and a validated chain under
its own. The sample is counted as it was drawn, with any chains that the self-check has excluded since.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path

from harness import Row, default_binary, print_table

REPOSITORY_STAGES = ["repositories", "candidates", "judged"]
CHAIN_STAGES = ["validated", "with environments", "gradeable", "proven", "sampled", "verified"]

REPOSITORIES = """
SELECT coalesce(language, 'unknown') AS language, 1 AS repositories, candidates, judged
FROM repositories
LEFT JOIN (
  SELECT repo, language, row_number() OVER (PARTITION BY repo ORDER BY count(*) DESC, language) AS place
  FROM changes WHERE language IS NOT NULL GROUP BY repo, language
) l ON l.repo = repositories.repo AND place = 1
LEFT JOIN (SELECT repo, count(*) AS candidates FROM candidates GROUP BY repo) c ON c.repo = repositories.repo
LEFT JOIN (
  SELECT candidates.repo, count(*) AS judged FROM judged JOIN candidates USING (instance_id)
  WHERE judged.kept GROUP BY candidates.repo
) j ON j.repo = repositories.repo
"""
# PR2's environment comes first, and a chain that PR2's tests rule out never asks for PR1's.
CHAINS = """
SELECT
  e.repo, coalesce(e.language, c.language, 'unknown') AS language, true AS validated,
  e.pr2_environment IS NOT NULL AND coalesce(e.reason, '') NOT LIKE 'env_failed%' AS "with environments",
  e.gradeable, i.attainability = 'proven' AS proven, i.in_sample AS sampled, i.verified,
  CASE WHEN NOT e.kept THEN 'executable' WHEN s.kept IS NOT TRUE THEN 'statement' ELSE 'sample' END AS gate,
  coalesce(e.reason, s.reason, sample.reason, 'no reason given') AS reason
FROM executable e
JOIN chains c ON c.instance_id = e.instance_id
LEFT JOIN statement s ON s.instance_id = e.instance_id
LEFT JOIN sample ON sample.instance_id = e.instance_id
LEFT JOIN mined_instances i ON i.instance_id = e.instance_id
WHERE c.reason IS NULL
"""
HAS_ROUNDS = "SELECT table_name FROM information_schema.tables WHERE table_name = 'selfchecks'"
ROUNDS = """
SELECT round, count(*) AS checked, count(*) FILTER (WHERE passed) AS passed
FROM (SELECT round, bool_and(passed) AS passed FROM selfchecks GROUP BY round, instance_id)
GROUP BY round ORDER BY round
"""


@dataclass
class Store:
    binary: str
    path: str

    def sql(self, query: str) -> list[Row]:
        command = [self.binary, "sql", "--store", self.path, "--format", "json", query]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode:
            raise SystemExit(done.returncode)
        rows: list[Row] = json.loads(done.stdout)
        return rows


def print_funnel(repositories: list[Row], chains: list[Row]) -> None:
    stages = REPOSITORY_STAGES + CHAIN_STAGES
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in repositories + chains:
        counts[row["language"]].update({stage: int(row.get(stage) or 0) for stage in stages})
    languages = sorted(counts, key=lambda name: (-counts[name]["sampled"], -counts[name]["validated"], name))
    columns = [*(counts[language] for language in languages), sum(counts.values(), Counter[str]())]
    print_table(["", *languages, "all"], [[stage, *(f"{column[stage]:,}" for column in columns)] for stage in stages])


def print_losses(chains: list[Row]) -> None:
    losses = Counter((chain["reason"], chain["gate"]) for chain in chains if not chain.get("sampled"))
    ordered = sorted(losses.items(), key=lambda loss: (-loss[1], loss[0]))
    rows = [[f"`{reason}`", f"`{gate}`", f"{count:,}"] for (reason, gate), count in ordered]
    print_table(["a validated chain is lost to", "at", "chains"], [*rows, ["all", "", f"{losses.total():,}"]])


def print_sample(sample: Counter[str]) -> None:
    ordered = sorted(sample.items(), key=lambda entry: (-entry[1], entry[0]))
    largest = f"{ordered[0][0]}, {ordered[0][1] / sample.total():.1%}" if ordered else ""
    listed = ", ".join(f"{repo} {count}" for repo, count in ordered)
    header = ["sampled", "repositories", "largest share", "chains of each"]
    print_table(header, [[f"{sample.total():,}", str(len(sample)), largest, listed]])


def print_rounds(rounds: list[Row]) -> None:
    rows = [[str(row["round"]), f"{row['checked']:,}", f"{row['passed']:,}"] for row in rounds]
    print_table(["round of the self-check", "chains", "passed"], rows or [["none", "0", "0"]])


def print_costs(ledger: Path, sampled: int, rounds: list[Row]) -> None:
    try:
        costs = [json.loads(line) for line in ledger.read_text(encoding="utf-8").splitlines()]
    except FileNotFoundError:
        raise SystemExit(f"{ledger} does not exist: cpu_of.py writes it when its command ends") from None
    rows = []
    for command, checked in {"run": 0, "selfcheck": sum(row["checked"] for row in rounds)}.items():
        seconds = [cost["cpu"] for cost in costs if command in cost["command"]]
        minutes = sum(seconds) / 60
        shares = [f"{minutes / chains:.2f}" if chains and seconds else "" for chains in (sampled, checked)]
        rows.append([f"`{command}`", str(len(seconds)), f"{minutes:,.1f}", *shares])
    print_table(["command", "times run", "CPU minutes", "per sampled chain", "per chain and round"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("store")
    parser.add_argument("costs", type=Path, help="the ledger that cpu_of.py writes")
    parser.add_argument("--binary", default=default_binary())
    args = parser.parse_args()
    store = Store(args.binary, args.store)
    chains = store.sql(CHAINS)
    sample = Counter(chain["repo"] for chain in chains if chain.get("sampled"))
    rounds = store.sql(ROUNDS) if store.sql(HAS_ROUNDS) else []
    print_funnel(store.sql(REPOSITORIES), chains)
    print_losses(chains)
    print_sample(sample)
    print_rounds(rounds)
    print_costs(args.costs, sample.total(), rounds)


if __name__ == "__main__":
    main()
