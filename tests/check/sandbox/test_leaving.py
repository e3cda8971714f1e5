"""However a block or a job ends, Spark's work has ended before anything is restored."""

import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from py4j.java_gateway import GatewayClient

from invaract_dagster.check.sandbox import Sandbox
from invaract_dagster.testing import sandbox
from tests.support.sandboxes import contract, dataset

pytestmark = pytest.mark.classic

SLEEP = "reflect('java.lang.Thread', 'sleep', 60000L)"


@pytest.fixture
def slow_write(spark, canary):
    """A write over the canary's folder, whose task would take a minute."""
    return lambda: (
        spark.range(1).selectExpr(SLEEP).toDF("id").write.save(str(canary.parent), mode="overwrite")
    )


def has_running_task(spark):
    return "1" in spark._jsc.sc().taskScheduler().runningTasksByExecutors().toString()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_spark_is_idle(spark):
    stacks = spark._jvm.java.lang.Thread.getAllStackTraces().values()
    frames = "".join(spark._jvm.org.apache.commons.lang3.ArrayUtils.toString(it) for it in stacks)
    assert ("FileFormatWriter" in frames, "TaskRunner.run" in frames) == (False, False)
    assert spark.range(3).count() == 3


@contextmanager
def signalled_during_task(spark, number, times=1):
    """Signals the main thread once a task runs, and again once the sandbox has begun to close."""
    handler = signal.getsignal(number)

    def send():
        wait_until(lambda: has_running_task(spark))
        signal.pthread_kill(threading.main_thread().ident, number)
        if times == 2:
            wait_until(lambda: signal.getsignal(number) is not handler)
            signal.pthread_kill(threading.main_thread().ident, number)

    with ThreadPoolExecutor(1) as pool:
        sent = pool.submit(send)
        yield
    sent.result()


@pytest.mark.parametrize("times", [1, 2])
def test_ctrl_c_ends_the_write(spark, canary, slow_write, times):
    declared = contract([], [dataset("out", str(canary.parent), "id string")])
    handler = signal.getsignal(signal.SIGINT)
    with (
        signalled_during_task(spark, signal.SIGINT, times),
        pytest.raises(KeyboardInterrupt),
        sandbox(spark, declared),
    ):
        slow_write()
    assert_spark_is_idle(spark)
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("error", [pytest.fail.Exception, TimeoutError])
def test_a_timeout_ends_the_write_before_the_next_job(spark, slow_write, error):
    def time_out(*_):
        raise error("too slow")

    before = signal.signal(signal.SIGALRM, time_out)
    try:
        with Sandbox(spark) as opened:
            with (
                signalled_during_task(spark, signal.SIGALRM),
                # py4j replaces an ordinary exception with an error of its own.
                pytest.raises((error, Exception), match=r"too slow|calling o\d+\.save"),
                opened.job([]),
            ):
                slow_write()
            assert_spark_is_idle(spark)
    finally:
        signal.signal(signal.SIGALRM, before)


def test_writes_on_another_thread_are_ended_or_refused(spark, slow_write):
    with ThreadPoolExecutor(1) as pool:
        with Sandbox(spark):
            running, queued = pool.submit(slow_write), pool.submit(slow_write)
            wait_until(lambda: has_running_task(spark))
        assert running.exception(0) is not None
        assert "The sandbox is closing" in str(queued.exception(0))
    assert_spark_is_idle(spark)


def test_a_stream_of_any_session_is_stopped(spark, canary):
    with Sandbox(spark):
        spark.range(1).write.parquet("/lake/in")
        rows = spark.newSession().readStream.schema("id long").parquet("/lake/in")
        stream = rows.writeStream.start(str(canary.parent), checkpointLocation=f"{canary}.state")
    assert not stream.isActive
    assert_spark_is_idle(spark)


def test_a_write_in_a_streams_batch_is_ended(spark, slow_write):
    with Sandbox(spark):
        spark.range(1).write.parquet("/lake/in")
        rows = spark.readStream.schema("id long").parquet("/lake/in")
        stream = rows.writeStream.foreachBatch(lambda *_: slow_write()).start()
        wait_until(lambda: has_running_task(spark))
    assert not stream.isActive
    assert_spark_is_idle(spark)


def test_a_stream_from_before_the_block_goes_on(spark):
    stream = spark.readStream.format("rate").load().writeStream.format("noop").start()
    try:
        stream.awaitTermination(1)
        with Sandbox(spark) as opened, opened.job([]):
            pass
        assert stream.isActive
    finally:
        stream.stop()


def test_finding_nothing_to_stop_takes_a_few_calls(spark, monkeypatch):
    commands = []
    with Sandbox(spark) as opened, monkeypatch.context() as patch:
        send = GatewayClient.send_command

        def counted(client, command, *arguments, **keywords):
            commands.append(command)
            return send(client, command, *arguments, **keywords)

        patch.setattr(GatewayClient, "send_command", counted)
        with opened.work.stopped():
            pass
    assert 0 < len([it for it in commands if it.startswith("c\n")]) <= 4


DEAD_JVM = """
from py4j.java_gateway import JavaMember
from pyspark import SparkContext
from invaract_dagster.check.sandbox import Sandbox

before = JavaMember.__call__
try:
    with Sandbox() as opened, opened.job([]):
        opened.session()
        SparkContext._gateway.proc.kill()
        SparkContext._gateway.proc.wait()
except Exception:
    print("raised", JavaMember.__call__ is before)
"""


@pytest.mark.slow
def test_leaving_raises_if_the_jvm_is_dead(tmp_path):
    ended = subprocess.run(
        [sys.executable, "-c", DEAD_JVM], cwd=tmp_path, capture_output=True, text=True, timeout=90
    )
    assert ended.stdout.splitlines()[-1:] == ["raised True"]
