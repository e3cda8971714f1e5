"""Groups every input and output by location, and relates them without trying every pair."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from invaract_dagster.contract import Contract, Dataset, DatasetType, locations
from invaract_dagster.contract.location_index import LocationIndex
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.grouping import grouped
from invaract_dagster.lint.findings import LintFinding, Subject, subject_at, verdict_finding
from invaract_dagster.text import first_few
from invaract_dagster.verify import Verdict

_MAX_NAMED = 3
# If n contracts declare a pattern and n others a location under it, all pairs are n squared.
_MAX_FROM_A_PATTERN = 10


@dataclass(frozen=True, slots=True, eq=False)
class Declaration:
    """One input or output of one contract."""

    contract: Contract
    side: Literal["inputs", "outputs"]
    index: int
    dataset: Dataset
    location: str

    @property
    def is_output(self) -> bool:
        return self.side == "outputs"

    def subject(self, *keys: str | int) -> Subject:
        return subject_at(self.contract, (self.side, self.index, *keys))

    def finding(
        self, check: str, verdict: Verdict, message: str, fix: str | None, at: KeyPath = ()
    ) -> LintFinding:
        """Return a finding about this declaration alone, placed at its key `at`."""
        return verdict_finding(verdict, check, message, fix, self.location, (self.subject(*at),))

    def __str__(self) -> str:
        return f"{self.side[:-1]} '{self.dataset.name}' of {self.contract.reference}"


@dataclass(frozen=True, slots=True)
class Declared:
    """All the declarations that apply to one dataset."""

    own: Sequence[Declaration]
    """The declarations of this very location, in any spelling."""
    by_pattern: Sequence[Declaration]
    """The declarations of wider patterns that cover it: the first few of each side and type."""
    of_the_whole: Sequence[Declaration]
    """If it is a partition folder, the first few outputs at the dataset that holds it."""

    @property
    def everyone(self) -> Sequence[Declaration]:
        """Its own declarations and those by a pattern, outputs first."""
        return _producers_first((*self.own, *self.by_pattern)) if self.by_pattern else self.own

    def concerns(self, declarations: Iterable[Declaration]) -> bool:
        """Return whether any is its own. Conflicts between patterns are reported at those."""
        return any(each not in self.by_pattern for each in declarations)


ByLocation = Mapping[str, Declared]
"""Each dataset, under its `dataset_key`."""


def declarations_of(contract: Contract) -> Iterator[Declaration]:
    for side in ("outputs", "inputs"):
        for index, dataset in enumerate(getattr(contract, side)):
            location = locations.canonical_location(dataset.location)
            yield Declaration(contract, side, index, dataset, location)


def by_location(contracts: Iterable[Contract]) -> ByLocation:
    declarations = (each for contract in contracts for each in declarations_of(contract))
    found = grouped((locations.dataset_key(each.location), each) for each in declarations)
    patterns = LocationIndex(
        (own[0].location, _first_of_each_kind(own)) for key, own in found.items() if "*" in key
    )
    firsts = (each for own in found.values() for each in _first_of_each_kind(own))
    outputs = LocationIndex((each.location, each) for each in firsts if each.is_output)
    return {
        key: Declared(
            _producers_first(own),
            _patterns_in_force(own, patterns.covering(own[0].location)),
            _outputs_holding(own[0].location, outputs),
        )
        for key, own in found.items()
    }


def _outputs_holding(location: str, outputs: LocationIndex[Declaration]) -> Sequence[Declaration]:
    if "=" not in location or (whole := locations.without_partition_folders(location)) == location:
        return ()
    return outputs.at(whole) or outputs.covering(whole)


def _producers_first(declarations: Iterable[Declaration]) -> list[Declaration]:
    """Order them so that a reader is compared with the producer, where there is one."""
    return sorted(declarations, key=lambda declaration: not declaration.is_output)


def _first_of_each_kind(declarations: Iterable[Declaration]) -> list[Declaration]:
    seen: Counter[object] = Counter()
    kept = []
    for each in declarations:
        seen[kind := (each.side, each.dataset.type)] += 1
        if seen[kind] <= _MAX_FROM_A_PATTERN:
            kept.append(each)
    return kept


def _patterns_in_force(
    own: Sequence[Declaration], patterns: Sequence[Sequence[Declaration]]
) -> list[Declaration]:
    """Leave out a pattern whose contract also declares something narrower, as the guard does."""
    spoken = {(id(each.contract), each.side) for each in own} if patterns else set()
    kept = []
    for declarations in patterns:
        kept += [each for each in declarations if (id(each.contract), each.side) not in spoken]
        spoken.update((id(each.contract), each.side) for each in declarations)
    return kept


def filter_by_type(
    declarations: Iterable[Declaration], role: DatasetType, side: str | None = None
) -> list[Declaration]:
    """Return the declarations of this type, on one side or else on both."""
    on_that_side = (each for each in declarations if side in (None, each.side))
    return [each for each in on_that_side if each.dataset.type is role]


class Counterparts:
    """Finds, in constant time, a member of a group that belongs to another contract.

    It keeps two members with different contract ids, since one of them always qualifies.
    """

    __slots__ = ("_kept",)

    def __init__(self, declarations: Iterable[Declaration] = ()) -> None:
        self._kept: list[Declaration] = []
        for declaration in declarations:
            self.add(declaration)

    def add(self, declaration: Declaration) -> None:
        if not self._kept or (len(self._kept) == 1 and self.counterpart_of(declaration)):
            self._kept.append(declaration)

    def counterpart_of(self, declaration: Declaration) -> Declaration | None:
        others = (kept for kept in self._kept if kept.contract.id != declaration.contract.id)
        return next(others, None)


def covering_pairs(
    left: Sequence[Declaration], right: Sequence[Declaration]
) -> Iterator[tuple[Declaration, Declaration]]:
    """Yield just enough pairs across contracts to name each declaration that has a counterpart."""
    if not left or not right:
        return
    on_the_left, on_the_right = Counterparts(left), Counterparts(right)
    named: set[Declaration] = set()
    for declaration in right:
        if other := on_the_left.counterpart_of(declaration):
            named.add(other)
            yield other, declaration
    for declaration in left:
        if declaration not in named and (other := on_the_right.counterpart_of(declaration)):
            yield declaration, other


def filter_by_counterpart(
    declarations: Iterable[Declaration], others: Iterable[Declaration]
) -> list[Declaration]:
    """Return the declarations for which `others` holds one of another contract id."""
    counterparts = Counterparts(others)
    return [each for each in declarations if counterparts.counterpart_of(each)]


def some_of(names: Iterable[object]) -> str:
    """Join the first few names, to keep a message short. A finding's subjects hold them all."""
    return first_few(list(dict.fromkeys(map(str, names))), _MAX_NAMED)


def contracts_of(declarations: Iterable[Declaration]) -> str:
    return some_of(declaration.contract.reference for declaration in declarations)
