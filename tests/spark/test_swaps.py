"""A table that is built in scratch and renamed into place is verified as one overwrite."""

import itertools
from types import SimpleNamespace

import pytest

from invaract_dagster.engines import available_engines
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import Recorder
from invaract_dagster.spark import enforce
from tests.support.spark import fields, refused, verdicts
from tests.support.writes import CAL, ORDERS, contract, types_of

GOOD = "SELECT id, cust FROM orders"
SWAP = ("DROP TABLE IF EXISTS {t}", "ALTER TABLE {t}_tmp RENAME TO {t}")
_numbers = itertools.count()


@pytest.fixture
def job(lake):
    """The live table `{t}` holds one old row. Every table named `{t}_...` is scratch."""
    name = f"live{next(_numbers)}"

    def run(*statements):
        for statement in statements:
            lake.sql(statement.format(t=name, good=GOOD))

    def guard(inputs=(ORDERS,), **output):
        declared = {"saveMode": "overwrite", "schema": fields(id="long", cust="string")}
        terms = contract(inputs, **{"location": name, **declared, **output})
        strict = {"role_consistency": True, "reject_undeclared_inputs": True}
        return enforce(lake.spark, terms, scratch=f"{name}_*", **strict)

    def ids():
        return sorted(row.id for row in lake.spark.table(name).collect())

    run("CREATE TABLE {t} USING parquet AS SELECT 0L id, 'old' cust")
    return SimpleNamespace(name=name, run=run, guard=guard, ids=ids, spark=lake.spark)


def appends(job):
    job.run("DROP TABLE IF EXISTS {t}_tmp")
    for key in (1, 2):
        rows = job.spark.sql(f"{GOOD} WHERE id = {key}")
        rows.write.mode("append").saveAsTable(f"{job.name}_tmp")


FILLINGS = {
    "ctas": lambda job: job.run("CREATE TABLE {t}_tmp USING parquet AS {good}"),
    "appends": appends,
    "like": lambda job: job.run("CREATE TABLE {t}_tmp LIKE {t}", "INSERT INTO {t}_tmp {good}"),
    "renamed": lambda job: job.run(
        "CREATE TABLE {t}_a (id long, cust string) USING parquet",
        "INSERT INTO {t}_a {good}",
        "ALTER TABLE {t}_a RENAME TO {t}_tmp",
    ),
}


@pytest.mark.parametrize("fill", FILLINGS.values(), ids=FILLINGS)
def test_a_swap_is_one_overwrite(job, fill):
    with job.guard(format="parquet") as guard:
        fill(job)
        job.run(*SWAP)
    (report,) = guard.reports
    assert report.write.summary == f"overwrite of spark_catalog.default.{job.name}"
    assert report.column_lineage == {"id": ("orders.id",), "cust": ("orders.cust",)}
    assert verdicts(report) == {"orders": "Conforms"}
    assert job.ids() == [1, 2]


def test_the_first_run_of_a_swap_into_an_output_that_is_declared_by_its_folder(job):
    job.run("DROP TABLE {t}")
    with job.guard(location=f"warehouse/{job.name}") as guard:
        job.run("CREATE TABLE {t}_tmp USING orc PARTITIONED BY (cust) AS {good}", *SWAP)
    (write,) = (report.write for report in guard.reports)
    assert (write.target.format, write.partition_keys) == ("orc", ("cust",))


def test_a_swap_through_a_backup(job):
    with job.guard() as guard:
        appends(job)
        job.run("ALTER TABLE {t} RENAME TO {t}_old", SWAP[1], "DROP TABLE {t}_old")
    assert [report.write.save_mode for report in guard.reports] == ["overwrite"]
    assert job.ids() == [1, 2]


def test_a_job_may_put_its_own_backup_back(job):
    with job.guard() as guard:
        job.run("ALTER TABLE {t} RENAME TO {t}_old", "ALTER TABLE {t}_old RENAME TO {t}")
    assert (guard.let_through, job.ids()) == ([], [0])


def test_a_job_that_drops_and_rebuilds_with_a_query_of_scratch_is_not_refused(job):
    with job.guard([ORDERS, CAL]) as guard:
        job.run(
            "CREATE TABLE {t}_tmp USING parquet AS SELECT id, day FROM orders",
            SWAP[0],
            "CREATE TABLE {t} USING parquet AS "
            "SELECT id, 'x' cust FROM {t}_tmp JOIN cal USING (day)",
        )
    assert [report.passed for report in guard.reports] == [True]


@pytest.mark.parametrize(
    "steps",
    [
        [SWAP[1]],
        ["INSERT INTO {t}_tmp {good}", SWAP[1]],
        ["CREATE TABLE IF NOT EXISTS {t}_tmp USING parquet AS {good}", SWAP[1]],
        ["ALTER TABLE other_{t} RENAME TO {t}"],
        ["ALTER TABLE other_{t} RENAME TO {t}_mine"],
    ],
)
def test_rows_that_the_guard_did_not_see_are_not_renamed(job, steps):
    job.run("CREATE TABLE other_{t} LIKE {t}", "ALTER TABLE {t} RENAME TO {t}_tmp")
    with job.guard():
        assert types_of(refused(lambda: job.run(*steps))) == ["UNVERIFIABLE_WRITE"]
    assert not job.spark.catalog.tableExists(job.name)


def test_an_output_that_may_not_be_overwritten_is_not_renamed_away(job):
    with job.guard(saveMode="append"):
        report = refused(lambda: job.run("ALTER TABLE {t} RENAME TO {t}_old"))
    assert types_of(report) == ["OUTPUT_SAVE_MODE_MISMATCH"]
    assert job.ids() == [0]


def test_a_dry_run_records_the_overwrite(job):
    with Recorder(available_engines(), GuardSettings(scratch=(f"{job.name}_*",))) as recorder:
        appends(job)
        job.run(*SWAP)
    assert [each.operation for each in recorder.writes] == ["drop", "write"]
    assert [read.location.rpartition("/")[2] for read in recorder.writes[1].reads] == ["orders"]


def test_dropping_and_rebuilding_is_an_overwrite_on_the_first_run_too(job):
    job.run("DROP TABLE {t}")
    with job.guard() as guard:
        job.run(SWAP[0], "CREATE TABLE {t} USING parquet AS {good}")
    assert [report.write.save_mode for report in guard.reports] == ["overwrite"]


@pytest.mark.parametrize("statement", ["DROP TABLE {t}", "TRUNCATE TABLE {t}"])
def test_a_table_of_which_each_run_replaces_a_part_is_not_emptied(job, statement):
    with job.guard(partitionOverwriteMode="dynamic"):
        report = refused(lambda: job.run(statement))
    assert types_of(report) == ["OUTPUT_PARTITIONING_MISMATCH"]
    assert job.ids() == [0]


def test_an_overwrite_of_one_partition_after_a_drop_is_one_of_the_whole_table(job):
    with job.guard() as guard:
        job.run(
            SWAP[0],
            "CREATE TABLE {t} (id long, cust string) USING parquet PARTITIONED BY (cust)",
            "INSERT OVERWRITE {t} PARTITION (cust = 'ann') SELECT id FROM orders",
        )
    write = guard.reports[-1].write
    assert (write.partition_overwrite_mode, write.is_selective_overwrite) == ("static", False)


def test_a_column_that_no_write_gave_a_value_is_missing(job):
    job.run("CREATE TABLE {t}_tmp (id long, cust string) USING parquet")
    with job.guard(schema={"fields": [{"name": "cust", "type": "string"}]}):
        job.run("INSERT OVERWRITE {t}_tmp (id) SELECT id FROM orders")
        assert types_of(refused(lambda: job.run(*SWAP))) == ["MISSING_OUTPUT_FIELD"]
