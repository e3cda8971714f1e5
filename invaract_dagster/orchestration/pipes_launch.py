"""Keeps a job's terms within the limit that a platform puts on launch parameters."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import dagster as dg
from dagster_pipes import encode_param

from invaract_dagster.orchestration import internals
from invaract_dagster.patching import Function, Patch, Patches
from invaract_dagster.pipes.protocol import KEY

# ECS has the lowest limit, and it covers the command and the other variables too.
_ECS_LIMIT = 8_192
_MOST_CHARACTERS = 7_000


def _inject_context(
    original: Function, injector: object, context: Mapping[str, Any], *more: Any, **kw: Any
) -> Any:
    terms = context["extras"].get(KEY)
    if isinstance(terms, dict) and len(encode_param(context)) > _MOST_CHARACTERS:
        contracts = [_without_field_descriptions(each) for each in terms.get("contracts", ())]
        context = {
            **context,
            "extras": {**context["extras"], KEY: {**terms, "contracts": contracts}},
        }
        if (size := len(encode_param(context))) > _MOST_CHARACTERS:
            dg.get_dagster_logger().warning(
                f"With its contracts, the Pipes context of this job takes {size:,} characters of "
                f"its launch parameters, and Amazon ECS allows {_ECS_LIMIT:,} for them all. If the "
                "launch fails, give the Pipes client a context_injector that stores the context, "
                "such as PipesS3ContextInjector."
            )
    return original(injector, context, *more, **kw)


def _without_field_descriptions(contract: Mapping[str, Any]) -> dict[str, Any]:
    """They decide no verdict, and are most of a well documented contract."""

    def field(declared: Mapping[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in declared.items() if key != "description"}
        return kept | (
            {"properties": list(map(field, it))} if (it := kept.get("properties")) else {}
        )

    def dataset(declared: Mapping[str, Any]) -> dict[str, Any]:
        schema = declared.get("schema") or {}
        fields = list(map(field, schema.get("fields", ())))
        return {**declared, **({"schema": {**schema, "fields": fields}} if fields else {})}

    sides = (side for side in ("inputs", "outputs") if side in contract)
    return {**contract, **{side: list(map(dataset, contract[side])) for side in sides}}


LAUNCH_LIMIT = Patches(
    internals.DAGSTER,
    [
        Patch(
            dg.PipesEnvContextInjector, "inject_context", ("self", "context_data"), _inject_context
        )
    ],
    "steps",
)
