"""The built-in policy types. Each is one class: `require_field` is `RequireField`, and so on.

A breach's message is the rest of a sentence that starts with the name of its subject.
"""

import re
import warnings
from abc import abstractmethod
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from datetime import date
from functools import lru_cache
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import AfterValidator, BeforeValidator
from pydantic.alias_generators import to_snake

from invaract_dagster.contract import Contract, Dataset, DatasetType, Field
from invaract_dagster.contract.compatibility.fields import accepts_type
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.locations import canonical_location, is_absolute, table_key
from invaract_dagster.contract.model import folded_tag, walk_fields
from invaract_dagster.contract.types import DataType, Member, TypeSyntaxError, parse_type
from invaract_dagster.documents.models import Boolean, DocumentModel, Name, Text, mistake
from invaract_dagster.documents.scalars import as_text
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.policy.blocks import ControlTable, OneOrMore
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


class ControlRegistry(NamedTuple):
    """The control tables of one policy file, and the day on which they are checked."""

    tables: LocationIndex[ControlTable]
    today: date


_Breaches = Iterator[PolicyBreach]


class PolicyType(DocumentModel):
    """The own keys of a policy, and what it demands with them."""

    per_contract: ClassVar[bool] = False

    @abstractmethod
    def breaches(self, subject: Any, registry: ControlRegistry, /) -> _Breaches:
        """Yield the breaches of a dataset or, if `per_contract`, of a contract."""

    def output_breaches(self, output: Dataset, registry: ControlRegistry, /) -> _Breaches:
        """Yield the breaches of what it demands of an output besides."""
        return iter(())


class RequireCatalog(PolicyType):
    technology: Name | None = None
    """The exact catalog technology, such as hive. Absent: any."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        catalog = dataset.catalog
        technology = f", technology: {self.technology}" if self.technology else ""
        remediation = f"Declare 'catalog: {{required: true{technology}}}'."
        if catalog is None or not catalog.required:
            yield _breach("does not require a catalog", remediation, ("catalog", "required"))
        elif self.technology and catalog.technology != self.technology:
            declares = _declared_text(catalog.technology)
            message = f"must be in a '{self.technology}' catalog, but {declares}"
            yield _breach(message, remediation, ("catalog", "technology"))


def _optional_fields(output: Dataset, names: Collection[str]) -> _Breaches:
    """Warn of each of these fields that an output need not write. Its job may still write it."""
    for index, field in enumerate(output.fields):
        if field.name in names and not field.must_be_written:
            message = f"need not write the field '{field.name}'"
            at, fix = ("schema", "fields", index, "required"), "Remove its 'required: false'."
            yield PolicyBreach(message, fix, column=field.name, key_path=at, is_proven=False)


class RequireField(PolicyType):
    name: Name
    """The exact name of a top-level field."""
    field_type: Annotated[Name, AfterValidator(_check_column_type)] | None = None
    """Its type, in any spelling. Absent: any."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        name, wanted = self.name, self.field_type
        named = (pair for pair in enumerate(dataset.fields) if pair[1].name == name)
        index, field = next(named, (0, None))
        if field is None:
            remediation = f"Add '{name}' to its schema{f', as {wanted}' if wanted else ''}."
            yield _breach(f"lacks the field '{name}'", remediation, ("schema",), name)
        elif wanted is not None and not accepts_type(parse_type(wanted), _whole_type(field)):
            message = f"has the field '{name}' as {field.type}, not {wanted}"
            yield _breach(message, f"Make it {wanted}.", ("schema", "fields", index, "type"), name)

    def output_breaches(self, output: Dataset, _: ControlRegistry) -> _Breaches:
        return _optional_fields(output, [self.name])


class FieldNamingConvention(PolicyType):
    pattern: Annotated[Name, AfterValidator(_check_regex)]
    """A regular expression that every field name, nested too, must match in full."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        matches = _compile_pattern(self.pattern).fullmatch
        if paths := [path for path, name in _all_names(dataset.fields) if not matches(name)]:
            message = f"has field names that do not match {self.pattern}: {quoted_list(paths)}"
            yield _breach(message, "Rename them.", _key_path_of(dataset, paths[0]), paths[0])


class RequireFormat(PolicyType):
    formats: OneOrMore[Name]
    """The formats allowed, in any case."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        formats = [name.strip().lower() for name in self.formats]
        if (dataset.format or "").strip().lower() not in formats:
            allowed = " or ".join(self.formats)
            message = f"must have the format {allowed}, but {_declared_text(dataset.format)}"
            yield _breach(message, f"Store it as {allowed}, and say so in 'format'.", ("format",))


class RequireDatasetDescription(PolicyType):
    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        if not (dataset.description or "").strip():
            remediation = "Say what it holds in 'description'."
            yield _breach("has no description", remediation, ("description",))


class RequireDatasetType(PolicyType):
    types: OneOrMore[_Role] | None = None
    """Those allowed of DATA_ASSET, SOURCE and CONTROL. Absent: any."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        types = self.types or tuple(DatasetType)
        if dataset.type not in types:
            allowed = " or ".join(filter(None, [", ".join(types[:-1]), types[-1]]))
            message = f"must have the type {allowed}, but {_declared_text(dataset.type)}"
            yield _breach(message, f"Set its 'type' to {allowed}.", ("type",))


class RequireAbsoluteLocation(PolicyType):
    catalogs: OneOrMore[Name] | None = None
    """Catalogs whose name makes a table's location absolute."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        location = canonical_location(dataset.location)
        catalogs = tuple(f"{table_key(name)}." for name in self.catalogs or ())
        if not (is_absolute(location) or (table_key(location) or "").startswith(catalogs)):
            table = f", or start with one of {quoted_list(self.catalogs)}" if self.catalogs else ""
            message = f"has the relative location '{location}', which matches under any root"
            yield _breach(message, f"Write a URL or a path from the root{table}.", ("location",))


class ForbidControlSensitivityTags(PolicyType):
    tags: OneOrMore[Name] | None = None
    """The forbidden tags, in any case. Absent: pii and financial."""

    def breaches(self, dataset: Dataset, _: ControlRegistry) -> _Breaches:
        if dataset.type is not DatasetType.CONTROL:
            return
        forbidden = set(map(folded_tag, self.tags or _SENSITIVE_TAGS))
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


class RequireControlRegistration(PolicyType):
    require_registration: Boolean = True
    """If false, only the requiredFields of registered tables are checked."""

    def breaches(self, dataset: Dataset, registry: ControlRegistry) -> _Breaches:
        if dataset.type is not DatasetType.CONTROL:
            return
        entry = registry.tables.get(dataset.location)
        declared = {field.name for field in dataset.fields}
        if entry is None:
            if alike := registry.tables.with_other_separator(dataset.location):
                name = canonical_location(alike[0].location)
                message = (
                    f"is CONTROL, and is registered only if it is the same dataset as '{name}'"
                )
                remediation = f"Spell its location '{name}', or register it as it is."
                yield PolicyBreach(message, remediation, key_path=("location",), is_proven=False)
            elif self.require_registration:
                fix = "Add its exact location, with an owner, to the policy's 'controlTables'."
                yield _breach("is CONTROL but is not registered", fix, ("location",))
        elif self.require_registration and not entry.holds_on(registry.today):
            message = f"is CONTROL but its registration expired after {entry.review_by}"
            yield _breach(message, f"Ask {entry.owner} to renew its 'reviewBy'.", ("location",))
        elif missing := [name for name in entry.required_fields if name not in declared]:
            message = f"lacks fields that its registration requires: {quoted_list(missing)}"
            yield _breach(message, "Add them to its schema.", ("schema",), missing[0])

    def output_breaches(self, output: Dataset, registry: ControlRegistry) -> _Breaches:
        if output.type is DatasetType.CONTROL and (entry := registry.tables.get(output.location)):
            yield from _optional_fields(output, entry.required_fields)


class RequireRegisteredControlType(PolicyType):
    def breaches(self, dataset: Dataset, registry: ControlRegistry) -> _Breaches:
        if dataset.type is DatasetType.CONTROL:
            return
        tables, location, declares = registry.tables, dataset.location, _declared_text(dataset.type)
        if tables.get(location):
            message = f"is a registered control table, so must be CONTROL, but {declares}"
            yield _breach(message, "Set its 'type' to CONTROL.", ("type",))
        elif alike := [*tables.with_other_separator(location), *tables.overlapping(location)]:
            name = canonical_location(alike[0].location)
            message = f"may be the registered control table '{name}', but {declares}"
            fix = "If it is, set its 'type' to CONTROL. "
            fix += "If not, give a location that tells them apart."
            yield PolicyBreach(message, fix, key_path=("type",), is_proven=False)


class RequireExtension(PolicyType):
    per_contract = True

    key: Name
    """A key of the contract's extensions."""
    value: Text | None = None
    """Its value, as text. Absent: any."""

    def breaches(self, contract: Contract, _: ControlRegistry) -> _Breaches:
        return _extension_breaches(contract, self.key, self.value)


class RequireExtensionIf(PolicyType):
    per_contract = True

    if_key: Name
    """The extension that makes the requirement apply."""
    if_value: Text | None = None
    """The value at which it applies. Absent: any."""
    then_key: Name
    """The extension that is then required."""
    then_value: Text | None = None
    """Its value, as text. Absent: any."""

    def breaches(self, contract: Contract, _: ControlRegistry) -> _Breaches:
        if not any(_extension_breaches(contract, self.if_key, self.if_value)):
            condition = "set" if self.if_value is None else f"'{self.if_value}'"
            for breach in _extension_breaches(contract, self.then_key, self.then_value):
                message = f"{breach.message} while '{self.if_key}' is {condition}"
                yield replace(breach, message=message)


POLICY_TYPES = {to_snake(each.__name__): each for each in PolicyType.__subclasses__()}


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


def _all_names(fields: Iterable[Field]) -> Iterator[tuple[str, str]]:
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


def _whole_type(field: Field) -> DataType:
    try:
        tree = field.data_type
    except TypeSyntaxError:
        return DataType(field.type)
    if tree == DataType("struct") and field.properties:
        members = (Member(member.name, _whole_type(member)) for member in field.properties)
        return DataType("struct", members=tuple(members))
    return tree
