"""Tells whether a plan has no rows, given that some of the datasets which it reads have none."""

from collections.abc import Callable
from dataclasses import dataclass

from invaract_dagster.spark.lineage.operators import trace_plan
from invaract_dagster.spark.lineage.trace import PlanSource, Trace, TracedPlan
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.writes.model import ObservedDataset


def is_empty_given(plan: TracedPlan, is_empty: Callable[[ObservedDataset], bool]) -> bool:
    """Return whether a query has no rows, or a MERGE none to insert, update or delete."""
    parts = [plan.root]
    if clauses := plan.root.fields.get("clauses"):
        deleted = [rows for action, rows in clauses if action == "delete"]
        parts = [*deleted, *(written.children[0] for written in plan.root.children)]
    source = _WithEmptyScans(plan.source, is_empty)
    return all(trace_plan(each, source).is_empty for each in parts)


@dataclass(frozen=True)
class _WithEmptyScans:
    source: PlanSource
    is_empty: Callable[[ObservedDataset], bool]

    def leaf(self, node: PlanNode) -> Trace:
        leaf = self.source.leaf(node)
        if len(leaf.reads) == 1 and not (leaf.opaque_sources or leaf.checkpoint_depth):
            leaf.is_empty |= all(self.is_empty(each.dataset) for each in leaf.reads)
        return leaf

    def output_ids(self, node: PlanNode) -> list[int]:
        return self.source.output_ids(node)

    def view(self, node: PlanNode) -> ObservedDataset | None:
        return self.source.view(node)

    def with_values(self, node: PlanNode) -> PlanNode:
        return self.source.with_values(node)
