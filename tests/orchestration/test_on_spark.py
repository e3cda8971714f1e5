import dagster as dg
import pytest
from dagster_pyspark import PySparkResource
from pyspark.sql import SparkSession

from invaract_dagster.drafts import merge_drafts
from invaract_dagster.drafts.files import parse_drafts
from tests.support import spark_project
from tests.support.shop import GREEN, dashboard
from tests.support.spark_project import write_orders


@pytest.fixture
def lake(spark, tmp_path):
    spark.range(3).write.parquet(f"{tmp_path}/bronze/raw")
    spark.range(1).write.parquet(f"{tmp_path}/control/calendar")
    return tmp_path


def files(lake):
    return {path.name: path.read_bytes() for path in (lake / "gold/orders").iterdir()}


def from_resource(lake, column):
    @dg.asset
    def orders(pyspark: PySparkResource) -> None:
        write_orders(pyspark.spark_session, lake, column)

    return orders, {"pyspark": PySparkResource(spark_config={})}


def made_in_the_asset(lake, column):
    @dg.asset
    def orders() -> None:
        write_orders(SparkSession.builder.getOrCreate().newSession(), lake, column)

    return orders, {}


def in_an_io_manager(lake, column):
    class Lake(dg.IOManager):
        def handle_output(self, context, obj):
            if obj:
                write_orders(obj, lake, column)

        def load_input(self, context):
            raise NotImplementedError

    @dg.asset
    def orders():
        return SparkSession.builder.getOrCreate()

    return orders, {"io_manager": Lake()}


@pytest.mark.parametrize("project", [from_resource, made_in_the_asset, in_an_io_manager])
def test_a_good_write_lands_and_a_bad_one_leaves_it_intact(shop, lake, project):
    def run(column):
        orders, resources = project(lake, column)
        return shop.load(orders, dashboard, resources=resources, role_consistency=True).run()

    assert run("raw.id").success
    assert shop.statuses() == GREEN
    assert shop.metadata()["dagster/column_lineage"].deps_by_column == {
        "id": [dg.TableColumnDep(dg.AssetKey(["bronze", "raw"]), "id")]
    }
    before = files(lake)
    assert not run("calendar.id").success
    assert shop.statuses() == {**GREEN, "roles": "ERROR"}
    assert shop.materialized == []
    assert files(lake) == before


def test_an_io_managers_reads_and_writes_go_from_a_dry_run_to_an_enforced_contract(
    shop, spark, lake
):
    class Parquet(dg.IOManager):
        def handle_output(self, context, obj):
            obj.write.mode("overwrite").parquet(str(lake.joinpath(*context.asset_key.path)))

        def load_input(self, context):
            return spark.read.parquet(str(lake.joinpath(*context.asset_key.path)))

    def run(column, **options):
        @dg.asset(key_prefix="gold", ins={"raw": dg.AssetIn(key_prefix="bronze")})
        def orders(raw):
            return raw.selectExpr(column)

        assets = [orders, dg.AssetSpec(["bronze", "raw"])]
        return shop.load(*assets, resources={"io_manager": Parquet()}, **options).run()

    assert run("id", contracts=[], dry_run=True).success
    shown = shop.metadata(["gold", "orders"])["invaract/draft"]
    contract = merge_drafts(parse_drafts(shown)).contract
    assert run("id + 1 AS id", contracts=contract).success
    assert shop.statuses() == GREEN
    assert shop.metadata(["gold", "orders"])["dagster/column_lineage"].deps_by_column == {
        "id": [dg.TableColumnDep(dg.AssetKey(["bronze", "raw"]), "id")]
    }
    before = files(lake)
    assert not run("string(id) AS id", contracts=contract).success
    assert shop.statuses() == {**GREEN, "output": "ERROR"}
    assert files(lake) == before


@pytest.mark.slow
def test_under_the_multiprocess_executor(shop, lake):
    def run(instance, column):
        config = {"ops": {"orders": {"config": {"lake": str(lake), "column": column}}}}
        job = dg.reconstructable(spark_project.job)
        with dg.execute_job(job, instance, run_config=config) as shop.last:
            return shop.last

    with dg.instance_for_test() as instance:
        assert run(instance, "raw.id").success
        assert shop.statuses() == GREEN
        before = files(lake)
        assert not run(instance, "calendar.id").success
        assert shop.statuses() == {**GREEN, "roles": "ERROR"}
        assert files(lake) == before
