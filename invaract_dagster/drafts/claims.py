"""Holds what a draft says about one dataset, and groups the claims about the same one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal

from invaract_dagster.contract import Dataset
from invaract_dagster.contract.locations import dataset_key, segments_below
from invaract_dagster.documents.models import DocumentModel

EVIDENCE_KEY = "draftEvidence"
REMOVALS = ("drop", "truncate")


class DraftFacts(DocumentModel):
    """What merging must know about a dataset, though a contract has no key for it."""

    operation: str = "write"
    stored_at: str | None = None
    """A table's path, by which another write may know it."""
    gathers: tuple[str, ...] = ()
    """Patterns for the files or folders that were read, where the location stands for them."""
    fixed_columns: tuple[str, ...] = ()
    """Partition columns that the path fixed, so the data need not have them."""
    varies: tuple[str, ...] = ()
    """Keys that are left out because no one value is true, not because none is known."""
    case_sensitive: bool = False
    fetched: bool = False
    """Whether the job took the input to the driver, and the written query does not read it."""
    created_in_mode: str | None = None
    """The save mode of a write that creates its output, which later writes need not share."""
    adds_no_rows: bool = False
    is_selective_overwrite: bool = False
    may_delete_every_row: bool = False


class AssetWriter(DocumentModel):
    """The Dagster asset behind a write."""

    assets: tuple[str, ...]
    """The key of each asset that may have made the write, the likeliest first."""
    run: str | None = None
    position: int = 0
    """How many writes the asset made before this one."""
    is_certain: bool = False
    """Whether the write is known to be the asset's own output, as that of an IO manager is."""
    is_partitioned: bool = False
    """Whether the run was for some of the asset's partitions."""


class DraftEvidence(DocumentModel):
    """The extension of a draft that holds its facts, by dataset name. Merging removes it."""

    version: Literal[1]
    inputs: Mapping[str, DraftFacts] = {}
    outputs: Mapping[str, DraftFacts] = {}
    writer: AssetWriter | None = None


@dataclass(frozen=True, eq=False)
class DatasetClaim:
    """What one draft says about one dataset. `origin` names the draft in messages."""

    dataset: Dataset
    facts: DraftFacts
    origin: str = ""
    writers: tuple[AssetWriter, ...] = ()


def by_location(claims: Sequence[DatasetClaim]) -> dict[str, list[DatasetClaim]]:
    """Group the claims by dataset, each group under a location that matches all of them."""
    spellings: dict[str, str] = {}
    for claim in claims:
        spellings.setdefault(_key(claim), claim.dataset.public_location)
    gatherers = {(_key(claim), pattern) for claim in claims for pattern in claim.facts.gathers}
    pathless = {_key(claim) for claim in claims if not claim.facts.stored_at}
    groups: dict[str, list[DatasetClaim]] = {}
    for claim in claims:
        key = _key(claim)
        # A table answers to its path, but a path does not answer to the table's name.
        if key not in pathless and (path := dataset_key(claim.facts.stored_at or key)) in spellings:
            key = path
        groups.setdefault(spellings[_covering_folder_key(key, gatherers)], []).append(claim)
    return groups


def overlaps(claim: DatasetClaim, inputs: Iterable[DatasetClaim]) -> bool:
    """Return whether a read of this dataset would count as a read of one of these inputs."""
    return any(
        segments_below(declared, place) is not None
        for other in inputs
        for declared in _places(other)
        for place in _places(claim)
    )


def _places(claim: DatasetClaim) -> list[str]:
    return [place for place in (_key(claim), claim.facts.stored_at) if place]


def _key(claim: DatasetClaim) -> str:
    return dataset_key(claim.dataset.location)


def _covering_folder_key(key: str, gatherers: Collection[tuple[str, str]]) -> str:
    """Return the key of the widest folder input that covers this file, or else the file's own.

    As an input of its own, the file would capture the reads of that folder.
    """
    places = [place for place, pattern in gatherers if _gathers(place, pattern, key)]
    widest = min(places, key=lambda place: (len(place), place), default=key)
    others = [(place, pattern) for place, pattern in gatherers if place != key]
    return _covering_folder_key(widest, others) if places else key


def _gathers(place: str, pattern: str, key: str) -> bool:
    if place == key or (steps := segments_below(place, key)) is None:
        return False
    are_dates = all(step[0].isdigit() or step == "*" for step in steps)
    return are_dates or fnmatchcase(steps[-1], pattern)
