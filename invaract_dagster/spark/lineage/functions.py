"""Gives the flow of each Catalyst function's result, from the flows of its arguments.

A function that is not listed depends on all of them. Those listed keep the fields of a struct
apart, or treat some argument as less than a source.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from invaract_dagster.spark.lineage.flow import (
    CONSTANT,
    NULL,
    Flow,
    computed_from,
    map_of,
    one_of,
    struct_of,
)
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError

Function = Callable[[PlanNode, Sequence[Flow]], Flow]

_FIELD_ACCESS = ("GetStructField", "GetArrayStructFields")


def apply_function(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    function = _FUNCTIONS.get(call.kind)
    return function(call, arguments) if function else computed_from(arguments)


def _first_argument(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return arguments[0].depending_on(arguments[1:])


def _any_argument(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return one_of(arguments)


def _collection(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return _array_of(one_of(arguments))


def _array_of(elements: Flow) -> Flow:
    # An array of nulls is not itself null.
    return replace(elements, always_null=False) if elements.always_null else elements


def _inserted(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    array, position, element = arguments
    return one_of([array, element]).depending_on([position])


def _zipped(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    given = [str(name.fields.get("value")) for name in call.fields.get("names") or ()]
    return struct_of(zip(given or map(str, range(len(arguments))), arguments, strict=True))


def _literal(call: PlanNode, _: Sequence[Flow]) -> Flow:
    return NULL if call.fields.get("value") is None else CONSTANT


def _cast(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return _as_type(arguments[0], call.fields.get("dataType"))


def _as_type(value: Flow, target: Any) -> Flow:
    """Cast a flow. Struct fields are renamed by position, and a cast to text flattens them."""
    if value.members is None or target is None:
        return value
    match target:
        case {"elementType": element}:
            return _as_type(value, element)
        case {"keyType": key, "valueType": entry}:
            types = [("key", key), ("value", entry)]
        case {"fields": fields}:
            types = [(field["name"], field["type"]) for field in fields]
        case _:
            types = []
    if len(types) != len(value.members):
        return computed_from([value])
    members = ((name, _as_type(value.member(at), it)) for at, (name, it) in enumerate(types))
    return replace(value, members=tuple(members))


def _conditional(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    """Trace IF and CASE, which take (condition, value) pairs and then perhaps a last value."""
    paired = len(arguments) // 2 * 2
    conditions, values = arguments[0:paired:2], [*arguments[1:paired:2], *arguments[paired:]]
    if call.fields.get("may_own_last_field") and (values[0].members or values[0].always_null):
        raise UntraceablePlanError("the text of the plan does not show whose field follows an IF")
    if len(arguments) == 3 and values[0].always_null and _rebuilds_a_struct(call):
        return values[1]
    return one_of(values).depending_on(conditions)


def _rebuilds_a_struct(call: PlanNode) -> bool:
    """Recognize Spark's own `if(isnull(s), null, struct(s.a, ...))`, which tests no field."""
    condition, _, rebuilt = call.children
    if condition.kind != "IsNull" or rebuilt.kind != "CreateNamedStruct":
        return False
    tested = _outline(condition.children[0])
    fields = (node for node in rebuilt.descendants() if node.kind in _FIELD_ACCESS)
    return any(_outline(field.children[0]) == tested for field in fields)


def _outline(expression: PlanNode) -> list[tuple[str, Any, Any]]:
    nodes = (node for node in expression.descendants() if node.kind != "KnownNotNull")
    return [(it.kind, it.fields.get("exprId"), _field_of(it)) for it in nodes]


def _field_of(node: PlanNode) -> Any:
    is_access = node.kind in _FIELD_ACCESS
    return node.fields.get("ordinal", node.fields.get("name")) if is_access else None


def _struct(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    names = (str(name.fields.get("value")) for name in call.children[0::2])
    return struct_of(zip(names, arguments[1::2], strict=True))


def _field(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    if "ordinal" in call.fields:
        return arguments[0].member(call.fields["ordinal"])
    if arguments[0].members is None:
        return arguments[0]
    # In a plan's text a field has only its name, and no mark shows where that name ends.
    wanted, names = call["name"].lower(), [name.lower() for name, _ in arguments[0].members]
    alike = [at for at, name in enumerate(names) if re.split(r"\W", name)[0] == wanted]
    if len(alike) != 1 or names[alike[0]] != wanted:
        raise UntraceablePlanError("the fields of a struct cannot be told apart by their names")
    return arguments[0].member(alike[0])


def _update_fields(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    """Trace `withField` and `dropFields`; each step is (field name, whether it assigns).

    The plan does not say whether case matters, so both ways are tried against the result's `names`.
    """
    if arguments[0].members is not None:
        for spelling in (str.lower, str):
            members = _updated(arguments, call["steps"], spelling)
            names = [name for name, _ in members]
            if names == call.fields.get("names", names):
                return struct_of(members)
    return computed_from(arguments)


def _updated(
    arguments: Sequence[Flow], steps: list[tuple[str, bool]], spelling: Callable[[str], str]
) -> list[tuple[str, Flow]]:
    members, values = list(arguments[0].members or ()), iter(arguments[1:])
    for name, assigns in steps:
        new = [(name, next(values))] if assigns else []
        places = [at for at, (other, _) in enumerate(members) if spelling(other) == spelling(name)]
        for place in reversed(places or [len(members)]):
            members[place : place + 1] = new
    return members


def _map(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return map_of(one_of(arguments[0::2]), one_of(arguments[1::2]))


def _map_lookup(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return arguments[0].member(1).depending_on([arguments[0].member(0), *arguments[1:]])


def _element_at(call: PlanNode, arguments: Sequence[Flow]) -> Flow:
    """Trace `element_at` coarsely where a map cannot be told from an array of (key, value)."""
    looks_like_map = [name for name, _ in arguments[0].members or ()] == ["key", "value"]
    return computed_from(arguments) if looks_like_map else _first_argument(call, arguments)


def _offset(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    """Trace `lag` and `lead`, which take (value, offset, default)."""
    return one_of([arguments[0], *arguments[2:]]).depending_on(arguments[1:2])


def _keys_only(_: PlanNode, arguments: Sequence[Flow]) -> Flow:
    return computed_from(arguments).unproven()


def _each(function: Function, kinds: str) -> dict[str, Function]:
    return dict.fromkeys(kinds.split(), function)


_FUNCTIONS: dict[str, Function] = {
    **_each(
        _first_argument,
        """AggregateExpression Alias AnyValue ArrayCompact ArrayDistinct ArrayExcept
        ArrayIntersect ArrayRemove AssertNotNull CheckOverflowInTableInsert First
        Flatten Get GetArrayItem KnownNotNull KnownNullable Last MapEntries MaxBy MinBy
        NamedArgumentExpression NthValue PipeExpression Reverse Shuffle Slice SortArray
        SQLScalarFunction TryElementAt WindowExpression WithField""",
    ),
    **_each(_any_argument, "ArrayUnion Coalesce Concat MapConcat Nvl"),
    **_each(_collection, "ArrayAppend ArrayPrepend CollectList CollectSet CreateArray"),
    **_each(_cast, "Cast UpCast"),
    **_each(_conditional, "CaseWhen If"),
    **_each(_map, "CreateMap MapFromArrays"),
    **_each(_offset, "Lag Lead"),
    # The ranking functions hold the window's order keys as their arguments.
    **_each(_keys_only, "DenseRank PercentRank Rank WindowSpecDefinition"),
    "ArrayInsert": _inserted,
    "ArrayRepeat": lambda call, arguments: _array_of(_first_argument(call, arguments)),
    "ArraysZip": _zipped,
    "CreateNamedStruct": _struct,
    "ElementAt": _element_at,
    "GetArrayStructFields": lambda call, arguments: _array_of(_field(call, arguments)),
    "GetMapValue": _map_lookup,
    "GetStructField": _field,
    "Literal": _literal,
    "MapFromEntries": lambda _, arguments: map_of(arguments[0].member(0), arguments[0].member(1)),
    "MapKeys": lambda _, arguments: arguments[0].member(0),
    "MapValues": lambda _, arguments: _array_of(arguments[0].member(1)),
    "TypeOf": lambda *_: CONSTANT,
    "UpdateFields": _update_fields,
    # SET VARIABLE can fill it from any table.
    "VariableReference": lambda *_: Flow(opaque=frozenset(["a SQL variable"])),
}


def generated_columns(generator: PlanNode, arguments: Sequence[Flow], width: int) -> list[Flow]:
    """Return the flow of each column that a generator such as `explode` produces."""
    if generator.kind == "Stack":
        return [one_of(arguments[1 + column :: width]) for column in range(width)]
    if generator.kind == "Inline":
        return [arguments[0].member(column) for column in range(width)]
    if generator.kind in ("Explode", "PosExplode"):
        position = [computed_from(arguments)] if generator.kind == "PosExplode" else []
        is_map = width - len(position) == 2
        values = [arguments[0].member(0), arguments[0].member(1)] if is_map else [arguments[0]]
        return position + values
    return [computed_from(arguments)] * width
