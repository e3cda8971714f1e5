"""Which inputs each merged output is derived from, and which of them a write may leave unread."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from invaract_dagster.contract import Dataset
from invaract_dagster.drafts.claims import REMOVALS, Claim
from invaract_dagster.drafts.places import distinct_names

# These need not read every input of their output, so they do not show which are needed.
_PARTIAL = ("update", "delete", *REMOVALS)


@dataclass(frozen=True)
class Sources:
    """The merged names of the inputs of one output."""

    needed: frozenset[str]
    """Read by every write that builds rows."""
    sometimes: frozenset[str]
    """Read by the queries of only some writes."""
    fetched: frozenset[str]
    """Taken to the driver before a write."""

    @classmethod
    def of(cls, writes: Mapping[Claim, Sequence[Claim]], names: Mapping[Claim, str]) -> Sources:
        """`writes` gives each write of the output its inputs, and `names` their merged names."""
        full = [
            frozenset(names[it] for it in reads if not it.dataset.optional)
            for write, reads in writes.items()
            if write.facts.operation not in _PARTIAL and not write.facts.adds_no_rows
        ]
        needed = frozenset.intersection(*full) if full else frozenset()
        every = [it for reads in writes.values() for it in reads]
        fetched = {it for it in every if it.facts.fetched and it.dataset.optional}
        queried = frozenset(names[it] for it in every if it not in fetched)
        return cls(needed, queried - needed, frozenset(names[it] for it in fetched))


def derive(
    inputs: Sequence[Dataset], sources: Sequence[Sources]
) -> tuple[list[Dataset], list[tuple[str, ...]]]:
    """Return the inputs with `optional` settled, and the `derivedFrom` of each output.

    `optional` holds for every output that lists the input. So an input that one output needs
    and another reads only at times is declared twice, and the first output keeps its check.
    """
    needed = {name for each in sources for name in each.needed}
    sometimes = {name for each in sources for name in each.sometimes}
    optional = (sometimes | {name for each in sources for name in each.fetched}) - needed
    names = [each.name for each in inputs]
    both = [name for name in names if name in needed and name in sometimes]
    twins = dict(zip(both, distinct_names((f"{it}_optional" for it in both), names), strict=True))

    declared: list[Dataset] = []
    for dataset in inputs:
        declared.append(dataset.model_copy(update={"optional": dataset.name in optional}))
        if twin := twins.get(dataset.name):
            said = f"The input {dataset.name}, for outputs that do not read it in every write."
            declared.append(
                Dataset(name=twin, location=dataset.location, description=said, optional=True)
            )

    def listed(each: Sources) -> tuple[str, ...]:
        unsure = {twins.get(name, name) for name in each.sometimes} | (each.fetched & optional)
        return tuple(it.name for it in declared if it.name in each.needed or it.name in unsure)

    return declared, list(map(listed, sources))
