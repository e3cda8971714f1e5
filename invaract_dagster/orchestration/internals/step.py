"""Reads a running step and its run, and logs to them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import dagster as dg
from dagster._core.events import EngineEventData
from dagster._core.execution.plan.utils import op_execution_error_boundary
from dagster._record import replace

from invaract_dagster.orchestration.internals.storage import as_evaluation, notes_of_run
from invaract_dagster.orchestration.internals.values import (
    LoadedInput,
    ReturnedOutput,
    loaded_inputs,
)

RETRY_TAG = "dagster/retry_on_asset_or_op_failure"

# The steps of one process nearly always belong to one run, and a large job is slow to read.
_last_launched: dict[str, Mapping[str, Sequence[str]]] = {}


class Step:
    """The running step, as far as this package needs it."""

    def __init__(self, context: dg.StepExecutionContext) -> None:
        self._context = context
        self.instance = context.instance
        self.run_id = context.run_id
        self.key = context.step.key
        self.dagsters_events: object = None
        """Dagster's own generator of the step's events, once the step is supervised."""
        self.returned_output: ReturnedOutput | None = None
        """The output that is being stored, or was stored last."""

    def loaded_inputs(self) -> list[LoadedInput]:
        return loaded_inputs(self._context, self.dagsters_events)

    def running_user_code(self) -> AbstractContextManager[None]:
        """Treat an error of the block as one of the op's, which its retry policy then covers."""
        context = self._context
        return op_execution_error_boundary(
            dg.DagsterExecutionStepExecutionError,
            msg_fn=lambda: f'Error occurred while computing an output of step "{self.key}":',
            step_context=context,
            step_key=self.key,
            op_name=context.op.name,
            op_def_name=context.op_def.name,
        )

    @property
    def is_retry(self) -> bool:
        return self._context.previous_attempt_count > 0

    @property
    def repository(self) -> dg.RepositoryDefinition | None:
        """The code location's definitions, or None if none launched the run, as in process."""
        return self._context._execution_data.repository_def

    @property
    def graph_of_location(self) -> dg.AssetGraph | None:
        """Every asset beside the step. A job of plain ops knows none unless it was launched."""
        if self._context.assets_def:
            graph = self._context.job_def.asset_layer.asset_graph
            return getattr(graph, "source_asset_graph", graph)
        return self.repository.asset_graph if self.repository else None

    @property
    def tags_of_plain_op(self) -> dict[str, str] | None:
        """The op's tags, or None if the step belongs to an asset or an asset check."""
        return None if self._context.assets_def else dict(self._context.op.tags)

    @property
    def checked_specs(self) -> list[dg.AssetSpec]:
        """The assets of the checks that the step is to evaluate."""
        asset, layer = self._context.assets_def, self._context.job_def.asset_layer
        keys = sorted({check.asset_key for check in asset.check_keys}) if asset else []
        return [layer.get(key).to_asset_spec() for key in keys if layer.has(key)]

    @property
    def identity(self) -> dict[str, str]:
        """The run and the step, as the attributes of an event."""
        context = self._context
        facts = {
            "dagster.runId": self.run_id,
            "dagster.jobName": context.job_name,
            "dagster.stepKey": context.step.key,
            "dagster.backfillId": context.run_tags.get("dagster/backfill"),
        }
        return {name: value for name, value in facts.items() if value}

    @property
    def is_in_graph(self) -> bool:
        return self._context.is_in_graph_asset

    @property
    def selected_specs(self) -> list[dg.AssetSpec]:
        """The specs that the step's asset definition is to materialize in this run."""
        asset = self._context.assets_def
        if asset is None or not asset.is_materializable:
            return []
        return [spec for spec in asset.specs if spec.key in asset.keys]

    @property
    def produced_keys(self) -> set[dg.AssetKey]:
        return set(self._context.get_output_asset_keys())

    @property
    def asset_keys(self) -> set[dg.AssetKey]:
        """Every asset of the step's asset definition, whether or not the run selected it."""
        asset = self._context.assets_def
        return set(asset.node_keys_by_output_name.values()) if asset else set()

    @property
    def covers_range(self) -> bool:
        return self._context.has_partitions and not self._context.has_partition_key

    def partitions_of(
        self, partitions: dg.PartitionsDefinition[str] | None
    ) -> Sequence[str | None]:
        context = self._context
        if partitions is None or not context.has_partitions:
            return [None]
        if context.has_partition_key:
            return [context.partition_key]
        with dg.partition_loading_context(dynamic_partitions_store=self.instance):
            return partitions.get_partition_keys_in_range(context.partition_key_range)

    def is_checked_elsewhere(self, check: dg.AssetCheckKey) -> bool:
        """Return whether another step of this run is to evaluate the check."""
        layer = self._context.job_def.asset_layer
        own = layer.get_selected_entity_keys_for_node(self._context.node_handle)
        is_planned = check in layer.asset_graph.asset_check_keys and check not in own
        return is_planned and not self.skips(check)

    def skips(self, check: dg.AssetCheckKey) -> bool:
        """Return whether Dagster will skip the check's step because an output was left out."""
        context, graph = self._context, self._context.job_def.asset_layer.asset_graph
        if self.is_in_graph or not context.assets_def or check not in graph.asset_check_keys:
            return False
        checks = graph.assets_def_for_key(check)
        checked = set() if checks.keys else {each.asset_key for each in checks.check_keys}
        return any(
            key in checked
            and not (
                context.op_def.output_def_named(name).is_required or context.has_seen_output(name)
            )
            for name, key in context.assets_def.keys_by_output_name.items()
        )

    def unpartitioned_events(
        self, result: dg.AssetCheckResult, materialization: dg.EventLogRecord | None
    ) -> tuple[dg.Output[None], dg.AssetCheckEvaluation]:
        """Return the events that Dagster makes of a result, for a run that has no partition.

        Dagster itself fails there, if the step has a partitioned check.
        """
        layer = self._context.job_def.asset_layer
        evaluation = as_evaluation(result, materialization)
        check = evaluation.asset_check_key
        is_blocking = layer.asset_graph.get(check).blocking
        output = dg.Output(None, output_name=layer.get_op_output_name(check))
        return output, replace(evaluation, blocking=is_blocking)

    def had_at_launch(self, check: dg.AssetCheckKey, op_names: Iterable[str]) -> bool:
        """Return whether the job had this check when the run was launched, selected or not.

        One of `op_names` would evaluate it. A job's snapshot shows only ops and their outputs.
        """
        run = self._context.dagster_run
        if check in (run.asset_check_selection or ()):
            return True
        launched = _launched_outputs(self.instance, run.job_snapshot_id)
        output = dg.AssetCheckSpec(check.name, asset=check.asset_key).get_python_identifier()
        return any(output in launched.get(name, ()) for name in op_names)

    def log_observation(self, observation: dg.AssetObservation) -> dg.DagsterEvent:
        return dg.DagsterEvent.asset_observation(self._context, observation)

    def log_check(self, evaluation: dg.AssetCheckEvaluation) -> dg.DagsterEvent:
        return dg.DagsterEvent.asset_check_evaluation(self._context, evaluation)

    def log(self, level: int, message: str) -> None:
        self._context.log.log(level, message)

    def captures_logger(self, name: str) -> bool:
        """Return whether `python_logs` in dagster.yaml brings this logger into the run's log."""
        return not {name, "root"}.isdisjoint(self.instance.managed_python_loggers)

    def log_note(self, message: str, metadata: Mapping[str, Any]) -> dg.DagsterEvent:
        return dg.DagsterEvent.engine_event(self._context, message, EngineEventData(metadata))

    def notes_by_asset(self, label: str) -> Mapping[str, list[Any]]:
        """Return what earlier steps logged under this label, as one list for each asset."""
        joined: dict[str, list[Any]] = defaultdict(list)
        for note in self._notes(label).values():
            for asset, items in note.items() if isinstance(note, dict) else ():
                joined[asset] += items
        return joined

    def _notes(self, label: str) -> dict[str, object]:
        """Return each step's last note with this label, also from a re-execution's parent runs."""
        notes: dict[str, object] = {}
        run: dg.DagsterRun | None = self._context.dagster_run
        run_again: set[str] = set()
        while run:
            for step_key, note in reversed(notes_of_run(self.instance, run.run_id, label)):
                if step_key not in run_again:
                    notes.setdefault(step_key, note)
            if not run.parent_run_id or not run.step_keys_to_execute:
                break
            run_again.update(run.step_keys_to_execute)
            run = self.instance.get_run_by_id(run.parent_run_id)
        return dict(reversed(notes.items()))

    def forbid_run_retry(self) -> None:
        """Tag the run so that it is not retried. Run retries ignore `Failure.allow_retries`."""
        self.instance.add_run_tags(self.run_id, {RETRY_TAG: "false"})


def _launched_outputs(
    instance: dg.DagsterInstance, snapshot_id: str | None
) -> Mapping[str, Sequence[str]]:
    """Return the outputs of each op of a stored job, as it was before the run's selection."""
    if snapshot_id is None:
        return {}
    if (outputs := _last_launched.get(snapshot_id)) is None:
        job = instance.get_job_snapshot(snapshot_id)
        if job and job.lineage_snapshot:
            job = instance.get_job_snapshot(job.lineage_snapshot.parent_snapshot_id) or job
        ops = job.node_defs_snapshot.op_def_snaps if job else ()
        outputs = {op.name: [each.name for each in op.output_def_snaps] for op in ops}
        _last_launched.clear()
        _last_launched[snapshot_id] = outputs
    return outputs


def running_asset_context() -> dg.AssetExecutionContext | None:
    """Return the running asset's context, or None where it is called as a plain function."""
    try:
        return dg.AssetExecutionContext.get()
    except dg.DagsterInvariantViolationError:
        return None


def step_of(context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext) -> Step:
    return Step(context.get_step_execution_context())


def specs_in_job(
    context: dg.AssetExecutionContext | dg.AssetCheckExecutionContext,
) -> list[dg.AssetSpec]:
    """Return the specs that this step materializes or checks, as `govern` left them."""
    checked = {check.asset_key for check in context.selected_asset_check_keys}
    keys = sorted({*context.op_execution_context.selected_asset_keys, *checked})
    return [context.job_def.asset_layer.get(key).to_asset_spec() for key in keys]
