"""Lowers the queries that a job ran, and follows their columns back to the declared fields."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from invaract_dagster.check.sandbox.declarations import Declarations
from invaract_dagster.check.sandbox.rows import MAX_ROWS, listed_values
from invaract_dagster.check.sandbox.schemas import fields_by_position, parts_of
from invaract_dagster.contract import Field
from invaract_dagster.plan import operators as nodes
from invaract_dagster.plan.expressions import ColumnRef, Expression, SharedValue
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.calls import JvmCall
from invaract_dagster.spark.classic.jvm.objects import Jvm, private_value
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.plan_json import read_query
from invaract_dagster.writes.model import ObservedDataset


@dataclass(frozen=True)
class SourceField:
    """A field of a declared dataset, at any depth."""

    location: str
    path: str
    """Its name after those of the structs that hold it, in lower case."""
    declared: Declarations = field(compare=False)
    definition: Field = field(compare=False)

    @property
    def is_made_up(self) -> bool:
        """Whether its values are our own, and not all the ones that the user lists or gives."""
        is_listed = 0 < len(listed_values(self.definition)) <= MAX_ROWS
        return self.declared.given_rows is None and not is_listed

    def member(self, positions: Sequence[int]) -> SourceField:
        """Return the field that these positions lead to, through one struct after another."""
        path, member = member_at(self.definition, positions)
        return replace(self, path=self.path + path, definition=member)


def member_at(holder: Field, positions: Sequence[int]) -> tuple[str, Field]:
    """Return the member that the positions lead to, after its path below the holder, as `.zip`."""
    path = ""
    for position in positions:
        for step in (0, position) if holder.data_type.name == "array" else (position,):
            holder = parts_of(holder)[step]
            path += f".{holder.name.lower()}"
    return path, holder


class JobQueries:
    """The queries behind some calls of a job. The job's tables must still exist."""

    def __init__(
        self,
        session: Session,
        calls: Iterable[JvmCall],
        declarations_of: Callable[[ObservedDataset], Declarations | None],
    ) -> None:
        self._declarations_of = declarations_of
        self.sources: dict[int, SourceField] = {}
        """The field that each scanned column is, by the column's id."""
        self.definitions: dict[int, list[Expression]] = defaultdict(list)
        """What each computed column is, by its id. A union gives it several values."""
        self.operators_by_call = {call: list(_operators_of(session, call)) for call in calls}
        for operator in self.operators:
            self._note_columns(operator)

    @property
    def operators(self) -> list[nodes.Operator]:
        return [operator for own in self.operators_by_call.values() for operator in own]

    def sources_behind(self, values: Iterable[Expression]) -> list[SourceField]:
        """Return the fields that the values are computed from."""
        found, pending, seen = [], list(values), set()
        while pending:
            for part in pending.pop().descendants():
                if isinstance(part, SharedValue):
                    pending.append(part.value)
                elif isinstance(part, ColumnRef) and part.id not in seen:
                    seen.add(part.id)
                    pending += self.definitions[part.id]
                    found += [self.sources[part.id]] if part.id in self.sources else []
        return found

    def _note_columns(self, operator: nodes.Operator) -> None:
        pairs: list[tuple[ColumnRef, Expression]] = []
        match operator:
            case nodes.ScanNode() | nodes.ViewNode():
                self._note_sources(operator.dataset, operator.output)
            case nodes.ProjectNode():
                pairs += operator.values
            case nodes.GenerateNode():
                pairs += [(column, operator.generator) for column in operator.columns]
            case nodes.CteNode() | nodes.UnionNode():
                for branch in operator.inputs:
                    pairs += zip(operator.output, branch.output, strict=False)
        for column, value in pairs:
            is_same_column = isinstance(value, ColumnRef) and value.id == column.id
            is_known = self.definitions[column.id] and not isinstance(operator, nodes.UnionNode)
            if not (is_same_column or is_known):
                self.definitions[column.id].append(value)

    def _note_sources(self, dataset: ObservedDataset, columns: Sequence[ColumnRef]) -> None:
        if (declared := self._declarations_of(dataset)) is None:
            return
        by_name = {each.name.lower(): each for each in declared.fields}
        names = [column.name for column in columns] if dataset.format == "csv" else []
        renamed = fields_by_position(declared.fields, names)
        for column in columns:
            if found := renamed.get(column.name) or by_name.get(column.name.lower()):
                path = found.name.lower()
                self.sources[column.id] = SourceField(declared.location, path, declared, found)


def _operators_of(session: Session, call: JvmCall) -> Iterator[nodes.Operator]:
    """Yield the operators of the call's queries. One that Spark cannot analyze has none."""
    plans = []
    with suppress(Exception):
        plans = _plans_of(session, call)
    for plan in plans:
        with suppress(Exception):
            yield from nodes.operators_in(JvmLowering(session).lower(read_query(plan)))


def _plans_of(session: Session, call: JvmCall) -> list[Jvm]:
    if call.method == "sql":
        # The analyzer alone runs no command, and shows the statement to no guard.
        parsed = session.state.sqlParser().parsePlan(call.arguments[0])
        plan = session.state.analyzer().execute(parsed)
        is_command = plan.output().isEmpty()
        inner = [*scala.items(plan.children()), *scala.items(plan.innerChildren())]
        return inner if is_command else [plan]
    if call.method == "pivot":
        grouped = private_value(call.receiver, "df")
        key = call.arguments[0]
        dataset = grouped.select(
            scala.sequence([grouped.col(key) if isinstance(key, str) else key], grouped)
        )
    else:
        dataset = call.arguments[0] if call.method == "merge" else call.receiver
    return [dataset.queryExecution().analyzed()]
