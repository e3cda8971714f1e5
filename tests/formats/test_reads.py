"""Reads of what a table format keeps beside a table's rows."""

import pytest

from invaract_dagster.writes.matching import matching_inputs
from tests.support.format_builds import LEFT_OUT, LIBRARIES, PACKAGES
from tests.support.spark import observe
from tests.support.writes import ORDERS, contract

CHANGE_FEED = {"readChangeFeed": "true", "startingVersion": "0"}


def created(spark, table_format, name, properties):
    if table_format not in PACKAGES:
        pytest.skip(LEFT_OUT[table_format])
    spark.sql(f"CREATE TABLE {name} (id long) USING {table_format} TBLPROPERTIES ({properties})")
    spark.sql(f"INSERT INTO {name} VALUES (1)")
    details = spark.sql(f"DESCRIBE EXTENDED {name}").collect()
    return next(row[1] for row in details if row[0] == "Location").removeprefix("file:")


@pytest.fixture(scope="module")
def delta(lakehouse):
    """The folder of the table `fed`."""
    return created(lakehouse, "delta", "fed", "delta.enableChangeDataFeed = true")


@pytest.fixture(scope="module")
def iceberg(lakehouse):
    """The folder of the table `ice.db.parts`, which has a branch `audit`."""
    folder = created(lakehouse, "iceberg", "ice.db.parts", "write.wap.enabled = true")
    lakehouse.sql("ALTER TABLE ice.db.parts CREATE BRANCH audit")
    return folder


def read_of(frame):
    (read,) = observe(lambda: frame).reads
    return read


def declares(location, read):
    return bool(matching_inputs(contract([{**ORDERS, "location": location}]), read))


def folders(read):
    return [path.removeprefix("file:") for path in read.paths]


def assert_is_feed_of(frame, folder):
    write = observe(lambda: frame.select("_change_type"))
    assert [column.name for column in write.reads[0].columns] == ["id"]
    assert folders(write.reads[0]) == [folder]
    assert write.lineage[0].sources[0].path == ("_change_type",)


@pytest.mark.parametrize(
    "feed",
    [
        lambda spark, folder: spark.read.options(**CHANGE_FEED).table("fed"),
        lambda spark, folder: spark.read.load(folder, "delta", **CHANGE_FEED),
        lambda spark, folder: spark.sql("SELECT * FROM table_changes('fed', 0)"),
    ],
    ids=["name", "path", "table_changes"],
)
def test_a_change_feed_has_the_columns_of_its_table(lakehouse, delta, feed):
    assert_is_feed_of(feed(lakehouse, delta), delta)


def test_so_has_a_streamed_change_feed(lakehouse, delta, tmp_path):
    reader = lakehouse.readStream.options(**CHANGE_FEED)
    for stream in (reader.table("fed"), reader.load(delta, "delta")):
        writer = stream.writeStream.option("checkpointLocation", str(tmp_path / "checkpoint"))
        (read,) = observe(lambda writer=writer: writer.start(str(tmp_path / "out"))).reads
        assert [column.name for column in read.columns] == ["id"]
        assert not read.schema_is_asserted


def test_deltas_log_is_a_metadata_table(lakehouse, delta):
    read = read_of(lakehouse.read.json(f"{delta}/_delta_log/*.json"))
    assert read.is_metadata_table
    assert declares(f"{delta}/_delta_log", read)
    assert not declares(delta, read)


def test_a_changelog_has_the_columns_of_its_table(lakehouse, iceberg):
    assert_is_feed_of(lakehouse.table("ice.db.parts.changes"), iceberg)


def test_icebergs_metadata_columns_are_not_the_tables(lakehouse, iceberg):
    read = read_of(lakehouse.sql("SELECT id, _file, _pos FROM ice.db.parts"))
    assert [column.name for column in read.columns] == ["id"]
    assert not read.is_metadata_table


@pytest.mark.parametrize("suffix", ["snapshots", "history", "files", "position_deletes"])
def test_a_metadata_table_is_declared_by_its_own_name(lakehouse, iceberg, suffix):
    by_name = read_of(lakehouse.table(f"ice.db.parts.{suffix}"))
    by_path = read_of(lakehouse.read.load(f"{iceberg}#{suffix}", "iceberg"))
    assert by_name.table == ("ice", "db", "parts", suffix)
    assert folders(by_name) == [iceberg]
    for read, location in [(by_name, f"db.parts.{suffix}"), (by_path, f"{iceberg}#{suffix}")]:
        assert read.is_metadata_table
        assert declares(location, read)
        assert not declares(iceberg, read)


def test_a_table_may_be_named_like_a_metadata_table(lakehouse, iceberg):
    lakehouse.sql("CREATE TABLE ice.db.inner.history (id long) USING iceberg")
    assert not read_of(lakehouse.table("ice.db.inner.history")).is_metadata_table


@pytest.mark.parametrize(
    ("frame", "branch"),
    [
        (lambda spark: spark.table("ice.db.parts.branch_audit"), "audit"),
        (lambda spark: spark.read.option("branch", "audit").table("ice.db.parts"), "audit"),
        (lambda spark: spark.sql("SELECT * FROM ice.db.parts VERSION AS OF 'audit'"), "audit"),
        (lambda spark: spark.table("ice.db.parts.branch_main"), None),
        (lambda spark: spark.table("ice.db.parts"), None),
    ],
)
def test_a_read_names_its_branch(lakehouse, iceberg, frame, branch):
    read = read_of(frame(lakehouse))
    assert (read.table, read.branch) == (("ice", "db", "parts"), branch)


def test_a_write_names_its_branch(lakehouse, iceberg):
    def branch(write):
        target = observe(write).target
        assert target.table == ("ice", "db", "parts")
        return target.branch

    rows = lakehouse.range(1)
    assert branch(rows.writeTo("ice.db.parts.branch_audit").append) == "audit"
    assert branch(lambda: lakehouse.sql("UPDATE ice.db.parts.branch_audit SET id = 2")) == "audit"
    assert branch(rows.writeTo("ice.db.parts").append) is None
    lakehouse.conf.set("spark.wap.branch", "nightly")
    try:
        assert branch(rows.writeTo("ice.db.parts").append) == "nightly"
    finally:
        lakehouse.conf.unset("spark.wap.branch")


@pytest.mark.skipif(not LIBRARIES, reason="spark-xml is a library only before Spark 4")
@pytest.mark.parametrize("schema", [None, "id long"])
def test_a_librarys_own_relation_has_a_path_and_a_format(lakehouse, tmp_path, schema):
    (tmp_path / "rows.xml").write_text("<rows><row><id>1</id></row></rows>")
    read = read_of(lakehouse.read.load(str(tmp_path), "xml", schema, rowTag="row"))
    assert (folders(read), read.format) == ([str(tmp_path)], "xml")
    assert read.schema_is_asserted is bool(schema)
