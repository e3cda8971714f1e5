"""Real runs of one asset, each in a process that stops at set points, so they overlap at will."""

import os
import shutil
import signal
import traceback
import uuid

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run_iterator
from dagster._utils.interrupts import capture_interrupts

from invaract_dagster.writes.outcome import WriteOutcome
from tests.support.lake import Sensor, contract, save, shown_status
from tests.support.shop import describe, govern_quietly
from tests.support.writes import submit

POINTS = ("launched", "started", "writing", "written", "materialized", "ended")


def pause():
    os.kill(os.getpid(), signal.SIGSTOP)


class Warehouse:
    """The asset `orders`, whose files are whole while they include the one of an overwrite."""

    def __init__(self, instance, folder, partitions=()):
        self.instance, self.folder, self.runs = instance, folder, []
        partitions_def = dg.StaticPartitionsDefinition(partitions) if partitions else None

        @dg.asset(partitions_def=partitions_def)
        def orders(context) -> None:
            self._write(context.run.tags["plan"], context.partition_key if partitions else None)

        self.contracts = save(folder / "contracts" / "orders.yaml", contract("orders")).parent
        job = dg.define_asset_job("all", executor_def=dg.in_process_executor)
        self.defs = govern_quietly(dg.Definitions(assets=[orders], jobs=[job]), self.contracts)
        self.job = self.defs.resolve_job_def("all")
        self.sensor = Sensor(self.defs, instance)

    def _write(self, plan, partition):
        mode, files = "append" if "append" in plan else "overwrite", self._files(partition)
        write = describe(column="wrong" if plan == "refused" else "id", reads=["landing/files"])
        outcome = WriteOutcome()
        pause()
        submit([write.model_copy(update={"save_mode": mode})], outcome=outcome)
        if mode == "overwrite":
            shutil.rmtree(files, ignore_errors=True)
        pause()
        if "failed" in plan:
            outcome.fail()
            raise OSError("the disk is full")
        files.mkdir(parents=True, exist_ok=True)
        (files / f"{mode}-{uuid.uuid4()}").touch()
        outcome.land()
        pause()

    def _files(self, partition):
        return self.folder / "orders" / (partition or "all")

    def is_whole(self, partition=None):
        return any(self._files(partition).glob("overwrite-*"))

    def launch(self, plan, partition=None):
        """`plan` is overwrite, append, refused, failed overwrite or failed append."""
        self.runs.append(Run(self, plan, partition))
        return self.runs[-1]

    def shown(self, check="contract_output", partition=None):
        return shown_status(self.instance, "orders", check, partition)

    @property
    def unfinished(self):
        return [each for each in self.runs if each.point != "ended"]


class Run:
    def __init__(self, warehouse, plan, partition):
        self.instance, self.job = warehouse.instance, warehouse.job
        self.plan, self.partition, self.point, self.pid = plan, partition, "launched", None
        tags = {"plan": plan, **({"dagster/partition": partition} if partition else {})}
        self.run = self.instance.create_run_for_job(self.job, tags=tags)

    def go_to(self, point="ended"):
        while POINTS.index(self.point) < POINTS.index(point):
            self.advance()
        return self

    def advance(self):
        if self.pid:
            os.kill(self.pid, signal.SIGCONT)
        elif not (pid := os.fork()):
            self._execute()
        else:
            self.pid = pid
        is_paused = os.WIFSTOPPED(status := os.waitpid(self.pid, os.WUNTRACED)[1])
        assert is_paused or status == 0
        self.point = POINTS[POINTS.index(self.point) + 1] if is_paused else "ended"

    def cancel(self):
        self.instance.report_run_canceling(self.run)
        if self.pid:
            os.kill(self.pid, signal.SIGINT)
            self.go_to("ended")
        else:
            self.instance.report_run_canceled(self.run)
            self.point = "ended"

    def kill(self, is_noticed=True):
        """Dagster fails a run whose process has gone, unless nothing watches that process."""
        if self.pid:
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        if is_noticed:
            self.instance.report_run_failed(self.run)
        self.point = "ended"

    def _execute(self):
        try:
            with capture_interrupts():
                for event in execute_run_iterator(InMemoryJob(self.job), self.run, self.instance):
                    if event.is_step_success and event.step_key == "orders":
                        pause()
        except dg.DagsterExecutionInterruptedError:
            pass
        except BaseException:
            traceback.print_exc()
            os._exit(1)
        os._exit(0)
