"""Hashes the expressions of Spark Connect as the text that the server prints for them.

Lineage parses only as much of that text as it needs, and a hash needs all of it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError
from invaract_dagster.writes.fingerprints import hash_of

KIND = "PrintedExpression"
TIME_ZONE = r"Some\((?:[A-Z]\w+/[\w/+-]+|UTC|GMT|Z|[+-]\d\d:\d\d)\)"

_PRIME = 2**255 - 19
_ID = re.compile(r"#(\d+)L?")
_LONGEST_WORD = 200
_LAST_WORD = re.compile(r"[\w$<>-]*$")
_SUBQUERY = re.compile(r"(?:scalar-subquery|lateral-subquery|list|exists)#\d+ (?=\[)")
_VIEW_CAST = re.compile(r"cast\((.*#\d+L?) as [^#]*\)")
_NOT_LOGIC = re.compile(
    # A seed that Spark drew, the session's time zone, and the number of a range's partitions.
    r"(?:(?<=rand\()|(?<=randn\()|(?<=Some\())-?\d{13,19}(?=\))"
    r"|(?<=, )-?\d{13,19}(?=, (?:true|false|[A-Z]\w+)\b|$)"
    rf"|{TIME_ZONE}|splits=\S+"
)
_NAMED_LISTS = {
    "Project": "projectList",
    "Window": "windowExpressions",
    "Aggregate": "aggregateExpressions",
}


class _TextHash(str):
    """The hash of a text, from which that of a longer text can be made, as a polynomial.

    A column's hash so equals that of its formula with every earlier step inlined, though that
    text, whose length can be exponential, is never built. `number` spells out a short text, so
    only its SHA-256 is ever shown.
    """

    number: int
    scale: int

    @classmethod
    def of(cls, number: int, scale: int) -> _TextHash:
        self = cls(hash_of(number))
        self.number, self.scale = number, scale
        return self


def text_hash(text: str) -> _TextHash:
    data = text.encode(errors="replace")
    return _TextHash.of(int.from_bytes(data, "big") % _PRIME, pow(256, len(data), _PRIME))


def joined(hashes: Sequence[str]) -> str:
    """Hash a text, given the hashes of its pieces."""
    if len(hashes) == 1:
        return hashes[0]
    number, scale = 0, 1
    for piece in (it if isinstance(it, _TextHash) else text_hash(it) for it in hashes):
        number, scale = (number * piece.scale + piece.number) % _PRIME, scale * piece.scale % _PRIME
    return _TextHash.of(number, scale)


def with_printed_expressions(operator: PlanNode, names: Mapping[int, str]) -> PlanNode:
    """Return the operator with its expressions as text. `names` has each column's name, by id."""
    line, kind = operator["line"], operator.kind
    nodes = (node for tree in operator.expressions() for node in tree.descendants())
    plans = {it["plan"]["line"]: it for it in nodes if "plan" in it.fields}
    subqueries = [plans[it] for it in line.subqueries]
    # Each subquery is known by the text that announces it.
    announced = dict(zip(_SUBQUERY.findall(line.arguments), subqueries, strict=False))
    expression = partial(_expression, names=names, subqueries=announced)
    text, fields = str(line.arguments), dict[str, Any](operator.fields)
    if kind == "Aggregate" and fields["groupingExpressions"]:
        keys = _split(text)[0]
        fields["groupingExpressions"] = list(map(expression, _split(keys[1:-1])))
        text = text[len(keys) + len(", ") :]
    if kind in _NAMED_LISTS:
        items = fields[_NAMED_LISTS[kind]]
        formulas = list(_formulas(text, items))
        casts = [_VIEW_CAST.fullmatch(it) for it in formulas]
        if line.parent and line.parent.operator == "View" and all(casts):
            formulas = [it[1] for it in casts if it]
        fields[_NAMED_LISTS[kind]] = [
            PlanNode("Alias", item.fields, [expression(formula)])
            for item, formula in zip(items, formulas, strict=True)
        ]
    elif kind == "Expand":
        rows = _split(_split(text)[0][1:-1])
        fields["projections"] = [list(map(expression, _split(row[1:-1]))) for row in rows]
    elif kind == "Generate":
        fields["generator"] = expression(_split(text)[0])
        fields["outer"] = "true" in _split(text)[1:]
    elif kind in ("Filter", "Join", "LateralJoin"):
        condition = ", ".join(_split(text)[["Filter", "Join", "LateralJoin"].index(kind) :])
        parts = list(map(expression, _conjuncts(condition))) if condition else []
        fields["condition"] = PlanNode("And", children=parts)
    elif "keys" not in fields and "cteId" not in fields:
        if "output" in fields and operator.children:
            text = _without_arguments(text)
        fields = {"output": fields.get("output"), "arguments": expression(text)}
    return PlanNode(kind, fields, operator.children)


def _expression(text: str, **context: object) -> PlanNode:
    return PlanNode(KIND, {"text": text, **context})


def _without_arguments(text: str) -> str:
    """Reduce a Python operator to its keys and its function, which is given every column."""
    parts = _split(text)
    call = next((at for at, it in enumerate(parts) if re.search(r"\)#\d+L?$", it)), None)
    if call is None:
        return text
    return ", ".join([*parts[:call], re.sub(r"\(.*\)", "()", parts[call])])


def _formulas(text: str, items: Sequence[PlanNode]) -> Iterator[str]:
    """Yield the text of each item in a list of columns, without its alias."""
    position = 1
    for item in items:
        name = f"{item.fields['name']}#{item.id}"
        ending = f" AS {name}" if item.kind == "Alias" else name
        found = re.compile(rf"{re.escape(ending)}L?(?=, |\])").search(text, position)
        if not found:
            raise UntraceablePlanError("a list of columns in the plan cannot be read")
        yield text[position : found.start() if item.kind == "Alias" else found.end()]
        position = found.end() + len(", ")


def _split(text: str, separator: str = ", ") -> list[str]:
    """Split at each separator that is outside all brackets."""
    parts, start, depth = [], 0, 0
    for token in re.finditer(rf"[][()]|{separator}", text):
        if token[0] != separator:
            depth += 1 if token[0] in "([" else -1
        elif depth == 0:
            parts.append(text[start : token.start()])
            start = token.end()
    return [*parts, text[start:]]


def _conjuncts(condition: str) -> Iterator[str]:
    pending = [condition]
    while pending:
        text = pending.pop()
        is_bracketed = text.startswith("(") and _opening(text, len(text) - 1) == 0
        sides = _split(text[1:-1], " AND ") if is_bracketed else [text]
        if len(sides) == 2:
            pending += sides
        else:
            yield text


def _opening(text: str, closing: int) -> int:
    depth = 0
    for position in range(closing, -1, -1):
        depth += (text[position] in ")]") - (text[position] in "([")
        if depth == 0:
            return position
    return 0


def pieces(expression: PlanNode) -> list[str | PlanNode]:
    """Split an expression into plain text and the columns, subqueries and UDFs that it names.

    It is read from the right, since a column's name can hold what looks like another column.
    """
    text, names = expression.fields["text"], expression.fields["names"]
    for announcement in expression.fields["subqueries"]:
        if (start := text.find(announcement)) >= 0:
            after = start + len(announcement)
            end = after + len(_split(text[after:].replace("]", "]\0"), "\0")[0].replace("\0", ""))
            text = text[:after] + text[end:]
    found: list[str | PlanNode] = []
    variables: dict[int, int] = {}
    end = len(text)
    for token in reversed(list(_ID.finditer(text))):
        if token.end() > end:
            continue
        found.append(_plain(text[token.end() : end]))
        name = names.get(column := int(token[1]))
        before = text[max(token.start() - len(name or "") - _LONGEST_WORD, 0) : token.start()]
        if name is None or not before.lower().endswith(name.lower()):
            name = _last_word(before)
        end = token.start() - len(name)
        if subquery := expression.fields["subqueries"].get(f"{name}#{column} "):
            found.append(subquery)
        elif not name and before.endswith(")"):  # only a Python function's result has an id
            function = _last_word(text[: _opening(text, token.start() - 1)])
            found.append(PlanNode("PythonUDF", {"name": function}))
        elif text.endswith(" AS ", 0, end):
            end -= len(" AS ")
        elif text.endswith("lambda ", 0, end):
            found.append(str(variables.setdefault(column, len(variables))))
        else:
            found.append(PlanNode("AttributeReference", {"name": name, "exprId": {"id": column}}))
    return [piece for piece in (_plain(text[:end]), *reversed(found)) if piece]


def _last_word(text: str) -> str:
    return str(_LAST_WORD.findall(text[-_LONGEST_WORD:])[0])


def _plain(text: str) -> str:
    return _NOT_LOGIC.sub("", text)
