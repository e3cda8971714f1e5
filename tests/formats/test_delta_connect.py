"""What the guard makes of the messages that Delta's own Connect client builds."""

from types import SimpleNamespace

import pytest

from invaract_dagster.spark.session_facts import SessionFacts
from tests.support.format_tables import DELTA, on, spark_4

pytestmark = [spark_4, on(DELTA)]
SERVER = SimpleNamespace(facts=SessionFacts({}, is_remote=True))


@pytest.fixture
def delta(table):
    """Delta's Python modules come with its jar, so they can be imported once a session has it."""
    from delta.connect import plan, proto

    from invaract_dagster.spark.connect.commands import delta as delta_calls

    def writes(message):
        return list(delta_calls.extension_writes(SERVER, message.extension))

    table = proto.DeltaTable(table_or_view_name=table.name)
    return SimpleNamespace(plan=plan, table=table, writes=writes, calls=delta_calls)


def test_upkeep_and_descriptions_are_no_writes_and_fetch_no_data(delta):
    plan, table = delta.plan, delta.table
    for call in (
        plan.IsDeltaTable("/lake/orders"),
        plan.DescribeHistory(table),
        plan.DescribeDetail(table),
        plan.OptimizeTable(table, [], []),
    ):
        assert delta.writes(call.plan(None)) == []
        assert delta.calls.returns_no_data(call.plan(None))
    for call in (
        plan.Vacuum(table, None),
        plan.Generate(table, "symlink_format_manifest"),
        plan.UpgradeTableProtocol(table, 3, 7),
        plan.AddFeatureSupport(table, "deletionVectors"),
        plan.DropFeatureSupport(table, "deletionVectors", None),
    ):
        assert delta.writes(call.command(None)) == []


def test_a_scan_is_a_read(delta):
    scan = delta.plan.DeltaScan(delta.table).plan(None)
    assert delta.writes(scan) == []
    assert not delta.calls.returns_no_data(scan)


def test_a_call_that_changes_rows_is_refused(delta):
    (restore,) = delta.writes(delta.plan.RestoreTable(delta.table, version=0).plan(None))
    assert restore.unknown("write").reason.startswith("RESTORE may change")
    delete = delta.plan.DeleteFromTable(delta.plan.DeltaScan(delta.table), None)
    with pytest.raises(Exception, match="DELETE is not verified"):
        delta.writes(delete.plan(None))
