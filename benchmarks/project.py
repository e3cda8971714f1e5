"""The project that the Dagster benchmarks use: a tree of assets, with a contract file for each.

It imports invaract_dagster only where that is used, so that a baseline does not pay for it.
"""

import tempfile
from contextlib import contextmanager
from pathlib import Path

import dagster as dg

QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
CHECKS = ("inputs", "roles", "output", "lint")
CONTRACT = """\
id: t{number}
version: "1.0"
inputs:
- name: t{parent}
  location: {lake}/t{parent}
  schema:
    fields:
    - name: id
      type: long
outputs:
- name: t{number}
  location: {lake}/t{number}
  schema:
    fields:
    - name: id
      type: long
"""


@contextmanager
def contract_folder(size, lake="/lake"):
    """A new folder each time, so that no parse is reused."""
    with tempfile.TemporaryDirectory() as folder:
        for number in range(1, size + 1):
            text = CONTRACT.format(number=number, parent=number // 2, lake=lake)
            Path(folder, f"t{number}.yaml").write_text(text)
        yield Path(folder)


def assets(size, compute=lambda number: None):
    def asset(number):
        @dg.asset(name=f"t{number}", deps=[f"t{number // 2}"])
        def table() -> None:
            compute(number)

        return table

    return [asset(number) for number in range(1, size + 1)]


def empty_checks(asset):
    """One step of four checks that do nothing, and block as the contract checks do."""
    specs = [dg.AssetCheckSpec(name, asset=asset.key, blocking=name != "lint") for name in CHECKS]

    @dg.multi_asset_check(name=f"{asset.key.path[0]}_checks", specs=specs, can_subset=True)
    def checks():
        for name in CHECKS:
            yield dg.AssetCheckResult(check_name=name, passed=True)

    return checks


def observed_write(number, folder=""):
    from invaract_dagster.writes.model import Column, Engine, ObservedDataset, ObservedWrite

    def observed(path):
        return ObservedDataset(paths=(path,), columns=(Column(name="id", type="long"),))

    target, read = observed(f"/lake/t{number}{folder}"), observed(f"/lake/t{number // 2}")
    return ObservedWrite(engine=Engine(name="benchmark"), target=target, reads=(read,))


def recorded_writes(size):
    from invaract_dagster.verify import RecordedWrite

    for number in range(1, size + 1):
        name, write = f"t{number}", observed_write(number)
        yield RecordedWrite(contract_id=name, contract_version="1.0.0", output=name, write=write)


@contextmanager
def materialized_instance(size):
    """Dagster's default storage, SQLite on disk, with one recorded write for each asset."""
    with dg.instance_for_test() as instance:
        for record in recorded_writes(size):
            metadata = {"invaract/writes": [record.to_json()]}
            event = dg.AssetMaterialization(record.output, metadata=metadata)
            instance.report_runless_asset_event(event)
        yield instance
