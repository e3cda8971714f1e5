"""Real `spark-submit`, through Pipes, to a standalone master and worker that have no Dagster."""

import os
import socket
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import dagster as dg
import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.launch import LAUNCHER
from tests.support.servers import free_port, wait_for
from tests.support.shop import GREEN, ID

pytestmark = [pytest.mark.slow, pytest.mark.cluster]

TOOLS = Path(__file__).parents[2] / ".venv-spark41" / "bin"
ENVIRONMENT = {
    "PATH": f"{TOOLS}{os.pathsep}{os.environ['PATH']}",
    "PYSPARK_PYTHON": str(TOOLS / "python"),
    "PYSPARK_DRIVER_PYTHON": str(TOOLS / "python"),
    "PYTHONPATH": "",
    "SPARK_HOME": str(next(TOOLS.parent.glob("lib/*/site-packages/pyspark"), "")),
    "SPARK_LOCAL_IP": "127.0.0.1",
    "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
}
CONTRACT = {
    "id": "sales",
    "version": "1.0",
    "inputs": [{"name": "raw", "location": "bronze/raw.csv", "type": "SOURCE"}],
    "outputs": [{"name": "orders", "location": "gold/orders", "schema": ID}],
}
SCRIPT = """
import importlib.util, sys
from pyspark.sql import SparkSession

assert importlib.util.find_spec("dagster") is None
spark = SparkSession.builder.getOrCreate()
assert spark.sparkContext.master.startswith("spark://")
lake, column = sys.argv[1:]
raw = spark.read.csv(f"{lake}/bronze/raw.csv", schema="number long")
raw.select(raw.number.alias(column)).write.mode("overwrite").parquet(f"{lake}/gold/orders")
"""


@contextmanager
def _daemon(role, arguments, folder):
    log = folder / f"{role}.log"
    name = f"org.apache.spark.deploy.{role.lower()}.{role}"
    options = ["--host", "127.0.0.1", "--webui-port", free_port(), *arguments]
    with log.open("w") as output:
        process = subprocess.Popen(
            [TOOLS / "spark-class", name, *map(str, options)],
            cwd=folder,
            env={**os.environ, **ENVIRONMENT},
            stdout=output,
            stderr=subprocess.STDOUT,
        )
    try:
        yield process
    finally:
        process.terminate()
        process.wait(timeout=60)
        print(log.read_text())


def _listens(port, process):
    assert process.poll() is None, "The master has exited"
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def master(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("cluster"), free_port()
    url = f"spark://127.0.0.1:{port}"
    with ExitStack() as stack:
        process = stack.enter_context(_daemon("Master", ["--port", port], folder))
        wait_for(lambda: _listens(port, process), "the master")
        worker = ["--cores", 1, "--memory", "1g", "--work-dir", folder, url]
        stack.enter_context(_daemon("Worker", worker, folder))
        yield url


def test_a_good_write_lands_and_a_bad_one_changes_nothing(shop, master, tmp_path):
    (tmp_path / "bronze").mkdir()
    (tmp_path / "bronze" / "raw.csv").write_text("1\n2\n")
    (tmp_path / "script.py").write_text(SCRIPT)

    def run(column):
        command = [TOOLS / "spark-submit", "--master", master, "--conf", "spark.ui.enabled=false"]
        command += [LAUNCHER, "script.py", tmp_path, column]

        @dg.asset
        def orders(context):
            client = dg.PipesSubprocessClient(env=ENVIRONMENT, cwd=str(tmp_path))
            done = client.run(context=context, command=list(map(str, command)))
            return done.get_materialize_result()

        return shop.load(orders, contracts=parse_contract(CONTRACT)).run()

    def files():
        return {each.name: each.read_bytes() for each in (tmp_path / "gold/orders").iterdir()}

    assert run("id").success
    assert shop.statuses() == GREEN
    (source,) = shop.metadata()["dagster/column_lineage"].deps_by_column["id"]
    assert source.column_name == "number"
    before = files()
    assert "_SUCCESS" in before

    refused = run("wrong")
    assert "MISSING_OUTPUT_FIELD" in refused.failure_data_for_node("orders").error.message
    assert (shop.statuses()["output"], shop.materialized) == ("ERROR", [])
    assert files() == before
