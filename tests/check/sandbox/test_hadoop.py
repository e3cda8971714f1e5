"""However a job gets at Hadoop's files and formats, it reaches stand-ins or is stopped."""

import pytest
from py4j.protocol import Py4JError

from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.testing import NotCheckedError, sandbox
from tests.support.sandboxes import copying, files_in, ids, silent_server

pytestmark = pytest.mark.classic

UP = "../" * 30
MAPREDUCE = "org.apache.hadoop.mapreduce.lib"
TEXT, LONG = "org.apache.hadoop.io.Text", "org.apache.hadoop.io.LongWritable"


class Hadoop:
    """Hadoop's classes by their simple names, and what was got from them before the sandbox."""

    def __init__(self, spark):
        self.jvm = spark._jvm
        self.earlier = self.FileSystem.get(self.conf())
        self.earlier_raw = self.earlier.getRawFileSystem()
        self.earlier_context = self.FileContext.getFileContext()
        self.earlier_trash = self.Trash(self.conf())

    def __getattr__(self, name):
        return getattr(self.jvm.org.apache.hadoop.fs, name)

    def conf(self):
        return self.jvm.org.apache.hadoop.conf.Configuration()

    def uri(self, text="file:///"):
        return self.jvm.java.net.URI(text)


@pytest.fixture(scope="module")
def hadoop(spark):
    return Hadoop(spark)


def constructed(hadoop):
    (files := hadoop.RawLocalFileSystem()).initialize(hadoop.uri(), hadoop.conf())
    return files


def after_closing_all(hadoop):
    hadoop.FileSystem.get(hadoop.conf()).close()
    hadoop.FileSystem.closeAll()
    return hadoop.FileSystem.get(hadoop.conf())


FILE_SYSTEMS = {
    "earlier": lambda h: h.earlier,
    "earlier and raw": lambda h: h.earlier_raw,
    "unwrapped": lambda h: h.earlier.getRawFileSystem(),
    "new instance": lambda h: h.FileSystem.newInstance(h.conf()),
    "another user's": lambda h: h.FileSystem.get(h.uri(), h.conf(), "etl"),
    "local": lambda h: h.FileSystem.getLocal(h.conf()),
    "new local": lambda h: h.FileSystem.newInstanceLocal(h.conf()).getRaw(),
    "wrapped": lambda h: h.FilterFileSystem(h.earlier),
    "constructed": constructed,
    "after closing all": after_closing_all,
}


@pytest.mark.parametrize("get", FILE_SYSTEMS.values(), ids=FILE_SYSTEMS)
def test_any_file_system_reaches_the_stand_ins(spark, hadoop, canary, get):
    with Sandbox(spark):
        files, folder = get(hadoop), hadoop.Path(str(canary.parent))
        assert not files.exists(folder)
        spark.range(2).write.parquet(str(canary.parent))
        assert files.rename(folder, hadoop.Path(f"{canary.parent}/../moved"))
        assert spark.read.parquet(f"{canary.parent}/../moved").count() == 2
        files.create(hadoop.Path(str(canary))).close()
        assert files.delete(folder, True)


def test_hadoops_helpers_reach_the_stand_ins(spark, hadoop, canary):
    path, files = hadoop.Path(str(canary)), hadoop.earlier
    with Sandbox(spark):
        files.copyFromLocalFile(True, path, hadoop.Path("/lake/uploaded"))
        copy = hadoop.Path(f"{canary}.copy")
        hadoop.FileUtil.copy(files, hadoop.Path("/lake/uploaded"), files, copy, True, hadoop.conf())
        files.copyToLocalFile(copy, hadoop.Path(f"{canary}.downloaded"))
        assert spark.read.text(f"{canary}.downloaded").first().value == "real data"
        hadoop.FileUtil.fullyDelete(files, path.getParent())
        assert not files.exists(copy)


def test_a_new_configuration_reaches_no_server(spark, hadoop):
    with silent_server() as address, Sandbox(spark):
        with pytest.raises(Py4JError, match="ThisPathHasNoStandIn"):
            hadoop.Path("ftp", address, "/out").getFileSystem(hadoop.conf())
        files = hadoop.FileSystem.newInstance(hadoop.uri(f"webhdfs://{address}"), hadoop.conf())
        assert files.mkdirs(hadoop.Path("/out"))


@pytest.mark.parametrize(
    "job",
    [
        lambda h, path: h.FileContext.getFileContext().delete(path, True),
        lambda h, path: h.FileContext.getLocalFSFileContext().delete(path, True),
        lambda h, path: h.earlier_context.delete(path, True),
        lambda h, path: h.earlier_trash.moveToTrash(path),
        lambda h, path: h.Trash.moveToAppropriateTrash(h.earlier, path, h.conf()),
        lambda h, path: h.FsShell(h.conf()),
        lambda h, path: h.FileUtil.fullyDelete(h.earlier.pathToFile(path)),
    ],
)
def test_what_has_no_stand_in_stops_the_job(spark, hadoop, canary, job):
    with Sandbox(spark), pytest.raises(NotCheckedError):
        job(hadoop, hadoop.Path(str(canary)))


@pytest.mark.parametrize("start", [UP, f"/{UP}", f"s3a://lake.invalid/gold/{UP}"])
def test_spare_parents_end_at_the_root(spark, canary, start):
    path = f"{start}{str(canary.parent)[1:]}"
    with Sandbox(spark):
        spark.range(2).write.mode("overwrite").parquet(path)
        assert spark.read.parquet(path).count() == 2


def test_a_stand_in_at_a_path_with_spare_parents_is_built_inside(spark, canary):
    with sandbox(spark, copying("real/orders", "out")):
        assert ids(spark.read.parquet(f"/{UP}{canary.parent}/orders")) == [1, 2, 3]


def test_the_checkpoint_folder_is_restored_after_a_job_and_the_block(spark, canary):
    context = spark.sparkContext
    before = context.getCheckpointDir()
    with Sandbox(spark) as opened:
        with opened.job([]):
            context.setCheckpointDir(str(canary.parent))
            assert spark.range(2).checkpoint().count() == 2
        assert context.getCheckpointDir() == before
        context.setCheckpointDir(str(canary.parent))
    assert context.getCheckpointDir() == before


def test_a_frame_or_a_writer_from_before_the_block_reaches_the_stand_ins(spark, canary):
    frame = spark.range(2)
    writer = frame.write.mode("overwrite").option("path", str(canary.parent))
    lines = spark.read.text(str(canary))
    with Sandbox(spark):
        with pytest.raises(Exception, match=r"FileNotFound|FILE_NOT_EXIST"):
            lines.collect()
        writer.save()
        frame.write.mode("append").parquet(str(canary.parent))
        assert spark.read.parquet(str(canary.parent)).count() == 4


def test_a_writer_from_before_the_block_cannot_choose_its_file_system(spark, canary):
    local = {"fs.file.impl": "org.apache.hadoop.fs.LocalFileSystem"}
    writer = spark.range(1).write.options(**local, **{"fs.file.impl.disable.cache": "true"})
    with Sandbox(spark), pytest.raises(NotCheckedError, match=r"fs\.file\.impl"):
        writer.mode("overwrite").parquet(str(canary.parent))


def test_a_database_from_before_the_block_is_not_reached(spark, tmp_path):
    url = f"jdbc:derby:memory:{tmp_path.name};create=true"
    spark.range(1).write.jdbc(url, "orders")
    orders = spark.read.jdbc(url, "orders")
    writer = orders.write
    connection = spark._jvm.java.sql.DriverManager.getConnection(url)
    statement = connection.createStatement()
    orders.createTempView("real_orders")
    try:
        with Sandbox(spark):
            for job in (
                orders.count,
                lambda: spark.range(1).union(orders),
                lambda: writer.parquet("/out"),
                lambda: spark.sql("INSERT INTO real_orders VALUES (5)"),
                lambda: spark.range(1).write.insertInto("real_orders"),
                connection.createStatement,
                lambda: statement.execute("DELETE FROM orders"),
            ):
                with pytest.raises(NotCheckedError):
                    job()
        assert ids(orders) == [0]
    finally:
        spark.catalog.dropTempView("real_orders")
        connection.close()


@pytest.mark.parametrize(
    "job",
    [
        lambda rdd, conf: rdd.saveAsNewAPIHadoopDataset(conf),
        lambda rdd, conf: rdd.saveAsHadoopDataset(
            {"mapred.output.format.class": "org.apache.hadoop.mapred.lib.db.DBOutputFormat"}
        ),
        lambda rdd, conf: rdd.saveAsNewAPIHadoopFile(
            "/out", f"{MAPREDUCE}.db.DBOutputFormat", conf=conf
        ),
        lambda rdd, conf: rdd.saveAsHadoopFile(
            "/out", "org.apache.hadoop.hbase.mapred.TableOutputFormat"
        ),
        lambda rdd, conf: rdd.context.newAPIHadoopRDD(
            f"{MAPREDUCE}.db.DBInputFormat", LONG, TEXT, conf=conf
        ),
        lambda rdd, conf: rdd.context.hadoopRDD("com.example.TextInputFormat", LONG, TEXT),
        lambda rdd, conf: rdd.context.newAPIHadoopFile(
            "/in", f"{MAPREDUCE}.db.DBInputFormat", LONG, TEXT, conf=conf
        ),
    ],
)
def test_a_hadoop_format_that_is_not_of_files_stops_the_job(spark, tmp_path, job):
    conf = {
        "mapreduce.job.outputformat.class": f"{MAPREDUCE}.db.DBOutputFormat",
        "mapreduce.jdbc.driver.class": "org.apache.derby.jdbc.EmbeddedDriver",
        "mapreduce.jdbc.url": f"jdbc:derby:{tmp_path}/database;create=true",
    }
    with Sandbox(spark), pytest.raises(NotCheckedError, match="putFormat"):
        job(spark.sparkContext.parallelize([("a", "b")]), conf)
    assert files_in(tmp_path) == {}


def test_a_hadoop_format_of_files_reaches_the_stand_ins(spark, canary):
    context, path = spark.sparkContext, f"{canary.parent}/pairs"
    with Sandbox(spark):
        context.parallelize([("a", "b")]).saveAsNewAPIHadoopDataset(
            {
                "mapreduce.job.outputformat.class": f"{MAPREDUCE}.output.TextOutputFormat",
                "mapreduce.output.fileoutputformat.outputdir": path,
            }
        )
        assert spark.read.text(path).first().value == "a\tb"
