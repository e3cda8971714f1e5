"""The outcome of verifying one write against one contract."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from invaract_dagster.contract.model import Contract
from invaract_dagster.verify.event import validation_event
from invaract_dagster.verify.findings import RoleVerdict, Unproven, Violation, ViolationType
from invaract_dagster.verify.observed import ObservedWrite
from invaract_dagster.verify.options import VerificationOptions
from invaract_dagster.verify.redaction import redacted
from invaract_dagster.verify.stored import AddedIn, Stored, Value


@dataclass(frozen=True)
class Report:
    contract: Contract = field(repr=False)
    write: ObservedWrite = field(repr=False)
    options: VerificationOptions = field(repr=False)
    output: str | None
    """The contract output that the write was judged as; None if it could be none of them."""
    violations: tuple[Violation, ...]
    roles: tuple[RoleVerdict, ...]
    """Judged even while role consistency is off, when a contradiction is no violation."""
    unproven: tuple[Unproven, ...]
    column_lineage: Mapping[str, tuple[str, ...]]
    """Each written column, with the `input name.column`s proven to reach it."""
    warnings: tuple[Violation, ...] = ()
    """The findings of policies in warn mode. They fail nothing."""
    blocked: bool = False
    """Whether the write was stopped: never in warn mode, but also for a sibling's violation."""
    sequence: int = 1
    """Which of its guard's writes to this location it is."""
    attributes: Mapping[str, str] = field(default_factory=dict)
    """What the orchestrator knows of the run, for the event's `job`."""
    mode: Literal["enforce", "warn"] = "enforce"

    @property
    def passed(self) -> bool:
        return not self.violations

    @property
    def root(self) -> str | None:
        """The root that the contract's relative paths lay under, if one was set."""
        return next((each.root for each in self.contract.outputs), None)

    @property
    def reached_its_output(self) -> bool:
        """Whether rows were let through to the output's own location."""
        strayed = any(it.type is ViolationType.OUTPUT_LOCATION_MISMATCH for it in self.violations)
        return bool(self.output) and self.write.lands_rows and not (self.blocked or strayed)

    def to_event(self) -> dict[str, Any]:
        """The `CONTRACT_VALIDATION` event, ready for `json.dumps`."""
        return validation_event(self)

    def to_record(self) -> RecordedWrite:
        document = json.dumps(self.contract.to_document(), sort_keys=True, default=str)
        return RecordedWrite(
            contract_id=self.contract.id,
            contract_version=self.contract.version,
            contract_digest=hashlib.sha256(document.encode()).hexdigest()[:16],
            contract_outputs=tuple(each.name for each in self.contract.outputs),
            output=self.output,
            options=self.options,
            mode=self.mode,
            root=self.root,
            blocked=self.blocked,
            had_violations=not self.passed,
            write=redacted(self.write, self.contract),
        )


class JobRun(Value):
    """The run that made a write."""

    id: str
    job: str
    """A script's file name, or an asset's key."""
    position: int = 1
    """Which of the run's different writes to this output it is."""
    finished: bool = False
    """Whether the run ended well, and so made every write that it was going to."""


class RecordedWrite(Stored):
    """A write and the terms it ran under: all it takes to verify it again with no engine."""

    contract_id: str
    contract_version: str
    contract_digest: str | None = None
    """Changes with every edit, which the version may not."""
    contract_outputs: tuple[str, ...] = ()
    output: str | None = None
    options: VerificationOptions = VerificationOptions()
    mode: Literal["enforce", "warn"] = "enforce"
    root: Annotated[str | None, AddedIn(2)] = None
    """The root that the job ran under. The write is verified again under the same one."""
    blocked: bool = False
    had_violations: bool = False
    run: JobRun | None = None
    """Left out on a materialization, which tells it by itself."""
    write: ObservedWrite
