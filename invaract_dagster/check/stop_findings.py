"""Words what a job was stopped from doing, and the end of a job that took its process with it."""

from __future__ import annotations

import re
import shlex
import signal
from collections.abc import Iterable, Sequence
from dataclasses import replace

from invaract_dagster.check.error_text import text_without_path_values
from invaract_dagster.check.findings import Stack, Wording, stack_of
from invaract_dagster.check.jobs import NOT_CHECKED, Failure, JobToCheck
from invaract_dagster.check.own_code import places_in, shown
from invaract_dagster.confinement.process import ProcessEnd
from invaract_dagster.confinement.stops import Action, Stop, StoppedError
from invaract_dagster.lint import Level, LintFinding, Subject
from invaract_dagster.text import counted

STOPPED = "stopped"

_NO_CHANGE = "A check changes nothing outside its own folder."
_NO_CONNECTION = "A check makes no connection."
_ALLOW_THE_SERVER = f"{_NO_CONNECTION} If the job may really reach it, pass --allow HOST:PORT."
_UNSEEN = "On this system a check cannot confine that."
_WAYS_ON: dict[Action, str] = {
    "write": f"{_NO_CHANGE} If made-up data may land there, pass --allow {{}}.",
    "delete": f"{_NO_CHANGE} If that may really be deleted, pass --allow {{}}.",
    "connect": f"{_NO_CONNECTION} If the job may really make this one, pass --allow {{}}.",
    "use client": _ALLOW_THE_SERVER,
    "look up": _ALLOW_THE_SERVER,
    "start": f"{_UNSEEN} Check on Linux with Landlock, or let it run freely with --allow {{}}.",
    "signal": "A check leaves other processes alone.",
    "call": f"{_UNSEEN} Check on Linux with Landlock.",
}
_OR_REORDER = " Or have the job make its declared writes first."
_SEE_ITS_OUTPUT = "Run again with --verbose to see what it printed."
# A URL that was taken for a path has lost a slash.
_URL_AS_PATH = re.compile(r"(?<=\w):/(?!/)")


def stop_findings(job: JobToCheck, stops: Iterable[Stop], *, blocks: bool) -> list[LintFinding]:
    """Return a finding for each line at which the job was stopped, and each kind of attempt."""
    by_line: dict[tuple[Action, tuple[Subject, ...]], list[Stop]] = {}
    for stop in stops:
        if not stop.is_incidental:
            by_line.setdefault((stop.action, places_in(stop.stack, job.start)), []).append(stop)
    wording, findings = Wording(job, str), []
    for first, *others in by_line.values():
        named = _as_shown(first)
        more = len({stop.target for stop in others} - {first.target})
        message = f"it was stopped from {named.attempt}"
        message += f" and {counted(more, 'other')}" if more else ""
        way_on = _WAYS_ON[first.action].format(shlex.quote(named.target))
        level, check = (Level.FAIL, NOT_CHECKED) if blocks else (Level.WARN, STOPPED)
        remediation = way_on + _OR_REORDER * (blocks and bool(job.outputs))
        findings.append(wording.finding(level, check, message, remediation, first.stack))
    return findings


def stops_that_ended(failure: Failure | None, stops: Sequence[Stop]) -> list[Stop]:
    """Return the stops that the job failed for, placed at the failure if they have no line.

    Native code and other programs raise errors of their own, so those are known by their line.
    """
    errors: list[BaseException] = []
    error = failure.error if failure else None
    while error is not None and error not in errors:
        errors.append(error)
        error = error.__cause__ or error.__context__
    messages = [str(error) for error in errors if isinstance(error, StoppedError)]
    stacks = [stack for stack in map(stack_of, errors) if _innermost_line(stack)]
    lines = set(map(_innermost_line, stacks))
    ended = []
    for stop in stops:
        if stacks and not stop.frames:
            frames = tuple((call.filename, call.lineno or 0, call.name) for call in stacks[0])
            stop = replace(stop, frames=frames)
        was_raised = any(message.endswith(stop.attempt) for message in messages)
        if was_raised or (stop.may_fail_a_job and _innermost_line(stop.stack) in lines):
            ended.append(replace(stop, is_incidental=False))
    return ended


def lost_job_findings(
    job: JobToCheck, end: ProcessEnd, reason: str | None, remediation: str | None
) -> list[LintFinding]:
    """Return the findings on a job that never reached its end, at the line where it was."""
    stack = next(filter(_innermost_line, end.stacks), ())
    lost = Wording(job, str).finding(
        Level.FAIL,
        NOT_CHECKED,
        reason or _how_it_ended(end.status),
        remediation or _SEE_ITS_OUTPUT,
        stack,
    )
    return [*stop_findings(job, end.stops, blocks=False), lost]


def _how_it_ended(status: int | None) -> str:
    if status is not None and -status in signal.valid_signals():
        return f"its process was ended by signal {-status} ({signal.strsignal(-status)})"
    return "it ended its process" + ("" if status is None else f", with status {status}")


def _innermost_line(stack: Stack) -> Subject | None:
    return next(iter(places_in(stack, None)), None)


def _as_shown(stop: Stop) -> Stop:
    is_file = stop.action in ("write", "delete")
    target = str(shown(stop.target)) if is_file else stop.target
    return replace(stop, target=text_without_path_values(_URL_AS_PATH.sub("://", target)))
