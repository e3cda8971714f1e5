"""Runs a step with its guards open, and fails it if one of them has refused a write."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import dagster as dg

from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard import Guard
from invaract_dagster.orchestration.checks.results import changes_lead
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.execution.observations import readable_observation
from invaract_dagster.orchestration.execution.run_log import RunLog
from invaract_dagster.orchestration.internals import Events, Step, Supervisor
from invaract_dagster.text import printable
from invaract_dagster.verify import Report
from invaract_dagster.verify.refusal import ContractViolationError, changes_made

_CHANGES_IN_LEAD = 2


class ContractFailure(ContractViolationError, dg.Failure):
    """A violation, in the form that fails a step whatever its retry policy."""

    _is_fix_first = True

    def __init__(self, reports: Sequence[Report], earlier: Sequence[Report] = ()) -> None:
        super().__init__(reports, earlier)
        self.allow_retries = False

    def _lead(self) -> str:
        """Return what the step changed, since a run's page shows only the start of an error."""
        lead = changes_lead(changes_made(self.earlier), _CHANGES_IN_LEAD)
        return printable(lead) or "Nothing was written. "

    def __reduce__(self) -> tuple[object, ...]:
        return ContractViolationError, (self.reports, self.earlier)


# Dagster shows the name of an error's class, which should be the one that users import and catch.
ContractFailure.__name__ = ContractFailure.__qualname__ = ContractViolationError.__name__
ContractFailure.__module__ = "invaract_dagster"


class GuardingSupervisor(Supervisor):
    """A `Supervisor` that opens `guards`. Their first refusal fails the step, even if caught."""

    def __init__(self, step: Step, guards: Sequence[Guard]) -> None:
        self._step, self._guards = step, guards
        self._run_log = RunLog(step)
        self._unsent: list[dg.DagsterEvent] = []
        """The events that have been logged, and are yet to be yielded to Dagster's executor."""

    @abstractmethod
    def _open_guards(self, stack: ExitStack) -> None: ...

    @abstractmethod
    def _record_failure(self) -> None: ...

    @abstractmethod
    def _changes(self) -> list[Report]:
        """Return the statements that the step was allowed to run."""

    def run(self, events: Events) -> Events:
        try:
            with ExitStack() as stack:
                self._open_guards(stack)
                for event in events:
                    yield from self._unsent_events()
                    yield event
        except GeneratorExit:
            raise
        except BaseException as error:
            if any(guard.refusals for guard in self._guards):
                self._step.forbid_run_retry()
            self._record_failure()
            yield from self._unsent_events()
            if not (is_interrupt(error) or isinstance(error, ContractFailure)):
                self._fail_if_refused()
            raise

    def _fail_if_refused(self) -> None:
        for refusal in (refusal for guard in self._guards for refusal in guard.refusals):
            failure = ContractFailure(refusal.reports, self._changes())
            raise failure.with_traceback(refusal.__traceback__) from None

    def _log_observation(
        self, asset: AssetWrites, partition: str | None, metadata: Mapping[str, Any]
    ) -> None:
        observation = readable_observation(asset.binding, partition, asset.reports, metadata)
        self._unsent.append(self._step.log_observation(observation))

    def _unsent_events(self) -> Events:
        self._run_log.pass_on()
        while self._unsent:
            yield self._unsent.pop(0)
