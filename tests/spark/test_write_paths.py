"""Every way to change data, twice: let through when it conforms, and refused without a trace."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from invaract_dagster.spark import enforce
from tests.support.sessions import is_remote
from tests.support.spark import classic, files_under, refused, since
from tests.support.writes import CAL, ORDERS, contract, types_of

SELECT = "SELECT id, cust FROM orders"
DERBY = "jdbc:derby:memory:shop;create=true;password=hunter2"
_numbers = itertools.count()


def sql(text):
    return lambda it: it.spark.sql(text.format(t=it.table, path=it.path, select=SELECT))


def on_a_thread(write):
    def run(it):
        with ThreadPoolExecutor(1) as pool:
            pool.submit(write, it).result()

    return run


def in_a_new_session(it):
    other = it.spark.newSession()
    try:
        other.read.parquet(it.orders).select("id", "cust").write.parquet(it.path, "overwrite")
    finally:
        # At exit, a client that is left open calls the stopped server for a quarter of an hour.
        if is_remote(other):
            other.client.close()


def in_a_session_of_the_jvm(it):
    frame = it.spark._jsparkSession.newSession().read().parquet(it.orders)
    frame.drop("amt").drop("day").write().mode("overwrite").saveAsTable(it.table)


# name: (what exists beforehand, the write, its save mode, rows afterwards)
PATHS = {
    "path, error": (None, lambda it: it.df.write.parquet(it.path), "error", 2),
    "path, append": ("path", lambda it: it.df.write.parquet(it.path, "append"), "append", 3),
    "path, overwrite": (
        "path",
        lambda it: it.df.write.parquet(it.path, "overwrite"),
        "overwrite",
        2,
    ),
    "path, ignore": ("path", lambda it: it.df.write.parquet(it.path, "ignore"), "ignore", 1),
    "path as an option": (None, lambda it: it.df.write.option("path", it.path).save(), "error", 2),
    "saveAsTable, error": (None, lambda it: it.df.write.saveAsTable(it.table), "error", 2),
    "saveAsTable, append": (
        "table",
        lambda it: it.df.write.mode("append").saveAsTable(it.table),
        "append",
        3,
    ),
    "saveAsTable, overwrite": (
        "table",
        lambda it: it.df.write.mode("overwrite").saveAsTable(it.table),
        "overwrite",
        2,
    ),
    "saveAsTable, ignore": (
        None,
        lambda it: it.df.write.mode("ignore").saveAsTable(it.table),
        "ignore",
        2,
    ),
    "insertInto": ("table", lambda it: it.df.write.insertInto(it.table), "append", 3),
    "insertInto, overwrite": (
        "table",
        lambda it: it.df.write.insertInto(it.table, True),
        "overwrite",
        2,
    ),
    "writeTo, create": (
        None,
        lambda it: it.df.writeTo(it.table).using("parquet").create(),
        "error",
        2,
    ),
    "INSERT INTO": ("table", sql("INSERT INTO {t} {select}"), "append", 3),
    "INSERT OVERWRITE": ("table", sql("INSERT OVERWRITE {t} {select}"), "overwrite", 2),
    "INSERT with columns": (
        "table",
        sql("INSERT INTO {t} (cust, id) SELECT cust, id FROM orders"),
        "append",
        3,
    ),
    "INSERT BY NAME": (
        "table",
        sql("INSERT INTO {t} BY NAME SELECT cust, id FROM orders"),
        "append",
        3,
    ),
    "INSERT after WITH": (
        "table",
        sql("WITH c AS ({select}) INSERT INTO {t} SELECT * FROM c"),
        "append",
        3,
    ),
    "INSERT into a static partition": (
        "partitioned",
        sql("INSERT OVERWRITE {t} PARTITION (cust = 'x') SELECT id FROM orders"),
        "overwrite",
        3,
    ),
    "dynamic partition overwrite": (
        "partitioned path",
        lambda it: it.df.write.option("partitionOverwriteMode", "dynamic").parquet(
            it.path, "overwrite", partitionBy="cust"
        ),
        "overwrite",
        3,
    ),
    "INSERT into dynamic partitions": (
        "partitioned",
        sql("INSERT OVERWRITE {t} PARTITION (cust) {select}"),
        "overwrite",
        2,
    ),
    "bucketed saveAsTable": (
        "table",
        lambda it: it.df.write.bucketBy(2, "id").mode("overwrite").saveAsTable(it.table),
        "overwrite",
        2,
    ),
    "saveAsTable with a path, overwrite": (
        "path",
        lambda it: it.df.write.saveAsTable(it.table, mode="overwrite", path=it.path),
        "overwrite",
        2,
    ),
    "a worker thread": (
        "table",
        on_a_thread(lambda it: it.df.write.mode("overwrite").saveAsTable(it.table)),
        "overwrite",
        2,
    ),
    "a new session": ("path", in_a_new_session, "overwrite", 2),
    "the JVM's writer": classic(
        "path",
        lambda it: it.df._jdf.write().mode("overwrite").parquet(it.path),
        "overwrite",
        2,
    ),
    "the JVM's writer, in a session of its own": classic(
        "table", in_a_session_of_the_jvm, "overwrite", 2
    ),
    "the JVM's sql": classic(
        "table",
        lambda it: it.spark._jsparkSession.sql(f"INSERT OVERWRITE {it.table} {SELECT}"),
        "overwrite",
        2,
    ),
    "EXECUTE IMMEDIATE": since(
        "4.0",
        "table",
        sql("EXECUTE IMMEDIATE 'INSERT INTO {t} {select}'"),
        "append",
        3,
        marks=[pytest.mark.classic],
    ),
    "a SQL script": since(
        "4.1",
        "table",
        sql("BEGIN SELECT 1; INSERT INTO {t} {select}; END"),
        "append",
        3,
        marks=[pytest.mark.classic],
    ),
    "INSERT into a directory": (
        "path",
        sql("INSERT OVERWRITE DIRECTORY '{path}' USING parquet {select}"),
        "overwrite",
        2,
    ),
    "CTAS": (None, sql("CREATE TABLE {t} USING parquet AS {select}"), "error", 2),
    "CTAS with a location": (
        None,
        sql("CREATE TABLE {t} USING parquet LOCATION '{path}' AS {select}"),
        "error",
        2,
    ),
}


@pytest.fixture
def target(lake):
    """A table and its folder: the contract names the folder, so it covers both."""
    spark, table = lake.spark, f"target_{next(_numbers)}"
    path = Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:")) / table
    orders = str(lake.root / "orders")
    return SimpleNamespace(
        spark=spark, df=spark.sql(SELECT), table=table, path=str(path), orders=orders
    )


def prepare(target, existing):
    old = target.spark.sql("SELECT 0L id, 'old' cust").write
    if existing == "path":
        old.parquet(target.path)
    elif existing == "partitioned path":
        old.parquet(target.path, partitionBy="cust")
    elif existing:
        old.partitionBy(["cust"] if existing == "partitioned" else []).saveAsTable(target.table)


def state(target):
    folder, spark = Path(target.path), target.spark
    exists = spark.catalog.tableExists(target.table)
    definition = exists and spark.sql(f"SHOW CREATE TABLE {target.table}").collect()
    return folder.exists(), files_under(folder), definition


@pytest.mark.parametrize(("existing", "write", "mode", "rows"), PATHS.values(), ids=PATHS)
def test_a_write_is_refused_whole_and_then_let_through_once(target, existing, write, mode, rows):
    prepare(target, existing)
    before = state(target)
    output = {"location": target.path, "format": "parquet", "saveMode": mode}

    with enforce(target.spark, contract([ORDERS, CAL], **output)) as guard:
        assert types_of(refused(lambda: write(target))) == ["MISSING_INPUT"]
    assert len(guard.reports) == 1
    assert state(target) == before

    with enforce(target.spark, contract([ORDERS], **output)) as guard:
        write(target)
    (report,) = guard.reports
    assert report.column_lineage["id"] == ("orders.id",)
    assert target.spark.read.parquet(target.path).count() == rows


def test_one_bad_insert_of_several_stops_them_all(target):
    spark, good, bad = target.spark, target.table, f"{target.table}_b"
    for table in (good, bad):
        spark.sql(f"CREATE TABLE {table} (id long) USING parquet")
    statement = f"FROM orders INSERT INTO {good} SELECT id INSERT INTO {bad} SELECT id + 1"

    def outputs(mode):
        return [{"name": "a", "location": good}, {"name": "b", "location": bad, "saveMode": mode}]

    with enforce(spark, contract(outputs=outputs("overwrite"))):
        assert refused(lambda: spark.sql(statement)).output == "b"
    assert spark.table(good).isEmpty()

    with enforce(spark, contract(outputs=outputs("append"))) as guard:
        spark.sql(statement)
    assert [report.output for report in guard.reports] == ["a", "b"]
    assert spark.table(good).count() == spark.table(bad).count() == 2


@pytest.mark.parametrize(
    ("mode", "options", "rows"),
    [("append", {}, 3), ("overwrite", {}, 2), ("overwrite", {"truncate": "true"}, 2)],
)
def test_a_jdbc_write(target, mode, options, rows):
    spark, table = target.spark, target.table
    spark.range(1).write.jdbc(DERBY, table)
    output = {"location": f"jdbc:derby:memory:shop/{table}", "format": "jdbc", "saveMode": mode}

    def write():
        target.df.select("id").write.jdbc(DERBY, table, mode, options)

    with enforce(spark, contract([ORDERS, CAL], **output)):
        report = refused(write)
    assert types_of(report) == ["MISSING_INPUT"]
    assert "hunter2" not in str(report.to_record().to_json())
    assert spark.read.jdbc(DERBY, table).collect() == [(0,)]

    with enforce(spark, contract([ORDERS], **output)) as guard:
        write()
    assert len(guard.reports) == 1
    assert spark.read.jdbc(DERBY, table).count() == rows


def test_a_jdbc_table_is_an_input(target, out):
    target.spark.range(1).write.jdbc(DERBY, target.table)
    declared = {"name": "db", "location": f"jdbc:derby:memory:shop/{target.table}"}
    with enforce(target.spark, contract([declared]), reject_undeclared_inputs=True) as guard:
        target.spark.read.jdbc(DERBY, target.table).write.parquet(out)
    assert guard.reports[0].column_lineage == {"id": ("db.id",)}


REMOVALS = ["DROP TABLE {t}", "TRUNCATE TABLE {t}", "ALTER TABLE {t} DROP PARTITION (cust = 'old')"]


@pytest.mark.parametrize("statement", REMOVALS)
def test_only_an_output_that_is_overwritten_may_be_dropped_or_emptied(target, statement):
    prepare(target, "partitioned")
    before, remove = state(target), lambda: sql(statement)(target)
    for output, violation in [
        ({"location": "elsewhere", "saveMode": "overwrite"}, "UNVERIFIABLE_WRITE"),
        ({"location": target.table}, "OUTPUT_SAVE_MODE_MISMATCH"),
        ({"location": target.table, "saveMode": "append"}, "OUTPUT_SAVE_MODE_MISMATCH"),
    ]:
        with enforce(target.spark, contract(**output)):
            assert types_of(refused(remove)) == [violation]
    assert state(target) == before

    with enforce(target.spark, contract(location=target.table, saveMode="overwrite")) as guard:
        remove()
    assert guard.reports == []
    assert state(target) != before


@pytest.mark.parametrize(
    "statements",
    [
        ["TRUNCATE TABLE {t}", "INSERT INTO {t} {select}"],
        ["DROP TABLE {t}", "CREATE TABLE {t} USING parquet AS {select}"],
    ],
)
def test_emptying_a_table_and_filling_it_again_is_an_overwrite(target, statements):
    prepare(target, "table")
    with enforce(target.spark, contract(location=target.table, saveMode="overwrite")) as guard:
        for statement in statements:
            sql(statement)(target)
    assert [report.write.save_mode for report in guard.reports] == ["overwrite"]
    assert target.spark.table(target.table).count() == 2


@pytest.mark.parametrize(
    "change",
    [
        sql("ALTER TABLE {t} RENAME TO {t}_moved"),
        sql("ALTER TABLE {t} SET LOCATION '{path}_moved'"),
        sql("ALTER TABLE {t} PARTITION (cust = 'old') RENAME TO PARTITION (cust = 'new')"),
        classic(lambda it: it.df.rdd.saveAsTextFile(f"{it.path}/rdd")),
        classic(lambda it: it.df.rdd.saveAsPickleFile(f"{it.path}/rdd")),
        classic(lambda it: it.df.rdd.map(tuple).saveAsSequenceFile(f"{it.path}/rdd")),
        lambda it: it.df.write.format("noop").mode("append").save(),
    ],
)
def test_a_change_that_cannot_be_verified_is_refused(target, change):
    prepare(target, "partitioned")
    before = state(target)
    with enforce(target.spark, contract(location=target.table, saveMode="overwrite")):
        assert types_of(refused(lambda: change(target))) == ["UNVERIFIABLE_WRITE"]
    assert state(target) == before


def test_dropping_a_database_with_its_tables_is_refused(target):
    spark, database = target.spark, target.table
    spark.sql(f"CREATE DATABASE {database}")
    spark.range(1).write.saveAsTable(f"{database}.kept")
    with enforce(spark, contract()):
        report = refused(lambda: spark.sql(f"DROP DATABASE {database} CASCADE"))
    assert types_of(report) == ["UNVERIFIABLE_WRITE"]
    assert spark.table(f"{database}.kept").count() == 1


HARMLESS = """
    SELECT * FROM orders; SET spark.sql.caseSensitive = false; RESET spark.sql.caseSensitive; SET
    SHOW TABLES; SHOW DATABASES; SHOW FUNCTIONS LIKE 'abs'; USE default; SET TIME ZONE LOCAL
    CREATE TABLE {t} (id long, cust string) USING parquet PARTITIONED BY (cust)
    CREATE TABLE IF NOT EXISTS {t} (id long) USING parquet; DESCRIBE EXTENDED {t}
    SHOW CREATE TABLE {t}; SHOW COLUMNS IN {t}; SHOW PARTITIONS {t}; SHOW TBLPROPERTIES {t}
    ANALYZE TABLE {t} COMPUTE STATISTICS FOR ALL COLUMNS; REFRESH TABLE {t}; MSCK REPAIR TABLE {t}
    ALTER TABLE {t} SET TBLPROPERTIES (a = 'b'); ALTER TABLE {t} ADD PARTITION (cust = 'x')
    COMMENT ON TABLE {t} IS 'c'; CACHE TABLE {t}; UNCACHE TABLE {t}; CLEAR CACHE
    EXPLAIN INSERT OVERWRITE {t} {select}; EXPLAIN DROP TABLE {t}; DESCRIBE QUERY {select}
    CREATE VIEW {t}_v AS SELECT * FROM {t}; ALTER VIEW {t}_v AS SELECT 1 a; DROP VIEW {t}_v
    CREATE TEMP VIEW {t}_v AS {select}; DROP TABLE {t}_v; DROP TABLE IF EXISTS {t}_absent
    CACHE TABLE {t}_c AS {select}; DROP VIEW {t}_c; CREATE DATABASE {t}; DROP DATABASE {t}
"""


def test_what_changes_no_data_is_never_disturbed(target):
    spark, frame = target.spark, target.df
    with enforce(spark, contract([CAL], location=target.table), role_consistency=True) as guard:
        for statement in filter(str.strip, HARMLESS.replace("\n", ";").split(";")):
            sql(statement)(target).collect()
        frame.createOrReplaceGlobalTempView("everywhere")
        assert spark.catalog.dropGlobalTempView("everywhere")
        assert target.table in [table.name for table in spark.catalog.listTables()]
        assert [column.name for column in spark.catalog.listColumns(target.table)] == ["id", "cust"]
        assert frame.cache().count() == len(frame.toPandas()) == 2
        frame.unpersist()
    assert guard.reports == []
