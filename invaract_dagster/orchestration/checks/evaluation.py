"""Verifies an asset's recorded writes against today's contract, with no engine and no step."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import dagster as dg

from invaract_dagster.orchestration.binding.model import ENFORCE_KEY, Binding
from invaract_dagster.orchestration.checks.results import (
    CheckFailure,
    CheckFindings,
    changes_lead,
    check_result,
)
from invaract_dagster.orchestration.event_log.attempts import NOTHING_TO_WRITE_KEY, Attempt, Outcome
from invaract_dagster.orchestration.event_log.damage import Damage, Extent
from invaract_dagster.orchestration.event_log.history import History
from invaract_dagster.orchestration.internals import HAS_PARTITIONED_CHECKS, storage
from invaract_dagster.verify import Report, Verdict, Violation, ViolationType
from invaract_dagster.verify.findings import Aspect
from invaract_dagster.verify.refusal import UNCONFIRMED, changes_made

_ERROR, _WARN = dg.AssetCheckSeverity.ERROR, dg.AssetCheckSeverity.WARN

_DAMAGE_UNKNOWN = (
    "An earlier write may have left the asset incomplete: Dagster's storage failed to give the "
    "list of unfinished writes. The run's log has the error. Execute the check again."
)
_GOES_ELSEWHERE = "the write goes to none of the contract's outputs"


class _Attempts(NamedTuple):
    """The attempts that one set of results rests on."""

    attempts: Sequence[Attempt]
    before_idle: Sequence[Attempt]
    """Bad attempts that only a run with nothing to write has followed."""
    before_blocked: Sequence[Attempt]
    """Bad attempts that only blocked ones have followed."""
    damage: Sequence[Damage] | None
    """None if the list of damage could not be read."""
    is_of_partitions: bool


class Evaluator:
    """Evaluates one asset's checks, whole or by partition, and reads its history only once.

    What the run `run_id` attempted comes before anything else that the history holds. A run that
    was blocked or had nothing to write repeats, as a warning, what was wrong before it.
    """

    def __init__(self, history: History, binding: Binding, run_id: str | None = None) -> None:
        self._history = history
        self._binding = binding
        self._run_id = run_id
        self._uncleared = {each.partition: each for each in history.uncleared_attempts(binding)}
        self._damage = history.damage(binding)
        in_run = history.attempts_in_run(binding.key, run_id) if run_id else []
        self._in_run = {each.partition: each for each in in_run}

    def results(self, partitions: Sequence[str] = ()) -> list[dg.AssetCheckResult]:
        """Return one result for each check, of the run's attempts or else of these partitions.

        Other blocked partitions are listed, and fail nothing. With neither, it covers the whole
        asset: its latest write, and every partition that is still blocked.
        """
        chosen = self._attempts_for(list(self._in_run.values()), partitions)
        findings = _findings(self._binding, chosen, names_partitions=True)
        ids = {each.record.storage_id for each in (*chosen.attempts, *chosen.before_idle)}
        findings.elsewhere = [
            each for each in self._uncleared.values() if each.record.storage_id not in ids
        ]
        return [check_result(self._binding, aspect, findings) for aspect in Aspect]

    def evaluations(self, partitions: Sequence[str]) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield all that the checks' own step would have logged for these partitions of the run."""
        is_single = len(partitions) == 1 and HAS_PARTITIONED_CHECKS
        if not is_single:
            yield from self.evaluations_by_partition(partitions)
        target = self._history.latest_materializations(self._binding.key, partitions).get(None)
        if target and not partitions and target.run_id != self._run_id:
            target = None
        for result in self.results(partitions):
            yield storage.as_evaluation(result, target, partitions[0] if is_single else None)

    def evaluations_by_partition(
        self, partitions: Sequence[str]
    ) -> Iterator[dg.AssetCheckEvaluation]:
        """Yield each partition's own results, without the tables that `results` gives once."""
        if not (partitions and HAS_PARTITIONED_CHECKS):
            return
        binding = self._binding
        targets = self._history.latest_materializations(binding.key, partitions)
        known: dict[Hashable, list[dg.AssetCheckResult]] = {}
        for partition in partitions:
            own = [self._in_run[partition]] if partition in self._in_run else []
            chosen = self._attempts_for(own, [partition])
            groups = (chosen.attempts, chosen.before_idle, chosen.before_blocked)
            content = tuple(tuple(each.content for each in group) for group in groups)
            content += (tuple((entry.run_id, entry.timestamp) for entry in chosen.damage or ()),)
            if content not in known:
                findings = _findings(binding, chosen, names_partitions=False)
                known[content] = [
                    check_result(binding, aspect, findings, has_tables=False) for aspect in Aspect
                ]
            for result in known[content]:
                yield storage.as_evaluation(result, targets.get(partition), partition)

    def _attempts_for(self, in_run: Sequence[Attempt], partitions: Sequence[str]) -> _Attempts:
        binding, uncleared, attempts = self._binding, self._uncleared, in_run
        idle = (each for each in in_run if each.partition in uncleared and each.is_idle(binding))
        before_idle = [uncleared[attempt.partition] for attempt in idle]
        if not in_run:
            found = [uncleared[each] for each in partitions or uncleared if each in uncleared]
            for partition in partitions:
                found += self._history.latest_attempts(binding, partition)
            found += [] if partitions else self._history.latest_attempts(binding)
            attempts = list({each.record.storage_id: each for each in found}.values())
        is_blocked = attempts and all(each.outcome is Outcome.BLOCKED for each in attempts)
        before_blocked = self._history.earlier_failures(binding, attempts[0]) if is_blocked else []
        damage = self._damage_to(partitions or [each.partition for each in in_run], attempts)
        return _Attempts(attempts, before_idle, before_blocked, damage, bool(partitions))

    def _damage_to(
        self, partitions: Sequence[str | None], attempts: Sequence[Attempt]
    ) -> list[Damage] | None:
        """Return the damage to these partitions, or to any, that these attempts do not tell of."""
        if not self._damage:
            return None if self._history.is_damage_unknown else []
        wanted, found = set(partitions), []
        told = {(each.record.run_id, each.partition) for each in filter(_tells_of_damage, attempts)}
        for each in self._damage:
            kept = [key for key in each.partitions if key in wanted or not wanted]
            if kept := [key for key in kept if (each.run_id, key) not in told]:
                found.append(each.model_copy(update={"partitions": tuple(kept)}))
        return found


def _tells_of_damage(attempt: Attempt) -> bool:
    return attempt.outcome is Outcome.FAILED or attempt.is_left_incomplete


def _damage_failure(binding: Binding, damage: Damage) -> CheckFailure:
    """Return the failure of an asset that a write may have left incomplete."""
    change, severity = f"The {damage.change} in run {damage.run_id[:8]}", _WARN
    if not damage.step_has_ended:
        reason = f"{change} has not finished, so the asset's data may be incomplete."
    elif not damage.lost:
        reason = f"{change} is not known to have landed, because its process died."
    else:
        mend = "the whole asset" if damage.lost is Extent.ALL else "those rows"
        reason = (
            f"{change} may have removed rows that were never written again, because its step "
            f"failed or was killed. This check fails until an overwrite of {mend} lands."
        )
        severity = _WARN if binding.settings.mode == "warn" else _ERROR
    partitions = sorted(filter(None, damage.partitions))
    return CheckFailure(Aspect.OUTPUT, severity, reason).name_partitions(partitions)


def _findings(binding: Binding, chosen: _Attempts, names_partitions: bool) -> CheckFindings:
    findings = _findings_in(binding, chosen.attempts)
    if not chosen.attempts:
        subject = "the partition" if chosen.is_of_partitions else "the asset"
        findings.problems += _pending_warnings(f"{subject} has never been materialized")
    findings.problems += [_damage_failure(binding, each) for each in chosen.damage or ()]
    if chosen.damage is None:
        findings.problems.append(CheckFailure(Aspect.OUTPUT, _WARN, _DAMAGE_UNKNOWN))
    lead = "This run had nothing to write, and no good write has followed an earlier failure. "
    findings.problems += _standing_problems(binding, chosen.before_idle, lead)
    lead = "No good write has followed an earlier failure of this check. "
    failed = {each.aspect for each in findings.problems}
    kept = _standing_problems(binding, chosen.before_blocked, lead)
    findings.problems += [each for each in kept if each.aspect not in failed]
    if not names_partitions:
        findings.problems = [each.name_partitions(()) for each in findings.problems]
    return findings


def _standing_problems(
    binding: Binding, earlier: Sequence[Attempt], lead: str
) -> list[CheckFailure]:
    """Repeat earlier failures as warnings, since only a write that lands may clear a check."""
    problems = _findings_in(binding, earlier).problems
    return [replace(each, severity=_WARN, reason=lead + each.reason) for each in problems]


def _findings_in(binding: Binding, attempts: Sequence[Attempt]) -> CheckFindings:
    """Return what is wrong with the attempts. Those that fared alike, as in a range, count once."""
    groups: dict[object, list[Attempt]] = {}
    for each in attempts:
        groups.setdefault(each.content, []).append(each)
    findings = CheckFindings()
    for group in groups.values():
        partitions = tuple(sorted(each.partition for each in group if each.partition))
        _add_attempt(binding, group[0], partitions, findings)
    return findings


def _add_attempt(
    binding: Binding, attempt: Attempt, partitions: tuple[str, ...], findings: CheckFindings
) -> None:
    """Add what is wrong with one attempt, and its reports, to the findings."""
    settings = binding.settings
    severity = _WARN if settings.mode == "warn" else _ERROR
    writes = attempt.writes or ()
    reports = [binding.verify_again(write) for write in writes]
    let_through = [report for report in reports if not report.blocked]
    is_blocked = attempt.outcome is Outcome.BLOCKED
    problems = _refusal_failures(attempt, let_through) if is_blocked else []
    if not_landed := _landing_failure(binding, attempt, let_through, severity):
        problems.append(not_landed)
        if not is_blocked:
            problems += _unverified_warnings("the asset's write is not known to have landed")
    problems += [
        _violation_failure(each, _ERROR if settings.blocks(each) else _WARN)
        for report in let_through
        for each in report.main_violations
    ]
    if is_blocked:
        problems += _warnings_of_blocked(attempt)
    elif attempt.outcome is Outcome.NOT_WRITTEN:
        reason = f"The asset was not written, because its step was stopped. {attempt.reason}"
        problems += [CheckFailure(aspect, _WARN, reason) for aspect in Aspect]
    elif attempt.writes is None:
        problems += _pending_warnings("it was materialized before, or outside, governance")
    elif any(map(binding.owns, let_through)) or attempt.outcome is Outcome.UNFINISHED:
        findings.has_own_write = True
    elif not attempt.unreadable:
        if attempt.nothing_to_write or binding.output.optional:
            findings.has_idle_run = True
        else:
            problems += _missing_write_failures(binding, let_through, severity)
    if attempt.unreadable:
        problems += _pending_warnings(attempt.unreadable)
    problems += [problem for report in reports for problem in _write_warnings(report)]

    findings.problems += [problem.name_partitions(partitions) for problem in problems]
    findings.reports += reports
    findings.unverified += attempt.unverified
    findings.changes += attempt.changes or ()
    findings.outcomes.add(attempt.outcome)


def _warnings_of_blocked(attempt: Attempt) -> list[CheckFailure]:
    writes = attempt.writes or ()
    if any(each.write.operation == "start" for each in writes):
        return _unverified_warnings("the policy kept the asset from running")
    goes_elsewhere = any(each.output is None and not each.write.unknown("write") for each in writes)
    return _unverified_warnings(_GOES_ELSEWHERE) if goes_elsewhere else []


def _violation_failure(
    violation: Violation, severity: dg.AssetCheckSeverity, lead: str = ""
) -> CheckFailure:
    reason = f"{lead}{violation.type}: {violation.message}"
    return CheckFailure(violation.aspect, severity, reason, violation)


def _landing_failure(
    binding: Binding, attempt: Attempt, reports: Sequence[Report], severity: dg.AssetCheckSeverity
) -> CheckFailure | None:
    """Return the failure of a write that kept its contract but is not known to have landed."""
    own, unconfirmed = filter(binding.owns, reports), binding.unconfirmed_writes(reports)
    if any(each.may_have_done_harm for each in unconfirmed):
        reason = "The asset's write failed, so its data may be missing or incomplete."
    elif attempt.is_left_incomplete:
        reason = "The step ended before it had finished writing the asset, or left it emptied."
    elif unconfirmed and all(each.state == "skipped" for each in unconfirmed):
        reason, severity = f"The asset's write {UNCONFIRMED['skipped']}.", _WARN
    elif unconfirmed:
        reason, severity = "The asset's write is not known to have landed.", _WARN
    elif attempt.outcome is Outcome.UNFINISHED:
        reason, severity = "The step then failed, so the asset may be incomplete.", _WARN
    elif any(report.state == "failed" and report.write.is_partial_overwrite for report in own):
        reason = "An overwrite of some rows failed, and the later write may be of other rows."
        severity = _WARN
    else:
        return None
    return CheckFailure(Aspect.OUTPUT, severity, _changes_lead(attempt, reports) + reason)


def _changes_lead(attempt: Attempt, reports: Sequence[Report]) -> str:
    return changes_lead(changes_made(reports) if attempt.changes is None else attempt.changes)


def _refusal_failures(attempt: Attempt, let_through: Sequence[Report]) -> list[CheckFailure]:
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
    problems = [_violation_failure(violation, _ERROR, lead) for violation in attempt.refused_for]
    return problems or [CheckFailure(Aspect.OUTPUT, _ERROR, reason)]


def _missing_write_failures(
    binding: Binding, others: Sequence[Report], severity: dg.AssetCheckSeverity
) -> list[CheckFailure]:
    output = binding.output
    message = f"The asset was materialized, but no write to its output '{output.name}' was observed"
    if others:
        message += "; it wrote " + ", ".join(dict.fromkeys(f"'{each.output}'" for each in others))
    violation = Violation(
        type=ViolationType.MISSING_OUTPUT,
        message=f"{message}.",
        remediation="Write the output in the asset's step, before yielding its result, or return "
        "it as a frame. If a run "
        "may have nothing to write, give the output `optional: true` in the contract, or "
        f'return MaterializeResult(metadata={{"{NOTHING_TO_WRITE_KEY}": '
        f'True}}). If the asset writes another way, give it metadata={{"{ENFORCE_KEY}": False}}.',
    )
    reason = f"{violation.type}: {violation.message}"
    return [CheckFailure(aspect, severity, reason, violation) for aspect in Aspect]


def _pending_warnings(reason: str) -> list[CheckFailure]:
    return [CheckFailure(aspect, _WARN, f"Not verified yet: {reason}.") for aspect in Aspect]


def _unverified_warnings(reason: str) -> list[CheckFailure]:
    aspects = (Aspect.INPUTS, Aspect.ROLES)
    return [CheckFailure(aspect, _WARN, f"Not verified: {reason}.") for aspect in aspects]


def _write_warnings(report: Report) -> Iterator[CheckFailure]:
    """Yield the write's own warnings, what was not verified, and roles that are not enforced."""
    for each in report.write_warnings:
        yield CheckFailure(each.aspect, _WARN, f"{each.type}: {each.message}", each)
    if unverifiable := report.write.unknown("write"):
        yield from _unverified_warnings(unverifiable.reason)
    if report.misses_its_output:
        yield from _unverified_warnings(_GOES_ELSEWHERE)
    elif not report.options.role_consistency:
        for role in report.roles:
            if role.verdict is Verdict.CONTRADICTS:
                lead = f"Input '{role.dataset}' contradicts its role, but role consistency is off"
                yield CheckFailure(Aspect.ROLES, _WARN, f"{lead}: {role.detail}")
