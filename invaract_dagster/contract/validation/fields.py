"""Checks of fields: their types, members, partitioning, waivers and constraints."""

from collections.abc import Iterator, Mapping
from itertools import product

from invaract_dagster.contract.model import BOUNDS, Field, folded_tag
from invaract_dagster.contract.types import (
    CONTAINERS,
    NUMERIC,
    TYPE_KEYWORDS,
    TypeSyntaxError,
    parse_type,
)
from invaract_dagster.contract.validation.common import duplicate_names, key_problems, repeats
from invaract_dagster.contract.values import exact_number
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.problems import Problem
from invaract_dagster.documents.scalars import as_value
from invaract_dagster.text import choose_from, nearest

CONSTRAINT_KEYS = {
    "equals": ("value",),
    "oneOf": ("values",),
    "range": BOUNDS,
    "length": ("exact", "min", "max"),
    "fieldRange": BOUNDS,
}
_NOT_IN_FIELD = {"fields": "to 'properties', which lists a struct's members"}
_TYPE_EXAMPLES = "Write a type such as string, long, decimal(18,2) or array<struct<id:long>>."
_FOREIGN_TYPES = {"text": "string", "str": "string", "bool": "boolean", "datetime": "timestamp"}


def field_problems(fields: list[Node], *, nested: bool = False) -> Iterator[Problem]:
    yield from duplicate_names(fields, "field")
    siblings = {field["name"].text or "": field for field in fields}
    for field in fields:
        yield from key_problems(field, Field, _NOT_IN_FIELD)
        yield from _type_problems(field["type"])
        for constraint in field["constraints"].items:
            yield from _constraint_problems(constraint, field, siblings)
        yield from _partition_key_problems(field, nested=nested)
        yield from _waiver_problems(field)
        if members := field["properties"].items:
            if _type_name(field) not in (None, "struct"):
                yield field["properties"].warning(
                    f"lists a struct's members, but the field is {field['type'].text!r}",
                    "Set 'type: struct', or put the members in the type: array<struct<id:long>>.",
                )
            yield from field_problems(members, nested=True)


def partition_problems(dataset: Node) -> Iterator[Problem]:
    fields = dataset["schema"]["fields"].items
    keys = [field for field in fields if field["partitioned"].boolean]
    for position, first in repeats(key["partitionKeyPosition"] for key in keys):
        yield position.error(f"repeats {first}", "Give each partition key its own position.")
    if keys and len(keys) == len(fields):
        yield keys[-1]["partitioned"].error(
            "every field is a partition key, which leaves no column to store",
            "Leave at least one field unpartitioned.",
        )
    # `dynamic` needs no keys: it also stands for `replaceWhere` on an unpartitioned table.
    mode = dataset["partitionOverwriteMode"]
    if not keys and (mode.text or "").strip().lower() == "static":
        yield mode.warning(
            "has no effect without partition keys",
            "Mark a field 'partitioned: true', or remove the mode.",
        )


def _partition_key_problems(field: Node, *, nested: bool) -> Iterator[Problem]:
    flag, position = field["partitioned"], field["partitionKeyPosition"]
    if flag.boolean and nested:
        yield flag.error("a nested field cannot be a partition key", "Use a top-level column.")
    elif flag.boolean and (_type_name(field) in CONTAINERS or field["properties"].items):
        yield flag.error(
            "an array, map or struct cannot be a partition key", "Use a column of a simple type."
        )
    if position.integer is None:
        return
    if position.integer < 1:
        yield position.error(f"is {position.integer}, which is below 1", "Number the keys from 1.")
    if not flag.boolean:
        yield position.warning(
            "has no effect on a field that is not partitioned",
            "Add 'partitioned: true', or remove the position.",
        )


def _type_problems(node: Node) -> Iterator[Problem]:
    if not (text := node.text) or not text.strip():
        return
    try:
        data_type = parse_type(text)
    except TypeSyntaxError as error:
        # Inside `{...}` YAML ends an unquoted value at a comma, which cuts `decimal(18,2)` short.
        is_cut = text.count("(") > text.count(")") or text.count("<") > text.count(">")
        quote = "Close its brackets, and inside {...} put a type that holds a comma in quotes."
        yield node.error(str(error), quote if is_cut else _TYPE_EXAMPLES)
        return
    names = dict.fromkeys([data_type.name, *(each.type.name for each in data_type.walk_members())])
    for name in (each for each in names if each.partition(" ")[0] not in TYPE_KEYWORDS):
        guess = _FOREIGN_TYPES.get(name) or nearest(name, TYPE_KEYWORDS)
        yield node.warning(
            f"{name!r} is not a known type, so it matches only an engine type of that very name",
            f"Did you mean {guess!r}?" if guess else _TYPE_EXAMPLES,
        )


def _waiver_problems(field: Node) -> Iterator[Problem]:
    if not (waivers := field["sensitivityWaivers"].items):
        return
    if field.key_path[0] == "inputs":
        yield field["sensitivityWaivers"].warning(
            "has no effect on an input", "Move it to the output field that this one feeds."
        )
    carried = {folded_tag(tag.text or "") for tag in field["sensitivityTags"].items}
    for tag in (waiver["tag"] for waiver in waivers):
        if tag.text and folded_tag(tag.text) in carried:
            yield tag.warning(
                f"waives {tag.text!r}, which the field also carries, so the tag goes on from here",
                "Remove the tag or the waiver.",
            )


def _type_name(field: Node) -> str | None:
    """Return the canonical name of a field's type, or None if the type does not parse."""
    try:
        return parse_type(field["type"].text or "").name
    except TypeSyntaxError:
        return None


def _constraint_problems(
    constraint: Node, field: Node, siblings: Mapping[str, Node]
) -> Iterator[Problem]:
    """Check one constraint. `siblings` are the fields of its dataset, or of its struct."""
    name = constraint["type"].text or ""
    if name not in CONSTRAINT_KEYS:
        if name.strip():
            yield constraint["type"].unknown_name("constraint type", CONSTRAINT_KEYS)
        return
    for key in constraint.keys:
        if key != "type" and key not in CONSTRAINT_KEYS[name]:
            remediation = choose_from(key, CONSTRAINT_KEYS[name])
            yield constraint[key].error(f"is not a key of {name!r}", remediation)
    if name == "equals":
        yield from _value_problems([constraint["value"]], field)
    elif name == "oneOf":
        yield from _one_of_problems(constraint["values"], field)
    elif name == "length":
        yield from _length_problems(constraint, field)
    elif name == "range":
        yield from _range_problems(constraint)
    else:
        yield from _field_range_problems(constraint, field, siblings)


def _one_of_problems(values: Node, field: Node) -> Iterator[Problem]:
    if not values.items:
        yield values.error("must be a list of at least one value", "Write 'values: [a, b]'.")
    yield from _value_problems(values.items, field)


def _value_problems(values: list[Node], field: Node) -> Iterator[Problem]:
    for value in values:
        if not value.is_given:
            yield value.error("needs a value", "Give one; quote it if you mean the text 'null'.")
    if (kind := _type_name(field)) is None:
        return
    scalars = (value for value in values if value.text is not None)
    if odd := next((value for value in scalars if _is_number(value) != (kind in NUMERIC)), None):
        if kind in NUMERIC:
            yield odd.warning(f"is not a number, but the field is {kind}", "Write a bare number.")
        else:
            yield odd.warning(f"is a number, but the field is {kind}", "Put it in quotes.")


def _is_number(node: Node) -> bool:
    value = as_value(node.value)
    return isinstance(value, int | float) and not isinstance(value, bool)


def _length_problems(constraint: Node, field: Node) -> Iterator[Problem]:
    exact, low, high = (constraint[key] for key in CONSTRAINT_KEYS["length"])
    given = [bound for bound in (exact, low, high) if bound.is_given]
    if not given:
        yield constraint.error("has no bound", "Give 'exact', or 'min', 'max' or both.")
    for bound in given:
        if bound.integer is None or bound.integer < 0:
            yield bound.error("must be a whole number from 0", "Give a number of characters.")
    if exact.is_given and len(given) > 1:
        yield exact.error("cannot stand with 'min' or 'max'", "Keep 'exact' or the range.")
    if low.integer is not None and high.integer is not None and low.integer > high.integer:
        yield low.error("is above 'max'", "Swap or correct the bounds.")
    if (kind := _type_name(field)) not in (None, "string"):
        yield constraint.warning(
            f"'length' applies to strings, but the field is {kind}", "Use 'range', or remove it."
        )


def _bound_problems(constraint: Node) -> Iterator[Problem]:
    if not _bounds(constraint):
        yield constraint.error("has no bound", "Give 'gte' or 'gt', 'lte' or 'lt', or one of each.")
    for inclusive, exclusive in (("gte", "gt"), ("lte", "lt")):
        if constraint[inclusive].is_given and constraint[exclusive].is_given:
            yield constraint[exclusive].error(f"cannot stand with {inclusive!r}", "Keep one.")


def _bounds(constraint: Node) -> list[Node]:
    return [constraint[key] for key in BOUNDS if constraint[key].is_given]


def _range_problems(constraint: Node) -> Iterator[Problem]:
    yield from _bound_problems(constraint)
    for bound in _bounds(constraint):
        if not _is_numeric_text(bound.text or ""):
            yield bound.error(
                "must be a number", "Write a number, or use 'fieldRange' to compare with a field."
            )
    for lower, upper in product(("gte", "gt"), ("lte", "lt")):
        low, high = constraint[lower].text or "", constraint[upper].text or ""
        if _is_numeric_text(low) and _is_numeric_text(high):
            width = exact_number(high) - exact_number(low)
            if width < 0 or (width == 0 and (lower, upper) != ("gte", "lte")):
                yield constraint[lower].warning(
                    f"leaves no number within {upper!r}", "Swap or correct the bounds."
                )


def _is_numeric_text(text: str) -> bool:
    try:
        exact_number(text)
    except ValueError:
        return False
    return True


def _field_range_problems(
    constraint: Node, field: Node, siblings: Mapping[str, Node]
) -> Iterator[Problem]:
    yield from _bound_problems(constraint)
    if (kind := _type_name(field)) and kind not in NUMERIC:
        yield constraint.warning(
            f"'fieldRange' applies to numbers, but the field is {kind}", "Remove it."
        )
    for bound in _bounds(constraint):
        if not (name := bound.text) or not name.strip():
            yield bound.error("must be the name of a field", "Name another field of this dataset.")
        else:
            yield from _sibling_problems(bound, name, field, siblings)


def _sibling_problems(
    bound: Node, name: str, field: Node, siblings: Mapping[str, Node]
) -> Iterator[Problem]:
    if name == field["name"].text:
        yield bound.warning("compares the field with itself", "Name another field.")
    elif name not in siblings:
        yield bound.warning(f"{name!r} is not a field beside this one", choose_from(name, siblings))
    elif (kind := _type_name(siblings[name])) and kind not in NUMERIC:
        yield bound.warning(f"{name!r} is {kind}, not a number", "Name a numeric field.")
