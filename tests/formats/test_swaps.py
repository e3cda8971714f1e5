"""Swapping a Delta or Iceberg table in from scratch, and publishing an Iceberg branch."""

import pytest

from invaract_dagster.spark import enforce
from tests.support.format_tables import DELTA, ICEBERG, OLD_ROWS, any_spark, on
from tests.support.spark import refused, verdicts
from tests.support.writes import contract, types_of

NEW_ROWS = [(1, "ann"), (2, "bob")]
FAST_FORWARD = "CALL ice.system.fast_forward('{short}', 'main', 'audit')"


@on(DELTA, ICEBERG)
def test_a_swap_is_one_overwrite_on_every_run(table):
    if table.format == ICEBERG:
        table.in_memory_catalog()
    terms = contract(location=table.name, format=table.format, saveMode="overwrite")
    for away in ("DROP TABLE IF EXISTS {t}", "ALTER TABLE {t} RENAME TO {short}_old"):
        with enforce(table.spark, terms, scratch=f"{table.name}_*", role_consistency=True) as guard:
            table.run(
                "CREATE TABLE {t}_tmp (id long, cust string) USING {using} PARTITIONED BY (cust)"
            )
            table.run("INSERT INTO {t}_tmp TABLE orders")
            table.run(away)
            table.run("ALTER TABLE {t}_tmp RENAME TO {short}")
            table.run("DROP TABLE IF EXISTS {t}_old")
        (report,) = guard.reports
        assert (report.write.save_mode, report.write.partition_keys) == ("overwrite", ("cust",))
        assert report.column_lineage == {"id": ("orders.id",), "cust": ("orders.cust",)}
        assert table.queried_rows() == NEW_ROWS


def head_of_audit(table):
    return table.run("SELECT snapshot_id FROM {t}.refs WHERE name = 'audit'").first()[0]


PUBLISHING = [
    FAST_FORWARD,
    "CALL ice.system.fast_forward(to => 'audit', table => '{t}', branch => 'main')",
    "CALL ice.system.cherrypick_snapshot('{short}', HEAD)",
    "CALL ice.system.set_current_snapshot(table => '{short}', ref => 'audit')",
    "ALTER TABLE {t} REPLACE BRANCH main AS OF VERSION HEAD",
]


@on(ICEBERG)
@pytest.mark.parametrize("publish", PUBLISHING)
def test_publishing_a_branch_is_the_write_that_filled_it(table, publish):
    table.create()
    with table.guard(saveMode="append") as guard:
        table.run("ALTER TABLE {t} CREATE OR REPLACE BRANCH audit")
        table.run("INSERT INTO {t}.branch_audit TABLE orders")
        table.run(publish.replace("HEAD", str(head_of_audit(table))))
    assert [report.write.target.branch for report in guard.reports] == ["audit", None]
    assert verdicts(guard.reports[1]) == {"orders": "Conforms"}
    assert table.rows() == sorted(OLD_ROWS + NEW_ROWS)


@on(ICEBERG)
@pytest.mark.parametrize(
    ("setting", "publish"),
    [("branch", FAST_FORWARD), ("id", "CALL ice.system.publish_changes('{short}', 'audit')")],
)
def test_write_audit_publish_by_a_session_setting(table, setting, publish):
    table.create(**{"write.wap.enabled": "true"})
    with table.guard() as guard:
        table.spark.conf.set(f"spark.wap.{setting}", "audit")
        try:
            table.run("INSERT INTO {t} TABLE orders")
        finally:
            table.spark.conf.unset(f"spark.wap.{setting}")
        table.run(publish)
    assert [report.passed for report in guard.reports] == [True, True]
    assert table.rows() == sorted(OLD_ROWS + NEW_ROWS)


@any_spark
@on(ICEBERG)
def test_a_branch_with_rows_that_the_guard_did_not_see_is_not_published(table):
    table.create().run("ALTER TABLE {t} CREATE BRANCH audit")
    table.run("INSERT INTO {t}.branch_audit VALUES (9, 'unseen')")
    with table.guard():
        table.run("INSERT INTO {t}.branch_audit TABLE orders")
        report = refused(lambda: table.run(FAST_FORWARD))
    assert types_of(report) == ["UNVERIFIABLE_WRITE"]
    assert "did not see" in report.violations[0].message
    assert table.rows() == OLD_ROWS
