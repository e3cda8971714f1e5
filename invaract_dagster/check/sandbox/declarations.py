"""Finds what the contracts say about a path or a table that a job names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

from invaract_dagster.check.sandbox.jobs import Rows
from invaract_dagster.check.sandbox.rows import stand_in_rows
from invaract_dagster.check.sandbox.schemas import merged_fields, promised_fields
from invaract_dagster.contract import Contract, Dataset, DatasetType, Field
from invaract_dagster.contract.locations import same_dataset, table_matches
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import choose_from, printable
from invaract_dagster.writes.matching import inputs_at, is_nested_in
from invaract_dagster.writes.model import ObservedDataset


@dataclass(frozen=True)
class Declarations:
    """The declarations of one dataset: its producer's first, and then the job's own."""

    datasets: Sequence[Dataset]
    is_own_input: bool
    is_own_output: bool
    producers: Sequence[Dataset] = ()
    """Those of the datasets that are outputs of other jobs. They come first."""
    given_fields: Sequence[Field] = ()
    """The columns and members that the rows given for it name. They are there, even if optional."""

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The fields that the job can count on: no optional one that only its producer declares."""
        asked = [field for it in self.datasets[len(self.producers) :] for field in it.fields]
        produced = [it.fields for it in self.producers]
        return promised_fields(
            merged_fields(*self.datasets), produced, [*asked, *self.given_fields]
        )

    def given_rows(self, rows: Rows) -> Sequence[Mapping[str, object]] | None:
        return next((rows[it.name] for it in reversed(self.datasets) if it.name in rows), None)

    @property
    def format(self) -> str | None:
        """The storage format. `table` is none, since it says only that a catalog has it."""
        formats = ((it.format or "table").strip().lower() for it in self.datasets)
        return next((it for it in formats if it != "table"), None)

    @property
    def partition_keys(self) -> tuple[str, ...]:
        return next((it.partition_keys for it in self.datasets if it.fields), ())

    @property
    def is_control(self) -> bool:
        return any(it.type is DatasetType.CONTROL for it in self.datasets)


def declarations_of(
    place: ObservedDataset,
    own: Sequence[Contract],
    project: Sequence[Contract],
    rows: Rows | None = None,
) -> Declarations | None:
    """Return what the job's own contracts and the dataset's producer say of it, if anything.

    What other readers expect of a dataset is no promise, so it counts only if nothing else does.
    """
    inputs = _at(place, [it for contract in own for it in contract.inputs])
    outputs = _at(place, [it for contract in own for it in contract.outputs])
    produced = outputs or _at(place, [it for contract in project for it in contract.outputs])
    found = [*produced, *inputs] or _at(place, [it for each in project for it in each.inputs])
    if not found:
        # A job that ignores its root still runs, so that the guard can say so.
        rootless = [it.with_root("") for each in own for it in each.inputs if it.root]
        found = inputs = _at(place, rootless)
    if not found:
        return None
    declared = Declarations(found, bool(inputs), bool(outputs), () if outputs else produced)
    return replace(declared, given_fields=_fields_named_in(declared.given_rows(rows or {})))


def _fields_named_in(value: object) -> tuple[Field, ...]:
    """Return an untyped field for each name in a row, or in a list of rows, with those below it."""
    value = value.asDict() if hasattr(value, "asDict") else value
    if isinstance(value, Mapping):
        return tuple(
            Field.model_construct(name=str(name), type="struct", properties=_fields_named_in(it))
            for name, it in value.items()
        )
    items = value if isinstance(value, list | tuple) else ()
    return tuple(dict.fromkeys(field for it in items for field in _fields_named_in(it)))


def datasets_of(contracts: Sequence[Contract]) -> list[Dataset]:
    """Return the outputs and then the inputs, since a producer's declaration comes first."""
    return [
        it for side in ("outputs", "inputs") for each in contracts for it in getattr(each, side)
    ]


def declarations_named(
    name: str, datasets: Sequence[Dataset], kind: str = "dataset"
) -> list[Dataset]:
    """Return the declarations with this name, and any others at their locations."""
    if not (paths := {it.path for it in datasets if it.name == name}):
        fix = choose_from(name, sorted({it.name for it in datasets}))
        raise ConfigurationError(printable(f"No {kind} of a contract is named {name!r}. {fix}"))
    return [it for it in datasets if any(same_dataset(it.path, path) for path in paths)]


def require_usable_rows(rows: Rows, contracts: Sequence[Contract]) -> None:
    """Raise for a mistake in the given rows, so that no job is blamed for it."""
    for name, given in rows.items():
        fields = merged_fields(*declarations_named(name, datasets_of(contracts)))
        try:
            stand_in_rows(fields, day=date.today(), given=given)
        except ConfigurationError as error:
            raise ConfigurationError(
                printable(f"The rows of {name!r} cannot be used. {error}")
            ) from None


def _at(place: ObservedDataset, datasets: Sequence[Dataset]) -> list[Dataset]:
    found = inputs_at(Contract.model_construct(id="", version="", inputs=tuple(datasets)), place)
    if place.table:
        return found or [it for it in datasets if is_registered_as(it, place.table)]
    return found or [it for it in datasets if is_nested_in(it, place)][:1]


def is_registered_as(dataset: Dataset, table: Sequence[str]) -> bool:
    """Return whether the dataset's `catalog` block gives it this name."""
    catalog = dataset.catalog
    if not (catalog and catalog.table):
        return False
    namespace = catalog.namespace or ()
    first = [catalog.catalog_name] if catalog.catalog_name and namespace else []
    return table_matches(".".join([*first, *namespace, catalog.table]), table)
