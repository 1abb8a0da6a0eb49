"""Adds up the funnels of stores, and prints the tables of the figures page.

    python tests/benchmarks/cpu_of.py DIR/NAME.jsonl foresight run --store DIR/NAME --repo OWNER/NAME --limit 20
    python tests/benchmarks/cpu_of.py DIR/NAME.jsonl foresight selfcheck --store DIR/NAME --split all --exclude
    python tests/benchmarks/rebuild.py DIR/*/

Each store holds one repository, which counts under the language of most of its validated chains.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from harness import Row, default_binary, print_table

ATTAINABILITY = ["proven", "partial", "refuted", "unknown"]
FUNNEL = ["candidates", "judged", "validated", "attempted", "with environments", "gradeable", "statement", "sample"]

# A chain is attempted if it gets as far as an install, and has environments unless one of them fails.
COUNTS = """
SELECT * FROM (
  SELECT
    count(*) AS validated,
    count(*) FILTER (WHERE pr2_environment IS NOT NULL OR reason = 'env_failed_pr2') AS attempted,
    count(*) FILTER (WHERE pr2_environment IS NOT NULL AND coalesce(reason, '') NOT LIKE 'env_failed%') AS "with environments",
    count(*) FILTER (WHERE gradeable) AS gradeable
  FROM executable WHERE coalesce(reason, '') NOT IN ('over_limit', 'unlikely_cause')
),
(SELECT count(*) AS candidates FROM candidates),
(SELECT count(*) AS judged FROM judged WHERE kept),
(SELECT count(*) AS statement FROM statement WHERE kept),
(SELECT count(*) AS sample FROM sample WHERE kept)
"""
CHAINS = """
SELECT repo, language, reason, attainability FROM executable
WHERE coalesce(reason, '') NOT IN ('over_limit', 'unlikely_cause')
"""
CHECKED = """
SELECT instance_id, bool_and(passed) AS passed FROM selfchecks
WHERE round = (SELECT max(round) FROM selfchecks) GROUP BY 1
"""


@dataclass
class Repository:
    name: str
    language: str
    counts: Counter[str]
    losses: Counter[str]


def read(binary: str, store: Path) -> Repository:
    def sql(query: str) -> list[Row]:
        rows: list[Row] = json.loads(
            subprocess.check_output([binary, "sql", "--store", store, "--format", "json", query])
        )
        return rows

    chains = sql(CHAINS)
    counts: Counter[str] = Counter(sql(COUNTS)[0])
    counts.update(chain["attainability"] for chain in chains if not chain.get("reason"))
    for line in Path(f"{store}.jsonl").read_text(encoding="utf-8").splitlines():
        cost = json.loads(line)
        counts[f"cpu of {cost['command'][0]}"] += cost["cpu"]
    if counts["cpu of selfcheck"]:
        checked = sql(CHECKED)
        counts.update({"checked": len(checked), "passed": sum(row["passed"] for row in checked)})
    [(language, _)] = Counter(chain["language"] for chain in chains if chain.get("language")).most_common(1)
    losses = Counter(chain["reason"] for chain in chains if chain.get("reason"))
    return Repository(chains[0]["repo"], language, counts, losses)


def cpu_minutes(counts: Counter[str], command: str, per: str) -> str:
    return f"{counts[f'cpu of {command}'] / 60 / counts[per]:.2f}" if counts[per] else ""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("stores", nargs="+", type=Path)
    parser.add_argument("--binary", default=default_binary())
    args = parser.parse_args()
    repositories = sorted((read(args.binary, store) for store in args.stores), key=lambda r: -r.counts["gradeable"])
    total = sum((repository.counts for repository in repositories), Counter[str]())

    languages = {
        language: sum((r.counts for r in repositories if r.language == language), Counter[str]())
        for language, _ in Counter(repository.language for repository in repositories).most_common()
    } | {"all": total}
    rows = [[name, *(f"{counts[name]:,}" for counts in languages.values())] for name in FUNNEL + ATTAINABILITY]
    rows.append(["CPU minutes per gradeable", *(cpu_minutes(c, "run", "gradeable") for c in languages.values())])
    print_table(["", *languages], rows)

    columns = ["validated", "gradeable", "proven", "checked", "passed"]
    print_table(
        ["repository", *columns, "CPU minutes per gradeable"],
        [
            [name, *(str(counts[column]) for column in columns), cpu_minutes(counts, "run", "gradeable")]
            for name, counts in [*((r.name, r.counts) for r in repositories), ("all", total)]
        ],
    )
    losses = sum((repository.losses for repository in repositories), Counter[str]())
    print_table(["reason", "chains"], [[reason, str(count)] for reason, count in losses.most_common()])
    print(f"the self-check takes {cpu_minutes(total, 'selfcheck', 'checked') or 'no'} CPU minutes per chain")


if __name__ == "__main__":
    main()
