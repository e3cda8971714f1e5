"""The component, loaded from a real defs folder."""

import importlib
import inspect
import json
import sys
import uuid

import dagster as dg
import pytest
import yaml
from dagster.components.component_scaffolding import scaffold_object
from dagster.components.core.package_entry import discover_package_objects

from invaract_dagster import DataContractsComponent, govern
from tests.support.lake import TYPES_REQUIRED, contract
from tests.support.shop import GREEN

# Dagster's own loader uses what it marks as beta, preview and deprecated.
pytestmark = pytest.mark.filterwarnings("ignore:::dagster")

TYPE = "invaract_dagster.DataContractsComponent"
ASSET = """
import dagster as dg
from tests.support.shop import write

@dg.asset
def {name}():
    write("{name}", column="{column}", reads=["landing/files"])
"""
GOVERNED_IN_PYTHON = """
from invaract_dagster import govern
import dagster as dg

defs = govern(dg.Definitions())
"""


class Project:
    def __init__(self, root):
        self.root, self.name = root, f"defs_{uuid.uuid4().hex}"
        self.folder = root / self.name
        self.put("__init__.py", "")

    def put(self, path, content):
        (file := self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else yaml.safe_dump(content))

    def component(self, folder, **attributes):
        self.put(f"{folder}/defs.yaml", {"type": TYPE, "attributes": attributes})

    def asset(self, folder, name, column="id"):
        self.put(f"{folder}/{name}.py", ASSET.format(name=name, column=column))

    def load(self):
        importlib.invalidate_caches()
        module = importlib.import_module(self.name)
        defs = dg.ComponentTree(defs_module=module, project_root=self.root).build_defs()
        dg.Definitions.validate_loadable(defs)
        return defs


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield (made := Project(tmp_path))
    for name in [each for each in sys.modules if each.startswith(made.name)]:
        del sys.modules[name]


def test_each_instance_governs_its_own_folder_and_all_share_one_sensor_and_job(shop, project):
    project.component("sales", contracts="contracts", sinks="events.jsonl")
    project.put("sales/contracts/orders.yaml", contract("orders"))
    project.asset("sales/deep/down", "orders", column="wrong")
    project.component("care", contracts=["refunds.yaml"], mode="warn")
    project.put("care/refunds.yaml", contract("refunds"))
    project.asset("care", "refunds", column="wrong")
    project.asset("elsewhere", "free", column="wrong")
    project.put("in_python.py", GOVERNED_IN_PYTHON)

    shop.defs = project.load()
    repository = shop.defs.get_repository_def()
    assert [each.name for each in repository.sensor_defs] == ["contract_lint_sensor"]
    assert [each.name for each in repository.schedule_defs] == ["contract_governance_schedule"]
    assert repository.get_job("contract_governance").has_node_named("audit_contracts")
    assert not shop.run().success
    assert shop.materialized == ["free", "refunds"]
    assert shop.statuses("orders") == {**GREEN, "output": "ERROR"}
    assert shop.statuses("refunds") == {**GREEN, "output": "WARN"}
    assert json.loads((project.folder / "sales/events.jsonl").read_text())["status"] == "FAILED"


def test_at_the_root_it_governs_the_whole_project_and_the_components_in_it(shop, project):
    project.component(".", org_policy="policy.yaml", dry_run=True)
    project.put("policy.yaml", {"version": "1.0", "policies": [TYPES_REQUIRED]})
    project.component("sales", contracts="orders.yaml")
    project.put("sales/orders.yaml", contract("orders", type=None))
    project.asset("sales", "orders")
    grouping = {"assets": [{"attributes": {"group_name": "new"}}]}
    project.put(
        "new/defs.yaml", {"type": "dagster.DefsFolderComponent", "post_processing": grouping}
    )
    project.asset("new", "visits")

    shop.defs = project.load()
    shop.run()
    assert "ORG_POLICY_VIOLATION" in shop.evaluations()["output"].description
    assert shop.defs.resolve_asset_graph().get(dg.AssetKey("visits")).group_name == "new"
    assert "gold/visits" in shop.metadata("visits")["invaract/draft"]


def test_dg_finds_it_and_what_it_scaffolds_loads(project):
    assert [key.to_typename() for key in discover_package_objects(["invaract_dagster"])] == [TYPE]
    scaffold_object(project.folder / "governed", TYPE, None, "yaml", project.root)
    assert project.load().resolve_sensor_def("contract_lint_sensor")


def test_it_has_every_option_of_govern():
    # In Python, each sink names its own event types.
    options = set(DataContractsComponent.model_fields) - {"sink_event_types"}
    assert options == set(inspect.signature(govern).parameters) - {"defs"}


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"mode": "off"}, "'enforce' or 'warn'"),
        ({"contracts": "none"}, "No contract file at"),
        ({"contracts": "orders.yaml", "sinks": "OpenLineage"}, "Did you mean 'openlineage'"),
    ],
)
def test_a_bad_attribute_is_an_error_at_load(project, attributes, message):
    project.component("sales", **attributes)
    project.put("sales/orders.yaml", contract("orders"))
    with pytest.raises(Exception, match="sales") as raised:
        project.load()
    error, messages = raised.value, []
    while error:
        messages.append(str(error))
        error = error.__cause__
    assert message in "\n".join(messages)


def test_the_root_may_come_from_the_environment_and_must_then_be_set(shop, project, monkeypatch):
    project.component("sales", contracts="orders.yaml", root="{{ env.LAKE_ROOT }}")
    project.put("sales/orders.yaml", contract("orders"))
    project.asset("sales", "orders")
    monkeypatch.delenv("LAKE_ROOT", raising=False)
    with pytest.raises(Exception) as raised:  # noqa: PT011 (Dagster wraps it in a private type)
        project.load()
    assert "root is empty" in f"{raised.value} {raised.value.__cause__}"
    for root, passes in (("/lake", True), ("lake", False)):
        monkeypatch.setenv("LAKE_ROOT", root)
        shop.defs = project.load()
        assert shop.run().success is passes
    assert f"{project.folder}/sales/lake" in json.dumps(
        shop.instance.fetch_observations(dg.AssetKey("orders"), limit=1)
        .records[0]
        .asset_observation.metadata["invaract/writes"]
        .value
    )
