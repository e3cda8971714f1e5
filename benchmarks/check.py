"""`check` of 100 assets, against a plain in-process run of them on one-row inputs.

Half are Spark jobs, and half take and return a pandas frame through an IO manager. The plain run is
made before and after the check, which cancels a drift in the host's speed and shows the noise. All
use one warm JVM, and so no confinement. Then one asset is checked, in a project ten times as large
and in a project of one.
"""

import argparse
import json
import statistics
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO

import dagster as dg
import pandas as pd
from pyspark.sql import SparkSession

from benchmarks.project import QUIET, contract_folder
from benchmarks.results import Ratio, noise_of, report
from benchmarks.support import local_spark
from benchmarks.timing import seconds
from invaract_dagster import govern
from tests.support.checks import check_on

LIMIT = 1.5
defs = None


class ParquetIOManager(dg.ConfigurableIOManager):
    lake: str

    def load_input(self, context):
        return pd.read_parquet(f"{self.lake}/{context.asset_key.path[-1]}")

    def handle_output(self, context, obj):
        obj.to_parquet(f"{self.lake}/{context.asset_key.path[-1]}")


def copying(size, lake):
    """Each asset copies its parent: with Spark if its number is odd, and else as a frame."""

    def asset(number):
        name, parent = f"t{number}", f"t{number // 2}"

        def with_spark() -> None:
            frame = SparkSession.builder.getOrCreate().read.parquet(f"{lake}/{parent}")
            frame.write.parquet(f"{lake}/{name}", mode="overwrite")

        def with_pandas(frame: pd.DataFrame):
            return frame[["id"]]

        if number % 2:
            return dg.asset(with_spark, name=name, deps=[parent])
        return dg.asset(with_pandas, name=name, ins={"frame": dg.AssetIn(parent)})

    resources = {"io_manager": ParquetIOManager(lake=lake)}
    return dg.Definitions([asset(number) for number in range(1, size + 1)], resources=resources)


def run_time(spark, size, is_governed=False):
    with tempfile.TemporaryDirectory() as lake, contract_folder(size, lake) as contracts:
        spark.range(1).coalesce(1).write.parquet(f"{lake}/t0")
        project = copying(size, lake)
        project = govern(project, contracts) if is_governed else project
        run = [*project.assets, *(project.asset_checks or ())]
        return seconds(lambda: dg.materialize(run, resources=project.resources, run_config=QUIET))


def check_time(spark, size, *options):
    """Time the command, apart from the import of the definitions, which any run needs."""
    with contract_folder(size) as contracts:
        project = sys.modules[__name__]
        project.defs = govern(copying(size, "/lake"), contracts)
        project.defs.get_repository_def().asset_graph  # noqa: B018
        arguments = ["-m", __name__, "-a", "defs", "--format", "json", *options]
        with redirect_stdout(StringIO()) as printed:
            taken = seconds(lambda: check_on(spark, arguments))
    assert {job["status"] for job in json.loads(printed.getvalue())["jobs"]} == {"passed"}
    return taken


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--assets", type=int, default=100)
    parser.add_argument("--governed", action="store_true", help="also run them with contracts")
    arguments = parser.parse_args()
    size, what = arguments.assets, f"A check of {arguments.assets:,} assets, against their run"
    with local_spark() as (spark, _):
        check_time(spark, size // 10 + 1), run_time(spark, size // 10 + 1)  # to warm up
        before, checked, after = (arm(spark, size) for arm in (run_time, check_time, run_time))
        runs = [before, after]
        ratios = [Ratio(what, checked, statistics.mean(runs), LIMIT, note=noise_of(runs))]
        if arguments.governed:
            governed = run_time(spark, size, is_governed=True)
            ratios.append(Ratio(f"{what} with their contracts", checked, governed, LIMIT))
        one_asset = [check_time(spark, among, "--select", "t1") for among in (10 * size, 1)]
    return report(*ratios, Ratio(f"One asset of {10 * size:,}, against the only one", *one_asset))


if __name__ == "__main__":
    sys.exit(main())
