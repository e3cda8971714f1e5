"""A check that starts its own Spark reaches nothing that the job or the machine configures."""

import json
import os
import subprocess
import sys

import pytest

from tests.check.conftest import Folder, dataset
from tests.support.sandboxes import files_in, silent_server

PROJECT = """
    import os

    os.environ["PYSPARK_SUBMIT_ARGS"] = "--packages absent-driver pyspark-shell"
    SERVER, REAL = os.environ["SERVER"], os.environ["REAL"]
    spark = (
        SparkSession.builder.master(f"spark://{SERVER}")
        .enableHiveSupport()
        .config("spark.jars", "/absent/driver.jar")
        .config("spark.jars.packages", "absent-driver")
        .config("hive.metastore.uris", f"thrift://{SERVER}")
        .config("spark.sql.warehouse.dir", f"{REAL}/warehouse")
        .config("spark.hadoop.fs.defaultFS", f"hdfs://{SERVER}")
        .getOrCreate()
    )

    @dg.asset
    def local_files():
        orders = spark.read.json(f"file:{REAL}/orders")
        assert orders.where("id = 999").isEmpty()
        orders.select("id").write.mode("overwrite").parquet(f"file:{REAL}/local_files")

    @dg.asset
    def table():
        spark.read.parquet(f"hdfs://{SERVER}/orders").select("id").write.saveAsTable("gold.table")

    @dg.asset
    def connect():
        remote = SparkSession.builder.remote(f"sc://{SERVER}").getOrCreate()
        remote.read.parquet(LAKE + "orders").select("id").write.parquet(LAKE + "connect")

    @dg.asset
    def database():
        spark.read.jdbc(f"jdbc:derby://{SERVER}/shop", "orders").write.parquet(LAKE + "database")
"""


@pytest.mark.slow
def test_no_server_file_or_dagster_instance_is_touched(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    folder, real, ids = Folder(None, None), tmp_path / "real", {"id": "long"}
    with silent_server() as server:
        folder.write("real/orders/canary.json", '{"id": 999}')
        folder.write("real/local_files/canary.parquet", "canary")
        folder.write("real/dagster/dagster.yaml", "telemetry: {enabled: false}")
        folder.write("real/conf/spark-defaults.conf", f"spark.master spark://{server}")
        folder.contract(
            "local_files",
            [dataset("orders", ids, location=f"{real}/orders", format="json")],
            [dataset("local_files", ids, location=f"{real}/local_files")],
        )
        folder.contract(
            "table",
            [dataset("orders", ids, location=f"hdfs://{server}/orders")],
            [dataset("table", ids, location="gold.table")],
        )
        folder.contract("connect")
        folder.contract(
            "database",
            [dataset("orders", ids, location="orders", format="jdbc")],
            [dataset("database", ids)],
        )
        folder.project(PROJECT)
        before = files_in(real)
        variables = {
            "SERVER": server,
            "REAL": str(real),
            "DAGSTER_HOME": str(real / "dagster"),
            "SPARK_CONF_DIR": str(real / "conf"),
            "SPARK_REMOTE": f"sc://{server}",
        }
        command = ["-m", "invaract_dagster", "check", "-f", "definitions.py", "--format", "json"]
        done = subprocess.run(
            [sys.executable, *command], env=os.environ | variables, capture_output=True, timeout=180
        )
    assert {job["name"]: job["status"] for job in json.loads(done.stdout)["jobs"]} == {
        "asset connect": "passed",
        "asset database": "passed",
        "asset local_files": "passed",
        "asset table": "passed",
    }, done.stdout.decode()
    assert files_in(real) == before
    assert not (tmp_path / "metastore_db").exists()
