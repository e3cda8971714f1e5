"""Checks that a write reads the inputs that its output is derived from, and only those."""

from collections.abc import Iterator

from invaract_dagster.contract import locations
from invaract_dagster.contract.model import Dataset, DatasetType
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import Aspect, Finding, Unproven, Violation, ViolationType
from invaract_dagster.writes.matching import inputs_by_place, is_own_target
from invaract_dagster.writes.unknowns import FROM_FRAME


def input_findings(context: CheckContext) -> Iterator[Finding]:
    """Report each expected input that the plan does not read, as missing or as unproven."""
    # An UPDATE or a DELETE reworks rows that are already there, and builds nothing from the inputs.
    if context.write.operation in ("update", "delete") or context.write.adds_no_rows:
        return
    is_hidden = context.write.unknown("query") or context.write.unknown("frames")
    if is_hidden and context.options.reject_undeclared_inputs:
        message = f"that no undeclared input is behind {_opaque_text(context)}"
        yield Unproven(aspect=Aspect.INPUTS, message=message)
    for dataset in context.expected_inputs:
        if context.reads_of(dataset) or context.is_loaded_as_frame(dataset):
            continue
        if context.write.unknown("query"):
            message = f"that input '{dataset.name}' is behind {_opaque_text(context)}"
            yield Unproven(aspect=Aspect.INPUTS, message=message)
        elif context.is_read(dataset):
            yield from _unproven_read(context, dataset)
        elif _is_read_under_other_root(context, dataset):
            yield _missing_input(context, dataset)
        elif dataset.optional:
            continue
        elif context.may_be_behind_frame(dataset):
            message = f"that this write reads input '{dataset.name}': {FROM_FRAME.reason}"
            yield Unproven(aspect=Aspect.INPUTS, message=message)
        else:
            yield _missing_input(context, dataset)


def _is_read_under_other_root(context: CheckContext, dataset: Dataset) -> bool:
    """Return whether the job reads the input's relative path, but in another environment."""
    if dataset.path == dataset.location:
        return False
    fetched = context.write.driver_reads if context.may_arrive_from_driver(dataset) else ()
    return any(
        not declared
        and locations.segments_below(dataset.location, place) is not None
        and locations.relative_to_root(place, dataset.root) is None
        and not is_own_target(context.write, place)
        for read in (*context.write.reads, *(fetch.dataset for fetch in fetched))
        for place, declared in inputs_by_place(context.contract, read)
    )


def _unproven_read(context: CheckContext, dataset: Dataset) -> Iterator[Unproven]:
    fetched = context.counted_driver_reads(dataset)
    if enclosing := context.enclosing_reads_of(dataset):
        how = f"it lies within '{context.write.reads[enclosing[0]].location}', which is read whole"
    elif context.is_queried(dataset) or all(fetch.queried_database for fetch in fetched):
        how = "the job runs a query in its database, and what that reads cannot be seen"
    elif dataset.type is DatasetType.CONTROL:
        return  # Fetching is how CONTROL data is usually read, and its role verdict says so.
    else:
        where = "an RDD" if all(fetch.as_rdd for fetch in fetched) else "the driver"
        how = f"the job took it to {where}, and writes rows that cannot be traced back to it"
    message = f"that this write reads input '{dataset.name}': {how}"
    yield Unproven(aspect=Aspect.INPUTS, message=message)


def _missing_input(context: CheckContext, dataset: Dataset) -> Violation:
    if context.has_unknown_driver_read and context.may_arrive_from_driver(dataset):
        reason = "it is not in the plan, and the source of what the job fetched could not be told"
        remediation = "Fetch it with a plain query, or join it into the query that is written."
        return unsupported(f"input '{dataset.name}'", reason, remediation)
    source_of = f", a source of output '{context.output.name}'," if context.output else ""
    return Violation(
        type=ViolationType.MISSING_INPUT,
        message=f"declared input '{dataset.name}' ({dataset.public_location}){source_of} "
        "is not read by this write",
        remediation=" ".join(_remediations_for_missing(context, dataset)),
        location=dataset.public_location,
        declared_at=context.key_path(dataset),
    )


def _remediations_for_missing(context: CheckContext, dataset: Dataset) -> Iterator[str]:
    read_it = f"Read '{dataset.public_location}' in the query that is written"
    if (output := context.output) and output.derived_from is not None:
        yield f"{read_it}, or remove '{dataset.name}' from the derivedFrom of '{output.name}'."
    elif len(context.contract.outputs) > 1:
        yield f"{read_it}. If '{dataset.name}' feeds only other outputs, say so with derivedFrom:"
        yield "an output without it must read every declared input."
    else:
        yield f"{read_it}, or remove '{dataset.name}' from the contract's inputs."
    if dataset.optional:
        yield "It is optional, but the job reads its path outside the root."
    else:
        yield "If only some writes read it, declare it `optional: true`."
    if dataset.path != dataset.location and not locations.is_qualified_name(dataset.location):
        yield f"Under the root, its path is '{locations.canonical_location(dataset.path)}'."
    if any(read.is_metadata_table for read in context.write.reads):
        yield "A metadata table describes a table, and does not count as reading it."
    if context.driver_reads_of(dataset):
        yield "The job took it to the driver, and the write has no local rows or RDD that could"
        yield f"bring it back; that counts as a read only for a {DatasetType.CONTROL} input."
    elif context.write.opaque_sources:
        yield f"The plan has a source that cannot be seen into ({_opaque_text(context)}): if the"
        yield "input arrives through it, read it under the guard, or in the same query or pipeline."


def undeclared_inputs(context: CheckContext) -> Iterator[Violation]:
    if not context.options.reject_undeclared_inputs:
        return
    for read in context.write.reads:
        for place, declared in inputs_by_place(context.contract, read):
            if any(dataset in context.expected_inputs for dataset in declared):
                continue
            if not is_own_target(context.write, place):
                named = read.views[0].location if read.views else place
                yield _undeclared_input(context, named, declared)


def _undeclared_input(
    context: CheckContext, place: str, declared: tuple[Dataset, ...]
) -> Violation:
    if declared and context.output:
        dataset, output = declared[0], context.output
        listed = quoted_list(output.derived_from or ()) or "no inputs"
        return Violation(
            type=ViolationType.UNDECLARED_INPUT,
            message=f"plan reads '{dataset.public_location}' (input '{dataset.name}'), which this "
            f"contract declares but not as a source of output '{output.name}' "
            f"(its derivedFrom lists {listed})",
            remediation=f"Add '{dataset.name}' to the derivedFrom of '{output.name}', "
            "or stop reading it in this write.",
            location=dataset.public_location,
            declared_at=(*context.key_path(output), "derivedFrom"),
        )
    for_output = f" to write output '{context.output.name}'" if context.output else ""
    has_mapping = context.output is not None and context.output.derived_from is not None
    mapping = " and list it in the output's derivedFrom" if has_mapping else ""
    return Violation(
        type=ViolationType.UNDECLARED_INPUT,
        message=f"plan reads '{place}'{for_output}, but this contract declares no input there",
        remediation=f"Declare it under inputs{mapping}, or stop reading it.",
        location=place,
    )


def hidden_inputs(context: CheckContext) -> Iterator[Violation]:
    """Refuse a source such as an RDD, which can read anything, if inputs must all be declared."""
    write = context.write
    may_hide_reads = write.unknown("reads") and not write.adds_no_rows
    if context.options.reject_undeclared_inputs and may_hide_reads:
        yield Violation(
            type=ViolationType.UNVERIFIABLE_WRITE,
            message="undeclared inputs cannot be ruled out: the plan has a source that cannot be "
            f"seen into ({_opaque_text(context)})",
            remediation="Read each input from its location, in the same query or pipeline; "
            "or turn rejectUndeclaredInputs off.",
        )


def _opaque_text(context: CheckContext) -> str:
    return "; ".join(context.write.opaque_sources)
