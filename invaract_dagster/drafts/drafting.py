"""The contract that one observed write would pass."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from invaract_dagster.contract import Contract, Dataset, InvalidContractError, parse_contract
from invaract_dagster.drafts.claims import (
    EVIDENCE_KEY,
    Claim,
    Evidence,
    Facts,
    Writer,
    by_location,
    overlaps,
)
from invaract_dagster.drafts.declaring import claim_on, output_claim
from invaract_dagster.drafts.draft import Draft
from invaract_dagster.drafts.places import name_for, read_places, written_location
from invaract_dagster.drafts.tidy_yaml import contract_yaml
from invaract_dagster.drafts.unifying import Union
from invaract_dagster.verify import ObservedWrite, VerificationOptions, verify
from invaract_dagster.verify.matching import is_write_to
from invaract_dagster.verify.observed import ObservedDataset

_STRICT = VerificationOptions(reject_undeclared_inputs=True, reject_undeclared_fields=True)
_FETCHED = (
    "Observed: taken to the driver before a write. If it steers the job, as a watermark or a flag "
    "does, it is a CONTROL input."
)


def draft_of(
    write: ObservedWrite,
    root: str | None = None,
    writer: Writer | None = None,
    output_name: str = "output",
) -> Draft:
    """Return a contract that the write passes, and that the job's next run should pass too.

    Paths under `root` are drafted relative to it. `writer` is the Dagster asset behind the write.
    The draft is checked against its own write, and a note tells of anything that fails.
    """
    if obstacle := write.unverifiable:
        return _none(write, f"{obstacle.reason}. {obstacle.remediation}")
    if not (location := written_location(write.target, root)):
        return _none(write, "the job does not say where it goes.")
    notes: list[str] = []
    output = output_claim(location, write, root, notes)
    reads = _Reads(write, root, notes)
    inputs = dict(reads.inputs(name_for(location)))
    if tested := reads.tested_source():
        notes.append(
            f"{location} is optional, as the job looks at {tested} on the driver first, and so "
            "may skip the write. If every run writes it, remove `optional`."
        )
    labels = {"name": output_name, "optional": tested is not None}
    output = Claim(output.dataset.model_copy(update=labels), output.facts)
    try:
        contract = parse_contract(contract_yaml(_contract(inputs, output, writer)))
    except InvalidContractError as error:
        return _none(write, f"a contract cannot describe it: {error.errors[0].message}.")
    notes += _self_check(contract.with_root(root), write)
    return Draft(contract, tuple(dict.fromkeys(notes)))


def _none(write: ObservedWrite, reason: str) -> Draft:
    return Draft(None, (f"No draft of this write ({write.summary}): {reason}",))


class _Reads:
    """What the written query reads, and what the job took to the driver before it."""

    def __init__(self, write: ObservedWrite, root: str | None, notes: list[str]) -> None:
        self._write, self._root, self._notes = write, root, notes
        self._queried = {
            claim: index
            for index, read in enumerate(write.reads if write.lands_rows else ())
            for claim in self._claims(read, f"read {index + 1}")
        }
        self._fetched = [
            claim
            for read in (write.driver_reads if write.lands_rows else ())
            if not read.dataset.is_metadata_table
            for claim in self._claims(read.dataset, "a read on the driver")
        ]
        self._sources = [it for it in self._queried if not self._is_reworked(it)]

    def _claims(self, read: ObservedDataset, origin: str) -> Iterator[Claim]:
        """A read through a view is declared as the view, which is what the job names."""
        named = read.views[0] if read.views else read
        for place in read_places(named, self._root):
            yield claim_on(place, named, self._write, self._root, self._notes, origin)

    def _is_output(self, dataset: Dataset) -> bool:
        rooted = dataset.with_root(self._root) if self._root else dataset
        return is_write_to(rooted, self._write.target)

    def _is_reworked(self, claim: Claim) -> bool:
        """A MERGE, UPDATE or DELETE reads its own target, which is no source of it."""
        read = self._write.reads[self._queried[claim]]
        places = [read.location] if read.table else read.paths
        return self._write.changes_rows_in_place and all(
            is_write_to(Dataset(name="read", location=place), self._write.target)
            for place in places
        )

    def inputs(self, output: str) -> Iterator[tuple[Claim, bool]]:
        """Yield each input, and whether the output is derived from it."""
        listed = [*self._sources, *self._fetched]
        queried = [it for it in self._queried if it in listed or overlaps(it, listed)]
        groups = by_location([*queried, *self._fetched])
        for number, (location, claims) in enumerate(groups.items(), 1):
            union = Union(location, claims)
            self._notes += union.notes
            if union.conflicts:
                self._notes.append(
                    f"{location} has no schema, as one write reads it with different ones."
                )
            if union.facts.gathers:
                self._notes.append(f"{location} stands for the several paths that were read.")
            is_listed = any(claim in listed for claim in claims)
            is_fetched = is_listed and not any(claim in self._sources for claim in claims)
            reads = {self._queried[claim] for claim in claims if claim in self._queried}
            labels = {
                "name": f"input_{number}" if len(groups) > 1 else "input",
                "description": _FETCHED if is_fetched else _usage(self._write, reads, output),
                # The first run finds no watermark, and no earlier output.
                "optional": is_fetched or (is_listed and self._is_output(union.dataset)),
            }
            facts = union.facts.model_copy(update={"fetched": is_fetched})
            yield Claim(union.dataset.model_copy(update=labels), facts), is_listed

    def tested_source(self) -> str | None:
        """Return a source that the job looked at before it wrote, as `isEmpty()` does."""
        sources = (it for it in self._sources if not self._is_output(it.dataset))
        return next((it.dataset.location for it in sources if overlaps(it, self._fetched)), None)


def _usage(write: ObservedWrite, reads: set[int], output: str) -> str | None:
    if write.lineage is None:
        return None
    if any(it.read in reads for column in write.lineage for it in column.sources):
        return f"Observed: contributes to a produced output column of {output}."
    might = any(it.read in reads for column in write.lineage for it in column.possible_sources)
    if might or any(column.opaque_sources for column in write.lineage):
        return (
            f"Observed: might reach a column of {output}, as a window key or through code that "
            "cannot be seen into."
        )
    return (
        f"Observed: only shapes the rows of {output}, as in filter/join conditions, and reaches "
        "none of its columns. Review whether this is a CONTROL input."
    )


def _contract(inputs: Mapping[Claim, bool], output: Claim, writer: Writer | None) -> Contract:
    sources = tuple(claim.dataset.name for claim, is_source in inputs.items() if is_source)
    evidence = Evidence(version=1, inputs=_facts(inputs), outputs=_facts([output]), writer=writer)
    extensions: dict[str, Any] = {}
    if evidence.inputs or evidence.outputs or writer:
        extensions[EVIDENCE_KEY] = evidence.model_dump(by_alias=True, exclude_defaults=True)
    return Contract(
        id="inferred_contract",
        version="0.1.0",
        status="draft",
        inputs=tuple(claim.dataset for claim in inputs),
        outputs=(output.dataset.model_copy(update={"derived_from": sources}),),
        extensions=extensions,
    )


def _facts(claims: Iterable[Claim]) -> dict[str, Facts]:
    return {claim.dataset.name: claim.facts for claim in claims if claim.facts != Facts()}


def _self_check(contract: Contract, write: ObservedWrite) -> Iterator[str]:
    always = verify(contract, write).violations
    for violation in verify(contract, write, _STRICT).violations:
        when = "" if violation in always else " where undeclared inputs and fields are rejected"
        yield f"The {write.summary} is refused{when}: {violation.message}."
