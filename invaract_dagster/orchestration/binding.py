"""What ties an asset to one output of a contract, and how that tie travels with its spec."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import dagster as dg

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.guard import GuardSettings
from invaract_dagster.orchestration.project import Project
from invaract_dagster.verify import RecordedWrite, Report

CONTRACT_KEY = "invaract/contract"
OUTPUT_KEY = "invaract/output"
ENFORCE_KEY = "invaract/enforce"


@dataclass(frozen=True)
class Terms:
    """What an asset is held to. It has no asset key, so a key prefix added later is harmless."""

    contract: Contract
    output: Dataset
    settings: GuardSettings
    input_keys: Mapping[str, dg.AssetKey] = field(default_factory=dict)
    projects: tuple[Project, ...] = ()
    """The calls that bound it, latest first."""
    mode_is_open: bool = False
    """Whether a later `govern` may still choose the mode."""

    @property
    def reference(self) -> str:
        return f"{self.contract.id}/{self.output.name}"


@dataclass(frozen=True)
class Binding:
    key: dg.AssetKey
    terms: Terms
    enforced: bool = True
    partitions_def: dg.PartitionsDefinition[str] | None = None

    def owns(self, report: Report) -> bool:
        """Whether the write was judged as this asset's output, rather than a sibling's."""
        terms = self.terms
        return (report.contract.id, report.output) == (terms.contract.id, terms.output.name)

    def verify_again(self, record: RecordedWrite) -> Report:
        """Verify a recorded write against the contract of today, under the root it ran in."""
        contract = self.terms.contract
        still_declared = record.contract_id == contract.id and any(
            output.name == record.output for output in contract.outputs
        )
        output = record.output if still_declared else self.terms.output.name
        settings = replace(self.terms.settings, root=record.root)
        return settings.verify(contract, record.write, record.options, output)


class BoundDocument(dict[str, Any]):
    """Plain JSON to Dagster and to other code locations; in this process it also has the terms."""

    terms: Terms


def binding_of(spec: dg.AssetSpec) -> Binding | None:
    document = plain_value(spec.metadata.get(CONTRACT_KEY))
    if not isinstance(document, BoundDocument):
        return None
    return Binding(spec.key, document.terms, _is_enforced(spec), spec.partitions_def)


def plain_value(value: object) -> object:
    """A metadata value as its author gave it, whether or not Dagster has wrapped it."""
    return value.value if isinstance(value, dg.MetadataValue) else value


def _is_enforced(spec: dg.AssetSpec) -> bool:
    enforced = plain_value(spec.metadata.get(ENFORCE_KEY, True))
    if not isinstance(enforced, bool):
        raise ConfigurationError(
            f"Asset '{spec.key.to_user_string()}' has metadata \"{ENFORCE_KEY}\": {enforced!r}. "
            "Use False to keep its contract as metadata only, or remove the entry."
        )
    return enforced
