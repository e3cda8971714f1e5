"""The run of a partitioned asset replaces its own partitions, and leaves the others alone."""

import json

import dagster as dg
import pytest

from invaract_dagster.writes.model import Column, RowChange
from invaract_dagster.writes.selection import ValueTest
from tests.support.shop import orders_that, span
from tests.support.writes import cases, contract, observed, submit, with_target

DAILY = dg.DailyPartitionsDefinition("2026-01-01", end_date="2026-01-08")
HOURLY = dg.HourlyPartitionsDefinition("2026-01-01-00:00", end_date="2026-01-09-00:00")
IN_NEW_YORK = dg.HourlyPartitionsDefinition(
    "2025-11-01-00:00", end_date="2026-01-09-00:00", timezone="America/New_York"
)
WEEKLY = dg.WeeklyPartitionsDefinition("2026-01-04", end_date="2026-04-05")
MONTHLY = dg.MonthlyPartitionsDefinition("2026-01-01", end_date="2026-06-01")
DAY_FIRST = dg.DailyPartitionsDefinition("01.01.2026", end_date="01.03.2026", fmt="%d.%m.%Y")
REGIONS = dg.StaticPartitionsDefinition(["eu", "us"])
TENANTS = dg.DynamicPartitionsDefinition(name="tenants")
BOTH = dg.MultiPartitionsDefinition({"day": DAILY, "region": REGIONS})
FIRST, DAY, LAST = "2026-01-01", "2026-01-05", "2026-01-07"


def overwrite(folder="", keys=(), mode="static", where=None, **facts):
    """An overwrite of a folder below `orders`, or of the rows that pass the tests in `where`."""
    write = observed(
        f"/lake/orders/{folder}",
        reads=(),
        **{"save_mode": "overwrite", "partition_overwrite_mode": None if where else mode, **facts},
        partition_keys=keys,
    )
    return write.with_selection(where and (lambda: [[ValueTest(*each) for each in where]]))


def delete(*where):
    change = RowChange(has_condition=bool(where), only_inserts=False)
    return overwrite(
        "", ("day",), None, where, operation="delete", save_mode=None, row_change=change
    )


def verdict(
    shop, writes, partitions=DAILY, key=DAY, keys=("day",), column=None, metadata=(), **output
):
    """Run the asset, and return what its output check finds in the stored record."""
    fields = [{"name": each, "type": "string", "partitioned": True} for each in keys]
    schema = {"fields": [{"name": "id", "type": "long"}, *fields]}
    held_to = contract((), **{"name": "orders", "location": "orders", "schema": schema, **output})
    columns = (Column(name="id", type="long"), *(Column(name=it, type="string") for it in keys))

    def body():
        for write in writes:
            submit([with_target(write, columns=columns)])
        return dg.MaterializeResult()

    metadata = dict(metadata) | ({"partition_expr": column} if column else {})
    shop.load(orders_that(body, partitions_def=partitions, metadata=metadata), contracts=held_to)
    which = {"tags": span(*key)} if isinstance(key, tuple) else {"partition_key": key}
    succeeded, status = shop.run(**which).success, shop.statuses()["output"]
    assert succeeded == (status != "ERROR")
    return status


@cases(
    "write",
    {
        "overwrite": overwrite(keys=("day",)),
        "truncate": overwrite("", None, None, operation="truncate", save_mode=None),
        "delete": delete(),
    },
)
def test_replacing_the_whole_output_is_refused_unless_the_contract_says_so(shop, write):
    assert verdict(shop, [write], saveMode="overwrite") == "ERROR"
    assert "partitionOverwriteMode: static" in shop.evaluations()["output"].description
    refill = overwrite(keys=("day",))
    static = {"saveMode": "overwrite", "partitionOverwriteMode": "static"}
    assert verdict(shop, [write, refill], **static) == "passed"


@cases(
    "write, arguments, status",
    {
        "dynamic, with no mode declared": (overwrite(keys=("day",), mode="dynamic"), {}, "passed"),
        "no partitioned field": (overwrite(), {"keys": ()}, "passed"),
        "no partitioned field, but a column": (overwrite(), {"keys": (), "column": "id"}, "ERROR"),
        "creates the table": (overwrite(keys=("day",), target_exists=False), {}, "passed"),
        "a backfill of all": (overwrite(keys=("day",)), {"key": (FIRST, LAST)}, "passed"),
        "a backfill of some": (overwrite(keys=("day",)), {"key": (FIRST, DAY)}, "ERROR"),
        "a folder for each day": (overwrite(DAY, ("day",)), {"location": "orders/*"}, "passed"),
    },
)
def test_what_counts_as_the_whole_output(shop, write, arguments, status):
    assert verdict(shop, [write], **arguments) == status


def test_the_fix_for_an_unpartitioned_table_is_not_only_a_dynamic_overwrite(shop):
    assert verdict(shop, [overwrite(mode="dynamic")], keys=(), column="id") == "ERROR"
    assert "It has no partition keys" in shop.evaluations()["output"].description


@cases(
    "partitions, key, own, other",
    {
        "daily": (DAILY, DAY, "day=2026-01-05", "day=2026-01-04"),
        "compact": (DAILY, DAY, "day=20260105", "day=20260106"),
        "parts": (DAILY, DAY, "year=2026/month=01/day=5", "year=2026/month=02/day=05"),
        "its month": (DAILY, DAY, "month=2026-01-01", "month=2026-02"),
        "hourly": (HOURLY, f"{DAY}-03:00", f"at={DAY}-03%3A00", f"at={DAY}-04%3A00"),
        "an hour's day": (HOURLY, f"{DAY}-03:00", f"day={DAY}", "day=2026-01-06"),
        "day and hour": (HOURLY, f"{DAY}-03:00", f"day={DAY}/hour=3", "day=2026-01-06/hour=3"),
        "hour and day": (HOURLY, f"{DAY}-03:00", f"day={DAY}/hour=03", f"day={DAY}/hour=04"),
        "in UTC": (IN_NEW_YORK, f"{DAY}-22:00", "at=2026-01-06T03", "at=2026-01-06T04"),
        "clocks go back": (IN_NEW_YORK, "2025-11-02-01:00", "at=2025-11-02T01", "at=2025-11-02T02"),
        "weekly": (WEEKLY, "2026-01-11", "day=2026-01-17", "day=2026-01-18"),
        "monthly": (MONTHLY, "2026-02-01", "year=2026/month=2", "year=2026/month=3"),
        "a format": (DAY_FIRST, "05.01.2026", "day=05.01.2026", "day=01.05.2026"),
        "a range": (DAILY, ("2026-01-03", DAY), "day=2026-01-04", "day=2026-01-06"),
        "static": (REGIONS, "eu", "region=EU", "region=us"),
        "dynamic": (TENANTS, "acme", "tenant=acme", "tenant=initech"),
    },
)
def test_another_partitions_folder_is_a_warning_or_with_a_named_column_refused(
    shop, partitions, key, own, other
):
    shop.instance.add_dynamic_partitions("tenants", ["acme", "initech"])
    keys = [folder.partition("=")[0] for folder in own.split("/")]
    named = next(it for it in other.split("/") if it not in own.split("/")).partition("=")[0]
    for folder, column, status in (
        (own, named, "passed"),
        (other, None, "WARN"),
        (other, named, "ERROR"),
    ):
        assert verdict(shop, [overwrite(folder)], partitions, key, keys, column) == status


@cases(
    "location, folder, status",
    {
        "own": ("orders/at_*", "at_2026-01-05", "passed"),
        "other": ("orders/at_*", "at_2026-01-06", "WARN"),
        "own, nested": ("orders/*/*/*", "2026/01/05", "passed"),
        "other, nested": ("orders/*/*/*", "2026/01/06", "WARN"),
        "a column": ("orders/day=*", "day=2026-01-06", "WARN"),
        "the time of the run": ("orders/at_*", "at_20260106021500", "passed"),
        "no date": ("orders/batch_*", "batch_2025", "passed"),
    },
)
def test_a_dated_folder_of_a_pattern(shop, location, folder, status):
    assert verdict(shop, [overwrite(folder)], keys=(), location=location) == status


@cases(
    "write, status",
    {
        "own": (overwrite(f"day={DAY}/region=eu"), "passed"),
        "another region": (overwrite(f"day={DAY}/region=us"), "ERROR"),
        "another day": (overwrite("day=2026-01-06/region=eu"), "ERROR"),
        "every region": (overwrite(f"day={DAY}", ("region",)), "ERROR"),
        "the regions written": (overwrite(f"day={DAY}", ("region",), "dynamic"), "passed"),
    },
)
def test_each_dimension_is_compared(shop, write, status):
    key, keys = dg.MultiPartitionKey({"day": DAY, "region": "eu"}), ("day", "region")
    assert verdict(shop, [write], BOTH, key, keys, {"day": "day", "region": "region"}) == status
    assert verdict(shop, [write], BOTH, key, keys) == status.replace("ERROR", "WARN")


def where(*tests):
    return overwrite(keys=("day",), where=tests, is_selective_overwrite=True)


@cases(
    "writes, status",
    {
        "a window": ([where(("day", ">=", ("2026-01-03",)), ("day", "<=", (DAY,)))], "passed"),
        "a window before": ([where(("day", ">=", ("2026-01-03",)), ("day", "<", (DAY,)))], "ERROR"),
        "a list": ([where(("day", "in", ("2026-01-04", DAY)))], "passed"),
        "all the others": ([where(("day", "not in", (DAY,)))], "ERROR"),
        "not understood": ([where(("day", "unknown"))], "passed"),
        "another column": ([where(("id", "in", ("2026-01-04",)))], "passed"),
        "a delete of its own": ([delete(("day", "in", (DAY,)))], "passed"),
        "a delete of another": ([delete(("day", "in", ("2026-01-04",)))], "ERROR"),
        "a cut-off": ([delete(("day", "<", ("2025-12-01",)))], "passed"),
        "upkeep": (
            [where(("day", "in", (DAY,))), delete(("day", "in", ("2025-12-05",)))],
            "passed",
        ),
        "a later day": (
            [where(("day", "in", (DAY,))), delete(("day", ">", ("2026-01-06",)))],
            "ERROR",
        ),
    },
)
def test_a_condition_must_let_the_runs_own_partition_through(shop, writes, status):
    assert verdict(shop, writes, column="day") == status


@pytest.mark.parametrize("column", [None, "day"])
def test_the_other_partitions_value_is_in_no_event(shop, column):
    verdict(shop, [overwrite("day=2026-02-17")], column=column)
    verdict(shop, [where(("day", "in", ("2026-02-17",)))], column=column)
    runs = shop.instance.get_run_ids()
    logged = [dg.serialize_value(it) for run in runs for it in shop.instance.all_logs(run)]
    assert "OUTPUT_PARTITIONING_MISMATCH" in json.dumps(logged)
    assert "02-17" not in json.dumps(logged)


@pytest.mark.parametrize("column", [None, "day"])
def test_an_asset_may_say_that_it_replaces_other_partitions_but_not_all(shop, column):
    said = {"column": column, "metadata": {"invaract/replaces_other_partitions": True}}
    look_back = [overwrite("day=2026-01-04"), overwrite(f"day={DAY}")]
    assert verdict(shop, look_back, **said) == "passed"
    assert verdict(shop, [overwrite(keys=("day",))], **said) == "ERROR"
