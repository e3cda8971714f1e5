import pickle
import sys

import pytest

from invaract_dagster.policy import InvalidPolicyError, load_policy, parse_policy
from tests.support.policy import contract, text

CODE = """
import sys
from invaract_dagster.policy import PolicyBreach

def prefixed(contract, policy):
    if not contract.id.startswith(policy.properties["prefix"]):
        return "wrong prefix"

class EveryDataset:
    def evaluate(self, contract, policy):
        for dataset in contract.inputs + contract.outputs:
            yield PolicyBreach("bad", remediation="Mend it.", dataset=dataset.name)

class Guarantee:
    def check(self, contracts):
        return [__file__]

raises = lambda contract, policy: 1 / 0
exits = lambda contract, policy: sys.exit(0)
boolean = lambda contract, policy: False
stranger = lambda contract, policy: [PolicyBreach("bad", dataset="nobody")]
NUMBER = 1
"""


@pytest.fixture(autouse=True)
def _forget_modules():
    yield
    for name in [name for name in sys.modules if name.startswith("house_rules")]:
        del sys.modules[name]


def beside(folder, source, code=CODE):
    folder.mkdir(exist_ok=True)
    (folder / "house_rules.py").write_text(code)
    (folder / "policy.yaml").write_text(source)
    return load_policy(folder / "policy.yaml")


def custom(reference, keys=""):
    return text(f"mine, {keys}", f"customPolicyTypes: {{mine: '{reference}'}}")


@pytest.mark.parametrize("reference", ["house_rules:prefixed", "house_rules.prefixed"])
def test_a_function_beside_the_policy(tmp_path, reference):
    search_path = list(sys.path)
    assert beside(tmp_path, custom(reference, "prefix: ord")).findings(contract()) == ()
    (finding,) = beside(tmp_path, custom(reference, "prefix: x")).findings(contract())
    assert (finding.message, finding.policy_type) == ("wrong prefix", "mine")
    assert sys.path == search_path


def test_a_class_is_held_to_its_scope_and_survives_pickling(tmp_path):
    loaded = beside(tmp_path, custom("house_rules:EveryDataset", "scope: outputs"))
    (finding,) = loaded.findings(contract())
    assert (finding.key_path, finding.remediation) == (("outputs", 0), "Mend it.")
    pickled = pickle.dumps(loaded)
    del sys.modules["house_rules"]
    assert pickle.loads(pickled).findings(contract()) == (finding,)


def test_a_module_in_the_working_directory(tmp_path, monkeypatch):
    (tmp_path / "house_rules.py").write_text(CODE)
    monkeypatch.chdir(tmp_path)
    assert len(parse_policy(custom("house_rules:EveryDataset")).findings(contract())) == 2


def test_an_entry_point(tmp_path, monkeypatch):
    (tmp_path / "house_rules.py").write_text(CODE)
    (info := tmp_path / "house-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: house\nVersion: 1\n")
    (info / "entry_points.txt").write_text(
        "[invaract_dagster.policy_types]\nevery-one = house_rules:EveryDataset\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    assert len(parse_policy(custom("every-one")).findings(contract())) == 2


@pytest.mark.parametrize("name", ["raises", "exits", "boolean", "stranger"])
@pytest.mark.parametrize("mode", ["enforce", "warn"])
def test_faulty_code_is_a_finding(tmp_path, name, mode):
    loaded = beside(tmp_path, custom(f"house_rules:{name}", f"mode: {mode}"))
    (finding,) = loaded.findings(contract())
    assert f"(house_rules:{name}) gave no verdict" in finding.message
    assert finding.enforced is (mode == "enforce")


@pytest.mark.parametrize(
    ("reference", "code", "words"),
    [
        ("com.acme.Check", CODE, "JVM class"),
        ("no-such-plugin", CODE, "entry point"),
        ("house_rules:absent", CODE, "no attribute 'absent'"),
        ("house_rules:NUMBER", CODE, "no method 'evaluate'"),
        ("house_rules:prefixed", "def (", "SyntaxError"),
    ],
)
def test_code_that_does_not_load(tmp_path, reference, code, words):
    with pytest.raises(InvalidPolicyError, match=words):
        beside(tmp_path, custom(reference), code)


def test_each_layer_gets_the_guarantee_beside_it(tmp_path):
    block = "{enabled: [mine], customTypeGuaranteeTypes: {mine: 'house_rules:Guarantee'}}"
    source = text(rest=f"typeGuarantees: {block}")
    both = beside(tmp_path / "a", source) | beside(tmp_path / "b", source)
    assert [guarantee.custom.check([]) for guarantee in both.type_guarantees] == [
        [str(tmp_path / folder / "house_rules.py")] for folder in "ab"
    ]
    assert both.to_documents(type_guarantees=False) == [{"version": "1"}] * 2
