"""Nothing real is read or written through Spark, and a shared session is left as it was found."""

from contextlib import ExitStack, suppress
from pathlib import Path

import dagster as dg
import pytest
from py4j.java_gateway import JavaMember
from py4j.protocol import Py4JError
from pyspark import SparkContext
from pyspark.errors import PySparkException
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from invaract_dagster import govern
from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.spark import enforce
from invaract_dagster.testing import NotCheckedError, sandbox
from tests.support.sandboxes import contract, copying, dataset, files_in, ids, silent_server

LOCAL = "org.apache.hadoop.fs.LocalFileSystem"


@pytest.fixture(scope="module")
def real(spark, tmp_path_factory):
    """A folder with the real dataset `orders`, whose one id is 777."""
    folder = tmp_path_factory.mktemp("real")
    spark.range(777, 778).write.parquet(f"{folder}/orders")
    return folder


def hadoop_path(spark, path):
    path = spark._jvm.org.apache.hadoop.fs.Path(path)
    return path.getFileSystem(spark._jsc.hadoopConfiguration()), path


def with_real_local_files(spark):
    for key, value in {"fs.file.impl": LOCAL, "fs.file.impl.disable.cache": "true"}.items():
        spark._jsc.hadoopConfiguration().set(key, value)
        spark.conf.set(key, value)
        spark.sql(f"SET {key}={value}")
    return spark


READS = [
    lambda s, at: s.read.parquet(f"{at}/orders").collect(),
    lambda s, at: s.newSession().sql(f"SELECT * FROM parquet.`file://{at}/orders`").collect(),
    lambda s, at: s.read.parquet(f"file://localhost{at}/orders").collect(),
    lambda s, at: s.read.parquet(f"/../../../../../..{at}/orders").collect(),
    lambda s, at: s.sparkContext.binaryFiles(f"{at}/orders").collect(),
    lambda s, at: with_real_local_files(s).read.parquet(f"{at}/orders").collect(),
]
WRITES = [
    lambda s, at: s.range(1).write.mode("overwrite").parquet(f"{at}/orders"),
    lambda s, at: s.range(1).write.option("path", f"{at}/table").saveAsTable("external"),
    lambda s, at: s.sql(f"CREATE DATABASE elsewhere LOCATION '{at}/database'"),
    lambda s, at: s.sql(f"INSERT OVERWRITE LOCAL DIRECTORY '{at}/orders' USING csv SELECT 1"),
    lambda s, at: s.sparkContext.parallelize([1]).saveAsTextFile(f"{at}/text"),
    lambda s, at: _deleted(s, f"{at}/orders"),
    lambda s, at: (
        s.range(1)
        .write.options(**{"fs.file.impl": LOCAL, "fs.file.impl.disable.cache": "true"})
        .parquet(f"{at}/new")
    ),
]


def _deleted(spark, path):
    files, path = hadoop_path(spark, path)
    files.delete(path, True)


@pytest.mark.parametrize("read", READS)
def test_a_real_local_file_is_not_read(spark, real, read):
    with Sandbox(spark), pytest.raises((PySparkException, Py4JError)):
        read(spark, real)


def test_a_real_local_file_is_not_changed(spark, real):
    before = files_in(real)
    with Sandbox(spark):
        for write in WRITES:
            write(spark, real)
    assert files_in(real) == before


def test_a_declared_local_path_gives_its_stand_in(spark, real):
    before = files_in(real)
    with sandbox(spark, copying(f"{real}/orders", f"{real}/out")) as lake:
        spark.read.parquet(f"{real}/orders").write.parquet(f"{real}/out")
        assert ids(lake.read("out")) == [1, 2, 3]
    assert files_in(real) == before


@pytest.mark.parametrize("scheme", ["hdfs", "webhdfs", "http", "ftp", "s3a"])
def test_no_server_of_files_is_reached(spark, scheme):
    with silent_server() as address, Sandbox(spark):
        spark.conf.set("fs.s3a.endpoint", f"http://{address}")
        spark.range(1).write.parquet(f"{scheme}://{address}/out")
        assert spark.read.parquet(f"{scheme}://{address}/out").count() == 1


def test_a_url_that_only_the_jvm_puts_together_fails(spark):
    with silent_server() as address, Sandbox(spark):
        path = spark._jvm.org.apache.hadoop.fs.Path("webhdfs", address, "/out")
        with pytest.raises(Py4JError, match="ThisPathHasNoStandIn"):
            path.getFileSystem(spark._jsc.hadoopConfiguration())


@pytest.mark.parametrize(
    "job",
    [
        lambda s, url: s.range(1).writeTo("t").using("jdbc").option("url", url).create(),
        lambda s, url: s.catalog.createTable("t", source="jdbc", url=url, dbtable="orders"),
        lambda s, url: s._jvm.java.sql.DriverManager.getConnection(url),
        lambda s, url: s.readStream.format("socket").load(),
        lambda s, url: s.read.format("com.example.json.Remote").load(url),
        lambda s, url: s.sql("EXECUTE IMMEDIATE 'SELECT 1'"),
    ],
)
def test_a_source_with_no_stand_in_stops_the_job(spark, tmp_path, job):
    with Sandbox(spark) as opened, opened.job([]) as checked, pytest.raises(NotCheckedError):
        job(spark, f"jdbc:derby:{tmp_path}/database;create=true")
    assert (len(checked.obstacles), files_in(tmp_path)) == (1, {})
    assert __file__ in [frame.filename for frame in checked.obstacles[0].stack]


def test_a_catalog_that_the_job_configures_is_not_reached(spark, tmp_path):
    catalog = "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog"
    with Sandbox(spark):
        spark.conf.set("spark.sql.catalog.shop", catalog)
        spark.conf.set("spark.sql.catalog.shop.url", f"jdbc:derby:{tmp_path}/database;create=true")
        assert spark.conf.get("spark.sql.catalog.shop") == catalog
        spark.range(2).write.saveAsTable("shop.app.orders")
        assert spark.table("shop.app.orders").count() == 2
    assert files_in(tmp_path) == {}


def test_every_builder_gives_the_sandboxs_session(spark):
    from pyspark.sql.connect.session import SparkSession as ConnectSession

    with silent_server() as address, Sandbox(spark):
        sessions = [
            SparkSession.builder.master(f"spark://{address}").enableHiveSupport().getOrCreate(),
            SparkSession.builder.remote(f"sc://{address}").create(),
            ConnectSession.builder.remote(f"sc://{address}").getOrCreate(),
        ]
        assert sessions == [spark] * 3
        assert SparkContext(f"spark://{address}", "job").master == spark.sparkContext.master
        with pytest.raises(NotCheckedError):
            ConnectSession(f"sc://{address}")
        spark.stop()
    assert spark.range(1).count() == 1


def test_no_sink_is_sent_to(spark, tmp_path):
    declared, events = copying("/lake/orders", "/lake/out"), []
    with silent_server() as address, sandbox(spark, declared) as lake:
        sinks = [events.append, f"http://{address}/events", str(tmp_path / "events.jsonl")]
        with enforce(spark, declared, sinks=sinks):
            spark.read.parquet("/lake/orders").write.parquet("/lake/out")
    assert (len(lake.reports), events, files_in(tmp_path)) == (1, [], {})


def test_a_shared_session_is_left_as_it_was_found(spark, real):
    def state():
        hadoop = spark._jsc.hadoopConfiguration()
        return (
            {it.key: it.value for it in spark.sql("SET").collect()},
            dict(hadoop.getValByRegex(r"^(fs\.|spark\.)")),
            spark.catalog.currentDatabase(),
            [it.name for it in (*spark.catalog.listDatabases(), *spark.catalog.listTables())],
            spark.catalog.isCached("mine.sales"),
            ids(spark.table("mine.sales")),
            files_in(Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:"))),
            JavaMember.__call__,
        )

    spark.sql("CREATE DATABASE mine")
    try:
        spark.read.parquet(f"{real}/orders").write.saveAsTable("mine.sales")
        spark.catalog.cacheTable("mine.sales")
        spark.sql("USE mine")
        before = state()
        with suppress(ZeroDivisionError), sandbox(spark, copying("mine.sales", "gold.out")):
            assert ids(spark.table("sales")) == [1, 2, 3]
            spark.table("mine.sales").cache().write.saveAsTable("gold.out")
            spark.range(1).createTempView("left_over")
            spark.sql("USE main.gold")
            spark._jsc.hadoopConfiguration().set("fs.s3a.endpoint", "lake.invalid")
            SparkSession.builder.config("spark.sql.caseSensitive", True).getOrCreate()
            raise ZeroDivisionError
        assert state() == before
    finally:
        spark.sql("USE default")
        spark.sql("DROP DATABASE mine CASCADE")


def test_governed_assets_keep_their_own_guards(spark):
    inputs = [dataset("orders", "s3://lake.invalid/orders"), dataset("marks", "ops.marks")]
    first = contract(inputs, [dataset("staged", "main.silver.staged")], "first")
    second = contract([dataset("staged", "main.silver.staged")], [dataset("out", "/out")], "second")

    @dg.asset
    def staged():
        spark.table("ops.marks").first()
        orders = spark.read.parquet("s3://lake.invalid/orders").join(
            spark.table("ops.marks"), "id", "semi"
        )
        orders.write.saveAsTable("main.silver.staged")

    @dg.asset(deps=[staged])
    def out():
        spark.table("main.silver.staged").withColumn("extra", F.lit(1)).write.parquet("/out")

    definitions = govern(dg.Definitions(assets=[staged, out]), [first, second])
    with sandbox(spark, [first, second], reject_undeclared_fields=True) as lake:
        result = definitions.resolve_implicit_global_asset_job_def().execute_in_process(
            raise_on_error=False
        )
    assert (result.success, [it.passed for it in lake.reports]) == (False, [True, False])


def test_a_session_that_cannot_be_confined_is_refused():
    with pytest.raises(ConfigurationError, match="local mode"):
        sandbox(object(), copying("orders", "out")).__enter__()


@pytest.mark.parametrize("opens_first", ["sandbox", "guard"])
def test_the_sandbox_acts_ahead_of_the_guard_whichever_opens_first(spark, opens_first):
    against, before = copying("main.silver.orders", "main.gold.out"), JavaMember.__call__
    with ExitStack() as stack:
        guard = stack.enter_context(enforce(spark, against)) if opens_first == "guard" else None
        stack.enter_context(stack.enter_context(Sandbox(spark)).job([against]))
        guard = guard or stack.enter_context(enforce(spark, against))
        spark.table("main.silver.orders").write.mode("overwrite").saveAsTable("main.gold.out")
    assert [report.output for report in guard.reports] == ["out"]
    assert JavaMember.__call__ is before
