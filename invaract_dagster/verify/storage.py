"""Where and how a dataset is stored: location, format and save mode."""

from collections.abc import Iterator

from invaract_dagster.contract.locations import (
    canonical_location,
    is_absolute,
    is_qualified_name,
    is_table_name,
    name_matches,
    relative_to_root,
    segments_below,
    without_credentials,
    without_partition_folders,
)
from invaract_dagster.contract.model import Catalog, CsvOptions, Dataset
from invaract_dagster.contract.options import canonical_csv_option, canonical_save_mode
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.context import CheckContext, Pairing
from invaract_dagster.verify.findings import Finding, Violation, ViolationType
from invaract_dagster.writes.matching import is_write_to
from invaract_dagster.writes.model import ObservedDataset


def csv_findings(pairing: Pairing) -> Iterator[Finding]:
    declared, observed = pairing.declared.csv, pairing.observed.csv
    if declared is None:
        return
    for name, wanted in declared:
        if wanted is None:
            continue
        key, found = CsvOptions.model_fields[name].alias or name, getattr(observed, name, None)
        if found is None:
            yield pairing.unproven(f"the CSV {key} of {pairing.subject}: the job states none")
        elif canonical_csv_option(key, str(wanted)) != canonical_csv_option(key, str(found)):
            yield pairing.violation(
                "{}_CSV_OPTIONS_MISMATCH",
                f"{pairing.subject} is declared with CSV {key} {_shown(wanted)} "
                f"but {pairing.verb} with {_shown(found)}",
                f"Set the option {key} to {_shown(wanted)}, or declare the one in use.",
                at=("csv", key),
                expected=f"{key}={_shown(wanted)}",
                actual=f"{key}={_shown(found)}",
            )


def _shown(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)


def catalog_findings(case: CheckContext, pairing: Pairing) -> Iterator[Finding]:
    declared, observed = pairing.declared.catalog, pairing.observed
    if declared is None or not declared.required:
        return
    if not observed.table:
        how = "`spark.table`" if pairing.side == "input" else "`saveAsTable`, `writeTo` or INSERT"
        yield pairing.violation(
            "MISSING_{}_CATALOG_REGISTRATION",
            f"{pairing.subject} must be a catalog table, but is {pairing.verb} by its path",
            f"Use the table's name, with {how}; or set `catalog.required: false`.",
            at=("catalog",),
        )
        return
    for key, wanted, found in _comparisons(declared, observed, observed.table):
        fold = str.lower if key == "technology" else str if key == "location" else case.fold
        if not found:
            yield pairing.unproven(f"the catalog {key} of {pairing.subject}: the job states none")
        elif fold(wanted) not in map(fold, found):
            yield pairing.violation(
                "{}_CATALOG_MISMATCH",
                f"{pairing.subject} is declared with catalog {key} '{wanted}', "
                f"but the table has '{found[0]}'",
                f"Use the declared table, or declare `catalog.{key}` as it really is.",
                at=("catalog", key),
                expected=wanted,
                actual=found[0],
            )


def _comparisons(
    declared: Catalog, observed: ObservedDataset, table: tuple[str, ...]
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Each declared key, with its value and those that are true of the table."""
    catalog = observed.catalog
    if declared.technology:
        yield "technology", declared.technology.strip(), catalog.technologies if catalog else ()
    if declared.catalog_name:
        yield "catalogName", declared.catalog_name, table[:1] if len(table) > 2 else ()
    if declared.location:
        found = (catalog.location,) if catalog and catalog.location else ()
        yield "location", without_credentials(declared.location), found
    if declared.namespace:
        namespace = table[1:-1] if len(table) > 2 else table[:-1]
        yield "namespace", ".".join(declared.namespace), (".".join(namespace),) if namespace else ()
    if declared.table:
        yield "table", declared.table, table[-1:]


def folder_findings(case: CheckContext) -> Iterator[Finding]:
    """A table's name says nothing of where its files go, and the job may point it anywhere."""
    target = case.write.target
    if not target.given_folders:
        return
    table = target.without_given_folders()
    own = [each for each in case.contract.outputs if is_write_to(each, table)]
    for folder in target.given_folders if own else ():
        if not any(is_write_to(each, ObservedDataset(paths=(folder,))) for each in own):
            key_path = ("outputs", case.contract.outputs.index(own[0]))
            yield _other_folder(case, Pairing("output", own[0], target, key_path), folder)


def _other_folder(case: CheckContext, output: Pairing, folder: str) -> Finding:
    shown, root = canonical_location(without_partition_folders(folder)), output.declared.root
    if other := next(_datasets_at(case, folder), None):
        fault = f"overlaps the declared dataset '{other.name}'"
    elif root and relative_to_root(folder, root) is None:
        fault = "lies outside the root"
    else:
        return output.unproven(
            f"that '{shown}' is a folder of {output.subject}: only the job says so"
        )
    return output.violation(
        "OUTPUT_LOCATION_MISMATCH",
        f"the job would keep rows of {output.subject} in '{shown}', which {fault}",
        "Give the table a folder of its own, under the root if one is set, or declare the output "
        "by that folder.",
        at=("location",),
        expected=output.declared.public_location,
        actual=shown,
    )


def _datasets_at(case: CheckContext, folder: str) -> Iterator[Dataset]:
    """Yield the declared datasets, other than the table itself, that share files with a folder."""
    for dataset in (*case.contract.inputs, *case.contract.outputs):
        if name_matches(dataset.location, case.write.target.table, ()):
            continue
        # Only a read shows the folder of an input that is declared by name or by a relative path.
        paths = [it for index in case.reads_of(dataset) for it in case.write.reads[index].paths]
        paths += [dataset.path] if is_absolute(dataset.path) else []
        if is_write_to(dataset, ObservedDataset(paths=(folder,))) or any(
            segments_below(path, folder) is not None or segments_below(folder, path) is not None
            for path in paths
        ):
            yield dataset


def output_location(case: CheckContext) -> Iterator[Violation]:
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


def removal_violations(case: CheckContext) -> Iterator[Violation]:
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


def save_mode_findings(case: CheckContext, pairing: Pairing) -> Iterator[Finding]:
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
