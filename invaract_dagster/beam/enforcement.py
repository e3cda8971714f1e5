"""`enforce`: hold Beam pipelines to a contract."""

from typing_extensions import Unpack

from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.events.sinks import SinkSources
from invaract_dagster.guard import Guard
from invaract_dagster.guard.guard import ContractSource, open_guard
from invaract_dagster.guard.late_hooks import LateHooks
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch.tracking import ScratchSources
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.guard.watcher import EngineHooks
from invaract_dagster.policy.loading import PolicySource
from invaract_dagster.verify.options import Mode, OptionKeywords, takes_options


def _hooks() -> EngineHooks:
    from invaract_dagster.beam.hooks import BeamHooks

    return BeamHooks()


BEAM_ENGINE = LateHooks("apache_beam", _hooks)


@takes_options
def enforce(
    contract: ContractSource,
    *,
    org_policy: PolicySource | None = None,
    mode: Mode = "enforce",
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    **options: Unpack[OptionKeywords],
) -> Guard:
    """Verify each pipeline before it runs, from now until the returned guard is closed.

    One violation raises `ContractViolationError`, and nothing runs.

    Args:
        contract: A contract, or the path of its file.
        org_policy, mode, sinks, scratch, locations, root, **options: As for `spark.enforce`.
            Beam shows no lineage, so `role_consistency` refuses every write.

    Example:
        >>> import apache_beam as beam
        >>> from invaract_dagster.contract import parse_contract
        >>> orders = {"name": "orders", "location": "gold/orders"}
        >>> contract = parse_contract({"id": "sales", "version": "1.0", "outputs": [orders]})
        >>> with enforce(contract), beam.Pipeline() as pipeline:
        ...     _ = pipeline | beam.Create(["a"]) | beam.io.WriteToText("gold/customers")
        Traceback (most recent call last):
        invaract_dagster.verify.refusal.ContractViolationError: Contract sales@1.0.0 refused ...
    """
    settings = GuardSettings.from_arguments(options, mode, org_policy, sinks, scratch, root)
    return open_guard(contract, location_map(locations), settings, [BEAM_ENGINE])
