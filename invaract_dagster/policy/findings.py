"""The results of evaluating a policy."""

from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

from invaract_dagster.documents.source_map import KeyPath


@dataclass(frozen=True, slots=True)
class PolicyBreach:
    """One way in which a contract breaks a policy. `dataset` and `column` are its own names."""

    message: str
    remediation: str | None = None
    dataset: str | None = None
    column: str | None = None
    key_path: KeyPath = field(default=(), kw_only=True)
    """The keys from the dataset, or the contract, to what must change. Built-in types only."""
    is_proven: bool = field(default=True, kw_only=True)
    """False if two locations only may be one dataset, which just warns. Built-in types only."""


@dataclass(frozen=True, slots=True)
class PolicyFinding:
    """A breach that no exemption covers. `column` names a field; `key_path` is in the contract."""

    policy_id: str
    policy_type: str
    enforced: bool
    contract_id: str
    dataset: str | None
    location: str | None
    column: str | None
    message: str
    remediation: str
    key_path: KeyPath


@dataclass(frozen=True, slots=True)
class Expiry:
    """An exemption or a control table's entry, and the last day on which it holds."""

    description: str
    review_by: date
    contract_id: str | None
    file: Path | None
    line: int | None


@dataclass(frozen=True, slots=True)
class EnabledGuarantee:
    """A type guarantee for the lint to run. `custom` has a `check` method; None if built in."""

    name: str
    enforced: bool
    custom: object | None
    file: Path | None
    line: int | None
