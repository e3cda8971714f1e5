"""The plain definition of overlap, which `LocationIndex` must agree with."""

from invaract_dagster.contract.locations import is_table_name, key_segments
from invaract_dagster.contract.patterns import segments_overlap


def can_overlap(one, other):
    """Return whether there is a dataset that both declared locations name."""
    return is_table_name(one) == is_table_name(other) and segments_overlap(
        key_segments(one), key_segments(other)
    )
