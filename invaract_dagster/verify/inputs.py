"""Input mapping: a write reads the inputs that its output is derived from, and only those."""

from collections.abc import Iterator

from invaract_dagster.contract.model import Dataset, DatasetType
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.case import Case
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import Violation, ViolationType
from invaract_dagster.verify.matching import inputs_by_place, is_write_to


def missing_inputs(case: Case) -> Iterator[Violation]:
    # These rework rows that are already there; they build nothing from the inputs.
    if case.write.operation in ("update", "delete"):
        return
    for dataset in case.expected_inputs:
        if case.is_read(dataset):
            continue
        if dataset.type is DatasetType.CONTROL and case.has_unknown_driver_read:
            yield unsupported(
                f"input '{dataset.name}'",
                "it is not in the plan, and the source of what the job fetched could not be told",
                "Fetch it with a plain query, or join it into the query that is written.",
            )
        else:
            source_of = f", a source of output '{case.output.name}'," if case.output else ""
            yield Violation(
                type=ViolationType.MISSING_INPUT,
                message=f"declared input '{dataset.name}' ({dataset.public_location}){source_of} "
                "is not read by this write",
                remediation=" ".join(_cures_for_missing(case, dataset)),
                location=dataset.public_location,
                declared_at=case.key_path(dataset),
            )


def _cures_for_missing(case: Case, dataset: Dataset) -> Iterator[str]:
    read_it = f"Read '{dataset.public_location}' in the query that is written"
    if case.output and case.output.derived_from is not None:
        yield f"{read_it}, or remove '{dataset.name}' from the derivedFrom of '{case.output.name}'."
    elif len(case.contract.outputs) > 1:
        yield f"{read_it}. If '{dataset.name}' feeds only other outputs, say so with derivedFrom:"
        yield "an output without it must read every declared input."
    else:
        yield f"{read_it}, or remove '{dataset.name}' from the contract's inputs."
    if any(not read.as_rdd for read in case.driver_reads_of(dataset)):
        yield "The job took it to the driver, where its values cannot be followed; that counts as"
        yield f"a read only for an input of type {DatasetType.CONTROL}."
    if case.write.opaque_sources:
        yield f"The plan has a source that cannot be seen into ({_opaque(case)}): if the input"
        yield "arrives through it, read it from its location in the same query or pipeline."


def undeclared_inputs(case: Case) -> Iterator[Violation]:
    if not case.options.reject_undeclared_inputs:
        return
    for read in case.write.reads:
        for place, declared in inputs_by_place(case.contract, read):
            is_own_target = case.write.changes_rows_in_place and is_write_to(
                Dataset(name="read", location=place), case.write.target
            )
            if not is_own_target and not any(each in case.expected_inputs for each in declared):
                yield _undeclared(case, place, declared)


def _undeclared(case: Case, place: str, declared: tuple[Dataset, ...]) -> Violation:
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


def hidden_inputs(case: Case) -> Iterator[Violation]:
    """An RDD can read anything, so with one in the plan no list of inputs is complete."""
    if case.options.reject_undeclared_inputs and case.write.may_hide_reads:
        yield Violation(
            type=ViolationType.UNVERIFIABLE_WRITE,
            message="undeclared inputs cannot be ruled out: the plan has a source that cannot be "
            f"seen into ({_opaque(case)})",
            remediation="Read each input from its location, in the same query or pipeline; "
            "or turn rejectUndeclaredInputs off.",
        )


def _opaque(case: Case) -> str:
    return "; ".join(case.write.opaque_sources)
