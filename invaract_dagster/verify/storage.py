"""Checks where and how a dataset is stored: location, format, save mode, catalog, CSV options."""

from collections.abc import Iterator

from invaract_dagster.contract import locations
from invaract_dagster.contract.model import Catalog, CsvOptions, Dataset
from invaract_dagster.contract.options import (
    APPEND_OR_OVERWRITE,
    allowed_save_modes,
    canonical_csv_option,
    canonical_save_mode,
)
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.context import CheckContext, DatasetPair
from invaract_dagster.verify.findings import Finding, Violation, ViolationType
from invaract_dagster.verify.partitions import whole_table_violation
from invaract_dagster.writes.matching import datasets_of, is_write_to
from invaract_dagster.writes.model import ObservedDataset, RowChange


def output_location(context: CheckContext) -> Iterator[Violation]:
    target = context.write.target
    if context.output and is_write_to(context.output, target):
        return
    outputs = (context.output,) if context.output else context.contract.outputs
    places = [_place_of(output, target) for output in outputs]
    remediation = "Write to a declared location, or declare this one as an output."
    if places != [output.public_location for output in outputs]:
        remediation += " Relative locations lie under `root`: check that it is this environment's."
    at = (*context.key_path(context.output), "location") if context.output else ("outputs",)
    owner = f"output '{context.output.name}' is" if context.output else "its outputs are"
    yield Violation(
        type=ViolationType.OUTPUT_LOCATION_MISMATCH,
        message=f"the write goes to '{target.location}', but the contract says that {owner} "
        f"at {quoted_list(places)}",
        remediation=remediation,
        location=target.location,
        expected=", ".join(places),
        actual=target.location,
        declared_at=at,
    )


def _place_of(output: Dataset, target: ObservedDataset) -> str:
    """Return the output's location under the root, unless it is a table's name."""
    is_name = locations.is_table_name if target.table else locations.is_qualified_name
    place = output.location if is_name(output.location) else output.path
    return locations.without_credentials(place)


def folder_findings(context: CheckContext) -> Iterator[Finding]:
    """Check the folders that the job chose for a table, since its name says nothing of them."""
    target = context.write.target
    if not target.given_folders:
        return
    table = target.without_given_folders()
    own = [output for output in context.contract.outputs if is_write_to(output, table)]
    for folder in target.given_folders if own else ():
        if not any(is_write_to(output, ObservedDataset(paths=(folder,))) for output in own):
            key_path = ("outputs", context.contract.outputs.index(own[0]))
            yield _other_folder(context, DatasetPair("output", own[0], target, key_path), folder)


def _other_folder(context: CheckContext, output: DatasetPair, folder: str) -> Finding:
    shown = locations.canonical_location(locations.without_partition_folders(folder))
    root = output.declared.root
    if other := next(_datasets_at(context, folder), None):
        problem = f"overlaps the declared dataset '{other.name}'"
    elif root and locations.relative_to_root(folder, root) is None:
        problem = "lies outside the root"
    else:
        return output.unproven(
            f"that '{shown}' is a folder of {output.subject}: only the job says so"
        )
    return output.violation(
        ViolationType.OUTPUT_LOCATION_MISMATCH,
        f"the job would keep rows of {output.subject} in '{shown}', which {problem}",
        "Give the table a folder of its own, under the root if one is set, or declare the output "
        "by that folder.",
        ("location",),
        output.declared.public_location,
        shown,
    )


def _datasets_at(context: CheckContext, folder: str) -> Iterator[Dataset]:
    """Yield the declared datasets, other than the table itself, that share files with a folder."""
    for dataset in datasets_of(context.contract):
        if locations.name_matches(dataset.location, context.write.target.table, ()):
            continue
        # Only a read shows the folder of an input that is declared by name or by a relative path.
        paths = [
            path for index in context.reads_of(dataset) for path in context.write.reads[index].paths
        ]
        paths += [dataset.path] if locations.is_absolute(dataset.path) else []
        if is_write_to(dataset, ObservedDataset(paths=(folder,))) or any(
            locations.segments_below(path, folder) is not None
            or locations.segments_below(folder, path) is not None
            for path in paths
        ):
            yield dataset


def format_findings(context: CheckContext, pair: DatasetPair) -> Iterator[Finding]:
    declared, observed = pair.declared.format, pair.observed
    if declared is None:
        return
    is_table = observed.table and not observed.by_io_manager
    true_names = {observed.format, *observed.other_formats, "table" if is_table else None}
    if declared.strip().lower() in true_names:
        return
    if observed.format is None:
        yield pair.unproven(f"that {pair.subject} is {declared}: the job states no format")
        return
    kind = ViolationType.OUTPUT_FORMAT_MISMATCH
    message = f"{pair.subject} is declared {declared} but {pair.verb} as {observed.format}"
    remediation = f"Use format {declared}, or declare `format: {observed.format}`."
    yield pair.violation(kind, message, remediation, ("format",), declared, observed.format)


def save_mode_findings(context: CheckContext, pair: DatasetPair) -> Iterator[Finding]:
    declared, actual = _declared_save_mode(pair), context.write.save_mode
    allowed = allowed_save_modes(declared)
    if declared is None or actual in allowed:
        return
    if context.write.unknown("saveMode"):
        yield pair.violation(
            ViolationType.UNVERIFIABLE_WRITE,
            f"{pair.subject} is declared with saveMode {declared}, but this write has no mode: "
            "it replaces the files that have the same names, and leaves all others",
            "Remove `saveMode` from this output.",
            at=("saveMode",),
        )
        return
    change = context.write.row_change
    if "overwrite" not in allowed and change and change.only_inserts is not None:
        if not (declared == "append" and change.only_inserts):
            yield _in_place_violation(pair, str(declared), context.write.operation, change)
        return
    if actual is None:
        why = f"this {context.write.operation} has no save mode"
        yield pair.unproven(f"saveMode {declared} of {pair.subject}: {why}")
        return
    kind = ViolationType.OUTPUT_SAVE_MODE_MISMATCH
    message = f"{pair.subject} is declared with saveMode {declared} but written with {actual}"
    remediation = f"Write in mode {declared}, or declare `saveMode: {actual}`."
    if {declared, actual} == {"append", "overwrite"}:
        remediation += f" If the job does both, declare `saveMode: {APPEND_OR_OVERWRITE}`."
    yield pair.violation(kind, message, remediation, ("saveMode",), declared, actual)


def _in_place_violation(
    pair: DatasetPair, declared: str, operation: str, change: RowChange
) -> Violation:
    """Refuse a MERGE, an UPDATE or a DELETE of an output whose mode leaves its rows alone."""
    actions = {clause.action for clause in change.clauses} if operation == "merge" else {operation}
    verbs = " and ".join(sorted(actions - {"insert"}) or actions)
    effect = f"can {verbs} rows" if verbs else "cannot be shown to only insert rows"
    remediation = (
        "If the job is meant to change rows, remove `saveMode` from this output, and limit the "
        "change with the rules merge_condition, allowed_update_columns and "
        "forbid_unconditional_delete."
    )
    if pair.observed.format == "hudi":
        remediation += (
            " Hudi upserts by default, even in mode append: to only add rows, set the option "
            "hoodie.datasource.write.operation to insert."
        )
    if change.only_inserts:
        remediation = "Declare `saveMode: append`, which allows a MERGE that only inserts."
    kind = ViolationType.OUTPUT_SAVE_MODE_MISMATCH
    message = (
        f"{pair.subject} is declared with saveMode {declared}, "
        f"but this {operation.upper()} {effect}"
    )
    return pair.violation(kind, message, remediation, ("saveMode",), declared, operation)


def whole_table_deletes(context: CheckContext, output: DatasetPair) -> Iterator[Finding]:
    """Refuse a DELETE or a MERGE that can empty an output which is replaced only in parts."""
    write, change = context.write, context.write.row_change
    is_dynamic = output.declared.partition_overwrite_mode == "dynamic"
    if not (is_dynamic and change and change.only_inserts is not None):
        return
    statement = write.operation.upper()
    if write.may_delete_every_row:
        fix = "Give the DELETE a condition that names the rows to remove"
        yield whole_table_violation(output, f"this {statement} can delete every row", fix)
    elif write.operation != "update" and (change.has_condition, change.matched_on) == (None, None):
        yield output.unproven(
            f"that this {statement} keeps any rows of {output.subject} (dynamic): "
            "its conditions cannot be read from the plan"
        )


def removal_violations(context: CheckContext) -> Iterator[Violation]:
    """Allow a drop or a truncate, which is half an overwrite, only where overwrites are allowed."""
    write, output = context.write, context.output_pair
    if output is None or not is_write_to(output.declared, write.target):
        yield Violation(
            type=ViolationType.UNVERIFIABLE_WRITE,
            message=f"the job would {write.operation} '{write.target.location}', "
            "which is not an output of this contract",
            remediation="Declare it as an output with `saveMode: overwrite`, name it as a scratch "
            "location, or do this outside the guard.",
            location=write.target.location,
        )
    elif "overwrite" not in allowed_save_modes(declared := _declared_save_mode(output)):
        kind = ViolationType.OUTPUT_SAVE_MODE_MISMATCH
        message = (
            f"the job would {write.operation} {output.subject}, "
            "which does not declare `saveMode: overwrite`"
        )
        remediation = "Declare `saveMode: overwrite` if the job may replace this output's rows."
        yield output.violation(kind, message, remediation, ("saveMode",), declared, "overwrite")
    elif output.declared.partition_overwrite_mode == "dynamic" and write.empties_table:
        how = f"the job would {write.operation} the whole table"
        yield whole_table_violation(output, how, "Overwrite only the part that changes")


def _declared_save_mode(pair: DatasetPair) -> str | None:
    return canonical_save_mode(pair.declared.save_mode or "") or None


def catalog_findings(context: CheckContext, pair: DatasetPair) -> Iterator[Finding]:
    declared, observed = pair.declared.catalog, pair.observed
    if declared is None or not declared.required:
        return
    if observed.by_io_manager:
        yield pair.unproven(f"that {pair.subject} is a catalog table: its IO manager does not say")
        return
    if not observed.table:
        how = "`spark.table`" if pair.side == "input" else "`saveAsTable`, `writeTo` or INSERT"
        kind = ViolationType.MISSING_OUTPUT_CATALOG_REGISTRATION
        message = f"{pair.subject} must be a catalog table, but is {pair.verb} by its path"
        remediation = f"Use the table's name, with {how}; or set `catalog.required: false`."
        yield pair.violation(kind, message, remediation, at=("catalog",))
        return
    for key, wanted, found in _comparisons(declared, observed, observed.table):
        fold = str.lower if key == "technology" else str if key == "location" else context.fold
        if not found:
            yield pair.unproven(f"the catalog {key} of {pair.subject}: the job states none")
        elif fold(wanted) not in map(fold, found):
            yield pair.violation(
                ViolationType.OUTPUT_CATALOG_MISMATCH,
                f"{pair.subject} is declared with catalog {key} '{wanted}', "
                f"but the table has '{found[0]}'",
                f"Use the declared table, or declare `catalog.{key}` as it really is.",
                ("catalog", key),
                wanted,
                found[0],
            )


def _comparisons(
    declared: Catalog, observed: ObservedDataset, table: tuple[str, ...]
) -> Iterator[tuple[str, str, tuple[str, ...]]]:
    """Yield each declared catalog key, with its value and the values that the table has."""
    catalog = observed.catalog
    if declared.technology:
        yield "technology", declared.technology.strip(), catalog.technologies if catalog else ()
    if declared.catalog_name:
        yield "catalogName", declared.catalog_name, table[:1] if len(table) > 2 else ()
    if declared.location:
        found = (catalog.location,) if catalog and catalog.location else ()
        yield "location", locations.without_credentials(declared.location), found
    if declared.namespace:
        namespace = table[1:-1] if len(table) > 2 else table[:-1]
        yield "namespace", ".".join(declared.namespace), (".".join(namespace),) if namespace else ()
    if declared.table:
        yield "table", declared.table, table[-1:]


def csv_findings(context: CheckContext, pair: DatasetPair) -> Iterator[Finding]:
    declared, observed = pair.declared.csv, pair.observed.csv
    if declared is None:
        return
    for name, wanted in declared:
        if wanted is None:
            continue
        key, found = CsvOptions.model_fields[name].alias or name, getattr(observed, name, None)
        if found is None:
            yield pair.unproven(f"the CSV {key} of {pair.subject}: the job states none")
        elif canonical_csv_option(key, str(wanted)) != canonical_csv_option(key, str(found)):
            yield pair.violation(
                ViolationType.OUTPUT_CSV_OPTIONS_MISMATCH,
                f"{pair.subject} is declared with CSV {key} {_option_text(wanted)} "
                f"but {pair.verb} with {_option_text(found)}",
                f"Set the option {key} to {_option_text(wanted)}, or declare the one in use.",
                ("csv", key),
                f"{key}={_option_text(wanted)}",
                f"{key}={_option_text(found)}",
            )


def _option_text(value: str | bool) -> str:
    return str(value).lower() if isinstance(value, bool) else repr(value)
