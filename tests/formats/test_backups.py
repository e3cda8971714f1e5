"""A Delta or Iceberg table that is dropped or emptied is put back if a later write is refused."""

from pathlib import Path

import pytest

from invaract_dagster import ContractViolationError
from tests.support.format_tables import DELTA, DELTA_PATH, ICEBERG, OLD_ROWS, cases, on

GOOD, BAD = "TABLE orders", "SELECT id, cust FROM orders JOIN cal USING (id)"
NEW_ROWS = [(1, "ann"), (2, "bob")]
CTAS, INSERT = "CREATE TABLE {t} USING {using} AS ROWS", "INSERT INTO {t} ROWS"
REPLACE = "REPLACE TABLE {t} (id long, cust string) USING {using}"
OVERWRITE = {"saveMode": "overwrite"}


def run(table, statements, rows):
    for each in statements:
        table.run(each.replace("ROWS", rows))


def definition(table):
    described = [tuple(row) for row in table.run("DESCRIBE TABLE {t}").collect()]
    return described, dict(table.run("SHOW TBLPROPERTIES {t}").collect())["team"]


def assert_kept_and_then_replaced(table, statements, **output):
    before = definition(table)
    with table.guard(**output) as guard:
        with pytest.raises(ContractViolationError, match="The guard has put"):
            run(table, statements, BAD)
        assert (table.rows(), definition(table)) == (OLD_ROWS, before)
    assert guard.let_through == []
    with table.guard(**output):
        run(table, statements, GOOD)
    assert table.rows() == NEW_ROWS
    assert not list(Path(table.path).parent.glob("*__invaract_*"))


@cases(
    "statements, output",
    {
        "drop": ([DELTA, ICEBERG], ["DROP TABLE {t}", CTAS], OVERWRITE),
        "truncate": ([ICEBERG], ["TRUNCATE TABLE {t}", INSERT], OVERWRITE),
        "replace": ([DELTA, ICEBERG], [REPLACE, INSERT], OVERWRITE),
        "delete": ([DELTA_PATH, ICEBERG], ["DELETE FROM {t}", INSERT], {}),
    },
)
def test_a_refused_job_leaves_the_old_table_and_a_correct_one_the_new(table, statements, output):
    assert_kept_and_then_replaced(table.create(True, team="sales"), statements, **output)


@on(ICEBERG)
def test_a_catalog_that_can_rename(table):
    table.in_memory_catalog().create(True, team="sales")
    assert_kept_and_then_replaced(table, ["DROP TABLE {t} PURGE", CTAS], **OVERWRITE)
    assert "__invaract_" not in str(table.run("SHOW TABLES IN mem.db").collect())


@on(DELTA)
def test_an_external_table_is_put_back_after_a_write_to_its_location(table, tmp_path):
    old = table.spark.sql("SELECT id, 'old' cust FROM range(0, 2, 1, 1)")
    old.write.format("delta").option("path", str(tmp_path)).saveAsTable(table.name)
    with table.guard(**OVERWRITE):
        table.run("DROP TABLE {t}")
        table.writer.mode("overwrite").option("path", str(tmp_path)).saveAsTable(table.name)
        with pytest.raises(ContractViolationError, match="The guard has put"):
            run(table, [INSERT], BAD)
    assert table.rows() == OLD_ROWS
