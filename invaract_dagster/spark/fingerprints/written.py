"""Turns the hashes of a plan into the fingerprints of the write that it feeds."""

import sys
from collections.abc import Mapping

import pyspark

from invaract_dagster.spark.fingerprints.expressions import Coverage
from invaract_dagster.spark.fingerprints.operators import hash_plan
from invaract_dagster.spark.lineage.trace import TracedPlan
from invaract_dagster.writes.fingerprints import (
    HASH_VERSION,
    ColumnFingerprint,
    Fingerprints,
    hash_of,
)
from invaract_dagster.writes.model import IdentifyRead

_FILLED_BY_TABLE = hash_of("filled by the table")


def fingerprints_of(
    plan: TracedPlan, positions: Mapping[str, int | None], identify: IdentifyRead
) -> Fingerprints:
    """Hash a write. `positions` says where each written column stands among the plan's."""
    coverage = Coverage()
    hashed = hash_plan(plan, identify, coverage)
    hashes = hashed.hashes
    columns = (
        ColumnFingerprint(name=name, hash=_FILLED_BY_TABLE if at is None else str(hashes[at]))
        for name, at in positions.items()
        if hashes  # a DELETE writes no column
    )
    engine = "Spark Connect" if "line" in plan.root.fields else "Spark"
    return Fingerprints(
        version=HASH_VERSION,
        engine=f"{engine} {'.'.join(pyspark.__version__.split('.')[:2])}",
        python="{}.{}".format(*sys.version_info) if coverage.has_python else None,
        rows=hashed.rows,
        columns=tuple(columns),
        not_covered=tuple(coverage.not_covered),
    )
