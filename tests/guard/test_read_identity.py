"""What stands in a fingerprint for a read that no contract declares."""

import pytest

from invaract_dagster.guard.fingerprints import _identify
from invaract_dagster.writes.model import ObservedDataset


def identity(location):
    place = {"paths": (location,)} if "/" in location else {"table": tuple(location.split("."))}
    return _identify([], lambda _: None, ObservedDataset(**place)).name


@pytest.mark.parametrize(
    ("one", "other", "is_same"),
    [
        ("gold.orders_202601", "gold.orders_202602", True),
        ("/lake/orders_2026.01.02", "/lake/orders_2026.01.03", True),
        ("/lake/orders_2026/01/02", "/lake/orders_2026/01/03", True),
        ("/lake/batch_7", "/lake/batch_8", True),
        ("/lake/orders/day=1/part-0.parquet", "/lake/orders", True),
        ("/lake/region=eu/orders", "/lake/region=us/orders", True),
        ("/lake/orders_*.csv", "/lake/rates_*.csv", False),
        ("gold.top_100", "gold.top_200", False),
    ],
)
def test_only_what_changes_with_each_run_is_left_out(one, other, is_same):
    assert (identity(one) == identity(other)) == is_same
