"""Parses a condition in SQL, such as a `replaceWhere`, as far as `is_always_true` needs."""

import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

from invaract_dagster.spark.lexer import Token, tokens_of
from invaract_dagster.spark.lineage.tree import PlanNode

_COMPARISONS = {
    "<": "LessThan",
    "<=": "LessThanOrEqual",
    "<=>": "EqualNullSafe",
    "=": "EqualTo",
    "==": "EqualTo",
    ">": "GreaterThan",
    ">=": "GreaterThanOrEqual",
}
_KEYWORDS = """AND AS BETWEEN CASE CURRENT_DATE CURRENT_TIMESTAMP CURRENT_USER DISTINCT DIV ELSE END
FALSE FROM ILIKE IN INTERVAL IS LIKE NOT NULL OR RLIKE THEN TRUE WHEN"""
_PLAIN_LITERAL = re.compile(r"-?\d+(\.\d+)?|true|false")
_Tokens = Sequence[Token]


def parse_condition(sql: str) -> PlanNode:
    return _expression(list(tokens_of(sql)))


def parse_partition_clause(sql: str) -> PlanNode:
    """Parse the items of a PARTITION clause as one condition, less those that give no value."""
    items = (item for item in _split(list(tokens_of(sql)), ",") if len(item) > 1)
    return operation("AND", list(map(_expression, items)))


def named_column(name: str) -> PlanNode:
    """Return a column that is not resolved, and so is known only by its name."""
    return PlanNode("AttributeReference", {"exprId": name.lower()})


def operation(operator: str, operands: list[PlanNode]) -> PlanNode:
    """Return the node of an operator or a function, given its name in SQL or in PySpark."""
    name = operator.lower()
    if name in ("!=", "<>"):
        return PlanNode("Not", children=[operation("=", operands)])
    words = {"!": "Not", "isnotnull": "IsNotNull", "isnull": "IsNull"}
    words |= {word: word.title() for word in ("and", "in", "like", "not", "or")}
    return PlanNode((_COMPARISONS | words).get(name, name), children=operands)


def _expression(tokens: _Tokens) -> PlanNode:
    while len(tokens) > 2 and tokens[0].text == "(" and len(list(_outermost(tokens))) == 2:
        tokens = tokens[1:-1]
    for connective in ("OR", "AND"):
        if len(operands := _split(tokens, connective)) > 1:
            return operation(connective, list(map(_expression, operands)))
    if tokens and tokens[0].keyword in ("NOT", "!"):
        return operation("NOT", [_expression(tokens[1:])])
    return _predicate(tokens) or _value(tokens)


def _predicate(tokens: _Tokens) -> PlanNode | None:
    outer = list(_outermost(tokens))
    signs = [at for at in outer if tokens[at].keyword in ("<", ">", "=", "!")]
    operator = "".join(tokens[at].text for at in signs)
    if operator in (*_COMPARISONS, "!=", "<>") and signs[-1] - signs[0] < len(signs):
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


def _value(tokens: _Tokens) -> PlanNode:
    """Return a literal, or else a node that holds its text and the columns that it names."""
    text = "".join(token.text if token.kind == "string" else token.text.lower() for token in tokens)
    if text == "null" or _PLAIN_LITERAL.fullmatch(text):
        return PlanNode("Literal", {"value": None if text == "null" else text})
    if len(tokens) == 1 and re.fullmatch(r"""'[^'\\]*'|"[^"\\]*\"""", text):
        return PlanNode("Literal", {"value": text[1:-1], "dataType": "string"})
    columns = [named_column(it.text.strip("`")) for it in tokens if _is_column(it, tokens)]
    if len(columns) == len(tokens) == 1:
        return columns[0]
    return PlanNode("Unknown", {"text": text}, columns)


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
