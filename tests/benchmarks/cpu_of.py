"""Runs a command, and appends its CPU and wall seconds to a file of JSON lines.

    python tests/benchmarks/cpu_of.py costs.jsonl foresight run ...

`time` misses the tests: a sandbox's first process is orphaned, and its seconds go to whoever adopts it.
"""

import ctypes
import json
import os
import resource
import subprocess
import sys
import time
from contextlib import suppress

PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    ledger, *command = sys.argv[1:]
    if ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        sys.exit("this system cannot adopt orphans")
    started, child, status = time.perf_counter(), subprocess.Popen(command), 1
    with suppress(ChildProcessError):
        while True:
            pid, ending = os.wait()
            if pid == child.pid:
                status = child.returncode = os.waitstatus_to_exitcode(ending)
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = {"command": command[1:], "cpu": usage.ru_utime + usage.ru_stime, "wall": time.perf_counter() - started}
    with open(ledger, "a", encoding="utf-8") as file:
        file.write(json.dumps(cost) + "\n")
    sys.exit(status)


if __name__ == "__main__":
    main()
