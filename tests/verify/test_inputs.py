"""Which inputs a write counts as reading, judged with no engine."""

import pytest

from invaract_dagster.verify import VerificationOptions, verify
from invaract_dagster.writes.model import Column, DriverRead, ObservedDataset, ViewColumn
from tests.support.writes import CAL, ORDERS, contract, observed, types_of

STRICT = VerificationOptions(reject_undeclared_inputs=True, role_consistency=True)
SO_FAR = {"name": "so_far", "location": "out", "optional": True}
DATABASE = "jdbc:postgresql://db.invalid/shop"


def typed(**types):
    return {"fields": [{"name": name, "type": it} for name, it in types.items()]}


def reading(**facts):
    write = observed()
    return write.model_copy(update={"reads": (write.reads[0].model_copy(update=facts),)})


def fetched(path, **facts):
    dataset = ObservedDataset(paths=(path,))
    return (DriverRead(**{"dataset": dataset, "values_taken": True, **facts}),)


def roles(report):
    return {each.dataset: each.verdict for each in report.roles}


def unproven(report):
    return " | ".join(each.message for each in report.unproven)


@pytest.mark.parametrize("reads", [["/lake/orders"], ["/lake/orders", "/data/out"]])
def test_an_optional_input_may_be_read_or_not(reads):
    report = verify(contract([ORDERS, SO_FAR]), observed(reads=reads), STRICT)
    assert (report.violations, report.unproven) == ((), ())


def test_an_optional_input_that_is_read_is_checked_like_any_other():
    write = observed(reads=["/lake/orders", "/data/out"])
    checked = contract([ORDERS, {**SO_FAR, "type": "CONTROL", "schema": typed(id="string")}])
    assert types_of(verify(checked, write, STRICT)) == [
        "INPUT_FIELD_TYPE_MISMATCH",
        "ROLE_CONSISTENCY_VIOLATION",
    ]
    left_out = contract([ORDERS, SO_FAR], derivedFrom=["orders"])
    assert types_of(verify(left_out, write, STRICT)) == ["UNDECLARED_INPUT"]


@pytest.mark.parametrize(
    ("mode", "partitions", "keys", "violations"),
    [
        ("append", None, (), []),
        ("ignore", None, (), []),
        ("overwrite", "dynamic", ("id",), []),
        ("overwrite", "dynamic", (), ["MISSING_INPUT"]),
        ("overwrite", "static", ("id",), ["MISSING_INPUT"]),
    ],
)
def test_an_empty_write_needs_no_input_unless_it_removes_rows(mode, partitions, keys, violations):
    extent = {"partition_overwrite_mode": partitions, "partition_keys": keys}
    write = observed(reads=(), is_empty=True, save_mode=mode, **extent)
    assert types_of(verify(contract(), write, STRICT)) == violations


@pytest.mark.parametrize("facts", [{}, {"as_rdd": True}, {"values_taken": False}])
def test_an_input_that_left_the_plan_is_unproven_if_it_has_a_way_back(facts):
    taken = fetched("/lake/orders", **facts)
    report = verify(contract(), observed(reads=(), driver_reads=taken, opaque_sources=("rows",)))
    assert (report.passed, roles(report)) == (True, {"orders": "CannotDetermine"})
    assert "that this write reads input 'orders'" in unproven(report)
    no_way_back = verify(contract(), observed(reads=(), driver_reads=taken))
    assert types_of(no_way_back) == ["MISSING_INPUT"]


def test_local_rows_stand_only_for_an_input_that_was_fetched():
    write = observed(reads=(), driver_reads=fetched("/lake/other"), opaque_sources=("rows",))
    assert types_of(verify(contract(), write)) == ["MISSING_INPUT"]


@pytest.mark.parametrize(
    ("declared", "violations"),
    [
        ({"location": f"{DATABASE}/app.sales"}, []),
        ({"location": "app.sales"}, []),
        ({"location": "app.sales", "format": "delta"}, ["MISSING_INPUT"]),
        ({"location": "jdbc:postgresql://db.invalid/hr/app.sales"}, ["MISSING_INPUT"]),
        ({"location": "lake/orders"}, ["MISSING_INPUT"]),
    ],
)
def test_a_query_may_read_only_the_inputs_in_its_database(declared, violations):
    write = observed(reads=(), queried_databases=(DATABASE,), opaque_sources=("a query",))
    report = verify(contract([{**ORDERS, **declared}]), write)
    assert types_of(report) == violations
    assert ("a query in its database" in unproven(report)) == (not violations)
    assert roles(report) == ({} if violations else {"orders": "CannotDetermine"})


def test_a_watermark_may_be_fetched_by_a_query():
    query = DriverRead(dataset=ObservedDataset(), values_taken=True, queried_database=DATABASE)
    declared = contract(
        [ORDERS, {**CAL, "location": f"{DATABASE}/marks", "schema": typed(a="int")}]
    )
    report = verify(declared, observed(driver_reads=(query,)), STRICT)
    assert (report.passed, roles(report)["cal"]) == (True, "CannotDetermine")


@pytest.mark.parametrize(
    ("location", "is_recursive", "verdict"),
    [
        ("lake/orders/gate", True, "CannotDetermine"),
        ("lake/orders/a/b/gate", True, "CannotDetermine"),
        ("lake/orders/kind=gate", False, "CannotDetermine"),
        ("lake/orders/gate.csv", False, "CannotDetermine"),
        ("lake/orders/gate", False, "Conforms"),
        ("lake/orders_gate", True, "Conforms"),
    ],
)
def test_control_within_a_folder_that_is_read_does_not_conform(location, is_recursive, verdict):
    write = reading(is_recursive=is_recursive)
    write = write.model_copy(update={"reads": (*write.reads, ObservedDataset(paths=(location,)))})
    report = verify(contract([ORDERS, {**CAL, "location": location}]), write, STRICT)
    assert (report.passed, roles(report)["cal"]) == (True, verdict)


def test_a_contract_may_name_a_view_or_the_table_under_it():
    columns = (Column(name="key", type="string"),)
    view = ObservedDataset(table=("main", "v", "open_orders"), format="view", columns=columns)
    through_view = (ViewColumn(view=view.table, path=("key",)),)
    write = reading(views=(view,))
    lineage = tuple(it.model_copy(update={"view_sources": through_view}) for it in write.lineage)
    write = write.model_copy(update={"lineage": lineage})
    by_view = {**ORDERS, "location": "v.open_orders", "schema": typed(key="string")}
    for declared in (by_view, {**ORDERS, "schema": typed(id="long")}):
        options = STRICT | VerificationOptions(reject_undeclared_fields=True)
        report = verify(contract([declared]), write, options)
        assert (report.passed, roles(report)) == (True, {"orders": "Conforms"})
    (undeclared,) = verify(contract([]), write, STRICT).violations
    assert undeclared.location == "main.v.open_orders"


@pytest.mark.parametrize(
    ("location", "violations"),
    [("lake/orders", ["MISSING_INPUT"]), ("db.orders", ["MISSING_INPUT"]), ("orders.files", [])],
)
def test_a_metadata_table_is_not_its_table(location, violations):
    write = reading(table=("ice", "db", "orders", "files"), is_metadata_table=True)
    assert types_of(verify(contract([{**ORDERS, "location": location}]), write)) == violations


def test_a_literal_location_wins_over_a_pattern():
    outputs = [
        {"name": "batches", "location": "data/exports/batch_*"},
        {"name": "latest", "location": "batch_latest"},
    ]
    written = [observed(f"/data/exports/batch_{it}") for it in ("7", "latest")]
    judged_as = [verify(contract(outputs=outputs), each).output for each in written]
    assert judged_as == ["batches", "latest"]


def test_a_missing_input_shows_its_path_under_the_root():
    report = verify(contract().with_root("/data"), observed())
    assert "its path is '/data/lake/orders'" in report.violations[0].remediation


def test_constraints_are_listed_as_not_checked():
    field = {"name": "id", "type": "long", "constraints": [{"type": "oneOf", "values": [1]}]}
    report = verify(contract(schema={"fields": [field]}), observed())
    assert report.passed
    assert unproven(report) == "the constraints of output 'out' are not checked: oneOf on 'id'"


def test_an_optional_input_may_not_be_read_under_another_root():
    def found(*others, reads=(), **facts):
        terms = contract([{**ORDERS, "optional": True}, *others]).with_root("/dev")
        return types_of(verify(terms, observed("/dev/out", reads, **facts)))

    stray = "/prod/lake/orders"
    assert found(reads=[stray]) == ["MISSING_INPUT"]
    assert found(driver_reads=fetched(stray), opaque_sources=("rows",)) == ["MISSING_INPUT"]
    assert found() == found(reads=["/dev/lake/orders"]) == found(reads=["/prod/other"]) == []
    assert found({"name": "live", "location": stray}, reads=[stray]) == []


def test_a_tables_name_is_not_shown_as_a_path_under_the_root():
    terms = contract([{**ORDERS, "location": "raw.orders"}], location="gold.orders")
    report = verify(terms.with_root("/prod"), observed())
    assert types_of(report) == ["MISSING_INPUT", "OUTPUT_LOCATION_MISMATCH"]
    assert not any("/prod" in each.message + each.remediation for each in report.violations)
