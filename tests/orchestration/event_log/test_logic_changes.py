"""A materialization says which columns' logic changed since the last."""

import json
from unittest import mock

import dagster as dg
import pytest

from invaract_dagster.writes.fingerprints import ColumnFingerprint, Fingerprints
from tests.support.shop import describe, orders_that, span, unwrapped
from tests.support.spark_project import write_orders
from tests.support.writes import submit

DAYS = dg.DailyPartitionsDefinition("2026-01-01", end_date="2026-02-01")
REGIONS = dg.StaticPartitionsDefinition(["eu", "us"])
UNCHANGED = "Unchanged since the last materialization."


def materialize(shop, column="a", rows="r", engine="Spark 4.0", partitions=None, **run):
    columns = (ColumnFingerprint(name="id", hash=column),)
    fingerprints = Fingerprints(version=1, engine=engine, rows=rows, columns=columns)
    write = describe().model_copy(update={"fingerprints": fingerprints})
    policy = {"backfill_policy": dg.BackfillPolicy.single_run()} if partitions else {}

    def action():
        submit([write])

    asset = orders_that(action, partitions_def=partitions, io_manager_key="memory", **policy)
    assert shop.load(asset, resources={"memory": Nowhere()}).run(**run).success
    return shop.metadata()


class Nowhere(dg.IOManager):
    def handle_output(self, context, obj):
        pass

    def load_input(self, context):
        raise NotImplementedError


def test_on_spark_a_materialization_names_the_column_that_changed(shop, spark, tmp_path):
    spark.range(3).write.parquet(f"{tmp_path}/bronze/raw")
    spark.range(1).write.parquet(f"{tmp_path}/control/calendar")

    def run(column, **options):
        asset = orders_that(lambda: write_orders(spark, tmp_path, column))
        assert shop.load(asset, **options).run().success
        return shop.metadata()

    assert "invaract/logic" not in run("raw.id")
    assert run("raw.id", compute_fingerprint=True)["invaract/logic"].startswith("No recent")
    assert run("raw.id", compute_fingerprint=True)["invaract/logic"] == UNCHANGED
    changed = run("calendar.id", compute_fingerprint=True)
    assert changed["invaract/logic"] == "Changed since the last materialization: column 'id'."
    assert changed["invaract/logic_changed_columns"] == ["id"]
    assert changed["invaract/row_selection_changed"] is False


def test_what_a_person_reads_comes_first_and_the_hashes_are_behind_a_link(shop):
    materialize(shop)
    metadata = materialize(shop, "b")
    keys = list(metadata)
    assert keys[0] == "invaract/verdict"
    assert unwrapped(metadata[keys[0]]).endswith(f"Logic: {metadata['invaract/logic']}")
    assert keys[-2:] == ["invaract/fingerprints", "invaract/writes"]
    assert len(json.dumps(metadata["invaract/fingerprints"])) >= 1000


def test_hashes_of_another_engine_are_not_compared(shop):
    materialize(shop)
    metadata = materialize(shop, "b", engine="Spark 4.1")
    assert "made with Spark 4.0, and these with Spark 4.1" in metadata["invaract/logic"]
    assert "invaract/logic_changed_columns" not in metadata


def test_a_range_of_days_is_compared_with_the_last_day_in_one_query(shop):
    materialize(shop, partitions=DAYS, partition_key="2026-01-01")
    fetch = dg.DagsterInstance.fetch_materializations

    def queries(**logic):
        with mock.patch.object(
            dg.DagsterInstance, "fetch_materializations", autospec=True, side_effect=fetch
        ) as spy:
            materialize(shop, **logic, partitions=DAYS, tags=span("2026-01-02", "2026-01-04"))
        return spy.call_count

    with_logic = queries(rows="other")
    events = shop.last.get_asset_materialization_events()
    told = [it.materialization.metadata["invaract/logic"].value for it in events]
    assert told == 3 * ["Changed since the last materialization: the row selection."]
    with mock.patch("invaract_dagster.orchestration.event_log.logic_changes.merged") as merged:
        merged.return_value = None
        assert with_logic == queries() + 1


@pytest.mark.parametrize(
    ("partitions", "keys"),
    [
        (REGIONS, ["eu", "us", "eu"]),
        (
            dg.MultiPartitionsDefinition({"day": DAYS, "region": REGIONS}),
            ["2026-01-01|eu", "2026-01-01|us", "2026-01-02|eu"],
        ),
    ],
)
def test_a_region_is_compared_with_itself(shop, partitions, keys):
    for key in keys:
        metadata = materialize(shop, rows=key[-2:], partitions=partitions, partition_key=key)
    assert metadata["invaract/logic"] == UNCHANGED
