"""Random jobs of several writes, drops and swaps, each with one fault at a random point."""

import random
import shutil
import signal
import threading
import time
from dataclasses import dataclass, replace

import pyarrow.parquet as pq

from invaract_dagster import ContractViolationError
from invaract_dagster.contract import parse_contract
from tests.support.spark import fields, files_under

ROWS = 3
OUTPUTS = ("snapshot", "log", "live")
FAULTS = ("refusal", "failure", "signal before", "signal during")
# What a job can do to each output. Each row that it writes is stamped with its step's number.
ACTIONS = {
    "snapshot": ["overwrite folder"],
    "log": ["append to folder"],
    "live": ["save as table", "insert overwrite", "drop and create", "truncate and fill", "swap"],
}


@dataclass(frozen=True)
class Step:
    stamp: int
    output: str
    action: str
    fault: str | None


@dataclass(frozen=True)
class Statement:
    """What one statement did, as seen in the files and the catalog."""

    step: Step
    error: BaseException | None
    changed: set[str]
    put_rows: bool


def random_job(seed):
    """Return steps that write every output. Consecutive seeds take the faults in turn."""
    rng = random.Random(seed)
    outputs = [*OUTPUTS, *rng.choices(OUTPUTS, [1, 1, 3], k=rng.randint(0, 2))]
    rng.shuffle(outputs)
    (faulty,) = rng.choices(range(len(outputs)), [len(ACTIONS[it]) ** 0.5 for it in outputs])
    fault = FAULTS[seed % len(FAULTS)]
    return [
        Step(index + 1, output, rng.choice(ACTIONS[output]), fault if index == faulty else None)
        for index, output in enumerate(outputs)
    ]


class Lake:
    """Two folders and a table, which hold rows stamped 0 to begin with."""

    def __init__(self, spark, root):
        self.spark, self.root = spark, root
        self.folders = {name: root / name for name in OUTPUTS} | {"live": root / "db" / "live"}
        self.locations = {name: str(root / name) for name in OUTPUTS} | {"live": "faults.live"}
        self.scratch = ["faults.live_swap"]
        self.journal = []
        outputs = [
            {"name": name, "location": location, "schema": fields(stamp="int")}
            | {"saveMode": "append" if name == "log" else "overwrite"}
            for name, location in self.locations.items()
        ]
        self.contract = parse_contract({"id": "faults", "version": "1.0.0", "outputs": outputs})
        spark.sql("DROP DATABASE IF EXISTS faults CASCADE")
        spark.sql(f"CREATE DATABASE faults LOCATION '{root}/db'")
        spark.sql(f"CREATE TABLE faults.live USING parquet AS {self._query(0)}")
        for name in ("snapshot", "log", "undeclared"):
            shutil.copytree(self.folders["live"], root / name)

    def stamps(self, output):
        """Read the stamps that an output holds, without Spark."""
        files = self.folders[output].glob("part-*.parquet")
        return {it for file in files for it in pq.read_table(file).column(0).to_pylist()}

    def contents(self):
        """Return every byte of each output, and what the catalog says of the table."""
        found = {name: files_under(folder) for name, folder in self.folders.items()}
        if self.spark.catalog.tableExists("faults.live"):
            found["live"]["catalog"] = self.spark.table("faults.live").schema
        return found

    def statements(self, step):
        """Return a function for each statement of the step."""
        sql, query = self.spark.sql, self._query(step.stamp, step.fault)
        path, create = str(self.folders[step.output]), "CREATE TABLE faults.{} USING parquet AS {}"
        statements = {
            "overwrite folder": [lambda: sql(query).write.mode("overwrite").parquet(path)],
            "append to folder": [lambda: sql(query).write.mode("append").parquet(path)],
            "save as table": [
                lambda: sql(query).write.mode("overwrite").saveAsTable("faults.live")
            ],
            "insert overwrite": [f"INSERT OVERWRITE faults.live {query}"],
            "drop and create": ["DROP TABLE IF EXISTS faults.live", create.format("live", query)],
            "truncate and fill": ["TRUNCATE TABLE faults.live", f"INSERT INTO faults.live {query}"],
            "swap": [
                create.format("live_swap", query),
                "DROP TABLE faults.live",
                "ALTER TABLE faults.live_swap RENAME TO faults.live",
            ],
        }[step.action]
        return [(lambda it=it: sql(it)) if isinstance(it, str) else it for it in statements]

    def _query(self, stamp, fault=None):
        if fault == "refusal":
            return f"SELECT {stamp} AS stamp FROM parquet.`{self.root / 'undeclared'}`"
        value = {
            "failure": f"IF(id < {ROWS - 1}, {stamp}, raise_error('bad row'))",
            "signal during": f"IF(reflect('java.lang.Thread', 'sleep', 60000L) = '', 0, {stamp})",
        }.get(fault, stamp)
        return f"SELECT {value} AS stamp FROM range(0, {ROWS}, 1, 1)"

    def run(self, steps, catch=False):
        """Run the steps. With `catch`, an error ends only its own step."""
        self.journal = []
        for step in steps:
            try:
                self._run_step(step)
            except Exception:
                if not catch:
                    raise

    def _run_step(self, step):
        before, first = self.contents(), len(self.journal)
        try:
            self._run_statements(step)
        except ContractViolationError:
            # The guard puts back what the step had removed, so only what is left counts.
            left = {name for name, now in self.contents().items() if now != before[name]}
            self.journal[first:] = [replace(it, changed=left) for it in self.journal[first:]]
            raise

    def _run_statements(self, step):
        statements = self.statements(step)
        query_at = 0 if step.action == "swap" else len(statements) - 1
        for index, statement in enumerate(statements):
            if step.fault == "signal before" and index == len(statements) - 1:
                signal.raise_signal(signal.SIGTERM)
            if step.fault == "signal during" and index == query_at:
                threading.Thread(target=self._terminate_once_busy, daemon=True).start()
            self._observe(step, statement)

    def _observe(self, step, statement):
        before, stamps, error = self.contents(), self.stamps(step.output), None
        try:
            statement()
        except BaseException as raised:
            error = raised
            raise
        finally:
            changed = {name for name, now in self.contents().items() if now != before[name]}
            put_rows = step.stamp in self.stamps(step.output) - stamps
            self.journal.append(Statement(step, error, changed, put_rows))

    def _terminate_once_busy(self):
        while not self.is_busy():
            time.sleep(0.05)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)

    def is_busy(self):
        return bool(self.spark.sparkContext.statusTracker().getActiveJobsIds())

    def cancel(self):
        """End what Spark is still running, as the exit of a terminated process would."""
        self.spark.sparkContext.cancelAllJobs()
        while self.is_busy():
            time.sleep(0.05)
