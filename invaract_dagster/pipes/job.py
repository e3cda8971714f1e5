"""A job that gets its contracts from Dagster through Pipes, and reports each write back."""

from __future__ import annotations

import atexit
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from invaract_dagster.contract import parse_contract
from invaract_dagster.engines import available_engines
from invaract_dagster.errors import InvaractError
from invaract_dagster.guard import Guard
from invaract_dagster.guard.orchestrator import Orchestrator
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.pipes.channel import PipesChannel
from invaract_dagster.pipes.parameters import open_pipes, split_parameters
from invaract_dagster.pipes.protocol import JobContracts, JobEnd, ReportedStatement
from invaract_dagster.policy import parse_policy
from invaract_dagster.verify import ObservedWrite, Report, VerificationOptions
from invaract_dagster.writes.outcome import WriteOutcome

if TYPE_CHECKING:
    from dagster_pipes import PipesContext


def enforce_pipes() -> Guard:
    """Hold this process to the contracts of the asset that launched it through Dagster Pipes.

    Call it after `open_dagster_pipes`, or in its place. A write that breaks a contract raises
    `ContractViolationError` and changes nothing. Behind the launcher it is not needed.

    Example:
        A script that no asset has launched is stopped, since it has no contract.

        >>> import subprocess
        >>> script = "from invaract_dagster.pipes import enforce_pipes; enforce_pipes()"
        >>> job = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
        >>> job.returncode, "Launch it with a Pipes client" in job.stderr
        (1, True)
    """
    job = PipesJob.of_process
    if job is None or job.has_ended:
        if job:
            job.guard.close()
        job = PipesJob(split_parameters(sys.argv[1:])[0])
        job.guard.open()
        # Python sets `last_value` when an exception ends the script.
        atexit.register(lambda: job.end(failed=hasattr(sys, "last_value")))
    job.connect_or_end()
    return job.guard


class PipesJob(Orchestrator):
    """The job's side of a Pipes session, with the `guard` that verifies its writes.

    It connects as late as the first write, so that a script can open Pipes in its own way.
    `settings` are the job's own, and add to Dagster's. With `outlasts_script`, Pipes stays open
    until `end`, whenever the script closes it.
    """

    of_process: ClassVar[PipesJob | None] = None

    def __init__(
        self,
        parameters: Mapping[str, str],
        settings: GuardSettings | None = None,
        *,
        outlasts_script: bool = False,
    ) -> None:
        self.guard = Guard((), settings, engines=available_engines(), orchestrator=self)
        self.error: InvaractError | None = None
        """Why no contract arrived. Every write is then stopped."""
        self._parameters = parameters
        self._outlasts_script = outlasts_script
        self._channel: PipesChannel | None = None
        self._lock = threading.RLock()
        self._has_tried = self._is_connected = self._has_uncontracted_assets = False
        PipesJob.of_process = self

    @property
    def has_ended(self) -> bool:
        return self._channel is not None and self._channel.is_closed

    def adopt(self, context: PipesContext) -> None:
        """Use the context that the script has opened, unless one is already in use."""
        if not self._has_tried:
            self.connect(context)

    def connect(self, context: PipesContext | None = None) -> PipesChannel:
        """Fetch the contracts on the first call. If that failed, raise its error on every call."""
        if not self._is_connected:
            with self._lock:
                if not self._has_tried:
                    self._has_tried = True
                    self._open_channel(context)
        if self.error:
            raise self.error
        assert self._channel is not None
        return self._channel

    def connect_or_end(self) -> None:
        """Connect, and if that fails tell Dagster why before raising."""
        try:
            self.connect()
        except InvaractError:
            self.end(failed=True)
            raise

    def end(self, failed: bool) -> None:
        if self._channel:
            self.guard.settle_backups()
            self._channel.end(JobEnd(failed=failed, error=str(self.error) if self.error else None))

    def prepare(self) -> None:
        self.connect()

    def is_dry_run(self) -> bool:
        return not self.guard.contracts

    def allows_uncontracted_writes(self) -> bool:
        return self._has_uncontracted_assets

    def attributes_of(self, report: Report) -> dict[str, str]:
        return self.connect().run_identity

    def before_statement(
        self,
        writes: Sequence[ObservedWrite],
        reports: Sequence[Report],
        settings: GuardSettings,
        outcome: WriteOutcome | None,
    ) -> None:
        """Send the statement to Dagster, so that a write which cannot be reported never happens."""
        statement = ReportedStatement(
            writes=tuple(writes),
            options=reports[0].options if reports else VerificationOptions(),
            refused_for=tuple(settings.blocking(reports)),
            root=settings.root,
        )
        self.connect().report(statement, None if statement.refused_for else outcome)

    def before_undecided_statement(self) -> None:
        """Send a message with no content, which raises if the verdict could not be sent either."""
        self.connect().greet()

    def on_undone(self, reports: Sequence[Report]) -> None:
        if self._channel:
            self._channel.report_undone([report.outcome for report in reports if report.outcome])

    def _open_channel(self, context: PipesContext | None) -> None:
        try:
            context = context or open_pipes(self._parameters)
            self._channel = PipesChannel(context, self._closed_by_script)
            self._load_contracts(self._channel.contracts())
            self._channel.greet()
            self._is_connected = True
        except InvaractError as error:
            self.error = error
        except Exception as error:
            self.error = InvaractError(f"Dagster Pipes cannot be used: {error!r}")

    def _load_contracts(self, sent: JobContracts) -> None:
        policy = parse_policy(sent.policy) if sent.policy else None
        given = GuardSettings(
            sent.options,
            sent.mode,
            policy,
            scratch=sent.scratch,
            root=sent.root,
            own_partitions=sent.own_partitions,
            protected_inputs=sent.protected_inputs,
        )
        self.guard.contracts = tuple(map(parse_contract, sent.contracts))
        self.guard.settings = given.adding(self.guard.settings)
        self._has_uncontracted_assets = sent.has_uncontracted_assets

    def _closed_by_script(self, failed: bool) -> None:
        if not self._outlasts_script:
            self.end(failed)
