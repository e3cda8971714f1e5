"""The guard of a job that gets its terms from Dagster, and tells Dagster of each write."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, ClassVar

from invaract_dagster.contract import parse_contract
from invaract_dagster.engines import available_engines
from invaract_dagster.errors import InvaractError
from invaract_dagster.guard import Guard, GuardSettings
from invaract_dagster.guard.watcher import EngineSettings, submitted_outcome
from invaract_dagster.pipes.channel import PipesChannel
from invaract_dagster.pipes.parameters import open_pipes
from invaract_dagster.pipes.protocol import JobContracts, JobEnd, Statement
from invaract_dagster.policy import parse_policy
from invaract_dagster.verify import ObservedWrite, VerificationOptions

if TYPE_CHECKING:
    from dagster_pipes import PipesContext


class PipesGuard(Guard):
    """Connects as late as the first write, so that a script can open Pipes in its own way.

    `settings` are the job's own, and add to Dagster's. With `outlasts_script`, Pipes stays
    open until `end`, whenever the script closes it.
    """

    of_process: ClassVar[PipesGuard | None] = None

    def __init__(
        self,
        parameters: Mapping[str, str],
        settings: GuardSettings | None = None,
        *,
        outlasts_script: bool = False,
    ) -> None:
        super().__init__((), settings, engines=available_engines())
        self.error: InvaractError | None = None
        """Why there are no terms. Every write is then stopped."""
        self._parameters = parameters
        self._outlasts_script = outlasts_script
        self._link: PipesChannel | None = None
        self._has_tried = False
        self._has_free_assets = False
        PipesGuard.of_process = self

    @property
    def has_ended(self) -> bool:
        return self._link is not None and self._link.is_closed

    @property
    def is_dry_run(self) -> bool:
        return not self.contracts

    def adopt(self, context: PipesContext) -> None:
        """Use the context that the script has opened, unless one is already in use."""
        if not self._has_tried:
            self.connect(context)

    def connect(self, context: PipesContext | None = None) -> PipesChannel:
        with self._state:
            if not self._has_tried:
                self._has_tried = True
                try:
                    self._link = PipesChannel(context or self._context(), self._closed_by_script)
                    self._take_up(self._link.terms())
                    self._link.greet()
                except InvaractError as error:
                    self.error = error
                except Exception as error:
                    self.error = InvaractError(f"Dagster Pipes cannot be used: {error!r}")
            if self.error:
                raise self.error
            assert self._link is not None
            return self._link

    def end(self, failed: bool) -> None:
        if self._link:
            self._link.end(JobEnd(failed=failed, error=str(self.error) if self.error else None))

    def settings_with(self, configured: EngineSettings) -> GuardSettings:
        self.connect()
        return super().settings_with(configured)

    def declares(self, write: ObservedWrite) -> bool:
        self.connect()
        return super().declares(write)

    def judge(self, writes: Sequence[ObservedWrite], settings: GuardSettings) -> None:
        """Dagster hears first: a write that cannot be reported does not happen."""
        reports = [self._verify(write, settings) for write in writes if self._is_held(write)]
        violations = (violation for report in reports for violation in report.violations)
        statement = Statement(
            writes=tuple(writes),
            options=reports[0].options if reports else VerificationOptions(),
            refused_for=tuple(filter(settings.blocks, violations)),
            root=settings.root,
        )
        self.connect().report(statement, None if statement.refused_for else submitted_outcome())
        self._conclude(reports, settings)

    def _is_held(self, write: ObservedWrite) -> bool:
        may_be_free = self._has_free_assets and self.goes_elsewhere(write)
        return not (self.is_dry_run or may_be_free)

    def _context(self) -> PipesContext:
        from dagster_pipes import PipesContext

        # Where it finds no parameters, `open_dagster_pipes` leaves a stand-in that does nothing.
        if PipesContext.is_initialized() and isinstance(PipesContext.get(), PipesContext):
            return PipesContext.get()
        context = open_pipes(self._parameters)
        PipesContext.set(context)
        return context

    def _take_up(self, terms: JobContracts) -> None:
        policy = parse_policy(terms.policy) if terms.policy else None
        given = GuardSettings(
            terms.options, terms.mode, policy, scratch=terms.scratch, root=terms.root
        )
        self.contracts = tuple(map(parse_contract, terms.contracts))
        self.settings = given.adding(self.settings)
        self._has_free_assets = terms.has_free_assets

    def _closed_by_script(self, failed: bool) -> None:
        if not self._outlasts_script:
            self.end(failed)
