"""Input mapping: a write reads the inputs that its output is derived from, and only those."""

from collections.abc import Iterator

from invaract_dagster.contract.locations import (
    canonical_location,
    is_qualified_name,
    relative_to_root,
    segments_below,
)
from invaract_dagster.contract.model import Dataset, DatasetType
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import Aspect, Finding, Unproven, Violation, ViolationType
from invaract_dagster.writes.matching import inputs_by_place, is_own_target


def input_findings(case: CheckContext) -> Iterator[Finding]:
    """Report each expected input that the plan does not read, as missing or as unproven."""
    # An UPDATE or a DELETE reworks rows that are already there, and builds nothing from the inputs.
    if case.write.operation in ("update", "delete") or case.write.adds_no_rows:
        return
    if case.write.has_no_query and case.options.reject_undeclared_inputs:
        message = f"that no undeclared input is behind {_opaque(case)}"
        yield Unproven(aspect=Aspect.INPUTS, message=message)
    for dataset in case.expected_inputs:
        if case.reads_of(dataset):
            continue
        if case.write.has_no_query:
            message = f"that input '{dataset.name}' is behind {_opaque(case)}"
            yield Unproven(aspect=Aspect.INPUTS, message=message)
        elif case.is_read(dataset):
            yield from _unproven_read(case, dataset)
        elif not dataset.optional or _is_read_under_other_root(case, dataset):
            yield _missing(case, dataset)


def _is_read_under_other_root(case: CheckContext, dataset: Dataset) -> bool:
    """Return whether the job reads the input's relative path, but in another environment."""
    if dataset.path == dataset.location:
        return False
    fetched = case.write.driver_reads if case.may_arrive_from_driver(dataset) else ()
    return any(
        not declared
        and segments_below(dataset.location, place) is not None
        and relative_to_root(place, dataset.root) is None
        and not is_own_target(case.write, place)
        for read in (*case.write.reads, *(each.dataset for each in fetched))
        for place, declared in inputs_by_place(case.contract, read)
    )


def _unproven_read(case: CheckContext, dataset: Dataset) -> Iterator[Unproven]:
    fetched = case.counted_driver_reads(dataset)
    if enclosing := case.enclosing_reads_of(dataset):
        how = f"it lies within '{case.write.reads[enclosing[0]].location}', which is read whole"
    elif case.is_queried(dataset) or all(each.queried_database for each in fetched):
        how = "the job runs a query in its database, and what that reads cannot be seen"
    elif dataset.type is DatasetType.CONTROL:
        return  # Fetching is how CONTROL data is usually read, and its role verdict says so.
    else:
        where = "an RDD" if all(each.as_rdd for each in fetched) else "the driver"
        how = f"the job took it to {where}, and writes rows that cannot be traced back to it"
    message = f"that this write reads input '{dataset.name}': {how}"
    yield Unproven(aspect=Aspect.INPUTS, message=message)


def _missing(case: CheckContext, dataset: Dataset) -> Violation:
    if case.has_unknown_driver_read and case.may_arrive_from_driver(dataset):
        return unsupported(
            f"input '{dataset.name}'",
            "it is not in the plan, and the source of what the job fetched could not be told",
            "Fetch it with a plain query, or join it into the query that is written.",
        )
    source_of = f", a source of output '{case.output.name}'," if case.output else ""
    return Violation(
        type=ViolationType.MISSING_INPUT,
        message=f"declared input '{dataset.name}' ({dataset.public_location}){source_of} "
        "is not read by this write",
        remediation=" ".join(_remediations_for_missing(case, dataset)),
        location=dataset.public_location,
        declared_at=case.key_path(dataset),
    )


def _remediations_for_missing(case: CheckContext, dataset: Dataset) -> Iterator[str]:
    read_it = f"Read '{dataset.public_location}' in the query that is written"
    if case.output and case.output.derived_from is not None:
        yield f"{read_it}, or remove '{dataset.name}' from the derivedFrom of '{case.output.name}'."
    elif len(case.contract.outputs) > 1:
        yield f"{read_it}. If '{dataset.name}' feeds only other outputs, say so with derivedFrom:"
        yield "an output without it must read every declared input."
    else:
        yield f"{read_it}, or remove '{dataset.name}' from the contract's inputs."
    if dataset.optional:
        yield "It is optional, but the job reads its path outside the root."
    else:
        yield "If only some writes read it, declare it `optional: true`."
    if dataset.path != dataset.location and not is_qualified_name(dataset.location):
        yield f"Under the root, its path is '{canonical_location(dataset.path)}'."
    if any(read.is_metadata_table for read in case.write.reads):
        yield "A metadata table describes a table, and does not count as reading it."
    if case.driver_reads_of(dataset):
        yield "The job took it to the driver, and the write has no local rows or RDD that could"
        yield f"bring it back; that counts as a read only for a {DatasetType.CONTROL} input."
    elif case.write.opaque_sources:
        yield f"The plan has a source that cannot be seen into ({_opaque(case)}): if the input"
        yield "arrives through it, read it under the guard, or in the same query or pipeline."


def undeclared_inputs(case: CheckContext) -> Iterator[Violation]:
    if not case.options.reject_undeclared_inputs:
        return
    for read in case.write.reads:
        for place, declared in inputs_by_place(case.contract, read):
            if any(each in case.expected_inputs for each in declared):
                continue
            if not is_own_target(case.write, place):
                yield _undeclared(case, read.views[0].location if read.views else place, declared)


def _undeclared(case: CheckContext, place: str, declared: tuple[Dataset, ...]) -> Violation:
    if declared and case.output:
        dataset, output = declared[0], case.output
        listed = quoted_list(output.derived_from or ()) or "no inputs"
        return Violation(
            type=ViolationType.UNDECLARED_INPUT,
            message=f"plan reads '{dataset.public_location}' (input '{dataset.name}'), which this "
            f"contract declares but not as a source of output '{output.name}' "
            f"(its derivedFrom lists {listed})",
            remediation=f"Add '{dataset.name}' to the derivedFrom of '{output.name}', "
            "or stop reading it in this write.",
            location=dataset.public_location,
            declared_at=(*case.key_path(output), "derivedFrom"),
        )
    for_output = f" to write output '{case.output.name}'" if case.output else ""
    has_mapping = case.output is not None and case.output.derived_from is not None
    return Violation(
        type=ViolationType.UNDECLARED_INPUT,
        message=f"plan reads '{place}'{for_output}, but this contract declares no input there",
        remediation="Declare it under inputs"
        + (" and list it in the output's derivedFrom" if has_mapping else "")
        + ", or stop reading it.",
        location=place,
    )


def hidden_inputs(case: CheckContext) -> Iterator[Violation]:
    """An RDD can read anything, so with one in the plan no list of inputs is complete."""
    write = case.write
    if case.options.reject_undeclared_inputs and write.may_hide_reads and not write.adds_no_rows:
        yield Violation(
            type=ViolationType.UNVERIFIABLE_WRITE,
            message="undeclared inputs cannot be ruled out: the plan has a source that cannot be "
            f"seen into ({_opaque(case)})",
            remediation="Read each input from its location, in the same query or pipeline; "
            "or turn rejectUndeclaredInputs off.",
        )


def _opaque(case: CheckContext) -> str:
    return "; ".join(case.write.opaque_sources)
