"""The values that describe a change to a contract, and the version bump that it needs."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import Enum, IntEnum
from typing import Any, Literal, NamedTuple

from invaract_dagster.contract.model import Contract
from invaract_dagster.documents.source_map import KeyPath


class Bump(IntEnum):
    """The size of a version change. A version that stays or goes down makes NONE."""

    NONE = 0
    PATCH = 1
    MINOR = 2
    MAJOR = 3

    @property
    def word(self) -> str:
        return self.name.lower()


class Version(NamedTuple):
    major: int
    minor: int
    patch: int

    @classmethod
    def of(cls, contract: Contract) -> Version:
        return cls(*map(int, contract.version.split(".")))

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    def bump_to(self, other: Version) -> Bump:
        if other <= self:
            return Bump.NONE
        if other.major != self.major:
            return Bump.MAJOR
        return Bump.MINOR if other.minor != self.minor else Bump.PATCH

    def after(self, bump: Bump) -> Version:
        """Return the lowest version that makes this bump."""
        return {
            Bump.NONE: self,
            Bump.PATCH: Version(self.major, self.minor, self.patch + 1),
            Bump.MINOR: Version(self.major, self.minor + 1, 0),
            Bump.MAJOR: Version(self.major + 1, 0, 0),
        }[bump]


Side = Literal["input", "output"]
ChangeLevel = Literal["breaking", "minor", "review", "note"]
"""How much a change matters. Only `breaking` and `minor` need a new version.

`review` marks a safeguard that may have been weakened.
"""


class ChangeKind(str, Enum):
    """The kinds of change. Each is usually breaking, unless it names another level."""

    usual_level: ChangeLevel

    def __new__(cls, value: str, usual_level: ChangeLevel = "breaking") -> ChangeKind:
        member = str.__new__(cls, value)
        member._value_, member.usual_level = value, usual_level
        return member

    ID_CHANGED = "id_changed"
    DATASET_ADDED = "dataset_added", "minor"
    DATASET_REMOVED = "dataset_removed"
    DATASET_TYPE_CHANGED = "dataset_type_changed"
    LOCATION_CHANGED = "location_changed"
    INPUTS_CHANGED = "inputs_changed"
    FORMAT_CHANGED = "format_changed"
    SAVE_MODE_CHANGED = "save_mode_changed"
    PARTITIONING_CHANGED = "partitioning_changed"
    CSV_OPTION_CHANGED = "csv_option_changed"
    CATALOG_CHANGED = "catalog_changed"
    OPTIONAL_FIELD_ADDED = "optional_field_added", "minor"
    REQUIRED_FIELD_ADDED = "required_field_added"
    FIELD_REMOVED = "field_removed"
    FIELD_RETYPED = "field_retyped"
    FIELD_NOW_REQUIRED = "field_now_required"
    FIELD_NOW_NOT_NULL = "field_now_not_null"
    FIELD_NOW_OPTIONAL = "field_now_optional"
    FIELD_NOW_NULLABLE = "field_now_nullable"
    DATASET_NOW_OPTIONAL = "dataset_now_optional"
    DATASET_NOW_REQUIRED = "dataset_now_required"
    TAG_ADDED = "tag_added", "note"
    TAG_REMOVED = "tag_removed", "review"
    WAIVER_ADDED = "waiver_added", "review"
    WAIVER_CHANGED = "waiver_changed", "review"
    WAIVER_REMOVED = "waiver_removed", "note"
    CONSTRAINT_ADDED = "constraint_added", "note"
    CONSTRAINT_CHANGED = "constraint_changed", "review"
    CONSTRAINT_REMOVED = "constraint_removed", "review"
    EXAMPLES_CHANGED = "examples_changed", "note"
    RULE_ADDED = "rule_added", "note"
    RULE_CHANGED = "rule_changed", "review"
    RULE_REMOVED = "rule_removed", "review"
    RULE_SCOPE_CHANGED = "rule_scope_changed", "review"

    def __str__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, slots=True)
class Change:
    """One difference between two versions of a contract.

    `column` leads from a top-level column down through struct members, past arrays and maps.
    `key_path` is the place in the new contract: for a removal, what used to hold the thing.
    """

    kind: ChangeKind
    message: str
    key_path: KeyPath
    side: Side | None = None
    dataset: str | None = None
    column: tuple[str, ...] = ()
    before: str | None = None
    after: str | None = None
    own_level: ChangeLevel | None = None
    """The level, where the change's side or direction makes it differ from its kind's."""

    @property
    def bump(self) -> Bump:
        return {"breaking": Bump.MAJOR, "minor": Bump.MINOR}.get(self.level, Bump.NONE)

    @property
    def level(self) -> ChangeLevel:
        return self.own_level or self.kind.usual_level

    def at_level(self, level: ChangeLevel) -> Change:
        return replace(self, own_level=level)

    def to_json(self) -> dict[str, Any]:
        return {
            "kind": self.kind.value,
            "level": self.level,
            "message": self.message,
            "side": self.side,
            "dataset": self.dataset,
            "column": list(self.column),
            "before": self.before,
            "after": self.after,
        }


@dataclass(frozen=True, slots=True)
class ChangeSite:
    """The dataset, or the column in it, at which changes are being looked for."""

    side: Side
    dataset: str
    key_path: KeyPath
    column: tuple[str, ...] = ()

    def __str__(self) -> str:
        owner = f"{self.side} '{self.dataset}'"
        return f"field '{'.'.join(self.column)}' of {owner}" if self.column else owner

    @property
    def is_output(self) -> bool:
        return self.side == "output"

    def at(self, *keys: str | int) -> ChangeSite:
        return replace(self, key_path=(*self.key_path, *keys))

    def member(self, name: str) -> ChangeSite:
        return replace(self, column=(*self.column, name))

    def change(
        self, kind: ChangeKind, predicate: str, before: str | None = None, after: str | None = None
    ) -> Change:
        message = f"{self} {predicate}"
        return Change(
            kind, message, self.key_path, self.side, self.dataset, self.column, before, after
        )
