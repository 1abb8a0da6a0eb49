"""How often a fix's stated cause reaches validation when the statement is hidden from the miner.

    python tests/benchmarks/hidden_causes.py OWNER/NAME=CLONE... --tested 30

The causes are the changes that a fix's message or changelog blames for a regression or a bug, where both have
source and tests. Name repositories that played no part in fitting the ranking. Patterns find these statements and
are often wrong, so `--list` writes them out to be read, and `--causes` takes the rows that are left.
"""

from __future__ import annotations

import argparse
import csv
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from harness import Foresight, Row, default_binary, print_table

STATED = """
SELECT
  c.repo, c.pr1_head_sha, c.pr2_head_sha, CAST(date_part('year', c.pr2_created_at) AS INT) AS year,
  e.evidence, one.title AS cause, two.title AS fix
FROM candidates c
JOIN edges e ON e.pr1_head_sha = c.pr1_head_sha AND e.pr2_head_sha = c.pr2_head_sha
JOIN changes one ON one.head_sha = c.pr1_head_sha
JOIN changes two ON two.head_sha = c.pr2_head_sha
WHERE c.kept AND e.category IN ('regression', 'introduced') ORDER BY 1, 3, 2"""
TRACED = """
SELECT c.pr1_head_sha, c.pr2_head_sha, c.traced_rank, coalesce(c.reason, j.reason) AS reason
FROM candidates c LEFT JOIN judged j ON j.instance_id = c.instance_id"""
TESTED = """
SELECT c.pr1_head_sha, c.pr2_head_sha, c.reason, c.mining_category FROM chains c"""
PROBED = "SELECT l.pr2_head_sha FROM causes k JOIN likeliest l ON l.instance_id = k.instance_id"


def run_hidden(foresight: Foresight, until: str, fixes: list[str]) -> None:
    """Runs the funnel on these fixes alone, with no edge but those of line tracing."""
    listed = ", ".join(f"'{sha}'" for sha in fixes)
    query = foresight.work / "hidden.sql"
    query.write_text(f"SELECT * FROM history_edges WHERE source = 'szz' AND pr2_head_sha IN ({listed})")
    subprocess.run([*foresight.run_command(until, []), f"--set=edges.sql={query}"], check=True, stdout=sys.stderr)


def read_causes(path: Path) -> list[Row]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def share(count: int, total: int) -> str:
    return f"{count} of {total} ({count / max(total, 1):.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repos", nargs="+")
    parser.add_argument("--list", type=Path, help="write the stated causes to this CSV file, and stop")
    parser.add_argument("--causes", type=Path, help="take the causes from such a file")
    parser.add_argument("--tested", type=int, default=0, help="run the tests of this many fixes, drawn by seed")
    parser.add_argument("--since", type=int, default=2019, help="draw those from this year on")
    parser.add_argument("--binary", default=default_binary())
    parser.add_argument("--work", type=Path, help="keep the store and the cache here")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        foresight = Foresight(args.binary, (args.work or Path(scratch)).resolve())
        until = "history" if args.causes else "candidates"
        subprocess.run(foresight.run_command(until, args.repos), check=True, stdout=sys.stderr)
        if args.list:
            args.list.write_bytes(subprocess.check_output(foresight.command("sql", "--format", "csv", STATED)))
            return
        stated = read_causes(args.causes) if args.causes else foresight.sql(STATED)
        causes = {(row["pr1_head_sha"], row["pr2_head_sha"]) for row in stated}
        fixes = sorted({fix for _, fix in causes})

        def of_causes(query: str) -> list[Row]:
            return [row for row in foresight.sql(query) if (row["pr1_head_sha"], row["pr2_head_sha"]) in causes]

        def fixes_of(rows: list[Row]) -> set[str]:
            return {row["pr2_head_sha"] for row in rows}

        run_hidden(foresight, "judged", fixes)
        traced = of_causes(TRACED)
        kept = fixes_of([row for row in traced if row["reason"] is None])
        rows = [
            ["the first suspect", share(len(fixes_of([row for row in traced if row["traced_rank"] == 1])), len(fixes))],
            ["a suspect", share(len(fixes_of(traced)), len(fixes))],
            ["kept by `judged`", share(len(kept), len(fixes))],
        ]
        print("dropped for:", dict(Counter(row["reason"] for row in traced if row["reason"])))
        if args.tested:
            recent = sorted(fixes_of([row for row in stated if int(row["year"]) >= args.since]))
            drawn = random.Random(0).sample(recent, min(args.tested, len(recent)))
            run_hidden(foresight, "chains", drawn)
            selected = fixes_of([row for row in of_causes(TESTED) if row["reason"] is None])
            probed = fixes_of(foresight.sql(PROBED))
            rows += [
                ["validated, of the drawn fixes", share(len(selected), len(drawn))],
                ["kept by `judged`, of those whose tests ran", share(len(kept & probed), len(probed))],
                ["validated, of those whose tests ran", share(len(selected & probed), len(probed))],
            ]
    print_table(["the stated cause is", "fixes"], rows)


if __name__ == "__main__":
    main()
