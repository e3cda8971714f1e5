"""Permanent views: a contract may name the view, or the tables under it."""

import pytest

from invaract_dagster.verify import VerificationOptions, verify
from invaract_dagster.verify.context import with_views_as_reads
from invaract_dagster.writes.model import ObservedWrite
from tests.support.spark import fields, observe, verdicts
from tests.support.writes import contract

VIEWS = {
    "open": "SELECT id AS order_id, struct(cust, amt) AS detail, 1 AS one FROM vw.orders",
    "newest": "SELECT max(order_id) AS top FROM vw.open",
    "rates": "SELECT * FROM VALUES (1L, 0.5) AS t(id, rate)",
    "rated": "SELECT o.id, rate FROM vw.orders o JOIN vw.rates r ON o.id = r.id",
}


@pytest.fixture(scope="module")
def sql(lake):
    lake.sql("CREATE DATABASE vw")
    lake.orders.write.saveAsTable("vw.orders")
    for name, query in VIEWS.items():
        lake.sql(f"CREATE VIEW vw.{name} AS {query}")
    lake.sql("CREATE TEMP VIEW over_open AS SELECT order_id AS renamed FROM vw.open")
    yield lambda query: observe(lambda: lake.sql(query))
    lake.sql("DROP DATABASE vw CASCADE")


def routes(write):
    return [[each.table[-1] for each in (*read.views, read)] for read in write.reads]


def sources(write):
    return {
        column.name: sorted(
            ".".join((write.reads[it.read].table[-1], *it.path)) for it in column.sources
        )
        for column in write.lineage
    }


def naming(write, *names):
    return with_views_as_reads(write, lambda dataset: dataset.table[-1] in names)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("SELECT * FROM vw.open", [["open", "orders"]]),
        ("SELECT * FROM vw.newest", [["newest", "open", "orders"]]),
        ("SELECT * FROM over_open", [["open", "orders"]]),
        ("SELECT * FROM vw.rates", [["rates"]]),
        ("SELECT * FROM vw.rated", [["rated", "orders"], ["rated", "rates"]]),
        (
            "SELECT id FROM vw.orders WHERE id < (SELECT top FROM vw.newest)",
            [["orders"], ["newest", "open", "orders"]],
        ),
    ],
)
def test_each_read_lists_the_views_that_it_is_made_through(sql, query, expected):
    assert routes(sql(query)) == expected


def test_a_view_has_its_own_name_and_columns(sql):
    write = sql("SELECT one FROM vw.open")
    (view,) = write.reads[0].views
    assert (view.table, view.format) == (("spark_catalog", "vw", "open"), "view")
    assert [column.name for column in view.columns] == ["order_id", "detail", "one"]
    assert ObservedWrite.from_json(write.to_json()) == write


def test_lineage_speaks_of_whichever_the_contract_names(sql):
    write = sql("SELECT order_id, detail.cust, one FROM vw.open")
    of_table = {"order_id": ["orders.id"], "cust": ["orders.cust"], "one": []}
    of_view = {"order_id": ["open.order_id"], "cust": ["open.detail.cust"], "one": ["open.one"]}
    assert sources(write) == sources(naming(write, "orders")) == of_table
    assert sources(naming(write, "open")) == of_view
    assert sources(naming(write, "open", "orders"))["order_id"] == ["open.order_id", "orders.id"]


def test_a_view_of_values_is_a_source_and_hides_nothing(sql):
    write = sql("SELECT rate FROM vw.rates")
    assert (sources(write), write.opaque_sources) == ({"rate": ["rates.rate"]}, ())


def test_join_keys_follow_a_named_view(sql):
    write = sql("SELECT one FROM vw.open JOIN vw.rates ON order_id = id")
    for names, key in [((), "id"), (("open",), "order_id")]:
        ((left, right),) = naming(write, *names).join_keys
        assert (left.read, left.path, right.read, right.path) == (0, (key,), 1, ("id",))


STRICT = VerificationOptions(reject_undeclared_inputs=True, role_consistency=True)
OPEN = {"name": "open", "location": "vw.open", "schema": fields(order_id="long")}


@pytest.mark.parametrize(
    ("query", "verdict"),
    [
        ("SELECT one FROM vw.open", "Contradicts"),
        ("SELECT id FROM range(3) WHERE id IN (SELECT order_id FROM vw.open)", "Conforms"),
    ],
)
def test_a_view_has_a_role_of_its_own(sql, query, verdict):
    report = verify(contract([{**OPEN, "type": "CONTROL"}]), sql(query), STRICT)
    assert verdicts(report) == {"open": verdict}


def test_an_output_may_come_from_a_view_whose_table_is_declared_for_another(sql):
    table = {"name": "orders", "location": "vw.orders", "schema": fields(id="long")}
    write = sql("SELECT order_id FROM vw.open")
    for name, source in [("open", "open.order_id"), ("orders", "orders.id")]:
        output = {"name": "out", "location": "/nowhere/out", "derivedFrom": [name]}
        declared = contract([OPEN, table], outputs=[{**output, "schema": fields(order_id="long")}])
        report = verify(declared, write, STRICT)
        assert (report.violations, report.column_lineage) == ((), {"order_id": (source,)})


@pytest.mark.classic
def test_views_are_listed_where_lineage_cannot_be_drawn(sql, monkeypatch):
    monkeypatch.setattr("invaract_dagster.spark.classic.plans.queries.read_query", None)
    write = sql("SELECT * FROM vw.rated")
    assert write.unknown("lineage")
    assert routes(write) == [["rated", "orders"], ["rated", "rates"]]
