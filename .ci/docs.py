#!/usr/bin/env python3
"""Runs the manual's code blocks on the demo, and checks its links and the commands in its prose.

Each page gets a scratch folder that holds the demo's store, and its blocks run there in order.
The words after a block's opening fence say what becomes of it:

    sh                  run by bash, and must succeed
    sql                 run by `foresight sql -f`
    toml                added to the default pipeline, and planned
    LANGUAGE file=PATH  written there, for later blocks
    text output         must be part of what the block before it printed
    text                not code
    LANGUAGE needs=A,B  not run, for lack of these (see NEEDS); `foresight` still parses its commands

Any other block is an error.
"""

import argparse
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

ROOT = Path(__file__).resolve().parent.parent
NEEDS = {"checkout", "clone", "cluster", "engine", "model", "network", "token"}
# With these, a command would use the developer's own store, accounts or services.
PRIVATE = ("AWS_", "CONTAINER_", "DOCKER_", "FORESIGHT_", "GH_", "GITHUB_", "HF_", "OPENAI_", "OSV_")
FENCED = re.compile(r"^ *(?P<fence>```+|~~~+)(?P<info>.*)\n(?P<text>(?s:.*?))^ *(?P=fence) *$", re.MULTILINE)
SPAN = re.compile(r"(`+)(?P<text>.+?)\1", re.DOTALL)
LINK = re.compile(r"\]\((?P<inline>[^)\s]*)[^)]*\)|^\[[^]]+\]: +(?P<defined>\S+)", re.MULTILINE)
OPERATORS = "();<>|&\n"


class Fault(Exception):
    """Something that a page says is not so."""


@dataclass(frozen=True)
class Block:
    line: int
    language: str
    marks: dict[str, str]
    text: str


def line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1


def without(pattern: re.Pattern[str], text: str) -> str:
    """Keeps the newlines of what it removes, so that line numbers hold."""
    return pattern.sub(lambda match: "\n" * match[0].count("\n"), text)


def blocks(page: str) -> Iterator[Block]:
    for match in FENCED.finditer(page):
        language, *words = match["info"].split() or [""]
        marks = {name: value for name, _, value in (word.partition("=") for word in words)}
        yield Block(line_of(match), language, marks, textwrap.dedent(match["text"]))


def anchors(page: Path) -> set[str]:
    """The ids that GitHub gives to the page's headings."""
    headings = re.findall(r"^#+ +(.+)", without(FENCED, page.read_text()), re.MULTILINE)
    slugs = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}


def check_link(page: Path, link: str) -> None:
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    if not target.exists():
        raise Fault(f"{link}: no such file")
    if anchor and (target.suffix != ".md" or anchor not in anchors(target)):
        raise Fault(f"{link}: no such heading")


def invocations(script: str) -> Iterator[list[str]]:
    """The arguments of each `foresight` or `cargo run … --` in a script, with nothing expanded."""
    # A comment takes its newline with it, so each line gets a second.
    lexer = shlex.shlex(script.replace("\\\n", "").replace("\n", "\n\n"), posix=True, punctuation_chars=OPERATORS)
    lexer.whitespace, lexer.whitespace_split = " \t", True
    words: list[str] = []
    for word in [*lexer, "\n"]:
        if not word or word.strip(OPERATORS):
            words.append(word)
            continue
        if "foresight" in words:
            yield words[words.index("foresight") + 1 :]
        elif words[:2] == ["cargo", "run"] and "--" in words:
            yield words[words.index("--") + 1 :]
        words = []


class Shell:
    """A folder in which to work as a reader would."""

    def __init__(self, folder: Path, variables: dict[str, str]) -> None:
        self.folder = folder
        self.variables = variables
        self.printed = ""

    def copy(self, folder: Path) -> "Shell":
        shutil.copytree(self.folder / "data", folder / "data", symlinks=True)
        return Shell(folder, self.variables)

    def run(self, *command: str) -> str:
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        if done.returncode:
            raise Fault(f"exit status {done.returncode}\n{done.stderr.strip()}")
        return done.stdout

    def write(self, path: str, text: str) -> str:
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_text(text)
        return path

    def parse(self, arguments: list[str]) -> str:
        """The parser refuses any bad command, flag or value before it reaches `--help`, and nothing runs."""
        return self.run("foresight", *arguments, "--help")

    def check_mention(self, text: str) -> None:
        """Prose has placeholders for values, so only the command and the flags are checked."""
        words = text.split()[1:]
        usage = self.parse(words[:1])
        if "\nCommands:" in usage:
            usage = self.parse(words[:2])
        for flag in re.findall(r"(?<=[ \[])--?[a-z][\w-]*", text):
            if not re.search(rf"^ +(-\w, )?{flag}(?![\w-])", usage, re.MULTILINE):
                raise Fault(f"`{text}`: no flag {flag}")

    def check_block(self, block: Block) -> list[str]:
        """Says what it did, for the totals."""
        match block.language, list(block.marks):
            case "sh", []:
                self.printed = self.run("bash", "-euo", "pipefail", "-c", block.text)
            case "sql", []:
                self.printed = self.run("foresight", "sql", "-f", self.write("block.sql", block.text))
            case "toml", []:
                start = "" if block.text.startswith("include") else 'include = ["pipelines/default.toml"]\n'
                self.printed = self.run("foresight", "plan", self.write("block.toml", start + block.text))
            case _, ["file"]:
                self.write(block.marks["file"], block.text)
                return ["files written"]
            case "text", ["output"]:
                if f"\n{block.text}" not in "\n" + self.printed:
                    raise Fault(f"the block before printed\n{self.printed}")
                return ["outputs compared"]
            case "text", []:
                return []
            case _, ["needs"] if set(block.marks["needs"].split(",")) <= NEEDS:
                commands = []
                if block.language == "sh":
                    self.run("bash", "-n", "-c", block.text)
                    commands = [self.parse(arguments) for arguments in invocations(block.text)]
                return ["blocks not run", *("commands only parsed" for _ in commands)]
            case _:
                raise Fault(f"this block cannot be run: mark it as .ci/docs.py says; it may need {sorted(NEEDS)}")
        return ["blocks run"]


def check_page(page: Path, shell: Shell) -> Counter[str]:
    totals: Counter[str] = Counter()

    def report(line: int, fault: Fault) -> None:
        print(f"{os.path.relpath(page)}:{line}: {fault}", file=sys.stderr)
        totals["faults"] += 1

    text = page.read_text()
    prose = without(FENCED, text)
    for fence in re.finditer(r"^[ >]*(```|~~~)", prose, re.MULTILINE):
        report(line_of(fence), Fault("this block is not closed, or is in a quotation"))
    for block in blocks(text):
        try:
            totals.update(shell.check_block(block))
        except Fault as fault:
            report(block.line, fault)
    for span in SPAN.finditer(prose):
        if re.match(r"foresight\s", span["text"]):
            totals["commands in prose"] += 1
            try:
                shell.check_mention(span["text"])
            except Fault as fault:
                report(line_of(span), fault)
    for link in LINK.finditer(without(SPAN, prose)):
        target = link["inline"] or link["defined"] or ""
        if not re.match(r"[a-z]+:", target):
            totals["links"] += 1
            try:
                check_link(page, target)
            except Fault as fault:
                report(line_of(link), fault)
    return totals


def demo_shell(binary: Path, kept: Path, scratch: Path) -> Shell:
    """Runs the demo in `kept`, with the binary on PATH as `foresight`."""
    (scratch / "bin").mkdir()
    (scratch / "bin/foresight").symlink_to(binary.resolve(strict=True))
    variables = {name: value for name, value in os.environ.items() if not name.startswith(PRIVATE)}
    variables |= {"PATH": f"{scratch / 'bin'}:{os.environ['PATH']}", "FORESIGHT_CACHE": str(kept / "cache")}
    variables = {name: value for name, value in variables.items() if not name.endswith("_API_KEY")}
    variables["DOCKER_HOST"] = f"unix://{scratch / 'docker.sock'}"
    kept.mkdir(parents=True, exist_ok=True)
    shell = Shell(kept, variables)
    shell.run("foresight", "run")
    try:
        shell.parse(["run", "--no-such-flag"])
    except Fault:
        return shell
    sys.exit("`--help` now hides a bad flag, so marked blocks cannot be checked with it")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("binary", type=Path, help="the foresight program")
    parser.add_argument("pages", type=Path, nargs="*", help="default: README.md and all of docs/")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the demo here, so that the next check is quick")
    args = parser.parse_args()

    totals: Counter[str] = Counter(faults=0)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        demo = demo_shell(args.binary, (args.keep or scratch / "demo").resolve(), scratch)
        pages = args.pages or [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
        shells = [demo.copy(scratch / str(number)) for number in range(len(pages))]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            for counts in pool.map(check_page, pages, shells):
                totals.update(counts)
    print(", ".join(f"{what}: {count}" for what, count in sorted(totals.items())))
    sys.exit(totals["faults"] > 0)


if __name__ == "__main__":
    main()
