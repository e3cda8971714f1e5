"""The contract that one observed write would pass."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from invaract_dagster.contract import Contract, InvalidContractError, parse_contract
from invaract_dagster.drafts.claims import (
    EVIDENCE_KEY,
    Claim,
    Evidence,
    Facts,
    by_location,
    overlaps,
)
from invaract_dagster.drafts.declaring import claim_on, output_claim
from invaract_dagster.drafts.draft import Draft
from invaract_dagster.drafts.places import name_for, read_places, written_location
from invaract_dagster.drafts.tidy_yaml import contract_yaml
from invaract_dagster.drafts.unifying import Union
from invaract_dagster.verify import ObservedWrite, VerificationOptions, verify
from invaract_dagster.verify.matching import is_write_to, matching_inputs

_STRICT = VerificationOptions(reject_undeclared_inputs=True, reject_undeclared_fields=True)


def draft_of(write: ObservedWrite) -> Draft:
    """The draft is checked against its own write, and a note tells of anything that fails."""
    if obstacle := write.unverifiable:
        return _none(write, f"{obstacle.reason}. {obstacle.remediation}")
    if not (location := written_location(write.target)):
        return _none(write, "the job does not say where it goes.")
    notes: list[str] = []
    output = output_claim(location, write, notes)
    inputs = dict(_inputs(write, name_for(location), notes))
    try:
        contract = parse_contract(contract_yaml(_contract(inputs, output)))
    except InvalidContractError as error:
        return _none(write, f"a contract cannot describe it: {error.errors[0].message}.")
    notes += _driver_notes(contract, write)
    notes += _self_check(contract, write)
    return Draft(contract, tuple(dict.fromkeys(notes)))


def _none(write: ObservedWrite, reason: str) -> Draft:
    return Draft(None, (f"No draft of this write ({write.summary}): {reason}",))


def _inputs(write: ObservedWrite, output: str, notes: list[str]) -> Iterator[tuple[Claim, bool]]:
    """Each input, and whether the output is derived from it."""
    read_of = {
        claim_on(place, read, write, notes, f"read {index + 1}"): index
        for index, read in enumerate(write.reads if write.lands_rows else ())
        for place in read_places(read)
    }
    sources = {claim for claim in read_of if not _is_reworked(claim, write)}
    groups = by_location([it for it in read_of if it in sources or overlaps(it, sources)])
    for number, (location, claims) in enumerate(groups.items(), 1):
        union = Union(location, claims)
        notes += union.notes
        if union.conflicts:
            notes.append(f"{location} has no schema, as one write reads it with different ones.")
        if union.facts.gathers:
            notes.append(f"{location} stands for the several paths below it that were read.")
        labels = {
            "name": f"input_{number}" if len(groups) > 1 else "input",
            "description": _usage(write, {read_of[claim] for claim in claims}, output),
        }
        is_source = any(claim in sources for claim in claims)
        yield Claim(union.dataset.model_copy(update=labels), union.facts), is_source


def _is_reworked(claim: Claim, write: ObservedWrite) -> bool:
    """A MERGE, UPDATE or DELETE reads its own target, which is no source of it."""
    return write.changes_rows_in_place and is_write_to(claim.dataset, write.target)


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


def _contract(inputs: Mapping[Claim, bool], output: Claim) -> Contract:
    sources = tuple(claim.dataset.name for claim, is_source in inputs.items() if is_source)
    evidence = Evidence(version=1, inputs=_facts(inputs), outputs=_facts([output]))
    extensions: dict[str, Any] = {}
    if evidence.inputs or evidence.outputs:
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


def _driver_notes(contract: Contract, write: ObservedWrite) -> Iterator[str]:
    for read in write.driver_reads:
        if read.as_rdd or matching_inputs(contract, read.dataset):
            continue
        for place in read_places(read.dataset):
            yield (
                f"The job took {place.location} to the driver, which does not make it an input. "
                "If it steers a write, as a watermark or a flag does, declare it with "
                "`type: CONTROL` and add it to that output's derivedFrom."
            )


def _self_check(contract: Contract, write: ObservedWrite) -> Iterator[str]:
    always = verify(contract, write).violations
    for violation in verify(contract, write, _STRICT).violations:
        when = "" if violation in always else " where undeclared inputs and fields are rejected"
        yield f"The {write.summary} is refused{when}: {violation.message}."
