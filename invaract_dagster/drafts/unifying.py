"""Merges several claims about one dataset into a declaration that is true of them all."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from invaract_dagster.contract import CsvOptions, Dataset, Field, Schema
from invaract_dagster.contract.types import clashing_names, name_fold, type_differences
from invaract_dagster.drafts.claims import REMOVALS, DatasetClaim, DraftFacts
from invaract_dagster.text import quoted_list
from invaract_dagster.writes.model import IN_PLACE

_T = TypeVar("_T")


def distinct(values: Iterable[_T]) -> tuple[_T, ...]:
    """Drop repeats and keep the order. It needs no hash, which models with mappings lack."""
    found: list[_T] = []
    for value in values:
        if value not in found:
            found.append(value)
    return tuple(found)


class MergedDataset:
    """Builds the `dataset` that every claim fits. Where their schemas conflict, it has none."""

    def __init__(self, location: str, claims: Sequence[DatasetClaim]) -> None:
        self.notes: list[str] = []
        self.conflicts: list[str] = []
        self._location = location
        self._claims = claims
        self._varies = {key for claim in claims for key in claim.facts.varies}
        self._case_sensitive = any(claim.facts.case_sensitive for claim in claims)
        self.dataset = self._dataset()

    @property
    def facts(self) -> DraftFacts:
        facts = [claim.facts for claim in self._claims]
        is_table = self._location == self._claims[0].dataset.location
        return DraftFacts(
            stored_at=facts[0].stored_at if is_table else None,
            gathers=distinct(pattern for each in facts for pattern in each.gathers),
            fixed_columns=tuple(
                name
                for name in facts[0].fixed_columns
                if all(name in each.fixed_columns for each in facts)
            ),
            varies=tuple(sorted(self._varies)),
            case_sensitive=self._case_sensitive,
        )

    def _dataset(self) -> Dataset:
        fields, overwrite_mode = self._shared_partitioning(self._fields())
        descriptions = distinct(claim.dataset.description for claim in self._claims)
        csv = {name: self._csv_option(name) for name in CsvOptions.model_fields}
        return Dataset.model_validate(
            {
                "name": self._claims[0].dataset.name,
                "location": self._location,
                "format": self._common("format", lambda dataset: _word(dataset.format)),
                "save_mode": self._save_mode(),
                "type": self._agreed_value("type", lambda dataset: dataset.type),
                "description": " ".join(filter(None, descriptions)) or None,
                "catalog": self._agreed_value("catalog", lambda dataset: dataset.catalog),
                "csv": csv if any(value is not None for value in csv.values()) else None,
                "partition_overwrite_mode": overwrite_mode,
                **({"schema": Schema(fields=fields)} if fields else {}),
            }
        )

    def _stated_values(self, value_of: Callable[[Dataset], _T | None]) -> tuple[_T, ...]:
        values = (value_of(claim.dataset) for claim in self._claims)
        return distinct(value for value in values if value is not None)

    def _common(self, key: str, value_of: Callable[[Dataset], _T | None]) -> _T | None:
        """Return an observed setting, or None with a note if the job does it in two ways."""
        if len(values := self._stated_values(value_of)) > 1:
            self._varies.add(key)
            ways = " and ".join(map(repr, values))
            self.notes.append(f"{self._location} has no {key}, as the job uses {ways}.")
        return values[0] if values and key not in self._varies else None

    def _save_mode(self) -> str | None:
        mode = self._common("saveMode", lambda dataset: _word(dataset.save_mode))
        first = distinct(filter(None, (claim.facts.created_in_mode for claim in self._claims)))
        operations = {claim.facts.operation for claim in self._claims}
        if first and first != (mode,):
            reason = f"the job creates it in mode {first[0]!r} and need not write it so again"
        # Only `overwrite` allows a DROP or a TRUNCATE, so with one of those it has to stay.
        elif mode and operations.intersection(IN_PLACE) and operations.isdisjoint(REMOVALS):
            reason = f"the job uses {mode!r} and also changes its rows in place"
        else:
            return mode
        self.notes.append(f"{self._location} has no saveMode, as {reason}.")
        return None

    def _csv_option(self, name: str) -> Any:
        key = f"csv.{CsvOptions.model_fields[name].alias}"
        return self._common(key, lambda dataset: getattr(dataset.csv, name, None))

    def _agreed_value(self, key: str, value_of: Callable[[Dataset], _T | None]) -> _T | None:
        """Return a setting that a person chose. Two values conflict, as only a person can pick."""
        stating = [claim for claim in self._claims if value_of(claim.dataset) is not None]
        for claim in stating:
            if value_of(claim.dataset) != value_of(stating[0].dataset):
                self.conflicts.append(
                    f"its {key} differs between {stating[0].origin} and {claim.origin}. "
                    f"Give both the same {key}."
                )
                break
        return value_of(stating[0].dataset) if stating else None

    def _fold(self, name: str) -> str:
        return name_fold(self._case_sensitive)(name)

    def _fields(self) -> tuple[Field, ...]:
        claims = [claim for claim in self._claims if claim.dataset.fields]
        # A file may tell `ID` from `id` without saying so.
        self._case_sensitive |= any(
            clashing_names(field.name for field in claim.dataset.fields) for claim in claims
        )
        by_name: dict[str, dict[DatasetClaim, Field]] = {}
        for claim in claims:
            for field in claim.dataset.fields:
                by_name.setdefault(self._fold(field.name), {})[claim] = field
        if conflicts := list(filter(None, map(self._conflict, by_name.values()))):
            self.conflicts += conflicts
            self._varies.add("schema")
        if "schema" in self._varies:
            return ()
        fields = [
            _field(list(each.values()), self._is_always_there(each, claims))
            for each in by_name.values()
        ]
        if lost := [
            field.name
            for field, each in zip(fields, by_name.values(), strict=True)
            if not field.must_be_written and all(field.must_be_written for field in each.values())
        ]:
            self.notes.append(
                f"{self._location} does not require {quoted_list(lost)}, which only some of its "
                "drafts have."
            )
        return tuple(fields)

    def _conflict(self, fields: dict[DatasetClaim, Field]) -> str | None:
        first, field = next(iter(fields.items()))
        for claim, other in fields.items():
            if not self._same_type(field, other):
                return (
                    f"column '{field.name}' is {field.type} in {first.origin} but "
                    f"{other.type} in {claim.origin}. Make the job use one type."
                )
        return None

    def _is_always_there(
        self, fields: dict[DatasetClaim, Field], claims: Sequence[DatasetClaim]
    ) -> bool:
        """Return whether each claim has the column, in its data or as a folder of its path."""
        name = self._fold(next(iter(fields.values())).name)
        lacking = (claim for claim in claims if claim not in fields)
        return all(name in map(self._fold, claim.facts.fixed_columns) for claim in lacking)

    def _same_type(self, one: Field, other: Field) -> bool:
        pairs = ((one.data_type, other.data_type), (other.data_type, one.data_type))
        return one.properties == other.properties and not any(
            any(type_differences(*pair, case_sensitive=self._case_sensitive)) for pair in pairs
        )

    def _shared_partitioning(
        self, fields: tuple[Field, ...]
    ) -> tuple[tuple[Field, ...], str | None]:
        """Return the fields with the partition keys that all share, and the overwrite mode."""
        with_fields = (claim.dataset for claim in self._claims if claim.dataset.fields)
        keys = {tuple(map(self._fold, dataset.partition_keys)) for dataset in with_fields}
        modes = self._overwrite_modes()
        is_selective = any(claim.facts.is_selective_overwrite for claim in self._claims)
        is_emptied = any(claim.facts.may_delete_every_row for claim in self._claims)
        is_mixed = len(modes) > 1 or ("dynamic" in modes and is_emptied)
        if is_mixed or (is_selective and any(map(self._replaces_all, self._claims))):
            self.notes.append(
                f"{self._location} has no partition keys or partitionOverwriteMode, as some of "
                "its overwrites replace all of it and others only a part."
            )
            return unpartitioned(fields), None
        if len(keys) > 1:
            self.notes.append(
                f"{self._location} has no partition keys, as its writes differ in them."
            )
        elif fields and "partitioning" not in self._varies:
            return fields, modes[0] if modes else None
        if is_selective:
            return unpartitioned(fields), "dynamic"
        return unpartitioned(fields), "static" if modes == ("static",) else None

    def _overwrite_modes(self) -> tuple[str, ...]:
        """Return the stated modes. Creating the table is `static` only if no write is `dynamic`."""
        modes = self._stated_values(lambda dataset: dataset.partition_overwrite_mode)
        static = (
            claim for claim in self._claims if claim.dataset.partition_overwrite_mode == "static"
        )
        if "dynamic" in modes and all(claim.facts.created_in_mode for claim in static):
            return ("dynamic",)
        return modes

    def _replaces_all(self, claim: DatasetClaim) -> bool:
        if claim.dataset.partition_overwrite_mode == "dynamic":
            return False
        if claim.facts.operation != "write":
            return claim.facts.operation in REMOVALS
        # An append after a removal is seen as an overwrite with no mode, but removes nothing.
        if any(each.facts.operation in REMOVALS for each in self._claims):
            return claim.dataset.partition_overwrite_mode == "static"
        return claim.dataset.save_mode == "overwrite"


def unpartitioned(fields: Iterable[Field]) -> tuple[Field, ...]:
    no_key = {"partitioned": False, "partition_key_position": None}
    return tuple(field.model_copy(update=no_key) for field in fields)


def _field(fields: Sequence[Field], is_always_there: bool) -> Field:
    return fields[0].model_copy(
        update={
            "required": is_always_there and _weakest_required(fields),
            "nullable": not is_always_there or any(field.nullable for field in fields),
            "description": next(filter(None, (field.description for field in fields)), None),
            "sensitivity_tags": distinct(tag for field in fields for tag in field.sensitivity_tags),
            "sensitivity_waivers": distinct(
                w for field in fields for w in field.sensitivity_waivers
            ),
            "constraints": distinct(rule for field in fields for rule in field.constraints),
        }
    )


def _weakest_required(fields: Sequence[Field]) -> bool | None:
    """Return the weakest `required` of these declarations of one field."""
    if not all(field.must_be_written for field in fields):
        return False
    return all(field.required for field in fields) or None


def _word(text: str | None) -> str | None:
    return (text or "").strip().lower() or None
