"""`ref://<id>` locations, which let one contract serve several environments."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from invaract_dagster.contract.locations import without_credentials
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.contract.properties import parse_properties
from invaract_dagster.documents import encoding_of, whole_bytes
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import closest, printable

LocationSource = Mapping[str, str] | str | os.PathLike[str] | None
"""Locations by id, or a Java properties file of `id=location` lines."""

_REFERENCE = re.compile(r"ref://(.+)", re.DOTALL)


def location_map(source: LocationSource) -> dict[str, str]:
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
        message = (
            f"Contract {contract.reference} has no location for "
            f"{', '.join(f'ref://{name}' for name in unknown)}. {_remedy(unknown[0], locations)}"
        )
        raise ConfigurationError(printable(message))
    if not resolved:
        return contract
    inputs, outputs = (
        tuple(_located(dataset, resolved) for dataset in side)
        for side in (contract.inputs, contract.outputs)
    )
    return contract.model_copy(update={"inputs": inputs, "outputs": outputs})


def references_in(contract: Contract) -> list[str]:
    datasets = (*contract.inputs, *contract.outputs)
    return list(dict.fromkeys(filter(None, map(_reference, datasets))))


def _reference(dataset: Dataset) -> str | None:
    match = _REFERENCE.fullmatch(dataset.location.strip())
    return match[1] if match else None


def _located(dataset: Dataset, resolved: Mapping[str, str | None]) -> Dataset:
    name = _reference(dataset)
    return dataset.model_copy(update={"location": resolved[name]}) if name else dataset


def _ids(name: str) -> list[str]:
    """List the ids that can resolve a reference, longest first: `lake/gold`, then `lake`."""
    segments = name.split("/")
    return ["/".join(segments[:length]) for length in range(len(segments), 0, -1)]


def _entry(name: str, locations: Mapping[str, str]) -> str | None:
    return next((each for each in _ids(name) if each in locations), None)


def _resolve(name: str, locations: Mapping[str, str]) -> str | None:
    """Return None also for a blank entry, since a shorter id may lead to another environment."""
    entry = _entry(name, locations)
    if entry is None or not (location := locations[entry].strip()):
        return None
    if not (rest := name[len(entry) :].strip("/")):
        return location
    # A signature or a connection property ends a URL, so nothing can be added after it.
    return f"{without_credentials(location).removesuffix('/')}/{rest}"


def _remedy(name: str, locations: Mapping[str, str]) -> str:
    where = "the location map, given as `locations`, --location-map or spark.invaract.locationMap."
    if (blank := _entry(name, locations)) is not None:
        return f"The entry '{blank}' is empty. Write `{blank}=<location>` in {where}"
    ids = _ids(name)
    filled = {entry for entry, location in locations.items() if location.strip()}
    near = next(filter(None, (closest(each, filled) for each in ids)), None)
    lines = " or ".join(f"`{each}=<location>`" for each in dict.fromkeys((ids[-1], name)) if each)
    return (f"Did you mean '{near}'? " if near else "") + f"Add {lines} to {where}"
