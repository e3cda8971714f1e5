"""Compares the dependencies in Dagster's asset graph with each output's `derivedFrom`."""

from collections.abc import Iterator, Mapping, Sequence

import dagster as dg

from invaract_dagster.contract.model import Dataset
from invaract_dagster.lint import Level, LintFinding, Subject
from invaract_dagster.orchestration.binding import matching
from invaract_dagster.orchestration.binding.model import Binding


class DependencyCheck:
    def __init__(
        self, specs: Mapping[dg.AssetKey, dg.AssetSpec], bindings: Sequence[Binding]
    ) -> None:
        self._specs = specs
        self._locations = {each.key: each.output.location for each in bindings}
        self._producers = matching.Producers(
            (location, key) for key, location in self._locations.items()
        )
        upstream = (dep.asset_key for spec in specs.values() for dep in spec.deps)
        self._keys = {tuple(key.path): key for key in (*specs, *upstream)}

    def disagreements(self, binding: Binding) -> Iterator[LintFinding]:
        """Yield a warning for each dependency that the asset lacks, or has in excess."""
        contract, output = binding.contract, binding.output
        deps = {dep.asset_key for dep in self._specs[binding.key].deps} - {binding.key}
        sources = {each.name for each in contract.inputs_of(output)}
        assets = {each.name: self._assets_for(each, binding, deps) for each in contract.inputs}
        expected = {key for name in sources for key in assets[name]}
        # Assets that write one table depend on each other only to run in order.
        expected.update(self._producers.of(output.location))
        for name, keys in assets.items():
            if name not in sources:
                for key in sorted(keys & deps - expected):
                    yield _finding(
                        binding,
                        f"depends on '{key.to_user_string()}', but input '{name}' is not in the "
                        f"derivedFrom of '{binding.reference}'",
                        f"Remove the dependency, or add '{name}' to derivedFrom.",
                    )
            # An incremental job reads its own output, which is no dependency in Dagster's sense.
            elif keys and binding.key not in keys and not keys & deps:
                yield _finding(
                    binding,
                    f"does not depend on '{min(keys).to_user_string()}', although "
                    f"'{binding.reference}' is derived from input '{name}'",
                    f"Add the dependency, or give the output a derivedFrom without '{name}'.",
                )

    def _assets_for(
        self, dataset: Dataset, reader: Binding, deps: set[dg.AssetKey]
    ) -> set[dg.AssetKey]:
        """Return the assets that may stand for an input: by contract, by location or by name."""
        paths = {*matching.keys_ending(dataset.location), (dataset.name,)}
        if given := reader.input_keys.get(dataset.name):
            paths.add(tuple(given.path))
        guesses = {self._keys[path] for path in paths if path in self._keys}
        guesses |= {key for key in deps if key.path[-1] == dataset.name}
        producers = set(self._producers.of(dataset.location))
        return producers | {key for key in guesses if self._may_be_at(key, dataset.location)}

    def _may_be_at(self, key: dg.AssetKey, location: str) -> bool:
        known = self._locations.get(key)
        return known is None or matching.may_be_same_place(known, location)


def _finding(binding: Binding, predicate: str, remediation: str) -> LintFinding:
    contract = binding.contract
    index = contract.outputs.index(binding.output)
    position = contract.position(("outputs", index, "derivedFrom"))
    subject = Subject(file=contract.path, line=position.line if position else None)
    message = f"Asset '{binding.key.to_user_string()}' {predicate}."
    return LintFinding(Level.WARN, "asset_graph", message, remediation, subjects=(subject,))
