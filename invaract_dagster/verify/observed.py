"""The path at which release 0.1.0 had the parts of an `ObservedWrite`. See `writes.model`."""

from invaract_dagster.writes.model import *  # noqa: F403
from invaract_dagster.writes.model import UnverifiableReason

Obstacle = UnverifiableReason
