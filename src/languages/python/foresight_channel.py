"""How Python's launchers report. The prefix keeps it from hiding a module of the project."""

import hashlib
import json
import os
import re
import time
from typing import Any

MAX_MESSAGE = 2000
SEVERITY = ["passed", "skipped", "xfailed", "error", "failed"]
ADDRESS = re.compile(r"\b0x[0-9a-f]{8,}")


class Channel:
    """Takes standard output for the report, and sends all that is printed to the log."""

    def __init__(self, token: str) -> None:
        self.token = token
        self.descriptor = os.dup(1)
        os.dup2(2, 1)
        self.pid = os.getpid()
        # Tests may have these patched when an event is due.
        self.write, self.getpid = os.write, os.getpid
        self.encode = json.JSONEncoder().encode

    def send(self, event: str, **fields: object) -> None:
        if self.getpid() != self.pid:
            # A test's forked child has returned into the runner, and would run the rest again.
            os._exit(0)
        line = "\n" + self.token + self.encode(dict(fields, event=event)) + "\n"
        data = line.encode("ascii")
        while data:
            data = data[self.write(self.descriptor, data) :]


class Selection:
    """Decides on each test as its turn comes, by the rule of `model/selection.rs`."""

    def __init__(self, given: Any) -> None:
        self.only = None if given["only"] is None else set(given["only"])
        self.survey = given["survey"]
        self.clock, self.sha256 = time.monotonic, hashlib.sha256
        self.started = 0.0

    def is_whole(self) -> bool:
        return self.only is None and self.survey is None

    def wants(self, test_id: str) -> bool:
        if self.survey is None:
            return self.only is None or test_id in self.only
        self.started = self.started or self.clock()
        share: float = 0.5 ** (4 * ((self.clock() - self.started) / self.survey["seconds"] - 1))
        draw = int.from_bytes(self.sha256(test_id.encode()).digest()[:4], "big") / 2**32
        return draw < share or any(name in test_id for name in self.survey["touched"])


def valid_text(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode("utf-8")


def tidy(message: str) -> str:
    """Cuts a message short, and blanks what differs between two runs of one failure."""
    return valid_text(ADDRESS.sub("0x...", message[:MAX_MESSAGE]))
