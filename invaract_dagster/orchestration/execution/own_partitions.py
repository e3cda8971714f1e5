"""Describes the partitions that a step is for, so that its guard can compare writes with them."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

import dagster as dg

from invaract_dagster.errors import logged_and_ignored
from invaract_dagster.orchestration.binding.model import plain_value
from invaract_dagster.orchestration.internals import Step
from invaract_dagster.writes.own_partitions import Dimension, OwnPartitions

PARTITION_COLUMN_KEY = "partition_expr"
"""The metadata in which Dagster's own IO managers look for the column of an asset's partitions."""
OTHER_PARTITIONS_KEY = "invaract/replaces_other_partitions"

_PLAIN_COLUMN = re.compile(r"""\s*(?:(\w+)|`([^`]+)`|"([^"]+)")\s*""")


def own_partitions(step: Step, spec: dg.AssetSpec, output: str | None) -> tuple[OwnPartitions, ...]:
    """Return the partitions of the asset that the step is for, or nothing if it has none."""
    dimensions: tuple[Dimension, ...] = ()
    # A run's tags can hold a key that the asset does not have, which Dagster lets it run with.
    with logged_and_ignored("could not read the partitions of a run"):
        dimensions = _dimensions(step, spec)
    on_purpose = plain_value(spec.metadata.get(OTHER_PARTITIONS_KEY)) is True
    own = OwnPartitions(dimensions=dimensions, output=output, may_replace_others=on_purpose)
    return (own,) if dimensions else ()


def _dimensions(step: Step, spec: dg.AssetSpec) -> tuple[Dimension, ...]:
    definition = spec.partitions_def
    keys = [key for key in step.partitions_of(definition) if key]
    if not (definition and keys):
        return ()
    columns = plain_value(spec.metadata.get(PARTITION_COLUMN_KEY))
    with dg.partition_loading_context(dynamic_partitions_store=step.instance):
        if not isinstance(definition, dg.MultiPartitionsDefinition):
            return (_dimension(definition, keys, columns),)
        named = columns if isinstance(columns, Mapping) else {}
        split = [definition.get_partition_key_from_str(key).keys_by_dimension for key in keys]
        dimensions = []
        for each in definition.partitions_defs:
            own = list(dict.fromkeys(key[each.name] for key in split))
            dimensions.append(_dimension(each.partitions_def, own, named.get(each.name), each.name))
        return tuple(dimensions)


def _dimension(
    definition: dg.PartitionsDefinition[str],
    keys: Sequence[str],
    expression: object,
    name: str | None = None,
) -> Dimension:
    # An expression such as `to_date(ts)` does not say what a value of the column means.
    plain = _PLAIN_COLUMN.fullmatch(expression) if isinstance(expression, str) else None
    column = plain[plain.lastindex or 0].lower() if plain else None
    # A lone first partition is not all of them: the next run would delete it.
    is_range = len(keys) > 1
    if not isinstance(definition, dg.TimeWindowPartitionsDefinition):
        own = set(keys)
        others = tuple(key for key in definition.get_partition_keys() if key not in own)
        return Dimension(
            name=name,
            column=column,
            keys=tuple(keys),
            other_keys=() if column else others,
            covers_all=is_range and not others,
        )
    first, last = keys[0], keys[-1]
    window = definition.time_window_for_partition_key
    return Dimension(
        name=name,
        column=column,
        window=(window(first).start, window(last).end),
        key_format=definition.fmt,
        keys=(first, last),
        covers_all=is_range
        and first == definition.get_first_partition_key()
        and last == definition.get_last_partition_key(),
    )
