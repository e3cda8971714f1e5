"""`enforce`: hold Beam pipelines to a contract."""

from __future__ import annotations

from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.events import SinkSources
from invaract_dagster.guard import EngineHooks, Guard, GuardSettings, Mode
from invaract_dagster.guard.guard import ContractSource, open_guard
from invaract_dagster.guard.late_hooks import LateHooks
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch.tracking import ScratchSources
from invaract_dagster.policy import PolicySource
from invaract_dagster.verify import VerificationOptions


def _hooks() -> EngineHooks:
    from invaract_dagster.beam.hooks import BeamHooks

    return BeamHooks()


BEAM_ENGINE = LateHooks("apache_beam", _hooks)


def enforce(
    contract: ContractSource,
    *,
    org_policy: PolicySource | None = None,
    reject_undeclared_inputs: bool = False,
    reject_undeclared_fields: bool = False,
    role_consistency: bool = False,
    strict_nullability: bool = False,
    mode: Mode = "enforce",
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
) -> Guard:
    """Verify each pipeline before it runs, from now until the returned guard is closed.

    One violation raises `ContractViolationError`, and nothing runs. The arguments are those of
    `invaract_dagster.spark.enforce`; Beam shows no lineage, so `role_consistency` refuses it all.
    """
    options = VerificationOptions(
        reject_undeclared_inputs=reject_undeclared_inputs,
        reject_undeclared_fields=reject_undeclared_fields,
        role_consistency=role_consistency,
        strict_nullability=strict_nullability,
    )
    settings = GuardSettings.from_arguments(options, mode, org_policy, sinks, scratch, root)
    return open_guard(contract, location_map(locations), settings, [BEAM_ENGINE])
