"""A contract, as frozen values. The docstrings of attributes go into its JSON Schema."""

from __future__ import annotations

import dataclasses
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic

from invaract_dagster.contract.locations import under_root, without_credentials
from invaract_dagster.contract.types import DataType, parse_type
from invaract_dagster.documents.models import (
    Boolean,
    DocumentModel,
    Integer,
    Name,
    Text,
    Values,
    document_keys,
    mistake,
)
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.scalars import as_boolean, as_spelled_value, as_text, as_value
from invaract_dagster.documents.source_map import KeyPath, Position, SourceMap

_BOUNDS = ("gte", "gt", "lte", "lt")
_VERSION = re.compile(r"([0-9]{1,18})\.([0-9]{1,18})(?:\.([0-9]{1,18}))?")


class DatasetType(str, Enum):
    """What a dataset is to the job, whatever its storage."""

    DATA_ASSET = "DATA_ASSET"
    SOURCE = "SOURCE"
    CONTROL = "CONTROL"

    def __str__(self) -> str:
        return self.value


class Rule(DocumentModel):
    """A rule or a constraint: a type, and that type's own keys (in `properties`)."""

    model_config = pydantic.ConfigDict(extra="allow")

    type: Name
    """Which rule or constraint this is. It decides the other keys."""

    _names_unknown_output: bool = pydantic.PrivateAttr(default=False)

    @property
    def properties(self) -> Mapping[str, Any]:
        return self.model_extra or {}

    @property
    def demands(self) -> Mapping[str, Any]:
        """The keys that say what it requires, without `outputs` and `description`."""
        aside = ("outputs", "description")
        return {key: value for key, value in self.properties.items() if key not in aside}

    @property
    def summary(self) -> str:
        """Its type and requirements on one line, such as `merge_condition(columns: [id, day])`."""
        keys = ", ".join(f"{key}: {_inline(value)}" for key, value in self.demands.items())
        return f"{self.type}({keys})" if keys else self.type

    @property
    def output_names(self) -> tuple[str, ...] | None:
        """The outputs that the rule's `outputs` key limits it to, or None for every output.

        A mistake in that key limits nothing, so that a typo cannot switch a rule off.
        """
        given = self.properties.get("outputs")
        names: list[Any] = given if isinstance(given, list) else [given]
        if self._names_unknown_output or not all(isinstance(name, str) for name in names):
            return None
        return tuple(names) or None

    def applies_to(self, output_name: str | None) -> bool:
        """Return whether the rule holds for that output. None stands for a write to no output."""
        return self.output_names is None or output_name in self.output_names

    def check_output_names(self, declared: Collection[str]) -> Rule:
        """Return the rule, marked to apply everywhere if it names an undeclared output."""
        if all(name in declared for name in self.output_names or ()):
            return self
        copy = self.model_copy()
        copy._names_unknown_output = True
        return copy

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        values: dict[str, Any] = as_value(data)
        # These keys name things, and a column may be called 2024.
        for key in ("type", "outputs", *(_BOUNDS if data.get("type") == "fieldRange" else ())):
            if text := as_text(data.get(key)):
                values[key] = text
        for key in ("columns", "outputs"):
            if isinstance(names := data.get(key), list | tuple):
                values[key] = [as_text(name) or as_value(name) for name in names]
        return values


def _inline(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    return as_text(value) or json.dumps(value, ensure_ascii=False)


def folded_tag(tag: str) -> str:
    return tag.strip().lower()


class Waiver(DocumentModel):
    """A sensitivity tag that a field need not carry, though tagged columns feed it."""

    model_config = pydantic.ConfigDict(extra="forbid")

    tag: Name
    """The tag, in any case."""
    reason: Name
    """Why the field reveals nothing: it is a salted hash, say, or a count."""


def _example_list(value: object) -> object:
    """Read a list of examples. A lone value counts as a list of one."""
    return as_spelled_value(value if isinstance(value, list | tuple) else [value])


class Field(DocumentModel):
    """A column, or a member of a struct."""

    name: Name
    """Matched as the engine matches names: in Spark, in any case by default."""
    type: Name
    """In Spark SQL's spelling: string, long, decimal(18,2), array<string>, struct and so on."""
    description: Text | None = None
    """For people; never compared with a job."""
    required: Boolean | None = None
    """Whether the column must be present. Absent: in an output it must, in an input it need not."""
    nullable: Boolean = pydantic.Field(default_factory=lambda: True)
    """Whether it may hold nulls. Absent: it may, unless the field says `required: true`."""
    properties: tuple[Field, ...] = ()
    """The members of a struct, matched by name."""
    sensitivity_tags: tuple[Text, ...] = ()
    """Labels such as pii, for reports and policies. They block nothing by themselves."""
    sensitivity_waivers: tuple[Waiver, ...] = ()
    """Tags that stop at this field of an output, each with its reason."""
    constraints: tuple[Rule, ...] = ()
    """Limits on its values, such as a range. The `type` of each decides its other keys."""
    examples: Annotated[tuple[Any, ...], pydantic.BeforeValidator(_example_list)] = ()
    """Typical values, which the rows of a stand-in take in turn. They are never enforced."""
    partitioned: Boolean = False
    """Whether the dataset is partitioned by this column."""
    partition_key_position: Integer | None = None
    """Its place among the partition keys, from 1."""

    @property
    def data_type(self) -> DataType:
        return parse_type(self.type)

    @property
    def must_be_written(self) -> bool:
        """Whether an output that declares it must write it, as it must unless `required: false`."""
        return self.required is not False

    def must_be_present(self, *, in_output: bool) -> bool:
        """Return whether a dataset must have it. An input must only if `required: true`."""
        return self.must_be_written if in_output else bool(self.required)

    @property
    def tags(self) -> set[str]:
        """Its sensitivity tags, as they are compared."""
        return {folded_tag(tag) for tag in self.sensitivity_tags} - {""}

    @property
    def waived_tags(self) -> set[str]:
        return {folded_tag(waiver.tag) for waiver in self.sensitivity_waivers}

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        if "nullable" not in data:
            data["nullable"] = not as_boolean(data.get("required"))
        return data


def walk_fields(
    fields: Iterable[Field], path: tuple[str, ...] = (), keys: KeyPath = ("schema", "fields")
) -> Iterator[tuple[tuple[str, ...], Field, KeyPath]]:
    """Yield each field at any depth, between its path of names and its keys in the dataset."""
    for index, field in enumerate(fields):
        own_path = (*path, field.name)
        yield own_path, field, (*keys, index)
        if field.properties:
            yield from walk_fields(field.properties, own_path, (*keys, index, "properties"))


class Schema(DocumentModel):
    """The columns of a dataset."""

    never_null: ClassVar[frozenset[str]] = frozenset({"fields"})

    fields: tuple[Field, ...]
    """In any order. With none, no column is checked."""


class Catalog(DocumentModel):
    """How a dataset is registered in a catalog."""

    required: Boolean
    """Whether the dataset must be a catalog table."""
    technology: Text | None = None
    """hive, delta, iceberg, hudi, jdbc, glue, bigquery or in-memory."""
    catalog_name: Text | None = None
    """The catalog's name in the engine, such as spark_catalog."""
    location: Text | None = None
    """The address of the catalog service."""
    namespace: tuple[Text, ...] | None = None
    """The database or schema, one item a level."""
    table: Text | None = None
    """The table's own name."""


class CsvOptions(DocumentModel):
    """How a CSV dataset is written."""

    model_config = pydantic.ConfigDict(extra="forbid")

    delimiter: Text | None = None
    """What separates columns. `sep` is another name for it."""
    header: Boolean | None = None
    """Whether the first line names the columns."""
    encoding: Text | None = None
    """A character set, such as UTF-8."""
    quote: Text | None = None
    """The one character that quotes a value."""
    escape: Text | None = None
    """The one character that escapes a quote."""
    null_value: Text | None = None
    """The text that stands for null."""
    date_format: Text | None = None
    """A Java date pattern, such as yyyy-MM-dd."""
    timestamp_format: Text | None = None
    """A Java date pattern, such as yyyy-MM-dd'T'HH:mm:ss."""

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        if (separator := data.pop("sep", None)) is not None:
            data.setdefault("delimiter", separator)
        return data


def upper_case_word(value: object) -> object:
    return value.strip().upper() if isinstance(value, str) else value


def lower_case_word(value: object) -> object:
    return value.strip().lower() if isinstance(value, str) else value


class Dataset(DocumentModel):
    """Something that the job reads or writes."""

    never_null: ClassVar[frozenset[str]] = frozenset({"schema"})

    name: Name
    """Unique among the inputs, or among the outputs."""
    location: Name
    """A path, URL or table name. `*` stands for any text within one segment."""
    format: Text | None = None
    """The storage format, such as parquet, csv or delta."""
    save_mode: Text | None = None
    """append, overwrite, ignore or error. Outputs only."""
    type: Annotated[DatasetType | None, pydantic.BeforeValidator(upper_case_word)] = None
    """DATA_ASSET is a governed product, SOURCE comes from outside, CONTROL only steers the job."""
    description: Text | None = None
    """For people; never compared with a job."""
    derived_from: tuple[Text, ...] | None = None
    """The names of the inputs that this output is built from. Absent: all of them. []: none."""
    optional: Boolean = False
    """On an input: a write need not read it. On an output: a run may have nothing to write."""
    schema_: Schema | None = pydantic.Field(default=None, alias="schema")
    """Its columns."""
    catalog: Catalog | None = None
    """How it is registered in a catalog."""
    csv: CsvOptions | None = None
    """Options of the csv format."""
    partition_overwrite_mode: Annotated[
        Literal["static", "dynamic"] | None, pydantic.BeforeValidator(lower_case_word)
    ] = None
    """Whether an overwrite replaces all partitions (static, the default) or the written ones."""

    _root: str | None = pydantic.PrivateAttr(default=None)

    @property
    def root(self) -> str | None:
        """The root of the environment that the job runs in, if one is set."""
        return self._root

    @property
    def path(self) -> str:
        """The location read as a path: under the root, if it is relative and a root is set."""
        return under_root(self.location, self._root)

    def with_root(self, root: str) -> Dataset:
        copy = self.model_copy()
        copy._root = root
        return copy

    @property
    def public_location(self) -> str:
        """The location without any credentials, for showing and storing."""
        return without_credentials(self.location)

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.schema_.fields if self.schema_ else ()

    @property
    def partition_keys(self) -> tuple[str, ...]:
        """The names of its partition keys by position. Those without one come last, in order."""
        keys = [field for field in self.fields if field.partitioned]
        keys.sort(key=lambda field: field.partition_key_position or float("inf"))
        return tuple(field.name for field in keys)

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        if from_document and as_boolean(data.get("optional")) is None:
            # Older contracts could hold any note under this key. Validation warns of it.
            data.pop("optional", None)
        return data

    @pydantic.field_validator("schema_", mode="before")
    @classmethod
    def _schema_is_not_null(cls, value: object, info: pydantic.ValidationInfo) -> object:
        if value is None and info.context is not None:
            raise mistake("is empty", "Indent 'fields:' under it, or remove it.")
        return value


@dataclasses.dataclass(frozen=True)
class _LoadedFrom:
    """A contract's file and warnings. They take no part in its equality."""

    source_map: SourceMap = dataclasses.field(default=SourceMap(), compare=False)
    warnings: tuple[Problem, ...] = dataclasses.field(default=(), compare=False)


class Contract(DocumentModel):
    """What one job may read, and what it must write."""

    never_null: ClassVar[frozenset[str]] = frozenset({"inputs", "outputs", "rules", "extensions"})

    id: Name
    """A letter, then letters, digits, `_`, `.` or `-`."""
    version: Text
    """MAJOR.MINOR or MAJOR.MINOR.PATCH."""
    status: Text = "active"
    """Free text, such as draft, active or deprecated."""
    inputs: tuple[Dataset, ...] = ()
    """The datasets that the job reads."""
    outputs: tuple[Dataset, ...] = ()
    """The datasets that the job writes; at least one."""
    rules: tuple[Rule, ...] = ()
    """Demands on how the job works. Each applies to every output, unless it lists `outputs`."""
    custom_rule_types: Mapping[Name, Name] = pydantic.Field(default={})
    """The class that evaluates each rule type of your own. Loading never imports it."""
    extensions: Values = pydantic.Field(default={})
    """Anything else, such as an owner. Unknown top-level keys are gathered here too."""

    _loaded_from: _LoadedFrom = pydantic.PrivateAttr(default_factory=_LoadedFrom)

    def __hash__(self) -> int:
        return hash((self.id, self.version))

    @property
    def reference(self) -> str:
        """The name by which messages and events cite this contract: `id@1.0.0`."""
        return f"{self.id}@{self.version}"

    @property
    def path(self) -> Path | None:
        """The file it was loaded from, if any."""
        return self._loaded_from.source_map.file

    @property
    def warnings(self) -> tuple[Problem, ...]:
        """The warnings that were found as it was loaded."""
        return self._loaded_from.warnings

    def position(self, key_path: KeyPath = ()) -> Position | None:
        """Return where a key such as `("outputs", 0, "type")`, or what encloses it, is written."""
        return self._loaded_from.source_map.position(key_path)

    def with_origin(self, source_map: SourceMap, warnings: tuple[Problem, ...]) -> Contract:
        copy = self.model_copy()
        copy._loaded_from = _LoadedFrom(source_map, warnings)
        return copy

    def with_root(self, root: str | None) -> Contract:
        """Return the contract with each relative path meaning that path under `root` alone."""
        return self if root is None else self.with_each_dataset(lambda each: each.with_root(root))

    def with_each_dataset(self, change: Callable[[Dataset], Dataset]) -> Contract:
        """Return the contract with `change` applied to each input and each output."""
        inputs, outputs = tuple(map(change, self.inputs)), tuple(map(change, self.outputs))
        return self.model_copy(update={"inputs": inputs, "outputs": outputs})

    def inputs_of(self, output: Dataset) -> tuple[Dataset, ...]:
        """Return the inputs that an output is built from: its `derivedFrom`, or else all."""
        if output.derived_from is None:
            return self.inputs
        return tuple(dataset for dataset in self.inputs if dataset.name in output.derived_from)

    def to_document(self) -> dict[str, Any]:
        """Return the contract as plain JSON values, which `parse_contract` reads back."""
        document: dict[str, Any] = json.loads(json.dumps(self, default=_given_keys))
        return document

    @classmethod
    def prepare(cls, data: dict[str, Any], *, from_document: bool) -> dict[str, Any]:
        extensions = data.get("extensions", {})
        if from_document and isinstance(extensions, Mapping):
            unknown = {key: value for key, value in data.items() if key not in document_keys(cls)}
            data["extensions"] = {**unknown, **extensions}
        return data

    @pydantic.field_validator("rules")
    @classmethod
    def _rules_among_outputs(
        cls, rules: tuple[Rule, ...], info: pydantic.ValidationInfo
    ) -> tuple[Rule, ...]:
        declared = {output.name for output in info.data.get("outputs", ())}
        return tuple(rule.check_output_names(declared) for rule in rules)

    @pydantic.field_validator("version")
    @classmethod
    def _full_version(cls, version: str) -> str:
        if not (parts := _VERSION.fullmatch(version.strip())):
            raise mistake(
                f"{version!r} is not a version",
                "Write MAJOR.MINOR or MAJOR.MINOR.PATCH in digits, such as 1.0.0.",
            )
        return ".".join(str(int(part)) for part in parts.groups("0"))


def _given_keys(model: DocumentModel) -> dict[str, Any]:
    """Return a model's keys as a file spells them, less those that only repeat a default."""
    keys = {
        field.alias or name: value
        for name, field in type(model).model_fields.items()
        if (value := getattr(model, name)) != field.default
    }
    return keys | (model.model_extra or {})
