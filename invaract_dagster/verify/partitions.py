"""How an output is partitioned, and how much of it an overwrite replaces."""

from collections.abc import Iterator

from invaract_dagster.contract.locations import partition_columns_in, segments_below
from invaract_dagster.text import quoted_list
from invaract_dagster.verify.case import Case, Pairing
from invaract_dagster.verify.features import unsupported
from invaract_dagster.verify.findings import Finding, Violation

_MISMATCH = "{}_PARTITIONING_MISMATCH"
_REPLACES = {"static": "every partition", "dynamic": "only the partitions that it writes"}


def partition_findings(case: Case, output: Pairing) -> Iterator[Finding]:
    yield from _keys(case, output)
    yield from _overwrite_mode(case, output)


def _keys(case: Case, output: Pairing) -> Iterator[Finding]:
    declared = output.declared.partition_keys
    if not declared:
        return
    if "partitioning" in case.write.lacks:
        reason = f"{case.write.engine.name} does not show how {output.subject} is partitioned"
        yield unsupported("partitioning", reason, "Remove `partitioned` from its fields.")
        return
    if case.write.partition_keys is None:
        yield output.unproven(f"the partition keys of {output.subject}: the write states none")
        return
    actual = (*_fixed_by_path(output), *case.write.partition_keys)
    if list(map(case.fold, declared)) != list(map(case.fold, actual)):
        written = f"partitioned by {quoted_list(actual)}" if actual else "unpartitioned"
        yield output.violation(
            _MISMATCH,
            f"{output.subject} is declared partitioned by {quoted_list(declared)} "
            f"but written {written}",
            f"Write it with partitionBy({quoted_list(declared)}), or change which fields "
            "are `partitioned`.",
            at=("schema",),
            expected=", ".join(declared),
            actual=", ".join(actual),
        )


def _fixed_by_path(output: Pairing) -> tuple[str, ...]:
    """The keys of the partition folder that is written into, if it is one."""
    below = (segments_below(output.declared.path, path) for path in output.observed.paths)
    return partition_columns_in("/".join(next(filter(None, below), ())))


def _overwrite_mode(case: Case, output: Pairing) -> Iterator[Violation]:
    dataset, actual = output.declared, case.write.partition_overwrite_mode
    if not (dataset.partition_keys or dataset.partition_overwrite_mode):
        return
    # With no keys of the write's own, the two modes replace the same rows.
    if actual is None or case.write.partition_keys == ():
        return
    if actual != (declared := dataset.partition_overwrite_mode or "static"):
        yield output.violation(
            _MISMATCH,
            f"an overwrite of {output.subject} must replace {_REPLACES[declared]} ({declared}), "
            f"but this one replaces {_REPLACES[actual]} ({actual})",
            f'Write with option("partitionOverwriteMode", "{declared}"), '
            f"or declare `partitionOverwriteMode: {actual}`.",
            at=("partitionOverwriteMode",),
            expected=declared,
            actual=actual,
        )
