"""A governance run over 1,000 assets, against a job that only logs four empty results for each."""

import argparse
import sys
from functools import partial

import dagster as dg

from benchmarks.project import CHECKS, QUIET, assets, contract_folder, materialized_instance
from benchmarks.results import Ratio, report
from benchmarks.timing import cpu_seconds, side_by_side
from invaract_dagster import govern

LIMIT = 1.25


def empty_results(size):
    @dg.op(out=dg.Out(dg.Nothing))
    def log_results():
        for number in range(1, size + 1):
            for name in CHECKS:
                yield dg.AssetCheckEvaluation(dg.AssetKey(f"t{number}"), name, passed=True)

    @dg.job
    def log_empty_results():
        log_results()

    return log_empty_results


def run_time(size, is_governance) -> float:
    """Both arms have the same set-up, so that their runs begin together."""

    def execute():
        result = job.execute_in_process(QUIET, instance=instance)
        assert sum(each.passed for each in result.get_asset_check_evaluations()) == 4 * size

    with contract_folder(size) as folder, materialized_instance(size) as instance:
        defs = govern(dg.Definitions(assets=assets(size)), folder)
        governance = defs.resolve_job_def("contract_governance")
        job = governance if is_governance else empty_results(size)
        return cpu_seconds(execute)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=1000)
    size = parser.parse_args().assets
    times = side_by_side([partial(run_time, size, True), partial(run_time, size, False)])
    return report(Ratio(f"A governance run over {size:,} assets", *times, LIMIT, "CPU s"))


if __name__ == "__main__":
    sys.exit(main())
