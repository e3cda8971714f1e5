"""Where and how a dataset is stored: location, format and save mode."""

from collections.abc import Iterator

from invaract_dagster.contract.locations import (
    is_qualified_name,
    is_table_name,
    without_credentials,
)
from invaract_dagster.contract.model import Dataset
from invaract_dagster.contract.options import canonical_save_mode
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.case import Case, Pairing
from invaract_dagster.verify.findings import Finding, Violation, ViolationType
from invaract_dagster.verify.matching import is_write_to
from invaract_dagster.verify.observed import ObservedDataset


def output_location(case: Case) -> Iterator[Violation]:
    target = case.write.target
    if case.output and is_write_to(case.output, target):
        return
    outputs = (case.output,) if case.output else case.contract.outputs
    locations = [_place_of(output, target) for output in outputs]
    remediation = "Write to a declared location, or declare this one as an output."
    if locations != [output.public_location for output in outputs]:
        remediation += " Relative locations lie under `root`: check that it is this environment's."
    owner = f"output '{case.output.name}' is" if case.output else "its outputs are"
    yield Violation(
        type=ViolationType.OUTPUT_LOCATION_MISMATCH,
        message=f"the write goes to '{target.location}', but the contract says that {owner} "
        f"at {quoted_list(locations)}",
        remediation=remediation,
        location=target.location,
        expected=", ".join(locations),
        actual=target.location,
        declared_at=(*case.key_path(case.output), "location") if case.output else ("outputs",),
    )


def _place_of(output: Dataset, target: ObservedDataset) -> str:
    """Return the output's location under the root, unless it is a table's name."""
    is_name = (is_table_name if target.table else is_qualified_name)(output.location)
    return output.public_location if is_name else without_credentials(output.path)


def format_findings(pairing: Pairing) -> Iterator[Finding]:
    declared, observed = pairing.declared.format, pairing.observed
    if declared is None:
        return
    true_names = {observed.format, *observed.other_formats, "table" if observed.table else None}
    if declared.strip().lower() in true_names:
        return
    if observed.format is None:
        yield pairing.unproven(f"that {pairing.subject} is {declared}: the job states no format")
        return
    yield pairing.violation(
        "{}_FORMAT_MISMATCH",
        f"{pairing.subject} is declared {declared} but {pairing.verb} as {observed.format}",
        f"Use format {declared}, or declare `format: {observed.format}`.",
        at=("format",),
        expected=declared,
        actual=observed.format,
    )


def removal_violations(case: Case) -> Iterator[Violation]:
    """Dropping or emptying a table is half an overwrite, so it takes an output that allows one."""
    write, output = case.write, case.output_pairing
    if output is None or not is_write_to(output.declared, write.target):
        yield Violation(
            type=ViolationType.UNVERIFIABLE_WRITE,
            message=f"the job would {write.operation} '{write.target.location}', "
            "which is not an output of this contract",
            remediation="Declare it as an output with `saveMode: overwrite`, name it as a scratch "
            "location, or do this outside the guard.",
            location=write.target.location,
        )
    elif (declared := declared_save_mode(output)) != "overwrite":
        yield output.violation(
            "OUTPUT_SAVE_MODE_MISMATCH",
            f"the job would {write.operation} {output.subject}, "
            "which does not declare `saveMode: overwrite`",
            "Declare `saveMode: overwrite` if the job may replace this output's rows.",
            at=("saveMode",),
            expected=declared,
            actual="overwrite",
        )
    elif output.declared.partition_overwrite_mode == "dynamic" and write.empties_table:
        yield output.violation(
            "OUTPUT_PARTITIONING_MISMATCH",
            f"an overwrite of {output.subject} must replace only a part of it (dynamic), "
            f"but the job would {write.operation} the whole table",
            "Overwrite only the part that changes, or remove `partitionOverwriteMode: dynamic`.",
            at=("partitionOverwriteMode",),
            expected="dynamic",
            actual="static",
        )


def declared_save_mode(pairing: Pairing) -> str | None:
    return canonical_save_mode(pairing.declared.save_mode or "") or None


def save_mode_findings(case: Case, pairing: Pairing) -> Iterator[Finding]:
    declared, actual = declared_save_mode(pairing), case.write.save_mode
    if declared in (None, actual):
        return
    if "saveMode" in case.write.lacks:
        yield pairing.violation(
            "UNVERIFIABLE_WRITE",
            f"{pairing.subject} is declared with saveMode {declared}, but this write has no mode: "
            "it replaces the files that have the same names, and leaves all others",
            "Remove `saveMode` from this output.",
            at=("saveMode",),
        )
        return
    if actual is None:
        yield pairing.unproven(
            f"saveMode {declared} of {pairing.subject}: "
            f"this {case.write.operation} has no save mode"
        )
        return
    yield pairing.violation(
        "OUTPUT_SAVE_MODE_MISMATCH",
        f"{pairing.subject} is declared with saveMode {declared} but written with {actual}",
        f"Write in mode {declared}, or declare `saveMode: {actual}`.",
        at=("saveMode",),
        expected=declared,
        actual=actual,
    )
