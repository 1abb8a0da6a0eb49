"""Times a run in waves beside one pass, and kills it on the way to see what it has by then.

    python tests/benchmarks/waves.py --limit 12 [--set STAGE.KEY=VALUE] CLONE...

Each starts from an empty store and an empty cache. The run in waves is killed after a quarter of the
time of the one pass, exported, and started again; its time is that of both starts. Run nothing else meanwhile.
"""

from __future__ import annotations

import argparse
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Foresight, Row, default_binary, print_table

COUNTS = """
SELECT * FROM
    (SELECT count(*) AS validated FROM selected), (SELECT count(*) AS gradeable FROM instances),
    (SELECT count(*) AS sampled FROM test)
"""


def run(command: list[str], kill_after: float | None = None) -> float:
    started = time.perf_counter()
    try:
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=kill_after)
    except subprocess.TimeoutExpired:
        print("killed", flush=True)
    return time.perf_counter() - started


def described(name: str, seconds: float, foresight: Foresight) -> list[str]:
    counts: Row = foresight.sql(COUNTS)[0]
    return [name, f"{seconds:.0f} s", *(str(count) for count in counts.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repos", nargs="+", metavar="[OWNER/NAME=]CLONE")
    parser.add_argument("--limit", type=int, required=True, help="the likeliest N chains of each repository")
    parser.add_argument("--set", action="append", default=[], help="a setting for both runs")
    parser.add_argument("--binary", default=default_binary())
    args = parser.parse_args()

    flags = [f"--limit={args.limit}", *(f"--repo={repo}" for repo in args.repos)]
    flags += [f"--set={setting}" for setting in ["params.github=false", *args.set]]
    with tempfile.TemporaryDirectory() as folder:
        whole, waves = (Foresight(args.binary, Path(folder) / name) for name in ["whole", "waves"])
        one_pass = run(whole.command("run", *flags, "--set=wave.waves=false"))
        rows = [described("one pass", one_pass, whole)]

        seconds = run(waves.command("run", *flags), kill_after=one_pass / 4)
        subprocess.run(waves.command("export", str(waves.work / "early")), check=True)
        rows.append(described("waves, when killed", seconds, waves))
        seconds += run(waves.command("run"))
        rows.append(described("waves", seconds, waves))

        sets = 'SELECT instance_id, "FAIL_TO_PASS", "ANTICIPATION_FAIL_TO_PASS" FROM test ORDER BY 1'
        print_table(["", "wall time", "validated", "gradeable", "sampled"], rows)
        print(f"waves take {seconds / one_pass:.2f} times as long")
        print("the samples are", "the same" if whole.sql(sets) == waves.sql(sets) else "different")


if __name__ == "__main__":
    main()
