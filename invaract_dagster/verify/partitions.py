"""Checks how an output is partitioned, and how much of it an overwrite replaces."""

from collections.abc import Iterator

from invaract_dagster.contract.locations import partition_columns_in, segments_below
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.context import CheckContext, DatasetPair
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import Finding, Violation, ViolationType

_REPLACES = {"static": "every partition", "dynamic": "only the partitions that it writes"}


def key_findings(context: CheckContext, output: DatasetPair) -> Iterator[Finding]:
    declared = output.declared.partition_keys
    if not declared:
        return
    if "partitioning" in context.write.lacks:
        reason = f"{context.write.engine.name} does not show how {output.subject} is partitioned"
        yield unsupported("partitioning", reason, "Remove `partitioned` from its fields.")
        return
    if context.write.partition_keys is None:
        yield output.unproven(f"the partition keys of {output.subject}: the write states none")
        return
    actual = (*_fixed_by_path(output), *context.write.partition_keys)
    if list(map(context.fold, declared)) != list(map(context.fold, actual)):
        written = f"partitioned by {quoted_list(actual)}" if actual else "unpartitioned"
        yield output.violation(
            ViolationType.OUTPUT_PARTITIONING_MISMATCH,
            f"{output.subject} is declared partitioned by {quoted_list(declared)} "
            f"but written {written}",
            f"Write it with partitionBy({quoted_list(declared)}), or change which fields "
            "are `partitioned`.",
            at=("schema",),
            expected=", ".join(declared),
            actual=", ".join(actual),
        )


def _fixed_by_path(output: DatasetPair) -> tuple[str, ...]:
    """Return the keys of the partition folder that is written into, if it is one."""
    below = (segments_below(output.declared.path, path) for path in output.observed.paths)
    return partition_columns_in("/".join(next(filter(None, below), ())))


def overwrite_mode_findings(context: CheckContext, output: DatasetPair) -> Iterator[Finding]:
    dataset, write = output.declared, context.write
    declared, actual = dataset.partition_overwrite_mode or "static", write.partition_overwrite_mode
    # An overwrite that selects its rows by a condition or a key has no mode, and meets either.
    if actual is None or not (dataset.partition_keys or dataset.partition_overwrite_mode):
        return
    has_no_keys = write.partition_keys == ()
    if declared == "dynamic" and (actual == "static" or has_no_keys):
        yield from _whole_overwrite(context, output)
    elif actual != declared and not has_no_keys:
        yield _other_mode(output, declared, actual)


def _whole_overwrite(context: CheckContext, output: DatasetPair) -> Iterator[Finding]:
    """Check a write that replaces everything at its path, though the output says `dynamic`."""
    write = context.write
    if _fixed_by_path(output):
        return
    if write.target_exists is False:
        yield output.unproven(
            f"that later overwrites of {output.subject} keep its other rows (dynamic): "
            "this one creates the table"
        )
    elif write.partition_keys != ():
        yield _other_mode(output, "dynamic", "static")
    elif output.declared.partition_keys and not write.target_exists:
        return  # Its lack of keys is reported, and is what the job must fix.
    elif write.partition_overwrite_mode == "dynamic" and not write.target_exists:
        yield output.unproven(
            f"that this overwrite of {output.subject} keeps any rows (dynamic): "
            "with no partition keys, it replaces them all"
        )
    else:
        yield output.violation(
            ViolationType.OUTPUT_PARTITIONING_MISMATCH,
            f"an overwrite of {output.subject} must replace only a part of it (dynamic), "
            "but this one replaces the whole table",
            "Say which rows to replace, with `replaceWhere`, `overwrite(condition)` or a "
            "partition's folder, or remove `partitionOverwriteMode: dynamic`.",
            at=("partitionOverwriteMode",),
            expected="dynamic",
            actual="static",
        )


def _other_mode(output: DatasetPair, declared: str, actual: str) -> Violation:
    how = f'Write with option("partitionOverwriteMode", "{declared}")'
    if declared == "dynamic" and output.observed.format in ("delta", "iceberg"):
        how = (
            "Write with `writeTo(...).overwritePartitions()`, since replacing a table deletes "
            "every partition in any mode"
        )
    return output.violation(
        ViolationType.OUTPUT_PARTITIONING_MISMATCH,
        f"an overwrite of {output.subject} must replace {_REPLACES[declared]} ({declared}), "
        f"but this one replaces {_REPLACES[actual]} ({actual})",
        f"{how}, or declare `partitionOverwriteMode: {actual}`.",
        at=("partitionOverwriteMode",),
        expected=declared,
        actual=actual,
    )
