"""The guarantee that data which any contract declares CONTROL reaches no DATA_ASSET column."""

from collections.abc import Iterator, Sequence

from invaract_dagster.contract import DatasetType
from invaract_dagster.lint.declarations import Declaration, filter_by_type
from invaract_dagster.lint.findings import LintFinding
from invaract_dagster.lint.flow.edges import Edge
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.lint.flow.places import DeclaredFields, Place
from invaract_dagster.lint.flow.spread import UNKNOWN_ORIGIN, PathStep, columns_reached
from invaract_dagster.lint.guarantees.verdicts import FlowFindings, PossibleFlow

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
    leaks = columns_reached(graph, origins, is_within_control_dataset)
    unknown = columns_reached(graph, [UNKNOWN_ORIGIN])
    verdicts = FlowFindings(NAME, graph)
    for place in graph.places:
        steps = leaks.get(place, [])
        leaked = {step.node for step in steps}
        steps += (step for step in unknown.get(place, ()) if step.node not in leaked)
        for asset in (each for each in _assets(place) if not graph.is_unused(each)):
            yield from _findings(asset, place, steps, controls, verdicts)


def _assets(place: Place) -> Sequence[Declaration]:
    """Return a DATA_ASSET's producers, or else the first reader that declares it one."""
    assets = filter_by_type(place.declarations, DatasetType.DATA_ASSET) if place.is_produced else []
    return [each for each in assets if each.is_output] or assets[:1]


def _findings(
    asset: Declaration,
    place: Place,
    steps: Sequence[PathStep],
    controls: dict[Place, Declaration],
    verdicts: FlowFindings,
) -> Iterator[LintFinding]:
    """Judge an asset by the paths on which CONTROL data, or data of unknown origin, reaches it."""
    fields, possible_flows = DeclaredFields(asset, place), []
    for step in steps:
        control = controls.get(step.origin.place)
        what = f"CONTROL data ({control})" if control else "CONTROL data"
        if step.doubt:
            possible_flows.append(PossibleFlow(what, step, step.doubt))
            continue
        claim = f"{what} reaches '{step.column}' of {asset}, a DATA_ASSET"
        remediation = (
            f"Use '{step.origin.place.name}' only in filters and join conditions. If it "
            "really is business data, declare it DATA_ASSET or SOURCE in every contract."
        )
        yield verdicts.contradicts(asset, claim, step, remediation, fields.key_path(step.path))
    if steps:
        yield from verdicts.possible(asset, possible_flows)
    elif control := controls.get(place):
        message = f"{asset} is a DATA_ASSET, but is itself CONTROL as {control}"
        yield verdicts.undecided(asset, message, "Agree on one type.")
    else:
        yield verdicts.conforms(asset, f"no CONTROL data reaches {asset}")
