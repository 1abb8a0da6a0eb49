"""Runs pytest, and reports each test on standard output as it starts and ends.

The job comes on standard input. Works from Python 3.6 and pytest 3.0 on.
"""

import importlib
import json
import os
import re
import sys
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from foresight_channel import SEVERITY, Channel, Selection, tidy, valid_text

if TYPE_CHECKING:
    from collections.abc import Callable

    Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]

TREE = os.getcwd()
ORDERLY_EXITS = (0, 1, 5)
# What JUnit reports escape, because XML cannot hold it.
NOT_XML = re.compile("[^\t\n\r\x20-\x7e\x80-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def path_of(node: Any) -> str:
    path = os.path.relpath(str(getattr(node, "path", None) or node.fspath), TREE)
    return "" if path == "." else valid_text(path)


def junit_id(file: str, nodeid: str) -> str:
    """`classname::name`, as `--junitxml` spells them when the tree is the root."""
    address, bracket, parameters = nodeid.partition("::")[2].partition("[")
    names = [re.sub(r"\.py$", "", file.replace("/", "."))]
    names += [name for name in address.split("::") if name not in ("", "()")]
    name = NOT_XML.sub(escape, names.pop() + bracket + parameters)
    return valid_text(".".join(names)) + "::" + name


def escape(match: Any) -> str:
    code = ord(match.group())
    return ("#x{:02X}" if code <= 0xFF else "#x{:04X}").format(code)


def message_of(report: Any) -> str:
    failure = report.longrepr
    if isinstance(failure, tuple):
        return tidy(str(failure[-1]))
    crash = getattr(failure, "reprcrash", None)
    if crash is not None:
        return tidy(crash.message)
    lines = str(failure or "").strip().splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ")]
    return tidy("\n".join(errors or lines[-3:]))


def outcome_of(report: Any) -> str:
    if report.failed:
        return "failed" if report.when == "call" else "error"
    is_subtest = hasattr(report, "context")
    if report.skipped and not is_subtest:
        return "xfailed" if hasattr(report, "wasxfail") else "skipped"
    return "passed"


def mentions(path: str, words: bytes) -> bool:
    with suppress(OSError), open(os.path.join(TREE, path), "rb") as file:
        return words in file.read()
    return False


def steady_hypothesis() -> None:
    """Draws the same examples in every state, and fails none for a busy machine."""
    # A release that lacks one of these settings keeps its own.
    with suppress(Exception):
        hypothesis = importlib.import_module("hypothesis")
        current = hypothesis.settings()
        checks = [*current.suppress_health_check, hypothesis.HealthCheck.too_slow]
        steady = hypothesis.settings(current, derandomize=True, deadline=None, suppress_health_check=checks)
        hypothesis.settings.register_profile("foresight", steady)
        hypothesis.settings.load_profile("foresight")


def make_plugin(pytest: Any, channel: Channel, job: Any) -> object:
    files, finished, selection = job["files"], set(job["finished"]), Selection(job["selection"])
    around: Decorator = pytest.hookimpl(hookwrapper=True, tryfirst=True)
    innermost: Decorator = pytest.hookimpl(hookwrapper=True, trylast=True)

    class Reporter:
        def __init__(self) -> None:
            self.keys: dict[int, str] = {}
            self.tests: dict[int, dict[str, str]] = {}
            self.reports: list[Any] = []
            self.raised = ""

        @around
        def pytest_load_initial_conftests(self) -> Any:
            failure = (yield).excinfo
            error = failure[1] if failure else None
            if type(error).__name__ == "ConftestImportFailure":
                conftest: Any = error
                folder = os.path.relpath(os.path.dirname(str(conftest.path)), TREE)
                cause = getattr(error, "cause", None) or conftest.excinfo[1]
                self.uncollected("" if folder == "." else folder, cause)
            elif isinstance(error, (ImportError, SyntaxError)):
                self.uncollected("", error)

        def pytest_sessionstart(self) -> None:
            if any(mentions(file, b"hypothesis") for file in files):
                steady_hypothesis()

        def uncollected(self, folder: str, error: BaseException) -> None:
            message = tidy(f"{type(error).__name__}: {error}")
            channel.send("uncollected", path=folder, message=message)

        @around
        def pytest_make_collect_report(self, collector: Any) -> Any:
            result = yield
            if not result.excinfo and not result.get_result().passed:
                message = message_of(result.get_result())
                channel.send("uncollected", path=path_of(collector), message=message)

        @around
        def pytest_collection_modifyitems(self, config: Any, items: Any) -> Any:
            if (yield).excinfo:
                return
            seen: dict[str, int] = {}
            paths: dict[str, str] = {}
            for item in items:
                module = item.nodeid.partition("::")[0]
                if not module or module not in paths:
                    paths[module] = path_of(item)
                test_id = junit_id(paths[module], item.nodeid)
                seen[test_id] = seen.get(test_id, 0) + 1
                key = self.keys[id(item)] = f"{test_id} {seen[test_id]}"
                self.tests[id(item)] = {"key": key, "test_id": test_id, "file": paths[module]}
            items[:] = [item for item in items if self.keys[id(item)] not in finished]
            channel.send("collected", tests=list(self.tests.values()))
            for item in filter(skip_reason, items if config.option.collectonly else []):
                channel.send("started", key=self.keys[id(item)])
                channel.send("finished", key=self.keys[id(item)], outcome="skipped", message=tidy(skip_reason(item)))

        def is_wanted(self, item: Any) -> bool:
            test = self.tests.get(id(item))
            if test is None or selection.wants(test["test_id"]):
                return True
            channel.send("left_out", **test)
            return False

        def pytest_runtestloop(self, session: Any) -> Any:
            if selection.is_whole() or session.config.option.collectonly:
                return None
            wanted = filter(self.is_wanted, session.items)
            item = next(wanted, None)
            while item is not None:
                # The next test decides which fixtures are torn down.
                following = next(wanted, None)
                item.config.hook.pytest_runtest_protocol(item=item, nextitem=following)
                item = following
            return True

        @around
        def pytest_runtest_protocol(self, item: Any) -> Any:
            key = self.keys.get(id(item), "")
            self.reports, self.raised = [], ""
            channel.send("started", key=key)
            if not (yield).excinfo:
                outcome, message = self.verdict()
                channel.send("finished", key=key, outcome=outcome, message=message)

        @innermost
        def pytest_runtest_makereport(self, call: Any) -> Any:
            yield
            if call.when == "call":
                self.raised = call.excinfo.typename if call.excinfo else ""

        def pytest_runtest_logreport(self, report: Any) -> None:
            self.reports.append(report)

        def verdict(self) -> "tuple[str, str]":
            """The worst of set-up, subtests, call and teardown."""
            if not self.reports:
                return "error", "the test gave no report"
            worst = max(self.reports, key=lambda r: SEVERITY.index(outcome_of(r)))
            if outcome_of(worst) != "passed":
                return outcome_of(worst), message_of(worst)
            if self.raised:
                return "failed", f"raised {self.raised}, but was reported as passed"
            if not any(report.when == "call" for report in self.reports):
                return "error", "the test was never called"
            return "passed", ""

    return Reporter()


def is_usable(warning_filter: str) -> bool:
    """Whether the filter's category exists; it may be one that a later commit adds."""
    category = [*warning_filter.split(":"), "", ""][2].strip()
    module, _, name = category.rpartition(".")
    try:
        return not module or hasattr(__import__(module, fromlist=[name]), name)
    except (ImportError, SyntaxError):
        return False


def has_collector(folder: str) -> bool:
    """Whether a `conftest.py` here or above makes tests of data files."""
    above = len(folder) > len(TREE) and has_collector(os.path.dirname(folder))
    return above or mentions(os.path.join(folder, "conftest.py"), b"def pytest_collect_file")


def collection_args(files: "list[str]") -> "list[str]":
    """A data file is collected through its folder: named itself, one that is no test would stop the run."""
    code = [file for file in files if file.endswith(".py") or not has_collector(os.path.dirname(file))]
    folders = sorted({os.path.dirname(file) for file in files if file not in code})
    listed = [os.path.join(folder, name) for folder in folders for name in sorted(os.listdir(folder))]
    unwanted = [path for path in listed if not any((file + "/").startswith(path + "/") for file in files)]
    outermost = [folder for folder in folders if not any(folder.startswith(other + "/") for other in folders)]
    # Given a folder and a file in it, pytest 7 runs the file twice and pytest 8 runs nothing else.
    inside = tuple(folder + "/" for folder in outermost)
    code = [file for file in code if not (file.startswith(inside) and re.search(r"/test_[^/]*$|_test\.py$", file))]
    return ["--ignore=" + path for path in unwanted] + code + outermost


def skip_reason(item: Any) -> str:
    """Why the test will be skipped, where a mark says so without running anything."""
    for mark in item.iter_markers("skipif") if hasattr(item, "iter_markers") else []:
        if mark.args and mark.args[0] is True:
            return str(mark.kwargs.get("reason", ""))
    return ""


def run(job: Any, channel: Channel) -> int:
    pytest = importlib.import_module("pytest")

    args = job["args"] + ["--confcutdir", TREE]
    usable = [line for line in job["filterwarnings"] if is_usable(line)]
    if usable != job["filterwarnings"]:
        args += ["--override-ini=filterwarnings=" + "\n".join(usable)]
    # Plugins for coverage and linting are left out, so their marks and keys are unknown.
    for category in ("PytestUnknownMarkWarning", "PytestConfigWarning"):
        if hasattr(pytest, category):
            args += ["-W", "ignore::pytest." + category]
    args += collection_args([os.path.join(TREE, file) for file in job["files"]])
    os.chdir(os.path.join(TREE, job["root"]))
    plugin = make_plugin(pytest, channel, job)
    return int(pytest.main(args, plugins=[plugin]))


def main() -> None:
    job = json.loads(sys.stdin.buffer.read().decode("utf-8"))
    channel = Channel(job.pop("token"))
    channel.send("launched")
    # Some programs name themselves after how they were started.
    sys.argv[:] = ["pytest"]
    status = 1
    try:
        status = run(job, channel)
        if status in ORDERLY_EXITS:
            channel.send("ended")
    except BaseException:
        traceback.print_exc()
        raise
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        # Threads that tests left behind would keep the process alive.
        os._exit(status)


if __name__ == "__main__":
    main()
