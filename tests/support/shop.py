"""A small project, with writes described by hand so that no JVM is needed."""

import warnings

import dagster as dg

from invaract_dagster import govern
from invaract_dagster.contract import parse_contract
from invaract_dagster.orchestration.govern import UnboundOutputWarning
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    Engine,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
)
from tests.support.writes import submit

ID = {"fields": [{"name": "id", "type": "long", "required": True}]}
GREEN = {"inputs": "passed", "roles": "passed", "output": "passed", "lint": "passed"}


def sales(**orders):
    return parse_contract(
        {
            "id": "sales",
            "version": "1.0.0",
            "inputs": [
                {"name": "raw", "location": "bronze/raw", "type": "SOURCE"},
                {"name": "calendar", "location": "control/calendar", "type": "CONTROL"},
            ],
            "outputs": [
                {"name": "orders", "location": "gold/orders", "schema": ID, **orders},
                {
                    "name": "refunds",
                    "location": "gold/refunds",
                    "schema": ID,
                    "derivedFrom": ["raw"],
                },
            ],
        }
    )


def describe(name="orders", *, column="id", reads=None, from_read=0):
    if reads is None:
        reads = ["bronze/raw"] if name == "refunds" else ["bronze/raw", "control/calendar"]

    def dataset(location, column="id"):
        columns = (Column(name=column, type="long", nullable=False),)
        return ObservedDataset(paths=(f"/lake/{location}",), format="parquet", columns=columns)

    source = SourceColumn(read=from_read, path=("id",))
    return ObservedWrite(
        engine=Engine(name="test"),
        target=dataset(f"gold/{name}", column),
        reads=tuple(map(dataset, reads)),
        lineage=(ColumnLineage(name=column, sources=(source,)),),
    )


def write(name="orders", **details):
    submit([describe(name, **details)])


def bad_write(name="orders"):
    write(name, column="wrong")


def govern_quietly(defs, contracts=None, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnboundOutputWarning)
        return govern(defs, sales() if contracts is None else contracts, **options)


class Shop:
    def __init__(self, instance):
        self.instance = instance

    def load(self, *assets, contracts=None, resources=None, **options):
        defs = dg.Definitions(assets=assets, resources=resources)
        self.defs = govern_quietly(defs, contracts, **options)
        return self

    def run(self, selection=None, **arguments):
        job = dg.define_asset_job("everything", selection)
        defs = dg.Definitions.merge(self.defs, dg.Definitions(jobs=[job]))
        self.last = defs.resolve_job_def("everything").execute_in_process(
            instance=self.instance, **{"raise_on_error": False, **arguments}
        )
        return self.last

    def check_again(self):
        return self.run(dg.AssetSelection.all_asset_checks())

    def evaluations(self, asset="orders"):
        """Those of the last run, by aspect, and for a range as a whole. None may come twice."""
        found = self.last.get_asset_check_evaluations()
        ours = [each for each in found if each.check_name.startswith("contract_")]
        own = [each for each in ours if each.asset_key.path[-1] == asset]
        assert len({(each.check_name, each.partition) for each in own}) == len(own)
        return {each.check_name.removeprefix("contract_"): each for each in own}

    def statuses(self, asset="orders"):
        return {
            aspect: "passed" if each.passed else each.severity.value
            for aspect, each in self.evaluations(asset).items()
        }

    @property
    def materialized(self):
        events = self.last.get_asset_materialization_events()
        return sorted(event.asset_key.path[-1] for event in events)

    def metadata(self, asset="orders"):
        event = self.instance.get_latest_materialization_event(dg.AssetKey(asset))
        return {key: value.value for key, value in event.asset_materialization.metadata.items()}


def rows(evaluation, table):
    """Without the line breaks that keep a table on the screen."""
    records = evaluation.metadata[table].records
    return [{key: cell.replace("\n", "") for key, cell in each.data.items()} for each in records]


def unwrapped(markdown):
    """Without the line breaks that keep an entry within an asset's Overview."""
    return " ".join(markdown.split())


def orders_that(action, **arguments):
    @dg.asset(**arguments)
    def orders():
        return action()

    return orders


@dg.asset(deps=["orders"])
def dashboard():
    pass


def span(first, last):
    """The tags of a run over a range of partitions."""
    prefix = "dagster/asset_partition_range"
    return {f"{prefix}_start": first, f"{prefix}_end": last}
