"""Compares two versions of a contract, dataset by dataset."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from invaract_dagster.contract import locations
from invaract_dagster.contract.compatibility.changes import (
    Bump,
    Change,
    ChangeKind,
    ChangeLevel,
    ChangeSite,
    Side,
    Version,
)
from invaract_dagster.contract.compatibility.fields import field_changes
from invaract_dagster.contract.compatibility.tags_and_rules import rule_changes
from invaract_dagster.contract.model import Catalog, Contract, Dataset, DatasetType
from invaract_dagster.contract.options import canonical_csv_option, canonical_save_mode
from invaract_dagster.text import quoted_list


@dataclass(frozen=True, slots=True)
class Comparison:
    """The changes between two versions of a contract, and whether its version covers them."""

    old: Contract
    new: Contract
    changes: tuple[Change, ...]

    @property
    def needed(self) -> Bump:
        return max((change.bump for change in self.changes), default=Bump.NONE)

    @property
    def made(self) -> Bump:
        return Version.of(self.old).bump_to(Version.of(self.new))

    @property
    def lowest_version(self) -> Version:
        """The lowest version that the new contract may have."""
        return Version.of(self.old).after(self.needed)

    @property
    def passed(self) -> bool:
        return Version.of(self.new) >= self.lowest_version


def compare_contracts(old: Contract, new: Contract) -> Comparison:
    """Find the changes that affect compatibility. Another spelling of a value is not one.

    Args:
        old: The earlier version.
        new: The version that is to replace it.

    Example:
        >>> old = Contract(id="a", version="1.0", inputs=[Dataset(name="i", location="i")])
        >>> compare_contracts(old, Contract(id="a", version="1.1")).needed.word
        'major'
    """
    renamed = f"the id changed from '{old.id}' to '{new.id}'"
    id_change = Change(ChangeKind.ID_CHANGED, renamed, ("id",), before=old.id, after=new.id)
    changes = (
        *([id_change] if old.id != new.id else []),
        *_dataset_changes("input", old.inputs, new.inputs),
        *_dataset_changes("output", old.outputs, new.outputs),
        *_derivation_changes(old, new),
        *rule_changes(old, new),
    )
    return Comparison(old, new, changes)


def _dataset_changes(
    side: Side, old: Sequence[Dataset], new: Sequence[Dataset]
) -> Iterator[Change]:
    unpaired = {dataset.name: dataset for dataset in old}
    for index, dataset in enumerate(new):
        site = ChangeSite(side, dataset.name, (f"{side}s", index))
        if earlier := unpaired.pop(dataset.name, None):
            yield from _setting_changes(earlier, dataset, site)
            yield from field_changes(earlier.fields, dataset.fields, site)
        else:
            yield site.change(ChangeKind.DATASET_ADDED, "was added", after=dataset.public_location)
    for name, dataset in unpaired.items():
        site = ChangeSite(side, name, (f"{side}s",))
        yield site.change(ChangeKind.DATASET_REMOVED, "was removed", dataset.public_location)


def _derivation_changes(old: Contract, new: Contract) -> Iterator[Change]:
    earlier_outputs = {output.name: output for output in old.outputs}
    optional = {dataset.name for dataset in new.inputs if dataset.optional}
    for index, output in enumerate(new.outputs):
        if (earlier := earlier_outputs.get(output.name)) is None:
            continue
        before = [dataset.name for dataset in old.inputs_of(earlier)]
        after = [dataset.name for dataset in new.inputs_of(output)]
        gained, lost = sorted({*after} - {*before}), sorted({*before} - {*after})
        # Where both lists are implied, the input's removal says all there is to say.
        lost_counts = lost and (earlier.derived_from, output.derived_from) != (None, None)
        if gained or lost_counts:
            site = ChangeSite("output", output.name, ("outputs", index, "derivedFrom"))
            was, now = ", ".join(before), ", ".join(after)
            text = _derivation_text(gained, lost, optional, implied=output.derived_from is None)
            change = site.change(ChangeKind.INPUTS_CHANGED, text, was, now)
            yield change if lost_counts or {*gained} - optional else change.at_level("minor")


def _derivation_text(
    gained: Sequence[str], lost: Sequence[str], optional: Collection[str], *, implied: bool
) -> str:
    clauses = []
    if required := [name for name in gained if name not in optional]:
        why = " (with no derivedFrom, it is built from every input)" if implied else ""
        clauses.append(f"must now read {quoted_list(required)}{why}")
    if allowed := [name for name in gained if name in optional]:
        clauses.append(f"may now read {quoted_list(allowed)}")
    if lost:
        clauses.append(f"is no longer built from {quoted_list(lost)}")
    return " and ".join(clauses)


class _Setting(NamedTuple):
    """One setting of a dataset, under its dotted key. Spellings of one value share a `meaning`."""

    kind: ChangeKind
    key: str
    text: str
    meaning: object


def _setting_changes(old: Dataset, new: Dataset, site: ChangeSite) -> Iterator[Change]:
    """Find the settings that are new or changed, and those that an output no longer promises."""
    yield from _location_changes(old, new, site.at("location"))
    yield from _optional_changes(old, new, site.at("optional"))
    earlier = {setting.key: setting for setting in _settings(old)}
    for kind, key, text, meaning in _settings(new):
        here = site.at(*key.split("."))
        if key not in earlier:
            yield here.change(kind, f"now declares {key} '{text}'", after=text)
        elif (was := earlier.pop(key)).meaning != meaning:
            yield here.change(kind, f"changed {key} from '{was.text}' to '{text}'", was.text, text)
    for dropped in earlier.values():
        yield from _dropped_setting(dropped, site)
    yield from _partition_key_changes(old, new, site.at("schema"))
    yield from _overwrite_mode_changes(old, new, site.at("partitionOverwriteMode"))


def _location_changes(old: Dataset, new: Dataset, site: ChangeSite) -> Iterator[Change]:
    if locations.same_dataset(old.location, new.location):
        return
    before, after = old.public_location, new.public_location
    level: ChangeLevel = "breaking"
    verb, caveat = "changed", ""
    if locations.may_be_same_dataset(old.location, new.location):
        level, caveat = "review", ", which is the same dataset only if both name a table"
    elif locations.covers(new.location, old.location):
        verb, level = "widened", "breaking" if site.is_output else "note"
    elif locations.covers(old.location, new.location):
        verb, level = "narrowed", "minor" if site.is_output else "breaking"
    predicate = f"{verb} location from '{before}' to '{after}'{caveat}"
    yield site.change(ChangeKind.LOCATION_CHANGED, predicate, before, after).at_level(level)


def _optional_changes(old: Dataset, new: Dataset, site: ChangeSite) -> Iterator[Change]:
    if new.optional and not old.optional:
        effect = "a run may leave it unwritten" if site.is_output else "a write need not read it"
        change = site.change(ChangeKind.DATASET_NOW_OPTIONAL, f"is now optional, so {effect}")
        yield change if site.is_output else change.at_level("note")
    elif old.optional and not new.optional:
        change = site.change(ChangeKind.DATASET_NOW_REQUIRED, "is no longer optional")
        yield change.at_level("minor") if site.is_output else change


def _dropped_setting(setting: _Setting, site: ChangeSite) -> Iterator[Change]:
    """Report a removed setting. Readers rely on an output's storage, and on a DATA_ASSET type."""
    kind, key, text, meaning = setting
    change = site.at(*key.split(".")).change(kind, f"no longer declares {key} '{text}'", text)
    if kind is ChangeKind.DATASET_TYPE_CHANGED:
        was_promised = site.is_output and meaning is DatasetType.DATA_ASSET
        yield change if was_promised else change.at_level("review")
    elif site.is_output:
        yield change


def _settings(dataset: Dataset) -> Iterator[_Setting]:
    if role := dataset.type:
        yield _Setting(ChangeKind.DATASET_TYPE_CHANGED, "type", role.value, role)
    if name := dataset.format:
        yield _Setting(ChangeKind.FORMAT_CHANGED, "format", name, name.strip().lower())
    if mode := dataset.save_mode:
        yield _Setting(ChangeKind.SAVE_MODE_CHANGED, "saveMode", mode, canonical_save_mode(mode))
    csv = dataset.csv.model_dump(by_alias=True, exclude_none=True) if dataset.csv else {}
    for key, value in csv.items():
        text = str(value).lower() if isinstance(value, bool) else value
        meaning = canonical_csv_option(key, text)
        yield _Setting(ChangeKind.CSV_OPTION_CHANGED, f"csv.{key}", text, meaning)
    if dataset.catalog and dataset.catalog.required:
        yield from _catalog_settings(dataset.catalog)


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
        address = locations.without_credentials(catalog.location)
        yield _Setting(ChangeKind.CATALOG_CHANGED, "catalog.location", address, address)


def _partition_key_changes(old: Dataset, new: Dataset, site: ChangeSite) -> Iterator[Change]:
    before, after = ", ".join(old.partition_keys), ", ".join(new.partition_keys)
    if after and after.lower() != before.lower():
        predicate = f"is now partitioned by ({after})" + (f", not ({before})" if before else "")
        yield site.change(ChangeKind.PARTITIONING_CHANGED, predicate, before or None, after)
    elif before and not after and site.is_output:
        predicate = f"is no longer declared to be partitioned by ({before})"
        yield site.change(ChangeKind.PARTITIONING_CHANGED, predicate, before)


def _overwrite_mode_changes(old: Dataset, new: Dataset, site: ChangeSite) -> Iterator[Change]:
    before, after = _overwrite_mode(old), _overwrite_mode(new)
    if after == before:
        return
    kind, key = ChangeKind.PARTITIONING_CHANGED, "partitionOverwriteMode"
    if after is None:
        if old.partition_overwrite_mode and site.is_output:
            yield site.change(kind, f"no longer declares {key} '{before}'", before)
    elif before:
        yield site.change(kind, f"changed {key} from '{before}' to '{after}'", before, after)
    elif new.partition_overwrite_mode:
        yield site.change(kind, f"now declares {key} '{after}'", after=after)


def _overwrite_mode(dataset: Dataset) -> str | None:
    """Return the overwrite mode in effect, which is `static` by default if there are keys."""
    return dataset.partition_overwrite_mode or ("static" if dataset.partition_keys else None)
