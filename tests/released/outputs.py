"""What the package that is on the path makes of a release's files. Run it in their folder."""

import io
import json
from contextlib import redirect_stdout
from pathlib import Path

import dagster as dg

from invaract_dagster import cli, govern, load_contract
from invaract_dagster.drafts import merge_drafts
from invaract_dagster.drafts.files import read_drafts
from invaract_dagster.policy import load_policy
from invaract_dagster.verify import RecordedWrite, verify

COMMANDS = {
    "lint": "lint contracts --org-policy policy.yaml --evidence evidence --format json",
    "diff": "diff contracts changed --evidence evidence --format json",
}


def command_output(name):
    with redirect_stdout(io.StringIO()) as printed:
        status = cli.main(COMMANDS[name].split())
    return {"status": status, "output": json.loads(printed.getvalue())}


def record_files():
    """List the records of real runs, and then those of `check --evidence`."""
    return [*sorted(Path().glob("evidence/*")), *sorted(Path().glob("checked/*"))]


def report_of(stored):
    record = RecordedWrite.from_json(stored)
    contract = load_contract(f"contracts/{record.contract_id}.yaml").with_root(record.root)
    return verify(contract, record.write, record.options, record.output)


def verdict_of(stored):
    report = report_of(stored)
    return {
        "output": report.output,
        "violations": sorted(each.type.value for each in report.violations),
        "roles": {each.dataset: each.verdict.value for each in report.roles},
        "lineage": {name: list(sources) for name, sources in report.column_lineage.items()},
    }


def governed(assets, **options):
    contracts = ["contracts/sales.yaml", "contracts/mailing.yaml"]
    return govern(dg.Definitions(assets), contracts, org_policy="policy.yaml", **options)


def check_results(events):
    """Put the stored events in a new instance, and run the checks that judge them."""
    names = ("orders", "refunds", "addresses", "bounces", "opens")
    defs = governed([dg.asset(name=name)(lambda: None) for name in names])
    job = dg.define_asset_job("checks", dg.AssetSelection.all_asset_checks())
    with dg.DagsterInstance.ephemeral() as instance:
        for event in events:
            kind = getattr(dg, event["type"])
            instance.report_runless_asset_event(kind(event["asset"], metadata=event["metadata"]))
        checks = dg.Definitions.merge(defs, dg.Definitions(jobs=[job])).resolve_job_def("checks")
        result = checks.execute_in_process(instance=instance, raise_on_error=False)
    return {
        f"{each.asset_key.path[-1]} {each.check_name}": each.passed or each.severity.value
        for each in result.get_asset_check_evaluations()
    }


def every_key():
    """Return what is read from a contract and a policy that use each key, and the breaches."""
    contract, policy = (
        load_contract("every_key/contract.yaml"),
        load_policy("every_key/policy.yaml"),
    )
    (layer,) = policy.layers
    return {
        "contract": contract.to_document(),
        "policy": layer.document.model_dump(mode="json", by_alias=True, exclude_defaults=True),
        "breaches": sorted(each.policy_id for each in policy.findings(contract)),
        "warnings": len(contract.warnings) + len(policy.warnings()),
    }


def merged_drafts():
    return merge_drafts(read_drafts([Path("drafts")])).contract.to_document()
