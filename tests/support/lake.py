"""Contracts and a policy on disk, and the means to tick the sensor and run governance."""

import asyncio

import dagster as dg
import yaml
from dagster._core.event_api import PartitionKeyFilter
from dagster._core.loader import LoadingContextForTest

from tests.support.shop import ID, write

TYPES_REQUIRED = {"id": "typed", "type": "require_dataset_type"}


def contract(name, reads=None, *, type="DATA_ASSET", **output):
    """Of the output `gold/<name>`. `reads` maps each input under `gold/` to its type."""
    inputs = [
        {"name": each, "location": f"gold/{each}", "type": role}
        for each, role in (reads or {}).items()
    ]
    declared = {"name": name, "location": f"gold/{name}", "schema": ID, **output}
    outputs = [{**declared, "type": type} if type else declared]
    return {"id": f"{name}_job", "version": "1.0", "inputs": inputs, "outputs": outputs}


def save(path, document):
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(document))
    return path


def writer(name, reads=(), **arguments):
    """An asset that makes a good write."""

    @dg.asset(name=name, **{"deps": list(reads), **arguments})
    def asset():
        write(name, reads=[f"gold/{each}" for each in reads] or ["landing/files"])

    return asset


def status(evaluation):
    return "passed" if evaluation.passed else evaluation.severity.value


def statuses(evaluations):
    return {name: status(each) for name, each in evaluations.items()}


def shown_lint(instance, asset):
    return shown_result(instance, asset, "contract_lint")


def shown_status(instance, asset="orders", check="contract_output", partition=None):
    shown = shown_result(instance, asset, check, partition)
    return shown if shown in (None, "in progress") else status(shown)


def shown_result(instance, asset, check, partition=None):
    """The result that the UI shows, by Dagster's own rules: None if it has none to show."""
    key = dg.AssetCheckKey(dg.AssetKey(asset), check)
    only = [PartitionKeyFilter(key=partition)] if partition else []
    latest = instance.event_log_storage.get_latest_asset_check_execution_by_key([key], *only)
    record = latest.get(key)

    async def shown():
        context = LoadingContextForTest(instance)
        state = (await record.resolve_status(context)).value
        if state == "IN_PROGRESS":
            return "in progress"
        is_current = await record.targets_latest_materialization(context)
        return record.evaluation if is_current and state in ("SUCCEEDED", "FAILED") else None

    return record and asyncio.run(shown())


class Sensor:
    """Ticks as the daemon does: it keeps the cursor, and stores what is reported."""

    def __init__(self, defs, instance):
        self.defs, self.instance, self.cursor = defs, instance, None

    def tick(self, store=True):
        context = dg.build_sensor_context(self.instance, self.cursor, definitions=self.defs)
        self.last = self.defs.resolve_sensor_def("contract_lint_sensor").evaluate_tick(context)
        self.cursor = self.last.cursor
        for event in self.last.asset_events if store else ():
            self.instance.report_runless_asset_event(event)
        return {each.asset_key.to_user_string(): each for each in self.last.asset_events}


def run_governance(defs, instance):
    """The result of the run, and its summary."""
    job = defs.resolve_job_def("contract_governance")
    result = job.execute_in_process(instance=instance, raise_on_error=False)
    if result.success:
        (event,) = (each for each in result.all_events if each.is_successful_output)
        return result, event.step_output_data.metadata["summary"].value
    failure = result.failure_data_for_node("audit_contracts").user_failure_data
    return result, failure.metadata["summary"].value
