"""Checks role consistency: that a write uses each typed input as its declared role allows."""

from collections.abc import Iterator

from invaract_dagster.contract.model import Dataset, DatasetType
from invaract_dagster.text import first_few, quoted_list
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import RoleVerdict, Verdict, Violation, ViolationType
from invaract_dagster.writes.model import SourceColumn

_Path = tuple[SourceColumn, str]
"""A read column, and the written column that it reaches."""

_PATHS_SHOWN = 10


def role_verdicts(context: CheckContext) -> Iterator[RoleVerdict]:
    for dataset in context.contract.inputs:
        if dataset.type and (context.is_read(dataset) or context.may_be_behind_frame(dataset)):
            verdict, detail = _role_verdict(context, dataset)
            yield RoleVerdict(
                dataset=dataset.name, dataset_type=dataset.type, verdict=verdict, detail=detail
            )


def role_violations(context: CheckContext) -> Iterator[Violation]:
    if not context.options.role_consistency:
        return
    # The roles of a frame's inputs are CannotDetermine, and it is not refused for that.
    if context.write.engine.lineage == "none" and not context.write.target.by_io_manager:
        reason = _unknown_lineage_text(context)
        yield unsupported("roleConsistency", reason, "Turn it off for this job.")
        return
    controls = [each for each in context.contract.inputs if each.type is DatasetType.CONTROL]
    for dataset in controls:
        if paths := _paths(context, dataset):
            yield _contradiction(context, dataset, paths)
    if context.write.lineage is None and any(map(context.reads_of, controls)):
        yield _no_lineage(context)


def _no_lineage(context: CheckContext) -> Violation:
    remediation = "Simplify the query, or turn roleConsistency off for this job."
    if context.write.engine.lineage == "partial":
        return unsupported("roleConsistency", _unknown_lineage_text(context), remediation)
    return Violation(
        type=ViolationType.UNVERIFIABLE_WRITE,
        message=f"roles cannot be checked: {_unknown_lineage_text(context)}",
        remediation=remediation,
    )


def _role_verdict(context: CheckContext, dataset: Dataset) -> tuple[Verdict, str]:
    is_control = dataset.type is DatasetType.CONTROL
    if paths := _paths(context, dataset):
        feeds = f"contributes to a produced output column ({_paths_text(dataset, paths)})"
        if is_control:
            return Verdict.CONTRADICTS, f"{feeds}; CONTROL data may only steer the job"
        return Verdict.CONFORMS, feeds
    if route := next(_unproven_routes(context, dataset), None):
        return Verdict.CANNOT_DETERMINE, route
    if not context.is_read(dataset):
        return Verdict.CANNOT_DETERMINE, "it may be behind a frame whose rows the write has"
    if not (context.reads_of(dataset) or context.enclosing_reads_of(dataset)):
        verdict = Verdict.CONFORMS if is_control else Verdict.CANNOT_DETERMINE
        return verdict, "the job only counted or tested its rows, on the driver"
    shapes = "only shapes rows (in a filter, a join or a key) and reaches no written column"
    if is_control:
        return Verdict.CONFORMS, shapes
    return Verdict.CANNOT_DETERMINE, f"{shapes}, which neither proves nor refutes its role"


def _unproven_routes(context: CheckContext, dataset: Dataset) -> Iterator[str]:
    """Describe each way in which an input with no proven path could reach a written column."""
    if context.write.lineage is None:
        yield _unknown_lineage_text(context)
        return
    if paths := _paths(context, dataset, possible=True):
        yield (
            f"might reach a written column ({_paths_text(dataset, paths)}), as a window key or a "
            "file's name, or through code that cannot be seen into"
        )
    for index in context.enclosing_reads_of(dataset):
        sources = (each for column in context.write.lineage for each in column.all_sources)
        if any(source.read == index for source in sources):
            yield (
                f"it lies within '{context.write.reads[index].location}', which is read whole and "
                "reaches a written column"
            )
    if context.is_queried(dataset) and not context.reads_of(dataset):
        yield "the write runs a query in its database, which cannot be seen into"
    if any(read.values_taken for read in context.driver_reads_of(dataset)):
        yield "the job took its values out of the plan, and where they went cannot be seen"
    if context.has_unknown_driver_read:
        yield "the job fetched values from a source that could not be told, which may be this one"
    for column in context.write.lineage:
        if column.opaque_sources:
            yield (
                f"written column '{column.name}' comes from a source that cannot be seen into "
                f"({'; '.join(column.opaque_sources)}), which may hold its values"
            )


def _unknown_lineage_text(context: CheckContext) -> str:
    why = context.write.unknown("lineage")
    return f"column lineage is unknown ({why.reason if why else 'the engine gives none'})"


def _paths(context: CheckContext, dataset: Dataset, *, possible: bool = False) -> list[_Path]:
    reads = set(context.reads_of(dataset))
    return [
        (source, column.name)
        for column in context.write.lineage or ()
        for source in (column.possible_sources if possible else column.sources)
        if source.read in reads
    ]


def _paths_text(dataset: Dataset, paths: list[_Path]) -> str:
    arrows = list(dict.fromkeys(f"{dataset.name}.{'.'.join(s.path)} -> {to}" for s, to in paths))
    return first_few(arrows, _PATHS_SHOWN)


def _contradiction(context: CheckContext, dataset: Dataset, paths: list[_Path]) -> Violation:
    written = list(dict.fromkeys(column for _, column in paths))
    remediations = [
        *dict.fromkeys(_join_key_advice(context, dataset, paths)),
        f"Use '{dataset.name}' only in filters and join conditions, so that it does not reach "
        f"{quoted_list(written[:_PATHS_SHOWN])}.",
        "If it really is business data, declare it DATA_ASSET or SOURCE.",
    ]
    return Violation(
        type=ViolationType.ROLE_CONSISTENCY_VIOLATION,
        message=f"input '{dataset.name}' is declared CONTROL, but its data reaches the output: "
        f"{_paths_text(dataset, paths)}",
        remediation=" ".join(remediations),
        column=written[0],
        location=dataset.public_location,
        declared_at=(*context.key_path(dataset), "type"),
    )


def _join_key_advice(context: CheckContext, dataset: Dataset, paths: list[_Path]) -> Iterator[str]:
    """Suggest taking each written join key from the other side of its join instead."""
    leaked = {source for source, _ in paths}
    for left, right in context.write.join_keys:
        for own, other in ((left, right), (right, left)):
            roles = {input_read.type for input_read in context.inputs_by_read[other.read]}
            if own in leaked and DatasetType.CONTROL not in roles:
                yield (
                    f"{dataset.name}.{own.path[0]} is a join key: select the other side's "
                    f"{context.column_names(other)[0]} instead (a right or full join by column "
                    "name keeps the right side's key)."
                )
