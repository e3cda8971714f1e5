"""Whose a write is, what a guard leaves behind, and what happens when it fails itself."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from py4j.java_gateway import JavaMember
from py4j.protocol import Py4JJavaError

from invaract_dagster import ContractViolationError
from invaract_dagster.spark import enforce
from tests.support.spark import refused, spark_is_before, verdicts
from tests.support.writes import CAL, ORDERS, contract, types_of


@contextmanager
def guard_on_another_thread(spark, against):
    with ThreadPoolExecutor(1) as thread:
        guard = thread.submit(enforce, spark, against).result()
        try:
            yield guard
        finally:
            thread.submit(guard.close).result()


def test_two_threads_write_at_once_each_under_its_own_guard(lake, tmp_path):
    both_open = threading.Barrier(2, timeout=60)

    def job(name, frame, declared):
        with enforce(lake.spark, contract([declared], location=name)) as guard:
            for _ in range(3):
                both_open.wait()
                frame.write.parquet(str(tmp_path / name), "overwrite")
            both_open.wait()
            refused(lambda: frame.write.parquet(str(tmp_path / {"a": "b", "b": "a"}[name])))
            both_open.wait()
        return [(Path(it.write.target.location).name, it.passed) for it in guard.reports]

    with ThreadPoolExecutor(2) as pool:
        a, b = pool.submit(job, "a", lake.orders, ORDERS), pool.submit(job, "b", lake.cal, CAL)
    assert a.result() == [("a", True)] * 3 + [("b", False)]
    assert b.result() == [("b", True)] * 3 + [("a", False)]


def test_a_thread_with_no_guard_goes_to_the_one_that_declares_its_write(lake, tmp_path):
    with (
        guard_on_another_thread(lake.spark, contract(location="a")) as a,
        guard_on_another_thread(lake.spark, contract(location="b")) as b,
    ):
        lake.orders.write.parquet(str(tmp_path / "b"))
        assert (len(a.reports), len(b.reports)) == (0, 1)
        report = refused(lambda: lake.orders.write.parquet(str(tmp_path / "c")))
    assert types_of(report) == ["UNVERIFIABLE_WRITE"]
    assert [path.name for path in tmp_path.iterdir()] == ["b"]


@pytest.mark.classic
def test_a_thousand_guards_leave_nothing_behind(lake, out):
    spark, against = lake.spark, contract([CAL])

    def footprint():
        gc.collect()
        rules = spark._jsparkSession.sessionState().analyzer().extendedCheckRules().size()
        callbacks = len(spark.sparkContext._gateway.gateway_property.pool)
        return JavaMember.__call__, rules, callbacks

    enforce(spark, against).close()
    before, threads, guards = footprint(), threading.active_count(), []
    for _ in range(1000):
        with enforce(spark, against) as guard:
            guards.append(weakref.ref(guard))
    del guard
    assert footprint() == before
    assert threading.active_count() <= threads
    assert not any(guard() for guard in guards)
    lake.orders.write.parquet(out)


@pytest.mark.parametrize(
    "broken",
    [
        "invaract_dagster.spark.places.files",
        "invaract_dagster.verify.verifier._run_on",
        "invaract_dagster.guard.scratch.tracking.ScratchTracker.see_through",
    ],
)
def test_a_fault_of_ours_refuses_the_write_and_says_so(lake, out, monkeypatch, broken):
    monkeypatch.setattr(broken, lambda *_: 1 / 0)
    with enforce(lake.spark, contract()):
        (violation,) = refused(lambda: lake.orders.write.parquet(out)).violations
    assert violation.type == "UNVERIFIABLE_WRITE"
    assert "The fault is ours" in violation.message
    assert not Path(out).exists()


@pytest.mark.skipif(spark_is_before("4.0"), reason="new in Spark 4.0")
def test_a_sql_variable_is_a_value_taken_out_of_the_plan(lake, out):
    with enforce(lake.spark, contract([ORDERS, CAL]), role_consistency=True) as guard:
        lake.sql("DECLARE OR REPLACE latest long")
        lake.sql("SET VAR latest = (SELECT max(batch) FROM cal)")
        lake.sql("SELECT id, latest FROM orders").write.parquet(out)
    assert verdicts(guard.reports[0])["cal"] == "CannotDetermine"


@pytest.mark.classic
def test_a_jvm_error_during_verification_leaves_later_writes_guarded(lake, tmp_path, monkeypatch):
    from invaract_dagster.spark.classic.hooks import statements

    gateway, has_ended = lake.spark.sparkContext._gateway, threading.Event()

    def run_out_of_memory(*_):
        try:
            gateway.new_array(gateway.jvm.int, 2**31 - 1)
        finally:
            has_ended.set()

    with enforce(lake.spark, contract([ORDERS])):
        with monkeypatch.context() as patch:
            patch.setattr(statements, "changes_in", run_out_of_memory)
            with pytest.raises((ContractViolationError, Py4JJavaError)):
                lake.orders.write.parquet(str(tmp_path / "first"))
        assert has_ended.wait(60)
        refusal = refused(lambda: lake.orders.write.parquet(str(tmp_path / "second")))
    assert types_of(refusal) == ["OUTPUT_LOCATION_MISMATCH"]
    assert not any((tmp_path / name).exists() for name in ("first", "second"))
