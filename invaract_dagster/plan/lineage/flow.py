"""Defines `Flow`, which says where one value comes from, and the ways to combine flows."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from invaract_dagster.contract.types import DataType
from invaract_dagster.writes.model import ObservedDataset


@dataclass(eq=False)
class Read:
    """One scan of a dataset. It compares by identity, since a wide schema is slow to hash."""

    dataset: ObservedDataset
    is_passed_through: bool = False
    """Whether it is a permanent view with other reads under it, and so not a read of its own."""


class ColumnOrigin(NamedTuple):
    read: Read
    path: tuple[str, ...]


@dataclass(slots=True)  # Never changed, but a frozen one takes three times as long to make.
class Flow:
    """The source columns of one value, proven or possible, and any sources that are opaque."""

    proven: frozenset[ColumnOrigin] = frozenset()
    possible: frozenset[ColumnOrigin] = frozenset()
    opaque: frozenset[str] = frozenset()
    always_null: bool = False
    members: tuple[tuple[str, Flow], ...] | None = None
    """A struct's fields, or a map's keys and values. An array has those of its elements."""

    def member(self, position: int) -> Flow:
        return self.members[position][1] if self.members else self

    def unproven(self) -> Flow:
        return Flow(possible=self.proven | self.possible, opaque=self.opaque)

    def depending_on(self, others: Iterable[Flow]) -> Flow:
        """Return the same shape, with every part also depending on `others`."""
        other_sources = computed_from(others)
        if other_sources == CONSTANT:
            return self
        members = self.members and tuple(
            (name, flow.depending_on([other_sources])) for name, flow in self.members
        )
        whole = computed_from([self, other_sources])
        return replace(whole, members=members, always_null=self.always_null)


CONSTANT = Flow()
NULL = Flow(always_null=True)


def computed_from(flows: Iterable[Flow]) -> Flow:
    """Return the flow of a new value that depends on all of these."""
    parts = [flow for flow in flows if flow is not CONSTANT]
    if len(parts) == 1 and parts[0].members is None and not parts[0].always_null:
        return parts[0]
    return Flow(
        CONSTANT.proven.union(*(flow.proven for flow in parts)),
        CONSTANT.possible.union(*(flow.possible for flow in parts)),
        CONSTANT.opaque.union(*(flow.opaque for flow in parts)),
    )


def one_of(flows: Sequence[Flow]) -> Flow:
    """Return the flow of a value that is any one of these, as in a union or a CASE."""
    values = [flow for flow in flows if not flow.always_null]
    if not values:
        return replace(computed_from(flows), always_null=bool(flows))
    shape = next((flow.members for flow in values if flow.members), None)
    if shape is None or any(flow.members and len(flow.members) != len(shape) for flow in values):
        return computed_from(flows)
    members = tuple(
        (name, one_of([flow.member(position) for flow in flows]))
        for position, (name, _) in enumerate(shape)
    )
    return replace(computed_from(flows), members=members)


def also_from(flow: Flow, column: Flow) -> Flow:
    """Return the flow with a scanned column, such as a view's, as a further proven source."""
    members = flow.members
    if members:
        is_alike = len(members) == len(column.members or ())
        members = tuple(
            (name, also_from(inner, column.member(position) if is_alike else column))
            for position, (name, inner) in enumerate(members)
        )
    return replace(flow, proven=flow.proven | column.proven, members=members)


def struct_of(members: Iterable[tuple[str, Flow]]) -> Flow:
    named = tuple(members)
    return replace(computed_from(flow for _, flow in named), members=named)


def map_of(keys: Flow, values: Flow) -> Flow:
    return struct_of([("key", keys), ("value", values)])


def scanned(read: Read, path: tuple[str, ...], data_type: DataType) -> Flow:
    """Return the flow of a column as it is read from its dataset."""
    if not data_type.members:
        return Flow(frozenset([ColumnOrigin(read, path)]))
    if data_type.name == "array":
        return scanned(read, path, data_type.members[0].type)
    members = tuple(
        (member.name, scanned(read, _inside(path, data_type, member.name), member.type))
        for member in data_type.members
    )
    return Flow(frozenset([ColumnOrigin(read, path)]), members=members)


def _inside(path: tuple[str, ...], container: DataType, member: str) -> tuple[str, ...]:
    return (*path, member) if container.name == "struct" else path
