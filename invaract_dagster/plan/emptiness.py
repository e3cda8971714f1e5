"""Proves that a plan has no rows."""

from collections.abc import Callable, Sequence

from typing_extensions import assert_never

from invaract_dagster.plan import operators as nodes
from invaract_dagster.plan.conditions import constant_value
from invaract_dagster.plan.operators import Operator
from invaract_dagster.plan.walks import Walk, results_of, run
from invaract_dagster.writes.model import ObservedDataset


def is_empty(
    plan: Operator, is_empty_dataset: Callable[[ObservedDataset], bool] = lambda _: False
) -> bool:
    """Return whether a query has no rows, or a MERGE none to insert, update or delete."""
    answers: dict[Operator, bool] = {}

    def visit(node: Operator) -> Walk[bool]:
        if isinstance(node, nodes.ScanNode):
            return is_empty_dataset(node.dataset)
        if node not in answers:
            answers[node] = yields_no_rows(node, (yield from results_of(map(visit, node.inputs))))
        return answers[node]

    selections = plan.selections if isinstance(plan, nodes.MergeNode) else ()
    deleted = (rows for action, rows in selections if action == "delete")
    return all(run(visit(part)) for part in (plan, *deleted))


def yields_no_rows(node: Operator, empty_inputs: Sequence[bool]) -> bool:
    """Return whether an operator's result is empty, given which of its inputs are."""
    match node:
        case nodes.AggregateNode():
            # With no keys, it has one row even where its input has none.
            return empty_inputs[0] and bool(node.keys)
        case nodes.FilterNode():
            return empty_inputs[0] or constant_value(node.condition) is False
        case nodes.JoinNode():
            left, right = empty_inputs
            by_kind = {"left": left, "anti": left, "right": right, "full": left and right}
            return by_kind.get(node.kind, left or right)
        case nodes.UnionNode():
            return all(empty_inputs)
        case nodes.SetOperationNode():
            return empty_inputs[0] or (node.kind == "intersect" and empty_inputs[1])
        case nodes.RowsNode():
            return node.is_empty
        case nodes.CheckpointNode():
            return node.earlier.is_empty
        case nodes.ScanNode() | nodes.RangeNode() | nodes.OpaqueNode():
            return False
        case (
            nodes.ProjectNode()
            | nodes.ArrangeNode()
            | nodes.CteNode()
            | nodes.DistinctNode()
            | nodes.ExpandNode()
            | nodes.GenerateNode()
            | nodes.ViewNode()
        ):
            return empty_inputs[0]
    assert_never(node)
