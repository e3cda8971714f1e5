"""Builds the operators that Spark prints between or before their operands, such as `+` and CASE.

They are read from a skeleton: the text of an expression, with a NUL in place of each part that has
been read already, which is a column, a call or something in brackets.
"""

import re
from collections.abc import Sequence

from invaract_dagster.plan.expressions import Expression, FieldAccess, FunctionCall, Subquery
from invaract_dagster.spark.connect.explain.details import USES_ANSI_MODE
from invaract_dagster.spark.connect.explain.outline import ambiguous
from invaract_dagster.spark.connect.explain.strings import OPERATOR, Literals

LIST = "list"
"""The function of the items of an IN, until the IN itself is read."""

_INNERMOST_CASE = re.compile(r"CASE((?: WHEN (?:(?!CASE WHEN ).)+?)) END\b")
_CASE_WORD = re.compile(" (WHEN|THEN|ELSE) ")
_IF = re.compile(r"if (\0) ((?:(?!if ).)+?) else (.+)")
_LAST_VALUE_OF_IF = re.compile(r"[^ .[]+|-?[0-9.E]+")
_LOOSEST_FIRST = (" (AND|OR) ", " (=|<=>) ", OPERATOR)
_SORT_ORDER = re.compile(r"(.+)( (?:ASC|DESC) NULLS (?:FIRST|LAST))")


def field_of(value: Expression, name: str) -> FieldAccess:
    """Build a field access. Unless built right here, the value may be an array of structs."""
    may_be_array = value.function != "named_struct"
    return FieldAccess([value], name, may_be_of_array=may_be_array, label=name.lower())


def operation(
    skeleton: str, parts: list[Expression], literals: Literals, *, is_bracketed: bool = False
) -> Expression:
    """Build an expression. Spark puts brackets around each operator that has two sides."""
    while parts and (case := _INNERMOST_CASE.search(skeleton)):
        skeleton, parts = _with_case_as_part(case, parts, literals)
    skeleton = skeleton.removesuffix(": boolean") if parts else skeleton
    if skeleton == "\0":
        return parts[0]
    for operators in _LOOSEST_FIRST if is_bracketed else ():
        if len(pieces := re.split(operators, skeleton)) == 3:
            call = FunctionCall(pieces[1].lower(), _operands(pieces[::2], parts, literals))
            call.is_certain = len(re.findall(OPERATOR, skeleton)) == 1
            call.details = USES_ANSI_MODE if pieces[1] in "+-*/%" else call.details
            return call
    if not parts:
        return literals.literal(skeleton)
    found = None if is_bracketed else _unbracketed(skeleton, parts, literals)
    return found or FunctionCall("", parts, label=skeleton, is_certain=False)


def _operands(
    skeletons: Sequence[str], parts: list[Expression], literals: Literals
) -> list[Expression]:
    remaining = iter(parts)
    return [
        operation(skeleton, [next(remaining) for _ in range(skeleton.count("\0"))], literals)
        for skeleton in skeletons
    ]


def _with_case_as_part(
    found: re.Match[str], parts: list[Expression], literals: Literals
) -> tuple[str, list[Expression]]:
    before, after = found.string[: found.start()], found.string[found.end() :]
    first, last = before.count("\0"), len(parts) - after.count("\0")
    _, *pieces = _CASE_WORD.split(found[1])
    case: Expression = FunctionCall("", parts[first:last], label=found[0], is_certain=False)
    if re.fullmatch("(WHENTHEN)+(ELSE)?", "".join(pieces[::2])):
        case = FunctionCall("case", _operands(pieces[1::2], parts[first:last], literals))
    if after.startswith("\0"):
        raise ambiguous("the elements of a CASE")
    while field := re.match(r"\.(\w+)", after):
        case, after = field_of(case, field[1]), after[field.end() :]
    return f"{before}\0{after}", [*parts[:first], case, *parts[last:]]


def _unbracketed(skeleton: str, parts: list[Expression], literals: Literals) -> Expression | None:  # noqa: C901
    """Read an operator that has nothing around it. It is certain if only one reading fits."""

    def call(function: str, *skeletons: str, is_certain: bool = True) -> FunctionCall:
        return FunctionCall(function, _operands(skeletons, parts, literals), is_certain=is_certain)

    if found := _SORT_ORDER.fullmatch(skeleton):
        return FunctionCall("sort_order", _operands([found[1]], parts, literals), label=found[2])
    if skeleton.endswith(" \0") and parts[-1].function == "window_spec":
        return call("over", skeleton[: -len(" \0")], "\0")
    if skeleton == "\0 FILTER \0":
        function, condition = parts
        if function.function != "aggregated":
            return FunctionCall("aggregated", parts, is_certain=False)
        function.arguments = [*function.arguments, condition]
        return function
    if skeleton.startswith("if "):
        # What follows the last value could apply to that, or to the whole IF.
        last = skeleton.rpartition(" else ")[2]
        has_suffix = last == "\0" and parts[-1].function in ("element_at", "field")
        is_certain = _LAST_VALUE_OF_IF.fullmatch(last) is not None and not has_suffix
        found = _IF.fullmatch(skeleton)
        return found and call("if", *found.groups(), is_certain=is_certain)
    if skeleton.startswith("NOT "):
        is_plain = len(re.findall(" IN | R?LIKE |if ", skeleton)) <= ("if " not in skeleton)
        return call("not", skeleton[len("NOT ") :], is_certain=is_plain)
    if (found := re.fullmatch(r"(\S+) IN \0", skeleton)) and parts[-1].function == LIST:
        (value,), items = _operands([found[1]], parts, literals), parts[-1].arguments
        is_list = not any(isinstance(item, Subquery) for item in items)
        return FunctionCall("in" if is_list else "in_subquery", [value, *items])
    if found := re.fullmatch(r"(\S+) LIKE ([^\0]*)", skeleton):
        return call("like", *found.groups())
    if re.fullmatch(r"-\S+", skeleton):
        return call("negative", skeleton[1:])
    return None
