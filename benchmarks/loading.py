"""Loading 1,000 governed assets, against the same assets with four empty checks each.

Loading is making the assets and their checks, and Dagster's resolving of every definition. Imports
are left out here, and counted in `small_run`.
"""

import multiprocessing
import sys
from functools import partial

import dagster as dg

from benchmarks.project import assets, contract_folder, empty_checks
from benchmarks.timing import interleaved, misses_limit, seconds
from invaract_dagster import govern

SIZE, ROUNDS, LIMIT = 1000, 7, 1.3


def load(with_checks):
    def resolve():
        repository = with_checks(assets(SIZE), folder).get_repository_def()
        repository.load_all_definitions()
        assert len(repository.asset_graph.asset_check_keys) == 4 * SIZE

    with contract_folder(SIZE) as folder:
        return seconds(resolve)


def load_in_new_process(with_checks):
    """Each step loads in a process of its own, where nothing is cached."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(load, [with_checks])


def governed(plain, folder):
    return govern(dg.Definitions(assets=plain), folder)


def with_empty_checks(plain, _):
    return dg.Definitions(assets=plain, asset_checks=list(map(empty_checks, plain)))


if __name__ == "__main__":
    arms = {it: partial(load_in_new_process, it) for it in (governed, with_empty_checks)}
    times = interleaved(arms, ROUNDS, warm_up=0)
    sys.exit(misses_limit(f"Loading {SIZE} assets", *times.values(), LIMIT))
