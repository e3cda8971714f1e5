"""The clauses of a MERGE, an UPDATE or a DELETE, whichever table format planned them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, get_args

from invaract_dagster.spark.lineage.conditions import required_equalities
from invaract_dagster.spark.lineage.tree import PlanNode

_KEEPS_ITS_VALUE = frozenset({"Alias", "AssertNotNull", "KnownNotNull"})

RowOperation = Literal["merge", "update", "delete"]
Match = Literal["matched", "notMatched", "notMatchedBySource"]
MATCHES: tuple[Match, ...] = get_args(Match)


@dataclass(frozen=True)
class Clause:
    """The SET of an UPDATE, or one `WHEN ... THEN` of a MERGE."""

    row: Mapping[str, PlanNode] | None
    """The value of each column, or None if the clause deletes."""
    match: Match = "matched"
    condition: PlanNode | None = None


@dataclass(frozen=True)
class Clauses:
    """A statement as it was written, without the joins and filters that Spark adds to run it."""

    target: PlanNode
    target_columns: Sequence[PlanNode]
    condition: PlanNode | None
    """The ON or WHERE condition."""
    actions: Sequence[Clause] = ()
    source: PlanNode | None = None
    generated_columns: frozenset[str] = frozenset()
    """The columns that the table recomputes in every update, though no clause assigns them."""

    @cached_property
    def _own_ids(self) -> dict[str, int]:
        return {column["name"]: column.id for column in self.target_columns}

    def assignments(self, clause: Clause) -> Iterator[tuple[str, PlanNode]]:
        """Yield what a clause assigns, without the columns that Spark sets to their own value."""
        for name, value in (clause.row or {}).items():
            value = unwrapped(value)
            if name in self._own_ids:
                is_left_alone = _column_id(value) == self._own_ids[name]
            else:  # Schema evolution adds the column, and it is null in the rows that exist.
                is_left_alone = clause.match != "notMatched" and _is_null(value)
            if not is_left_alone:
                yield name, value

    def changed_columns(self, clause: Clause) -> tuple[str, ...]:
        """List what an update can change. A key that is set to its equal in ON stays as it is."""
        pairs = required_equalities(self.condition and _without_widening(self.condition))
        equal = {frozenset((left.id, right.id)) for left, right in pairs}
        return tuple(
            name
            for name, value in self.assignments(clause)
            if name not in self.generated_columns
            and not (self.source and {self._own_ids.get(name), _column_id(value)} in equal)
        )


def unwrapped(value: PlanNode) -> PlanNode:
    while value.kind in _KEEPS_ITS_VALUE:
        value = value.children[0]
    return value


def _column_id(value: PlanNode) -> int | None:
    """Return the id of the column that a value copies, through the cast to the table's type."""
    value = unwrapped(value.children[0]) if value.kind == "Cast" else value
    return value.id if value.kind == "AttributeReference" else None


def _is_null(value: PlanNode) -> bool:
    return value.kind == "Literal" and value.fields.get("value") is None


def _without_widening(condition: PlanNode) -> PlanNode:
    """Drop the casts that Spark adds to compare whole numbers of two sizes."""
    if condition.kind == "Cast" and condition["dataType"] in ("integer", "long"):
        inner = condition.children[0]
        return inner if inner.fields.get("dataType") in ("byte", "short", "integer") else condition
    if condition.kind not in ("And", "EqualTo", "EqualNullSafe"):
        return condition
    return PlanNode(condition.kind, children=list(map(_without_widening, condition.children)))
