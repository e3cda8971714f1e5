"""The clauses of a MERGE, an UPDATE or a DELETE, as the JVM holds them."""

from collections.abc import Sequence
from dataclasses import dataclass

from invaract_dagster.plan.clauses import Clause, Clauses
from invaract_dagster.plan.expressions import Expression
from invaract_dagster.spark.classic.plans.operators import JvmLowering
from invaract_dagster.spark.classic.plans.plan_json import JvmNode


@dataclass(frozen=True)
class JvmClauses:
    """A statement's `Clauses` before they are lowered, from which a query can be built again."""

    target: JvmNode
    target_columns: Sequence[JvmNode]
    condition: JvmNode | None
    actions: Sequence[Clause[JvmNode]] = ()
    source: JvmNode | None = None
    generated_columns: frozenset[str] = frozenset()

    @property
    def target_filter(self) -> JvmNode | None:
        """The filter on a MERGE's target, if Spark has moved a part of ON into one."""
        parent = self.target.parent
        return parent if self.source and parent and parent.kind == "Filter" else None

    def lower(self, lowering: JvmLowering) -> Clauses:
        def condition(tree: JvmNode | None) -> Expression | None:
            return None if tree is None else lowering.expression(tree)

        def action(clause: Clause[JvmNode]) -> Clause[Expression]:
            row = {name: lowering.expression(tree) for name, tree in (clause.row or {}).items()}
            return Clause(
                None if clause.row is None else row, clause.match, condition(clause.condition)
            )

        return Clauses(
            lowering.lower(self.target),
            lowering.columns(self.target_columns),
            condition(self.condition),
            list(map(action, self.actions)),
            None if self.source is None else lowering.lower(self.source),
            condition(self.target_filter and self.target_filter["condition"]),
            self.generated_columns,
        )
