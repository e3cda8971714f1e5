"""What the property tests of our parsers share."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st


def seeded(examples):
    """The same examples in every run, however busy the machine is."""
    return settings(
        derandomize=True,
        deadline=None,
        database=None,
        max_examples=examples,
        suppress_health_check=[HealthCheck.too_slow],
    )


def made_of(*pieces, most=10):
    return st.lists(st.sampled_from(pieces), max_size=most).map("".join)
