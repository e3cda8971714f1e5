"""Chooses what watches a script, and reports on its writes once it has ended."""

import re
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from invaract_dagster.contract import Contract, load_contract
from invaract_dagster.contract.references import location_map, with_locations
from invaract_dagster.drafts.files import drafts_text, save_drafts
from invaract_dagster.engines import available_engines
from invaract_dagster.errors import ConfigurationError, InvaractError
from invaract_dagster.evidence.runs import EvidenceSaver
from invaract_dagster.guard import Guard
from invaract_dagster.guard.root import as_root
from invaract_dagster.guard.scratch.tracking import scratch_locations
from invaract_dagster.guard.settings import GuardSettings, JobConfig
from invaract_dagster.guard.watcher import Recorder, Watcher
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.pipes.channel import PIPES_LIBRARY
from invaract_dagster.pipes.job import PipesJob
from invaract_dagster.pipes.parameters import split_parameters
from invaract_dagster.terminal import FINDINGS, report_error, write, write_note
from invaract_dagster.text import counted, printable, quoted_list
from invaract_dagster.verify import Report, ViolationType
from invaract_dagster.verify.refusal import UNCONFIRMED, changes_made, explain
from invaract_dagster.verify.report import outputs_reached

_MENTION = re.compile(rb"dagster.pipes", re.IGNORECASE)
_CHANGES_SHOWN = 20


class ScriptRun(ABC):
    """One run of a script: its watcher, and what happens before and after the script."""

    watcher: Watcher
    evidence: EvidenceSaver | None = None

    @abstractmethod
    def start(self) -> None:
        """Prepare for the script, with the watcher open and `sys.argv` set. It may raise."""

    @abstractmethod
    def _report(self, status: int) -> int: ...

    def conclude(self, status: int) -> int:
        """Print the result and return the job's exit status, given the script's own."""
        if (status := self._report(status)) == 0 and self.evidence:
            self.evidence.finish()
        return status


def job_for(config: JobConfig, script: str, arguments: Sequence[str]) -> ScriptRun:
    """Return the kind of run that the configuration asks for."""
    job = _unrecorded_job(config, script, arguments)
    if config.evidence and isinstance(job.watcher, Guard):
        job.evidence = EvidenceSaver(config.evidence, Path(script).name)
        job.watcher.on_verified.append(job.evidence.save)
        job.watcher.on_ended = job.evidence.save
    elif config.evidence:
        write_note("invaract-dagster: warning: a dry run has no contract, and saves no evidence")
    return job


def _unrecorded_job(config: JobConfig, script: str, arguments: Sequence[str]) -> ScriptRun:
    if config.dry_run:
        return DryRun(config)
    if config.drafts:
        raise ConfigurationError(
            "Only a dry run makes drafts. Add --dry-run, or set spark.invaract.dryRun=true."
        )
    if not config.contract and (piped := _piped_run(config, script, arguments)):
        return piped
    guard = Guard([contract_of(config)], config.guard_settings(), engines=available_engines())
    return GuardedRun(guard, config.fail_on_missing_output, config.refusal_exit_code)


def contract_of(config: JobConfig) -> Contract:
    if not config.contract:
        raise ConfigurationError(
            "No contract is given. Name one with --contract or spark.invaract.contract, "
            "or draft one with --dry-run or spark.invaract.dryRun=true."
        )
    if "://" in (path := config.contract.removeprefix("file://")):
        raise ConfigurationError(
            "The contract must be a file on the driver, not an address. "
            "Ship it with `spark-submit --files`, and give its name."
        )
    return with_locations(load_contract(path), location_map(config.location_map))


class GuardedRun(ScriptRun):
    """A script that is held to a contract file."""

    def __init__(
        self, guard: Guard, fail_on_missing_output: bool = False, refusal_exit_code: int = FINDINGS
    ) -> None:
        self.watcher: Guard = guard
        self._fail_on_missing_output = fail_on_missing_output
        self._refusal_exit_code = refusal_exit_code

    def start(self) -> None:
        self.watcher.check_policy()

    def _report(self, status: int) -> int:
        """Print the refusals, or else a summary. A refusal fails the job even if it was caught."""
        guard = self.watcher
        if guard.refusals:
            _print_refusals(guard)
            return self._refusal_exit_code
        unsure = [report for report in guard.let_through if not report.counts_as_landed]
        if status or unsure:
            _print_changes(guard.let_through)
        attempted = {(report.contract.id, report.output) for report in unsure}
        repeated = {(each.contract.id, each.output) for each in unsure if each.state == "skipped"}
        written, missing, skipped = outputs_reached(guard.reports), [], []
        outputs = ((contract, each) for contract in guard.contracts for each in contract.outputs)
        for contract, output in outputs:
            if (contract.id, output.name) in written:
                continue
            was_attempted = (contract.id, output.name) in attempted
            if (contract.id, output.name) in repeated:
                write_note(f"note: the write of output '{output.name}' {UNCONFIRMED['skipped']}")
            elif not output.optional:
                fate = "has no write that is known to have landed"
                missing.append(
                    f"output '{output.name}' ({output.public_location}) of {contract.reference} "
                    + (fate if was_attempted else "was never written")
                )
            elif not was_attempted:
                skipped.append(output.name)
        level = "error" if self._fail_on_missing_output else "warning"
        for message in missing:
            write_note(f"{level}[{ViolationType.MISSING_OUTPUT}]: {message}")
        write_note(self._summary(skipped))
        return status or (FINDINGS if missing and self._fail_on_missing_output else 0)

    def _summary(self, skipped: Sequence[str]) -> str:
        reports = self.watcher.reports
        failed = sum(not report.passed for report in reports)
        outcome = f"; {failed} would be refused outside warn mode" if failed else ""
        if skipped:
            outcome += f"; optional, and not written: {quoted_list(skipped)}"
        return f"invaract-dagster: {counted(len(reports), 'write')} verified{outcome}"


class DryRun(ScriptRun):
    """A script whose writes are drafted as contracts, and not verified."""

    def __init__(self, config: JobConfig) -> None:
        scratch, root = scratch_locations(config.scratch), as_root(config.root)
        settings = GuardSettings(scratch=scratch, root=root)
        self.watcher: Recorder = Recorder(available_engines(), settings)
        self._folder = Path(config.drafts).absolute() if config.drafts else None

    def start(self) -> None:
        """Make the folder for drafts now, so that a bad one does not waste a whole run."""
        try:
            if self._folder:
                self._folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigurationError(
                f"Drafts cannot be saved in {self._folder}: {error.strerror}. Name a folder."
            ) from None

    def _report(self, status: int) -> int:
        writes, root = self.watcher.writes, self.watcher.settings.root
        for summary in dict.fromkeys(failed.summary for failed in self.watcher.failed_writes):
            warning = f"the {summary} failed; it is drafted as the job attempted it"
            write_note(f"invaract-dagster: warning: {warning}")
        if not writes:
            write("invaract-dagster: the job made no write, so there is no draft", sys.stderr)
        elif self._folder:
            saved = counted(len(save_drafts(writes, self._folder, root)), "draft")
            write_note(f"invaract-dagster: {saved} saved in {self._folder}")
        else:
            write(drafts_text(writes, root))
        return status


def _piped_run(config: JobConfig, script: str, arguments: Sequence[str]) -> ScriptRun | None:
    """Return a Pipes run, or None if neither the parameters nor the script suggest Pipes.

    A script that mentions Pipes may have a way of its own to find the parameters.
    """
    parameters, own_arguments = split_parameters(arguments)
    knows_pipes = _mentions_pipes(Path(script))
    if not (parameters or knows_pipes):
        return None
    if not find_spec("dagster_pipes"):
        raise ConfigurationError(
            "The contract is to come through Dagster Pipes. Install dagster-pipes on the driver."
        )
    job = PipesJob(parameters, config.guard_settings(), outlasts_script=True)
    is_unexpected = not knows_pipes and len(own_arguments) < len(arguments)
    return PipedRun(job, own_arguments if is_unexpected else None, config.refusal_exit_code)


class PipedRun(ScriptRun):
    """A script that reports to Dagster.

    `arguments` replace the script's, if Pipes has added some that it would not understand.
    """

    def __init__(
        self, job: PipesJob, arguments: Sequence[str] | None, refusal_exit_code: int
    ) -> None:
        self.watcher: Guard = job.guard
        self._job = job
        self._arguments = arguments
        self._refusal_exit_code = refusal_exit_code

    def start(self) -> None:
        self._adopt_what_the_script_opens()
        if self._arguments is not None:
            sys.argv[1:] = self._arguments
            # Opened now, since a module of the script's could no longer find the parameters.
            self._job.connect_or_end()

    def _report(self, status: int) -> int:
        job, guard = self._job, self.watcher
        with suppress(InvaractError):
            job.connect()
        if job.error:
            status = report_error("invaract-dagster", job.error)
        elif guard.refusals:
            _print_refusals(guard)
            status = self._refusal_exit_code
        elif status:
            _print_changes(guard.let_through)
        job.end(failed=status != 0)
        return status

    def _adopt_what_the_script_opens(self) -> None:
        from dagster_pipes import PipesContext

        def adopting(original: Function, context: Any, *arguments: Any, **keywords: Any) -> None:
            original(context, *arguments, **keywords)
            if isinstance(context, PipesContext):
                self._job.adopt(context)

        Patches(PIPES_LIBRARY, [Patch(PipesContext, "set", ("context",), adopting)]).install()


def _mentions_pipes(script: Path) -> bool:
    try:
        return bool(_MENTION.search(script.read_bytes()))
    except OSError:
        return False


def _print_refusals(guard: Guard) -> None:
    """Print each refusal. If the script went on after one, list all its changes first."""
    refusals = guard.refusals
    messages = list(map(str, refusals))
    if len(guard.let_through) > len(refusals[0].earlier):
        _print_changes(guard.let_through)
        reports = (report for refusal in refusals for report in refusal.reports)
        messages = [explain(report) for report in reports if not report.passed]
        messages.append("What was refused changed nothing.")
    write("\n\n".join(dict.fromkeys(messages)), sys.stderr)


def _print_changes(let_through: Sequence[Report]) -> None:
    if not (changes := changes_made(let_through)):
        return
    lines = ["invaract-dagster: the job's changes:"]
    lines += [f"  - {change}" for change in changes[:_CHANGES_SHOWN]]
    if len(changes) > _CHANGES_SHOWN:
        lines.append(f"  - and {len(changes) - _CHANGES_SHOWN} more")
    write("\n".join(map(printable, lines)), sys.stderr)
