"""Traces an expression, given the flows of the columns that it may use."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace

from invaract_dagster.plan.expressions import (
    ColumnRef,
    Expression,
    Lambda,
    LambdaVariable,
    LiteralValue,
    Subquery,
)
from invaract_dagster.plan.lineage.flow import CONSTANT, NULL, Flow, computed_from, map_of, one_of
from invaract_dagster.plan.lineage.functions import flow_of_call
from invaract_dagster.plan.operators import UntraceablePlanError
from invaract_dagster.plan.walks import Walk

_FILE_METADATA = {
    "input_file_block_length": "file_block_length",
    "input_file_block_start": "file_block_start",
    "input_file_name": "file_path",
}
_KEEPS_ITS_COLLECTION = frozenset({"array_filter", "array_sort", "map_filter"})
_OVER_MAP_ENTRIES = frozenset({"map_filter", "transform_keys", "transform_values"})


@dataclass
class Resolver:
    """Resolves expressions to their flows. `columns` has those that they may refer to, by id."""

    columns: Mapping[int, Flow]
    outer: Resolver | None
    subquery: Callable[[Subquery, Resolver], Walk[Flow]]
    file_metadata: Callable[[str], Flow]
    """Returns the flow of a field of `_metadata`, for whichever file the row was read from."""
    variables: Mapping[int, Flow] = field(default_factory=dict)

    def flows(self, expressions: Iterable[Expression]) -> Walk[list[Flow]]:
        flows = []
        for expression in expressions:
            # Most expressions are one of these two, and need no walk.
            if isinstance(expression, ColumnRef):
                flows.append(self._column(expression))
            elif isinstance(expression, LiteralValue):
                flows.append(NULL if expression.text is None else CONSTANT)
            else:
                flows.append((yield self._flow(expression)))
        return flows

    def _flow(self, expression: Expression) -> Walk[Flow]:
        if isinstance(expression, Subquery):
            return (yield from self.subquery(expression, self))
        if isinstance(expression, LambdaVariable):
            if expression.id not in self.variables:
                raise UntraceablePlanError("a lambda's variable is used outside its lambda")
            return self.variables[expression.id]
        if expression.function in _FILE_METADATA:
            return self.file_metadata(_FILE_METADATA[expression.function])
        if Lambda in map(type, expression.arguments):
            return (yield from self._higher_order(expression))
        return flow_of_call(expression, (yield from self.flows(expression.arguments)))

    def _column(self, column: ColumnRef) -> Flow:
        resolver = (column.is_outer and self.outer) or self
        while column.id not in resolver.columns:
            if resolver.outer is None and not column.is_certain:
                return computed_from(self.columns.values()).unproven()
            if resolver.outer is None:
                raise UntraceablePlanError(f"column '{column.name}' comes from nowhere in the plan")
            resolver = resolver.outer
        return resolver.columns[column.id]

    def _higher_order(self, call: Expression) -> Walk[Flow]:
        lambdas = [argument for argument in call.arguments if isinstance(argument, Lambda)]
        inputs = yield from self.flows(value for value in call.arguments if value not in lambdas)
        results: list[Flow] = []
        for function in lambdas:
            values = _lambda_arguments(call.function, inputs, len(function.variables))
            variables = {**self.variables, **dict(zip(function.variables, values, strict=False))}
            results += yield replace(self, variables=variables).flows(function.arguments)
        return _higher_order_result(call.function, inputs, results)


def _lambda_arguments(function: str, inputs: list[Flow], count: int) -> list[Flow]:
    if function in _OVER_MAP_ENTRIES:
        return [inputs[0].member(0), inputs[0].member(1)]
    if function == "zip_with":
        return inputs
    if function == "array_sort":
        return [inputs[0]] * count
    if function == "reduce":
        return [computed_from(inputs[1:]), inputs[0]]
    if function in ("array_exists", "array_filter", "forall", "transform"):
        return [inputs[0], CONSTANT]
    return [computed_from(inputs)] * count


def _higher_order_result(function: str, inputs: list[Flow], results: list[Flow]) -> Flow:
    if function in _KEEPS_ITS_COLLECTION:
        return inputs[0].depending_on(results)
    if function == "transform_keys":
        return map_of(results[0], inputs[0].member(1))
    if function == "transform_values":
        return map_of(inputs[0].member(0), results[0])
    # Of an array of structs, the lambda says which fields count. A plain array is an argument
    # like any other, even to a lambda that ignores its elements.
    plain = [flow for flow in inputs if flow.members is None]
    if function in ("transform", "zip_with"):
        elements = one_of([results[0], CONSTANT])
        return elements if elements.members and elements.proven else elements.depending_on(plain)
    return computed_from([*results, *plain])
