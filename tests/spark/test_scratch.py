"""Scratch locations: free to write, and transparent to lineage."""

from types import SimpleNamespace

import pytest

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.spark import enforce
from tests.support.spark import refused, verdicts
from tests.support.writes import CAL, ORDERS, contract, types_of


@pytest.fixture
def job(lake, tmp_path, out):
    strict = {"role_consistency": True, "reject_undeclared_inputs": True}
    scratch = [tmp_path / "work", "staging"]
    with enforce(lake.spark, contract([ORDERS, CAL]), scratch=scratch, **strict) as guard:

        def write(frame):
            frame.write.parquet(out, "overwrite")
            return guard.reports[-1]

        yield SimpleNamespace(
            guard=guard,
            write=write,
            read=lake.spark.read,
            joined=lake.orders.join(lake.cal, "day"),
            work=str(tmp_path / "work" / "step"),
        )


def test_lineage_is_followed_through_two_scratch_writes(job):
    job.joined.selectExpr("id", "struct(cust, batch) s").write.parquet(job.work)
    first = job.read.parquet(job.work)
    first.selectExpr("id + 1 next", "s.cust", "s.batch").write.parquet(f"{job.work}2")
    second = job.read.parquet(f"{job.work}2")
    assert job.guard.reports == []

    report = job.write(second.select("next", "cust"))
    assert report.column_lineage == {"next": ("orders.id",), "cust": ("orders.cust",)}
    assert verdicts(report) == {"orders": "Conforms", "cal": "Conforms"}
    assert types_of(refused(lambda: job.write(second))) == ["ROLE_CONSISTENCY_VIOLATION"]


def test_an_append_adds_to_what_is_there_and_an_overwrite_replaces_it(job):
    job.joined.selectExpr("batch id").write.parquet(job.work)
    job.joined.select("id").write.parquet(job.work, "append")
    report = refused(lambda: job.write(job.read.parquet(job.work)))
    assert report.column_lineage == {"id": ("cal.batch", "orders.id")}

    job.joined.select("id").write.parquet(job.work, "overwrite")
    assert verdicts(job.write(job.read.parquet(job.work)))["cal"] == "Conforms"


def test_rows_that_may_have_been_there_before_leave_a_role_unproven(job):
    job.joined.select("id").write.parquet(job.work, "append")
    assert verdicts(job.write(job.read.parquet(job.work)))["cal"] == "CannotDetermine"


def test_partition_folders_written_one_by_one_are_read_as_one(job):
    job.joined.select("id").write.parquet(f"{job.work}/part=1")
    job.joined.selectExpr("batch id").write.parquet(f"{job.work}/part=2")
    assert job.write(job.read.parquet(f"{job.work}/part=1")).passed
    for path in (job.work, f"{job.work}/*"):
        report = refused(lambda path=path: job.write(job.read.parquet(path).select("id")))
        assert types_of(report) == ["ROLE_CONSISTENCY_VIOLATION"]


def test_csv_read_under_other_names_proves_nothing(job):
    job.joined.select("id", "batch").write.csv(job.work)
    swapped = job.read.schema("batch long, id long").csv(job.work)
    assert verdicts(job.write(swapped.select("id")))["cal"] == "CannotDetermine"


def test_a_watermark_taken_from_scratch_is_a_read_of_its_origin(job, lake):
    lake.cal.write.parquet(job.work)
    day = job.read.parquet(job.work).first().day
    report = job.write(lake.orders.where(lake.orders.day == day))
    assert verdicts(report)["cal"] == "CannotDetermine"


def test_tables_of_a_scratch_namespace_come_and_go(job, lake):
    lake.sql("CREATE DATABASE staging")
    job.joined.write.saveAsTable("staging.joined")
    assert job.write(lake.spark.table("staging.joined").select("id")).passed
    lake.sql("TRUNCATE TABLE staging.joined")
    lake.sql("DROP TABLE staging.joined")
    lake.sql("DROP DATABASE staging CASCADE")
    assert len(job.guard.reports) == 1


@pytest.mark.classic
def test_an_rdd_may_be_saved_there_but_is_not_seen_through(job, lake):
    lake.cal.rdd.map(str).saveAsTextFile(job.work)
    both = job.joined.select("id").crossJoin(job.read.text(job.work))
    assert types_of(refused(lambda: job.write(both))) == ["UNVERIFIABLE_WRITE"]


def test_scratch_that_the_job_did_not_write_is_an_ordinary_read(lake, tmp_path, out):
    lake.cal.write.parquet(str(tmp_path / "work"))
    with enforce(lake.spark, contract([]), scratch="work", reject_undeclared_inputs=True):
        report = refused(lambda: lake.spark.read.parquet(str(tmp_path / "work")).write.parquet(out))
    assert types_of(report) == ["UNDECLARED_INPUT"]


def test_what_the_contract_declares_is_never_scratch(lake, tmp_path, out):
    with enforce(lake.spark, contract([CAL]), scratch=[tmp_path, lake.root]):
        assert types_of(refused(lambda: lake.orders.write.parquet(out))) == ["MISSING_INPUT"]
        refused(lambda: lake.orders.write.parquet(str(lake.root / "cal"), "overwrite"))


@pytest.mark.parametrize("scratch", ["/", [""], [3]])
def test_scratch_must_name_a_place(scratch):
    with pytest.raises(ConfigurationError, match="Name a folder"):
        enforce(None, contract(), scratch=scratch)
