"""Runs a command, and appends its CPU and wall seconds to a file of JSON lines. `own_cpu` leaves out what it started.

    python tests/benchmarks/cpu_of.py costs.jsonl foresight run ...

`time` misses the tests: a sandbox's first process is orphaned, and its seconds go to whoever adopts it.
"""

import ctypes
import json
import os
import resource
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    ledger, *command = sys.argv[1:]
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        sys.exit("this system cannot adopt orphans")
    started, child, status = time.perf_counter(), subprocess.Popen(command), 1
    # A run that is stopped has cost something too.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: os.kill(child.pid, number))
    own_ticks = 0
    with suppress(ChildProcessError):
        while ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOWAIT):
            if ended.si_pid == child.pid:
                own_ticks = sum(map(int, Path(f"/proc/{child.pid}/stat").read_text().rpartition(")")[2].split()[11:13]))
            pid, ending = os.waitpid(ended.si_pid, 0)
            if pid == child.pid:
                status = child.returncode = os.waitstatus_to_exitcode(ending)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = {"command": command[1:], "cpu": usage.ru_utime + usage.ru_stime, "wall": time.perf_counter() - started}
    cost["own_cpu"] = own_ticks / os.sysconf("SC_CLK_TCK")
    with open(ledger, "a", encoding="utf-8") as file:
        file.write(json.dumps(cost) + "\n")
    sys.exit(status)


if __name__ == "__main__":
    main()
