"""A run of 10 small assets under the default executor, against one empty checks step for each.

Every step is a process of its own, which imports and loads the definitions again.
"""

import argparse
import compileall
import sys
from functools import partial
from importlib import import_module
from importlib.util import find_spec

import dagster as dg

from benchmarks.project import QUIET, assets, contract_folder, empty_checks, observed_write
from benchmarks.results import Ratio, report
from benchmarks.timing import cpu_seconds, cpu_seconds_with_children, side_by_side

LIMIT = 1.25


def governed(size, folder):
    from invaract_dagster import govern
    from invaract_dagster.guard.dispatch import submit
    from invaract_dagster.guard.statement import Statement

    plain = assets(size, lambda number: submit(Statement([observed_write(number)])))
    defs = dg.Definitions(assets=plain, jobs=[dg.define_asset_job("everything")])
    return govern(defs, folder).resolve_job_def("everything")


def with_empty_checks(size, _):
    plain, jobs = assets(size), [dg.define_asset_job("everything")]
    defs = dg.Definitions(assets=plain, asset_checks=list(map(empty_checks, plain)), jobs=jobs)
    return defs.resolve_job_def("everything")


def run_time(function, size, folder) -> float:
    def execute():
        job = dg.build_reconstructable_job("benchmarks.small_run", function, (size, str(folder)))
        with dg.execute_job(job, instance, run_config=QUIET, raise_on_error=True) as result:
            assert sum(each.passed for each in result.get_asset_check_evaluations()) == 4 * size

    with dg.instance_for_test() as instance:
        return cpu_seconds_with_children(execute)


def import_time() -> float:
    return cpu_seconds(lambda: import_module("invaract_dagster").govern)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=10)
    size = parser.parse_args().assets
    # pip compiled Dagster as it installed it, which it does not do for an editable package.
    compileall.compile_dir(find_spec("invaract_dagster").submodule_search_locations[0], quiet=1)
    with contract_folder(size) as folder:
        jobs = ("governed", "with_empty_checks")
        runs = (partial(run_time, job, size, folder) for job in jobs)
        ours, baseline, importing = side_by_side([*runs, import_time])
    processes = 2 * size + 1
    floor = f"the imports alone make it {1 + processes * importing / baseline:.2f}"
    return report(Ratio(f"A run of {size} small assets", ours, baseline, LIMIT, "CPU s", floor))


if __name__ == "__main__":
    sys.exit(main())
