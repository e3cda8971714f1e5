"""One list of statements that change no data, for classic Spark and for Spark Connect."""

from invaract_dagster.spark import enforce
from tests.support.writes import contract

STATEMENTS = """
    CREATE DATABASE upkeep
    ALTER DATABASE upkeep SET DBPROPERTIES (team = 'sales')
    ALTER NAMESPACE upkeep SET PROPERTIES (team = 'ops')
    COMMENT ON NAMESPACE upkeep IS 'tables to alter'
    CREATE TABLE upkeep.t (id long, type string) USING parquet
    ALTER TABLE upkeep.t ALTER COLUMN type COMMENT 'the kind'
    ALTER TABLE upkeep.t CHANGE COLUMN id id long COMMENT 'the key'
    ALTER TABLE upkeep.t ALTER COLUMN id SET DEFAULT 1
    ALTER TABLE upkeep.t ALTER COLUMN id DROP DEFAULT
    ALTER TABLE upkeep.t ADD COLUMNS (note string)
    CREATE VIEW upkeep.v AS SELECT 1 a
    ALTER VIEW upkeep.v RENAME TO upkeep.w
    DROP VIEW upkeep.w
    CREATE TEMP VIEW upkeep_v AS SELECT 1 a
    ALTER TABLE upkeep_v RENAME TO upkeep_w
    DROP VIEW upkeep_w
"""


def test_what_one_kind_of_session_leaves_alone_the_other_does_too(spark):
    with enforce(spark, contract()) as guard:
        for statement in STATEMENTS.strip().splitlines():
            spark.sql(statement)
    assert guard.reports == []
    comments = [column.description for column in spark.catalog.listColumns("upkeep.t")]
    assert comments == ["the key", "the kind", None]
    spark.sql("DROP DATABASE upkeep CASCADE")
