"""Tells which of a contract's inputs the value of an upstream asset stands for."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import dagster as dg

from invaract_dagster.contract.model import Contract, Dataset
from invaract_dagster.orchestration.binding.matching import Producers, keys_ending
from invaract_dagster.orchestration.binding.model import Binding, binding_of


def rooted_contracts(bindings: Sequence[Binding]) -> dict[str, Contract]:
    """Return the assets' contracts by their ids, each under the root that it was bound with."""
    return {each.contract.id: each.contract.with_root(each.settings.root) for each in bindings}


def rooted_output(binding: Binding, root: str | None = None) -> Dataset:
    """Return the asset's output under `root`, or else under the root that it was bound with."""
    outputs = binding.contract.with_root(root or binding.settings.root).outputs
    return next(output for output in outputs if output.name == binding.output.name)


def output_of_asset(graph: dg.AssetGraph, key: dg.AssetKey | None) -> Dataset | None:
    """Return the output that an asset of the graph is bound to, if it has a contract."""
    binding = binding_of(graph.get(key).to_asset_spec()) if key and graph.has(key) else None
    return rooted_output(binding) if binding else None


def inputs_behind(
    parameter: str,
    key: dg.AssetKey | None,
    *,
    inputs: Sequence[Dataset],
    readers: Sequence[Binding],
    graph: dg.AssetGraph,
    is_only_parameter: bool,
) -> list[Dataset]:
    """Return those of `inputs` that an op's parameter holds, by the surest sign that any has.

    `key` is the upstream asset that is loaded into it, and `readers` are the op's own assets.
    """
    output = output_of_asset(graph, key)
    written = Producers([(output.location, key)] if output and key else [])
    given = {name for each in readers for name, fed in each.input_keys.items() if fed == key}
    path = tuple(key.path) if key else ()
    signs: list[Callable[[Dataset], object]] = [
        lambda dataset: written.of(dataset.location) or dataset.name in given,
        lambda dataset: path in keys_ending(dataset.location),
        lambda dataset: dataset.name in (*path[-1:], parameter),
        lambda _: not output and is_only_parameter and len(inputs) == 1,
    ]
    return next(filter(None, (list(filter(sign, inputs)) for sign in signs)), [])
