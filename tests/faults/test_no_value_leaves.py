"""Markers are planted in literals, paths, options and URLs. None may be in anything we write."""

import json
import logging
import random
import socket
from urllib.parse import quote

import dagster as dg
import pytest
from pyspark.sql import functions as F

from invaract_dagster import govern
from invaract_dagster.contract import parse_contract
from tests.support.spark import fields

pytestmark = pytest.mark.slow
MARKER = "zq7marker"

LITERALS = [
    lambda rows, it: rows.select("*", F.sha2(F.concat(F.col("id").cast("string"), F.lit(it)), 256)),
    lambda rows, it: rows.select("*", F.when(F.col("id") > 0, it)),
    lambda rows, it: rows.select("*", F.col("id").cast("string").contains(it)),
    lambda rows, it: rows.select("*", F.struct(F.lit(it), F.upper(F.lit(it)))),
    lambda rows, it: rows.select("*", F.lit(it)),
    lambda rows, it: rows.withColumn("note", F.lit(it)),
    lambda rows, it: rows.withColumn("tag", F.create_map(F.lit(it), F.col("id"))[it]),
    lambda rows, it: rows.where(F.col("id").cast("string") != it),
]
VALUES = ["{}", "a {}", "{}@x.org", "o'{}"]
PASSWORDS = ["{}", "123/{}", "p@{}", "1;{}", "a:{}"]
JDBC_URLS = [
    "jdbc:mysql://me:{password}@{host}/db",
    "jdbc:postgresql://{host}/db?user=me&password={password}",
    "jdbc:sqlserver://{host};password={{x;db={password}}};databaseName=db",
    "jdbc:oracle:thin:me/{password}@//{host}/db",
]


def random_write(rng, spark, root, host):
    """Return a function that writes, and whether it goes to a database that does not exist."""
    value = rng.choice(VALUES).format(MARKER)
    folder = f"key={quote(value)}"
    spark.range(2).write.mode("overwrite").parquet(f"{root}/in/{folder}")
    target = rng.choice(["gold/orders", f"gold/orders/{folder}", f"other/{folder}", "jdbc"])
    url = rng.choice(JDBC_URLS).format(password=rng.choice(PASSWORDS).format(MARKER), host=host)
    reads, changes = rng.choice([f"in/{folder}", "in"]), rng.sample(LITERALS, 2)

    def write():
        rows = spark.read.option("token", value).parquet(f"{root}/{reads}").select("id")
        for change in changes:
            rows = change(rows, value)
        writer = rows.write.mode("overwrite").option("secret", value)
        if target == "jdbc":
            writer.jdbc(url, "orders", properties={"password": value})
        else:
            writer.parquet(f"{root}/{target}")

    return write, target == "jdbc"


@pytest.mark.parametrize("seed", range(40))
def test_no_marker_reaches_a_message_an_event_or_dagsters_log(spark, tmp_path, caplog, seed):
    rng, events = random.Random(seed), []
    caplog.set_level(logging.DEBUG, "invaract_dagster")

    def sink(event):
        events.append(event)

    sink.event_types = ["CONTRACT_VALIDATION", "WRITE"]
    with socket.socket() as unused, dg.DagsterInstance.ephemeral() as instance:
        unused.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{unused.getsockname()[1]}"
        write, must_be_refused = random_write(rng, spark, tmp_path, host)
        document = {
            "id": "job",
            "version": "1.0",
            "inputs": [{"name": "raw", "location": rng.choice(["in", "elsewhere"])}],
            "outputs": [{"name": "orders", "location": "gold/orders", "schema": fields(id="long")}],
        }
        defs = govern(
            dg.Definitions([dg.asset(name="orders")(lambda: write())]),
            parse_contract(document),
            sinks=[sink, "log"],
            mode="enforce" if must_be_refused else rng.choice(["enforce", "warn"]),
            reject_undeclared_fields=rng.random() < 0.5,
            reject_undeclared_inputs=rng.random() < 0.5,
        )
        logged = []
        for job in (
            defs.resolve_implicit_global_asset_job_def(),
            defs.resolve_job_def("contract_governance"),
        ):
            result = job.execute_in_process(instance=instance, raise_on_error=False)
            logged += map(dg.serialize_value, instance.all_logs(result.run_id))

    assert events
    assert any("invaract/writes" in each for each in logged)
    for text in (json.dumps(events), caplog.text, *logged):
        assert MARKER not in text.lower()
