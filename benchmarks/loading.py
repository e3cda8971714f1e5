"""Loading 1,000 governed assets, against the same assets with four empty checks each.

Loading is making the assets and their checks, and Dagster's resolving of every definition. Each arm
loads in a new process, as a step does. Imports are left out here, and counted in `small_run`.
"""

import argparse
import statistics
import sys
from functools import partial

import dagster as dg

from benchmarks.project import assets, contract_folder, empty_checks
from benchmarks.results import Ratio, noise_of, report
from benchmarks.timing import cpu_seconds, each_on_one_core
from invaract_dagster import govern

ROUNDS, LIMIT = 4, 1.3


def governed(plain, folder):
    return govern(dg.Definitions(assets=plain), folder)


def with_empty_checks(plain, _):
    return dg.Definitions(assets=plain, asset_checks=list(map(empty_checks, plain)))


def loading_time(define, size, folder) -> float:
    def load():
        repository = define(assets(size), folder).get_repository_def()
        repository.load_all_definitions()
        assert len(repository.asset_graph.asset_check_keys) == 4 * size

    return cpu_seconds(load)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=1000)
    size = parser.parse_args().assets
    with contract_folder(size) as folder:
        arms = [partial(loading_time, each, size, folder) for each in (governed, with_empty_checks)]
        rounds = each_on_one_core([arms] * ROUNDS)
    means = map(statistics.mean, zip(*rounds, strict=True))
    noise = noise_of([ours / baseline for ours, baseline in rounds])
    return report(Ratio(f"Loading {size:,} assets", *means, LIMIT, "CPU s", noise))


if __name__ == "__main__":
    sys.exit(main())
