"""Compares Foresight's reward sets with chains that were validated some other way.

The reference is JSON Lines with `repo`, `language`, `valid`, `earlier_pr`, `later_pr`, `pr1_head_sha`,
`pr2_head_sha` and `ANTICIPATION_FAIL_TO_PASS`, and optionally `FAIL_TO_PASS` and `n_pass_to_pass`.

    python tests/benchmarks/validated_chains.py chains.jsonl --clones 'clones/{owner}/{name}' --store DIR
"""

import argparse
import json
import subprocess
from pathlib import Path
from typing import Any

Row = dict[str, Any]
HELD_OUT = "ANTICIPATION_FAIL_TO_PASS"


def instance_id(row: Row) -> str:
    earlier = row["earlier_pr"] or row["pr1_head_sha"][:10]
    later = row["later_pr"] or row["pr2_head_sha"][:10]
    return f"{row['repo'].split('/')[1]}__{earlier}-{later}"


def validate(args: argparse.Namespace, reference: list[Row]) -> None:
    command = [args.foresight, "run", "--store", args.store, *args.run_arg]
    for repo in sorted({row["repo"] for row in reference}):
        owner, name = repo.split("/")
        command += ["--repo", f"{repo}={args.clones.format(owner=owner, name=name)}"]
    for row in reference:
        command += ["--only", instance_id(row)]
    subprocess.run(command, check=True)


def results(args: argparse.Namespace) -> dict[str, Row]:
    command = [args.foresight, "sql", "--store", args.store, "--format", "json", "SELECT * FROM executable"]
    rows = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return {row["instance_id"]: row for row in rows}


def compare(expected: Row, found: Row) -> bool:
    """Prints one chain, as found/expected counts and any differing tests."""
    ours, theirs = set(found.get(HELD_OUT) or []), set(expected[HELD_OUT])
    counts = [
        f"held out {len(ours)}/{len(theirs)}",
        f"fail-to-pass {len(found.get('FAIL_TO_PASS') or [])}/{len(expected.get('FAIL_TO_PASS', []))}",
        f"pass-to-pass {len(found.get('PASS_TO_PASS') or [])}/{expected.get('n_pass_to_pass', '?')}",
    ]
    fate = found.get("reason") or f"{found.get('attainability')} ({found.get('overlay_form')})"
    print(f"{'same' if ours == theirs else 'DIFFERS':8}{instance_id(expected):28}{', '.join(counts)}; {fate}")
    for sign, tests in [("+", ours - theirs), ("-", theirs - ours)]:
        for test in sorted(tests)[:5]:
            print(f"        {sign} {test}")
    return ours == theirs


def arguments(description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("reference", type=Path)
    parser.add_argument("--store", required=True)
    parser.add_argument("--clones", help="where each clone is; without it, the store is compared as it stands")
    parser.add_argument("--foresight", default="foresight")
    parser.add_argument("--run-arg", action="append", default=[], help="for `foresight run`: --run-arg=--jobs=2")
    return parser


def main() -> None:
    parser = arguments(__doc__)
    parser.add_argument("--language", default="python")
    parser.add_argument("--invalid", action="store_true", help="also take the rows that the reference rejects")
    args = parser.parse_args()

    lines = args.reference.read_text(encoding="utf-8-sig").splitlines()
    rows = [json.loads(line) for line in lines if line.strip()]
    reference = [row for row in rows if row["language"] == args.language and (row["valid"] or args.invalid)]
    if not reference:
        parser.error(f"{args.reference} has no {args.language} rows")
    if args.clones:
        validate(args, reference)
    found = results(args)
    same = sum(compare(row, found.get(instance_id(row), {"reason": "not in the store"})) for row in reference)
    print(f"{same} of {len(reference)} chains have the same {HELD_OUT}")


if __name__ == "__main__":
    main()
