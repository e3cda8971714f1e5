"""Converts between constraints and a property's `logicalTypeOptions`, `enum` and `quality`."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from invaract_dagster.contract.model import Field
from invaract_dagster.contract.types import CONTAINERS, NUMERIC, DataType
from invaract_dagster.contract.validation.fields import field_problems
from invaract_dagster.contract.values import exact_number
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.scalars import as_value, unquoted_scalar
from invaract_dagster.odcs.custom_properties import Keys, custom_property
from invaract_dagster.odcs.reading import Reading

_BOUND_OPTIONS = {
    "gte": "minimum",
    "gt": "exclusiveMinimum",
    "lte": "maximum",
    "lt": "exclusiveMaximum",
}
_OPERATOR_PREFIXES = ("mustBe", "mustNotBe")
_NOT_BLOCKING = ("info", "warn", "warning")


def forbids_null(node: Node, reading: Reading) -> bool:
    """Return whether a quality rule of the property allows no null."""
    rules = list(_strict_rules(node, "nullValues", "nullCheck"))
    reading.use(*rules)
    return bool(rules)


def _strict_rules(node: Node, *metrics: str) -> Iterator[Node]:
    """Yield the quality rules of those metrics that not one row may break."""
    for rule in node["quality"].items:
        limits = {it: _number(rule[it]) for it in rule.keys if it.startswith(_OPERATOR_PREFIXES)}
        strict = [{}, {"mustBe": 0}, {"mustBeLessOrEqualTo": 0}]
        if rule["unit"].text in (None, "rows"):
            strict.append({"mustBeLessThan": 1})
        is_blocking = (rule["severity"].text or "").lower() not in _NOT_BLOCKING
        if (
            (rule["metric"].text or rule["rule"].text) in metrics
            and limits in strict
            and is_blocking
        ):
            yield rule


def _number(node: Node) -> Any:
    value = as_value(unquoted_scalar((node.text or "").strip()))
    with suppress(ValueError):
        exact_number(value)
        return None if isinstance(value, str) else value
    return None


def imported_constraints(node: Node, data_type: DataType, reading: Reading) -> list[Keys]:
    """Return the property's constraints. One that does not suit its type is left out."""
    options, found = node["logicalTypeOptions"], []
    candidates = list(_value_lists(node, data_type))
    if data_type.name in NUMERIC:
        candidates.append(_range(options))
    if data_type.name == "string":
        candidates.append(_length(options))
    for constraint, sources in candidates:
        field = {"name": "field", "type": data_type.name, "constraints": [constraint]}
        if data_type.name not in CONTAINERS and not any(field_problems([Node(field)])):
            reading.use(*sources)
            found.append(constraint)
    return found


def _value_lists(node: Node, data_type: DataType) -> Iterator[tuple[Keys, list[Node]]]:
    def value(item: Node) -> object:
        if data_type.name == "boolean":
            return item.boolean
        return _number(item) if data_type.name in NUMERIC else item.text

    lists = [(it, [it]) for it in (node["enum"], node["logicalTypeOptions"]["enum"])]
    custom = custom_property(node, "enum")
    lists.append((custom["value"], [custom]))
    for rule in _strict_rules(node, "invalidValues", "validValues"):
        listed = rule["arguments"]["validValues"]
        others = [rule[key] for key in rule.keys if key != "arguments"]
        lists.append((listed if listed.is_given else rule["validValues"], [listed, *others]))
    for listed, sources in lists:
        if items := [it["value"] if it.keys else it for it in listed.items]:
            yield {"type": "oneOf", "values": [value(it) for it in items if it.is_given]}, sources


def _range(options: Node) -> tuple[Keys, list[Node]]:
    keys: Keys = {"type": "range"}
    sources = []
    for inclusive, exclusive, sign in (("gte", "gt", 1), ("lte", "lt", -1)):
        plain, strict = (options[_BOUND_OPTIONS[key]] for key in (inclusive, exclusive))
        bound, strict_bound = _number(plain), _number(strict)
        if strict.boolean and bound is not None:  # ODCS 3.0 has a flag where 3.1 has a number.
            strict_bound = bound
        if strict_bound is not None and (bound is None or sign * strict_bound >= sign * bound):
            keys[exclusive] = strict_bound
        elif bound is not None:
            keys[inclusive] = bound
        sources += [it for it, n in ((plain, bound), (strict, strict_bound)) if n is not None]
    return keys, sources


def _length(options: Node) -> tuple[Keys, list[Node]]:
    nodes = {"min": options["minLength"], "max": options["maxLength"]}
    keys = {key: it.integer for key, it in nodes.items() if it.integer is not None}
    sources = [nodes[key] for key in keys]
    if len(keys) == 2 and keys["min"] == keys["max"]:
        keys = {"exact": keys["min"]}
    return {"type": "length", **keys}, sources


def exported_constraints(field: Field) -> Keys:
    """Return the keys of an ODCS property that state the field's constraints."""
    options: Keys = {}
    quality = []

    def limit(option: str, node: Node) -> None:
        if (number := _number(node)) is not None:
            tightest = max if "min" in option.lower() else min
            options[option] = tightest(number, options.get(option, number))

    for rule in field.constraints:
        keys = Node(rule.properties)
        if rule.type == "range" and field.data_type.name in NUMERIC:
            for key, option in _BOUND_OPTIONS.items():
                limit(option, keys[key])
        elif rule.type == "length" and field.data_type.name == "string":
            for key in ("min", "max"):
                limit(f"{key}Length", keys["exact"] if keys["exact"].is_given else keys[key])
        elif rule.type in ("equals", "oneOf"):
            arguments = {"validValues": keys["values"].value or [keys["value"].value]}
            quality.append(
                {"type": "library", "metric": "invalidValues", "arguments": arguments, "mustBe": 0}
            )
    found = {"logicalTypeOptions": options, "quality": quality}
    return {key: value for key, value in found.items() if value}
