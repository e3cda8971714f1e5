"""Words the findings of the guarantees that use the flow graph."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.declarations import Declaration, some_of
from invaract_dagster.lint.findings import LintFinding
from invaract_dagster.lint.flow.edges import ANYWHERE, Doubt
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.jobs import basis_of
from invaract_dagster.lint.flow.spread import PathStep, PathWriter
from invaract_dagster.verify import Verdict


class PossibleFlow(NamedTuple):
    """A path by which `what` may reach a column, and the reason why that is not proven."""

    what: str
    step: PathStep
    doubt: Doubt


class FlowFindings:
    """Builds the findings of one guarantee, each with its path and the age of its evidence."""

    def __init__(self, check: str, graph: FlowGraph) -> None:
        self._check, self._graph = check, graph
        self._paths = PathWriter()

    def contradicts(
        self, about: Declaration, claim: str, step: PathStep, fix: str, at: KeyPath
    ) -> LintFinding:
        message = f"{claim}: {self._paths.text(step)}"
        finding = about.finding(self._check, Verdict.CONTRADICTS, message, fix, at)
        return self._graph.append_age(finding, step.basis)

    def possible(self, about: Declaration, flows: Sequence[PossibleFlow]) -> Iterator[LintFinding]:
        """Yield one finding for each reason, with the path to the first column that it concerns."""
        for doubt, alike in grouped((flow.doubt, flow) for flow in flows).items():
            step = alike[0].step
            named = [each for each in alike if each.step.origin.place is not ANYWHERE] or alike
            what = some_of(each.what for each in named)
            columns = some_of(
                f"'{each.step.column}'" if each.step.path else "any column" for each in alike
            )
            path = self._paths.text(step)
            message = f"{what} may reach {columns} of {about}, since {doubt.reason}: {path}"
            finding = self.undecided(about, message, doubt.remediation)
            yield self._graph.append_age(finding, step.basis)

    def undecided(self, about: Declaration, message: str, remediation: str) -> LintFinding:
        return about.finding(self._check, Verdict.CANNOT_DETERMINE, message, remediation)

    def conforms(self, about: Declaration, claim: str) -> LintFinding:
        """Return a Conforms finding, unless there is no recorded write to support it."""
        graph = self._graph
        if why := graph.unrecorded.get(about):
            return self.undecided(about, f"{why.reason} (no evidence)", why.remediation)
        finding = about.finding(self._check, Verdict.CONFORMS, claim, None)
        return graph.append_age(finding, basis_of(graph.writers_of(graph.place_of(about))))
