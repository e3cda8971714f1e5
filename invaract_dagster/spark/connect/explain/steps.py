"""Names the operators and functions of a printed plan, for `unrepeatable_part` to judge."""

import re
from collections.abc import Callable, Collection, Iterator

from invaract_dagster.spark.connect.explain.outline import Line
from invaract_dagster.spark.connect.explain.values import BUILT_INS
from invaract_dagster.spark.row_checks.repeatability import (
    CLOCK,
    FRAME_OF_ROWS,
    OWN_CODE,
    TIMES_BY_THE_CLOCK,
    plain_name,
)

_CALL = re.compile(r"(\w+)\(")
# Spark prints an id after a Python UDF's call. A column that is named after a call has no id in it.
_PYTHON_UDF = re.compile(r"#\d+L?(?: as [\w(),]+|, [^#()]*)?\)+#\d")
_ID_AFTER_BRACKET = re.compile(r"\)#(\d+)")
_ALIAS = re.compile(r" AS [^#]*#(\d+)")
_SHOWN_BY_TEXT = {
    OWN_CODE: re.compile(r"\bHive\w*UD[AT]?F\w*#|[ .]invoke[,(]"),
    CLOCK: re.compile(rf"(?i)cast\( *(?:{'|'.join(TIMES_BY_THE_CLOCK)}) * as (?:date|timestamp)"),
}
_FRAME_OF_ROWS = re.compile(r"RowFrame, (?!unboundedpreceding\$\(\), unboundedfollowing)")


def steps_in_text(root: Line, user_functions: Callable[[], Collection[str]]) -> Iterator[str]:
    """Yield the steps. `user_functions` lists the functions that the session has registered."""
    lines = list(root.descendants())
    calls = {name for line in lines for name in _CALL.findall(line.arguments)}
    yield from (*calls, *(line.operator for line in lines))
    for step, pattern in _SHOWN_BY_TEXT.items():
        if any(pattern.search(line.arguments) for line in lines):
            yield step
    # Each rank is printed with such a frame too, though rows that tie share their rank.
    texts = (line.arguments for line in lines)
    if any(len(_FRAME_OF_ROWS.findall(text)) > text.count("rank(") for text in texts):
        yield FRAME_OF_ROWS
    unknown = {name.lower() for name in calls if plain_name(name) not in BUILT_INS}
    if _calls_python(lines) or (unknown and not unknown.isdisjoint(user_functions())):
        yield OWN_CODE


def _calls_python(lines: list[Line]) -> bool:
    """Look for an id after a call, which no scan and no alias has given to a column."""
    results, columns = set(), set()
    for line in lines:
        if _PYTHON_UDF.search(line.arguments):
            return True
        ids = _ID_AFTER_BRACKET.findall(line.arguments)
        results.update(ids)
        columns.update(_ALIAS.findall(line.arguments) if line.children else ids)
    return not results <= columns
