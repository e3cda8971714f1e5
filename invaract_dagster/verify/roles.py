"""Role consistency: whether a write uses each typed input as its declared role allows."""

from collections.abc import Iterator

from invaract_dagster.contract.model import Dataset, DatasetType
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.context import CheckContext
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import RoleVerdict, Verdict, Violation, ViolationType
from invaract_dagster.writes.model import SourceColumn

_Path = tuple[SourceColumn, str]
"""A read column, and the written column that it reaches."""

_PATHS_SHOWN = 10


def role_verdicts(case: CheckContext) -> Iterator[RoleVerdict]:
    for dataset in case.contract.inputs:
        if dataset.type and case.is_read(dataset):
            verdict, detail = _judge(case, dataset)
            yield RoleVerdict(
                dataset=dataset.name, dataset_type=dataset.type, verdict=verdict, detail=detail
            )


def role_violations(case: CheckContext) -> Iterator[Violation]:
    if not case.options.role_consistency:
        return
    if case.write.engine.lineage == "none":
        yield unsupported("roleConsistency", _untraced(case), "Turn it off for this job.")
        return
    controls = [each for each in case.contract.inputs if each.type is DatasetType.CONTROL]
    for dataset in controls:
        if paths := _paths(case, dataset):
            yield _contradiction(case, dataset, paths)
    if case.write.lineage is None and any(map(case.reads_of, controls)):
        yield _no_lineage(case)


def _no_lineage(case: CheckContext) -> Violation:
    remediation = "Simplify the query, or turn roleConsistency off for this job."
    if case.write.engine.lineage == "partial":
        return unsupported("roleConsistency", _untraced(case), remediation)
    return Violation(
        type=ViolationType.UNVERIFIABLE_WRITE,
        message=f"roles cannot be checked: {_untraced(case)}",
        remediation=remediation,
    )


def _judge(case: CheckContext, dataset: Dataset) -> tuple[Verdict, str]:
    is_control = dataset.type is DatasetType.CONTROL
    if paths := _paths(case, dataset):
        feeds = f"contributes to a produced output column ({_shown(dataset, paths)})"
        if is_control:
            return Verdict.CONTRADICTS, f"{feeds}; CONTROL data may only steer the job"
        return Verdict.CONFORMS, feeds
    if doubt := next(_doubts(case, dataset), None):
        return Verdict.CANNOT_DETERMINE, doubt
    if not (case.reads_of(dataset) or case.enclosing_reads_of(dataset)):
        verdict = Verdict.CONFORMS if is_control else Verdict.CANNOT_DETERMINE
        return verdict, "the job only counted or tested its rows, on the driver"
    shapes = "only shapes rows (in a filter, a join or a key) and reaches no written column"
    if is_control:
        return Verdict.CONFORMS, shapes
    return Verdict.CANNOT_DETERMINE, f"{shapes}, which neither proves nor refutes its role"


def _doubts(case: CheckContext, dataset: Dataset) -> Iterator[str]:
    """Ways in which an input with no proven path could still reach a written column."""
    if case.write.lineage is None:
        yield _untraced(case)
        return
    if paths := _paths(case, dataset, possible=True):
        yield (
            f"might reach a written column ({_shown(dataset, paths)}), as a window key or "
            "through code that cannot be seen into"
        )
    for index in case.enclosing_reads_of(dataset):
        if _reaches_a_column(case, index):
            yield (
                f"it lies within '{case.write.reads[index].location}', which is read whole and "
                "reaches a written column"
            )
    if case.is_queried(dataset) and not case.reads_of(dataset):
        yield "the write runs a query in its database, which cannot be seen into"
    if any(read.values_taken for read in case.driver_reads_of(dataset)):
        yield "the job took its values out of the plan, and where they went cannot be seen"
    if case.has_unknown_driver_read:
        yield "the job fetched values from a source that could not be told, which may be this one"
    for column in case.write.lineage:
        if column.opaque_sources:
            yield (
                f"written column '{column.name}' comes from a source that cannot be seen into "
                f"({'; '.join(column.opaque_sources)}), which may hold its values"
            )


def _reaches_a_column(case: CheckContext, read: int) -> bool:
    columns = case.write.lineage or ()
    return any(
        it.read == read for each in columns for it in (*each.sources, *each.possible_sources)
    )


def _untraced(case: CheckContext) -> str:
    return f"column lineage is unknown ({case.write.untraced or 'the engine gives none'})"


def _paths(case: CheckContext, dataset: Dataset, *, possible: bool = False) -> list[_Path]:
    reads = set(case.reads_of(dataset))
    return [
        (source, column.name)
        for column in case.write.lineage or ()
        for source in (column.possible_sources if possible else column.sources)
        if source.read in reads
    ]


def _shown(dataset: Dataset, paths: list[_Path]) -> str:
    arrows = list(dict.fromkeys(f"{dataset.name}.{'.'.join(s.path)} -> {to}" for s, to in paths))
    more = f", and {len(arrows) - _PATHS_SHOWN} more" if len(arrows) > _PATHS_SHOWN else ""
    return ", ".join(arrows[:_PATHS_SHOWN]) + more


def _contradiction(case: CheckContext, dataset: Dataset, paths: list[_Path]) -> Violation:
    written = list(dict.fromkeys(column for _, column in paths))
    remediations = [
        *dict.fromkeys(_other_sides(case, dataset, paths)),
        f"Use '{dataset.name}' only in filters and join conditions, so that it does not reach "
        f"{quoted_list(written[:_PATHS_SHOWN])}.",
        "If it really is business data, declare it DATA_ASSET or SOURCE.",
    ]
    return Violation(
        type=ViolationType.ROLE_CONSISTENCY_VIOLATION,
        message=f"input '{dataset.name}' is declared CONTROL, but its data reaches the output: "
        f"{_shown(dataset, paths)}",
        remediation=" ".join(remediations),
        column=written[0],
        location=dataset.public_location,
        declared_at=(*case.key_path(dataset), "type"),
    )


def _other_sides(case: CheckContext, dataset: Dataset, paths: list[_Path]) -> Iterator[str]:
    """A written join key can usually be taken from the other side of its join instead."""
    leaked = {source for source, _ in paths}
    for left, right in case.write.join_keys:
        for own, other in ((left, right), (right, left)):
            roles = {each.type for each in case.inputs_by_read[other.read]}
            if own in leaked and DatasetType.CONTROL not in roles:
                yield (
                    f"{dataset.name}.{own.path[0]} is a join key: select the other side's "
                    f"{case.column_names(other)[0]} instead (a right or full join by column name "
                    "keeps the right side's key)."
                )
