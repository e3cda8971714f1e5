"""Fill a release's folder with what that release stores. The tests never run this.

Copy `contracts`, `changed` and `policy.yaml` from the last folder to a new one. Then, with a
checkout of the release first on PYTHONPATH:

    python tests/released/capture.py tests/released/0.2.0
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
import outputs
import surface
from pyspark.sql import SparkSession

from invaract_dagster import govern, load_contract
from invaract_dagster.evidence import save_record
from invaract_dagster.orchestration.governance.findings import StoredFinding
from invaract_dagster.orchestration.governance.recorded import instance_evidence
from invaract_dagster.verify import ObservedWrite, VerificationOptions, verify
from invaract_dagster.verify.report import JobRun

PIPES_JOB = """
import json, sys
from dagster_pipes import PipesContext, open_dagster_pipes
from invaract_dagster.guard import submit
from invaract_dagster.pipes import enforce_pipes
from invaract_dagster.verify import ObservedWrite

sent = {"messages": []}
send = PipesContext.report_custom_message
PipesContext.report_custom_message = lambda self, it: (sent["messages"].append(it), send(self, it))
try:
    with open_dagster_pipes() as pipes:
        sent["extras"] = dict(pipes.extras)
        enforce_pipes()
        submit([ObservedWrite.from_json(sys.argv[1])])
finally:
    json.dump(sent, open(sys.argv[2], "w"))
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
        write = json.dumps({"formatVersion": 1, **write}).replace("gold/orders", "gold/bounces")
        command = [sys.executable, "-c", PIPES_JOB, write, f"{lake}/pipes.json"]
        dg.PipesSubprocessClient().run(context=context, command=command)

    @dg.asset
    def opens():
        return dg.MaterializeResult(metadata={"invaract/nothing_to_write": True})

    return [orders, refunds, addresses, bounces, opens]


def run(defs, instance):
    job = defs.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    return [each.dagster_event for each in instance.all_logs(result.run_id) if each.dagster_event]


def ours(metadata):
    return {key: it.value for key, it in metadata.items() if key.startswith("invaract/")}


def from_dagster(spark, lake, instance):
    spark.sql("SELECT '1' id, 'a@shop.invalid' email, 'mon' day").write.csv(
        f"{lake}/bronze/raw", header=True
    )
    spark.sql("SELECT 'mon' day").write.parquet(f"{lake}/control/calendar")
    assets, events = assets_on(spark, lake, instance), []
    defs = outputs.governed(assets, sinks=events.append, scratch="tmp", role_consistency=True)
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
        "pipes": json.loads(Path(lake, "pipes.json").read_text()),
    }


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
        "mayHideReads": True,
        "driverReads": [{"dataset": batch, "valuesTaken": False, "asRdd": True}],
        "untraced": "the engine shows no lineage",
        "lacks": ["partitioning", "saveMode"],
        "trustedSteps": ["Notify"],
    }
    obstacle = {
        "reason": "it is a stream",
        "remediation": "Use a batch.",
        "unsupportedFeature": "x",
    }
    unknown = {"engine": {"name": "spark"}, "operation": "unknown", "unverifiable": obstacle}
    now = datetime.now(timezone.utc)
    return [ObservedWrite(observed_at=now, **each) for each in (merge, overwrite, unknown)]


def rare_values(folder):
    contract = load_contract("contracts/customers.yaml")
    every_option = VerificationOptions(**dict.fromkeys(VerificationOptions.model_fields, True))
    options = (VerificationOptions(), VerificationOptions(role_consistency=True), every_option)
    reports = [verify(contract, *each) for each in zip(rare_writes(), options, strict=True)]
    for position, report in enumerate(reports, 1):
        job_run = JobRun(id="run-1", job="customers.py", position=position)
        save_record(report.to_record().model_copy(update={"mode": "warn", "run": job_run}), folder)
    texts = dict.fromkeys(("column", "location", "expected", "actual", "rule"), "text")
    finding = StoredFinding(
        weight="FAIL",
        check="data_asset_schema_consistency",
        message="The types differ.",
        remediation="Agree on one.",
        places=["contracts/sales.yaml:3"],
        code_locations=["marketing"],
    )
    values = {
        "_AcrossCodeLocations": {"findings": [finding]},
        "_Cursor": {"fingerprint": "0f", "answered": [7], "evidence_position": 12},
        "_Refusal": {"violations": [reports[-1].violations[0].model_copy(update=texts)]},
        "JobTerms": {"mode": "warn", "has_free_assets": True},
        "News": {"sender": "a", "number": 1, "ending": {"failed": True, "error": "No terms."}},
    }
    return {name: surface.stored_models()[name](**each).to_json() for name, each in values.items()}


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
        stored["rare_values"] = rare_values(f"{lake}/stored/evidence")
        for file in Path(lake, "stored").glob("*/*"):
            file.write_text(file.read_text().replace(lake, "/lake"))
        shutil.copytree(f"{lake}/stored", ".", dirs_exist_ok=True)
        stored = json.loads(json.dumps(stored).replace(lake, "/lake"))
    records = sorted(Path("evidence").iterdir())
    fields = surface.stored_fields(surface.stored_models().values())
    for name, value in {
        **stored,
        **{name: outputs.command_output(name) for name in outputs.COMMANDS},
        "verdicts": {each.name: outputs.verdict_of(each.read_text()) for each in records},
        "check_results": outputs.check_results(stored["asset_events"]),
        "merged_drafts": outputs.merged_drafts(),
        "interface": surface.interface(),
        "stored_fields": {name: list(each) for name, each in sorted(fields.items())},
    }.items():
        save(name, value)


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    main()
