"""Runs the guide's DAGs in Airflow's environment, and saves what happened: `scenarios.py LAKE OUT`.

All of it is one process, so that the tasks under `enforce` share a JVM.
"""

import json
import shutil
import sys
from importlib import import_module
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from airflow import settings

LAKE, RESULTS = map(Path, sys.argv[1:])
BRONZE, GOLD = LAKE / "bronze/orders", LAKE / "gold/orders"


def deliver(amount):
    BRONZE.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"id": [1], "amount": [amount]}), BRONZE / "part.parquet")


def run(dag):
    """Run the DAG. A missing input arrives once a try has failed."""
    errors = []

    def note(context):
        errors.append(str(context["exception"]))

    def deliver_late(context):
        if not BRONZE.exists():
            deliver(9.5)

    orders = dag.get_task("orders")
    orders.on_failure_callback, orders.on_retry_callback = [note], [note, deliver_late]
    ended = dag.test()
    return {
        "state": ended.state,
        "tasks": {it.task_id: [it.state, it.try_number] for it in ended.get_task_instances()},
        "errors": errors,
        "rows": pq.read_table(GOLD).to_pylist() if GOLD.exists() else None,
        "files": {it.name: it.read_bytes().hex() for it in GOLD.glob("*")},
    }


sys.path.append(settings.DAGS_FOLDER)
results = {}
for name in ("orders_in_task", "orders_submitted"):
    dag = import_module(name).dag
    shutil.rmtree(LAKE, ignore_errors=True)
    late_input = run(dag)
    deliver("nine")
    results[name] = {"late_input": late_input, "violation": run(dag)}
RESULTS.write_text(json.dumps(results))
