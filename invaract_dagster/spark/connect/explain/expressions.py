"""Parses the expressions on one line of a printed plan."""

import re
from collections.abc import Callable, Iterator
from typing import Protocol

from invaract_dagster.spark.connect.explain import calls
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError

_ID = re.compile(r"#(\d+)L?")
_PLAIN_COLUMN = re.compile(r"(?:\b(\w+))?#(\d+)")
_INNER_ALIAS = re.compile(r" AS \w+#\d+L?")
_END_OF_ITEM = re.compile(r"#(\d+)L?(?=, |\])")
_VARIABLE = re.compile(r"lambda \w+#(\d+)L?")
_SUBQUERY = re.compile(r"(scalar-subquery|lateral-subquery|list|exists)#\d+ (?=\[)")
_CALL = re.compile(r"([\w$]*)\(")
_FIELD = re.compile(r"\.(\w*)")
_CLOSING = {"(": ")", "[": "]"}

Span = tuple[int, int]


class Columns(Protocol):
    def names_of(self, column: int) -> list[str]:
        """Return how a column may be spelt before its `#id`, longest first; nothing if unknown."""


class ExpressionText:
    """Parses one line. Since a name can hold any text, columns are found first, by their ids."""

    def __init__(
        self,
        text: str,
        columns: Columns,
        next_subquery: Callable[[], PlanNode],
        is_condition: bool = False,
    ) -> None:
        self.text = text
        self._is_condition = is_condition
        self._next_subquery = next_subquery
        self._references = dict(_references(text, columns))
        self._closings: dict[int, int] = {}

    def named_list(self, opening: int) -> tuple[list[PlanNode], int]:
        """Parse the columns and aliases in the brackets that open here. Also return their end."""
        items: list[PlanNode] = []
        position = opening + 1
        while True:
            item, position = self._named_item(position)
            items.append(item)
            if self.text.startswith("]", position):
                return items, position + 1
            position += len(", ")

    def _named_item(self, start: int) -> tuple[PlanNode, int]:
        if start in self._references:
            reference, end = self._references[start]
            if self.text.startswith((", ", "]"), end):
                return reference, end
        separator = next(self._outside_brackets(" AS ", (start, len(self.text))), None)
        if separator is None:
            raise _unreadable()
        name_start = separator + len(" AS ")
        ending = self._end_of_name(name_start)
        alias = calls.named("Alias", self.text[name_start : ending.start()], int(ending[1]))
        alias.children = [self.expression((start, separator))]
        return alias, ending.end()

    def _end_of_name(self, start: int) -> re.Match[str]:
        """Find the id that ends an alias. A generated name may hold other ids, inside brackets."""
        endings = _END_OF_ITEM.finditer(self.text, start)
        first = ending = next(endings, None)
        while ending and not is_balanced(self.text[start : ending.start()]):
            ending = next(endings, None)
        if not (ending := ending or first):
            raise _unreadable()
        # A literal with " AS " in it would move part of the expression into the name.
        last_separator = self.text.rfind(" AS ", start, ending.start())
        if last_separator > 0 and is_balanced(self.text[start:last_separator]):
            inside = (self._references.get(at) for at in range(start, last_separator))
            if any(found and found[1] < ending.end() for found in inside):
                raise _unreadable()
        return ending

    def expressions(self, span: Span) -> list[PlanNode]:
        return [self.expression(each) for each in self.split(span)]

    def split(self, span: Span) -> list[Span]:
        if span[0] == span[1]:
            return []
        commas = list(self._outside_brackets(", ", span))
        starts = [span[0], *(comma + len(", ") for comma in commas)]
        return list(zip(starts, [*commas, span[1]], strict=True))

    def expression(self, span: Span) -> PlanNode:
        position, end = span
        skeleton, parts = [], []
        while position < end and not _INNER_ALIAS.fullmatch(self.text, position, end):
            if primary := self._primary(position):
                node, position = self._with_suffixes(*primary)
                skeleton.append("\0")
                parts.append(node)
            elif _ID.match(self.text, position) or self.text[position] in ")]\0":
                raise _unreadable()
            else:
                skeleton.append(self.text[position])
                position += 1
        return calls.combined("".join(skeleton), parts)

    def _primary(self, start: int) -> tuple[PlanNode, int] | None:
        text = self.text
        if start in self._references:
            return self._references[start]
        if text[start] == "[":
            end = self.closing(start)
            return calls.generic(self.expressions((start + 1, end))), end + 1
        if start and text[start - 1].isalnum() and text[start] != "(":
            return None
        if variable := _VARIABLE.match(text, start):
            return calls.named("NamedLambdaVariable", "", int(variable[1])), variable.end()
        if subquery := _SUBQUERY.match(text, start):
            kind = "Exists" if subquery[1] == "exists" else "Subquery"
            return PlanNode(kind, {"plan": self._next_subquery()}), self.closing(subquery.end()) + 1
        if opening := _CALL.match(text, start):
            return self._call(opening[1], (opening.end(), self.closing(opening.end() - 1)))
        return None

    def _call(self, name: str, inside: Span) -> tuple[PlanNode, int]:
        end = inside[1] + 1
        if result_id := _ID.match(self.text, end):  # only a Python function has one
            return calls.generic(self.expressions(inside)), result_id.end()
        if name in ("cast", "try_cast") and (found := list(self._outside_brackets(" as ", inside))):
            target = self.text[found[-1] + len(" as ") : inside[1]]
            return calls.cast(self.expression((inside[0], found[-1])), target), end
        if name == "between" and self._is_condition and not _SUBQUERY.search(self.text, *inside):
            return self._between(inside), end
        if not name:
            return self.expression(inside), end
        return calls.call(name, self.expressions(inside)), end

    def _between(self, inside: Span) -> PlanNode:
        """Parse a BETWEEN, whose ids Spark leaves stale when it renumbers a copy of a plan."""
        columns = _PLAIN_COLUMN.finditer(self.text, *inside)
        nodes = [calls.named("AttributeReference", each[1] or "", int(each[2])) for each in columns]
        for node in nodes:
            node.fields["may_be_stale"] = True
        return calls.generic(nodes)

    def _with_suffixes(self, node: PlanNode, position: int) -> tuple[PlanNode, int]:
        while True:
            if field := _FIELD.match(self.text, position):
                node, position = calls.member(node, field[1]), field.end()
            elif self.text.startswith("[", position):
                end = self.closing(position)
                node, position = calls.indexed(node, self.expression((position + 1, end))), end + 1
            else:
                return node, position

    def _outside_brackets(self, separator: str, span: Span) -> Iterator[int]:
        position, end = span
        while position < end and self.text[position] not in ")]":
            if position not in self._references and self.text.startswith(separator, position):
                yield position
            position = self._after(position)

    def _after(self, position: int) -> int:
        """Return the first position after the reference, brackets or character that starts here."""
        if position in self._references:
            return self._references[position][1]
        return self.closing(position) + 1 if self.text[position] in _CLOSING else position + 1

    def closing(self, opening: int) -> int:
        if opening not in self._closings:
            position = opening + 1
            while position < len(self.text) and (
                position in self._references or self.text[position] not in ")]"
            ):
                position = self._after(position)
            if not self.text.startswith(_CLOSING.get(self.text[opening], "\0"), position):
                raise _unreadable()
            self._closings[opening] = position
        return self._closings[opening]


def _references(text: str, columns: Columns) -> Iterator[tuple[int, tuple[PlanNode, int]]]:
    """Find the column references, from the right, since a name can contain a lookalike of one."""
    taken_from = len(text)
    for token in reversed(list(_ID.finditer(text))):
        for name in columns.names_of(int(token[1])) if token.end() <= taken_from else ():
            start = token.start() - len(name)
            if start >= 0 and (spelt := text[start : token.start()]).lower() == name.lower():
                yield start, (calls.named("AttributeReference", spelt, int(token[1])), token.end())
                taken_from = start
                break


def is_balanced(text: str) -> bool:
    expected = []
    for bracket in re.findall(r"[][()]", text):
        if bracket in _CLOSING:
            expected.append(_CLOSING[bracket])
        elif not expected or expected.pop() != bracket:
            return False
    return not expected


def _unreadable() -> UntraceablePlanError:
    return UntraceablePlanError("a name or a literal makes an expression in the plan ambiguous")
