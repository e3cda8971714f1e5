"""The settings of a guard, and the ways in which a job can give them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from invaract_dagster.contract import Contract
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events.sinks import Sink, SinkSources, as_sinks
from invaract_dagster.guard.faults import faulty_write
from invaract_dagster.guard.root import RootSource, as_root, common_root
from invaract_dagster.guard.scratch.tracking import ScratchSources, scratch_locations
from invaract_dagster.policy import OrgPolicy
from invaract_dagster.policy.enforcement import is_required_by, verify_under
from invaract_dagster.policy.loading import PolicySource, as_policy
from invaract_dagster.terminal import FINDINGS
from invaract_dagster.verify import ObservedWrite, Report, VerificationOptions, Violation
from invaract_dagster.verify.options import MODES, Mode, OptionKeywords
from invaract_dagster.writes.own_partitions import OwnPartitions
from invaract_dagster.writes.redaction import redacted

_PINNED_VARIABLE = "INVARACT_PINNED_CONF"


@dataclass(frozen=True)
class GuardSettings:
    """How a guard verifies writes: its options, mode, policy, sinks, scratch and root."""

    options: VerificationOptions = field(default_factory=VerificationOptions)
    mode: Mode = "enforce"
    policy: OrgPolicy | None = None
    sinks: tuple[Sink, ...] = ()
    scratch: tuple[str, ...] = ()
    root: str | None = None
    """The folder that relative paths, in a contract or in `scratch`, lie under. See `as_root`."""
    own_partitions: tuple[OwnPartitions, ...] = ()
    """The partitions that an orchestrator runs the job for."""
    protected_inputs: tuple[str, ...] = ()
    """The inputs, as `contract id/input name`, that not even an asset with no contract replaces."""

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise ConfigurationError(
                f"mode is {self.mode!r}; use 'enforce' to block a bad write, or 'warn' to report it"
            )

    @classmethod
    def from_arguments(
        cls,
        options: VerificationOptions | OptionKeywords,
        mode: Mode,
        policy: PolicySource | None,
        sinks: SinkSources,
        scratch: ScratchSources,
        root: RootSource = None,
    ) -> GuardSettings:
        """Build the settings from the arguments of a public function, in any accepted form."""
        if not isinstance(options, VerificationOptions):
            options = VerificationOptions.from_keywords(options)
        loaded, locations = as_policy(policy), scratch_locations(scratch)
        return cls(options, mode, loaded, as_sinks(sinks), locations, as_root(root))

    def adding(self, other: GuardSettings) -> GuardSettings:
        """Return these settings with all that the other asks for added. The mode stays as it is."""
        both = self.policy | other.policy if self.policy and other.policy else None
        return replace(
            self,
            options=self.options | other.options,
            policy=both or self.policy or other.policy,
            sinks=(*self.sinks, *(sink for sink in other.sinks if sink not in self.sinks)),
            scratch=tuple(dict.fromkeys((*self.scratch, *other.scratch))),
            root=common_root(self.root, other.root),
            own_partitions=tuple(dict.fromkeys((*self.own_partitions, *other.own_partitions))),
            protected_inputs=tuple(
                dict.fromkeys((*self.protected_inputs, *other.protected_inputs))
            ),
        )

    @property
    def options_in_force(self) -> VerificationOptions:
        return self.options | self.policy.min_options if self.policy else self.options

    @property
    def refuses_bad_rows(self) -> bool:
        """Whether rows are checked and a bad one stops its write, which warn mode only counts."""
        is_required = self.policy is not None and self.policy.min_options.runtime_data_quality
        return is_required or (self.options.runtime_data_quality and self.mode == "enforce")

    def redacted(self, write: ObservedWrite, contracts: Sequence[Contract]) -> ObservedWrite:
        """Return the write without the values that no contract, injected rule or root spells."""
        try:
            if self.policy:
                contracts = list(map(self.policy.inject_into, contracts))
            return redacted(write, contracts, self.root)
        except Exception as error:
            return faulty_write(write.engine, error)

    def verify(self, contract: Contract, write: ObservedWrite) -> Report:
        """Verify a write under the root, with these options and the policy's."""
        report = verify_under(self.policy, contract.with_root(self.root), write, self.options)
        return replace(report, mode=self.mode)

    def blocking(self, reports: Sequence[Report]) -> list[Violation]:
        """Return the violations of these reports that stop a write."""
        return [each for report in reports for each in report.violations if self.blocks(each)]

    def blocks(self, violation: Violation) -> bool:
        """Return whether the violation stops a write.

        Warn mode is the job's own choice, so it does not soften what the policy requires.
        """
        return self.mode == "enforce" or is_required_by(self.policy, violation)


def refuse_pinned_settings() -> None:
    """Raise if the environment pins settings. Whoever did so relies on their being in force."""
    if os.environ.get(_PINNED_VARIABLE, "").strip():
        raise ConfigurationError(
            f"{_PINNED_VARIABLE} is set, and invaract-dagster does not support pinned settings. "
            "Put what every job must obey in an organizational policy, under `inject`, and give "
            "that as `org_policy`, --org-policy or spark.invaract.orgPolicy. "
            f"Then unset {_PINNED_VARIABLE}."
        )


@dataclass(frozen=True)
class JobConfig:
    """How a script is to be guarded, as its command line or its Spark settings say."""

    contract: str | None = None
    location_map: str | None = None
    policy_files: tuple[str, ...] = ()
    """The base policy, then its overlays."""
    options: VerificationOptions = field(default_factory=VerificationOptions)
    mode: Mode = "enforce"
    scratch: tuple[str, ...] = ()
    sinks: tuple[str, ...] = ()
    fail_on_missing_output: bool = False
    dry_run: bool = False
    drafts: str | None = None
    evidence: str | None = None
    root: str | None = None
    sink_event_types: tuple[str, ...] = ()
    refusal_exit_code: int = FINDINGS

    def guard_settings(self) -> GuardSettings:
        sinks = as_sinks(self.sinks, self.sink_event_types or None)
        return GuardSettings.from_arguments(
            self.options, self.mode, self.policy_files, sinks, self.scratch, self.root
        )
