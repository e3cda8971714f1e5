"""A run of 10 small assets under the default executor, against one empty checks step for each.

Every step is a process of its own, which imports and loads the definitions again.
"""

import compileall
import sys
from importlib.util import find_spec

import dagster as dg

from benchmarks.project import QUIET, assets, contract_folder, empty_checks, observed_write
from benchmarks.timing import interleaved, misses_limit, seconds

SIZE, ROUNDS, LIMIT = 10, 3, 1.15


def governed(folder):
    from invaract_dagster import govern
    from invaract_dagster.guard.watcher import submit

    plain = assets(SIZE, lambda number: submit([observed_write(number)]))
    defs = dg.Definitions(assets=plain, jobs=[dg.define_asset_job("everything")])
    return govern(defs, folder).resolve_job_def("everything")


def with_empty_checks(_):
    plain, jobs = assets(SIZE), [dg.define_asset_job("everything")]
    defs = dg.Definitions(assets=plain, asset_checks=list(map(empty_checks, plain)), jobs=jobs)
    return defs.resolve_job_def("everything")


def run(function, folder):
    def execute():
        job = dg.build_reconstructable_job("benchmarks.small_run", function, (str(folder),))
        with dg.execute_job(job, instance, run_config=QUIET, raise_on_error=True) as result:
            assert sum(each.passed for each in result.get_asset_check_evaluations()) == 4 * SIZE

    with dg.instance_for_test() as instance:
        return seconds(execute)


if __name__ == "__main__":
    # pip compiled Dagster as it installed it, which it does not do for an editable package.
    compileall.compile_dir(find_spec("invaract_dagster").submodule_search_locations[0], quiet=1)
    with contract_folder(SIZE) as contracts:
        arms = {it: lambda it=it: run(it, contracts) for it in ("governed", "with_empty_checks")}
        times = interleaved(arms, ROUNDS, warm_up=0)
    sys.exit(misses_limit(f"A run of {SIZE} assets", *times.values(), LIMIT))
