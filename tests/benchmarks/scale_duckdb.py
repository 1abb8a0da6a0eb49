"""The baselines of scale.py: DuckDB on a store's files. Times run from connecting to the last row."""

from __future__ import annotations

import re
import time
from itertools import pairwise
from pathlib import Path

import duckdb
import jinja2
from harness import Row
from markupsafe import Markup

# The functions that DuckDB spells another way. It has no BLAKE3, so its digests differ.
MACROS = """
CREATE MACRO empty(list) AS len(list) = 0;
CREATE MACRO cardinality(list) AS len(list);
CREATE MACRO stable_hash(text) AS sha256(text);
"""

Timed = tuple[float, float, list[Row]]


def literal(value: object) -> Markup:
    if isinstance(value, Markup):
        return value
    if isinstance(value, list):
        return Markup(f"[{', '.join(literal(item) for item in value)}]")
    return Markup("'" + value.replace("'", "''") + "'" if isinstance(value, str) else str(value))


def translated(query: str) -> str:
    """Rewrites the calls that no macro can stand for, since their strings are names and types."""
    query = re.sub(r"arrow_cast\((\w+), 'Timestamp\([^']*UTC[^']*'\)", r"CAST(\1 AS TIMESTAMPTZ)", query)
    return re.sub(
        r"named_struct\(([^()]*)\)",
        lambda call: "{" + re.sub(r"('\w+'),([^,]+)", r"\1:\2", call[1]) + "}",
        query,
    )


def timed(store: Path, tables: list[str], queries: list[str]) -> Timed:
    """CPU seconds, wall seconds and the last query's rows."""
    cpu, wall = time.process_time(), time.perf_counter()
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.execute(MACROS)
        for table in tables:
            connection.read_parquet(str(store / "tables" / f"{table}.parquet")).create_view(table)
        rows = [connection.execute(query).fetchall() for query in queries][-1]
        cpu, wall = time.process_time() - cpu, time.perf_counter() - wall
        columns = [column[0] for column in connection.description]
        return cpu, wall, [dict(zip(columns, row, strict=True)) for row in rows]


def scan(store: Path, tables: list[str]) -> Timed:
    """Reads every value of `tables` once."""
    return timed(store, tables, [f'SELECT max(hash(COLUMNS(*))) FROM "{table}"' for table in tables])


def report(project: Path, store: Path, name: str) -> Timed:
    # Jinja would escape constants as it compiles, unless the finaliser asks for a context.
    finalize = jinja2.pass_context(lambda _, value: literal(value))
    templates = jinja2.Environment(loader=jinja2.FileSystemLoader(project), autoescape=True, finalize=finalize)
    templates.filters["identifier"] = lambda name: Markup(f'"{name}"')
    query = translated(templates.get_template(f"queries/reports/{name}.sql").render())
    stored = [file.stem for file in (store / "tables").glob("*.parquet")]
    sources = {source for word, source in pairwise(query.replace('"', "").split()) if word in ("FROM", "JOIN")}
    return timed(store, [table for table in stored if table in sources], [query])
