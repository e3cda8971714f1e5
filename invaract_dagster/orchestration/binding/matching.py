"""Matches assets to the outputs of contracts, and locations to asset keys."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import dagster as dg

from invaract_dagster.contract import locations
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.drafts.assets import listed_assets
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.binding.model import OUTPUT_KEY, plain_value
from invaract_dagster.text import choose_from

_SCHEME = re.compile(r"^[a-z][a-z0-9+.-]*://")
_FILE_EXTENSION = re.compile(r"\.(parquet|orc|avro|csv|jsonl?|txt|delta)(\.gz)?$", re.IGNORECASE)
UNBOUND_OUTPUT = (
    "Such an output has no asset checks, though a step that writes it is held to its contract."
)


def key_for_location(location: str) -> dg.AssetKey:
    """Return the one key of a dataset, whichever contract names it. A pattern's `*` is left out.

    >>> key_for_location("s3a://lake/gold/daily-orders.parquet").to_user_string()
    'lake/gold/daily_orders'
    >>> key_for_location("exports/batch_*").to_user_string()
    'exports/batch'
    """
    parts = _key_parts(locations.dataset_key(location))
    return dg.AssetKey([re.sub(r"\W", "_", part, flags=re.ASCII) for part in parts])


def keys_ending(location: str) -> set[tuple[str, ...]]:
    """Return the path of every asset key that ends this location."""
    spellings = (
        _key_parts(locations.canonical_location(location)),
        key_for_location(location).path,
    )
    return {tuple(parts[start:]) for parts in spellings for start in range(len(parts))}


def may_be_same_place(one: str, other: str) -> bool:
    """Return whether either location may end the other."""
    return locations.may_end(one, other) or locations.may_end(other, one)


class Producers:
    """The assets that write each declared location."""

    def __init__(self, outputs: Iterable[tuple[str, dg.AssetKey]]) -> None:
        self._index = LocationIndex(outputs)

    def of(self, location: str) -> list[dg.AssetKey]:
        """Return the assets that write what an input at this location reads, the closest first."""
        index = self._index
        found = [*(index.at(location) or index.covering(location))]
        if locations.is_pattern(location) and not found:
            found += index.overlapping(location)
        whole = locations.without_partition_folders(location)
        found = found or [*(index.at(whole) or index.covering(whole))]
        return list(dict.fromkeys(found or index.with_other_separator(location)))

    def get(self, location: str) -> dg.AssetKey | None:
        """Return the asset that stands for an input at this location, if any writes it."""
        return next(iter(self.of(location)), None)


def _key_parts(location: str) -> list[str]:
    text = _FILE_EXTENSION.sub("", _SCHEME.sub("", location)).replace("`", "")
    *folders, last = text.split("/")
    parts = map(_remove_stars, (*folders, *last.split(".")))
    return [part for part in parts if part] or ["root"]


def _remove_stars(part: str) -> str:
    if "*" not in part:
        return part
    pieces = () if locations.is_partition_folder(part) else part.split("*")
    return "_".join(filter(None, (piece.strip("_-. ") for piece in pieces)))


@dataclass(frozen=True, eq=False)
class DeclaredOutput:
    contract: Contract
    dataset: Dataset

    @property
    def reference(self) -> str:
        return f"{self.contract.id}/{self.dataset.name}"


def match_assets(
    specs: Sequence[dg.AssetSpec], contracts: Sequence[Contract]
) -> tuple[dict[dg.AssetKey, DeclaredOutput], list[DeclaredOutput]]:
    """Return the output of each asset that has one, and the outputs that have no asset.

    They are matched by metadata, by `dagsterAssets`, by name, and last by location.
    """
    declared = (DeclaredOutput(each, output) for each in contracts for output in each.outputs)
    outputs = {output.reference: output for output in declared}
    paired = dict(_match_by_metadata(specs, outputs))
    listed = {
        outputs[f"{contract.id}/{name}"]: keys
        for contract in contracts
        for name, keys in listed_assets(contract).items()
    }
    free = {
        spec.key.to_user_string(): spec.key for spec in specs if OUTPUT_KEY not in spec.metadata
    }
    for output, names in listed.items():
        for key in (free[name] for name in names if name in free):
            if paired.setdefault(key, output) is not output:
                raise _tie_error([key], [paired[key], output])
    side_outputs = {output for output, names in listed.items() if not names}
    claimed = {*paired.values(), *side_outputs}

    keys_by_name: dict[str, list[dg.AssetKey]] = defaultdict(list)
    for spec in specs:
        if OUTPUT_KEY not in spec.metadata and spec.key not in paired:
            keys_by_name[spec.key.path[-1]].append(spec.key)
    outputs_by_name: dict[str, list[DeclaredOutput]] = defaultdict(list)
    for output in outputs.values():
        if output not in claimed:
            outputs_by_name[output.dataset.name].append(output)
    for name, namesakes in outputs_by_name.items():
        paired |= _match_namesakes(keys_by_name[name], namesakes)

    bound = {*paired.values(), *side_outputs}
    return paired, [output for output in outputs.values() if output not in bound]


def _match_by_metadata(
    specs: Sequence[dg.AssetSpec], outputs: Mapping[str, DeclaredOutput]
) -> Iterator[tuple[dg.AssetKey, DeclaredOutput]]:
    for spec in specs:
        wanted = plain_value(spec.metadata.get(OUTPUT_KEY, False))
        if wanted is False:
            continue
        if not isinstance(wanted, str) or wanted not in outputs:
            raise ConfigurationError(
                f"Asset '{spec.key.to_user_string()}' has metadata \"{OUTPUT_KEY}\": {wanted!r}, "
                'which is no output of the contracts given. Write it as "<contract id>/<output '
                'name>", and pass that contract to govern. '
                + (choose_from(str(wanted), outputs) if outputs else "")
            )
        yield spec.key, outputs[wanted]


def _match_namesakes(
    keys: Sequence[dg.AssetKey], outputs: Sequence[DeclaredOutput]
) -> dict[dg.AssetKey, DeclaredOutput]:
    """Match assets and outputs that share one name, by the key that ends each location."""
    if len(keys) == len(outputs) == 1:
        return {keys[0]: outputs[0]}
    keys_by_path = {tuple(key.path): key for key in keys}
    paired: dict[dg.AssetKey, DeclaredOutput] = {}
    left_over = []
    for output in outputs:
        endings = sorted(keys_ending(output.dataset.location))
        winners = [keys_by_path[path] for path in endings if path in keys_by_path]
        if not winners:
            left_over.append(output)
        elif len(winners) > 1:
            raise _tie_error(winners, [output])
        elif paired.setdefault(winners[0], output) is not output:
            raise _tie_error(winners, [paired[winners[0]], output])
    if left_over and (unpaired := [key for key in keys if key not in paired]):
        raise _tie_error(unpaired, left_over)
    return paired


def _tie_error(
    keys: Sequence[dg.AssetKey], outputs: Sequence[DeclaredOutput]
) -> ConfigurationError:
    assets = ", ".join(f"'{key.to_user_string()}'" for key in keys)
    places = ", ".join(f"'{output.reference}'" for output in outputs)
    return ConfigurationError(
        f"Cannot tell which asset writes which output. Assets: {assets}. Outputs: {places}. "
        f'Give the right asset metadata={{"{OUTPUT_KEY}": "{outputs[0].reference}"}}, '
        f'or one that has no contract metadata={{"{OUTPUT_KEY}": False}}.'
    )
