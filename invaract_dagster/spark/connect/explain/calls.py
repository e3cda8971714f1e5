"""Builds the Catalyst node for each function and operator that Spark prints in an expression."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

from invaract_dagster.contract.types import DataType, TypeSyntaxError, parse_type
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError

_NAMED_ALIKE = """AnyValue ArrayAppend ArrayCompact ArrayDistinct ArrayExcept ArrayInsert
ArrayIntersect ArrayPrepend ArrayRemove ArrayRepeat ArraySort ArrayUnion AssertNotNull
CheckOverflowInTableInsert Coalesce CollectList CollectSet Concat DenseRank ElementAt Explode First
Flatten Get Inline InputFileBlockLength InputFileBlockStart InputFileName IsNull KnownNotNull
KnownNullable Lag Last Lead MapConcat MapEntries MapFilter MapFromArrays MapFromEntries MapKeys
MapValues MaxBy MinBy NthValue Nvl PercentRank PosExplode Rank Reverse Shuffle Slice SortArray
TransformKeys TransformValues TryElementAt TypeOf VariableReference WindowSpecDefinition ZipWith"""
_KINDS = {
    **{kind.lower(): kind for kind in _NAMED_ALIKE.split()},
    "aggregate": "ArrayAggregate",
    "array": "CreateArray",
    "exists": "ArrayExists",
    "filter": "ArrayFilter",
    "firstvalue": "First",
    "forall": "ArrayForAll",
    "ifnull": "Nvl",
    "lastvalue": "Last",
    "reduce": "ArrayAggregate",
    "transform": "ArrayTransform",
}

# In a skeleton, NUL stands for a node. All else is an operator, a keyword or a literal.
_PLAIN = r"(?:\0|(?:(?!CASE | WHEN | THEN | ELSE | END| else |if )[^\0])*)"
_CONDITION = r"(?:(?!CASE | WHEN | THEN ).)+"
_CASE = re.compile(rf"CASE((?: WHEN {_CONDITION} THEN {_PLAIN})+(?: ELSE {_PLAIN})?) END")
_IF = re.compile(rf"if (\0) ({_PLAIN}) else ({_PLAIN})$")
_SUFFIXES = ("ElementAt", "GetArrayStructFields", "GetStructField")
_BINARY = {" = ": "EqualTo", " <=> ": "EqualNullSafe", " AND ": "And", " OR ": "Or"}
_DECORATED = {"\0 \0": "WindowExpression", "\0 FILTER \0": "AggregateExpression"}


def named(kind: str, name: str, column: int) -> PlanNode:
    return PlanNode(kind, {"name": name, "exprId": {"id": column}})


def generic(arguments: Sequence[PlanNode]) -> PlanNode:
    return PlanNode("Expression", children=list(arguments))


def indexed(collection: PlanNode, index: PlanNode) -> PlanNode:
    return PlanNode("ElementAt", children=[collection, index])


def member(value: PlanNode, name: str) -> PlanNode:
    """Build a field access. Unless built right here, the value may be an array of structs."""
    is_struct = value.kind == "CreateNamedStruct"
    return PlanNode(
        "GetStructField" if is_struct else "GetArrayStructFields", {"name": name}, [value]
    )


def cast(value: PlanNode, target: str) -> PlanNode:
    try:
        return PlanNode("Cast", {"dataType": _as_json(parse_type(target))}, [value])
    except TypeSyntaxError:
        if "struct<" in target:
            raise _ambiguous("the fields of a cast") from None
        return generic([value])


def _as_json(data_type: DataType) -> Any:
    members = [(member.name, _as_json(member.type)) for member in data_type.members or ()]
    if data_type.name == "struct":
        return {"fields": [{"name": name, "type": inner} for name, inner in members]}
    return {f"{name}Type": inner for name, inner in members} or data_type.name


def combined(skeleton: str, parts: list[PlanNode]) -> PlanNode:
    """Build the expression from its parts and `skeleton`: its text, with NUL for each part."""
    if not parts:
        return PlanNode("Literal", {"value": None if skeleton == "null" else skeleton})
    if skeleton in ("\0", "distinct \0"):
        return parts[0]
    if skeleton in _DECORATED and (skeleton != "\0 \0" or parts[1].kind == "WindowSpecDefinition"):
        return PlanNode(_DECORATED[skeleton], children=parts)
    if found := _CASE.search(skeleton) or _IF.search(skeleton):
        return _with_conditional(found, parts)
    if skeleton == "NOT \0":
        return PlanNode("Not", children=parts)
    for operators in ((" AND ", " OR "), (" = ", " <=> ")):
        sides = re.split(f"({'|'.join(operators)})", skeleton)
        if len(sides) == 3:
            return PlanNode(_BINARY[sides[1]], children=_each_combined(sides[0::2], parts))
    return generic(parts)


def _with_conditional(found: re.Match[str], parts: list[PlanNode]) -> PlanNode:
    before, after = found.string[: found.start()], found.string[found.end() :]
    first, last = before.count("\0"), len(parts) - after.count("\0")
    if found.re is _IF:
        kind, pieces = "If", list(found.groups())
    else:
        kind, pieces = "CaseWhen", re.split(" WHEN | THEN | ELSE ", found[1])[1:]
    node = PlanNode(kind, children=_each_combined(pieces, parts[first:last]))
    # In `if (c) a else b.x`, the field may be one of `b` or of the whole conditional.
    node.fields["may_own_last_field"] = kind == "If" and node.children[2].kind in _SUFFIXES
    if after.startswith("\0"):
        raise _ambiguous("the elements of a CASE")
    while field := re.match(r"\.(\w+)", after):
        node, after = member(node, field[1]), after[field.end() :]
    return combined(f"{before}\0{after}", [*parts[:first], node, *parts[last:]])


def _each_combined(skeletons: Sequence[str], parts: list[PlanNode]) -> list[PlanNode]:
    remaining = iter(parts)
    return [combined(it, [next(remaining) for _ in range(it.count("\0"))]) for it in skeletons]


def call(name: str, arguments: list[PlanNode]) -> PlanNode:
    key = name.lower().replace("_", "")
    if build := _BUILDERS.get(key):
        return build(arguments)
    return PlanNode(_KINDS[key], children=arguments) if key in _KINDS else generic(arguments)


def _struct(arguments: list[PlanNode]) -> PlanNode:
    """Build a struct. A literal with ", " in it splits in two, which the check of names catches."""
    if len(arguments) % 2 or any(name.kind != "Literal" for name in arguments[0::2]):
        raise _ambiguous("the fields of a struct")
    return PlanNode("CreateNamedStruct", children=arguments)


def _by_position(kind: str, skipped: int = 0) -> Callable[[list[PlanNode]], PlanNode]:
    def build(arguments: list[PlanNode]) -> PlanNode:
        literals = [argument.kind == "Literal" for argument in arguments[skipped:]]
        if all(literals):
            return generic(arguments)
        if any(left and right for left, right in pairwise(literals)):
            raise _ambiguous(f"the arguments of {kind}")
        return PlanNode(kind, children=arguments)

    return build


def _lambda(arguments: list[PlanNode]) -> PlanNode:
    body, *rest = arguments
    if any(each.kind not in ("Literal", "NamedLambdaVariable") for each in rest):
        raise _ambiguous("the body of a lambda")
    return PlanNode("LambdaFunction", children=[body, *(it for it in rest if it.kind != "Literal")])


def _zipped(arguments: list[PlanNode]) -> PlanNode:
    half = len(arguments) // 2
    if len(arguments) % 2 or any(name.kind != "Literal" for name in arguments[half:]):
        raise _ambiguous("the names of zipped arrays")
    return PlanNode("ArraysZip", {"names": arguments[half:]}, arguments[:half])


def _field_step(kind: str, length: int) -> Callable[[list[PlanNode]], PlanNode]:
    def build(arguments: list[PlanNode]) -> PlanNode:
        if len(arguments) != length or arguments[0].kind != "Literal":
            raise _ambiguous("the name of a field")
        return PlanNode(kind, {"name": str(arguments[0].fields["value"])}, arguments[1:])

    return build


def _update_fields(arguments: list[PlanNode]) -> PlanNode:
    struct, *changes = arguments
    steps = [(change["name"], change.kind == "WithField") for change in changes]
    assignments = [change for change in changes if change.kind == "WithField"]
    return PlanNode("UpdateFields", {"steps": steps}, [struct, *assignments])


def _ambiguous(what: str) -> UntraceablePlanError:
    return UntraceablePlanError(f"{what} cannot be told apart in the text of the plan")


_BUILDERS: dict[str, Callable[[list[PlanNode]], PlanNode]] = {
    "arrayszip": _zipped,
    "dropfield": _field_step("DropField", 1),
    "lambdafunction": _lambda,
    "map": _by_position("CreateMap"),
    "namedstruct": _struct,
    "outer": lambda arguments: PlanNode("OuterReference", {"e": arguments[0]}),
    "stack": _by_position("Stack", skipped=1),
    "struct": _struct,
    "updatefields": _update_fields,
    "withfield": _field_step("WithField", 2),
}
