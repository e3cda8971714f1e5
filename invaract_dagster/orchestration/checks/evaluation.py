"""An asset's recorded writes, judged by today's contract. It needs no engine and no step."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.binding.model import ENFORCE_KEY, Binding
from invaract_dagster.orchestration.checks.results import Evidence, Problem, check_result
from invaract_dagster.orchestration.event_log.attempts import NOTHING_TO_WRITE_KEY, Attempt, Outcome
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.text import first_few
from invaract_dagster.verify import Aspect, Report, Verdict, Violation, ViolationType
from invaract_dagster.verify.refusal import changes_made

_CHANGES_NAMED = 3
_GOES_ELSEWHERE = "the write goes to none of the contract's outputs"
_ERROR, _WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def evaluate(
    instance: dg.DagsterInstance,
    binding: Binding,
    *,
    run_id: str | None = None,
    partition: str | None = None,
) -> list[dg.AssetCheckResult]:
    """Return one result for each of the inputs, roles and output checks of one asset."""
    return Evaluator(History(instance), binding, run_id).results([partition] if partition else ())


class _Judged(NamedTuple):
    """The attempts that one set of results rests on."""

    attempts: Sequence[Attempt]
    before_idle: Sequence[Attempt]
    """Bad attempts that only a run with nothing to write has followed."""
    before_blocked: Sequence[Attempt]
    """Bad attempts that only blocked ones have followed."""


class Evaluator:
    """Judges one asset, as a whole or by partition, and reads its history once for all of that.

    What the run `run_id` attempted comes before anything else that the history holds. A run that
    was blocked or had nothing to write repeats, as a warning, what was wrong before it.
    """

    def __init__(self, history: History, binding: Binding, run_id: str | None = None) -> None:
        self._history = history
        self._binding = binding
        self._run_id = run_id
        self._unmended = {each.partition: each for each in history.unmended(binding)}
        in_run = history.in_run(binding.key, run_id) if run_id else []
        self._in_run = {each.partition: each for each in in_run}

    def results(self, partitions: Sequence[str] = ()) -> list[dg.AssetCheckResult]:
        """Return one result for each check, of the run's attempts or else of these partitions.

        Other blocked partitions are listed, and fail nothing. With neither, it judges the whole
        asset: its latest write, and every partition that is still blocked.
        """
        judged = self._judged(list(self._in_run.values()), partitions)
        evidence = _evidence(self._binding, judged, names_partitions=True)
        ids = {each.record.storage_id for each in (*judged.attempts, *judged.before_idle)}
        evidence.elsewhere = [
            each for each in self._unmended.values() if each.record.storage_id not in ids
        ]
        return [check_result(self._binding, aspect, evidence) for aspect in Aspect]

    def evaluations(self, partitions: Sequence[str]) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield all that the checks' own step would have logged for these partitions of the run."""
        is_single = len(partitions) == 1 and internals.HAS_PARTITIONED_CHECKS
        if not is_single:
            yield from self.evaluations_by_partition(partitions)
        target = self._history.latest_materializations(self._binding.key, partitions).get(None)
        if target and not partitions and target.run_id != self._run_id:
            target = None
        for result in self.results(partitions):
            yield internals.as_evaluation(result, target, partitions[0] if is_single else None)

    def evaluations_by_partition(
        self, partitions: Sequence[str]
    ) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield each partition's own results, without the tables that `results` gives once."""
        if not (partitions and internals.HAS_PARTITIONED_CHECKS):
            return
        binding = self._binding
        targets = self._history.latest_materializations(binding.key, partitions)
        known: dict[Hashable, list[dg.AssetCheckResult]] = {}
        for partition in partitions:
            own = [self._in_run[partition]] if partition in self._in_run else []
            judged = self._judged(own, [partition])
            content = tuple(tuple(each.content for each in attempts) for attempts in judged)
            if content not in known:
                evidence = _evidence(binding, judged, names_partitions=False)
                known[content] = [
                    check_result(binding, aspect, evidence, has_tables=False) for aspect in Aspect
                ]
            for result in known[content]:
                yield internals.as_evaluation(result, targets.get(partition), partition)

    def _judged(self, in_run: Sequence[Attempt], partitions: Sequence[str]) -> _Judged:
        binding, unmended, attempts = self._binding, self._unmended, in_run
        before_idle = [
            unmended[it.partition]
            for it in in_run
            if it.partition in unmended and it.is_idle(binding)
        ]
        if not in_run:
            found = [unmended[each] for each in partitions or unmended if each in unmended]
            for partition in partitions:
                found += self._history.latest(binding, partition)
            found += [] if partitions else self._history.latest(binding)
            attempts = list({each.record.storage_id: each for each in found}.values())
        is_blocked = attempts and all(each.outcome is Outcome.BLOCKED for each in attempts)
        before_blocked = self._history.bad_before(binding, attempts[0]) if is_blocked else []
        return _Judged(attempts, before_idle, before_blocked)


def _evidence(binding: Binding, judged: _Judged, names_partitions: bool) -> Evidence:
    evidence = Evidence()
    if not judged.attempts:
        evidence.problems += _unverified("the asset has never been materialized")
    for attempt, partitions in _distinct(judged.attempts):
        _weigh(binding, attempt, partitions, evidence)
    lead = "This run had nothing to write, and no good write has followed an earlier failure. "
    evidence.problems += _standing_problems(binding, judged.before_idle, lead)
    lead = "No good write has followed an earlier failure of this check. "
    failed = {each.aspect for each in evidence.problems}
    kept = _standing_problems(binding, judged.before_blocked, lead)
    evidence.problems += [each for each in kept if each.aspect not in failed]
    if not names_partitions:
        evidence.problems = [each.in_partitions(()) for each in evidence.problems]
    return evidence


def _standing_problems(binding: Binding, earlier: Sequence[Attempt], lead: str) -> list[Problem]:
    """Repeat earlier failures as warnings, since only a write that lands may clear a check."""
    evidence = Evidence()
    for attempt, partitions in _distinct(earlier):
        _weigh(binding, attempt, partitions, evidence)
    return [replace(it, severity=_WARN, reason=lead + it.reason) for it in evidence.problems]


def _distinct(attempts: Sequence[Attempt]) -> list[tuple[Attempt, tuple[str, ...]]]:
    """A run over a range of partitions stores the same writes with each of them."""
    groups: dict[object, list[Attempt]] = {}
    for each in attempts:
        groups.setdefault(each.content, []).append(each)
    return [
        (group[0], tuple(sorted(each.partition for each in group if each.partition)))
        for group in groups.values()
    ]


def _weigh(
    binding: Binding, attempt: Attempt, partitions: tuple[str, ...], evidence: Evidence
) -> None:
    settings = binding.terms.settings
    severity = _WARN if settings.mode == "warn" else _ERROR
    writes = attempt.writes or ()
    reports = [binding.verify_again(write) for write in writes]
    let_through = [report for report in reports if not report.blocked]
    is_blocked = attempt.outcome is Outcome.BLOCKED
    problems = _blocked(attempt, let_through) if is_blocked else []
    if not_landed := _not_landed(binding, attempt, let_through, severity):
        problems.append(not_landed)
        problems += (
            [] if is_blocked else _not_judged("the asset's write is not known to have landed")
        )
    problems += [
        _violation(each, _ERROR if settings.blocks(each) else _WARN)
        for report in let_through
        for each in report.main_violations
    ]
    if is_blocked:
        if any(each.write.operation == "start" for each in writes):
            problems += _not_judged("the policy kept the asset from running")
        elif any(each.output is None and not each.write.unverifiable for each in writes):
            problems += _not_judged(_GOES_ELSEWHERE)
    elif attempt.writes is None:
        problems += _unverified("it was materialized before, or outside, governance")
    elif any(map(binding.owns, let_through)) or attempt.outcome is Outcome.UNFINISHED:
        evidence.has_own_write = True
    elif not attempt.unreadable:
        if attempt.nothing_to_write or binding.terms.output.optional:
            evidence.has_idle_run = True
        else:
            problems += _no_write(binding, let_through, severity)
    if attempt.unreadable:
        problems += _unverified(attempt.unreadable)
    problems += [problem for report in reports for problem in _lesser_problems(report)]

    evidence.problems += [problem.in_partitions(partitions) for problem in problems]
    evidence.reports += reports
    evidence.unverified += attempt.unverified
    evidence.changes += attempt.changes or ()
    evidence.outcomes.add(attempt.outcome)


def _violation(violation: Violation, severity: dg.AssetCheckSeverity, lead: str = "") -> Problem:
    reason = f"{lead}{violation.type}: {violation.message}"
    return Problem(violation.aspect, severity, reason, violation)


def _not_landed(
    binding: Binding, attempt: Attempt, reports: Sequence[Report], severity: dg.AssetCheckSeverity
) -> Problem | None:
    """A write that kept its contract is still no pass until it has landed."""
    unconfirmed = binding.unconfirmed_writes(reports)
    if any(each.state == "failed" for each in unconfirmed):
        reason = "The asset's write failed, so its data may be missing or incomplete."
    elif attempt.is_left_incomplete:
        reason = "The step ended before it had finished writing the asset."
    elif unconfirmed:
        reason, severity = "The asset's write is not known to have landed.", _WARN
    else:
        return None
    return Problem(Aspect.OUTPUT, severity, _changes_lead(attempt, reports) + reason)


def _changes_lead(attempt: Attempt, reports: Sequence[Report]) -> str:
    """Return a sentence on what the step changed, or nothing if it changed nothing."""
    changes = changes_made(reports) if attempt.changes is None else attempt.changes
    return f"The step's changes: {first_few(changes, _CHANGES_NAMED, '; ')}. " if changes else ""


def _blocked(attempt: Attempt, let_through: Sequence[Report]) -> list[Problem]:
    if changes := _changes_lead(attempt, let_through):
        lead = f"{changes}Another write was blocked. "
    elif attempt.changes is None:
        # Such a record leaves out drops, and the writes of the step's other assets.
        lead = "The write was blocked. "
    else:
        lead = "The write was blocked, and nothing was written. "
    reason = f"{lead}Another write of the same statement broke its contract."
    if attempt.unreadable:
        reason = "The last attempt was blocked."
    problems = [_violation(violation, _ERROR, lead) for violation in attempt.refused_for]
    return problems or [Problem(Aspect.OUTPUT, _ERROR, reason)]


def _no_write(
    binding: Binding, others: Sequence[Report], severity: dg.AssetCheckSeverity
) -> list[Problem]:
    output = binding.terms.output
    message = f"The asset was materialized, but no write to its output '{output.name}' was observed"
    if others:
        message += "; it wrote " + ", ".join(dict.fromkeys(f"'{each.output}'" for each in others))
    violation = Violation(
        type=ViolationType.MISSING_OUTPUT,
        message=f"{message}.",
        remediation="Write the output in the asset's step, before yielding its result. If a run "
        "may have nothing to write, give the output `optional: true` in the contract, or "
        f'return MaterializeResult(metadata={{"{NOTHING_TO_WRITE_KEY}": '
        f'True}}). If the asset does not use Spark, give it metadata={{"{ENFORCE_KEY}": False}}.',
    )
    reason = f"{violation.type}: {violation.message}"
    return [Problem(aspect, severity, reason, violation) for aspect in Aspect]


def _unverified(reason: str) -> list[Problem]:
    return [Problem(aspect, _WARN, f"Not verified yet: {reason}.") for aspect in Aspect]


def _not_judged(reason: str) -> list[Problem]:
    return [
        Problem(each, _WARN, f"Not verified: {reason}.") for each in (Aspect.INPUTS, Aspect.ROLES)
    ]


def _lesser_problems(report: Report) -> Iterator[Problem]:
    """What is no violation, and yet no pass."""
    if obstacle := report.write.unverifiable:
        yield from _not_judged(obstacle.reason)
    if report.misses_its_output:
        yield from _not_judged(_GOES_ELSEWHERE)
    elif not report.options.role_consistency:
        for role in report.roles:
            if role.verdict is Verdict.CONTRADICTS:
                lead = f"Input '{role.dataset}' contradicts its role, but role consistency is off"
                yield Problem(Aspect.ROLES, _WARN, f"{lead}: {role.detail}")
