"""`check` of 100 assets, against a plain in-process run of them on one-row inputs.

That run is made with their contracts, and without. All use one warm JVM, and so no confinement.
Then one asset is checked, in a project of 1,000 and in a project of one.
"""

import json
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO

import dagster as dg
from pyspark.sql import SparkSession

from benchmarks.project import QUIET, assets, contract_folder
from benchmarks.support import local_spark
from benchmarks.timing import interleaved, misses_limit, seconds
from invaract_dagster import govern
from tests.support.checks import check_on

SIZE, LARGE, ROUNDS, LIMIT = 100, 1000, 3, 1.5
defs = None


def copying(size, lake):
    def copy(number):
        frame = SparkSession.builder.getOrCreate().read.parquet(f"{lake}/t{number // 2}")
        frame.write.parquet(f"{lake}/t{number}", mode="overwrite")

    return assets(size, copy)


def plain_run(spark, size, is_governed=False):
    with tempfile.TemporaryDirectory() as lake, contract_folder(size, lake) as contracts:
        spark.range(1).coalesce(1).write.parquet(f"{lake}/t0")
        project = dg.Definitions(copying(size, lake))
        project = govern(project, contracts) if is_governed else project
        run = [*project.assets, *(project.asset_checks or ())]
        return seconds(lambda: dg.materialize(run, run_config=QUIET))


def check(spark, size, *options):
    """Time the command, apart from the import of the definitions, which any run needs."""
    with contract_folder(size) as contracts:
        project = sys.modules[__name__]
        project.defs = govern(dg.Definitions(copying(size, "/lake")), contracts)
        project.defs.get_repository_def().asset_graph  # noqa: B018
        arguments = ["-m", __name__, "-a", "defs", "--format", "json", *options]
        with redirect_stdout(StringIO()) as printed:
            taken = seconds(lambda: check_on(spark, arguments))
    assert {job["status"] for job in json.loads(printed.getvalue())["jobs"]} == {"passed"}
    return taken


if __name__ == "__main__":
    with local_spark() as (spark, _):
        plain_run(spark, 20), check(spark, 20)
        arms = {
            "check": lambda: check(spark, SIZE),
            "governed": lambda: plain_run(spark, SIZE, is_governed=True),
            "ungoverned": lambda: plain_run(spark, SIZE),
        }
        times = interleaved(arms, ROUNDS, warm_up=0)
        among_many, alone = (check(spark, it, "--select", "t1") for it in (LARGE, 1))
    print(f"One asset of {LARGE}: {among_many:.2f} s against {alone:.2f} s for the only asset")
    what, checked = f"A check of {SIZE} assets", times.pop("check")
    missed = [
        misses_limit(f"{what}, and their {it} run", checked, times[it], LIMIT) for it in times
    ]
    sys.exit(any(missed))
