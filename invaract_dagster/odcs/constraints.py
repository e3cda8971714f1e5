"""Converts between constraints and a property's `logicalTypeOptions`, `enum` and `quality`."""

from collections.abc import Iterator
from typing import Any

from invaract_dagster.contract.constraints.base import OdcsProperty
from invaract_dagster.contract.constraints.fields import known_kinds
from invaract_dagster.contract.constraints.kinds import KINDS
from invaract_dagster.contract.model import Field
from invaract_dagster.contract.types import CONTAINERS, NUMERIC, DataType
from invaract_dagster.contract.validation.fields import field_problems
from invaract_dagster.contract.values import plain_number
from invaract_dagster.documents.nodes import Node
from invaract_dagster.odcs.custom_properties import Keys, custom_property
from invaract_dagster.odcs.reading import Reading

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
        operators = (key for key in rule.keys if key.startswith(_OPERATOR_PREFIXES))
        limits = {key: plain_number(rule[key].text) for key in operators}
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


def imported_constraints(node: Node, data_type: DataType, reading: Reading) -> list[Keys]:
    """Return the property's constraints. One that does not suit its type is left out."""
    source = OdcsProperty(node["logicalTypeOptions"], list(_value_lists(node, data_type)))
    found = []
    for kind in () if data_type.name in CONTAINERS else KINDS.values():
        for keys, used in kind.from_odcs(source, data_type):
            constraint = {"type": kind.name, **keys}
            field = {"name": "field", "type": data_type.name, "constraints": [constraint]}
            if not any(field_problems([Node(field)])):
                reading.use(*used)
                found.append(constraint)
    return found


def _value_lists(node: Node, data_type: DataType) -> Iterator[tuple[list[Any], list[Node]]]:
    """Yield each list of valid values that the property has, with the nodes that state it."""

    def value(item: Node) -> object:
        if data_type.name == "boolean":
            return item.boolean
        return plain_number(item.text) if data_type.name in NUMERIC else item.text

    lists = [(enum, [enum]) for enum in (node["enum"], node["logicalTypeOptions"]["enum"])]
    custom = custom_property(node, "enum")
    lists.append((custom["value"], [custom]))
    for rule in _strict_rules(node, "invalidValues", "validValues"):
        listed = rule["arguments"]["validValues"]
        others = [rule[key] for key in rule.keys if key != "arguments"]
        lists.append((listed if listed.is_given else rule["validValues"], [listed, *others]))
    for listed, used in lists:
        if items := [item["value"] if item.keys else item for item in listed.items]:
            yield [value(item) for item in items if item.is_given], used


def exported_constraints(field: Field) -> Keys:
    """Return the keys of an ODCS property that state the field's constraints.

    Where two constraints set one minimum or one maximum, the tighter of them is stated.
    """
    options: Keys = {}
    quality = []
    for kind, keys in known_kinds(field.constraints):
        exported = kind.to_odcs(keys, field.data_type)
        quality += exported.get("quality", [])
        for option, value in exported.get("logicalTypeOptions", {}).items():
            if value is not None:
                tighter = max if "min" in option.lower() else min
                options[option] = tighter(value, options.get(option, value))
    found = {"logicalTypeOptions": options, "quality": quality}
    return {key: value for key, value in found.items() if value}
