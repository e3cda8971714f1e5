"""Frames that assets return, and frames that IO managers load."""

from itertools import count

import dagster as dg
import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tests.support.frames import CONVERSIONS
from tests.support.row_checks import POSITIVE, field
from tests.support.shop import GREEN, orders_that, rows, sales, span, write

RED = {**GREEN, "output": "ERROR"}
STRICT = {"runtime_data_quality": True, "role_consistency": True, "reject_undeclared_inputs": True}
GOOD, WRONG = pd.DataFrame({"id": [1, 2]}), pd.DataFrame({"id": ["1"]})


class Keeping(dg.IOManager):
    def __init__(self, store=lambda frame: frame):
        self.store, self.stored = store, {}

    def handle_output(self, context, obj):
        self.stored[context.asset_key.path[-1]] = self.store(obj)

    def load_input(self, context):
        return GOOD


class ThroughSpark(Keeping):
    """It corrects the type of `id`, so that only Spark's write shows what is stored."""

    def handle_output(self, context, obj):
        self._write(obj)

    def _write(self, frame):
        spark, path = self.store
        spark.createDataFrame(frame).selectExpr("CAST(id AS long) id").write.parquet(path)


def run(shop, *assets, manager=None, orders=None, options=STRICT, **arguments):
    """Return what the IO manager has stored."""
    manager, schema = manager or Keeping(), {"fields": [field("id", "long", POSITIVE)]}
    terms = sales(**{"schema": schema, **(orders or {})})
    shop.load(*assets, contracts=terms, resources={"io_manager": manager}, **options)
    shop.run(**arguments)
    return manager.stored


def failure(shop):
    return shop.last.get_step_failure_events()[0].step_failure_data.error


@pytest.mark.parametrize("kind", ["pandas", "lazy polars", "duckdb"])
def test_a_frame_is_stored_only_if_it_keeps_its_contract(shop, kind):
    for ids, violation in (["1"], "OUTPUT_FIELD_TYPE_MISMATCH"), ([1, -1], "RUNTIME_DATA_QUALITY"):
        frame = CONVERSIONS[kind](pa.table({"id": ids}))
        assert run(shop, orders_that(lambda frame=frame: frame)) == {}
        assert (shop.materialized, shop.statuses()) == ([], RED)
        assert "Nothing was written" in failure(shop).message
        assert violation in failure(shop).message
    frame = CONVERSIONS[kind](pa.table({"id": [1, None]}))
    assert type(run(shop, orders_that(lambda: frame))["orders"]) is type(frame)
    assert (shop.materialized, shop.statuses()) == (["orders"], GREEN)
    verdicts = rows(shop.evaluations()["roles"], "verdicts")
    assert [row["verdict"] for row in verdicts] == ["CannotDetermine"] * 2
    shop.check_again()
    assert shop.statuses() == GREEN


def test_what_only_the_io_manager_knows_is_unproven(shop):
    day = field("day", "date", partitioned=True)
    declared = {
        "location": "main.gold.orders",
        "format": "delta",
        "saveMode": "overwrite",
        "catalog": {"required": True},
        "schema": {"fields": [field("id", "long", nullable=False), day]},
    }
    days = dg.StaticPartitionsDefinition(["a", "b"])
    asset = orders_that(lambda: dg.Output(GOOD), partitions_def=days)
    assert list(run(shop, asset, orders=declared, tags=span("a", "b"))) == ["orders"]
    assert (shop.materialized, shop.statuses()) == (["orders"] * 2, GREEN)


def test_each_frame_of_a_multi_asset_has_its_own_verdict(shop):
    @dg.multi_asset(outs={"orders": dg.AssetOut(), "refunds": dg.AssetOut()})
    def both():
        return GOOD, WRONG

    assert list(run(shop, both)) == ["orders"]
    assert (shop.materialized, shop.statuses("refunds")["output"]) == (["orders"], "ERROR")


def test_warn_mode_stores_a_bad_frame(shop):
    assert list(run(shop, orders_that(lambda: WRONG), options={"mode": "warn"})) == ["orders"]
    assert shop.statuses() == {**GREEN, "output": "WARN"}


def test_a_lazy_frame_runs_once(shop):
    calls = count()
    counting = pl.col("id").map_batches(lambda ids: ids - next(calls), return_dtype=pl.Int64)
    lazy = pl.LazyFrame({"id": [0]}).select(counting)
    stored = run(shop, orders_that(lambda: lazy), manager=Keeping(pl.LazyFrame.collect))
    assert stored["orders"]["id"].to_list() == [0]

    connection = duckdb.connect()
    connection.execute("CREATE SEQUENCE calls")
    relation = connection.sql("SELECT 1 - nextval('calls') AS id")
    run(shop, orders_that(lambda: relation), manager=Keeping(lambda kept: kept.create("orders")))
    assert connection.sql("FROM orders").fetchall() == [(0,)]


def test_the_error_of_a_lazy_frame_is_the_jobs(shop):
    lazy = pl.LazyFrame({"id": ["x"]}).cast(pl.Int64)
    assert run(shop, orders_that(lambda: lazy)) == {}
    assert failure(shop).cause.cls_name == "InvalidOperationError"


def test_an_io_manager_that_fails_has_not_landed_the_frame(shop):
    run(shop, orders_that(lambda: GOOD), manager=Keeping(lambda frame: 1 / 0))
    assert "write failed" in shop.evaluations()["output"].description


@pytest.mark.parametrize(
    ("action", "declared"),
    [
        (lambda: write() or WRONG, {}),
        (lambda: dg.Output(WRONG, metadata={"invaract/nothing_to_write": True}), {}),
        (lambda: pd.DataFrame({"rows_written": [0]}), {"optional": True}),
    ],
)
def test_a_frame_that_is_not_the_output_is_left_alone(shop, action, declared):
    assert list(run(shop, orders_that(action), orders=declared, options={})) == ["orders"]
    assert shop.statuses() == GREEN


def test_an_io_manager_that_writes_through_spark_is_judged_by_that_write(shop, spark, tmp_path):
    target = tmp_path / "gold/orders"
    manager = ThroughSpark((spark, str(target)))
    run(shop, orders_that(lambda: pd.DataFrame({"id": ["-1"]})), manager=manager)
    assert (shop.statuses(), list(target.glob("*.parquet"))) == (RED, [])
    manager.store = spark, f"{tmp_path}/again/gold/orders"
    run(shop, orders_that(lambda: WRONG), manager=manager)
    assert (shop.statuses(), len(shop.metadata()["invaract/writes"])) == (GREEN, 1)


def test_a_bad_frame_that_such_a_manager_stores_without_spark_fails_the_check(shop):
    manager = Keeping()
    manager.handle_output = lambda context, obj: context and obj is None and obj.to_spark()
    run(shop, orders_that(lambda: WRONG), manager=manager)
    assert (shop.materialized, shop.statuses()) == (["orders"], RED)


def test_an_input_that_was_loaded_as_a_frame_counts_as_read(shop):
    @dg.asset
    def orders(raw, calendar):
        write(reads=["bronze/other"])

    run(shop, orders, dg.AssetSpec("raw"), dg.AssetSpec("calendar"), options={})
    assert shop.statuses() == GREEN
    verdicts = rows(shop.evaluations()["roles"], "verdicts")
    assert [row["verdict"] for row in verdicts] == ["CannotDetermine"] * 2
