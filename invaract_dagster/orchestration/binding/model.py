"""The binding of an asset to one output of a contract, and how the asset's spec carries it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from invaract_dagster.contract.locations import is_pattern
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.evidence.replay import verify_record
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration.binding.project import Project
from invaract_dagster.verify import RecordedWrite, Report
from invaract_dagster.verify.left_out_names import with_doubts_unproven

CONTRACT_KEY = "invaract/contract"
OUTPUT_KEY = "invaract/output"
ENFORCE_KEY = "invaract/enforce"
CHECK_KEY = "invaract/check"


@dataclass(frozen=True)
class Binding:
    """An asset, with the contract, output and settings that it is held to.

    A spec carries one. `binding_of` takes the key and partitions from the spec itself, since they
    may have been changed after `govern`.
    """

    key: dg.AssetKey
    contract: Contract
    output: Dataset
    settings: GuardSettings
    input_keys: Mapping[str, dg.AssetKey] = field(default_factory=dict)
    projects: tuple[Project, ...] = ()
    """The calls that bound it, latest first."""
    inherits_mode: bool = False
    """Whether a later `govern` may still choose the mode."""
    enforced: bool = True
    partitions_def: dg.PartitionsDefinition[str] | None = None

    _verified: dict[int, tuple[RecordedWrite, Report]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )
    """The cache of `verify_again`, by `id`, since the partitions of a range share their records."""

    @property
    def reference(self) -> str:
        return f"{self.contract.id}/{self.output.name}"

    @property
    def has_blocking_checks(self) -> bool:
        """Whether its checks block. In warn mode none does, since automation ignores severity."""
        return self.enforced and self.settings.mode != "warn"

    def owns(self, report: Report) -> bool:
        """Return whether the write was verified as this asset's output, and not a sibling's."""
        return (report.contract.id, report.output) == (self.contract.id, self.output.name)

    def landed_writes(self, reports: Sequence[Report]) -> list[Report]:
        return [each for each in reports if self.owns(each) and each.counts_as_landed]

    def unconfirmed_writes(self, reports: Sequence[Report]) -> list[Report]:
        """Return the asset's own writes that were let through and are not known to have landed.

        A failed write is left out if a later one made up for it. So is one that may have been
        skipped, beside any that landed: that is how a job creates its table if it is absent.
        """
        owned = filter(self.owns, reports)
        own = [each for each in owned if each.write.lands_rows and not each.blocked]
        has_landed = any(each.counts_as_landed for each in own)
        unconfirmed: list[Report] = []
        for report in own:
            if report.counts_as_landed:
                repaired = [earlier for earlier in unconfirmed if _makes_up_for(report, earlier)]
                # Redaction gives every partition's folder the same location.
                if is_pattern(report.write.target.location):
                    repaired = repaired[::-1][: report.write.retries]
                unconfirmed = [old for old in unconfirmed if id(old) not in map(id, repaired)]
            elif not (has_landed and report.may_have_been_skipped):
                unconfirmed.append(report)
        return unconfirmed

    def verify_again(self, record: RecordedWrite) -> Report:
        """Verify a recorded write against today's contract, policy and settings."""
        if id(record) not in self._verified:
            settings, own = self.settings, self.output.name
            report = verify_record(record, self.contract, settings.policy, settings.options, own)
            report = replace(with_doubts_unproven(report), mode=settings.mode)
            self._verified[id(record)] = record, report
        return self._verified[id(record)][1]


def _makes_up_for(later: Report, earlier: Report) -> bool:
    """Return whether a later write repairs a failed one.

    A failed overwrite may have deleted the old rows, so only another overwrite repairs it.
    """
    return (
        earlier.state == "failed"
        and later.write.target.location == earlier.write.target.location
        and (later.write.save_mode == "overwrite" or earlier.write.save_mode != "overwrite")
    )


class _JsonWithObject(dict[str, Any]):
    attached: object


def json_with_object(attached: object, **entries: object) -> dict[str, Any]:
    """Return JSON for a spec's metadata, which in this process also carries an object."""
    value = _JsonWithObject(formatVersion=1, **entries)
    value.attached = attached
    return value


def attached_object(spec: dg.AssetSpec, key: str) -> Any:
    """Return the object that `json_with_object` put in this entry of the metadata, or None."""
    value = plain_value(spec.metadata.get(key))
    return value.attached if isinstance(value, _JsonWithObject) else None


def bind_spec(spec: dg.AssetSpec, binding: Binding, document: Mapping[str, Any]) -> dg.AssetSpec:
    """Return the spec, bound to a contract's output. `document` is its `contract_document`."""
    return spec.merge_attributes(metadata=binding_metadata(binding, document))


def binding_metadata(binding: Binding, document: Mapping[str, Any]) -> dict[str, Any]:
    bound = json_with_object(binding, output=binding.output.name, contract=document)
    return {OUTPUT_KEY: binding.reference, CONTRACT_KEY: bound}


def binding_of(spec: dg.AssetSpec) -> Binding | None:
    bound: Binding | None = attached_object(spec, CONTRACT_KEY)
    if not bound:
        return None
    is_enforced = is_left_on(spec, ENFORCE_KEY, "keep its contract as metadata only")
    return replace(bound, key=spec.key, enforced=is_enforced, partitions_def=spec.partitions_def)


def bindings_of(specs: Iterable[dg.AssetSpec]) -> list[Binding]:
    return list(filter(None, map(binding_of, specs)))


def plain_value(value: object) -> object:
    """Return a metadata value as its author gave it, whether or not Dagster has wrapped it."""
    return value.value if isinstance(value, dg.MetadataValue) else value


def has_opted_out(spec: dg.AssetSpec) -> bool:
    return plain_value(spec.metadata.get(ENFORCE_KEY)) is False


def is_left_on(spec: dg.AssetSpec, key: str, effect: str) -> bool:
    """Return False if the asset's metadata turns this switch off, which has that effect."""
    is_on = plain_value(spec.metadata.get(key, True))
    if not isinstance(is_on, bool):
        raise ConfigurationError(
            f"Asset '{spec.key.to_user_string()}' has metadata \"{key}\": {is_on!r}. "
            f"Use False to {effect}, or remove the entry."
        )
    return is_on
