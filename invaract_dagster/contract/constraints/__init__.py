"""The constraints on a field's values.

Each kind of constraint is one class in `kinds.py`, which states what it allows as the conditions of
`conditions.py`. Proofs, the lint, checks on rows and stand-ins know only those conditions.
"""

from invaract_dagster.contract.constraints.conditions import Allowed
from invaract_dagster.contract.constraints.fields import NOT_NULL, FieldConstraint, constraints_of
from invaract_dagster.contract.constraints.known_values import COMPARISONS, MIRRORED, comparable

__all__ = [
    "COMPARISONS",
    "MIRRORED",
    "NOT_NULL",
    "Allowed",
    "FieldConstraint",
    "comparable",
    "constraints_of",
]
