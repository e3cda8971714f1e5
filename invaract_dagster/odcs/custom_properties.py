"""Keeps what ODCS has no key for in the `customProperties` of an exported element.

The property `invaract` holds our keys. Where one of them says more exactly what a native key says,
`invaractInPlaceOf` holds what the native key gave. If that key gives something else on import, it
has been edited, and the edit wins.
"""

from typing import Any

from invaract_dagster.documents.nodes import Node
from invaract_dagster.documents.scalars import as_value
from invaract_dagster.odcs.reading import Reading

Keys = dict[str, Any]

KEPT = "invaract"
IN_PLACE_OF = "invaractInPlaceOf"
_MERGED_BY_KEY = ("extensions", "csv")
_ABSENT = object()


def custom_property(element: Node, name: str) -> Node:
    """Return the element's entry of that name, with its `value`, or else an empty node."""
    entries = element["customProperties"].items
    return next((entry for entry in entries if entry["property"].text == name), Node(None))


def kept_keys(element: Node, name: str = KEPT) -> Keys:
    value = custom_property(element, name)["value"]
    return as_value(value.value) if value.keys else {}


def keep(element: Keys, keys: Keys, name: str = KEPT) -> None:
    """Add keys to that custom property of an element that is being exported."""
    entries = element.setdefault("customProperties", [])
    if not any(entry["property"] == name for entry in entries):
        entries.append({"property": name, "value": {}})
    next(entry for entry in entries if entry["property"] == name)["value"].update(keys)


def keep_differences(element: Keys, exact: Keys, imported: Keys) -> None:
    """Add what it takes for an element that gives `imported` to give `exact`."""
    if kept := _differing_keys(exact, imported):
        keep(element, kept)
    if in_place_of := _differing_keys(imported, exact):
        keep(element, in_place_of, IN_PLACE_OF)


def _differing_keys(keys: Keys, other: Keys, by_key: tuple[str, ...] = _MERGED_BY_KEY) -> Keys:
    found = {key: value for key, value in keys.items() if other.get(key, _ABSENT) != value}
    for key in filter(other.__contains__, by_key):
        if inner := _differing_keys(found.pop(key, {}), other[key], ()):
            found[key] = inner
    return found


def restore_keys(native: Keys, element: Node, reading: Reading) -> Keys:
    """Return what the native keys gave, with the kept keys that no edit has outdated."""
    for entry in (custom_property(element, name) for name in (KEPT, IN_PLACE_OF)):
        if isinstance(entry["value"].value, dict):
            reading.use(entry)
    kept, before = kept_keys(element), kept_keys(element, IN_PLACE_OF)
    keys = _merge_keys(native, kept, before)
    for key in _MERGED_BY_KEY:
        each = [side.get(key, {}) for side in (native, kept, before)]
        if key in native and all(isinstance(side, dict) for side in each):
            keys[key] = _merge_keys(*each)
    if "constraints" in kept and native.get("constraints") != before.get("constraints"):
        by_type = _merge_keys(*(_constraints_by_type(side) for side in (native, kept, before)))
        keys["constraints"] = [each for group in by_type.values() for each in group]
    return keys


def _merge_keys(native: Keys, kept: Keys, before: Keys) -> Keys:
    keys = dict(native)
    for key in {**kept, **before}:
        if native.get(key, _ABSENT) == before.get(key, _ABSENT):
            keys[key] = kept.get(key, _ABSENT)
    return {key: value for key, value in keys.items() if value is not _ABSENT}


def _constraints_by_type(keys: Keys) -> Keys:
    """Group a field's constraints, so that an edit of its range leaves the others as they are."""
    groups: Keys = {}
    for constraint in Node(keys)["constraints"].items:
        kind = constraint["type"].text or ""
        groups.setdefault("oneOf" if kind == "equals" else kind, []).append(constraint.value)
    return groups
