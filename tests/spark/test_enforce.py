"""The guard as its user meets it."""

import json
import pickle
from pathlib import Path

import pytest

from invaract_dagster import ContractViolationError, InvaractError
from invaract_dagster.spark import enforce
from invaract_dagster.verify import RecordedWrite, verify
from tests.support.spark import refused
from tests.support.writes import CAL, ORDERS, contract, types_of

CONTRACT = """\
id: orders
version: 1.10
inputs:
  - {name: orders, location: lake/orders}
outputs:
  - name: out
    location: out
    schema:
      fields:
        - {name: customer, type: string, required: true}
"""


def test_a_refusal_says_what_where_and_how_to_mend(lake, tmp_path, out):
    path = tmp_path / "orders.yaml"
    path.write_text(CONTRACT)
    with enforce(lake.spark, path), pytest.raises(ContractViolationError) as refusal:  # noqa: PT012
        lake.orders.selectExpr("cust AS customer").write.parquet(out)
        lake.orders.selectExpr("cust AS custmer").write.mode("overwrite").parquet(out)
    assert str(refusal.value).splitlines() == [
        "Contract orders@1.10.0 refused a write, for 1 violation",
        f"  write: overwrite of {out} (output 'out')",
        "",
        "error[MISSING_OUTPUT_FIELD]: required field 'customer' is missing from output 'out'",
        f"  --> {path}:10:11",
        "  fix: Is 'custmer' meant to be 'customer'? Add 'customer' to the data, or make it "
        "`required:",
        "       false`.",
        "",
        "Before this, the job had already made these changes:",
        f"  - write to {out}",
        "The refused write itself changed nothing.",
    ]
    assert refusal.value.__context__ is None
    assert str(pickle.loads(pickle.dumps(refusal.value))) == str(refusal.value)
    assert lake.spark.read.parquet(out).columns == ["customer"]


def test_warn_mode_reports_and_writes(lake, out, caplog):
    with enforce(lake.spark, contract([ORDERS, CAL]), mode="warn") as guard:
        lake.orders.write.parquet(out)
    assert types_of(guard.reports[0]) == ["MISSING_INPUT"]
    assert "warning[MISSING_INPUT]" in caplog.text
    assert Path(out).exists()


def test_a_guard_holds_from_the_call_until_it_is_closed(lake, out):
    guard = enforce(lake.spark, contract([CAL]))
    refused(lambda: lake.orders.write.parquet(out))
    guard.close()
    lake.orders.write.parquet(out)
    assert len(guard.reports) == 1


def test_a_record_gives_the_same_verdict_with_no_spark(lake, out):
    against = contract([ORDERS, CAL])
    with enforce(lake.spark, against, role_consistency=True):
        report = refused(lambda: lake.orders.join(lake.cal, "day").write.csv(out))
    record = RecordedWrite.from_json(json.dumps(report.to_record().to_json()))
    assert record.write == report.write
    assert verify(against, record.write, record.options).violations == report.violations


def test_a_bad_setting_stops_the_write(lake, out):
    lake.spark.conf.set("spark.invaract.roleConsistency", "yes")
    try:
        with pytest.raises(InvaractError, match="true or false"), enforce(lake.spark, contract()):
            lake.orders.write.parquet(out)
    finally:
        lake.spark.conf.unset("spark.invaract.roleConsistency")
    assert not Path(out).exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"mode": "audit"}, "use 'enforce'"), ({"spark": "a.yaml"}, "pass the SparkSession")],
)
def test_a_bad_argument_names_its_cure(arguments, named):
    with pytest.raises(InvaractError, match=named):
        enforce(**{"spark": None, "contract": contract(), **arguments})
