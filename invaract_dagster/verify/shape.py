"""The joins, filters and groupings of a plan, by column name: what rules are checked against."""

from __future__ import annotations

from typing import Annotated, Literal

from invaract_dagster.verify.stored import AddedIn, Value


class Join(Value):
    equal_columns: tuple[str, ...] = ()
    """Both sides of each equality that every joined row must meet."""
    is_cross: bool = False


class PlanShape(Value):
    joins: tuple[Join, ...] = ()
    groupings: tuple[tuple[str, ...], ...] = ()
    filtered_columns: tuple[str, ...] = ()

    def __add__(self, other: PlanShape) -> PlanShape:
        return PlanShape(
            **{name: tuple(dict.fromkeys((*own, *getattr(other, name)))) for name, own in self}
        )


class MergeClause(Value):
    """One `WHEN ... THEN` clause of a MERGE."""

    action: Literal["update", "insert", "delete"]
    assigned_columns: tuple[str, ...] = ()
    """The columns whose value an UPDATE clause can change."""
    null_columns: tuple[tuple[str, ...], ...] = ()
    """The path of each column or struct field that the clause sets to NULL, or inserts without."""
    is_unconditional: bool = False
    """Whether a DELETE clause has no condition, either of its own or in the match."""


class RowChange(Value):
    """What a MERGE, UPDATE or DELETE says about its rows. What is None could not be read."""

    matched_on: tuple[str, ...] | None = None
    assigned_columns: tuple[str, ...] | None = None
    has_condition: bool | None = None
    clauses: Annotated[tuple[MergeClause, ...], AddedIn(2)] = ()
