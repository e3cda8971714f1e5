"""The guarantee that a column fed by a tagged column carries the tag, or waives it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

from invaract_dagster.contract import Field
from invaract_dagster.contract.model import walk_fields
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.lint.findings import LintFinding
from invaract_dagster.lint.flow.edges import RECORD_IT, Doubt, Edge
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.places import ColumnPath, DeclaredFields
from invaract_dagster.lint.flow.spread import UNKNOWN_ORIGIN, PathStep, columns_reached, spread
from invaract_dagster.lint.guarantees.verdicts import FlowFindings, PossibleFlow

NAME = "sensitivity_tag_propagation"

_ON_A_MEMBER = Doubt(
    "only some members of that struct have the tag, and which of them it reaches cannot be told",
    "Tag the struct itself, or build it field by field.",
)
_SINCE_DROPPED = Doubt("the contract has changed version, and does not declare it now", RECORD_IT)


def tag_propagation(graph: FlowGraph) -> Iterator[LintFinding]:
    origins = _origins(graph)
    if not origins:
        return
    outputs = {each: _OutputTags(each, graph) for each in graph.declarations if each.is_output}

    def is_waived(tags: Sequence[str], edge: Edge) -> bool:
        output = outputs[edge.output] if edge.output else None
        return bool(output and all(output.waives(tag, edge.target_path) for tag in tags))

    arrivals = grouped(
        (step.place, (tag, step))
        for tag, tagged in origins.items()
        for step in spread(graph, tagged, partial(is_waived, [tag])).values()
    )
    tags = list(origins)
    unknown = columns_reached(graph, [UNKNOWN_ORIGIN], partial(is_waived, tags))
    verdicts = FlowFindings(NAME, graph)
    for declaration, output in outputs.items():
        if not graph.is_unused(declaration):
            found = arrivals.get(output.place, []), unknown.get(output.place, [])
            yield from output.findings(verdicts, tags, *found)


def _origins(graph: FlowGraph) -> dict[str, list[PathStep]]:
    """Return the columns that have each tag, in any contract's inputs or outputs."""
    origins: dict[str, list[PathStep]] = {}
    for declaration in graph.declarations:
        for path, field, _ in walk_fields(declaration.dataset.fields):
            for tag in sorted(field.tags):
                origins.setdefault(tag, []).append(PathStep(graph.place_of(declaration), path))
    return origins


class _OutputTags:
    """Checks the tags that reach one output against those that it declares or waives."""

    def __init__(self, declaration: Declaration, graph: FlowGraph) -> None:
        self._declaration = declaration
        self.place = graph.place_of(declaration)
        self._fields = DeclaredFields(declaration, self.place)
        declared = walk_fields(declaration.dataset.fields)
        self._has_waivers = any(field.sensitivity_waivers for _, field, _ in declared)

    def waives(self, tag: str, path: ColumnPath) -> bool:
        return self._has_waivers and self._holds(path, lambda field: tag in field.waived_tags)

    def findings(
        self,
        verdicts: FlowFindings,
        tags: Sequence[str],
        arrivals: Sequence[tuple[str, PathStep]],
        unknown: Sequence[PathStep],
    ) -> Iterator[LintFinding]:
        lost = [(tag, step) for tag, step in arrivals if not self._accounts_for(tag, step.path)]
        possible_flows = []
        for tag, step in lost:
            if doubt := step.doubt or self._doubt(tag, step):
                possible_flows.append(PossibleFlow(f"tag '{tag}'", step, doubt))
            else:
                yield self._contradiction(verdicts, tag, step)
        settled = {step.node for _, step in lost}
        possible_flows += (
            PossibleFlow("tagged data", step, step.doubt)
            for step in unknown
            if step.doubt and step.node not in settled
            if not all(self._accounts_for(tag, step.path) for tag in tags)
        )
        yield from verdicts.possible(self._declaration, possible_flows)
        if not lost and not possible_flows:
            claim = f"{self._declaration} carries or waives every tag that reaches it"
            yield verdicts.conforms(self._declaration, claim)

    def _accounts_for(self, tag: str, path: ColumnPath) -> bool:
        """Return whether the column carries the tag, or waives it."""
        return self._holds(path, partial(_mentions, tag))

    def _holds(self, path: ColumnPath, test: Callable[[Field], bool]) -> bool:
        """Return whether the test holds for the column, a struct around it, or all its members."""
        around = self._fields.enclosing_fields(path)
        if any(map(test, around)):
            return True
        return bool(path) and len(around) == len(path) and _holds_for_all_members(around[-1], test)

    def _doubt(self, tag: str, step: PathStep) -> Doubt | None:
        around, job = self._fields.enclosing_fields(step.path), step.edge and step.edge.job
        if not around and self._declaration.dataset.fields and job and job.is_stale:
            return _SINCE_DROPPED
        members = around[-1].properties if len(around) == len(step.path) else ()
        on_a_member = any(_mentions(tag, field) for _, field, _ in walk_fields(members))
        return _ON_A_MEMBER if on_a_member else None

    def _contradiction(self, verdicts: FlowFindings, tag: str, step: PathStep) -> LintFinding:
        is_declared = len(self._fields.enclosing_fields(step.path)) == len(step.path)
        state = "lacks" if is_declared else "is written but not declared, so it lacks"
        claim = f"'{step.column}' of {self._declaration} {state} the tag '{tag}'"
        fix = (
            f"{'Give the field' if is_declared else 'Declare it with'} `sensitivityTags: [{tag}]`."
            " If it reveals nothing, as a count does, say why: "
            f"`sensitivityWaivers: [{{tag: {tag}, reason: ...}}]`."
        )
        at = self._fields.key_path(step.path)
        return verdicts.contradicts(self._declaration, claim, step, fix, at)


def _mentions(tag: str, field: Field) -> bool:
    return tag in field.tags or tag in field.waived_tags


def _holds_for_all_members(field: Field, test: Callable[[Field], bool]) -> bool:
    members = field.properties
    in_all_members = bool(members) and all(_holds_for_all_members(each, test) for each in members)
    return test(field) or in_all_members
