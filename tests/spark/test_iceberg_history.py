"""Reading an Iceberg table's history on a server with a clock of its own."""

import time

import pytest

from invaract_dagster.spark.iceberg import IcebergHistory
from invaract_dagster.writes.model import ObservedDataset


@pytest.mark.parametrize(("behind", "lag"), [(60, 60), (-60, 0)])
def test_only_a_clock_that_is_behind_is_made_up_for(behind, lag):
    def rows(_):
        return [{"now_ms": round((time.time() - behind) * 1000)}]

    assert IcebergHistory(ObservedDataset(), rows).clock_lag() == pytest.approx(lag, abs=5)
