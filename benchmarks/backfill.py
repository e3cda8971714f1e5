"""The event log of a backfill in one run, with one write a partition, for ten times as many."""

import sys

import dagster as dg

from benchmarks.project import QUIET, contract_folder, observed_write
from benchmarks.results import Ratio, report
from invaract_dagster import govern
from invaract_dagster.guard.dispatch import submit
from invaract_dagster.guard.statement import Statement

SIZES, LIMIT = (20, 200), 11


def logged_megabytes(size):
    days = [f"d{day:04}" for day in range(size)]

    @dg.asset(
        partitions_def=dg.StaticPartitionsDefinition(days),
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def t1() -> None:
        for day in days:
            submit(Statement([observed_write(1, f"/day={day}")]))

    span = {
        "dagster/asset_partition_range_start": days[0],
        "dagster/asset_partition_range_end": days[-1],
    }
    with contract_folder(1) as folder, dg.instance_for_test() as instance:
        job = govern(dg.Definitions(assets=[t1]), folder).resolve_implicit_global_asset_job_def()
        result = job.execute_in_process(QUIET, instance=instance, tags=span)
        events = instance.all_logs(result.run_id)
    return sum(len(dg.serialize_value(event)) for event in events) / 1e6


if __name__ == "__main__":
    small, large = map(logged_megabytes, SIZES)
    what = f"The event log of a backfill of {SIZES[1]} partitions, against {SIZES[0]}"
    sys.exit(report(Ratio(what, large, small, LIMIT, "MB")))
