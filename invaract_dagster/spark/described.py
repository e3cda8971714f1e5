"""Parses what DESCRIBE and SHOW PARTITIONS say of a table."""

import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import unquote

from invaract_dagster.contract.names import quoted

Rows = Callable[[str], list[tuple[Any, ...]]]
"""Runs a statement of the guard's own, and returns its rows."""
DETAILS = "# Detailed Table Information"


def sections(rows: Iterable[tuple[str, ...]]) -> dict[str, list[tuple[str, str]]]:
    """Return the keys and values of DESCRIBE's output under each of its headings."""
    found: dict[str, list[tuple[str, str]]] = {"": []}
    current = found[""]
    for key, value, *_ in rows:
        if key.startswith("# ") and not value:
            current = found[key] = []
        elif key and key != "# col_name":
            current.append((key, value))
    return found


def partition_values(partition: str) -> dict[str, str]:
    """Return the value of each key in a row of SHOW PARTITIONS."""
    pairs = (folder.partition("=") for folder in partition.split("/"))
    return {unquote(key): unquote(value) for key, _, value in pairs}


def partition_clause(partition: str) -> str:
    """Return the PARTITION clause that names a row of SHOW PARTITIONS."""
    values = partition_values(partition).items()
    return f"PARTITION ({', '.join(f'{quoted([key])} = {string(value)}' for key, value in values)})"


def partition_folder(rows: Rows, table: str, partition: str) -> str | None:
    described = rows(f"DESCRIBE TABLE EXTENDED {table} {partition_clause(partition)}")
    return dict(sections(described).get("# Detailed Partition Information", ())).get("Location")


def string(text: str) -> str:
    """Return the text as a string in SQL."""
    return "'" + re.sub(r"(['\\])", r"\\\1", text) + "'"
