"""Parses a condition in SQL, such as a `replaceWhere`, far enough to tell what it selects."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from invaract_dagster.contract.types import DataType
from invaract_dagster.plan.conditions import COMPARISONS
from invaract_dagster.plan.expressions import (
    Cast,
    ColumnRef,
    Expression,
    FunctionCall,
    LiteralValue,
    between,
    boolean,
)
from invaract_dagster.plan.replaced_rows import by_condition
from invaract_dagster.spark.lexer import Token, tokens_of
from invaract_dagster.writes.selection import Selection, ValueTest

_KEYWORDS = """AND AS BETWEEN CASE CURRENT_DATE CURRENT_TIMESTAMP CURRENT_USER DISTINCT DIV ELSE END
FALSE FROM ILIKE IN INTERVAL IS LIKE NOT NULL OR RLIKE THEN TRUE WHEN"""
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_TIME_FROM_TEXT = re.compile(
    r"(?:date|timestamp|to_date|to_timestamp|cast)\(?'([^'\\]*)'(?:as\w+)?\)?"
)
_Tokens = Sequence[Token]


def parse_condition(sql: str) -> Expression:
    return _expression(list(tokens_of(sql)))


def by_partition_texts(clauses: Iterable[str]) -> Selection:
    """Return the rows of some PARTITION clauses, given the text within the parentheses of each."""
    selection: list[Sequence[ValueTest]] = []
    for clause in filter(None, clauses):
        given = (item for item in _split(list(tokens_of(clause)), ",") if len(item) > 1)
        selection += by_condition(operation("AND", list(map(_expression, given))))
    return selection


def named_column(name: str) -> ColumnRef:
    """Return a column that is not resolved, and so is known only by its name."""
    return ColumnRef(0, name.lower().strip("`"))


def operation(operator: str, operands: list[Expression]) -> Expression:
    """Return an operator or a function, given its name in SQL or in PySpark."""
    name = operator.lower()
    if name in ("!=", "<>"):
        return FunctionCall("not", [operation("=", operands)])
    if name == "between" and len(operands) == 3:
        return between(*operands)
    return FunctionCall({"!": "not", "==": "="}.get(name, name), operands)


def _expression(tokens: _Tokens) -> Expression:
    while len(tokens) > 2 and tokens[0].text == "(" and len(list(_outermost(tokens))) == 2:
        tokens = tokens[1:-1]
    for connective in ("OR", "AND"):
        if len(operands := _split(tokens, connective)) > 1:
            return operation(connective, list(map(_expression, operands)))
    if tokens and tokens[0].keyword in ("NOT", "!"):
        return operation("NOT", [_expression(tokens[1:])])
    return _predicate(tokens) or _value(tokens)


def _predicate(tokens: _Tokens) -> Expression | None:
    outer = list(_outermost(tokens))
    signs = [at for at in outer if tokens[at].keyword in ("<", ">", "=", "!")]
    operator = "".join(tokens[at].text for at in signs)
    if operator in (*COMPARISONS, "==", "!=", "<>") and signs[-1] - signs[0] < len(signs):
        sides = tokens[: signs[0]], tokens[signs[-1] + 1 :]
        return operation(operator, list(map(_expression, sides)))
    keywords = ("BETWEEN", "IS", "IN", "LIKE")
    at = next((at for at in outer if at and tokens[at].keyword in keywords), None)
    if at is None:
        return None
    keyword, rest = tokens[at].keyword, tokens[at + 1 :]
    if keyword == "IS":
        name = "".join(token.keyword for token in tokens[at:])
        return operation(name, [_expression(tokens[:at])])
    is_negated = tokens[at - 1].keyword == "NOT"
    arguments = _split(rest[1:-1], ",") if keyword == "IN" else _split(rest, "AND")
    test = operation(keyword, list(map(_expression, [tokens[: at - is_negated], *arguments])))
    return operation("NOT", [test]) if is_negated else test


def _value(tokens: _Tokens) -> Expression:
    """Return a literal, or else a call that holds its text and the columns that it names."""
    text = "".join(token.text if token.kind == "string" else token.text.lower() for token in tokens)
    if text in ("null", "true", "false"):
        return LiteralValue(None) if text == "null" else boolean(text == "true")
    if _NUMBER.fullmatch(text):
        return LiteralValue(text, DataType("decimal"))
    if len(tokens) == 1 and re.fullmatch(r"""'[^'\\]*'|"[^"\\]*\"""", text):
        return LiteralValue(text[1:-1], DataType("string"))
    if time := _TIME_FROM_TEXT.fullmatch(text):
        return Cast(
            [LiteralValue(time[1], DataType("string"))], type=DataType("timestamp"), label=text
        )
    columns = [named_column(token.text) for token in tokens if _is_column(token, tokens)]
    if len(columns) == len(tokens) == 1:
        return columns[0]
    return FunctionCall("", columns, label=text)


def _is_column(token: Token, among: _Tokens) -> bool:
    """Return whether a token is a name, and not that of a function, a type or a unit of time."""
    if token.kind != "word" or token.keyword in _KEYWORDS.split() or token.text[0].isdigit():
        return token.kind == "name"
    at = among.index(token)
    for before in among[:at][-1:]:
        if before.keyword in ("AS", ":") or before.kind == "string" or before.text.isdigit():
            return False
    return not any(after.text == "(" or after.kind == "string" for after in among[at + 1 : at + 2])


def _split(tokens: _Tokens, separator: str) -> list[_Tokens]:
    cuts, in_between = [], False
    for at in _outermost(tokens):
        keyword = tokens[at].keyword
        if keyword == "BETWEEN" or (keyword == "AND" and in_between):
            in_between = keyword == "BETWEEN"
        elif keyword == separator:
            cuts.append(at)
    return [tokens[start + 1 : end] for start, end in pairwise([-1, *cuts, len(tokens)])]


def _outermost(tokens: _Tokens) -> Iterator[int]:
    """Yield the position of each token that no parentheses and no CASE enclose."""
    cases = 0
    for at, token in enumerate(tokens):
        cases += token.keyword == "CASE"
        if token.depth == tokens[0].depth and not cases:
            yield at
        cases -= token.keyword == "END" and cases > 0
