"""Times validation beside running every state for every chain, and says how busy the cores were.

    python tests/benchmarks/validation_speed.py [--limit N] CLONE...

Both runs start from copies of one store that is mined and has its environments, so neither waits for a
download. Busy time is the whole machine's, from /proc/stat: run nothing else meanwhile.
"""

from __future__ import annotations

import argparse
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from harness import Foresight, default_binary, print_table

# The baseline has only the card's states.
CARD_ONLY = ["--set=params.fair=false", "--set=params.locate_causes=false"]


def ticks() -> tuple[int, int]:
    """The clock ticks that all cores have spent so far: at work, and in all."""
    user, nice, system, idle, iowait, irq, softirq = map(int, Path("/proc/stat").read_text().split()[1:8])
    busy = user + nice + system + irq + softirq
    return busy, busy + idle + iowait


def measure(command: list[str]) -> tuple[float, float]:
    """Seconds, and the share of them for which the cores were busy."""
    started, before = time.perf_counter(), ticks()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    busy, total = (now - then for now, then in zip(ticks(), before))
    return time.perf_counter() - started, busy / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repos", nargs="+", metavar="[OWNER/NAME=]CLONE")
    parser.add_argument("--limit", type=int, default=0, help="only the likeliest N chains of each repository")
    parser.add_argument("--cache", type=Path, help="a cache to keep environments in")
    parser.add_argument("--binary", default=default_binary())
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        pipeline = work / "pipelines/every_state.toml"
        pipeline.parent.mkdir()
        shutil.copy(Path(__file__).with_name(pipeline.name), pipeline)
        if args.cache:
            args.cache.mkdir(parents=True, exist_ok=True)
            (work / "cache").symlink_to(args.cache.resolve())
        foresight = Foresight(args.binary, work)

        def run(until: str) -> tuple[float, float]:
            limit = f"--set=params.limit={args.limit}"
            return measure([*foresight.run_command(until, args.repos), str(pipeline), limit, *CARD_ONLY])

        run("every_pr2_environment")
        shutil.copytree(work / "store", work / "prepared", symlinks=True)
        rows, times = [], []
        for name, stage in [("validation", "executable"), ("every state", "every_state")]:
            seconds, busy = run(stage)
            [count] = foresight.sql(
                "SELECT sum(rows_computed) AS runs FROM stage_runs WHERE run_id = (SELECT max(run_id) FROM stage_runs) "
                "AND stage <> 'state_runs' AND (ends_with(stage, '_runs') OR stage = 'every_state')"
            )
            if stage == "executable":
                [chains] = foresight.sql(
                    "SELECT count(runner) AS tried, count(*) FILTER (WHERE gradeable) AS kept FROM executable"
                )
            rows.append([name, str(count["runs"]), f"{seconds:.0f} s", f"{busy:.0%}"])
            times.append(seconds)
            shutil.rmtree(work / "store")
            shutil.copytree(work / "prepared", work / "store", symlinks=True)
    print_table(["", "states run", "wall time", "cores busy"], rows)
    print(
        f"{chains['tried']} chains, {chains['kept']} gradeable; validation is {times[1] / times[0]:.2f} times as fast"
    )


if __name__ == "__main__":
    main()
