"""Which asset is which contract output."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import dagster as dg

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.drafts.assets import listed_assets
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.orchestration.binding import OUTPUT_KEY, plain_value
from invaract_dagster.orchestration.keys import keys_ending

UNBOUND_OUTPUT = (
    "Such an output has no asset checks, and is verified only when it is written by the step of "
    "an asset that has the same contract."
)


@dataclass(frozen=True, eq=False)
class DeclaredOutput:
    contract: Contract
    dataset: Dataset

    @property
    def reference(self) -> str:
        return f"{self.contract.id}/{self.dataset.name}"


@dataclass(frozen=True)
class Pairing:
    outputs_by_key: Mapping[dg.AssetKey, DeclaredOutput]
    unbound: Sequence[DeclaredOutput]


def pair(specs: Sequence[dg.AssetSpec], contracts: Sequence[Contract]) -> Pairing:
    """Bind by metadata, then by `dagsterAssets`, then by name, and among namesakes by location."""
    declared = (DeclaredOutput(each, output) for each in contracts for output in each.outputs)
    outputs = {output.reference: output for output in declared}
    paired = dict(_by_metadata(specs, outputs))
    listed = dict(_listed_outputs(contracts, outputs))
    free = {
        spec.key.to_user_string(): spec.key for spec in specs if OUTPUT_KEY not in spec.metadata
    }
    for output, names in listed.items():
        for key in (free[name] for name in names if name in free):
            if paired.setdefault(key, output) is not output:
                raise _tie([key], [paired[key], output])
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
        paired |= _among_namesakes(keys_by_name[name], namesakes)

    bound = {*paired.values(), *side_outputs}
    return Pairing(paired, [output for output in outputs.values() if output not in bound])


def _listed_outputs(
    contracts: Sequence[Contract], outputs: Mapping[str, DeclaredOutput]
) -> Iterator[tuple[DeclaredOutput, Sequence[str]]]:
    """Yield each output that its contract lists assets for, with the keys of those assets."""
    for contract in contracts:
        for name, keys in listed_assets(contract).items():
            yield outputs[f"{contract.id}/{name}"], keys


def _by_metadata(
    specs: Sequence[dg.AssetSpec], outputs: Mapping[str, DeclaredOutput]
) -> Iterator[tuple[dg.AssetKey, DeclaredOutput]]:
    for spec in specs:
        wanted = plain_value(spec.metadata.get(OUTPUT_KEY, False))
        if wanted is False:
            continue
        if not isinstance(wanted, str) or wanted not in outputs:
            close = get_close_matches(str(wanted), outputs, n=1, cutoff=0.4)
            raise ConfigurationError(
                f"Asset '{spec.key.to_user_string()}' has metadata \"{OUTPUT_KEY}\": {wanted!r}, "
                'which is no output of the contracts given. Write it as "<contract id>/<output '
                'name>", and pass that contract to govern.'
                + (f" Did you mean '{close[0]}'?" if close else "")
            )
        yield spec.key, outputs[wanted]


def _among_namesakes(
    keys: Sequence[dg.AssetKey], outputs: Sequence[DeclaredOutput]
) -> dict[dg.AssetKey, DeclaredOutput]:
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
            raise _tie(winners, [output])
        elif paired.setdefault(winners[0], output) is not output:
            raise _tie(winners, [paired[winners[0]], output])
    if left_over and (unpaired := [key for key in keys if key not in paired]):
        raise _tie(unpaired, left_over)
    return paired


def _tie(keys: Sequence[dg.AssetKey], outputs: Sequence[DeclaredOutput]) -> ConfigurationError:
    assets = ", ".join(f"'{key.to_user_string()}'" for key in keys)
    places = ", ".join(f"'{output.reference}'" for output in outputs)
    return ConfigurationError(
        f"Cannot tell which asset writes which output. Assets: {assets}. Outputs: {places}. "
        f'Give the right asset metadata={{"{OUTPUT_KEY}": "{outputs[0].reference}"}}, '
        f'or one that has no contract metadata={{"{OUTPUT_KEY}": False}}.'
    )
