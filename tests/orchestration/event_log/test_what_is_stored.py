"""What a step leaves in the event log: its size, and what a person reads there first."""

import dagster as dg
import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.verify import RecordedWrite
from invaract_dagster.writes.outcome import WriteOutcome
from tests.support.shop import GREEN, bad_write, describe, orders_that, rows, sales, span, write
from tests.support.writes import submit


def days(count):
    return [f"d{day:03}" for day in range(count)]


def write_day(day, outcome=None, **details):
    whole = describe(**details)
    target = whole.target.model_copy(update={"paths": (f"/lake/gold/orders/day={day}",)})
    submit([whole.model_copy(update={"target": target})], outcome=outcome)


def backfill(shop, count, body, **options):
    @dg.asset(
        partitions_def=dg.StaticPartitionsDefinition(days(count)),
        backfill_policy=dg.BackfillPolicy.single_run(),
    )
    def orders(context) -> None:
        for day in context.partition_keys:
            body(context, day)

    return shop.load(orders, **options).run(tags=span(days(count)[0], days(count)[-1]))


def each_day(_, day):
    write_day(day)


def each_day_reported_at_once(context, day):
    write_day(day)
    context.log_event(dg.AssetMaterialization("orders", partition=day))


def refused_on_the_last_day(context, day):
    write_day(day, column="wrong" if day == context.partition_keys[-1] else "id")


@pytest.mark.parametrize("body", [each_day, each_day_reported_at_once, refused_on_the_last_day])
def test_the_log_of_a_backfill_in_one_run_grows_with_its_partitions(shop, body):
    def logged(count):
        events = shop.instance.all_logs(backfill(shop, count, body).run_id)
        return sum(len(dg.serialize_value(each)) for each in events)

    assert logged(50) < 2.1 * logged(25)


def test_every_write_of_a_range_is_judged_again_under_a_new_contract(shop):
    assert backfill(shop, 5, each_day_reported_at_once).success
    assert "in 5 writes" in shop.evaluations()["output"].description
    asset = shop.defs.get_assets_def("orders")
    shop.run(dg.AssetSelection.all_asset_checks(), tags={"dagster/partition": "d001"})
    assert shop.statuses() == GREEN

    plain = orders_that(write, partitions_def=asset.partitions_def)
    shop.load(plain, contracts=sales(format="orc")).check_again()
    assert shop.statuses()["output"] == "ERROR"


def test_a_write_of_a_range_that_ends_after_its_partition_was_reported_is_stored_as_landed(shop):
    outcomes = []

    def body(context, day):
        for each in outcomes:
            each.land()
        outcomes[:] = [WriteOutcome()]
        write_day(day, outcomes[0])
        context.log_event(dg.AssetMaterialization("orders", partition=day))
        if day == context.partition_keys[-1]:
            outcomes[0].land()

    assert backfill(shop, 6, body).success
    assert shop.statuses() == GREEN


def test_a_glob_over_thousands_of_files_leaves_a_small_record_with_the_same_verdict(shop):
    whole = describe()
    files = [f"/lake/bronze/raw/{number:04}.parquet" for number in range(5000)]
    files.insert(1234, "/lake/control/calendar/days.parquet")
    read = whole.reads[0].model_copy(update={"paths": tuple(files)})
    assert (
        shop.load(orders_that(lambda: submit([whole.model_copy(update={"reads": (read,)})])))
        .run()
        .success
    )
    assert shop.statuses()["inputs"] == "passed"
    (stored,) = shop.metadata()["invaract/writes"]
    (kept,) = RecordedWrite.from_json(stored).write.reads
    assert (len(kept.paths), kept.omitted_paths) == (21, 4980)


def test_a_materialization_shows_which_column_comes_from_which(shop):
    shop.load(orders_that(write)).run()
    assert shop.metadata()["invaract/columns"].splitlines()[2:] == ["| id | raw.id |"]


@pytest.mark.parametrize(
    ("action", "lead"),
    [
        (bad_write, "Nothing was written. Contract sales@1.0.0 refused a write"),
        (
            lambda: write() or bad_write(),
            "The step's changes: write to /lake/gold/orders. Contract",
        ),
    ],
)
def test_the_first_line_of_a_refusal_says_what_was_written(shop, action, lead):
    failure = shop.load(orders_that(action)).run().failure_data_for_node("orders")
    assert lead in failure.error.message.splitlines()[0]


@pytest.mark.parametrize("mode", ["enforce", "warn"])
def test_a_write_to_the_wrong_place_shows_only_that(shop, mode):
    document = sales().to_document()
    only_orders = {**document, "outputs": document["outputs"][:1]}
    stray = orders_that(lambda: write("audit", column="when", reads=["other"]))
    result = shop.load(stray, contracts=parse_contract(only_orders), mode=mode).run()
    shown = rows(shop.evaluations()["output"], "violations")
    assert [each["type"] for each in shown] == ["OUTPUT_LOCATION_MISMATCH"]
    assert (shop.statuses()["inputs"], shop.statuses()["roles"]) == ("WARN", "WARN")
    if mode == "enforce":
        message = result.failure_data_for_node("orders").error.message
        assert message.count("error[") == 1
        assert "at the declared location it would have 3 violations" in message
