"""Finds the columns of a printed plan that are named after a value, and the structs that it parses.

It searches the text, so that it also serves a plan whose lineage cannot be traced.
"""

import re
from collections.abc import Iterator

from invaract_dagster.contract.types import DataType, Member
from invaract_dagster.spark.connect.explain.operators import leaf_columns
from invaract_dagster.spark.connect.explain.outline import Line
from invaract_dagster.spark.lineage.name_origins import (
    TRANSPOSED_KEY,
    is_named_after_literal,
    named_after,
)
from invaract_dagster.writes.model import NameOrigins

_ALIAS = re.compile(r" AS ((?:(?! AS ).)+?)#\d+L?(?=, |\])")
_PIVOT_FIRST = re.compile(r"pivotfirst\((.*?), 0, 0\) AS ")
_PICKED_BY_PIVOT = re.compile(r" <=> cast\((.*?) as \w[^#]*?\)\)\) ")
_PARSER = re.compile(r"from_(?:json|xml)\(")
_TYPE_TOKEN = re.compile(r"StructField\((.*?),(?=[A-Z]\w*Type\b)|([A-Z]\w*)Type\b(\()?|[()]|#\d")


def name_origins_in(root: Line) -> NameOrigins:
    values: list[str] = []
    types: list[DataType] = []
    aggregated, pivot_values = [], set[str]()
    for line in root.descendants():
        text = line.arguments
        if line.operator == "Transpose":
            values += (it.name for it in leaf_columns(line) if it.name != TRANSPOSED_KEY)
        types += (_parsed_type(text, it.end()) for it in _PARSER.finditer(text))
        if line.operator not in ("Aggregate", "Project"):
            continue
        listed = (*_PIVOT_FIRST.findall(text), *_PICKED_BY_PIVOT.findall(text))
        pivot_values.update(value for each in listed for value in each.split(", "))
        for alias in _ALIAS.finditer(text):
            name, end = alias[1], alias.start()
            if text.endswith((f"[{name}", f", {name}"), 0, end):
                values += [name] if is_named_after_literal(name, name) else []
            elif line.operator == "Aggregate" or text.endswith("]", 0, end):
                aggregated.append(name)
    values += named_after(aggregated, pivot_values)
    return NameOrigins(values=tuple(values), parsed_types=tuple(dict.fromkeys(types)))


def _parsed_type(text: str, start: int) -> DataType:
    """Read the schema that a parser is given, as far as the names and kinds of its fields go."""
    return DataType("struct", members=tuple(_fields(_TYPE_TOKEN.finditer(text, start))))


def _fields(tokens: Iterator[re.Match[str]]) -> Iterator[Member]:
    """Yield the fields up to the closing bracket, or up to the column that is parsed."""
    depth = 0
    for token in tokens:
        if token[1] is not None:
            kind = next(tokens)
            members = tuple(_fields(tokens)) if kind[3] else ()
            data_type = (
                DataType("struct", members=members) if members else DataType(kind[2].lower())
            )
            yield Member(token[1], data_type)
            depth += 1
        elif token[0].endswith("("):
            depth += 1
        elif token[0] == ")":
            depth -= 1
        if depth < 0 or token[0].startswith("#"):
            return
