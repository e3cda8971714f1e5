"""Turns the hashes of a plan into the fingerprints of the write that it feeds."""

import sys
from collections.abc import Mapping

from invaract_dagster.plan.fingerprints.expressions import Coverage
from invaract_dagster.plan.fingerprints.operators import hash_plan
from invaract_dagster.plan.operators import Operator
from invaract_dagster.writes.fingerprints import (
    HASH_VERSION,
    ColumnFingerprint,
    Fingerprints,
    hash_of,
)
from invaract_dagster.writes.model import IdentifyRead

_FILLED_BY_TABLE = hash_of("filled by the table")


def fingerprints_of(
    plan: Operator, positions: Mapping[str, int | None], identify: IdentifyRead, engine: str
) -> Fingerprints:
    """Hash a write. `positions` says where each written column stands among the plan's."""
    coverage = Coverage()
    hashed = hash_plan(plan, identify, coverage)
    hashes = hashed.columns
    columns = (
        ColumnFingerprint(name=name, hash=_FILLED_BY_TABLE if at is None else hashes[at])
        for name, at in positions.items()
        if hashes  # a DELETE writes no column
    )
    return Fingerprints(
        version=HASH_VERSION,
        engine=engine,
        python="{}.{}".format(*sys.version_info) if coverage.has_python else None,
        rows=hashed.rows,
        columns=tuple(columns),
        not_covered=tuple(coverage.not_covered),
    )
