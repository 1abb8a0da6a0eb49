"""Scores the rules judge on labelled chains that a store has validated.

    foresight run --repo CLONE... --only ID... --until validated_rules --store STORE
    python tests/benchmarks/mining_rules.py LABELS.jsonl --store STORE

Each line of the labels has `pr1_head_sha`, `pr2_head_sha` and `reading`, which is
`missed_edge_case` for a real chain. `--only` takes chains past every gate, so the gates on edges,
verdicts and attainability are applied here.
"""

from __future__ import annotations

import argparse
import json
import subprocess
from pathlib import Path

from harness import default_binary, print_table

QUERY = """
SELECT c.instance_id, c.pr1_head_sha, c.pr2_head_sha, coalesce(
  CASE WHEN coalesce(c.traced_rank <= 3, false) OR c.reference <> 'mention'
    OR (c.reference IS NOT NULL AND c.traced_rank IS NOT NULL) THEN NULL ELSE 'not mined' END,
  nullif(r.eligibility, 'clean'), nullif(r.attribution, 'A'),
  nullif(v.eligibility, 'clean'), nullif(v.attribution, 'A')) AS dropped
FROM validated_rules v
JOIN rule_verdicts r ON r.instance_id = v.instance_id
JOIN candidates c ON c.instance_id = v.instance_id
ORDER BY c.instance_id
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("labels", type=Path)
    parser.add_argument("--store", required=True)
    parser.add_argument("--binary", default=default_binary())
    args = parser.parse_args()

    labels = [json.loads(line) for line in args.labels.read_text("utf-8-sig").splitlines() if line.strip()]
    readings = {(row["pr1_head_sha"], row["pr2_head_sha"]): row["reading"] for row in labels}
    output = subprocess.check_output([args.binary, "sql", "--format", "json", "--store", args.store, QUERY])
    chains = [
        [row["instance_id"], reading, row["dropped"] or "kept"]
        for row in json.loads(output)
        if (reading := readings.get((row["pr1_head_sha"], row["pr2_head_sha"])))
    ]
    print_table(["chain", "reading", "rules"], chains)
    kept = [reading for _, reading, verdict in chains if verdict == "kept"]
    real = sum(reading == "missed_edge_case" for _, reading, _ in chains)
    print(f"{kept.count('missed_edge_case')} of the {len(kept)} kept are real, out of {real} real chains.")


if __name__ == "__main__":
    main()
