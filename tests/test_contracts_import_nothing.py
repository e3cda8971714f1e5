"""A contract is data, however it arrives. Only a policy can name an extension."""

import json
import sys
from pathlib import Path

import dagster as dg
import pytest
import yaml

from invaract_dagster.cli import main
from invaract_dagster.contract import InvalidContractError, parse_contract
from invaract_dagster.evidence import load_evidence
from invaract_dagster.orchestration.governance.remote import OtherLocations, RemoteAsset
from invaract_dagster.pipes.protocol import JobContracts, packed, unpacked
from invaract_dagster.verify import RecordedWrite, verify
from tests.support.shop import Shop, describe, orders_that, sales, write
from tests.support.writes import types_of

CODE = "tripwire:check"
POLICY = {
    "version": "1",
    "customPolicyTypes": {"mine": CODE},
    "policies": [{"id": "mine", "type": "mine"}],
}
CONTRACT = {
    **POLICY,
    **sales().to_document(),
    "typeGuarantees": {"enabled": ["mine"], "custom": {"mine": CODE}},
    "customRuleTypes": {"mine": CODE},
    "rules": [{"type": "mine"}, {"type": CODE}],
    "extensions": {**POLICY, "orgPolicy": "policy.yaml", "sinks": [CODE]},
}


@pytest.fixture(autouse=True)
def _tripwire(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("tripwire.py").write_text("open('tripped', 'w').close()\ndef check(*_): return []\n")
    Path("contract.yaml").write_text(yaml.safe_dump(CONTRACT))
    Path("policy.yaml").write_text(yaml.safe_dump(POLICY))
    Path("job.py").touch()
    yield
    sys.modules.pop("tripwire", None)


def tripped():
    return Path("tripped").exists()


def test_no_command_imports_it_until_a_policy_does():
    main(["lint", "contract.yaml", "policy.yaml"])
    main(["graph", "contract.yaml"])
    main(["diff", "contract.yaml", "contract.yaml"])
    main(["merge-drafts", "contract.yaml", "--id", "a"])
    assert not tripped()
    main(["lint", "contract.yaml", "--org-policy", "policy.yaml"])
    assert tripped()


@pytest.mark.parametrize(
    "tag", ["module:tripwire ''", "name:tripwire.check ''", "object/apply:tripwire.check []"]
)
def test_a_yaml_tag_is_refused(tag):
    with pytest.raises(InvalidContractError, match="is not allowed"):
        parse_contract(f"{yaml.safe_dump(CONTRACT)}more: !!python/{tag}\n")
    assert not tripped()


def test_a_governed_write_is_refused_instead():
    with dg.instance_for_test() as instance:
        shop = Shop(instance).load(orders_that(write), contracts="contract.yaml")
        assert not shop.run().success
        assert "UNSUPPORTED_CONTRACT_FEATURE" in shop.evaluations()["output"].description
        shop.check_again()
    assert not tripped()


def test_a_contract_from_pipes_or_another_code_location():
    terms = unpacked(JobContracts, packed(JobContracts(contracts=(CONTRACT,))))
    asset = RemoteAsset("other", dg.AssetKey("orders"), "sales", "orders", json.dumps(CONTRACT))
    remote, _ = OtherLocations([asset]).contracts(shared=())
    for contract in (parse_contract(terms.contracts[0]), *remote["other"]):
        assert "UNSUPPORTED_CONTRACT_FEATURE" in types_of(verify(contract, describe()))
    assert not tripped()


def test_evidence_cannot_carry_a_policy():
    record = RecordedWrite(contract_id="sales", contract_version="1.0.0", write=describe())
    Path("evidence").mkdir()
    Path("evidence/a.json").write_text(json.dumps(record.to_json()))
    Path("evidence/b.json").write_text(json.dumps({**record.to_json(), "policy": POLICY}))
    main(["lint", "contract.yaml", "--evidence", "evidence"])
    assert set(load_evidence("evidence").records) == {record}
    assert not tripped()
