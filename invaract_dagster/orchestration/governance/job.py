"""The governance job and its schedule."""

from collections.abc import Collection, Iterator, Sequence

import dagster as dg

from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.governance.audit import audit
from invaract_dagster.orchestration.governance.summary import summary

_NAME = "contract_governance"


def _build_job(
    specs: Sequence[dg.AssetSpec], materializable: Collection[dg.AssetKey]
) -> dg.JobDefinition:
    @dg.op(out=dg.Out(dg.Nothing))
    def audit_contracts(context: dg.OpExecutionContext) -> Iterator[object]:
        audited = audit(context.instance, specs, materializable)
        yield from audited.evaluations()
        metadata = {"summary": dg.MetadataValue.md(summary(audited))}
        if failure := audited.failure:
            raise dg.Failure(failure, metadata=metadata, allow_retries=False)
        yield dg.Output(None, metadata=metadata)

    @dg.job(
        name=_NAME,
        description="Lints the contracts, and verifies each asset's recorded writes against them.",
        executor_def=dg.in_process_executor,
        tags={internals.RETRY_TAG: "false"},
    )
    def governance() -> None:
        audit_contracts()

    return governance


contract_governance = internals.job_over_asset_graph(_NAME, _build_job)

contract_governance_schedule = dg.ScheduleDefinition(
    name=f"{_NAME}_schedule",
    job_name=_NAME,
    cron_schedule="0 6 * * *",
    execution_timezone="UTC",
    default_status=dg.DefaultScheduleStatus.RUNNING,
    description="Runs contract governance every day.",
)
