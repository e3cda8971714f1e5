"""Lineage and roles of analytic queries, against model-written answers. It needs no corpus."""

from pathlib import Path

import pytest
import yaml

from invaract_dagster.verify import VerificationOptions, verify
from tests.support.spark import observe, verdicts
from tests.support.tpcds import Query, source_names
from tests.support.writes import contract

RETAIL = yaml.safe_load((Path(__file__).parents[2] / "support/retail_queries.yaml").read_text())
STRICT = VerificationOptions(role_consistency=True, reject_undeclared_inputs=True)


def as_query(name, sql, columns, possible=None, filters=()):
    proven = [set(sources) for sources in columns.values()]
    optional = [set((possible or {}).get(column, ())) for column in columns]
    feeds = tables_of(proven)
    keys_only = tables_of(optional) - feeds
    return Query(name, sql, proven, optional, sorted(feeds), list(filters), sorted(keys_only))


def tables_of(columns):
    return {source.partition(".")[0] for sources in columns for source in sources}


QUERIES = [as_query(name, **facts) for name, facts in RETAIL["queries"].items()]


@pytest.fixture(scope="module")
def tables(spark, tmp_path_factory):
    """The tables are JSON, since over Spark Connect each Parquet scan costs one more request."""
    lake = tmp_path_factory.mktemp("retail")
    for name, schema in RETAIL["tables"].items():
        (lake / name).mkdir()
        spark.read.schema(schema).json(str(lake / name)).createOrReplaceTempView(name)
    yield lake
    for name in RETAIL["tables"]:
        spark.catalog.dropTempView(name)


@pytest.mark.parametrize("query", QUERIES, ids=lambda query: query.name)
def test_sources_and_roles(spark, tables, query):
    write = observe(lambda: query.frame(spark))

    assert write.unknown("lineage") is None
    proven = [source_names(write, column.sources) for column in write.lineage]
    assert proven == query.columns
    assert query.optional == [
        source_names(write, column.possible_sources) - sources
        for column, sources in zip(write.lineage, proven, strict=True)
    ]
    inputs = [{"name": it, "location": str(tables / it), "type": "CONTROL"} for it in query.tables]
    report = verify(contract(inputs), write, STRICT)
    assert verdicts(report) == query.control_verdicts
    assert {each.type for each in report.violations} == {"ROLE_CONSISTENCY_VIOLATION"}
