"""A setting that could reach a real system is set aside, and text that looks like one is not."""

from pyspark.sql import functions as F

from invaract_dagster.check.sandbox import Sandbox

KEY = "fs.s3a.impl"


def test_a_literal_that_looks_like_a_setting_comes_back_unchanged(spark):
    texts = [KEY, "spark.sql.catalog.main", f"SET {KEY}=x", f"OPTIONS ({KEY} 1)"]
    with Sandbox(spark):
        frame = spark.sql("SELECT " + ", ".join(f"'{text}'" for text in texts))
        assert list(frame.first()) == frame.columns == texts
        frame = spark.range(1).select(
            F.lit(KEY).alias("key"), F.lit(None).cast("string").alias("b")
        )
        frame = frame.where(f"key = '{KEY}'").where(F.col("key").contains(KEY)).fillna({"b": KEY})
        frame = frame.replace({KEY: KEY + "!"}, subset=["key"]).withColumnsRenamed({"b": KEY})
        assert frame.first().asDict() == {"key": KEY + "!", KEY: KEY}


def test_a_setting_is_set_aside_however_it_is_set(spark):
    def stored():
        return {row.key: row.value for row in spark.sql("SET").collect() if KEY in row.key}

    with Sandbox(spark):
        spark.conf.set(KEY, "first")
        assert stored() == {f"set_aside.{KEY}": "first"}
        spark.conf.set("chosen", KEY)
        spark.sql(f"/* a note */ SET ${{chosen}} = {KEY}")
        assert stored() == {f"set_aside.{KEY}": KEY}
        assert spark.conf.get(KEY) == spark.sql(f"SELECT '${{{KEY}}}'").first()[0] == KEY
        spark.sql(f"CREATE TABLE t (id INT) USING parquet OPTIONS ({KEY} '{KEY}', 'fs.gs.impl'=1)")
        definition = spark.sql("SHOW CREATE TABLE t").first()[0]
        assert f"'set_aside.{KEY}' = '{KEY}'" in definition
        assert "'set_aside.fs.gs.impl'" in definition
