"""The interface of the type guarantees that users write, and the code that runs one safely."""

import inspect
import reprlib
import traceback
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from invaract_dagster.contract import Contract
from invaract_dagster.contract.locations import same_dataset, without_credentials
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.declarations import declarations_of
from invaract_dagster.lint.findings import Level, LintFinding, Subject, subject_at, verdict_finding
from invaract_dagster.verify import RecordedWrite, Verdict


@dataclass(frozen=True, init=False)
class TypeGuaranteeResult:
    """One verdict of a type guarantee. Only `verdict` and `message` must be given.

    `involved_contracts` takes contracts, ids or `id@version`, and keeps them as text.
    """

    check_type: str | None
    verdict: Verdict
    location: str | None
    message: str
    remediation: str | None
    involved_contracts: tuple[str, ...]

    def __init__(
        self,
        check_type: str | None = None,
        verdict: Verdict | str | None = None,
        location: str | None = None,
        message: str | None = None,
        remediation: str | None = None,
        involved_contracts: Iterable[Contract | str] | Contract | str | None = (),
    ) -> None:
        if verdict is None or message is None:
            raise TypeError("TypeGuaranteeResult needs verdict=... and message=...")
        if isinstance(involved_contracts, Contract | str):
            involved_contracts = [involved_contracts]
        involved = involved_contracts or ()
        names = (each.reference if isinstance(each, Contract) else str(each) for each in involved)
        vars(self).update(
            check_type=_text(check_type),
            verdict=_verdict(verdict),
            location=_text(location),
            message=str(message),
            remediation=_text(remediation),
            involved_contracts=tuple(names),
        )


@runtime_checkable
class TypeGuaranteeCheck(Protocol):
    """A user's type guarantee. If `check` takes `evidence`, it gets the writes of real runs."""

    def check(self, contracts: Sequence[Contract]) -> Iterable[TypeGuaranteeResult]: ...


def _text(value: object) -> str | None:
    return None if value is None else str(value)


def _verdict(given: object) -> Verdict:
    folded = "".join(filter(str.isalpha, str(given))).lower()
    for verdict in Verdict:
        if folded == verdict.value.lower():
            return verdict
    raise ValueError(f"{given!r} is not a verdict; use Conforms, Contradicts or CannotDetermine")


def run_custom(
    name: str,
    guarantee: Any,
    declared_at: Subject,
    contracts: Sequence[Contract],
    evidence: Sequence[object],
) -> list[LintFinding]:
    """Return a guarantee's results as findings. If it breaks, add a failure to them."""
    by_name = grouped((key, each) for each in contracts for key in (each.id, each.reference))
    findings: list[LintFinding] = []
    try:
        for result in _call(guarantee, contracts, evidence):
            if not isinstance(result, TypeGuaranteeResult):
                failure = _failure_finding(name, f"returned {reprlib.repr(result)}", declared_at)
                return [*findings, failure]
            location = result.location and without_credentials(result.location)
            subjects, fix = _subjects(result, by_name) or (declared_at,), result.remediation
            finding = verdict_finding(result.verdict, name, result.message, fix, location, subjects)
            findings.append(finding)
    # A `sys.exit(0)` in the check would otherwise end the lint as a success.
    except (Exception, SystemExit) as error:
        findings.append(_failure_finding(name, _error_text(error), declared_at))
    return findings


def wants_evidence(guarantee: Any) -> bool:
    try:
        return "evidence" in inspect.signature(guarantee.check).parameters
    except (TypeError, ValueError):
        return False


def _call(
    guarantee: Any, contracts: Sequence[Contract], evidence: Sequence[object]
) -> Iterable[object]:
    # Copies, so that a check which sorts or empties its list cannot affect the next one.
    real = [
        each
        for each in evidence
        if not (isinstance(each, RecordedWrite) and each.write.on_stand_ins)
    ]
    extra = {"evidence": real} if wants_evidence(guarantee) else {}
    results = guarantee.check(list(contracts), **extra)
    is_collection = isinstance(results, Iterable) and not isinstance(results, str | bytes | Mapping)
    return results if is_collection else [results]


def _error_text(error: BaseException) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if frame.filename != __file__]
    where = f" at {theirs[-1].filename}:{theirs[-1].lineno}" if theirs else ""
    return f"raised {''.join(traceback.format_exception_only(error)).strip()}{where}"


def _failure_finding(name: str, what: str, declared_at: Subject) -> LintFinding:
    message = f"the type guarantee did not reach its verdicts: it {what}"
    remediation = "Fix its check method, which must return a list of TypeGuaranteeResult."
    return LintFinding(Level.FAIL, name, message, remediation, subjects=(declared_at,))


def _subjects(
    result: TypeGuaranteeResult, by_name: Mapping[str, Sequence[Contract]]
) -> tuple[Subject, ...]:
    """Return each involved contract's datasets at the result's location, or else the contract."""
    location = result.location or ""
    subjects: list[Subject] = []
    for name in result.involved_contracts:
        if name not in by_name:
            subjects.append(Subject(name))
        for contract in by_name.get(name, ()):
            there = [
                each for each in declarations_of(contract) if same_dataset(each.location, location)
            ]
            subjects.extend([each.subject() for each in there] or [subject_at(contract)])
    return tuple(dict.fromkeys(subjects))
