"""Finds what the contracts say about a path or a table that a job names."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cached_property

from invaract_dagster.check.sandbox.jobs import Rows
from invaract_dagster.check.sandbox.layouts import WriterLayout
from invaract_dagster.check.sandbox.rows import stand_in_rows
from invaract_dagster.check.sandbox.schemas import merged_fields, promised_fields
from invaract_dagster.contract import Contract, Dataset, DatasetType, Field
from invaract_dagster.contract.locations import same_dataset, table_matches
from invaract_dagster.contract.model import Schema
from invaract_dagster.contract.names import Name
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import choose_from, printable
from invaract_dagster.writes.matching import inputs_at, is_nested_in
from invaract_dagster.writes.model import ObservedDataset

_GivenRows = Sequence[Mapping[str, object]]


@dataclass(frozen=True)
class Declarations:
    """The declarations of one dataset: its producer's first, and then the job's own."""

    datasets: Sequence[Dataset]
    is_own_input: bool
    is_own_output: bool
    producers: Sequence[Dataset] = ()
    """Those of the datasets that are outputs of other jobs. They come first."""
    given_rows: Sequence[Mapping[str, object]] | None = None
    """The rows that the user gave for it. What they name is there, even if it is optional."""
    layout: WriterLayout = field(default_factory=WriterLayout)

    @cached_property
    def fields(self) -> tuple[Field, ...]:
        """The fields that the job can count on: no optional one that only its producer declares."""
        asked = [each for own in self.datasets[len(self.producers) :] for each in own.fields]
        asked += _fields_named_in(self.given_rows)
        produced = [dataset.fields for dataset in self.producers]
        return promised_fields(merged_fields(*self.datasets), produced, asked)

    @property
    def location(self) -> str:
        """The location that stands for the dataset, however the job names it."""
        return self.datasets[0].path

    def with_layout(self, layout: WriterLayout) -> Declarations:
        """Return the declarations of a table that such a writer can append to."""
        schema = Schema.model_construct(fields=layout.table_fields(self.fields))
        first = self.datasets[0].model_copy(update={"schema_": schema})
        return replace(self, datasets=[first, *self.datasets[1:]], layout=layout)

    @property
    def format(self) -> str | None:
        """The storage format. `table` is none, since it says only that a catalog has it."""
        formats = ((dataset.format or "table").strip().lower() for dataset in self.datasets)
        return next((name for name in formats if name != "table"), None)

    @property
    def partition_keys(self) -> tuple[str, ...]:
        return next((dataset.partition_keys for dataset in self.datasets if dataset.fields), ())

    @property
    def is_control(self) -> bool:
        return any(dataset.type is DatasetType.CONTROL for dataset in self.datasets)


def declarations_of(
    place: ObservedDataset,
    own: Sequence[Contract],
    project: Sequence[Contract],
    rows: Rows | None = None,
) -> Declarations | None:
    """Return what the job's own contracts and the dataset's producer say of it, if anything.

    What other readers expect of a dataset is no promise, so it counts only if nothing else does.
    """
    inputs = _datasets_at(place, inputs_of(own))
    outputs = _datasets_at(place, outputs_of(own))
    producers = [] if outputs else _datasets_at(place, outputs_of(project))
    found = [*outputs, *producers, *inputs] or _datasets_at(place, inputs_of(project))
    if not found:
        # A job that ignores its root still runs, so that the guard can say so.
        rootless = [dataset.with_root("") for dataset in inputs_of(own) if dataset.root]
        found = inputs = _datasets_at(place, rootless)
    if not found:
        return None
    given = (
        rows[dataset.name]
        for dataset in reversed(found)
        if rows and dataset.name in rows and _takes_rows(dataset, rows[dataset.name], own, project)
    )
    return Declarations(found, bool(inputs), bool(outputs), producers, next(given, None))


def _takes_rows(
    dataset: Dataset, given: _GivenRows, own: Sequence[Contract], project: Sequence[Contract]
) -> bool:
    """Return whether the rows that are given under the dataset's name are meant for it.

    Datasets at several locations may share a name. The rows go to those whose fields they fit,
    and to a job's input rather than its output.
    """
    everything = datasets_of((*own, *project))
    namesakes = [each for each in everything if each.name == dataset.name]
    if all(same_dataset(each.path, dataset.path) for each in namesakes):
        return True
    fitting = [each for each in namesakes if not _mistake_in(given, each, everything)]
    meant = [each for each in fitting if each in inputs_of(own)] or fitting
    return any(same_dataset(each.path, dataset.path) for each in meant)


def _mistake_in(given: _GivenRows, dataset: Dataset, datasets: Sequence[Dataset]) -> str | None:
    """Return why the rows do not fit all that is declared at the dataset's location, if so."""
    fields = merged_fields(*(each for each in datasets if same_dataset(each.path, dataset.path)))
    try:
        stand_in_rows(fields, day=date.today(), given=given)
    except ConfigurationError as error:
        return str(error)
    return None


def _fields_named_in(value: object) -> tuple[Field, ...]:
    """Return an untyped field for each name in a row, or in a list of rows, with those below it."""
    value = value.asDict() if hasattr(value, "asDict") else value
    if isinstance(value, Mapping):
        return tuple(
            Field.model_construct(
                name=str(name), type="struct", properties=_fields_named_in(member)
            )
            for name, member in value.items()
        )
    items = value if isinstance(value, list | tuple) else ()
    return tuple(dict.fromkeys(each for item in items for each in _fields_named_in(item)))


def inputs_of(contracts: Sequence[Contract]) -> list[Dataset]:
    return [dataset for contract in contracts for dataset in contract.inputs]


def outputs_of(contracts: Sequence[Contract]) -> list[Dataset]:
    return [dataset for contract in contracts for dataset in contract.outputs]


def datasets_of(contracts: Sequence[Contract]) -> list[Dataset]:
    """Return the outputs and then the inputs, since a producer's declaration comes first."""
    return [*outputs_of(contracts), *inputs_of(contracts)]


def declarations_named(
    name: str, datasets: Sequence[Dataset], kind: str = "dataset"
) -> list[Dataset]:
    """Return the declarations with this name, and any others at their locations."""
    if not (paths := {dataset.path for dataset in datasets if dataset.name == name}):
        fix = choose_from(name, sorted({dataset.name for dataset in datasets}))
        raise ConfigurationError(printable(f"No {kind} of a contract is named {name!r}. {fix}"))
    return [
        dataset for dataset in datasets if any(same_dataset(dataset.path, path) for path in paths)
    ]


def require_usable_rows(rows: Rows, contracts: Sequence[Contract]) -> None:
    """Raise for a mistake in the given rows, so that no job is blamed for it."""
    datasets = datasets_of(contracts)
    for name, given in rows.items():
        mistakes = [
            _mistake_in(given, each, datasets) for each in declarations_named(name, datasets)
        ]
        if all(mistakes):
            raise ConfigurationError(
                printable(f"The rows of {name!r} cannot be used. {mistakes[-1]}")
            )


def _datasets_at(place: ObservedDataset, datasets: Sequence[Dataset]) -> list[Dataset]:
    found = inputs_at(Contract.model_construct(id="", version="", inputs=tuple(datasets)), place)
    if place.table:
        return found or [each for each in datasets if _is_registered_as(each, place.table)]
    return found or [dataset for dataset in datasets if is_nested_in(dataset, place)][:1]


def _is_registered_as(dataset: Dataset, table: Sequence[str]) -> bool:
    """Return whether the dataset's `catalog` block gives it this name."""
    name = registered_name(dataset)
    return bool(name) and table_matches(".".join(name), table)


def registered_name(dataset: Dataset) -> Name:
    """Return the parts of the table's name that the dataset's `catalog` block gives, if any."""
    catalog = dataset.catalog
    if not (catalog and catalog.table):
        return ()
    namespace = catalog.namespace or ()
    first = [catalog.catalog_name] if catalog.catalog_name and namespace else []
    return *first, *namespace, catalog.table
