"""The result of verifying one write against one contract."""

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
from invaract_dagster.verify.outcome import State, WriteOutcome, WriteStatistics
from invaract_dagster.verify.sampling import with_sampled_paths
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
    outcome: WriteOutcome | None = field(default=None, repr=False, compare=False)
    """How the write ended. It is None if the write was refused, or if no engine follows it."""

    @property
    def passed(self) -> bool:
        return not self.violations

    @property
    def state(self) -> State | None:
        return self.outcome.state if self.outcome else None

    @property
    def statistics(self) -> WriteStatistics:
        return self.outcome.statistics if self.outcome else WriteStatistics()

    @property
    def landed(self) -> bool | None:
        """True once the engine has finished the write, and False if it was refused or failed.

        It is None while that is unknown, as for a stream that is still running.
        """
        return _landed(self.blocked, self.state)

    @property
    def counts_as_landed(self) -> bool:
        """Whether the write landed, or was let through by an engine that reports no outcomes."""
        return _counts_as_landed(self.blocked, self.state)

    @property
    def may_have_been_skipped(self) -> bool:
        """Whether the mode is `ignore`, and the engine did not show that it wrote anything."""
        return self.state == "unknown" and self.write.save_mode == "ignore"

    @property
    def counts_as_write(self) -> bool:
        """False for a drop, a truncate or an ALTER with no violation, which is only a change."""
        return self.write.lands_rows or not self.passed

    @property
    def root(self) -> str | None:
        """The root that the contract's relative paths lay under, if one was set."""
        return next((each.root for each in self.contract.outputs), None)

    @property
    def reached_its_output(self) -> bool:
        """Whether rows landed at the output's own location."""
        strayed = any(it.type is ViolationType.OUTPUT_LOCATION_MISMATCH for it in self.violations)
        return bool(self.output) and self.write.lands_rows and self.counts_as_landed and not strayed

    @property
    def misses_its_output(self) -> Violation | None:
        """The violation that says that the target is not the declared location, if there is one."""
        mismatches = (
            it for it in self.violations if it.type is ViolationType.OUTPUT_LOCATION_MISMATCH
        )
        return next((it for it in mismatches if it.actual == self.write.target.location), None)

    @property
    def main_violations(self) -> tuple[Violation, ...]:
        """The violations to show. A write to another place may be of another dataset altogether.

        In warn mode it is never the location that blocks a write, so then all are shown.
        """
        missed = None if self.blocked and self.mode == "warn" else self.misses_its_output
        return (missed,) if missed else self.violations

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
            state=self.state,
            statistics=self.statistics,
            had_violations=not self.passed,
            write=with_sampled_paths(self.contract, self.write),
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
    state: Annotated[State | None, AddedIn(2)] = None
    """How the write ended. It is None if the write was refused, or if no engine followed it."""
    statistics: Annotated[WriteStatistics, AddedIn(2)] = WriteStatistics()
    had_violations: bool = False
    run: JobRun | None = None
    """Left out on a materialization, which tells it by itself."""
    write: ObservedWrite

    @property
    def landed(self) -> bool | None:
        """The same as `Report.landed`. It is None for a write that format 1 let through."""
        return _landed(self.blocked, self.state)

    @property
    def counts_as_landed(self) -> bool:
        """Whether the write landed, or was let through with no outcome kept, as in format 1."""
        return _counts_as_landed(self.blocked, self.state)

    @property
    def is_unconfirmed(self) -> bool:
        """Whether the write was let through, and then failed or was not seen to end."""
        return not (self.blocked or self.counts_as_landed)


def _landed(blocked: bool, state: State | None) -> bool | None:
    if blocked or state == "failed":
        return False
    return True if state == "landed" else None


def _counts_as_landed(blocked: bool, state: State | None) -> bool:
    return not blocked and state in (None, "landed")
