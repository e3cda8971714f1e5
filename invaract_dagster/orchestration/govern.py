"""Holding a project's ordinary assets to their contracts."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import dagster as dg

from invaract_dagster.contract.references import LocationSource, location_map
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.events import SinkSources
from invaract_dagster.guard import GuardSettings, Mode
from invaract_dagster.guard.root import RootSource
from invaract_dagster.guard.scratch import ScratchSources
from invaract_dagster.memory import without_full_collections
from invaract_dagster.orchestration import internals
from invaract_dagster.orchestration.dry_run import DryRun
from invaract_dagster.orchestration.governance.definitions import with_governance
from invaract_dagster.orchestration.governor import (
    Governor,
    UnboundOutputWarning,
    missing_checks,
    specs_of,
    with_specs,
)
from invaract_dagster.orchestration.project import (
    Project,
    pinned_policy,
    read_policy,
)
from invaract_dagster.orchestration.sources import (
    ContractSources,
    pinned_sources,
)
from invaract_dagster.orchestration.step import guard_bound_steps
from invaract_dagster.orchestration.webserver import Webserver
from invaract_dagster.policy import PolicySource
from invaract_dagster.verify import VerificationOptions

__all__ = ["UnboundOutputWarning", "govern"]


@without_full_collections()
def govern(
    defs: dg.Definitions,
    contracts: ContractSources = (),
    *,
    org_policy: PolicySource | None = None,
    sinks: SinkSources = None,
    scratch: ScratchSources = None,
    locations: LocationSource = None,
    root: RootSource = None,
    webserver_url: str | None = None,
    webserver_headers: Mapping[str, str] | None = None,
    reject_undeclared_inputs: bool = False,
    reject_undeclared_fields: bool = False,
    role_consistency: bool = False,
    strict_nullability: bool = False,
    mode: Mode = "enforce",
    dry_run: bool = False,
    drafts: str | os.PathLike[str] | None = None,
) -> dg.Definitions:
    """New definitions, in which each asset that writes a contract's output is held to it.

    An asset is bound to the output named like the last part of its key, or to the one in its
    `"invaract/output"` metadata. It gains the contract as metadata, a guard around its step and
    the contract checks. `contracts` is a file, a folder, a `Contract` or a list of them.

    With `root`, a relative path in a contract or in `scratch` means that path under the root and
    no other. It may be a `dagster.EnvVar`, which is read as the definitions load.

    With `dry_run`, each asset that has no contract runs as usual, with nothing blocked, and its
    materialization shows a draft of one. `drafts` names a folder in which to save those too.

    The definitions gain `contract_lint_sensor`, and `contract_governance` with its schedule. Given
    `webserver_url`, the lint takes in the contracts of the other code locations; a value in
    `webserver_headers` may be a `dagster.EnvVar`.
    """
    if not isinstance(defs, dg.Definitions):
        raise ConfigurationError(
            f"govern takes a dagster.Definitions, not {type(defs).__name__}. Pass "
            "Definitions(assets=[...]), or call govern inside your @definitions function."
        )
    options = VerificationOptions(
        reject_undeclared_inputs=reject_undeclared_inputs,
        reject_undeclared_fields=reject_undeclared_fields,
        role_consistency=role_consistency,
        strict_nullability=strict_nullability,
    )
    server = Webserver(webserver_url, webserver_headers or {}) if webserver_url else None
    project = Project(
        tuple(pinned_sources(contracts)), pinned_policy(org_policy), server, location_map(locations)
    )
    policy = read_policy(project.policy_layers)
    settings = GuardSettings.from_arguments(options, mode, policy, sinks, scratch, root)
    folder = Path(drafts).absolute() if drafts else None
    mark = DryRun.of(settings.scratch, folder, settings.root) if dry_run else None
    jobs = [*(defs.jobs or ()), *internals.targeted_jobs(defs)]
    governor = Governor(project, project.load_contracts(), settings, mark, jobs)

    assets, checks = list(defs.assets or ()), list(defs.asset_checks or ())
    assets += _only_targeted(defs, [*assets, *checks])
    last_cacheable = next(filter(internals.is_cacheable, reversed(assets)), None)
    changed = governor.changed_specs([*assets, *checks], is_last=last_cacheable is None)
    assets = [
        internals.when_built(each, partial(governor.built_late, is_last=each is last_cacheable))
        if internals.is_cacheable(each)
        else with_specs(each, changed)
        for each in assets
    ]
    checks = [with_specs(each, changed) for each in checks]
    guard_bound_steps()
    checks += missing_checks([*assets, *checks])
    return with_governance(internals.with_fields(defs, assets=assets, asset_checks=checks))


def _only_targeted(defs: dg.Definitions, listed: Sequence[object]) -> list[dg.AssetsDefinition]:
    """Dagster also loads an asset that only a schedule's or a sensor's `target` names."""
    known = {spec.key for asset in listed for spec in specs_of(asset)}
    targeted = dict.fromkeys(internals.targeted_assets(defs))
    return [asset for asset in targeted if asset.keys and known.isdisjoint(asset.keys)]
