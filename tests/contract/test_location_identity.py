from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from invaract_dagster.contract import locations as at
from tests.support.locations import can_overlap

seeded = settings(derandomize=True, deadline=None, database=None)
SHOP = "jdbc:jdbc:postgresql://db.invalid/shop"


@pytest.mark.parametrize(
    ("one", "other", "proven", "possible"),
    [
        ("main.gold.orders", "MAIN.GOLD.ORDERS", True, True),
        ("main.gold.orders", "`main`.`gold`.`orders`", True, True),
        ("project:gold.orders", "project.gold.orders", True, True),
        ("main.gold.orders", "Main/gold/orders", False, True),
        ("main.gold.orders", "/main/gold/orders", False, False),
        ("gold/orders", "Gold/Orders", False, False),
        ("orders.csv", "Orders.csv", False, False),
        ("s3a://lake/batch_*/", "s3://lake/batch_*", True, True),
        (f"{SHOP}/APP.SALES", 'jdbc:postgresql://db.invalid/shop/"app"."sales" s', True, True),
        (f"{SHOP}/APP.SALES", f"{SHOP}2/APP.SALES", False, False),
    ],
)
def test_two_declared_locations(one, other, proven, possible):
    assert at.same_dataset(one, other) == proven
    assert at.may_be_same_dataset(one, other) == at.may_be_same_dataset(other, one) == possible


@pytest.mark.parametrize(
    ("declared", "actual", "below"),
    [
        ("exports/batch_*", "/lake/exports/batch_7/day=1", ("day=1",)),
        ("exports/batch_*", "/lake/exports/batch_*", ()),
        ("exports/batch_*", "/lake/exports/batch_2026??[01]*", ()),
        ("exports/batch_*", "/lake/exports/{batch_1,batch_2}", ()),
        ("exports/batch_*", "/lake/exports/{batch_1,payroll}", None),
        ("exports/batch_*", "/lake/exports/*", None),
        ("exports/batch_*", "/lake/exports/b*", None),
        ("exports/batch_*", "/lake/exports", None),
        ("exports/*1*", "/lake/exports/[12]", None),
        ("exports/*/a", "/lake/exports/x/y/a", None),
        ("exports/*/a", "/lake/exports/../a", None),
        ("exports/day_?", "/lake/exports/day_1", None),
        ("exports/day_[12]_*", "/lake/exports/day_[12]_a*", ()),
        ("exports/{a,b}", "/lake/exports/{a,b}", ()),
        ("*/orders", "/orders", None),
        ("dbfs:/lake/*", "/tmp/dbfs:/lake/a", None),
        ("*a" * 200 + "*b", "/" + "a" * 5000, None),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_pattern_matches_what_it_names_and_no_wider_glob(declared, actual, below):
    assert at.segments_below(declared, actual) == below


@seeded
@given(st.text("ab*", min_size=1, max_size=6), st.text("ab", min_size=1, max_size=6))
def test_a_star_means_what_it_does_in_a_shell(pattern, name):
    expected = fnmatchcase(name, pattern)
    assert at.covers(f"x/{pattern}", f"x/{name}") == expected
    assert can_overlap(f"x/{name}", f"x/{pattern}") == expected


def test_two_patterns_overlap_where_one_name_fits_both():
    assert can_overlap("x/a*c*", "x/*b*d")
    assert can_overlap("GOLD.orders_*", "gold.*_eu")
    assert not can_overlap("x/*.csv", "x/*.json")
    assert not can_overlap("x/*", "x/*/a")
    assert not can_overlap("gold.*", "gold/*")


def test_a_star_stays_within_one_part_of_a_tables_name():
    table = ("main", "gold", "orders_2026")
    assert all(at.table_matches(it, table) for it in ("GOLD.orders_*", "main/*/orders_*"))
    assert not any(at.table_matches(it, table) for it in ("main.*", "main*", "/gold/*"))


@pytest.mark.parametrize(
    "dbtable", ["APP.SALES", "APP.SALES s", "app.sales AS s", '"APP"."SALES" "s"', "[App].[Sales]"]
)
def test_a_jdbc_table_answers_to_its_name(dbtable):
    paths = [f"{SHOP}/{dbtable}"]
    for declared in (f"{SHOP}/APP.SALES", f"{SHOP[5:]}/app.sales", "APP.SALES", "sales", "app.s*"):
        assert at.name_matches(declared, None, paths)
        assert at.path_matches(declared, paths[0])
    for declared in (f"{SHOP}2/APP.SALES", "HR.SALES", "s", "/APP.SALES", "gold/sales"):
        assert not at.name_matches(declared, None, paths)


@pytest.mark.parametrize("dbtable", ["(SELECT 1) q", "a, b", "a JOIN b ON a.x = b.x", ""])
def test_a_query_names_no_table(dbtable):
    assert at.jdbc_table_name(dbtable) is None


def test_which_locations_a_query_can_read():
    assert all(at.may_be_in_database(it, SHOP) for it in (f"{SHOP}/APP.SALES", "APP.SALES"))
    elsewhere = (f"{SHOP}2/APP.SALES", "bronze/sales", "/sales", "sales.csv")
    assert not any(at.may_be_in_database(it, SHOP) for it in elsewhere)


def test_a_kafka_topic_answers_to_its_name():
    topic = ("kafka", "shop.orders"), ["kafka"]
    assert all(at.name_matches(it, *topic) for it in ("kafka", "shop.orders", "kafka/shop.*"))
    assert not at.name_matches("shop.refunds", *topic)


@pytest.mark.parametrize(
    ("location", "root", "path"),
    [
        ("gold/x/../orders", "s3a://dev/", "s3://dev/gold/orders"),
        ("../prod/orders", "/lake/dev", "/lake/dev/prod/orders"),
        ("orders", "file:///lake/x/../dev", "/lake/dev/orders"),
        ("orders", "/", "/orders"),
    ],
)
def test_a_relative_path_stays_under_the_root(location, root, path):
    assert at.under_root(location, root) == path
    assert not at.path_matches(path, f"/elsewhere/{path}")
