"""How a job is to be guarded, as a command line or an engine's settings spell it."""

from __future__ import annotations

from dataclasses import dataclass, field

from invaract_dagster.events import as_sinks
from invaract_dagster.guard.settings import GuardSettings, Mode
from invaract_dagster.verify import VerificationOptions


@dataclass(frozen=True)
class JobConfig:
    contract: str | None = None
    location_map: str | None = None
    policy_files: tuple[str, ...] = ()
    """The base, then its overlays."""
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

    def guard_settings(self) -> GuardSettings:
        sinks = as_sinks(self.sinks, self.sink_event_types or None)
        return GuardSettings.from_arguments(
            self.options, self.mode, self.policy_files, sinks, self.scratch, self.root
        )
