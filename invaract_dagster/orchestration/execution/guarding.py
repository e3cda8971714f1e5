"""Runs a step with its guards open, logs what went wrong, and fails the step for a refusal."""

import logging
from abc import abstractmethod
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import dagster as dg

from invaract_dagster.errors import is_interrupt
from invaract_dagster.guard import Guard
from invaract_dagster.orchestration.binding.model import Binding, plain_value
from invaract_dagster.orchestration.checks.results import FIX_BY_OUTCOME, changes_lead
from invaract_dagster.orchestration.event_log import attempts
from invaract_dagster.orchestration.event_log.attempts import Outcome
from invaract_dagster.orchestration.execution.asset_writes import AssetWrites
from invaract_dagster.orchestration.internals import Events, Step, Supervisor
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.text import printable
from invaract_dagster.verify import Report
from invaract_dagster.verify.refusal import ContractViolationError, changes_made

_CHANGES_IN_LEAD = 2
_FIXES = {
    **FIX_BY_OUTCOME,
    Outcome.NO_WRITE: "The asset's check contract_output says how to write or declare the output.",
}
_LOGGER = "invaract_dagster"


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


class RunLog(logging.Handler):
    """Copies what the guard and its sinks log into the run's log, where Dagster's users look.

    It holds the records until the step's thread passes them on, as sinks log on other threads.
    """

    def __init__(self, step: Step) -> None:
        super().__init__(logging.INFO)
        self._step = step
        self._waiting: deque[tuple[int, str]] = deque()

    def emit(self, record: logging.LogRecord) -> None:
        self._waiting.append((record.levelno, self.format(record)))

    def pass_on(self) -> None:
        while self._waiting:
            self._step.log(*self._waiting.popleft())

    @contextmanager
    def listening(self) -> Iterator[None]:
        logger = logging.getLogger(_LOGGER)
        if not self._step.captures_logger(_LOGGER):
            logger.addHandler(self)
        try:
            yield
        finally:
            logger.removeHandler(self)
            self.pass_on()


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
    def _record_outcomes(self, failed: bool) -> object: ...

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
            self._record_outcomes(failed=True)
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
        observation = _readable_observation(asset.binding, partition, asset.reports, metadata)
        self._unsent.append(self._step.log_observation(observation))

    def _unsent_events(self) -> Events:
        self._run_log.pass_on()
        while self._unsent:
            yield self._unsent.pop(0)


def _readable_observation(
    binding: Binding, partition: str | None, reports: Sequence[Report], metadata: Mapping[str, Any]
) -> dg.AssetObservation:
    """Return the observation that stores this metadata, with a description and its JSON last."""
    outcome = Outcome(metadata[attempts.OUTCOME_KEY])
    changes = plain_value(metadata.get(attempts.CHANGES_KEY))
    lead = changes_lead(changes if isinstance(changes, list) else ())
    # What the guard could not see or describe may have written after all.
    if not lead and any(each.blocked and not each.write.unknown("write") for each in reports):
        lead = "Nothing was written. "
    reason = f"{outcome.value.capitalize()}. {lead}{metadata.get(attempts.REASON_KEY, '')}"
    violation = attempts.first_violation(reports)
    fix = violation.remediation if violation else _FIXES.get(outcome, "")
    description = check_description(reason, fix, contract=binding.contract.reference)
    json_last = sorted(metadata.items(), key=lambda entry: _is_json(entry[1]))
    return dg.AssetObservation(binding.key, str(description), dict(json_last), partition)


def _is_json(value: object) -> bool:
    return isinstance(plain_value(value), dict | list)
