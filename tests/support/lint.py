"""Small contracts and policies for the lint's tests."""

import yaml

from invaract_dagster.contract import parse_contract
from invaract_dagster.policy import parse_policy

SCHEMAS = "data_asset_schema_consistency"
CONSUMPTION = "data_asset_downstream_consumption"


def field(name, type="long", **keys):
    return {"name": name, "type": type, **keys}


def dataset(location="gold/orders", type="DATA_ASSET", fields=None, name="orders"):
    fields = [field("id")] if fields is None else fields
    return {"name": name, "location": location, "type": type, "schema": {"fields": fields}}


def contract_text(id, reads=None, writes=None, version="1.0.0"):
    document = {
        "id": id,
        "version": version,
        "inputs": [reads] if reads else [],
        "outputs": [writes or dataset(f"state/{id}", "CONTROL", name="state")],
    }
    return yaml.safe_dump(document, sort_keys=False)


def contract(id, **keys):
    return parse_contract(contract_text(id, **keys), path=f"{id}.yaml")


def guarantees(*enabled, **keys):
    return parse_policy({"version": "1", "typeGuarantees": {"enabled": list(enabled), **keys}})


def outline(result):
    """Each finding as its level, its check and the contracts that it concerns."""
    return [
        (str(f.level), f.check, sorted(filter(None, (s.contract_id for s in f.subjects))))
        for f in result.findings
        if f.check != "contract"
    ]
