"""What a dataset declares besides its fields: its role, and where and how it is stored."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from invaract_dagster.contract.compatibility.changes import Change, ChangeKind, ChangeLevel, Place
from invaract_dagster.contract.locations import (
    covers,
    may_be_same_dataset,
    same_dataset,
    without_credentials,
)
from invaract_dagster.contract.model import Catalog, CsvOptions, Dataset, DatasetType
from invaract_dagster.contract.options import canonical_csv_option, canonical_save_mode


class _Setting(NamedTuple):
    """`key` is dotted. Spellings of one value share a `meaning`."""

    kind: ChangeKind
    key: str
    text: str
    meaning: object


def setting_changes(old: Dataset, new: Dataset, place: Place) -> Iterator[Change]:
    """Find the settings that are new or changed, and those that an output no longer promises."""
    yield from _location_changes(old, new, place.at("location"))
    yield from _optional_changes(old, new, place.at("optional"))
    earlier = {setting.key: setting for setting in _settings(old)}
    for kind, key, text, meaning in _settings(new):
        here = place.at(*key.split("."))
        if key not in earlier:
            yield here.change(kind, f"now declares {key} '{text}'", after=text)
        elif (was := earlier.pop(key)).meaning != meaning:
            yield here.change(kind, f"changed {key} from '{was.text}' to '{text}'", was.text, text)
    for dropped in earlier.values():
        yield from _dropped_setting(dropped, place)
    yield from _partition_key_changes(old, new, place.at("schema"))
    yield from _overwrite_mode_changes(old, new, place.at("partitionOverwriteMode"))


def _location_changes(old: Dataset, new: Dataset, place: Place) -> Iterator[Change]:
    if same_dataset(old.location, new.location):
        return
    before, after = old.public_location, new.public_location
    level: ChangeLevel
    verb, doubt = "changed", ""
    if may_be_same_dataset(old.location, new.location):
        level, doubt = "review", ", which is the same dataset only if both name a table"
    elif covers(new.location, old.location):
        verb, level = "widened", "breaking" if place.is_output else "note"
    elif covers(old.location, new.location):
        verb, level = "narrowed", "minor" if place.is_output else "breaking"
    else:
        level = "breaking"
    predicate = f"{verb} location from '{before}' to '{after}'{doubt}"
    yield place.change(ChangeKind.LOCATION_CHANGED, predicate, before, after).rated(level)


def _optional_changes(old: Dataset, new: Dataset, place: Place) -> Iterator[Change]:
    if new.optional and not old.optional:
        effect = "a run may leave it unwritten" if place.is_output else "a write need not read it"
        change = place.change(ChangeKind.DATASET_NOW_OPTIONAL, f"is now optional, so {effect}")
        yield change if place.is_output else change.rated("note")
    elif old.optional and not new.optional:
        change = place.change(ChangeKind.DATASET_NOW_REQUIRED, "is no longer optional")
        yield change.rated("minor") if place.is_output else change


def _dropped_setting(setting: _Setting, place: Place) -> Iterator[Change]:
    """Readers rely on how an output is stored, and on its being a DATA_ASSET."""
    kind, key, text, meaning = setting
    change = place.at(*key.split(".")).change(kind, f"no longer declares {key} '{text}'", text)
    if kind is ChangeKind.DATASET_TYPE_CHANGED:
        was_promised = place.is_output and meaning is DatasetType.DATA_ASSET
        yield change if was_promised else change.rated("review")
    elif place.is_output:
        yield change


def _settings(dataset: Dataset) -> Iterator[_Setting]:
    if role := dataset.type:
        yield _Setting(ChangeKind.DATASET_TYPE_CHANGED, "type", role.value, role)
    if name := dataset.format:
        yield _Setting(ChangeKind.FORMAT_CHANGED, "format", name, name.strip().lower())
    if mode := dataset.save_mode:
        yield _Setting(ChangeKind.SAVE_MODE_CHANGED, "saveMode", mode, canonical_save_mode(mode))
    if dataset.csv:
        yield from _csv_settings(dataset.csv)
    if dataset.catalog and dataset.catalog.required:
        yield from _catalog_settings(dataset.catalog)


def _csv_settings(csv: CsvOptions) -> Iterator[_Setting]:
    for key, value in csv.model_dump(by_alias=True, exclude_none=True).items():
        text = str(value).lower() if isinstance(value, bool) else value
        meaning = canonical_csv_option(key, text)
        yield _Setting(ChangeKind.CSV_OPTION_CHANGED, f"csv.{key}", text, meaning)


def _catalog_settings(catalog: Catalog) -> Iterator[_Setting]:
    names = {
        "required": "true",
        "technology": catalog.technology,
        "catalogName": catalog.catalog_name,
        "namespace": ".".join(catalog.namespace or ()),
        "table": catalog.table,
    }
    for key, name in names.items():
        if name:
            yield _Setting(ChangeKind.CATALOG_CHANGED, f"catalog.{key}", name, name.strip().lower())
    if catalog.location:
        address = without_credentials(catalog.location)
        yield _Setting(ChangeKind.CATALOG_CHANGED, "catalog.location", address, address)


def _partition_key_changes(old: Dataset, new: Dataset, place: Place) -> Iterator[Change]:
    before, after = ", ".join(old.partition_keys), ", ".join(new.partition_keys)
    if after and after.lower() != before.lower():
        predicate = f"is now partitioned by ({after})" + (f", not ({before})" if before else "")
        yield place.change(ChangeKind.PARTITIONING_CHANGED, predicate, before or None, after)
    elif before and not after and place.is_output:
        predicate = f"is no longer declared to be partitioned by ({before})"
        yield place.change(ChangeKind.PARTITIONING_CHANGED, predicate, before)


def _overwrite_mode_changes(old: Dataset, new: Dataset, place: Place) -> Iterator[Change]:
    before, after = _overwrite_mode(old), _overwrite_mode(new)
    if after == before:
        return
    kind, key = ChangeKind.PARTITIONING_CHANGED, "partitionOverwriteMode"
    if after is None:
        if old.partition_overwrite_mode and place.is_output:
            yield place.change(kind, f"no longer declares {key} '{before}'", before)
    elif before:
        yield place.change(kind, f"changed {key} from '{before}' to '{after}'", before, after)
    elif new.partition_overwrite_mode:
        yield place.change(kind, f"now declares {key} '{after}'", after=after)


def _overwrite_mode(dataset: Dataset) -> str | None:
    """Partition keys bring the default with them, so to drop `dynamic` is to demand `static`."""
    return dataset.partition_overwrite_mode or ("static" if dataset.partition_keys else None)
