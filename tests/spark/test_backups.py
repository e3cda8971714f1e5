"""A table that is dropped or emptied has its old rows again if a later write is refused."""

import itertools
import re
import shutil
import threading
from pathlib import Path

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.spark import enforce
from invaract_dagster.spark.backups.catalog import OwnCatalog, RemovalClauses
from invaract_dagster.spark.backups.choice import BackupMaker
from invaract_dagster.writes.model import Engine, ObservedDataset, ObservedWrite, RowChange
from tests.support.spark import fields
from tests.support.writes import ORDERS, cases, contract, types_of

GOOD, BAD = "SELECT id, cust FROM orders", "SELECT id, cust FROM orders JOIN cal USING (day)"
OLD, NEW = [(0, "old"), (9, "x/y")], [(1, "ann"), (2, "bob")]
DROP, TRUNCATE = "DROP TABLE {t}", "TRUNCATE TABLE {t}"
CTAS, INSERT = "CREATE TABLE {t} USING parquet AS {rows}", "INSERT INTO {t} {rows}"
CREATE = "CREATE TABLE {t} (id long, cust string) USING parquet"
STAGE, SWAP = "CREATE TABLE {t}_b USING parquet AS {rows}", "ALTER TABLE {t}_b RENAME TO {t}"
AWAY, DROP_AWAY = "ALTER TABLE {t} RENAME TO {t}_a", "DROP TABLE {t}_a"
MANAGED = "USING parquet PARTITIONED BY (cust) COMMENT 'kept' TBLPROPERTIES (team = 'sales')"
PLAIN = "USING parquet"
EXTERNAL = "USING parquet PARTITIONED BY (cust) LOCATION '{path}'"
OLD_PARTITIONS = "PARTITION (cust = 'old'), PARTITION (cust = 'x/y')"
_numbers = itertools.count()


class Job:
    """The table `{t}`, and the statements that replace it."""

    def __init__(self, spark, folder):
        self.spark, self.name, self.path = spark, f"kept{next(_numbers)}x", folder / "table"
        self.warehouse = Path(spark.conf.get("spark.sql.warehouse.dir").removeprefix("file:"))
        self.is_remote = "connect" in type(spark).__module__
        schema = fields(id="long", cust="string")
        self.terms = contract([ORDERS], location=self.name, saveMode="overwrite", schema=schema)

    def create(self, clauses=PLAIN):
        self.run(f"CREATE TABLE {{t}} {clauses} AS VALUES (0L, 'old'), (9L, 'x/y') AS t(id, cust)")
        return self

    def run(self, *statements, rows=GOOD):
        for each in statements:
            result = self.spark.sql(each.format(t=self.name, rows=rows, path=self.path))
        return result

    def refused(self, *statements):
        with pytest.raises(ContractViolationError) as refusal:
            self.run(*statements, rows=BAD)
        return refusal.value

    def ended_by(self, error, *statements):
        with self.guard():
            self.run(*statements)
            raise error

    def guard(self, **settings):
        scratch = [f"{self.name}_a", f"{self.name}_b"]
        return enforce(
            self.spark, self.terms, scratch=scratch, reject_undeclared_inputs=True, **settings
        )

    def rows(self):
        return sorted(map(tuple, self.spark.table(self.name).collect()))

    def rows_at(self, refusal, words):
        """Return the rows in the table or the folder that a refusal names after these words."""
        kind, place = re.search(rf"{words} in the (table|folder) (\S+\w)", str(refusal)).groups()
        kept = self.spark.table(place) if kind == "table" else self.spark.read.parquet(place)
        return sorted(map(tuple, kept.collect()))

    def definition(self):
        (row,) = self.run("SHOW CREATE TABLE {t}").collect()
        is_partitioned = "PARTITIONED" in row[0]
        return row[0], is_partitioned and self.run("SHOW PARTITIONS {t}").collect()

    def backups(self):
        """Return the tables and folders that the guard has made."""
        tables = [row.tableName for row in self.run("SHOW TABLES").collect()]
        folders = [each.name for each in self.warehouse.iterdir()]
        return [each for each in tables + folders if each.startswith(f"{self.name}__")]


@pytest.fixture
def job(lake, tmp_path):
    return Job(lake.spark, tmp_path)


@cases(
    ("table", "statements"),
    {
        "drop and create": (MANAGED, [DROP, CTAS]),
        "drop, create and insert": (MANAGED, [DROP, CREATE, INSERT]),
        "truncate and insert": (MANAGED, [TRUNCATE, INSERT]),
        "drop and rename": (MANAGED, [STAGE, DROP, SWAP]),
        "rename twice": (PLAIN, [STAGE, AWAY, SWAP, DROP_AWAY]),
        "drop the job's backup early": (PLAIN, [STAGE, AWAY, DROP_AWAY, SWAP]),
        "drop partitions": (MANAGED, [f"ALTER TABLE {{t}} DROP {OLD_PARTITIONS}", INSERT]),
        "drop external partitions": (
            EXTERNAL,
            [f"ALTER TABLE {{t}} DROP {OLD_PARTITIONS}", INSERT],
        ),
        "the same location": (
            EXTERNAL,
            [DROP, f"{CREATE} LOCATION '{{path}}'", "INSERT OVERWRITE {t} {rows}"],
        ),
    },
)
def test_a_refused_job_leaves_the_old_table_and_a_correct_one_the_new(job, table, statements):
    job.create(table)
    before = job.definition()
    with job.guard() as guard:
        refusal = job.refused(*statements)
        assert (job.rows(), job.definition()) == (OLD, before)
    assert types_of(refusal.report) == ["UNDECLARED_INPUT"]
    assert "The guard has put" in str(refusal)
    assert "already" not in str(refusal)
    assert (guard.let_through, job.backups()) == ([], [])

    with job.guard():
        job.run("DROP TABLE IF EXISTS {t}_b", *statements)
    assert (job.rows(), job.backups()) == (NEW, [])


def test_deleting_the_backup_spares_the_new_partitions_of_the_same_name(job):
    with job.create(MANAGED).guard():
        job.refused(DROP, CTAS)
        rows = "SELECT id, IF(id = 1, 'old', 'x/y') cust FROM orders"
        job.run(DROP, f"CREATE TABLE {{t}} {MANAGED} AS {{rows}}", rows=rows)
    assert job.rows() == [(1, "old"), (2, "x/y")]


def test_the_statements_in_between_see_no_table_and_no_backup(job):
    job.create()

    def listed():
        shown = [row.tableName for row in job.run("SHOW TABLES LIKE '{t}*'").collect()]
        return shown + [it.name for it in job.spark.catalog.listTables(pattern=f"{job.name}*")]

    with job.guard():
        job.run(TRUNCATE)
        assert (job.rows(), listed()) == ([], [job.name, job.name])
        job.run(DROP)
        assert (job.spark.catalog.tableExists(job.name), listed()) == (False, [])
    assert (listed(), job.backups()) == ([], [])


@pytest.mark.parametrize("steps", [[DROP, CTAS], [TRUNCATE, INSERT], [AWAY, CTAS]], ids=str)
def test_a_job_may_catch_the_refusal_and_try_the_write_again(job, steps):
    with job.create().guard():
        job.refused(*steps)
        job.refused(steps[-1])
        assert job.rows() == OLD
        job.run(steps[-1])
    assert (job.rows(), job.backups()) == (NEW, [])


@pytest.mark.parametrize(("in_part", "rows_left"), [(False, []), (True, OLD)])
def test_a_retry_truncates_only_a_table_that_the_job_had_emptied_whole(job, in_part, rows_left):
    """A V2 DROP PARTITION shows no clauses. No catalog at hand has one, so it is described here."""

    def rows(statement):
        return [tuple(map(str, row)) for row in job.spark.sql(statement).collect()]

    removal = ObservedWrite(
        engine=Engine(name="spark"),
        operation="truncate",
        target=ObservedDataset(table=("spark_catalog", "default", job.create().name)),
        row_change=RowChange(has_condition=True) if in_part else None,
    )
    catalog = OwnCatalog(rows, lambda _: True, lambda _: None, RemovalClauses)
    backup = BackupMaker(catalog, lambda _: None, lambda remove: remove()).back_up(removal)
    backup.discard()
    if backup.repeat:
        backup.repeat()
    assert job.rows() == rows_left


def test_a_refusal_takes_back_the_writes_that_had_begun_to_refill_the_table(job):
    with job.create(MANAGED).guard() as guard:
        before = job.definition()
        job.run(TRUNCATE, INSERT)
        refusal = job.refused(INSERT)
        with pytest.raises(ContractViolationError, match="Start again"):
            job.run(INSERT)
    assert (job.rows(), job.definition()) == (OLD, before)
    assert not any(report.landed for report in guard.reports)
    assert job.rows_at(refusal, "since are") == NEW


def test_the_rows_of_a_new_table_are_kept_when_the_old_one_is_put_back(job):
    with job.create().guard():
        job.run(DROP, CTAS)
        refusal = job.refused(INSERT)
    assert (job.rows(), job.rows_at(refusal, "since are")) == (OLD, NEW)


def test_a_managed_table_gets_its_folder_back_from_an_external_one(job):
    job.path = job.warehouse / job.name
    with job.create().guard():
        job.run(DROP, "CREATE TABLE {t} USING parquet LOCATION '{path}' AS {rows}")
        refusal = job.refused(INSERT)
    assert (job.rows(), job.rows_at(refusal, "since are")) == (OLD, NEW)


def test_a_table_whose_files_the_job_has_deleted_leaves_no_backup(job):
    with job.create(EXTERNAL).guard():
        job.run(DROP)
        shutil.rmtree(job.path)
        assert "back: the job has deleted its files." in str(job.refused(CTAS))
    assert job.backups() == []


@pytest.mark.parametrize("in_batches", [False, True])
def test_a_table_keeps_the_rows_that_a_stream_has_added(job, tmp_path, in_batches):
    if in_batches and job.is_remote:
        pytest.skip("foreachBatch is refused over Connect")
    inbox = str(tmp_path / "inbox")
    job.run(GOOD).write.parquet(inbox)
    terms = contract(
        [{"name": "inbox", "location": inbox}], location=job.name, saveMode="overwrite"
    )
    stream = job.spark.readStream.schema("id long, cust string").parquet(inbox).writeStream
    stream = stream.option("checkpointLocation", str(tmp_path / "seen")).trigger(availableNow=True)
    with enforce(job.create().spark, terms, reject_undeclared_inputs=True):
        job.run(TRUNCATE)
        if in_batches:
            stream = stream.foreachBatch(lambda batch, _: batch.write.insertInto(job.name))
        (stream.start() if in_batches else stream.toTable(job.name)).awaitTermination()
        refusal = job.refused(INSERT)
    job.run("REFRESH TABLE {t}")
    assert (job.rows(), job.rows_at(refusal, f"{job.name} are")) == (NEW, OLD)


def test_an_error_does_not_bring_back_rows_that_were_archived(job):
    job.create().run("CREATE TABLE archive{t} LIKE {t}")
    archive = contract([{"name": "live", "location": job.name}], location=f"archive{job.name}")
    outputs = (*job.terms.outputs, archive.outputs[0].model_copy(update={"name": "archive"}))
    job.terms = archive.model_copy(update={"outputs": outputs})
    with pytest.raises(ZeroDivisionError):
        job.ended_by(ZeroDivisionError, "INSERT INTO archive{t} TABLE {t}", TRUNCATE)
    assert (job.rows(), job.backups()) == ([], [])


def test_a_write_with_no_rows_is_no_refill(job):
    with job.create().guard():
        job.run(DROP, CREATE)
        job.run(INSERT, rows=f"{GOOD} WHERE id < 0")
        job.refused("INSERT OVERWRITE {t} {rows}")
    assert (job.rows(), job.backups()) == (OLD, [])


@pytest.mark.parametrize("table", [MANAGED, EXTERNAL], ids=["managed", "external"])
def test_an_overwrite_with_no_rows_is_undone_like_a_truncation(job, table):
    steps = ["INSERT OVERWRITE {t} SELECT id, cust FROM orders LIMIT 0", INSERT]
    job.terms = contract([ORDERS], location=job.name)
    before = job.create(table).definition()
    with job.guard():
        job.refused(*steps)
        assert (job.rows(), job.definition()) == (OLD, before)
        job.run(*steps)
    assert (job.rows(), job.backups()) == (NEW, [])


def test_but_an_error_elsewhere_does_not_undo_it(job):
    with pytest.raises(ZeroDivisionError):
        job.create().ended_by(ZeroDivisionError, "INSERT OVERWRITE {t} {rows} LIMIT 0")
    assert (job.rows(), job.backups()) == ([], [])


def test_a_save_as_table_with_no_rows_is_undone_too(job):
    before = job.create(MANAGED).definition()
    with job.guard():
        job.run(GOOD).limit(0).write.saveAsTable(job.name, mode="overwrite")
        job.refused(INSERT)
        assert (job.rows(), job.definition()) == (OLD, before)
        job.run(GOOD).limit(0).write.saveAsTable(job.name, mode="overwrite")
        job.run(INSERT)
    assert (job.rows(), job.backups()) == (NEW, [])


def test_so_is_one_of_a_folder(job, tmp_path):
    if job.is_remote:
        pytest.skip("a Connect client cannot move files")
    folder = str(job.path)
    job.run("VALUES (0L, 'old'), (9L, 'x/y') AS t(id, cust)").write.parquet(folder)
    job.terms = contract([ORDERS], location=folder)
    with job.guard():
        job.run(GOOD).limit(0).write.parquet(folder, "overwrite")
        with pytest.raises(ContractViolationError, match="The guard has put"):
            job.run(BAD).write.parquet(folder, "append")
    assert sorted(map(tuple, job.spark.read.parquet(folder).collect())) == OLD
    with job.guard():
        job.run(GOOD).limit(0).write.parquet(folder, "overwrite")
    assert (job.spark.read.parquet(folder).count(), list(tmp_path.iterdir())) == (0, [job.path])


def test_a_partition_that_another_writer_has_filled_is_left(job):
    def other_job():
        with enforce(job.spark, contract([ORDERS], location=job.name)):
            job.run(INSERT, rows="SELECT id, 'old' cust FROM orders")

    with job.create(MANAGED).guard():
        job.run("ALTER TABLE {t} DROP PARTITION (cust = 'old')")
        (thread := threading.Thread(target=other_job)).start()
        thread.join()
        assert "another writer" in str(job.refused(INSERT))
    assert job.rows() == [(1, "old"), (2, "old"), (9, "x/y")]


def test_a_caught_refusal_does_not_stop_the_writes_to_other_dropped_tables(job, tmp_path):
    appended, inserted, forgotten = others = [Job(job.spark, tmp_path) for _ in range(3)]
    jobs = [each.create() for each in (job, *others)]
    outputs = tuple(it.terms.outputs[0].model_copy(update={"name": it.name}) for it in jobs)
    job.terms = job.terms.model_copy(update={"outputs": outputs})
    with job.guard():
        for each in jobs:
            each.run(DROP)
        assert f"{forgotten.name} back as it closes" in str(job.refused(CTAS))
        job.run(GOOD).write.mode("append").saveAsTable(appended.name)
        inserted.run(CREATE.replace("TABLE", "TABLE IF NOT EXISTS"), INSERT)
    assert [(it.rows(), it.backups()) for it in jobs] == [(it, []) for it in (OLD, NEW, NEW, OLD)]


def test_a_retry_does_not_overwrite_a_part_of_a_table_that_the_job_had_dropped(job):
    with job.create(MANAGED).guard():
        job.refused(DROP, f"{CREATE} PARTITIONED BY (cust)", INSERT)
        with pytest.raises(ContractViolationError, match="Start again"):
            job.run("INSERT OVERWRITE {t} PARTITION (cust = 'ann') SELECT id FROM orders")
    assert job.rows() == OLD


@pytest.mark.parametrize(
    "later",
    [[DROP, CTAS], ["INSERT OVERWRITE {t} {rows}"], [STAGE.replace("{t}_b", "other{t}")]],
    ids=str,
)
def test_a_replacement_that_has_landed_outlasts_the_refusal_of_another(job, later):
    with job.create().guard():
        job.run(DROP, CTAS)
        job.refused(*later)
    assert (job.rows(), job.backups()) == (NEW, [])


def test_a_job_that_cleans_up_after_the_refusal_does_not_lose_the_old_table(job):
    with job.create().guard():
        job.refused(DROP, CTAS)
        job.run("DROP TABLE IF EXISTS {t}")
    assert (job.rows(), job.backups()) == (OLD, [])


def test_a_job_that_fails_before_it_has_refilled_the_table_gets_it_back(job):
    with pytest.raises(ZeroDivisionError):
        job.create().ended_by(ZeroDivisionError, DROP, CREATE)
    assert (job.rows(), job.backups()) == (OLD, [])


def test_an_interrupted_job_leaves_the_old_rows_where_the_log_says(job, caplog):
    with pytest.raises(KeyboardInterrupt):
        job.create().ended_by(KeyboardInterrupt, DROP)
    (backup,) = set(re.findall(r"are in the table ([\w.]+\w)", caplog.text))
    job.run(f"ALTER TABLE {backup} RENAME TO {{t}}")
    assert job.rows() == OLD


def test_warn_mode_makes_no_backup(job):
    with job.create().guard(mode="warn"):
        job.run(DROP)
        assert job.backups() == []


def test_a_dropped_view_is_put_back(job):
    job.run("CREATE VIEW {t} AS SELECT 0L id, 'old' cust")
    job.spark.sql("SELECT 'x' id").write.saveAsTable(f"source{job.name}")
    with job.guard():
        job.refused("DROP VIEW {t}", "CREATE VIEW {t} AS TABLE source{t}")
    assert (job.rows(), job.backups()) == (OLD[:1], [])


def test_an_asset_that_was_materialized_empty_stays_so_when_its_op_fails(job):
    dg = pytest.importorskip("dagster")
    from invaract_dagster import govern

    @dg.multi_asset(specs=[dg.AssetSpec(job.terms.outputs[0].name)])
    def tables():
        job.run(TRUNCATE)
        yield dg.MaterializeResult()
        raise ZeroDivisionError

    definitions = dg.Definitions(assets=[tables], jobs=[dg.define_asset_job("build")])
    governed = govern(definitions, job.create().terms)
    result = governed.resolve_job_def("build").execute_in_process(raise_on_error=False)
    assert (len(result.get_asset_materialization_events()), result.success) == (1, False)
    assert (job.rows(), job.backups()) == ([], [])


def test_dagster_records_no_change_to_a_table_that_was_put_back(job):
    dg = pytest.importorskip("dagster")
    from invaract_dagster import govern

    @dg.asset(name=job.terms.outputs[0].name)
    def table():
        job.run(DROP, CTAS, rows=BAD)

    job.create()
    definitions = dg.Definitions(assets=[table], jobs=[dg.define_asset_job("build")])
    governed = govern(definitions, job.terms, reject_undeclared_inputs=True)
    result = governed.resolve_job_def("build").execute_in_process(raise_on_error=False)
    (failure,) = result.get_step_failure_events()
    said = [failure.step_failure_data.error.message]
    said += [each.description or "" for each in result.get_asset_check_evaluations()]
    assert "Nothing was written" in said[0]
    assert "drop of" not in " ".join(said)
    assert job.rows() == OLD
