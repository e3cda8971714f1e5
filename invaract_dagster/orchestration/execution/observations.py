"""Builds the observation of an attempt, so that it opens with the verdict, contract and fix."""

from collections.abc import Mapping, Sequence
from typing import Any

import dagster as dg

from invaract_dagster.orchestration.binding.model import Binding, plain_value
from invaract_dagster.orchestration.checks.results import FIX_BY_OUTCOME, changes_lead
from invaract_dagster.orchestration.event_log.attempts import (
    CHANGES_KEY,
    OUTCOME_KEY,
    REASON_KEY,
    Outcome,
    first_violation,
)
from invaract_dagster.orchestration.markdown import check_description
from invaract_dagster.verify import Report

_FIXES = {
    **FIX_BY_OUTCOME,
    Outcome.NO_WRITE: "The asset's check contract_output says how to write or declare the output.",
}


def readable_observation(
    binding: Binding, partition: str | None, reports: Sequence[Report], metadata: Mapping[str, Any]
) -> dg.AssetObservation:
    """Return the observation that stores this metadata, with a description and its JSON last."""
    outcome = Outcome(metadata[OUTCOME_KEY])
    changes = plain_value(metadata.get(CHANGES_KEY))
    lead = changes_lead(changes if isinstance(changes, list) else ())
    # What the guard could not see or describe may have written after all.
    if not lead and any(each.blocked and not each.write.unknown("write") for each in reports):
        lead = "Nothing was written. "
    reason = f"{outcome.value.capitalize()}. {lead}{metadata.get(REASON_KEY, '')}"
    violation = first_violation(reports)
    fix = violation.remediation if violation else _FIXES.get(outcome, "")
    description = check_description(reason, fix, contract=binding.contract.reference)
    json_last = sorted(metadata.items(), key=lambda entry: _is_json(entry[1]))
    return dg.AssetObservation(binding.key, str(description), dict(json_last), partition)


def _is_json(value: object) -> bool:
    return isinstance(plain_value(value), dict | list)
