"""What a job asks of the catalog is answered in production's names."""

import pyspark
import pytest
from pyspark.sql import functions as F

from invaract_dagster.check.sandbox.iceberg.builds import settings_with_iceberg
from invaract_dagster.testing import NotCheckedError, sandbox
from tests.support.sandboxes import contract, copying, dataset, ids

pytestmark = pytest.mark.classic

TERMS = contract(
    [dataset("blocked", "ctl.blocked", "id long"), dataset("orders", "main.raw.orders")],
    [dataset("out", "main.gold.out")],
)


def test_a_subquery_in_an_expression_reads_a_stand_in(spark):
    with sandbox(spark, TERMS, rows={"blocked": [{"id": 2}]}):
        rows = spark.range(1, 4)
        assert ids(rows.where("id NOT IN (SELECT id FROM ctl.blocked)")) == [1, 3]
        assert ids(rows.where(F.expr("id = (SELECT max(id) FROM main.raw.orders)"))) == [3]
        assert ids(rows.selectExpr("(SELECT min(id) FROM main.raw.orders) id").limit(1)) == [1]
        assert ids(spark.sql("SELECT stored AS id FROM VALUES (1) t(stored)")) == [1]


def test_declared_tables_are_listed_before_the_job_names_them(spark):
    def rows(statement):
        return [tuple(row) for row in spark.sql(statement).collect() if row[-1] is not True]

    def names(listing):
        return [entry.name for entry in listing if not getattr(entry, "isTemporary", False)]

    catalog = spark.catalog
    with sandbox(spark, TERMS):
        assert names(catalog.listTables("ctl")) == ["blocked"]
        assert names(catalog.listDatabases()) == ["ctl", "default"]
        assert names(catalog.listCatalogs()) == ["main", "spark_catalog"]
        assert rows("SHOW TABLES IN main.raw LIKE 'ord*|x'") == [("raw", "orders", False)]
        assert rows("SHOW TABLES FROM main.raw LIKE 'x'") == []
        assert rows("SHOW SCHEMAS IN main") == [("ctl",), ("gold",), ("raw",)]
        assert rows("SHOW CATALOGS LIKE 'm*'") == [("main",)]
        spark.sql("USE main.raw")
        assert rows("SHOW CURRENT NAMESPACE") == [("main", "raw")]
        assert rows("SELECT current_catalog(), current_database()") == [("main", "raw")]
        assert [row[0] for row in rows("DESCRIBE orders")] == ["id", "amount", "region"]
        assert rows("SHOW TABLES") == [("raw", "orders", False)]
        for table in (catalog.getTable("orders"), catalog.listTables(pattern="orders")[0]):
            assert (table.catalog, table.namespace, table.name) == ("main", ["raw"], "orders")
        assert catalog.getDatabase("gold")[:2] == ("gold", "main")
        assert catalog.tableExists("gold.out")
        assert not catalog.tableExists("gold.other")


def test_a_spark_without_iceberg_says_how_to_get_it(spark):
    has_build = "spark.jars.packages" in settings_with_iceberg({})
    assert has_build == (pyspark.__version__ < "4.2")
    fix = "a session that has Iceberg" if has_build else r"pip install 'pyspark==4\.1\.\*'"
    terms = copying("lake.raw.orders", "out", {"format": "iceberg"})
    with sandbox(spark, terms), pytest.raises(NotCheckedError, match=fix):
        spark.table("lake.raw.orders")
