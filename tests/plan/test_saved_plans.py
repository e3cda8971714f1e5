"""Lineage, proofs and fingerprints of saved plans. The tests of Spark run the same cases live."""

from functools import partial

import pytest

from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.spark.written_query import SparkQuery
from invaract_dagster.writes.fingerprints import ReadIdentity, compare
from invaract_dagster.writes.matching import sole_input
from invaract_dagster.writes.model import ObservedWrite
from tests.plan import saved_plans
from tests.plan.saved_plans import TABLES, columns_of, traced
from tests.support.lineage_cases import found
from tests.support.proof_cases import ASSUMED
from tests.support.proofs import declared, summary
from tests.support.writes import contract

KNOWN = {"fields": declared(columns_of(TABLES["known"]), ASSUMED)}


@pytest.mark.parametrize("case", saved_plans.LINEAGE, ids=lambda case: case.name)
def test_lineage(case):
    trace, columns = traced(case.query)
    write = ObservedWrite(engine={"name": "spark"}, target={}, **trace.as_write_fields(columns))
    assert found(write) == case.expected


@pytest.mark.parametrize("case", saved_plans.PROOFS, ids=lambda case: case.sql)
def test_proofs(case):
    trace, columns = traced(case.sql)
    inputs = [{"name": "known", "location": "/known", "schema": KNOWN}]
    terms = contract(inputs, schema={"fields": declared(columns, {case.field: case.promise})})
    query = SparkQuery(trace, columns, case_sensitive=False)
    (result,) = query.prove(constraints_of(terms.outputs[0]), partial(sole_input, terms))
    assert summary(result) == (case.on_connect or case.verdict)


@pytest.mark.parametrize(
    ("before", "after", "change"),
    [
        *((*pair, "") for pair in saved_plans.SAME_LOGIC),
        *((*pair, "column 'v'") for pair in saved_plans.OTHER_VALUES),
        *((*pair, "the row selection") for pair in saved_plans.OTHER_ROWS),
    ],
)
def test_fingerprints(before, after, change):
    def fingerprints(sql):
        query = SparkQuery(*traced(sql), case_sensitive=False)
        return query.fingerprints(lambda dataset: ReadIdentity(dataset.paths[0]))

    assert str(compare(fingerprints(before), fingerprints(after))) == change
