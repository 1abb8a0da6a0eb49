"""Scores the miner on known pairs of a fix and its cause, beside `git blame -w`.

    python tests/benchmarks/mining_accuracy.py PAIRS.csv... --clones 'clones/{owner}/{name}'

A file of pairs has the columns `repo`, `pr1_head_sha` (or `introducing_commit`) and
`pr2_head_sha` (or `fix_commit`). Any commit of a change stands for that change.
"""

from __future__ import annotations

import argparse
import csv
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from harness import Foresight, Row, default_binary, git, print_table

NOT_SOURCE = re.compile(r"(^|/)(tests?|testing|__tests__|docs?)/|[._](test|spec)\.|\.(md|rst|txt|json|lock|ya?ml)$")


@dataclass
class Pair:
    repo: str
    cause: str
    fix: str
    # Every commit of the cause's change.
    cause_commits: set[str] = field(default_factory=set)
    ranks: dict[str, int] = field(default_factory=dict)
    stated_in_message: bool = False
    dropped: str | None = "not a candidate"
    blamed: list[str] = field(default_factory=list)
    blamed_latest: str = ""

    def rank(self, *sources: str) -> int:
        return min(self.ranks.get(source, sys.maxsize) for source in sources)


def read_pairs(path: Path) -> list[Pair]:
    def sha(row: Row, *names: str) -> str:
        value = next((row[name] for name in names if row.get(name)), "").strip()
        if not re.fullmatch(r"[0-9a-f]{40}", value):
            sys.exit(f"{path}: every row needs a full sha in `{'` or `'.join(names)}`")
        return str(value)

    with path.open(encoding="utf-8-sig", newline="") as file:
        return [
            Pair(
                row["repo"],
                sha(row, "pr1_head_sha", "introducing_commit"),
                sha(row, "pr2_head_sha", "fix_commit"),
            )
            for row in csv.DictReader(file)
        ]


def look_up(foresight: Foresight, pairs: list[Pair]) -> None:
    def listed(shas: set[str]) -> str:
        return ", ".join(f"'{sha}'" for sha in shas) or "''"

    known = listed({sha for pair in pairs for sha in (pair.cause, pair.fix)})
    changes = foresight.sql(
        f"SELECT repo, head_sha, commits, pr, title, body FROM changes WHERE array_has_any(commits, [{known}])"
    )
    change_of = {(row["repo"], sha): row for row in changes for sha in row["commits"]}
    heads = listed({row["head_sha"] for row in changes})
    edges = foresight.sql(f"SELECT * FROM edges WHERE pr2_head_sha IN ({heads})")
    chains = foresight.sql(
        "SELECT c.repo, c.pr1_head_sha, c.pr2_head_sha, coalesce(c.reason, j.reason) AS reason "
        "FROM candidates c LEFT JOIN judged j ON j.instance_id = c.instance_id "
        f"WHERE c.pr2_head_sha IN ({heads})"
    )
    for pair in pairs:
        cause, fix = change_of.get((pair.repo, pair.cause)), change_of.get((pair.repo, pair.fix))
        if not cause or not fix:
            pair.dropped = "not in the history of HEAD"
            continue
        key = (pair.repo, cause["head_sha"], fix["head_sha"])
        for row in edges + chains:
            if (row["repo"], row["pr1_head_sha"], row["pr2_head_sha"]) != key:
                continue
            if "rank" in row:
                pair.ranks[row["source"]] = row["rank"]
            else:
                pair.dropped = row["reason"]
        pair.cause_commits = set(cause["commits"])
        names = [sha[:7] for sha in cause["commits"]]
        names += [rf"{cause['pr']}\b"] if cause["pr"] else []
        message = f"{fix['title']}\n{fix['body']}"
        pair.stated_in_message = bool(re.search(rf"(?<!\d)({'|'.join(names)})", message))


def blame(clone: Path, pair: Pair) -> None:
    """The commits that last touched the source lines which the fix removes, by line count."""
    base = f"{pair.fix}^"
    lines: Counter[str] = Counter()
    for path in git(clone, "diff", "--name-only", "-z", "--no-renames", base, pair.fix).split("\0"):
        if not path or NOT_SOURCE.search(path):
            continue
        diff = git(clone, "diff", "-U0", "-w", base, pair.fix, "--", path)
        hunks = re.findall(r"^@@ -(\d+)(?:,(\d+))?", diff, re.MULTILINE)
        ranges = [f"-L{start},+{count or 1}" for start, count in hunks if count != "0"]
        if ranges:
            blamed = git(clone, "blame", "-w", "-l", "-s", "--root", *ranges, base, "--", path)
            lines.update(re.findall(r"^[0-9a-f]{40}", blamed, re.MULTILINE))
    pair.blamed = [sha for sha, _ in lines.most_common()]
    if lines:
        pair.blamed_latest = git(clone, "rev-list", "--no-walk", *lines)[:40]


def report(name: str, pairs: list[Pair], with_blame: bool) -> None:
    def share(holds: Callable[[Pair], bool], among: list[Pair] = pairs) -> str:
        count = sum(map(holds, among))
        return f"{count} of {len(among)} ({count / max(len(among), 1):.0%})"

    stated = [pair for pair in pairs if pair.stated_in_message]
    rows = [
        ["first edge of a source", share(lambda p: p.rank("szz", "reference") == 1)],
        ["within five edges of a source", share(lambda p: p.rank("szz", "reference") <= 5)],
        ["first `szz` edge", share(lambda p: p.rank("szz") == 1)],
        ["within five `szz` edges", share(lambda p: p.rank("szz") <= 5)],
        ["`reference` edge, if in the message", share(lambda p: "reference" in p.ranks, stated)],
        ["kept after `judged`", share(lambda p: p.dropped is None)],
    ]
    if with_blame:
        rows += [
            ["blame: any rank", share(lambda p: not p.cause_commits.isdisjoint(p.blamed))],
            ["blame: most lines", share(lambda p: not p.cause_commits.isdisjoint(p.blamed[:1]))],
            ["blame: latest (R-SZZ)", share(lambda p: p.blamed_latest in p.cause_commits)],
        ]
    print_table([name, "pairs"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="+", type=Path)
    parser.add_argument("--clones", required=True, help="a path with {owner} and {name} in it")
    parser.add_argument("--binary", default=default_binary())
    parser.add_argument("--work", type=Path, help="keep the store and the cache here")
    parser.add_argument("--no-blame", action="store_true", help="leave out the baseline")
    parser.add_argument("--misses", action="store_true", help="list the pairs that fell short")
    args = parser.parse_args()

    files = {path: read_pairs(path) for path in args.pairs}
    pairs = [pair for some in files.values() for pair in some]
    clones = {
        repo: Path(args.clones.format(owner=repo.split("/")[0], name=repo.split("/")[1]))
        for repo in sorted({pair.repo for pair in pairs})
    }
    with tempfile.TemporaryDirectory() as scratch:
        foresight = Foresight(args.binary, args.work or Path(scratch))
        named = [f"{repo}={clone}" for repo, clone in clones.items()]
        subprocess.run(foresight.run_command("judged", named), check=True, stdout=sys.stderr)
        look_up(foresight, pairs)
        [counts] = foresight.sql(
            "SELECT count(*) AS total, count(j.instance_id) AS judged, "
            "count(*) FILTER (WHERE j.kept) AS kept "
            "FROM candidates c LEFT JOIN judged j ON j.instance_id = c.instance_id"
        )
    for pair in [] if args.no_blame else pairs:
        blame(clones[pair.repo], pair)
    for path, some in files.items():
        report(path.name, some, with_blame=not args.no_blame)
        for pair in some if args.misses else []:
            if pair.rank("szz") != 1 or pair.dropped:
                print(pair.repo, pair.cause[:10], pair.fix[:10], pair.ranks, pair.dropped or "")
    print(
        f"Of {counts['total']} candidates, {counts['judged']} reach the judge and "
        f"{counts['kept']} ({counts['kept'] / max(counts['total'], 1):.0%}) are kept."
    )


if __name__ == "__main__":
    main()
