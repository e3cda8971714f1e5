"""The guarantee that data which any contract declares CONTROL reaches no DATA_ASSET column."""

from collections.abc import Iterator, Sequence

from invaract_dagster.contract import DatasetType
from invaract_dagster.lint.declarations import Declaration, filter_by_type
from invaract_dagster.lint.findings import LintFinding
from invaract_dagster.lint.flow.edges import Edge
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.places import DeclaredFields, Place
from invaract_dagster.lint.flow.spread import PathStep, spread
from invaract_dagster.lint.guarantees.verdicts import (
    FlowFindings,
    PossibleFlow,
    columns_of_unknown_origin,
    group_by_place,
)

NAME = "control_data_containment"


def control_containment(graph: FlowGraph) -> Iterator[LintFinding]:
    declared = ((place, place.declared_as(DatasetType.CONTROL)) for place in graph.places)
    controls = {place: declaration for place, declaration in declared if declaration}
    if not controls:
        return

    def is_within_control_dataset(edge: Edge) -> bool:
        return edge.source is edge.target and edge.source in controls

    origins = [
        PathStep(place, path) for place in controls for path in graph.columns_read(place) or [()]
    ]
    reached = spread(graph, origins, is_within_control_dataset)
    leaks, unknown = (
        group_by_place(reached.values()),
        columns_of_unknown_origin(graph, lambda _: False),
    )
    check = _ContainmentCheck(graph, controls)
    for place in graph.places:
        for asset in (each for each in _assets(place) if not graph.is_unused(each)):
            yield from check.findings(asset, place, leaks.get(place, ()), unknown.get(place, ()))


def _assets(place: Place) -> Sequence[Declaration]:
    """Return a DATA_ASSET's producers, or else the first reader that declares it one."""
    assets = filter_by_type(place.declarations, DatasetType.DATA_ASSET) if place.is_produced else []
    return [each for each in assets if each.is_output] or assets[:1]


class _ContainmentCheck:
    def __init__(self, graph: FlowGraph, controls: dict[Place, Declaration]) -> None:
        self._controls, self._verdicts = controls, FlowFindings(NAME, graph)

    def findings(
        self,
        asset: Declaration,
        place: Place,
        leaks: Sequence[PathStep],
        unknown: Sequence[PathStep],
    ) -> Iterator[LintFinding]:
        proven = [step for step in leaks if not step.doubt]
        fields = DeclaredFields(asset, place) if proven else None
        for step in proven:
            yield self._verdicts.contradicts(
                asset,
                f"{self._origin_text(step)} reaches '{step.column}' of {asset}, a DATA_ASSET",
                step,
                f"Use '{step.origin.place.name}' only in filters and join conditions. If it "
                "really is business data, declare it DATA_ASSET or SOURCE in every contract.",
                fields.key_path(step.path) if fields else (),
            )
        settled = {step.node for step in leaks}
        unsettled = [*leaks, *(step for step in unknown if step.node not in settled)]
        possible_flows = [
            PossibleFlow(self._origin_text(step), step, step.doubt)
            for step in unsettled
            if step.doubt
        ]
        yield from self._verdicts.possible(asset, possible_flows)
        if unsettled:
            return
        if control := self._controls.get(place):
            message = f"{asset} is a DATA_ASSET, but is itself CONTROL as {control}"
            yield self._verdicts.undecided(asset, message, "Agree on one type.")
        else:
            yield self._verdicts.conforms(asset, f"no CONTROL data reaches {asset}")

    def _origin_text(self, step: PathStep) -> str:
        control = self._controls.get(step.origin.place)
        return f"CONTROL data ({control})" if control else "CONTROL data"
