"""The constraints on a field's values.

Each kind of constraint is one class in `kinds.py`, which states what it allows as the conditions of
`conditions.py`. Proofs, the lint, checks on rows and stand-ins know only those conditions.
"""

from invaract_dagster.contract.constraints.fields import NOT_NULL as NOT_NULL
from invaract_dagster.contract.constraints.fields import FieldConstraint as FieldConstraint
from invaract_dagster.contract.constraints.fields import constraints_of as constraints_of
from invaract_dagster.contract.constraints.known_values import COMPARISONS as COMPARISONS
from invaract_dagster.contract.constraints.known_values import MIRRORED as MIRRORED
from invaract_dagster.contract.constraints.known_values import comparable as comparable
