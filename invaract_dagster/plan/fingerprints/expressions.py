"""Hashes an expression, given the hashes of the columns that it may use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from invaract_dagster.plan.expressions import (
    ColumnRef,
    Expression,
    FunctionCall,
    Lambda,
    LambdaVariable,
    LiteralValue,
    SharedValue,
    Subquery,
    without_null_check,
)
from invaract_dagster.plan.walks import Walk
from invaract_dagster.writes.fingerprints import hash_of
from invaract_dagster.writes.run_values import without_run_values

_COMMUTATIVE = frozenset({"and", "or", "=", "<=>"})
_RUN_VALUES = "the query's dates and UUIDs, which may be the run's own"


@dataclass
class Coverage:
    """What was learnt, while hashing, of how far the hashes reach."""

    has_python: bool = False
    not_covered: dict[str, None] = field(default_factory=dict)

    def add(self, not_covered: Iterable[str], *, has_python: bool = False) -> None:
        self.not_covered |= dict.fromkeys(not_covered)
        self.has_python |= has_python

    def without_run_values(self, text: str) -> str:
        """Blank what may differ between runs, and note that, since it may be a cut-off as well."""
        blanked = without_run_values(text)
        self.add([_RUN_VALUES] if blanked != text else [])
        return blanked


@dataclass(frozen=True)
class ExpressionHasher:
    columns: Mapping[int, str]
    outer: ExpressionHasher | None
    subquery: Callable[[Subquery, ExpressionHasher], Walk[str]]
    coverage: Coverage
    variables: Mapping[object, str] = field(default_factory=dict)
    """What stands for each variable of a lambda, by its id, and for each value of a `with`."""

    def hashes(self, expressions: Iterable[Expression]) -> Walk[list[str]]:
        hashes = []
        for expression in map(without_null_check, expressions):
            if isinstance(expression, ColumnRef):  # most are, and need no walk
                hashes.append(self._column(expression))
            else:
                hashes.append((yield self._hash(expression)))
        return hashes

    def conditions(self, condition: Expression | None) -> Walk[frozenset[str]]:
        """Hash each of the conditions that AND joins."""
        pending, found = [condition] if condition else [], []
        while pending:
            if (part := pending.pop()).function == "and":
                pending += part.arguments
            else:
                found.append(part)
        return frozenset((yield from self.hashes(found)))

    def _column(self, column: ColumnRef) -> str:
        if column.id in self.columns:
            return self.columns[column.id]
        return hash_of("outer", self.outer._column(column)) if self.outer else hash_of(column.name)

    def _hash(self, expression: Expression) -> Walk[str]:
        match expression:
            case Subquery():
                return (yield from self.subquery(expression, self))
            case LambdaVariable():
                return self.variables.get(expression.id, "variable")
            case SharedValue():
                return self.variables[expression.value]
            case Lambda():
                numbered = enumerate(expression.variables, len(self.variables))
                names = {variable: f"variable {number}" for number, variable in numbered}
                return hash_of(
                    "lambda", (yield from self._with(names).hashes(expression.arguments))
                )
            case FunctionCall("with", [result, *shared]):
                values = dict(zip(shared, (yield from self.hashes(shared)), strict=True))
                return hash_of(expression.label, (yield from self._with(values).hashes([result])))
        logic = expression.details.logic()
        arguments = yield from self.hashes(expression.arguments)
        if logic.changes_nothing:
            return arguments[0]
        self.coverage.add(logic.not_covered, has_python=logic.has_python)
        texts: Sequence[str | None]
        if isinstance(expression, LiteralValue):
            name, texts = f"literal {expression.type}", logic.values or [expression.text]
        else:
            assert isinstance(expression, FunctionCall)
            name, texts = expression.function, [expression.label, *logic.values]
        blanked = [text and self.coverage.without_run_values(text) for text in texts]
        return hash_of(name, blanked, logic.parameters, *_in_order(expression, arguments))

    def _with(self, variables: Mapping[int, str] | Mapping[Expression, str]) -> ExpressionHasher:
        return replace(self, variables=dict([*self.variables.items(), *variables.items()]))


def _in_order(call: Expression, arguments: list[str]) -> list[str]:
    """Sort the arguments whose order means nothing."""
    if call.function in _COMMUTATIVE:
        return sorted(arguments)
    if call.function == "in":
        return [arguments[0], *sorted(set(arguments[1:]))]
    if call.function == "window_spec":
        keys = sum(part.function != "sort_order" for part in call.arguments[:-1])
        return [*sorted(arguments[:keys]), *arguments[keys:]]
    return arguments
