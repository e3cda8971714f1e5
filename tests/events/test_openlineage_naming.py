import pytest

from invaract_dagster.events.openlineage.naming import names_of, symlink_of
from invaract_dagster.spark import places
from invaract_dagster.writes.model import ObservedCatalog, ObservedDataset
from tests.support.openlineage import JDBC_TABLES, PATHS


@pytest.mark.parametrize(
    ("path", "namespace", "name"),
    [
        *PATHS,
        ("/lake/orders", "file", "/lake/orders"),
        ("/orders", "file", "/orders"),
        ("s3a://key:secret@lake.invalid/orders", "s3://lake.invalid", "orders"),
        ("/lake/orders/region=eu/day=*/*.csv", "file", "/lake/orders"),
        ("/lake/orders/region=eu/one.csv", "file", "/lake/orders"),
        ("/lake/env=*/orders", "file", "/lake/env=*/orders"),
        ("/lake/landing/orders_*.csv", "file", "/lake/landing"),
        ("/lake/landing/orders.csv", "file", "/lake/landing/orders.csv"),
        ("hdfs:///lake/orders", "hdfs", "/lake/orders"),
        ("dbfs://workspace/mnt/orders", "dbfs://workspace", "/mnt/orders"),
    ],
)
def test_a_path(path, namespace, name):
    assert names_of(ObservedDataset(paths=(path,))) == [(namespace, name)]


def test_a_read_of_several_places_names_each_folder_once():
    paths = ("/a/1.csv", "/a/2.csv", "/b/day=1", "/b/day=2")
    assert names_of(ObservedDataset(paths=paths)) == [("file", "/a"), ("file", "/b")]


@pytest.mark.parametrize(
    ("url", "table", "namespace", "name"),
    [
        *JDBC_TABLES,
        ("postgresql://db.invalid/a", '"App"."T"', "postgres://db.invalid:5432", "a.App.T"),
        ("mysql://db.invalid/a", "b.t", "mysql://db.invalid:3306", "b.t"),
        ("postgresql://[::1]/a", "t", "postgres://[::1]:5432", "a.t"),
        ("snowflake://org-acct.invalid/?db=a", "s.t", "snowflake://org-acct.invalid", "a.s.t"),
        ("derby:memory:shop;password=x", "t", "derby:memory:shop", "t"),
    ],
)
def test_a_jdbc_table(url, table, namespace, name):
    dataset = places.jdbc_table({"url": f"jdbc:{url}", "dbtable": table})
    assert names_of(dataset) == [(namespace, name)]


def test_each_kafka_topic_is_named_by_the_first_broker():
    servers = "SASL_SSL://one.invalid:9092,two.invalid:9092"
    options = {"subscribe": "orders, refunds", "kafka.bootstrap.servers": servers}
    dataset = places.from_options(None, "kafka", options)
    namespace = "kafka://one.invalid:9092"
    assert names_of(dataset) == [(namespace, "orders"), (namespace, "refunds")]
    assert symlink_of(dataset) is None


@pytest.mark.parametrize(
    ("path", "address", "namespace"),
    [
        ("/x", "thrift://a.invalid:9083,thrift://b.invalid:9083", "hive://a.invalid:9083"),
        ("/x", "https://me:secret@rest.invalid/", "https://rest.invalid"),
        ("file:/warehouse/gold.db/orders", None, "file:/warehouse"),
        ("s3a://lake.invalid/tables/gold/orders", None, "s3://lake.invalid/tables"),
        ("s3a://lake.invalid/gold/orders", None, "s3://lake.invalid"),
        ("/elsewhere", None, "iceberg://main"),
    ],
)
def test_a_table_is_named_by_its_folder_and_linked_to_its_catalog(path, address, namespace):
    catalog = ObservedCatalog(technologies=("iceberg",), location=address)
    table = ObservedDataset(paths=(path,), table=("main", "gold", "orders"), catalog=catalog)
    assert names_of(table) == names_of(ObservedDataset(paths=(path,)))
    assert symlink_of(table) == (namespace, "gold.orders")


def test_a_table_with_no_folder_is_named_by_its_catalog():
    catalog = ObservedCatalog(technologies=("jdbc",), location="jdbc:postgresql://db.invalid/shop")
    table = ObservedDataset(table=("pg", "app", "t"), catalog=catalog)
    assert (names_of(table), symlink_of(table)) == (
        [("postgres://db.invalid:5432", "shop.app.t")],
        None,
    )
    table = ObservedDataset(table=("project", "sales", "t"), format="bigquery")
    assert names_of(table) == [("bigquery", "project.sales.t")]
