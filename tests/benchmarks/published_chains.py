"""Validates published chains, and compares the sizes of their reward sets with the published ones.

The CSV has `repo`, `earlier_pr`, `later_pr`, `n_fail_to_pass`, `n_pass_to_pass` and `n_anticipation`.

    python tests/benchmarks/published_chains.py chains.csv --clones 'clones/{owner}/{name}' --store DIR
"""

import csv
from collections import Counter

from validated_chains import HELD_OUT, Row, arguments, instance_id, results, validate


def size(chain: Row, name: str) -> int:
    return len(chain.get(name) or [])


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--repo", action="append", help="take only this repository's rows")
    args = parser.parse_args()
    with args.reference.open(encoding="utf-8-sig", newline="") as file:
        reference = [row for row in csv.DictReader(file) if not args.repo or row["repo"] in args.repo]
    if not reference:
        parser.error(f"{args.reference} has no such rows")
    if args.clones:
        validate(args, reference)

    found = results(args)
    gradeable: Counter[str] = Counter()
    same = 0
    print(f"{'chain':26}{'held out':>10}{'PR1 tests':>12}  outcome (counts are found/published)")
    for row in reference:
        chain = found.get(instance_id(row), {"reason": "not in the store"})
        # Published fail-to-pass tests include those that only failed to load, so the sum is compared.
        own = size(chain, "FAIL_TO_PASS") + size(chain, "PASS_TO_PASS")
        own_counts = f"{own}/{int(row['n_fail_to_pass']) + int(row['n_pass_to_pass'])}"
        held_out = f"{size(chain, HELD_OUT)}/{row['n_anticipation']}"
        print(f"{instance_id(row):26}{held_out:>10}{own_counts:>12}  {chain.get('reason') or chain['attainability']}")
        if chain.get("gradeable"):
            gradeable[chain["attainability"]] += 1
            same += size(chain, HELD_OUT) == int(row["n_anticipation"])
    kinds = ", ".join(f"{count} {kind}" for kind, count in gradeable.most_common())
    print(f"{gradeable.total()} of {len(reference)} are gradeable ({kinds}); {same} hold out as many tests")


if __name__ == "__main__":
    main()
