"""Checks one job after another, each in an empty lake of its own."""

from __future__ import annotations

import re
import traceback
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from invaract_dagster.check.findings import Stack, Wording, stack_of
from invaract_dagster.check.jobs import Failure, JobResult, JobToCheck
from invaract_dagster.check.promises import (
    AddedColumn,
    asserted_columns,
    promised_inputs,
    ways_to_add,
    with_columns,
)
from invaract_dagster.check.spark_errors import (
    MissingColumn,
    causes_of,
    is_type_error,
    missing_column,
)
from invaract_dagster.contract import Contract, Dataset
from invaract_dagster.evidence.runs import EvidenceSaver, RunRecords
from invaract_dagster.lint import Level, LintFinding
from invaract_dagster.sandbox import NotCheckedError, Sandbox
from invaract_dagster.sandbox.declarations import require_usable_rows
from invaract_dagster.sandbox.jobs import Rows
from invaract_dagster.verify import RecordedWrite, Report, Violation

_MAX_FURTHER_RUNS = 12


@dataclass(frozen=True)
class _Run:
    """What one run of a job showed."""

    failure: Failure | None
    writes: Sequence[tuple[Report, Stack]]
    obstacles: Sequence[NotCheckedError]
    gaps: Sequence[Dataset]
    undeclared: Sequence[tuple[str, Stack]]

    @property
    def is_finished(self) -> bool:
        return not (self.failure or self.obstacles or self.gaps)

    @property
    def errors(self) -> list[BaseException]:
        return list(causes_of(self.failure.error)) if self.failure else []

    @property
    def missing(self) -> tuple[MissingColumn, Stack] | None:
        """The column that it stopped at. With a gap in the schemas, that proves nothing."""
        found = ((it, stack_of(error)) for error in self.errors if (it := missing_column(error)))
        return None if self.gaps else next(found, None)

    @property
    def type_error(self) -> BaseException | None:
        return None if self.gaps else next(filter(is_type_error, self.errors), None)


class Checker:
    """Checks the jobs of one project. `contracts` are all of the project's, under their root."""

    def __init__(
        self, sandbox: Sandbox, contracts: Sequence[Contract], rows: Rows, evidence: str | None
    ) -> None:
        self._sandbox, self._contracts = sandbox, contracts
        self._rows, self._evidence = rows, evidence
        # Definitions that do not load have no contracts, and that is the failure to report.
        require_usable_rows(rows if contracts else {}, contracts)
        sandbox.declare(contracts)

    def check(self, job: JobToCheck) -> JobResult:
        wording = Wording(job, self._sandbox.as_in_production)
        if job.skipped_because:
            return JobResult(job, [wording.skipped()])
        saver = EvidenceSaver(self._evidence, job.name, job.parts) if self._evidence else None
        run = self._run(job, ())
        if saver:
            _save(run, saver)
        findings = [*_of_writes(run, wording), *_of_stand_ins(run, wording)]
        findings += self._of_reader_schemas(job, run, wording)
        if run.missing:
            findings += self._every_missing_column(job, run, wording)
        elif error := run.type_error:
            findings.append(wording.wrong_type(error))
        elif not (run.obstacles or run.gaps or (run.failure and run.undeclared)):
            findings += (
                [wording.failure(run.failure)] if run.failure else _unwritten(job, run, wording)
            )
        if not any(each.level is Level.FAIL for each in findings):
            findings.append(wording.passed([report for report, _ in run.writes]))
        return JobResult(job, list(dict.fromkeys(findings)), _records(job, run))

    def _run(self, job: JobToCheck, added: Sequence[AddedColumn]) -> _Run:
        contracts = [with_columns(each, added) if added else each for each in job.contracts]
        with self._sandbox.job(contracts, self._rows, job.day, job.written_by_others) as lake:
            failure = job.run()
        if failure and failure.error:
            traceback.print_exception(failure.error)
        writes = [(report, lake.stack_of(report)) for report in lake.reports]
        return _Run(failure, writes, lake.obstacles, lake.gaps, lake.undeclared)

    def _of_reader_schemas(
        self, job: JobToCheck, run: _Run, wording: Wording
    ) -> Iterator[LintFinding]:
        for report, stack in run.writes:
            if any(read.schema_is_asserted for read in report.write.reads):
                inputs = promised_inputs(job.contracts, self._contracts)
                for lacking, missing in asserted_columns(report, inputs):
                    yield wording.missing_column(missing, [lacking], None, stack)

    def _every_missing_column(
        self, job: JobToCheck, run: _Run, wording: Wording
    ) -> Iterator[LintFinding]:
        """Yield the column that the run stopped at, and what the job does once it is there.

        Spark stops at the first column that is missing. So that one is added to a stand-in, and
        the job is run again. If it stops there again, the column goes to the next likeliest input.
        """
        inputs = promised_inputs(job.contracts, self._contracts)
        untried: dict[str, list[AddedColumn]] = {}
        added: dict[str, AddedColumn] = {}
        for runs_left in reversed(range(_MAX_FURTHER_RUNS + 1)):
            if not (found := run.missing):
                break
            missing, stack = found
            missing = replace(
                missing, choices=tuple(it for it in missing.choices if it not in added)
            )
            if missing.name not in untried:
                ways = untried[missing.name] = ways_to_add(missing, inputs)
                yield wording.missing_column(missing, inputs, next(iter(ways), None), stack)
            if not (untried[missing.name] and runs_left):
                return
            added[missing.name] = untried[missing.name].pop(0)
            run = self._run(job, list(added.values()))
            guessed = {name for each in added.values() for name in each.affected_names}
            for report, stack in run.writes:
                certain = (
                    it for it in report.main_violations if not _rests_on(guessed, it, report)
                )
                yield from (wording.violation(report, each, stack) for each in certain)
        yield from _of_stand_ins(run, wording)
        error = run.type_error
        if error and added.keys().isdisjoint(re.findall(r"\w+", str(error).partition("\n")[0])):
            yield wording.wrong_type(error)


def _save(run: _Run, saver: EvidenceSaver) -> None:
    for report, _ in run.writes:
        saver.save(report)
    if run.is_finished:
        saver.finish()


def _records(job: JobToCheck, run: _Run) -> list[RecordedWrite]:
    records = RunRecords(uuid.uuid4().hex, job.name, job.parts)
    for report, _ in run.writes:
        records.add(report.to_record())
    return records.records(finished=run.is_finished)


def _of_writes(run: _Run, wording: Wording) -> Iterator[LintFinding]:
    for report, stack in run.writes:
        yield from (wording.violation(report, each, stack) for each in report.main_violations)
        yield from wording.of_report(report, stack)


def _of_stand_ins(run: _Run, wording: Wording) -> Iterator[LintFinding]:
    """Yield what the job needed and the sandbox could not give it."""
    yield from map(wording.obstacle, run.obstacles)
    yield from map(wording.gap, run.gaps)
    was_fatal = bool(run.failure) and not (run.missing or run.type_error)
    for location, stack in run.undeclared:
        yield wording.undeclared_read(location, stack, was_fatal)


def _unwritten(job: JobToCheck, run: _Run, wording: Wording) -> Iterator[LintFinding]:
    """Yield a finding for each output that a run which reached its end did not write."""
    writes = [(report, stack) for report, stack in run.writes if report.counts_as_write]
    # A write to no declared output has its own violation, and was meant for one of them.
    strays = {it.contract.id for it, _ in writes if it.output is None and it.write.lands_rows}
    for contract, output in job.outputs:
        own = [
            it for it in writes if (it[0].contract.id, it[0].output) == (contract.id, output.name)
        ]
        if own and own[-1][0].may_have_done_harm:
            yield wording.failed_write(*own[-1])
        elif not own and contract.id not in strays:
            yield wording.unwritten(output, blocks=not (output.optional and writes))


def _rests_on(guessed: set[str], violation: Violation, report: Report) -> bool:
    """Return whether the violation may only be a result of the columns that were added."""
    column, rule = violation.column or "", violation.broken_rule
    sources = report.column_lineage.get(column.partition(".")[0], ())
    named = [column, *sources, *map(str, rule.properties.get("columns", ()) if rule else ())]
    return any(part in guessed for name in named for part in name.split("."))
