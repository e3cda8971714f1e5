"""Wording the verdicts of the guarantees that follow columns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from invaract_dagster.documents import KeyPath
from invaract_dagster.lint.declarations import Declaration, some_of
from invaract_dagster.lint.findings import Level, LintFinding
from invaract_dagster.lint.flow.edges import ANYWHERE, Doubt
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.jobs import oldest
from invaract_dagster.lint.flow.places import Place
from invaract_dagster.lint.flow.spread import PathWriter, Step, Stops, spread
from invaract_dagster.verify import Verdict


class Suspicion(NamedTuple):
    """`what` might reach the column at the end of a path."""

    what: str
    step: Step
    doubt: Doubt


def by_place(steps: Iterable[Step]) -> dict[Place, list[Step]]:
    found: dict[Place, list[Step]] = {}
    for step in steps:
        found.setdefault(step.place, []).append(step)
    return found


def of_unknown_origin(graph: FlowGraph, stops: Stops) -> dict[Place, list[Step]]:
    """The columns that hold data of which the evidence cannot say where it is from."""
    return by_place(spread(graph, [Step(ANYWHERE, ())], stops).values())


class Verdicts:
    def __init__(self, check: str, graph: FlowGraph) -> None:
        self._check, self._graph = check, graph
        self._paths = PathWriter()

    def contradicts(
        self, about: Declaration, claim: str, step: Step, remediation: str, at: KeyPath
    ) -> LintFinding:
        message = f"{claim}: {self._paths.text(step)} ({self._graph.age(step.oldest)})"
        subjects = (about.subject(*at),)
        return LintFinding(
            Level.FAIL,
            self._check,
            message,
            remediation,
            about.location,
            subjects,
            Verdict.CONTRADICTS,
        )

    def suspects(
        self, about: Declaration, suspicions: Sequence[Suspicion]
    ) -> Iterator[LintFinding]:
        """One finding for each reason, with the path of the first column that it concerns."""
        by_reason: dict[Doubt, list[Suspicion]] = {}
        for each in suspicions:
            by_reason.setdefault(each.doubt, []).append(each)
        for doubt, alike in by_reason.items():
            step = alike[0].step
            named = [each for each in alike if each.step.origin.place is not ANYWHERE] or alike
            what = some_of(each.what for each in named)
            columns = some_of(
                f"'{each.step.column}'" if each.step.path else "any column" for each in alike
            )
            path = f"{self._paths.text(step)} ({self._graph.age(step.oldest)})"
            message = f"{what} may reach {columns} of {about}, since {doubt.reason}: {path}"
            yield self.undecided(about, message, doubt.remediation)

    def undecided(self, about: Declaration, message: str, remediation: str) -> LintFinding:
        verdict, subjects = Verdict.CANNOT_DETERMINE, (about.subject(),)
        return LintFinding(
            Level.WARN, self._check, message, remediation, about.location, subjects, verdict
        )

    def clears(self, about: Declaration, claim: str) -> LintFinding:
        """Conforms, unless there is no recorded write to go by."""
        graph = self._graph
        if why := graph.unrecorded.get(about):
            return self.undecided(about, f"{why.reason} (no evidence)", why.remediation)
        message = f"{claim} ({graph.age(oldest(graph.writers_of(graph.place_of(about))))})"
        subjects = (about.subject(),)
        return LintFinding(
            Level.OK, self._check, message, None, about.location, subjects, Verdict.CONFORMS
        )
