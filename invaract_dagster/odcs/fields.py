"""Converts between fields and the properties of an ODCS object."""

from collections.abc import Iterator

from invaract_dagster.contract.model import Field
from invaract_dagster.contract.types import CONTAINERS, DataType
from invaract_dagster.contract.validation.common import duplicate_names
from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.scalars import as_spelled_value
from invaract_dagster.odcs.column_types import logical_type, outer_type, whole_type
from invaract_dagster.odcs.constraints import (
    exported_constraints,
    forbids_null,
    imported_constraints,
)
from invaract_dagster.odcs.custom_properties import (
    Keys,
    custom_property,
    keep,
    keep_differences,
    kept_keys,
    restore_keys,
)
from invaract_dagster.odcs.physical_types import known_type, parsed_type
from invaract_dagster.odcs.reading import Reading

_MOST_LEVELS_LISTED = 20


def imported_columns(table: Node, reading: Reading) -> list[Keys]:
    """Return the fields of an object. Partition keys that no contract can have are dropped."""
    name = table["name"].text or ""
    fields = _fields(table, reading, name, DataType("struct"), is_nested=False)
    keys = [field for field in fields if field.get("partitioned")]
    placed = [key for key in keys if isinstance(key.get("partitionKeyPosition"), int)]
    positions = [key["partitionKeyPosition"] for key in placed]
    if 0 in positions:  # Some tools count from 0.
        for key in placed:
            key["partitionKeyPosition"] += 1
    dropped: tuple[str, ...] = ()
    if keys and len(keys) == len(fields):
        dropped = ("partitioned", "partitionKeyPosition")
        reading.note("every column is a partition key, so none was marked as one", name)
    elif len(set(positions)) < len(positions):
        dropped = ("partitionKeyPosition",)
        reading.note("partition keys share a position, so they go in the columns' order", name)
    return [{key: value for key, value in field.items() if key not in dropped} for field in fields]


def _fields(
    parent: Node, reading: Reading, path: str, struct: DataType, *, is_nested: bool
) -> list[Keys]:
    children = parent["properties"].items
    named = [
        child["physicalName"] if child["physicalName"].text else child["name"] for child in children
    ]
    owners = (Node({"name": node.value}, node.key_path[:-1]) for node in named)
    reading.errors += duplicate_names(owners, "column")
    known = {member.name: member.type for member in struct.members or ()}
    fields = [_field(child, reading, path, known, is_nested=is_nested) for child in children]
    present = parent["logicalTypeOptions"]["required"]
    for child, field in zip(children, fields, strict=True):
        if present.items:  # The object need not have the properties that the list leaves out.
            field.setdefault("required", False)
        for name in present.items:
            if name.text == child["name"].text:
                reading.use(name)
                field["required"] = True
    listed = {str(field.get("name")).lower() for field in fields}
    unlisted = () if reading.is_exported else [name for name in known if name.lower() not in listed]
    return [*fields, *({"name": name, "type": str(known[name])} for name in unlisted)]


def _field(
    node: Node, reading: Reading, parent: str, known: dict[str, DataType], *, is_nested: bool
) -> Keys:
    name = reading.name(node)
    path = f"{parent}.{name}"
    data_type = outer_type(node, reading, path, known.get(name))
    # An exported `struct<a:int>` lists its members as properties, and goes back into one type.
    spelling = Node(kept_keys(node))["type"].text
    is_one_type = spelling is not None and data_type.members is None
    field: Keys = {"name": name}
    if data_type.name == "struct" and node["properties"].items and not is_one_type:
        field["properties"] = _fields(node, reading, path, data_type, is_nested=True)
        data_type, inner_tags = DataType("struct"), []
        is_as_written = True
    else:
        outer, data_type = data_type, whole_type(data_type, node, reading, path)
        inner_tags = list(_inner_tags(node, reading))
        is_as_written = outer == data_type
    field["type"] = _type_text(node, data_type, spelling, reading.is_exported and is_as_written)
    is_required = reading.flag(node["required"]) | forbids_null(node, reading)
    # In ODCS, a column that is not required may hold nulls, but it is still there.
    field |= {"required": True, "nullable": False} if is_required else {"nullable": True}
    optional = {
        "description": reading.text(node["description"]),
        "sensitivityTags": list(dict.fromkeys([*_tags(node, reading), *inner_tags])),
        "constraints": imported_constraints(node, data_type, reading),
        "examples": [as_spelled_value(example.value) for example in node["examples"].items],
    }
    reading.use(*node["examples"].items)
    field |= {key: value for key, value in optional.items() if value}
    if not is_nested and data_type.name not in CONTAINERS and reading.flag(node["partitioned"]):
        field["partitioned"] = True
        if (position := node["partitionKeyPosition"]).integer is not None and position.integer >= 0:
            reading.use(position)
            field["partitionKeyPosition"] = position.integer
    return restore_keys(field, node, reading)


def _type_text(node: Node, data_type: DataType, spelling: str | None, is_as_written: bool) -> str:
    """Return the type's text, as an exported contract spelled it unless it has been edited."""
    physical = node["physicalType"].text
    if spelling and (spelling == physical or parsed_type(spelling) == data_type):
        return spelling
    if physical and is_as_written and known_type(physical):
        return physical
    return data_type.text(nullability=True)


def _tags(node: Node, reading: Reading) -> list[str]:
    tags = (reading.text(node["classification"]) or "").split(",")
    if (flag := custom_property(node, "pii"))["value"].boolean:  # as datacontract-cli marks it
        reading.use(flag)
        tags.append("pii")
    return [tag.strip() for tag in tags if tag.strip()]


def _inner_tags(node: Node, reading: Reading) -> Iterator[str]:
    """Yield the tags of what lies within a column's type, which only the column can carry."""
    for child in (
        *node["properties"].items,
        node["items"],
        node["map"]["key"],
        node["map"]["value"],
    ):
        if child.keys:
            yield from _tags(child, reading)
            yield from _inner_tags(child, reading)


def exported_property(field: Field, *, is_nested: bool = False) -> Keys:
    """Return the ODCS property that imports as this very field."""
    has_properties = field.data_type.name == "struct" and bool(field.properties)
    element: Keys = {"name": field.name, "logicalType": logical_type(field.data_type)}
    element["physicalType"] = field.type
    if known_type(field.type) and not has_properties and field.data_type.members:
        element |= _type_keys(field.data_type, 0)
    optional = {
        "description": field.description,
        "required": not field.nullable,
        "partitioned": field.partitioned,
        "partitionKeyPosition": field.partitioned and field.partition_key_position,
        "classification": ", ".join(field.sensitivity_tags),
        "examples": list(field.examples),
    }
    element |= {key: value for key, value in optional.items() if value}
    element |= exported_constraints(field)
    if has_properties:
        element["properties"] = [
            exported_property(member, is_nested=True) for member in field.properties
        ]

    def imported() -> Keys:
        return _field(Node(element), Reading(is_exported=True), "", {}, is_nested=is_nested)

    if (native := imported())["type"] != field.type:
        keep(element, {"type": field.type})
        native = imported()
    keep_differences(element, field_keys(field), native)
    return element


def _type_keys(data_type: DataType, depth: int) -> Keys:
    """Spell a type's members as `items` or `properties` alone, so that an edit has one place."""
    keys: Keys = {"logicalType": logical_type(data_type)}
    members = data_type.members or ()
    is_listable = bool(members) and all(member.name.strip() for member in members)
    if not is_listable or data_type.name == "map" or depth > _MOST_LEVELS_LISTED:
        return keys | {"physicalType": data_type.text(nullability=True)}
    keys["physicalType"] = data_type.name
    inner = [
        _type_keys(member.type, depth + 1) | ({} if member.nullable else {"required": True})
        for member in members
    ]
    if data_type.name == "array":
        return keys | {"items": inner[0]}
    pairs = zip(members, inner, strict=True)
    return keys | {"properties": [{"name": member.name} | each for member, each in pairs]}


def field_keys(field: Field) -> Keys:
    """Return a field's keys in the form that an import gives them."""
    keys = field.model_dump(mode="json", by_alias=True, exclude={"properties"})
    keys["properties"] = list(map(field_keys, field.properties))
    stated = ("nullable",) if field.required is None else ("required", "nullable")
    return {
        key: value for key, value in keys.items() if key in stated or value not in (None, False, [])
    }
