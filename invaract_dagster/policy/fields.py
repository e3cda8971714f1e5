"""Reads the names and types of fields, for the built-in policy types."""

from collections.abc import Iterable, Iterator

from invaract_dagster.contract import Field
from invaract_dagster.contract.compatibility.fields import accepts_type
from invaract_dagster.contract.model import walk_fields
from invaract_dagster.contract.types import DataType, Member, TypeSyntaxError


def all_names(fields: Iterable[Field]) -> Iterator[tuple[str, str]]:
    """Yield each dotted path and its last name, also of members that only a type spells out."""
    for path, field, _ in walk_fields(fields):
        yield ".".join(path), field.name
        if "<" in field.type:
            yield from _member_names(_whole_type(field), ".".join(path))


def _member_names(tree: DataType, path: str) -> Iterator[tuple[str, str]]:
    for member in tree.members or ():
        if tree.name == "struct":
            yield f"{path}.{member.name}", member.name
        yield from _member_names(member.type, f"{path}.{member.name}")


def has_type(field: Field, wanted: DataType) -> bool:
    return accepts_type(wanted, _whole_type(field))


def _whole_type(field: Field) -> DataType:
    try:
        tree = field.data_type
    except TypeSyntaxError:
        return DataType(field.type)
    if tree == DataType("struct") and field.properties:
        members = (Member(member.name, _whole_type(member)) for member in field.properties)
        return DataType("struct", members=tuple(members))
    return tree
