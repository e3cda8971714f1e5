"""The error that stops a write, worded like a compiler's."""

from collections import Counter
from collections.abc import Iterator, Sequence

from invaract_dagster.errors import InvaractError
from invaract_dagster.text import counted, finding_lines, place_text, printable, printable_lines
from invaract_dagster.verify.findings import Violation
from invaract_dagster.verify.report import Report
from invaract_dagster.writes.model import ObservedWrite
from invaract_dagster.writes.outcome import State

_EARLIER_WRITES_SHOWN = 20
_HARMLESS = "The refused write itself changed nothing"
UNCONFIRMED: dict[State | None, str] = {
    "skipped": "was skipped, as the table already had its txnAppId and txnVersion",
    "failed": "failed and may have changed its target",
    "unknown": "is not known to have finished",
}


class ContractViolationError(InvaractError):
    """A write was refused before it changed anything.

    `report` is the first failing report; `reports` has one for each write of the statement.
    `put_back` says what became of the tables that the job had dropped or emptied before it.
    """

    _is_fix_first = False

    def __init__(
        self,
        reports: Sequence[Report],
        earlier: Sequence[Report] = (),
        put_back: Sequence[str] = (),
    ) -> None:
        self.put_back = tuple(put_back)
        self.reports = tuple(reports)
        self.earlier = tuple(earlier)
        self.report = next(report for report in reports if not report.passed)
        failures = [explain(report, self._is_fix_first) for report in reports if not report.passed]
        state = _outcome(self.report, earlier, bool(put_back))
        outcome = "\n".join([*map(printable, put_back), *state])
        super().__init__(self._lead() + "\n\n".join([*failures, outcome]))

    def _lead(self) -> str:
        """Return a prefix for the message. There is none here, since a terminal shows the end."""
        return ""

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.reports, self.earlier, self.put_back)


def explain(report: Report, is_fix_first: bool = False) -> str:
    """Describe a failed report: the contract, the write, and each violation with its fix.

    `is_fix_first` is for a page that shows only the first lines, and wraps them by itself.
    """
    action = "refused" if report.blocked else "would refuse"
    subject = "a job" if report.write.operation == "start" else "a write"
    output = f" (output '{report.output}')" if report.output else ""
    lines = [
        f"Contract {report.contract.reference} {action} {subject}, "
        f"for {counted(len(report.main_violations), 'violation')}"
    ]
    write = f"  write: {report.write.summary}{output}"
    first, *rest = (
        _violation_lines(report, violation, is_fix_first) for violation in report.main_violations
    )
    lines += [*first, write] if is_fix_first else [write, "", *first]
    lines += [line for further in rest for line in ("", *further)]
    if hidden := len(report.violations) - len(report.main_violations):
        lines += [f"  note: at the declared location it would have {counted(hidden, 'violation')}."]
    return printable_lines("\n".join(map(printable, lines)))


def _violation_lines(report: Report, violation: Violation, is_fix_first: bool) -> list[str]:
    headline = f"{'error' if report.blocked else 'warning'}[{violation.type}]: {violation.message}"
    contract, key_path = report.contract, violation.declared_at
    position = contract.position(key_path) if key_path else None
    places = [f"--> {place_text(contract.path, *position or ())}"] if contract.path else []
    if is_fix_first:
        indented = (f"  {place}" for place in places)
        return [*finding_lines(headline, (), violation.remediation), *indented]
    return finding_lines(headline, places, violation.remediation, width=100)


def changes_made(reports: Sequence[Report]) -> list[str]:
    """Describe what these writes did, one phrase each: first those that landed, then the rest.

    A refused write changed nothing, and is left out. Every message about what a job did or did
    not write starts from this list.
    """
    let_through = [report for report in reports if not (report.blocked or report.changed_nothing)]
    landed_first = sorted(let_through, key=lambda report: not report.counts_as_landed)
    counts = Counter(map(_change_made, landed_first))
    return [
        change if count == 1 else f"{change} ({count} times)" for change, count in counts.items()
    ]


def _change_made(report: Report) -> str:
    summary = report.write.summary
    if report.counts_as_landed:
        return summary
    if report.may_have_been_skipped:
        return f"{summary} in mode ignore, which does nothing if the target exists"
    return f"{summary}, which {UNCONFIRMED[report.state]}"


def _outcome(refused: Report, earlier: Sequence[Report], may_be_restored: bool) -> Iterator[str]:
    if changes := changes_made(earlier):
        has_landed = any(report.counts_as_landed for report in earlier)
        yield f"Before this, the job had already {'made' if has_landed else 'begun'} these changes:"
        yield from (printable(f"  - {change}") for change in changes[:_EARLIER_WRITES_SHOWN])
    if len(changes) > _EARLIER_WRITES_SHOWN:
        yield f"  - and {len(changes) - _EARLIER_WRITES_SHOWN} more"
    yield from map(printable, _state_of_target(refused.write, earlier, may_be_restored))


def _state_of_target(
    write: ObservedWrite, earlier: Sequence[Report], may_be_restored: bool
) -> Iterator[str]:
    """Say that the refusal changed nothing and, if the target is still removed, that it is."""
    name = write.target.location
    landed = (report.write for report in reversed(earlier) if report.counts_as_landed)
    last = next((change for change in landed if change.target.location == name), None)
    if last is None or last.operation != "drop":
        if write.target.format == "delta" and any(
            result.stopped_write for result in write.constraint_results
        ):
            unchanged = "" if may_be_restored else ": the table's rows and version are unchanged"
            yield f"The refused write committed nothing{unchanged}."
            yield "VACUUM removes any files that it left in the table's folder."
        elif earlier:
            yield f"{_HARMLESS}."
        else:
            yield "Nothing was written: the target is exactly as it was."
    elif last.renamed_to:
        yield f"{_HARMLESS}, but the job had already renamed {name} to {last.renamed_to}."
    else:
        yield f"{_HARMLESS}, but the job had already dropped {name}."
    if write.renamed_from:
        yield f"The rows that were to replace the target are still in {write.renamed_from}."
