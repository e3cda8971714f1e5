"""Sends and receives the guard's messages, in the job's process."""

from __future__ import annotations

import logging
import sys
import threading
import uuid
import weakref
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.pipes import protocol
from invaract_dagster.writes.outcome import WriteOutcome

if TYPE_CHECKING:
    from dagster_pipes import PipesContext, PipesException

_CLEAN_EXITS = ("SystemExit", "SystemExit: 0", "SystemExit: None")
PIPES_LIBRARY = "this version of dagster-pipes"

_log = logging.getLogger("invaract_dagster")


class PipesChannel:
    """The guard's use of one `PipesContext`.

    It takes over the closing of the context, so that the guard's last message comes before that.
    """

    def __init__(self, context: PipesContext, on_close: Callable[[bool], None]) -> None:
        """Call `on_close` when the script closes Pipes, with whether it did so with an error."""
        self._context = context
        self._on_close = on_close
        self._sender = uuid.uuid4().hex
        self._sent = 0
        self._numbers: weakref.WeakKeyDictionary[WriteOutcome, int] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()
        self._exception: PipesException | None = None
        closing = Patch(context, "close", ("exc",), self._closed_by_script)
        self._patches = Patches(PIPES_LIBRARY, [closing])
        self._patches.install()
        # Taken out, so that the script finds only the extras that its asset gave.
        extras = context.extras
        take = extras.pop if isinstance(extras, dict) else extras.get
        self._sent_contracts = take(protocol.KEY, None)

    @property
    def is_closed(self) -> bool:
        return self._context.is_closed

    @property
    def run_identity(self) -> dict[str, str]:
        """The Dagster run, as the attributes of an event."""
        facts = {"dagster.runId": self._context.run_id, "dagster.jobName": self._context.job_name}
        return {name: value for name, value in facts.items() if value}

    def contracts(self) -> protocol.JobContracts:
        if not self._sent_contracts:
            raise ConfigurationError(
                "No contract came through Dagster Pipes. Pass the asset that launches this job "
                "to govern, or name a contract with --contract or spark.invaract.contract."
            )
        return protocol.unpacked(protocol.JobContracts, self._sent_contracts)

    def greet(self) -> None:
        """Tell Dagster that this job is guarded."""
        self._send()

    def report(self, statement: protocol.ReportedStatement, outcome: WriteOutcome | None) -> None:
        """Tell Dagster of a statement now, and of its outcome once it has one."""
        number = self._send(statement=statement.model_copy(update={"is_followed": bool(outcome)}))
        if outcome:
            self._numbers[outcome] = number
            outcome.when_ended(partial(self._report_outcome, number, outcome))

    def report_undone(self, outcomes: Sequence[WriteOutcome]) -> None:
        """Tell Dagster that nothing is left of the statements with these outcomes."""
        numbers = tuple(self._numbers[outcome] for outcome in outcomes if outcome in self._numbers)
        with self._lock:
            if numbers and not self._context.is_closed:
                self._send(undone=numbers)

    def end(self, ending: protocol.JobEnd) -> None:
        """Send the last message and close Pipes, raising nothing.

        Dagster does not pass a job whose last message it did not get.
        """
        with self._lock:
            if self._context.is_closed:
                return
            try:
                if self._sent_contracts:
                    self._send(ending=ending)
                self._patches.uninstall()
                self._context.close(self._exception)
            except Exception as error:
                _log.error("could not tell Dagster that the job has ended: %r", error)

    def _report_outcome(self, number: int, outcome: WriteOutcome) -> None:
        with self._lock:
            if self._context.is_closed:
                _log.warning("a write ended after Pipes had closed, so Dagster does not know how")
                return
            state = "failed" if outcome.state == "unknown" else outcome.state
            told = protocol.StatementOutcome(
                number=number, state=state, statistics=outcome.statistics
            )
            self._send(outcome=told)

    def _send(self, **content: Any) -> int:
        """Send one message, and return its number."""
        with self._lock:
            if self._context.is_closed:
                raise ConfigurationError(
                    "Dagster Pipes is closed, so this write could not be reported, and was "
                    "stopped. Write before Pipes is closed."
                )
            message = protocol.JobMessage(sender=self._sender, number=self._sent, **content)
            self._sent += 1
            for part in protocol.in_parts(message):
                self._context.report_custom_message({protocol.KEY: part})
            # Messages may travel on these, and a job that is killed would not flush them.
            for stream in (sys.stdout, sys.stderr):
                with suppress(AttributeError, OSError, ValueError):
                    stream.flush()
            return message.number

    def _closed_by_script(
        self, _close: Function, exc: PipesException | None = None, *_: Any, **__: Any
    ) -> None:
        self._exception = exc or self._exception
        self._on_close(exc is not None and exc["message"].strip() not in _CLEAN_EXITS)
