"""An asset's recorded writes, judged by today's contract. It needs no engine and no step."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import dagster as dg

from invaract_dagster.orchestration import history
from invaract_dagster.orchestration.attempts import NOTHING_TO_WRITE_KEY, Attempt, Outcome
from invaract_dagster.orchestration.binding import ENFORCE_KEY, Binding
from invaract_dagster.orchestration.check_results import Evidence, Problem, check_result
from invaract_dagster.text import first_few
from invaract_dagster.verify import Aspect, Report, Verdict, Violation, ViolationType
from invaract_dagster.verify.refusal import changes_made

_CHANGES_NAMED = 3
_ERROR, _WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN


def evaluate(
    instance: dg.DagsterInstance,
    binding: Binding,
    *,
    run_id: str | None = None,
    partition: str | None = None,
) -> list[dg.AssetCheckResult]:
    """One result for each of the inputs, roles and output checks.

    By default it judges the whole asset: its latest write, and every partition that is still
    blocked. If the run `run_id` attempted the asset, it judges that attempt, and otherwise
    `partition` if given. Other blocked partitions are then listed, and fail nothing. A run that
    was blocked or had nothing to write repeats, as a warning, what was wrong before it.
    """
    unmended = history.unmended_attempts(instance, binding)
    attempts = history.attempts_in_run(instance, binding.key, run_id) if run_id else []
    idle = {each.partition for each in attempts if each.is_idle(binding)}
    standing = [each for each in unmended if each.partition in idle]
    if not attempts:
        found = [each for each in unmended if partition in (None, each.partition)]
        found += history.latest_attempts(instance, binding, partition)
        attempts = list({each.record.storage_id: each for each in found}.values())

    judged = {attempt.record.storage_id for attempt in (*attempts, *standing)}
    evidence = Evidence(
        elsewhere=[each for each in unmended if each.record.storage_id not in judged]
    )
    if not attempts:
        evidence.problems += _unverified("the asset has never been materialized")
    for attempt, partitions in _distinct(attempts):
        _weigh(binding, attempt, partitions, evidence)
    lead = "This run had nothing to write, and no good write has followed an earlier failure. "
    evidence.problems += _standing_problems(binding, standing, lead)
    if attempts and all(each.outcome is Outcome.BLOCKED for each in attempts):
        earlier = history.bad_attempts_before(instance, binding, attempts[0])
        lead = "No good write has followed an earlier failure of this check. "
        failed = {each.aspect for each in evidence.problems}
        kept = _standing_problems(binding, earlier, lead)
        evidence.problems += [each for each in kept if each.aspect not in failed]
    return [check_result(binding, aspect, evidence) for aspect in Aspect]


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
        same = (each.record.run_id, each.outcome, each.nothing_to_write, each.writes)
        groups.setdefault(same, []).append(each)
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
        for each in report.violations
    ]
    if is_blocked:
        if any(each.write.operation == "start" for each in writes):
            problems += _not_judged("the policy kept the asset from running")
        elif any(each.output is None and not each.write.unverifiable for each in writes):
            problems += _not_judged("the write goes to none of the contract's outputs")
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
    if not report.options.role_consistency:
        for role in report.roles:
            if role.verdict is Verdict.CONTRADICTS:
                lead = f"Input '{role.dataset}' contradicts its role, but role consistency is off"
                yield Problem(Aspect.ROLES, _WARN, f"{lead}: {role.detail}")
