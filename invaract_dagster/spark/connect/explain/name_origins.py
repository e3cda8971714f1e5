"""Finds the columns of a printed plan that are named after a value, and the structs that it parses.

It searches the text, so that it also serves a plan whose lineage cannot be traced.
"""

import re
from collections.abc import Iterator

from invaract_dagster.contract.types import DataType, Member
from invaract_dagster.spark.catalyst import form_of
from invaract_dagster.spark.connect.explain.outline import Line, leaf_columns
from invaract_dagster.spark.name_origins import NameFinder
from invaract_dagster.writes.model import NameOrigins

_ALIAS = re.compile(r" AS ((?:(?! AS ).)+?)#\d+L?(?=, |\])")
_PIVOT_FIRST = re.compile(r"pivotfirst\((.*?), 0, 0\) AS ")
_PICKED_BY_PIVOT = re.compile(r" <=> cast\((.*?) as \w[^#]*?\)\)\) ")
_PARSER = re.compile(r"from_(?:json|xml)\(")
_TYPE_TOKEN = re.compile(r"StructField\((.*?),(?=[A-Z]\w*Type\b)|([A-Z]\w*)Type\b(\()?|[()]|#\d")


def name_origins_in(root: Line) -> NameOrigins:
    found = NameFinder()
    for line in root.descendants():
        text, form = line.arguments, form_of(line.kind)
        if form == "transposed":
            found.add_transposed(column.name for column in leaf_columns(line))
        found.parsed_types += (_parsed_type(text, call.end()) for call in _PARSER.finditer(text))
        if form not in ("aggregate", "project"):
            continue
        listed = (*_PIVOT_FIRST.findall(text), *_PICKED_BY_PIVOT.findall(text))
        found.pivot_values.update(value for values in listed for value in values.split(", "))
        for alias in _ALIAS.finditer(text):
            name, end = alias[1], alias.start()
            if text.endswith((f"[{name}", f", {name}"), 0, end):
                found.add_literal(name, name)
            elif form == "aggregate" or text.endswith("]", 0, end):
                found.pivoted_names.append(name)
    return found.name_origins()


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
