"""Resolves `ref://<id>` locations, which let one contract serve several environments."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from invaract_dagster.contract.locations import without_credentials
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.documents.files import encoding_of, whole_bytes
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import nearest, printable

_BLANK = " \t\f"
_PROPERTY = re.compile(r"((?:\\.|[^\\=: \t\f])*)[ \t\f]*[=:]?[ \t\f]*(.*)")
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)")
_ESCAPED = {"t": "\t", "n": "\n", "r": "\r", "f": "\f"}
_WINDOWS_PATH = re.compile(r"(?:file:/*)?[A-Za-z]:\\[^\\]")
LocationSource = Mapping[str, str] | str | os.PathLike[str] | None
"""Locations by id, or a Java properties file of `id=location` lines."""

_REFERENCE = re.compile(r"ref://(.+)", re.DOTALL)


def location_map(source: LocationSource) -> dict[str, str]:
    """Return the locations by id, reading them from a properties file if one is named."""
    if source is None:
        return {}
    if isinstance(source, Mapping):
        return {str(name): os.fspath(location) for name, location in source.items()}
    try:
        content = whole_bytes(Path(source))
        return parse_properties(content.decode(encoding_of(content)))
    except (OSError, TypeError, ValueError) as error:
        raise ConfigurationError(
            f"The location map {source} cannot be read: {getattr(error, 'strerror', error)}. "
            "Give a UTF-8 file of `id=location` lines, or a mapping."
        ) from None


def with_locations(contract: Contract, locations: Mapping[str, str]) -> Contract:
    """Return the contract with each reference replaced. One that the map lacks is an error."""
    resolved = {name: _resolve(name, locations) for name in references_in(contract)}
    if unknown := [name for name, location in resolved.items() if location is None]:
        listed = ", ".join(f"ref://{name}" for name in unknown)
        message = f"Contract {contract.reference} has no location for {listed}. "
        raise ConfigurationError(printable(message + _remediation(unknown[0], locations)))
    if not resolved:
        return contract

    def locate(dataset: Dataset) -> Dataset:
        name = _reference(dataset)
        return dataset.model_copy(update={"location": resolved[name]}) if name else dataset

    return contract.with_each_dataset(locate)


def references_in(contract: Contract) -> list[str]:
    datasets = (*contract.inputs, *contract.outputs)
    return list(dict.fromkeys(filter(None, map(_reference, datasets))))


def _reference(dataset: Dataset) -> str | None:
    match = _REFERENCE.fullmatch(dataset.location.strip())
    return match[1] if match else None


def _candidate_ids(name: str) -> list[str]:
    """List the ids that can resolve a reference, longest first: `lake/gold`, then `lake`."""
    segments = name.split("/")
    return ["/".join(segments[:length]) for length in range(len(segments), 0, -1)]


def _entry(name: str, locations: Mapping[str, str]) -> str | None:
    return next((each for each in _candidate_ids(name) if each in locations), None)


def _resolve(name: str, locations: Mapping[str, str]) -> str | None:
    """Return the location of a reference, or None if its entry is missing or blank.

    A blank entry does not fall back on a shorter id, which may lead to another environment.
    """
    entry = _entry(name, locations)
    if entry is None or not (location := locations[entry].strip()):
        return None
    if not (rest := name[len(entry) :].strip("/")):
        return location
    # A signature or a connection property ends a URL, so nothing can be added after it.
    return f"{without_credentials(location).removesuffix('/')}/{rest}"


def _remediation(name: str, locations: Mapping[str, str]) -> str:
    where = "the location map, given as `locations`, --location-map or spark.invaract.locationMap."
    if (blank := _entry(name, locations)) is not None:
        return f"The entry '{blank}' is empty. Write `{blank}=<location>` in {where}"
    ids = _candidate_ids(name)
    filled = {entry for entry, location in locations.items() if location.strip()}
    near = next(filter(None, (nearest(each, filled) for each in ids)), None)
    lines = " or ".join(f"`{each}=<location>`" for each in dict.fromkeys((ids[-1], name)) if each)
    return (f"Did you mean '{near}'? " if near else "") + f"Add {lines} to {where}"


def parse_properties(text: str) -> dict[str, str]:
    """Parse Java properties. Raise `ValueError` for a line that would not be read as meant."""
    properties = {}
    for number, line in _logical_lines(text):
        entry = _PROPERTY.match(line)
        assert entry
        try:
            if "\0" in line:
                raise ValueError("it holds NUL, as UTF-16 with no byte order mark does")
            if _WINDOWS_PATH.match(entry[2]):
                raise ValueError("a backslash starts an escape, so write this path with /")
            properties[_unescape(entry[1])] = _unescape(entry[2])
        except ValueError as error:
            raise ValueError(f"line {number}: {error}") from None
    return properties


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Yield each entry with its line number. A line that ends in a backslash is continued."""
    parts: list[str] = []
    for number, line in enumerate([*re.split(r"\r\n?|\n", text), ""], start=1):
        part = line.lstrip(_BLANK)
        if not parts and part[:1] in ("", "#", "!"):
            continue
        goes_on = (len(part) - len(part.rstrip("\\"))) % 2 == 1
        parts.append(part[:-1] if goes_on else part)
        if not goes_on:
            yield number - len(parts) + 1, "".join(parts)
            parts = []


def _unescape(text: str) -> str:
    # An emoji is escaped as two UTF-16 units.
    return _ESCAPE.sub(_character, text).encode("utf-16", "surrogatepass").decode("utf-16")


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    if code == "u":
        raise ValueError("\\u needs four hexadecimal digits; write a path with /")
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)
