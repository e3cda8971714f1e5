"""Adds the lint sensor, the governance job and its schedule to a project's definitions.

There is one of each in a process, and they learn what to lint from the asset graph. Dagster loads
an object once however often it is listed, so governed definitions can be merged.
"""

from collections.abc import Iterable
from typing import Any

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.governance.job import (
    contract_governance,
    contract_governance_schedule,
)
from invaract_dagster.orchestration.governance.sensor import contract_lint_sensor

_SENSOR = internals.never_copied(contract_lint_sensor)
_SCHEDULE = internals.never_copied(contract_governance_schedule)


def with_governance(defs: dg.Definitions) -> dg.Definitions:
    """Add the sensor, the job and the schedule, unless the user has defined one of that name."""
    instigators = [*(defs.sensors or ()), *(defs.schedules or ())]
    jobs = [*(defs.jobs or ()), *internals.targeted_jobs(defs)]
    return internals.with_fields(
        defs,
        sensors=_with(_SENSOR, defs.sensors, instigators),
        schedules=_with(_SCHEDULE, defs.schedules, instigators),
        jobs=_with(contract_governance, defs.jobs, jobs),
    )


def _with(ours: Any, listed: Iterable[Any] | None, defined: Iterable[Any]) -> list[Any]:
    theirs = [each for each in listed or () if each is not ours]
    is_taken = any(each is not ours and each.name == ours.name for each in defined)
    return theirs if is_taken else [*theirs, ours]
