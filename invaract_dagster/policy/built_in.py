"""The built-in policy types. Each is a function that returns its subject's breach, or None."""

from __future__ import annotations

import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Annotated, Any, NamedTuple, TypeVar

from pydantic import AfterValidator, BeforeValidator

from invaract_dagster.contract import Contract, Dataset, DatasetType
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import canonical_location, is_absolute, table_key
from invaract_dagster.contract.model import walk_fields
from invaract_dagster.contract.types import TypeSyntaxError, parse_type
from invaract_dagster.documents import Boolean, DocumentModel, KeyPath, Name, Text
from invaract_dagster.documents.models import mistake
from invaract_dagster.documents.scalars import as_text
from invaract_dagster.policy.blocks import ControlTable, OneOrMore
from invaract_dagster.policy.fields import all_names, has_type
from invaract_dagster.text import quoted_list

_POSIX_CLASSES = {
    "Lower": "a-z",
    "Upper": "A-Z",
    "Alpha": "a-zA-Z",
    "Digit": "0-9",
    "Alnum": "a-zA-Z0-9",
    "XDigit": "0-9a-fA-F",
    "ASCII": r"\x00-\x7f",
}
_TOKEN = re.compile(r"\\p\{(\w+)\}|\\Q(.*?)(?:\\E|\Z)|\\.|\(\?<(?=[A-Za-z])|.", re.DOTALL)
_RESPELLED = {r"\z": r"\Z", "(?<": "(?P<"}


@lru_cache(maxsize=1024)
def compile_pattern(pattern: str) -> re.Pattern[str]:
    r"""Raises `re.error`, also for what the two engines read differently. `\w` is ASCII."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return re.compile(_for_python(pattern), re.ASCII)
    except (Warning, ValueError, OverflowError, RecursionError) as error:
        raise re.error(str(error)) from error


def _for_python(pattern: str) -> str:
    parts = []
    in_class = False
    for token in _TOKEN.finditer(pattern):
        text = token[0]
        if members := _POSIX_CLASSES.get(token[1]):
            parts.append(members if in_class else f"[{members}]")
        elif token[2] is not None:
            parts.append(re.escape(token[2]))
        elif in_class and text == "[":
            raise re.error(r"a class inside a class is not supported; write \[ for a bracket")
        else:
            parts.append(text if in_class else _RESPELLED.get(text, text))
            in_class = text == "[" or (in_class and text != "]")
    return "".join(parts)


def _regex(pattern: str) -> str:
    try:
        compile_pattern(pattern)
    except re.error as error:
        raise mistake(
            f"{pattern!r} is not a usable regular expression: {error.msg}",
            "Write it in single quotes, in the syntax of Python's re, such as '[a-z][a-z0-9_]*'.",
        ) from error
    return pattern


def _column_type(text: str) -> str:
    try:
        parse_type(text)
    except TypeSyntaxError as error:
        raise mistake(str(error), "Spell it as in a contract, such as decimal(18,2).") from error
    return text


_Role = Annotated[DatasetType, BeforeValidator(lambda role: str(role).strip().upper())]


class NoKeys(DocumentModel):
    pass


class CatalogKeys(DocumentModel):
    technology: Name | None = None
    """The exact catalog technology, such as hive. Absent: any."""


class FieldKeys(DocumentModel):
    name: Name
    """The exact name of a top-level field."""
    field_type: Annotated[Name, AfterValidator(_column_type)] | None = None
    """Its type, in any spelling. Absent: any."""


class NamingKeys(DocumentModel):
    pattern: Annotated[Name, AfterValidator(_regex)]
    """A regular expression that every field name, nested too, must match in full."""


class FormatKeys(DocumentModel):
    formats: OneOrMore[Name]
    """The formats allowed, in any case."""


class DatasetTypeKeys(DocumentModel):
    types: OneOrMore[_Role] | None = None
    """Those allowed of DATA_ASSET, SOURCE and CONTROL. Absent: any."""


class LocationKeys(DocumentModel):
    catalogs: OneOrMore[Name] | None = None
    """Catalogs whose name makes a table's location absolute."""


class TagKeys(DocumentModel):
    tags: OneOrMore[Name] | None = None
    """The forbidden tags, in any case. Absent: pii and financial."""


class RegistrationKeys(DocumentModel):
    require_registration: Boolean = True
    """If false, only the requiredFields of registered tables are checked."""


class ExtensionKeys(DocumentModel):
    key: Name
    """A key of the contract's extensions."""
    value: Text | None = None
    """Its value, as text. Absent: any."""


class ExtensionIfKeys(DocumentModel):
    if_key: Name
    """The extension that makes the requirement apply."""
    if_value: Text | None = None
    """The value at which it applies. Absent: any."""
    then_key: Name
    """The extension that is then required."""
    then_value: Text | None = None
    """Its value, as text. Absent: any."""


_SENSITIVE_TAGS = ("pii", "financial")


class Fault(NamedTuple):
    """`message` follows its subject's name. `key_path` starts at the subject."""

    message: str
    remediation: str
    key_path: KeyPath = ()
    column: str | None = None
    is_proven: bool = True
    """False where it rests on two locations that only may be one dataset. It then only warns."""


@dataclass(frozen=True, slots=True)
class Register:
    """One layer's control tables, on one day."""

    tables: LocationIndex[ControlTable]
    today: date


_Judge = Callable[[Any, Any, Register], Fault | None]
_J = TypeVar("_J", bound=_Judge)


class PolicyType(NamedTuple):
    keys: type[DocumentModel]
    judge: _Judge
    per_contract: bool


POLICY_TYPES: dict[str, PolicyType] = {}


def _policy_type(own: type[DocumentModel], *, per_contract: bool = False) -> Callable[[_J], _J]:
    def register(judge: _J) -> _J:
        POLICY_TYPES[judge.__name__] = PolicyType(own, judge, per_contract)
        return judge

    return register


@_policy_type(CatalogKeys)
def require_catalog(dataset: Dataset, own: CatalogKeys, _: Register) -> Fault | None:
    catalog = dataset.catalog
    technology = f", technology: {own.technology}" if own.technology else ""
    remediation = f"Declare 'catalog: {{required: true{technology}}}'."
    if catalog is None or not catalog.required:
        return Fault("does not require a catalog", remediation, ("catalog", "required"))
    if own.technology and catalog.technology != own.technology:
        message = f"must be in a '{own.technology}' catalog, but {_declares(catalog.technology)}"
        return Fault(message, remediation, ("catalog", "technology"))
    return None


@_policy_type(FieldKeys)
def require_field(dataset: Dataset, own: FieldKeys, _: Register) -> Fault | None:
    for index, field in enumerate(dataset.fields):
        if field.name != own.name:
            continue
        if own.field_type is None or has_type(field, parse_type(own.field_type)):
            return None
        message = f"has the field '{own.name}' as {field.type}, not {own.field_type}"
        remediation = f"Make it {own.field_type}."
        return Fault(message, remediation, ("schema", "fields", index, "type"), own.name)
    remediation = (
        f"Add '{own.name}' to its schema{f', as {own.field_type}' if own.field_type else ''}."
    )
    return Fault(f"lacks the field '{own.name}'", remediation, ("schema",), own.name)


@_policy_type(NamingKeys)
def field_naming_convention(dataset: Dataset, own: NamingKeys, _: Register) -> Fault | None:
    matches = compile_pattern(own.pattern).fullmatch
    if not (paths := [path for path, name in all_names(dataset.fields) if not matches(name)]):
        return None
    message = f"has field names that do not match {own.pattern}: {quoted_list(paths)}"
    return Fault(message, "Rename them.", _key_path_of(dataset, paths[0]), paths[0])


@_policy_type(FormatKeys)
def require_format(dataset: Dataset, own: FormatKeys, _: Register) -> Fault | None:
    if _folded(dataset.format or "") in map(_folded, own.formats):
        return None
    allowed = " or ".join(own.formats)
    message = f"must have the format {allowed}, but {_declares(dataset.format)}"
    return Fault(message, f"Store it as {allowed}, and say so in 'format'.", ("format",))


@_policy_type(NoKeys)
def require_dataset_description(dataset: Dataset, own: NoKeys, _: Register) -> Fault | None:
    if (dataset.description or "").strip():
        return None
    return Fault("has no description", "Say what it holds in 'description'.", ("description",))


@_policy_type(DatasetTypeKeys)
def require_dataset_type(dataset: Dataset, own: DatasetTypeKeys, _: Register) -> Fault | None:
    types = own.types or tuple(DatasetType)
    if dataset.type in types:
        return None
    allowed = " or ".join(filter(None, [", ".join(types[:-1]), types[-1]]))
    message = f"must have the type {allowed}, but {_declares(dataset.type)}"
    return Fault(message, f"Set its 'type' to {allowed}.", ("type",))


@_policy_type(LocationKeys)
def require_absolute_location(dataset: Dataset, own: LocationKeys, _: Register) -> Fault | None:
    location = canonical_location(dataset.location)
    catalogs = tuple(f"{table_key(name)}." for name in own.catalogs or ())
    if is_absolute(location) or (table_key(location) or "").startswith(catalogs):
        return None
    table = f", or start with one of {quoted_list(own.catalogs)}" if own.catalogs else ""
    message = f"has the relative location '{location}', which matches under any root"
    return Fault(message, f"Write a URL or a path from the root{table}.", ("location",))


@_policy_type(TagKeys)
def forbid_control_sensitivity_tags(dataset: Dataset, own: TagKeys, _: Register) -> Fault | None:
    if dataset.type is not DatasetType.CONTROL:
        return None
    forbidden = set(map(_folded, own.tags or _SENSITIVE_TAGS))
    tagged = [
        (".".join(path), tag)
        for path, field, _ in walk_fields(dataset.fields)
        for tag in field.sensitivity_tags
        if _folded(tag) in forbidden
    ]
    if not tagged:
        return None
    fields = ", ".join(f"'{path}' ({tag})" for path, tag in tagged)
    remediation = "Move those fields out of it, or declare it a DATA_ASSET or a SOURCE."
    column = tagged[0][0]
    message = f"is CONTROL but holds sensitive fields: {fields}"
    return Fault(message, remediation, _key_path_of(dataset, column), column)


@_policy_type(RegistrationKeys)
def require_control_registration(
    dataset: Dataset, own: RegistrationKeys, register: Register
) -> Fault | None:
    if dataset.type is not DatasetType.CONTROL:
        return None
    entry = register.tables.get(dataset.location)
    if entry is None and (alike := register.tables.with_other_separator(dataset.location)):
        name = canonical_location(alike[0].location)
        message = f"is CONTROL, and is registered only if it is the same dataset as '{name}'"
        remediation = f"Spell its location '{name}', or register it as it is."
        return Fault(message, remediation, ("location",), is_proven=False)
    if entry is None:
        remediation = "Add its exact location, with an owner, to the policy's 'controlTables'."
        unregistered = Fault("is CONTROL but is not registered", remediation, ("location",))
        return unregistered if own.require_registration else None
    if own.require_registration and not entry.holds_on(register.today):
        message = f"is CONTROL but its registration expired after {entry.review_by}"
        return Fault(message, f"Ask {entry.owner} to renew its 'reviewBy'.", ("location",))
    declared = {field.name for field in dataset.fields}
    if missing := [name for name in entry.required_fields if name not in declared]:
        message = f"lacks fields that its registration requires: {quoted_list(missing)}"
        return Fault(message, "Add them to its schema.", ("schema",), missing[0])
    return None


@_policy_type(NoKeys)
def require_registered_control_type(
    dataset: Dataset, own: NoKeys, register: Register
) -> Fault | None:
    if dataset.type is DatasetType.CONTROL:
        return None
    tables, location, declares = register.tables, dataset.location, _declares(dataset.type)
    if tables.get(location):
        message = f"is a registered control table, so must be CONTROL, but {declares}"
        return Fault(message, "Set its 'type' to CONTROL.", ("type",))
    if alike := [*tables.with_other_separator(location), *tables.overlapping(location)]:
        name = canonical_location(alike[0].location)
        message = f"may be the registered control table '{name}', but {declares}"
        remediation = (
            "If it is, set its 'type' to CONTROL. If not, give a location that tells them apart."
        )
        return Fault(message, remediation, ("type",), is_proven=False)
    return None


@_policy_type(ExtensionKeys, per_contract=True)
def require_extension(contract: Contract, own: ExtensionKeys, _: Register) -> Fault | None:
    return _extension_fault(contract, own.key, own.value)


@_policy_type(ExtensionIfKeys, per_contract=True)
def require_extension_if(contract: Contract, own: ExtensionIfKeys, _: Register) -> Fault | None:
    if _extension_fault(contract, own.if_key, own.if_value):
        return None
    fault = _extension_fault(contract, own.then_key, own.then_value)
    condition = "set" if own.if_value is None else f"'{own.if_value}'"
    return fault and fault._replace(message=f"{fault.message} while '{own.if_key}' is {condition}")


def _extension_fault(contract: Contract, key: str, wanted: str | None) -> Fault | None:
    remediation = f"Write '{key}: {'...' if wanted is None else wanted}' under 'extensions'."
    if (value := contract.extensions.get(key)) is None:
        return Fault(f"lacks the extension '{key}'", remediation, ("extensions", key))
    found = as_text(value) or str(value)
    if wanted is None or found == (wanted.lower() if isinstance(value, bool) else wanted):
        return None
    message = f"has the extension '{key}' as '{found}', not '{wanted}'"
    return Fault(message, remediation, ("extensions", key))


def _key_path_of(dataset: Dataset, column: str) -> KeyPath:
    """The key of the top-level field that is, or holds, this column."""
    for index, field in enumerate(dataset.fields):
        if f"{column}.".startswith(f"{field.name}."):
            return ("schema", "fields", index)
    return ("schema",)


def _declares(value: str | None) -> str:
    return f"declares '{value}'" if value else "declares none"


def _folded(word: str) -> str:
    return word.strip().lower()
