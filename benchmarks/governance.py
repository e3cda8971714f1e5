"""A governance run over 1,000 assets, against a job that only logs four empty results for each."""

import sys

import dagster as dg

from benchmarks.project import CHECKS, QUIET, assets, contract_folder, materialized_instance
from benchmarks.timing import interleaved, misses_limit, seconds
from invaract_dagster import govern

SIZE, ROUNDS, LIMIT = 1000, 2, 1.25


@dg.op(out=dg.Out(dg.Nothing))
def log_results():
    for number in range(1, SIZE + 1):
        for name in CHECKS:
            yield dg.AssetCheckEvaluation(dg.AssetKey(f"t{number}"), name, passed=True)


@dg.job
def empty_results():
    log_results()


def run(job, instance):
    def execute():
        result = job.execute_in_process(QUIET, instance=instance)
        assert sum(each.passed for each in result.get_asset_check_evaluations()) == 4 * SIZE

    return seconds(execute)


if __name__ == "__main__":
    with contract_folder(SIZE) as folder, materialized_instance(SIZE) as shared:
        defs = govern(dg.Definitions(assets=assets(SIZE)), folder)
        jobs = (defs.resolve_job_def("contract_governance"), empty_results)
        arms = {job.name: lambda job=job: run(job, shared) for job in jobs}
        times = interleaved(arms, ROUNDS, warm_up=0)
    sys.exit(misses_limit(f"Governance of {SIZE} assets", *times.values(), LIMIT))
