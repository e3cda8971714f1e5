"""Two versions of a contract, dataset by dataset."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from invaract_dagster.contract.compatibility.changes import Change, ChangeKind, Place, Side
from invaract_dagster.contract.compatibility.fields import field_changes
from invaract_dagster.contract.compatibility.safeguards import rule_changes
from invaract_dagster.contract.compatibility.settings import setting_changes
from invaract_dagster.contract.compatibility.versions import Bump, Version
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.text import quoted_list


@dataclass(frozen=True, slots=True)
class Comparison:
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
    """Find what bears on compatibility. Another spelling of the same thing is not a change."""
    changes = (
        *_id_changes(old, new),
        *_dataset_changes("input", old.inputs, new.inputs),
        *_dataset_changes("output", old.outputs, new.outputs),
        *_derivation_changes(old, new),
        *rule_changes(old, new),
    )
    return Comparison(old, new, changes)


def _id_changes(old: Contract, new: Contract) -> Iterator[Change]:
    if old.id != new.id:
        message = f"the id changed from '{old.id}' to '{new.id}'"
        yield Change(ChangeKind.ID_CHANGED, message, ("id",), before=old.id, after=new.id)


def _dataset_changes(
    side: Side, old: Sequence[Dataset], new: Sequence[Dataset]
) -> Iterator[Change]:
    unpaired = {dataset.name: dataset for dataset in old}
    for index, dataset in enumerate(new):
        place = Place(side, dataset.name, (f"{side}s", index))
        if earlier := unpaired.pop(dataset.name, None):
            yield from setting_changes(earlier, dataset, place)
            yield from field_changes(earlier.fields, dataset.fields, place)
        else:
            yield place.change(ChangeKind.DATASET_ADDED, "was added", after=dataset.public_location)
    for name, dataset in unpaired.items():
        place = Place(side, name, (f"{side}s",))
        yield place.change(ChangeKind.DATASET_REMOVED, "was removed", dataset.public_location)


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
            change = Place("output", output.name, ("outputs", index, "derivedFrom")).change(
                ChangeKind.INPUTS_CHANGED,
                _derivation_text(gained, lost, optional, implied=output.derived_from is None),
                ", ".join(before),
                ", ".join(after),
            )
            yield change if lost_counts or {*gained} - optional else change.rated("minor")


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
