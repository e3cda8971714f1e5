"""Runs a statement under the guard of a run that is for one day."""

from datetime import datetime, timedelta, timezone

import pytest

from invaract_dagster import ContractViolationError
from invaract_dagster.engines import available_engines
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.own_partitions import Dimension, OwnPartitions
from tests.support.writes import contract

OWN, OTHER = "2026-01-05", "2026-01-09"


def assert_only_its_own_day_passes(spark, table, write):
    """`write` is SQL with `{t}` and `{day}`, or a function of the session and the day."""

    def run(day):
        start = datetime.fromisoformat(OWN).replace(tzinfo=timezone.utc)
        days = Dimension(column="day", window=(start, start + timedelta(days=1)))
        settings = GuardSettings(own_partitions=(OwnPartitions(dimensions=(days,)),))
        held_to = contract((), location=table, saveMode="overwrite")
        with Guard([held_to], settings, engines=available_engines()):
            if isinstance(write, str):
                spark.sql(write.format(t=table, day=day))
            else:
                write(spark, day)

    with pytest.raises(ContractViolationError, match="another partition than the run's") as refusal:
        run(OTHER)
    assert OTHER not in refusal.value.report.to_record().model_dump_json()
    run(OWN)
