"""The clauses of a MERGE, an UPDATE or a DELETE, whichever table format planned them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, Literal, TypeVar, get_args

from invaract_dagster.plan.conditions import required_equalities
from invaract_dagster.plan.expressions import (
    Cast,
    ColumnRef,
    Expression,
    FunctionCall,
    is_null,
    without_null_check,
)
from invaract_dagster.plan.operators import Operator

_Value = TypeVar("_Value")

RowOperation = Literal["merge", "update", "delete"]
Match = Literal["matched", "notMatched", "notMatchedBySource"]
MATCHES: tuple[Match, ...] = get_args(Match)


@dataclass(frozen=True)
class Clause(Generic[_Value]):
    """The SET of an UPDATE, or one `WHEN ... THEN` of a MERGE, before or after it is lowered."""

    row: Mapping[str, _Value] | None
    """The value of each column, or None if the clause deletes."""
    match: Match = "matched"
    condition: _Value | None = None


@dataclass(frozen=True)
class Clauses:
    """A statement as it was written, without the joins and filters that run it."""

    target: Operator
    target_columns: Sequence[ColumnRef]
    condition: Expression | None
    """The ON or WHERE condition."""
    actions: Sequence[Clause[Expression]] = ()
    source: Operator | None = None
    target_filter: Expression | None = None
    """The part of ON that tests only the target, if the engine has moved it into a filter."""
    generated_columns: frozenset[str] = frozenset()
    """The columns that the table recomputes in every update, though no clause assigns them."""

    @cached_property
    def _own_ids(self) -> dict[str, int]:
        return {column.name: column.id for column in self.target_columns}

    def assignments(self, clause: Clause[Expression]) -> Iterator[tuple[str, Expression]]:
        """Yield what a clause assigns, without the columns that are set to their own value."""
        for name, value in (clause.row or {}).items():
            value = without_null_check(value)
            if name in self._own_ids:
                is_left_alone = _column_id(value) == self._own_ids[name]
            else:  # Schema evolution adds the column, and it is null in the rows that exist.
                is_left_alone = clause.match != "notMatched" and is_null(value)
            if not is_left_alone:
                yield name, value

    def changed_columns(self, clause: Clause[Expression]) -> tuple[str, ...]:
        """List what an update can change. A key that is set to its equal in ON stays as it is."""
        pairs = required_equalities(self.condition and _without_widening(self.condition))
        equal = {frozenset((left.id, right.id)) for left, right in pairs}
        return tuple(
            name
            for name, value in self.assignments(clause)
            if name not in self.generated_columns
            and not (self.source and {self._own_ids.get(name), _column_id(value)} in equal)
        )


def _column_id(value: Expression) -> int | None:
    """Return the id of the column that a value copies, through the cast to the table's type."""
    value = without_null_check(value.arguments[0]) if isinstance(value, Cast) else value
    return value.id if isinstance(value, ColumnRef) else None


def _without_widening(condition: Expression) -> Expression:
    """Drop the casts that an engine adds to compare whole numbers of two sizes."""
    match condition:
        case Cast([ColumnRef(type=own) as column]) if condition.type.name in ("integer", "long"):
            return column if own and own.name in ("byte", "short", "integer") else condition
        case FunctionCall("and" | "=" | "<=>" as function, parts):
            return FunctionCall(function, list(map(_without_widening, parts)))
    return condition
