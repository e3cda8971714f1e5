"""The built-in policy types. Each is a function that yields a dataset's or a contract's breach.

A breach's message is the rest of a sentence that starts with the name of its subject.
"""

import re
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from pydantic import AfterValidator, BeforeValidator

from invaract_dagster.contract import Contract, Dataset, DatasetType
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import canonical_location, is_absolute, table_key
from invaract_dagster.contract.model import folded_tag, walk_fields
from invaract_dagster.contract.types import TypeSyntaxError, parse_type
from invaract_dagster.documents.models import Boolean, DocumentModel, Name, Text, mistake
from invaract_dagster.documents.scalars import as_text
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.policy.blocks import ControlTable, OneOrMore
from invaract_dagster.policy.fields import all_names, has_type
from invaract_dagster.policy.findings import PolicyBreach
from invaract_dagster.text import quoted_list

_SENSITIVE_TAGS = ("pii", "financial")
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


def _check_regex(pattern: str) -> str:
    try:
        _compile_pattern(pattern)
    except re.error as error:
        raise mistake(
            f"{pattern!r} is not a usable regular expression: {error.msg}",
            "Write it in single quotes, in the syntax of Python's re, such as '[a-z][a-z0-9_]*'.",
        ) from error
    return pattern


def _check_column_type(text: str) -> str:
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
    field_type: Annotated[Name, AfterValidator(_check_column_type)] | None = None
    """Its type, in any spelling. Absent: any."""


class NamingKeys(DocumentModel):
    pattern: Annotated[Name, AfterValidator(_check_regex)]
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


class ControlRegistry(NamedTuple):
    """The control tables of one policy file, and the day on which they are checked."""

    tables: LocationIndex[ControlTable]
    today: date


_Breaches = Iterator[PolicyBreach]
_Evaluate = Callable[[Any, Any, ControlRegistry], _Breaches]


class PolicyType(NamedTuple):
    keys: type[DocumentModel]
    evaluate: _Evaluate
    per_contract: bool
    evaluate_output: _Evaluate | None
    """What it demands of an output besides."""


POLICY_TYPES: dict[str, PolicyType] = {}


def _policy_type(
    keys: type[DocumentModel], *, per_contract: bool = False, on_outputs: _Evaluate | None = None
) -> Callable[[_Evaluate], _Evaluate]:
    """Register the decorated function as the policy type of the same name."""

    def register(evaluate: _Evaluate) -> _Evaluate:
        POLICY_TYPES[evaluate.__name__] = PolicyType(keys, evaluate, per_contract, on_outputs)
        return evaluate

    return register


@_policy_type(CatalogKeys)
def require_catalog(dataset: Dataset, keys: CatalogKeys, _: ControlRegistry) -> _Breaches:
    catalog = dataset.catalog
    technology = f", technology: {keys.technology}" if keys.technology else ""
    remediation = f"Declare 'catalog: {{required: true{technology}}}'."
    if catalog is None or not catalog.required:
        yield _breach("does not require a catalog", remediation, ("catalog", "required"))
    elif keys.technology and catalog.technology != keys.technology:
        message = (
            f"must be in a '{keys.technology}' catalog, but {_declared_text(catalog.technology)}"
        )
        yield _breach(message, remediation, ("catalog", "technology"))


def _optional_fields(output: Dataset, names: Collection[str]) -> _Breaches:
    """Warn of each of these fields that an output need not write. Its job may still write it."""
    for index, field in enumerate(output.fields):
        if field.name in names and not field.must_be_written:
            yield PolicyBreach(
                f"need not write the field '{field.name}'",
                "Remove its 'required: false'.",
                column=field.name,
                key_path=("schema", "fields", index, "required"),
                is_proven=False,
            )


def _optional_registered_fields(
    output: Dataset, keys: RegistrationKeys, registry: ControlRegistry
) -> _Breaches:
    if output.type is DatasetType.CONTROL and (entry := registry.tables.get(output.location)):
        yield from _optional_fields(output, entry.required_fields)


@_policy_type(FieldKeys, on_outputs=lambda output, keys, _: _optional_fields(output, [keys.name]))
def require_field(dataset: Dataset, keys: FieldKeys, _: ControlRegistry) -> _Breaches:
    name, wanted = keys.name, keys.field_type
    index, field = next(
        (pair for pair in enumerate(dataset.fields) if pair[1].name == name), (0, None)
    )
    if field is None:
        remediation = f"Add '{name}' to its schema{f', as {wanted}' if wanted else ''}."
        yield _breach(f"lacks the field '{name}'", remediation, ("schema",), name)
    elif wanted is not None and not has_type(field, parse_type(wanted)):
        message = f"has the field '{name}' as {field.type}, not {wanted}"
        yield _breach(message, f"Make it {wanted}.", ("schema", "fields", index, "type"), name)


@_policy_type(NamingKeys)
def field_naming_convention(dataset: Dataset, keys: NamingKeys, _: ControlRegistry) -> _Breaches:
    matches = _compile_pattern(keys.pattern).fullmatch
    if paths := [path for path, name in all_names(dataset.fields) if not matches(name)]:
        message = f"has field names that do not match {keys.pattern}: {quoted_list(paths)}"
        yield _breach(message, "Rename them.", _key_path_of(dataset, paths[0]), paths[0])


@_policy_type(FormatKeys)
def require_format(dataset: Dataset, keys: FormatKeys, _: ControlRegistry) -> _Breaches:
    if (dataset.format or "").strip().lower() not in (
        name.strip().lower() for name in keys.formats
    ):
        allowed = " or ".join(keys.formats)
        message = f"must have the format {allowed}, but {_declared_text(dataset.format)}"
        yield _breach(message, f"Store it as {allowed}, and say so in 'format'.", ("format",))


@_policy_type(NoKeys)
def require_dataset_description(dataset: Dataset, keys: NoKeys, _: ControlRegistry) -> _Breaches:
    if not (dataset.description or "").strip():
        yield _breach("has no description", "Say what it holds in 'description'.", ("description",))


@_policy_type(DatasetTypeKeys)
def require_dataset_type(dataset: Dataset, keys: DatasetTypeKeys, _: ControlRegistry) -> _Breaches:
    types = keys.types or tuple(DatasetType)
    if dataset.type not in types:
        allowed = " or ".join(filter(None, [", ".join(types[:-1]), types[-1]]))
        message = f"must have the type {allowed}, but {_declared_text(dataset.type)}"
        yield _breach(message, f"Set its 'type' to {allowed}.", ("type",))


@_policy_type(LocationKeys)
def require_absolute_location(
    dataset: Dataset, keys: LocationKeys, _: ControlRegistry
) -> _Breaches:
    location = canonical_location(dataset.location)
    catalogs = tuple(f"{table_key(name)}." for name in keys.catalogs or ())
    if not (is_absolute(location) or (table_key(location) or "").startswith(catalogs)):
        table = f", or start with one of {quoted_list(keys.catalogs)}" if keys.catalogs else ""
        message = f"has the relative location '{location}', which matches under any root"
        yield _breach(message, f"Write a URL or a path from the root{table}.", ("location",))


@_policy_type(TagKeys)
def forbid_control_sensitivity_tags(
    dataset: Dataset, keys: TagKeys, _: ControlRegistry
) -> _Breaches:
    if dataset.type is not DatasetType.CONTROL:
        return
    forbidden = set(map(folded_tag, keys.tags or _SENSITIVE_TAGS))
    if tagged := [
        (".".join(path), tag)
        for path, field, _ in walk_fields(dataset.fields)
        for tag in field.sensitivity_tags
        if folded_tag(tag) in forbidden
    ]:
        fields = ", ".join(f"'{path}' ({tag})" for path, tag in tagged)
        message = f"is CONTROL but holds sensitive fields: {fields}"
        remediation = "Move those fields out of it, or declare it a DATA_ASSET or a SOURCE."
        yield _breach(message, remediation, _key_path_of(dataset, tagged[0][0]), tagged[0][0])


@_policy_type(RegistrationKeys, on_outputs=_optional_registered_fields)
def require_control_registration(
    dataset: Dataset, keys: RegistrationKeys, registry: ControlRegistry
) -> _Breaches:
    if dataset.type is not DatasetType.CONTROL:
        return
    entry = registry.tables.get(dataset.location)
    declared = {field.name for field in dataset.fields}
    if entry is None:
        if alike := registry.tables.with_other_separator(dataset.location):
            name = canonical_location(alike[0].location)
            message = f"is CONTROL, and is registered only if it is the same dataset as '{name}'"
            remediation = f"Spell its location '{name}', or register it as it is."
            yield PolicyBreach(message, remediation, key_path=("location",), is_proven=False)
        elif keys.require_registration:
            remediation = "Add its exact location, with an owner, to the policy's 'controlTables'."
            yield _breach("is CONTROL but is not registered", remediation, ("location",))
    elif keys.require_registration and not entry.holds_on(registry.today):
        message = f"is CONTROL but its registration expired after {entry.review_by}"
        yield _breach(message, f"Ask {entry.owner} to renew its 'reviewBy'.", ("location",))
    elif missing := [name for name in entry.required_fields if name not in declared]:
        message = f"lacks fields that its registration requires: {quoted_list(missing)}"
        yield _breach(message, "Add them to its schema.", ("schema",), missing[0])


@_policy_type(NoKeys)
def require_registered_control_type(
    dataset: Dataset, keys: NoKeys, registry: ControlRegistry
) -> _Breaches:
    if dataset.type is DatasetType.CONTROL:
        return
    tables, location, declares = registry.tables, dataset.location, _declared_text(dataset.type)
    if tables.get(location):
        message = f"is a registered control table, so must be CONTROL, but {declares}"
        yield _breach(message, "Set its 'type' to CONTROL.", ("type",))
    elif alike := [*tables.with_other_separator(location), *tables.overlapping(location)]:
        name = canonical_location(alike[0].location)
        message = f"may be the registered control table '{name}', but {declares}"
        remediation = (
            "If it is, set its 'type' to CONTROL. If not, give a location that tells them apart."
        )
        yield PolicyBreach(message, remediation, key_path=("type",), is_proven=False)


@_policy_type(ExtensionKeys, per_contract=True)
def require_extension(contract: Contract, keys: ExtensionKeys, _: ControlRegistry) -> _Breaches:
    return _extension_breaches(contract, keys.key, keys.value)


@_policy_type(ExtensionIfKeys, per_contract=True)
def require_extension_if(
    contract: Contract, keys: ExtensionIfKeys, _: ControlRegistry
) -> _Breaches:
    if not any(_extension_breaches(contract, keys.if_key, keys.if_value)):
        condition = "set" if keys.if_value is None else f"'{keys.if_value}'"
        for breach in _extension_breaches(contract, keys.then_key, keys.then_value):
            yield replace(breach, message=f"{breach.message} while '{keys.if_key}' is {condition}")


def _extension_breaches(contract: Contract, key: str, wanted: str | None) -> _Breaches:
    remediation = f"Write '{key}: {'...' if wanted is None else wanted}' under 'extensions'."
    value = contract.extensions.get(key)
    found = as_text(value) or str(value)
    if value is None:
        yield _breach(f"lacks the extension '{key}'", remediation, ("extensions", key))
    elif wanted is not None and found != (wanted.lower() if isinstance(value, bool) else wanted):
        message = f"has the extension '{key}' as '{found}', not '{wanted}'"
        yield _breach(message, remediation, ("extensions", key))


def _breach(message: str, remediation: str, at: KeyPath, column: str | None = None) -> PolicyBreach:
    return PolicyBreach(message, remediation, column=column, key_path=at)


def _key_path_of(dataset: Dataset, column: str) -> KeyPath:
    """Return the key path of the top-level field that is, or holds, this column."""
    for index, field in enumerate(dataset.fields):
        if f"{column}.".startswith(f"{field.name}."):
            return ("schema", "fields", index)
    return ("schema",)


def _declared_text(value: str | None) -> str:
    return f"declares '{value}'" if value else "declares none"


@lru_cache(maxsize=1024)
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    """Compile a Java-style pattern as ASCII. Raise `re.error` if Python would read it otherwise."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            return re.compile(_translate_java_pattern(pattern), re.ASCII)
    except (Warning, ValueError, OverflowError, RecursionError) as error:
        raise re.error(str(error)) from error


def _translate_java_pattern(pattern: str) -> str:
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
