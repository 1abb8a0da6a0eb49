"""Runs Django's own tests/runtests.py, and reports each test on standard output as it starts and ends.

The job comes on standard input. Only `unittest` is hooked, which no release of Django and no patch
replaces. Works from Python 3.6 on.
"""

import importlib
import itertools
import json
import os
import runpy
import sys
import traceback
import unittest
from collections import Counter
from typing import TYPE_CHECKING, Any

from foresight_channel import SEVERITY, Channel, Selection, tidy, valid_text

if TYPE_CHECKING:
    from collections.abc import Iterator

    Verdict = tuple[str, str]

SCRIPT = os.path.abspath("tests/runtests.py")
FIXTURES = {"setUp", "tearDown", "doCleanups", "_pre_setup", "_post_teardown"}
# An application's process came to its end in good order. Not 0, which is what tests exit with.
ORDERLY = 86


def describe(error: BaseException) -> str:
    return tidy("".join(traceback.format_exception_only(type(error), error)).strip())


def flatten(suite: Any) -> "Iterator[Any]":
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


class Results(unittest.TestResult):
    """Gathers what `unittest` says, until it is taken for a test."""

    def __init__(self) -> None:
        super().__init__()
        self.own: list[Verdict] = []
        self.of_class: list[Verdict] = []

    def note(self, test: Any, outcome: str, message: str = "") -> None:
        (self.own if isinstance(test, unittest.TestCase) else self.of_class).append((outcome, message))

    def blame(self, test: Any, err: Any) -> None:
        functions = {frame.f_code.co_name for frame, _ in traceback.walk_tb(err[2])}
        is_fixture = functions & FIXTURES or not isinstance(test, unittest.TestCase)
        self.note(test, "error" if is_fixture else "failed", describe(err[1]))
        print("== " + str(test), file=sys.__stderr__)
        traceback.print_exception(*err, file=sys.__stderr__)

    def addError(self, test: Any, err: Any) -> None:
        self.blame(test, err)

    def addFailure(self, test: Any, err: Any) -> None:
        self.blame(test, err)

    def addSubTest(self, test: Any, subtest: Any, err: Any) -> None:
        if err is not None:
            self.blame(subtest, err)

    def addSuccess(self, test: Any) -> None:
        self.note(test, "passed")

    def addSkip(self, test: Any, reason: str) -> None:
        # As under pytest, a skipped subtest does not skip its parent.
        if type(test).__name__ == "_SubTest":
            self.note(test, "passed")
        else:
            self.note(test, "skipped", tidy(str(reason)))

    def addExpectedFailure(self, test: Any, err: Any) -> None:
        self.note(test, "xfailed", describe(err[1]))

    def addUnexpectedSuccess(self, test: Any) -> None:
        self.note(test, "failed", "passed, but was expected to fail")

    def take(self) -> "Verdict":
        """The worst since the last call. What befell the class holds for each of its tests."""
        verdicts, self.own = self.own + self.of_class, []
        silence = ("error", "the test gave no report")
        return max(verdicts, key=lambda verdict: SEVERITY.index(verdict[0]), default=silence)


class ReportedClass(unittest.TestSuite):
    """The tests of one class. Its set-up counts towards the first, and its teardown towards the last."""

    def __init__(self, keyed: "list[tuple[str, Any]]", channel: Channel) -> None:
        super().__init__(test for _, test in keyed)
        self.keyed, self.channel = keyed, channel
        self.results = Results()
        self.running = ""

    def __iter__(self) -> "Iterator[Any]":
        for key, test in self.keyed:
            self.finish()
            self.running = key
            self.channel.send("started", key=key)
            yield test

    def finish(self) -> None:
        if self.running:
            outcome, message = self.results.take()
            self.channel.send("finished", key=self.running, outcome=outcome, message=message)

    def report(self) -> None:
        self.run(self.results)
        self.finish()


class Application:
    """One start of runtests.py, for the chosen modules of one test application."""

    def __init__(self, files: "dict[str, str]", job: Any, channel: Channel) -> None:
        self.files, self.job, self.channel = files, job, channel
        self.file_of: dict[str, str] = {}
        self.has_started = self.has_ended = False
        self.originals = (unittest.TestLoader.loadTestsFromName, unittest.TextTestRunner.run)

    def uncollected(self, file: str, message: str) -> None:
        self.channel.send("uncollected", path=file, message=message)

    def load(self, loader: Any, label: str, *rest: Any) -> Any:
        if label not in self.files:
            return self.originals[0](loader, label, *rest)
        try:
            importlib.import_module(label)
            suite = self.originals[0](loader, label, *rest)
        except (Exception, SystemExit) as error:  # noqa: BLE001
            traceback.print_exc()
            self.uncollected(self.files[label], describe(error))
            # Given no test at all, Django would import the module again.
            return unittest.TestSuite([unittest.FunctionTestCase(lambda: None)])
        for test in flatten(suite):
            self.file_of.setdefault(test.id(), self.files[label])
        return suite

    def run(self, suite: Any) -> unittest.TestResult:
        # Django's tests of its own runner need the real ones.
        install(*self.originals)
        self.has_started = True
        finished, left = set(self.job["finished"]), []
        seen: Counter[str] = Counter()
        for test in flatten(suite):
            file = self.file_of.get(test.id())
            if file is not None:
                classname, _, name = valid_text(test.id()).rpartition(".")
                test_id = f"{classname}::{name}"
                seen[test_id] += 1
                key = f"{file} {test_id} {seen[test_id]}"
                self.channel.send("found", key=key, test_id=test_id, file=file)
                if self.job["collect_only"]:
                    self.channel.send("started", key=key)
                    self.channel.send("finished", key=key, outcome="skipped", message="only collected")
                elif key not in finished:
                    left.append(({"key": key, "test_id": test_id, "file": file}, test))
        selection = Selection(self.job["selection"])
        for _, of_class in itertools.groupby(left, lambda pair: type(pair[1])):
            keyed = []
            for found, test in of_class:
                if selection.wants(found["test_id"]):
                    keyed.append((found["key"], test))
                else:
                    self.channel.send("left_out", **found)
            if keyed:
                ReportedClass(keyed, self.channel).report()
        self.has_ended = True
        return unittest.TestResult()

    def start(self) -> bool:
        """Gives whether every test that was found has had its turn."""
        install(lambda *args: self.load(*args), lambda _, suite: self.run(suite))
        sys.path[0] = os.path.dirname(SCRIPT)
        try:
            with open(SCRIPT, "rb") as script:
                serial = ["--parallel=1"] if b"--parallel" in script.read() else []
            sys.argv[:] = [SCRIPT, "--noinput", *serial, *self.files]
            runpy.run_path(SCRIPT, run_name="__main__")
            why = "runtests.py ran no tests"
        except BaseException as error:  # noqa: BLE001
            traceback.print_exc()
            why = describe(error)
        if not self.has_started:
            for file in self.files.values():
                self.uncollected(file, why)
        return self.has_ended or not self.has_started


def install(load: Any, run: Any) -> None:
    unittest.TestLoader.loadTestsFromName = load  # type: ignore[method-assign]
    unittest.TextTestRunner.run = run  # type: ignore[method-assign]


def run_apart(application: Application) -> int:
    """Models that do not import stop runtests.py, so each application has a process of its own."""
    child = os.fork()
    if child == 0:
        status = 1
        try:
            application.channel.pid = os.getpid()
            status = ORDERLY if application.start() else 1
            sys.stdout.flush()
            sys.stderr.flush()
        except BaseException:  # noqa: BLE001
            traceback.print_exc()
        finally:
            # Threads that tests left behind would keep the process alive.
            os._exit(status)
    status = os.waitpid(child, 0)[1]
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else 128 + os.WTERMSIG(status)


def main() -> None:
    job = json.loads(sys.stdin.buffer.read().decode("utf-8"))
    channel = Channel(job.pop("token"))
    channel.send("launched")
    applications: dict[str, dict[str, str]] = {}
    for label, file in job["modules"]:
        applications.setdefault(label.partition(".")[0], {})[label] = file
    for files in applications.values():
        status = run_apart(Application(files, job, channel))
        if status != ORDERLY:
            sys.exit(status)
    channel.send("collected", tests=[])
    channel.send("ended")


if __name__ == "__main__":
    main()
