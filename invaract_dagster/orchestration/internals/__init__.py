"""Wraps the parts of Dagster that are private, so that an upgrade breaks only this package."""

from invaract_dagster.orchestration.internals.support import (
    DAGSTER,
    HAS_PARTITIONED_CHECKS,
    RUNS_PAST_SKIPPED_CHECKS,
    unsupported,
)

try:
    from invaract_dagster.orchestration.internals import definitions, storage
    from invaract_dagster.orchestration.internals.patches import (
        Events,
        PipesListener,
        Supervisor,
        supervise_steps,
    )
    from invaract_dagster.orchestration.internals.step import (
        RETRY_TAG,
        Step,
        running_asset_context,
        specs_in_job,
        step_of,
    )
    from invaract_dagster.orchestration.internals.values import ReturnedOutput
except ImportError as error:
    raise unsupported(str(error)) from error
