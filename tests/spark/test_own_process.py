"""What only shows in a process that starts and ends its own JVM."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = """
import pathlib, sys
from invaract_dagster.spark import enforce
from tests.support.sessions import local_session
from tests.support.spark import refused
from tests.support.writes import contract, types_of

home = pathlib.Path(sys.argv[1])
guard = enforce(None, contract([], saveMode="overwrite"))
for _ in range(2):
    spark = local_session(home)
    print(types_of(refused(lambda: spark.range(1).write.saveAsTable("out"))))
    spark.range(1).write.mode("overwrite").parquet(str(home / "out"))
    spark.stop()
print([report.passed for report in guard.reports])
"""


HIVE = """
import pathlib, sys
from invaract_dagster.spark import enforce
from tests.support.sessions import local_session
from tests.support.spark import refused
from tests.support.writes import contract, types_of

home = pathlib.Path(sys.argv[1])
spark = local_session(home, {
    "spark.sql.catalogImplementation": "hive",
    "spark.hadoop.hive.exec.scratchdir": str(home / "hive"),
    "spark.hadoop.hive.exec.dynamic.partition.mode": "nonstrict",
})
spark.sql("CREATE TABLE cal STORED AS textfile AS SELECT 7L batch, 'a' part")
spark.sql("CREATE TABLE out (id bigint) PARTITIONED BY (part string) STORED AS textfile")
cal = {"name": "cal", "location": "cal", "type": "CONTROL", "format": "hive"}
outputs = [{"name": name, "location": name} for name in ("out", "made", "folder")]
with enforce(spark, contract([cal], outputs), role_consistency=True) as guard:
    for statement in [
        "INSERT INTO out PARTITION (part = 'a') SELECT {} FROM cal",
        "INSERT OVERWRITE out SELECT {}, 'b' FROM cal",
        "CREATE TABLE made STORED AS textfile AS SELECT {} id FROM cal",
        f"INSERT OVERWRITE DIRECTORY '{home}/folder' STORED AS textfile SELECT {{}} FROM cal",
    ]:
        print(*types_of(refused(lambda: spark.sql(statement.format("batch")))))
        spark.sql(statement.format("1L"))
    load = f"LOAD DATA INPATH '{home}/folder' INTO TABLE made"
    print(*types_of(refused(lambda: spark.sql(load))))
print(len(guard.reports), spark.table("out").count(), spark.table("made").count())
"""


def printed_by(script, home, **variables):
    done = subprocess.run(
        [sys.executable, "-c", script, str(home)],
        cwd=Path(__file__).parents[2],
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


@pytest.mark.slow
@pytest.mark.parametrize("pinned_threads", ["true", "false"])
def test_sessions_made_later_are_guarded_and_the_script_exits(tmp_path, pinned_threads):
    assert printed_by(SCRIPT, tmp_path, PYSPARK_PIN_THREAD=pinned_threads) == [
        *["['OUTPUT_SAVE_MODE_MISMATCH']"] * 2,
        "[False, True, False, True]",
    ]


@pytest.mark.slow
def test_hive_tables(tmp_path):
    assert printed_by(HIVE, tmp_path) == [
        *["ROLE_CONSISTENCY_VIOLATION"] * 4,
        "UNVERIFIABLE_WRITE",
        "9 2 1",
    ]
