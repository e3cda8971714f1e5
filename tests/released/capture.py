"""Fill a release's folder with what that release stores. The tests never run this.

Copy `contracts`, `changed`, `every_key` and `policy.yaml` from the last folder to a new one, and
add the release's new keys to `every_key`. Then, with the release installed:

    python tests/released/capture.py tests/released/0.3.0

If the tests then name fields that no file sets, set them in `rare_writes` or `rare_values`.
"""

import json
import os
import shutil
import sys
import tempfile
import time
from datetime import datetime, timezone
from pathlib import Path

import dagster as dg
import models
import outputs
from pyspark.sql import SparkSession

from invaract_dagster import govern, load_contract
from invaract_dagster.evidence import save_record
from invaract_dagster.orchestration.governance.findings import StoredFinding
from invaract_dagster.orchestration.governance.recorded import instance_evidence
from invaract_dagster.verify import ObservedWrite, VerificationOptions, verify
from invaract_dagster.verify.report import JobRun
from invaract_dagster.writes.outcome import WriteStatistics
from invaract_dagster.writes.stored import FORMAT_VERSION
from tests.support.checks import check_on

PIPES_JOB = """
import sys
from invaract_dagster.guard.dispatch import submit
from invaract_dagster.guard.statement import Statement
from invaract_dagster.pipes import enforce_pipes
from invaract_dagster.verify import ObservedWrite

enforce_pipes()
submit(Statement([ObservedWrite.from_json(sys.argv[1])]))
"""

CHECKED_JOB = """
from pyspark.sql import SparkSession, functions as F

spark = SparkSession.builder.getOrCreate()
raw = spark.read.csv("/lake/bronze/raw", header=True)
days = spark.read.parquet("/lake/control/calendar")
orders = raw.join(days.limit(1)).select("id", F.udf(lambda it: it)("email").alias("email"))
orders.write.parquet("/lake/gold/orders", mode="overwrite")
raw.select("email").write.parquet("/lake/gold/refunds")
"""


def assets_on(spark, lake, instance):
    """Assets that pass, are refused, write in a graph, go through Pipes, and write nothing."""

    def read(location):
        return spark.read.parquet(f"{lake}/{location}")

    def raw():
        return spark.read.csv(f"{lake}/bronze/raw", header=True)

    @dg.asset
    def orders():
        joined = raw().join(read("control/calendar"), "day").where("id > '0'")
        joined.select("id", "email").write.parquet(f"{lake}/gold/orders", mode="overwrite")

    @dg.op
    def write_refunds():
        raw().select("id").distinct().write.parquet(f"{lake}/gold/refunds", mode="append")

    @dg.op
    def finish(written):
        pass

    @dg.graph_asset
    def refunds():
        return finish(write_refunds())

    @dg.multi_asset(specs=[dg.AssetSpec("addresses", deps=["orders"]), dg.AssetSpec("notes")])
    def addresses():
        spark.range(1).write.parquet(f"{lake}/notes")
        read("gold/orders").selectExpr("email address").write.parquet(f"{lake}/gold/addresses")

    @dg.asset(deps=["addresses"])
    def bounces(context):
        earlier = instance.get_latest_materialization_event(dg.AssetKey("orders"))
        write = earlier.asset_materialization.metadata["invaract/writes"].value[0]["write"]
        write = json.dumps({"formatVersion": FORMAT_VERSION, **write}).replace(
            "gold/orders", "gold/bounces"
        )
        command = [sys.executable, "-c", PIPES_JOB, write]
        dg.PipesSubprocessClient().run(context=context, command=command)

    @dg.asset
    def opens():
        return dg.MaterializeResult(metadata={"invaract/nothing_to_write": True})

    return [orders, refunds, addresses, bounces, opens]


def run(defs, instance, **options):
    job = defs.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, raise_on_error=False, **options)
    return [each.dagster_event for each in instance.all_logs(result.run_id) if each.dagster_event]


def ours(metadata):
    return {key: it.value for key, it in metadata.items() if key.startswith("invaract/")}


def from_dagster(spark, lake, instance):
    spark.sql("SELECT '1' id, 'a@shop.invalid' email, 'mon' day").write.csv(
        f"{lake}/bronze/raw", header=True
    )
    spark.sql("SELECT 'mon' day").write.parquet(f"{lake}/control/calendar")
    assets, events = assets_on(spark, lake, instance), []
    options = dict.fromkeys(
        ("role_consistency", "compute_fingerprint", "static_data_quality", "runtime_data_quality"),
        True,
    )
    defs = outputs.governed(assets, sinks=events.append, scratch="tmp", root=lake, **options)
    logged = run(defs, instance)
    for record in instance_evidence(instance).records:
        save_record(record, f"{lake}/stored/evidence")
    context = dg.build_sensor_context(instance, definitions=defs)
    cursor = defs.resolve_sensor_def("contract_lint_sensor").evaluate_tick(context).cursor
    with dg.DagsterInstance.ephemeral() as other:
        dry_run = govern(dg.Definitions(assets[:2]), dry_run=True, drafts=f"{lake}/stored/drafts")
        notes = [each for each in (*logged, *run(dry_run, other)) if each.is_engine_event]
    shown = [each.event_specific_data for each in logged if each.is_step_materialization]
    seen = [each.event_specific_data for each in logged if each.is_asset_observation]
    stored = [*(each.materialization for each in shown), *(each.asset_observation for each in seen)]
    return {
        "asset_events": [
            {
                "type": type(it).__name__,
                "asset": it.asset_key.path[-1],
                "metadata": ours(it.metadata),
            }
            for it in stored
        ],
        "hand_overs": {
            k: v for it in notes[::-1] for k, v in ours(it.engine_event_data.metadata).items()
        },
        "published": defs.resolve_assets_def("orders")
        .get_asset_spec()
        .metadata["invaract/contract"],
        "cursor": json.loads(cursor),
        "events": events,
    }


def from_a_range(spark, lake):
    """One run with so many writes that its materializations name a note in its log instead."""

    @dg.asset(
        partitions_def=dg.StaticPartitionsDefinition(["north", "east", "west", "south"]),
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def ledger(context) -> None:
        for key in context.partition_keys:
            spark.sql(f"SELECT '{key}' region").write.parquet(f"{lake}/gold/ledger", mode="append")

    defs = govern(dg.Definitions([ledger]), "contracts/ledger.yaml")
    tags = {
        "dagster/asset_partition_range_start": "north",
        "dagster/asset_partition_range_end": "south",
    }
    with dg.DagsterInstance.ephemeral() as instance:
        logged = run(defs, instance, tags=tags)
    shown = [it.event_specific_data.materialization for it in logged if it.is_step_materialization]
    notes = [ours(it.engine_event_data.metadata) for it in logged if it.is_engine_event]
    return {
        "materializations": [ours(each.metadata) for each in shown],
        "notes": [it[key] for it in notes if (key := "invaract/writes_of_range") in it],
    }


def from_a_check(spark, lake):
    """Save the evidence of `check`, for a script with one write that passes and one that fails."""
    script = Path(lake, "sales.py")
    script.write_text(CHECKED_JOB)
    command = f"--contract contracts/sales.yaml --evidence {lake}/stored/checked {script}"
    check_on(spark, command.split())


def rare_writes():
    """Writes that set the fields which the project above leaves alone."""
    key, name = {"read": 0, "path": ["id"]}, {"read": 0, "path": ["person", "name"]}
    columns = [
        {"name": "id", "type": "long", "nullable": False},
        {"name": "person", "type": "struct<name:string,tags:array<string>>"},
    ]
    changes = {"paths": ["s3a://lake.invalid/landing/changes"], "columns": columns}
    table = {
        "table": ["main", "gold", "customers"],
        "format": "delta",
        "otherFormats": ["parquet"],
        "columns": columns,
        "catalog": {"technologies": ["delta", "hive"], "location": "thrift://metastore.invalid"},
    }
    batch = {"paths": ["s3://lake.invalid/control/batch"], "isSharded": True}
    member = {"name": "name", "sources": [name], "possibleSources": [key], "opaqueSources": ["udf"]}
    merge = {
        "engine": {"name": "spark", "lineage": "partial"},
        "operation": "merge",
        "target": table,
        "rowChange": {"matchedOn": ["id"], "assignedColumns": ["person"], "hasCondition": True},
        "caseSensitive": True,
        "reads": [changes, batch],
        "lineage": [{"name": "id", "alwaysNull": True}, {"name": "person", "members": [member]}],
        "shape": {"joins": [{"isCross": True}], "groupings": [["id"]]},
    }
    overwrite = {
        "engine": {"name": "beam", "lineage": "none"},
        "target": table,
        "saveMode": "overwrite",
        "partitionKeys": ["id"],
        "partitionOverwriteMode": "dynamic",
        "reads": [changes],
        "opaqueSources": ["an RDD"],
        "driverReads": [{"dataset": batch, "valuesTaken": False, "asRdd": True}],
        "unknowns": [
            {"about": topic, "reason": "the engine does not show it"}
            for topic in ("reads", "lineage", "partitioning", "saveMode", "detail")
        ],
    }
    obstacle = {
        "reason": "it is a stream",
        "remediation": "Use a batch.",
        "unsupportedFeature": "x",
    }
    unknown = {"engine": {"name": "spark"}, "operation": "unknown", "unknowns": [obstacle]}
    in_view = {"view": ["main", "silver", "people"], "path": ["id"]}
    viewed = {
        **changes,
        "views": [{"table": in_view["view"], "columns": columns}],
        "isRecursive": True,
        "schemaIsAsserted": True,
        "byIoManager": True,
        "omittedPaths": 40,
    }
    database = "jdbc:postgresql://db.invalid/shop"
    clauses = [
        {"action": "update", "assignedColumns": ["person"], "nullColumns": [["person", "name"]]},
        {"action": "delete", "isUnconditional": True},
    ]
    merge_from_view = {
        **merge,
        "engine": {"name": "spark", "openlineageSettings": [["namespace", "shop"]]},
        "target": {**table, "branch": "audit", "givenFolders": ["s3://lake.invalid/customers"]},
        "rowChange": {**merge["rowChange"], "clauses": clauses},
        "reads": [
            viewed,
            {"table": ["main", "gold", "customers", "history"], "isMetadataTable": True},
            {"table": ["clicks"], "format": "kafka", "broker": "kafka.invalid:9092"},
        ],
        "lineage": [{"name": "id", "viewSources": [in_view], "possibleViewSources": [in_view]}],
        "viewJoinKeys": [[in_view, key]],
        "queriedDatabases": [database],
        "driverReads": [{"dataset": {}, "valuesTaken": True, "queriedDatabase": database}],
        "unknowns": [{**obstacle, "about": "rows"}],
    }
    proved = {
        "field": "id",
        "constraint": "range",
        "verdict": "Guaranteed",
        "assumptions": [{"input": "changes", "field": "id", "constraint": "range"}],
    }
    broken = {"field": "id", "constraint": "oneOf", "rowsChecked": "in_write"}
    swap = {
        "engine": {"name": "spark"},
        "target": table,
        "saveMode": "overwrite",
        "reads": [changes, batch],
        "isSelectiveOverwrite": True,
        "targetExists": True,
        "misplacedColumns": [["id", "person"]],
        "retries": 1,
        "renamedFrom": "main.tmp.customers",
        "isEmpty": True,
        "constraintResults": [proved, {**broken, "badRows": 3, "stoppedWrite": True}],
        "fingerprints": {
            "version": 1,
            "engine": "Spark Connect 4.1",
            "python": "3.12",
            "rows": "0f",
            "notCovered": ["local rows"],
        },
    }
    plain = {"engine": {"name": "spark"}, "target": table}
    others = (
        {**plain, "operation": "drop", "renamedTo": "main.tmp.customers"},
        {**plain, "operation": "alter", "addedColumn": "person.age"},
        {**plain, "unknowns": [{"about": "query", "reason": "it is a saved model"}]},
    )
    now = datetime.now(timezone.utc)
    writes = (merge, overwrite, merge_from_view, swap, *others, unknown)
    return [ObservedWrite(observed_at=now, **each) for each in writes]


def rare_values(folder):
    contract = load_contract("contracts/customers.yaml")
    every_option = VerificationOptions(**dict.fromkeys(VerificationOptions.model_fields, True))
    first, *others, last = rare_writes()
    reports = [
        verify(contract, first),
        *(verify(contract, each, VerificationOptions(role_consistency=True)) for each in others),
        verify(contract, last, every_option),
    ]
    statistics = WriteStatistics(**dict.fromkeys(WriteStatistics.model_fields, 2**60 + 1))
    for position, report in enumerate(reports, 1):
        job_run = JobRun(id="run-1", job="customers.py", parts=("a", "b"), position=position)
        rare = {"mode": "warn", "run": job_run, "statistics": statistics}
        save_record(report.to_record().model_copy(update=rare), folder)
    texts = dict.fromkeys(("column", "location", "expected", "actual", "rule"), "text")
    finding = StoredFinding(
        weight="FAIL",
        check="data_asset_schema_consistency",
        message="The types differ.",
        remediation="Agree on one.",
        places=["contracts/sales.yaml:3"],
        code_locations=["marketing"],
        ageless_message="The types differ.",
    )
    values = {
        "_AcrossCodeLocations": {"findings": [finding]},
        "_Cursor": {"fingerprint": "0f", "checksum": 7, "resume_at": 3, "evidence_position": 12},
        "_Refusal": {"violations": [reports[-1].violations[0].model_copy(update=texts)]},
        "_Note": {"id": "b", "follows": "a", "kept": 1},
    }
    return {name: models.stored_models()[name](**each).to_json() for name, each in values.items()}


def save(name, value):
    """One line for each entry, so that the files stay small and their changes readable."""
    is_list = isinstance(value, list)
    keyed = (("", it) for it in value) if is_list else ((f'"{k}": ', v) for k, v in value.items())
    lines = ",\n".join(key + json.dumps(each) for key, each in keyed)
    Path(f"{name}.json").write_text(f"[\n{lines}\n]\n" if is_list else f"{{\n{lines}\n}}\n")


def main():
    os.environ |= {"SPARK_USER": "etl", "SPARK_LOCAL_IP": "127.0.0.1", "TZ": "UTC"}
    time.tzset()
    builder = SparkSession.builder.master("local[1]").appName("nightly")
    spark = builder.config("spark.ui.enabled", "false").getOrCreate()
    with tempfile.TemporaryDirectory() as lake, dg.DagsterInstance.ephemeral() as instance:
        stored = from_dagster(spark, lake, instance)
        stored["range"] = from_a_range(spark, lake)
        from_a_check(spark, lake)
        stored["rare_values"] = rare_values(f"{lake}/stored/evidence")
        for file in Path(lake, "stored").glob("*/*"):
            file.write_text(file.read_text().replace(lake, "/lake"))
        shutil.copytree(f"{lake}/stored", ".", dirs_exist_ok=True)
        stored = json.loads(json.dumps(stored).replace(lake, "/lake"))
    records = outputs.record_files()
    for name, value in {
        **stored,
        **{name: outputs.command_output(name) for name in outputs.COMMANDS},
        "verdicts": {each.name: outputs.verdict_of(each.read_text()) for each in records},
        "check_results": outputs.check_results(stored["asset_events"]),
        "merged_drafts": outputs.merged_drafts(),
        "every_key": outputs.every_key(),
        "stored_fields": dict(sorted(models.stored_fields().items())),
    }.items():
        save(name, value)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main()
