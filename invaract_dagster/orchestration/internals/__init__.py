"""Wraps the parts of Dagster that are private, so that an upgrade breaks only this package."""

from invaract_dagster.orchestration.internals.support import (
    DAGSTER,
    HAS_PARTITIONED_CHECKS,
    RUNS_PAST_SKIPPED_CHECKS,
    unsupported,
)

try:
    from invaract_dagster.orchestration.internals.definitions import (
        definitions_below,
        is_cacheable,
        is_materializable,
        is_one_op,
        job_over_asset_graph,
        may_leave_out_outputs,
        never_copied,
        source_asset_spec,
        source_asset_with,
        specs_in_graph,
        specs_in_resolved_job,
        targeted_assets,
        targeted_jobs,
        when_built,
        with_blocking,
        with_fields,
    )
    from invaract_dagster.orchestration.internals.patches import (
        Events,
        PipesListener,
        Supervisor,
        supervise_steps,
    )
    from invaract_dagster.orchestration.internals.records import (
        CheckExecution,
        as_evaluation,
        evaluated_check,
        executions_by_check,
        has_partition,
        last_evaluation,
        latest_executions,
        latest_materializations,
        newest_events,
        notes_of_run,
        partitions_of_run,
        planned_assets,
        report_in_run,
        run_began_at,
        unfinished_runs,
        wipe_times,
        with_metadata,
    )
    from invaract_dagster.orchestration.internals.step import (
        RETRY_TAG,
        Step,
        running_asset_context,
        specs_in_job,
        step_of,
    )
except ImportError as error:
    raise unsupported(str(error)) from error
