"""Times the report in headless Chromium at 5,000 chains, beside the same page at 50.

    python tests/benchmarks/report.py STORE

The store's instances are repeated under new ids and imported into an empty store, so the chains have
real patches and text, but no state matrix. Needs `playwright` and Debian's `chromium`.
"""

import argparse
import itertools
import json
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
COLUMNS = """instance_id, repo, base_commit, problem_statement, pr2_problem_statement, patch, test_patch,
    anticipation_patch, anticipation_test_patch, FAIL_TO_PASS, ANTICIPATION_FAIL_TO_PASS, pr_comments, linked_issues"""
SEARCH = """words => {
    const box = document.getElementById("search");
    box.value = words;
    box.dispatchEvent(new Event("input"));
    return document.body.offsetHeight;
}"""


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def visit(browser: Browser, report: Path) -> list[float]:
    """Seconds to load the page, to search it and to open a chain."""
    with browser.new_page(offline=True) as page:
        page.set_default_timeout(0)
        load = seconds(lambda: page.goto(report.as_uri()))
        search = seconds(lambda: page.evaluate(SEARCH, "copy4"))
        page.evaluate("() => document.querySelector('#list a').click()")
        return [load, search, seconds(lambda: page.wait_for_selector("dialog[open] h2"))]


def measure(binary: str, browser: Browser, rows: list[dict[str, object]], chains: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, "rows.jsonl"), "w") as file:
            for number, row in zip(range(chains), itertools.cycle(rows)):
                print(json.dumps({**row, "instance_id": f"{row['instance_id']}-copy{number}"}), file=file)

        def run(*arguments: str) -> None:
            subprocess.run([binary, *arguments, "--store", "store"], cwd=folder, check=True, capture_output=True)

        run("import", "rows.jsonl")
        written = seconds(lambda: run("report"))
        report = Path(folder, "report.html")
        visits = [visit(browser, report) for _ in range(3)]
        medians = " | ".join(f"{statistics.median(times):.2f}" for times in zip(*visits))
        print(f"| {chains} | {report.stat().st_size / 1e6:.1f} | {written:.1f} | {medians} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("store")
    parser.add_argument("--binary", default="foresight")
    arguments = parser.parse_args()
    binary = str(Path(shutil.which(arguments.binary) or arguments.binary).resolve())
    query = [binary, "sql", "--store", arguments.store, "--format", "json", f"SELECT {COLUMNS} FROM instances"]
    rows = json.loads(subprocess.run(query, check=True, capture_output=True).stdout)

    print("| chains | MB | write, s | load, s | search, s | open a chain, s |\n" + "| ---: " * 6 + "|")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET, timeout=0)
        for chains in (50, 5000):
            measure(binary, browser, rows, chains)


if __name__ == "__main__":
    main()
