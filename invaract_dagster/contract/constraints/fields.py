"""Lists the constraints of a dataset's fields, and asks each one's kind what it means."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from invaract_dagster.contract.constraints.base import ConstraintKind
from invaract_dagster.contract.constraints.conditions import Allowed
from invaract_dagster.contract.constraints.kinds import KINDS
from invaract_dagster.contract.model import Dataset, Rule, walk_fields
from invaract_dagster.contract.types import CONTAINERS, DataType
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.source_map import KeyPath

NOT_NULL = "NOT NULL"


@dataclass(frozen=True)
class FieldConstraint:
    """One thing that a dataset promises of a field's values: a constraint, or not-null."""

    path: tuple[str, ...]
    """The field's name, after those of the structs that hold it."""
    rule: Rule | None
    """None stands for `nullable: false`."""
    key_path: KeyPath

    @property
    def field(self) -> str:
        return ".".join(self.path)

    @property
    def text(self) -> str:
        """How events and messages spell it, such as `NOT NULL` or `>= 0 and < 9`."""
        return KINDS[self.rule.type].text(Node(self.rule.properties)) if self.rule else NOT_NULL

    def allowed_in(self, data_type: DataType) -> Allowed | None:
        """Return what it allows in a column of that type, or None if it does not suit the type."""
        if self.rule is None:
            return Allowed()
        if data_type.name in CONTAINERS:
            return None
        return KINDS[self.rule.type].allowed(Node(self.rule.properties), data_type)


def constraints_of(dataset: Dataset) -> list[FieldConstraint]:
    """List what a dataset promises of its values, at every depth. Unknown types are left out."""
    found = []
    for path, field, keys in walk_fields(dataset.fields):
        if not field.nullable:
            found.append(FieldConstraint(path, None, keys))
        for index, rule in enumerate(field.constraints):
            if rule.type in KINDS:
                found.append(FieldConstraint(path, rule, (*keys, "constraints", index)))
    return found


def known_kinds(constraints: Iterable[Rule]) -> Iterator[tuple[ConstraintKind, Node]]:
    """Yield the kind and the keys of each constraint whose type is known."""
    for rule in constraints:
        if kind := KINDS.get(rule.type):
            yield kind, Node(rule.properties)


def allowed_by(constraints: Iterable[Rule], data_type: DataType) -> Allowed:
    """Return what the constraints allow together. One that does not suit the type is left out."""
    kinds = () if data_type.name in CONTAINERS else known_kinds(constraints)
    parts = [allowed for kind, keys in kinds if (allowed := kind.allowed(keys, data_type))]
    return Allowed(
        tuple(condition for part in parts for condition in part.conditions),
        tuple(bound for part in parts for bound in part.field_bounds),
    )
