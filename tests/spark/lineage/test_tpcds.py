"""Lineage and roles of the TPC-DS queries, against answers that were computed another way."""

import pytest

from invaract_dagster.verify import VerificationOptions, verify
from tests.support import tpcds
from tests.support.corpora import corpus
from tests.support.spark import observe, verdicts
from tests.support.writes import contract


@pytest.fixture(scope="module")
def tables(spark, tmp_path_factory):
    corpus("tpcds")
    names = tpcds.create_tables(spark, tmp_path_factory.mktemp("lake"))
    yield
    for name in names:
        spark.catalog.dropTempView(name)


def test_the_corpus_is_whole():
    corpus("tpcds")
    assert len(tpcds.queries()) == 103


@pytest.mark.usefixtures("tables")
@pytest.mark.parametrize("query", tpcds.queries(), ids=lambda query: query.name)
def test_sources_and_roles(spark, query):
    write = observe(lambda: query.frame(spark))

    assert write.unknown("lineage") is None
    for column, required, optional in zip(
        write.lineage, query.columns, query.optional, strict=True
    ):
        assert tpcds.source_names(write, column.sources) == required
        assert tpcds.source_names(write, column.possible_sources) <= optional
    options = VerificationOptions(role_consistency=True, reject_undeclared_inputs=True)
    as_control = verify(contract(query.inputs("CONTROL")), write, options)
    assert verdicts(as_control) == query.control_verdicts
    as_source = verify(contract(query.inputs("SOURCE")), write, options)
    assert as_source.passed
    assert verdicts(as_source) == {
        table: "Conforms" if table in query.feeds else "CannotDetermine" for table in query.tables
    }
