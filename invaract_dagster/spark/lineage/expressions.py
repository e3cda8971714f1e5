"""Traces an expression back to the columns that it is made from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from invaract_dagster.spark.lineage.flow import CONSTANT, Flow, Scope, computed_from, map_of, one_of
from invaract_dagster.spark.lineage.functions import apply_function
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError, Walk

OUTER_REFERENCES = {
    "OuterReference": "e",
    "OuterScopeReference": "e",
    "LateralColumnAliasReference": "ne",
}
_FILE_FACTS = {
    "InputFileBlockLength": "file_block_length",
    "InputFileBlockStart": "file_block_start",
    "InputFileName": "file_path",
}
_KEEPS_ITS_COLLECTION = frozenset({"ArrayFilter", "ArraySort", "MapFilter"})
_OVER_MAP_ENTRIES = frozenset({"MapFilter", "TransformKeys", "TransformValues"})


@dataclass(frozen=True)
class Resolver:
    """Resolves expressions to their flows, given the columns that they may refer to."""

    scope: Scope
    outer: Resolver | None
    subquery: Callable[[PlanNode, Resolver], Walk[Flow]]
    file_fact: Callable[[str], Flow]
    """Returns the flow of a field of `_metadata`, for whichever file the row was read from."""
    variables: Mapping[int, Flow] = field(default_factory=dict)

    def flows(self, expressions: Sequence[PlanNode]) -> Walk[list[Flow]]:
        flows = []
        for expression in expressions:
            if expression.kind == "AttributeReference":  # most are, and need no walk
                flows.append(self._column(expression))
            else:
                flows.append((yield self.flow(expression)))
        return flows

    def flow(self, expression: PlanNode) -> Walk[Flow]:
        kind = expression.kind
        if kind == "AttributeReference":
            return self._column(expression)
        if kind == "NamedLambdaVariable":
            if expression.id not in self.variables:
                raise UntraceablePlanError("a lambda's variable is used outside its lambda")
            return self.variables[expression.id]
        if kind in OUTER_REFERENCES:
            return (yield from (self.outer or self).flow(expression[OUTER_REFERENCES[kind]]))
        if kind in _FILE_FACTS:
            return self.file_fact(_FILE_FACTS[kind])
        if "plan" in expression.fields:
            return (yield from self.subquery(expression, self))
        if any(child.kind == "LambdaFunction" for child in expression.children):
            return (yield from self._higher_order(expression))
        return apply_function(expression, (yield from self.flows(expression.children)))

    def _column(self, attribute: PlanNode) -> Flow:
        column, evaluator = attribute.id, self
        while column not in evaluator.scope.by_id:
            if evaluator.outer is None and "may_be_stale" in attribute.fields:
                return computed_from(self.scope.flows).unproven()
            if evaluator.outer is None:
                name = attribute.fields.get("name")
                raise UntraceablePlanError(f"column '{name}' comes from nowhere in the plan")
            evaluator = evaluator.outer
        return evaluator.scope.by_id[column]

    def _higher_order(self, call: PlanNode) -> Walk[Flow]:
        functions = [child for child in call.children if child.kind == "LambdaFunction"]
        inputs = yield from self.flows([it for it in call.children if it not in functions])
        results = []
        for function in functions:
            body, *parameters = function.children
            values = _lambda_arguments(call.kind, inputs, len(parameters))
            bound = dict(zip((parameter.id for parameter in parameters), values, strict=False))
            results.append((yield replace(self, variables={**self.variables, **bound}).flow(body)))
        return _higher_order_result(call.kind, inputs, results)


def _lambda_arguments(kind: str, inputs: list[Flow], count: int) -> list[Flow]:
    if kind in _OVER_MAP_ENTRIES:
        return [inputs[0].member(0), inputs[0].member(1)]
    if kind == "ZipWith":
        return inputs
    if kind == "ArraySort":
        return [inputs[0]] * count
    if kind == "ArrayAggregate":
        return [computed_from(inputs[1:]), inputs[0]]
    if kind in ("ArrayExists", "ArrayFilter", "ArrayForAll", "ArrayTransform"):
        return [inputs[0], CONSTANT]
    return [computed_from(inputs)] * count


def _higher_order_result(kind: str, inputs: list[Flow], results: list[Flow]) -> Flow:
    if kind in _KEEPS_ITS_COLLECTION:
        return inputs[0].depending_on(results)
    if kind == "TransformKeys":
        return map_of(results[0], inputs[0].member(1))
    if kind == "TransformValues":
        return map_of(inputs[0].member(0), results[0])
    # Of an array of structs, the lambda says which fields count. A plain array is an argument
    # like any other, even to a lambda that ignores its elements.
    plain = [flow for flow in inputs if flow.members is None]
    if kind in ("ArrayTransform", "ZipWith"):
        elements = one_of([results[0], CONSTANT])
        return elements if elements.members and elements.proven else elements.depending_on(plain)
    return computed_from([*results, *plain])
