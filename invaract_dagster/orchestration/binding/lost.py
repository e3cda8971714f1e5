"""Lets a run's process know the assets whose contracts have gone since the code location loaded.

The run was planned with their checks. Dagster would fail it as a whole, with an error of its own,
if those were no longer defined. So they are defined again, and the steps of those assets fail.
"""

import hashlib
import json
from dataclasses import replace

import dagster as dg

from invaract_dagster.contract import parse_contract
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.orchestration.binding.model import Binding, binding_of, plain_value
from invaract_dagster.orchestration.binding.project import Project
from invaract_dagster.orchestration.internals.definitions import value_at_first_load

LOST_KEY = "invaract/lost_contract"
"""Marks such an asset, in a run's process only. Its value says whether it was enforced."""


def lost_since_load(project: Project) -> dict[dg.AssetKey, dg.AssetSpec]:
    """Return the marked spec of each asset that has a contract in the code server only."""
    if not (files := project.paths):
        return {}
    specs = {spec.key.to_user_string(): spec for spec in project.specs}
    bindings = {name: binding_of(spec) for name, spec in specs.items()}
    enforced = json.dumps({name: each.enforced for name, each in bindings.items() if each})
    # Several calls of `govern` may read one folder, each for assets of its own.
    call = hashlib.sha256(repr((files, min(specs, default=""))).encode()).hexdigest()[:16]
    earlier = value_at_first_load(f"invaract/bound_assets/{call}", enforced)
    return {
        specs[name].key: specs[name].merge_attributes(metadata={LOST_KEY: was_enforced})
        for name, was_enforced in (json.loads(earlier) if earlier != enforced else {}).items()
        if name in specs and not bindings[name]
    }


def was_enforced(spec: dg.AssetSpec) -> bool | None:
    """Return whether the asset's lost contract was enforced, or None if it has lost none."""
    mark = plain_value(spec.metadata.get(LOST_KEY))
    return mark if isinstance(mark, bool) and not binding_of(spec) else None


def stand_in_binding(spec: dg.AssetSpec) -> Binding | None:
    """Return a binding that gives an asset the checks of its lost contract. They never run."""
    if (enforced := was_enforced(spec)) is None:
        return None
    outputs = [{"name": "lost", "location": "lost"}]
    contract = parse_contract({"id": "lost", "version": "1.0", "outputs": outputs})
    binding = Binding(spec.key, contract, contract.outputs[0], GuardSettings())
    return replace(binding, enforced=enforced, partitions_def=spec.partitions_def)
