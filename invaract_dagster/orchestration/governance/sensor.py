"""The sensor that keeps each asset's `contract_lint` check showing today's finding."""

import json
import time
from typing import Annotated

import dagster as dg

from invaract_dagster.errors import ConfigurationError
from invaract_dagster.memory import without_full_collections
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.governance.findings import Weight
from invaract_dagster.orchestration.governance.lint_check import findings_on, lint_result
from invaract_dagster.orchestration.governance.lost import lost_contracts, lost_result
from invaract_dagster.orchestration.governance.recorded import InstanceEvidence, changes_since
from invaract_dagster.orchestration.governance.review import Review
from invaract_dagster.orchestration.governance.shown import ShownResults
from invaract_dagster.orchestration.governance.survey import Survey, digest, take_survey
from invaract_dagster.text import counted, printable
from invaract_dagster.verify.stored import AddedIn, Stored, UnreadableRecordError

# Dagster ends a tick after 60 seconds, and its daemon stores the results one by one.
_MOST_SECONDS = 35
_MOST_RESULTS = 2_500


class _Cursor(Stored):
    """It only spares a lint that would find the same again, and is of one size for any project."""

    fingerprint: str = ""
    checksum: Annotated[int, AddedIn(2)] = 0
    """The `ShownResults.checksum` that the instance has while it shows today's findings."""
    resume_at: Annotated[int, AddedIn(2)] = 0
    """How many assets the ticks so far got through, or 0 once they have been through them all."""
    evidence_position: int | None = None
    """How far the event log is accounted for; None while no guarantee uses evidence."""


@dg.sensor(default_status=dg.DefaultSensorStatus.RUNNING, minimum_interval_seconds=30)
def contract_lint_sensor(context: dg.SensorEvaluationContext) -> dg.SensorResult:
    """Lints the contracts, and reports on each asset whose check does not show today's finding."""
    if context.repository_def is None:
        raise ConfigurationError(
            "contract_lint_sensor needs the asset graph. "
            "Pass definitions=defs to build_sensor_context."
        )
    return _tick(context, context.repository_def.asset_graph)


@without_full_collections()
def _tick(context: dg.SensorEvaluationContext, graph: "dg.AssetGraph") -> dg.SensorResult:
    deadline = time.monotonic() + _MOST_SECONDS
    instance = context.instance
    cursor = _read(context.cursor)
    survey = take_survey(internals.specs_in_graph(graph))
    lost = lost_contracts(instance, survey, graph.materializable_asset_keys)
    evidence = InstanceEvidence(instance)
    shown = ShownResults(evidence.history, survey, lost)
    fingerprint = digest([survey.fingerprint, lost])
    is_settled = not (cursor.resume_at or shown.has_gaps) and shown.checksum == cursor.checksum
    is_unchanged = is_settled and fingerprint == cursor.fingerprint
    if is_unchanged and (quiet := _past_unrelated_events(instance, survey, cursor)):
        return dg.SensorResult(skip_reason="Nothing has changed.", cursor=_text(quiet))

    review = Review(survey, evidence)
    review.add_lost(lost)
    for finding, keys in review.findings.items():
        if keys.isdisjoint(review.bindings) and finding.weight is not Weight.NOTE:
            context.log.warning(printable(f"[{finding.weight.value}] {finding.message}"))
    reports_all = not cursor.fingerprint
    if not (cursor.resume_at and fingerprint == cursor.fingerprint):
        position = evidence.position if review.uses_evidence else None
        cursor = _Cursor(fingerprint=fingerprint, evidence_position=position)

    remaining = [*lost, *sorted(review.bindings, key=review.has_no_problem)][cursor.resume_at :]
    news, checksum, done = [], cursor.checksum, 0
    for key in remaining:
        result = _result(instance, review, key)
        checksum += shown.weight_in_checksum(result)
        if reports_all or not shown.shows(result):
            target = evidence.history.preloaded_materialization(key)
            news.append(internals.as_evaluation(result, target))
        done += 1
        if len(news) >= _MOST_RESULTS or time.monotonic() > deadline:
            break
    left = len(remaining) - done
    progress = {"checksum": checksum, "resume_at": cursor.resume_at + done if left else 0}
    rest = f" The next tick goes on with {counted(left, 'asset')}." if left else ""
    return dg.SensorResult(
        asset_events=[*news],
        # Dagster calls any tick without a run skipped, and would say that this one was empty.
        skip_reason=f"Linted, with a new result for {counted(len(news), 'asset')}.{rest}",
        cursor=_text(cursor.model_copy(update=progress)),
    )


def _result(instance: dg.DagsterInstance, review: Review, key: dg.AssetKey) -> dg.AssetCheckResult:
    if key not in review.bindings:
        return lost_result(key)
    return lint_result(review.bindings[key], findings_on(instance, review, key))


def _past_unrelated_events(
    instance: dg.DagsterInstance, survey: Survey, cursor: _Cursor
) -> _Cursor | None:
    """The cursor, moved on; or None if there is new evidence that a guarantee would use."""
    if cursor.evidence_position is None:
        return cursor
    changed, position = changes_since(instance, cursor.evidence_position, set(survey.asset_keys))
    return None if changed else cursor.model_copy(update={"evidence_position": position})


def _text(cursor: _Cursor) -> str:
    return json.dumps(cursor.to_json())


def _read(cursor: str | None) -> _Cursor:
    try:
        return _Cursor.from_json(cursor)
    except UnreadableRecordError:
        return _Cursor()
