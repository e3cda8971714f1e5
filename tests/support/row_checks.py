"""What the tests of checks on rows share."""

import traceback

import pytest
from pyspark.sql import functions as F

from invaract_dagster import ContractViolationError
from invaract_dagster.spark import enforce
from tests.support.writes import contract, types_of

BAD_ROWS = ["RUNTIME_DATA_QUALITY_VIOLATION"]
UNSUPPORTED = ["UNSUPPORTED_CONTRACT_FEATURE"]
POSITIVE = {"type": "range", "gte": 0}


def field(name, kind, *constraints, **more):
    return {"name": name, "type": kind, "constraints": list(constraints), **more}


def checking(spark, location, *declared, inputs=(), **options):
    terms = contract(inputs, location=str(location), schema={"fields": list(declared)})
    return enforce(spark, terms, runtime_data_quality=True, **options)


def refused_for_rows(write):
    """The report, once it is sure that the error is a refusal with nothing of Spark's behind it."""
    with pytest.raises(ContractViolationError) as refusal:
        write()
    assert "org.apache.spark" not in "".join(traceback.format_exception(refusal.value))
    report = refusal.value.report
    assert (types_of(report), report.blocked, report.landed) == (BAD_ROWS, True, False)
    return report


def when_checked(report):
    (when,) = {each.rows_checked for each in report.constraints if each.rows_checked}
    return when


def answering_once(folder, answer, kind):
    """A UDF that gives null from its second call on, like a service with a quota."""
    spent = folder / "quota_spent"

    def look_up(_):
        if spent.exists():
            return None
        spent.touch()
        return answer

    return F.udf(look_up, kind)
