"""Plans that Spark has printed, saved so that the parser and the three folds need no JVM.

After you add a query, save them all again with `python -m tests.plan.saved_plans`.
"""

import os
import tempfile
from functools import cache
from pathlib import Path

from invaract_dagster.contract.types import parse_type
from invaract_dagster.plan.lineage.operators import trace_plan
from invaract_dagster.spark import leaves
from invaract_dagster.spark.connect.explain.expressions import LineContext
from invaract_dagster.spark.connect.explain.operators import TextLowering
from invaract_dagster.spark.connect.explain.outline import read_explain
from invaract_dagster.spark.connect.explain.strings import Strings
from invaract_dagster.spark.connect.plans.literals import sanitize
from invaract_dagster.spark.connect.plans.views import outermost_view
from invaract_dagster.spark.connect.protos import sql_relation
from invaract_dagster.writes.model import Column, ObservedDataset
from tests.support import lineage_cases, proof_cases

FILE = Path(__file__).with_suffix(".txt")
_ROW_OF_PROOFS = ", ".join(f"{name} {kind}" for name, kind in proof_cases.COLUMNS.items())
TABLES = {**lineage_cases.TABLES, "t": _ROW_OF_PROOFS, "known": _ROW_OF_PROOFS}

LINEAGE = [
    case
    for case in lineage_cases.CASES
    if isinstance(case.query, str) and not case.settings and "_metadata" not in case.query
    if case.name not in lineage_cases.UNTRACED_OVER_CONNECT
]
# The case with a comma is proved only by Spark's own word on nulls, which is not saved.
PROOFS = [case for case in proof_cases.CASES if not case.ansi and "'a, b')" not in case.sql]
SAME_LOGIC = [
    ("SELECT (x + 1) * 2 v FROM a", "SELECT w * 2 v FROM (SELECT x + 1 w FROM a)"),
    ("SELECT x v FROM a WHERE x > 1 AND y = 2", "SELECT x v FROM a WHERE 2 = y AND x > 1"),
    ("SELECT x v FROM a WHERE y IN (1, 2)", "SELECT x v FROM a WHERE y IN (2, 1)"),
    ("SELECT -x v FROM a", "WITH c AS (SELECT -x w FROM a) SELECT w v FROM c"),
    ("SELECT rand() + x v FROM a", "SELECT /*+ REPARTITION(2) */ rand() + x v FROM a"),
    ("SELECT x v FROM a WHERE txt = '2026-01-02'", "SELECT x v FROM a WHERE txt = '2027-03-04'"),
]
OTHER_VALUES = [
    ("SELECT x + 1 v FROM a", "SELECT x + 2 v FROM a"),
    ("SELECT x - y v FROM a", "SELECT y - x v FROM a"),
    ("SELECT CAST(txt AS int) v FROM a", "SELECT TRY_CAST(txt AS int) v FROM a"),
    ("SELECT count(x) v FROM a", "SELECT count(DISTINCT x) v FROM a"),
    ("SELECT s.p v FROM a", "SELECT s.q v FROM a"),
    ("SELECT rand(1) v FROM a", "SELECT rand(2) v FROM a"),
    (
        "SELECT sum(x) OVER (ORDER BY id, y) v FROM a",
        "SELECT sum(x) OVER (ORDER BY y, id) v FROM a",
    ),
]
OTHER_ROWS = [
    ("SELECT x v FROM a WHERE y BETWEEN 1 AND 2", "SELECT x v FROM a WHERE y BETWEEN 1 AND 3"),
    ("SELECT x v FROM a ORDER BY y LIMIT 1", "SELECT x v FROM a ORDER BY y DESC LIMIT 1"),
    ("SELECT x v FROM a JOIN b USING (id)", "SELECT x v FROM a LEFT JOIN b USING (id)"),
    ("SELECT x v FROM a", "SELECT DISTINCT x v FROM a"),
]


def columns_of(schema):
    members = parse_type(f"struct<{schema}>").members
    return tuple(Column(name=member.name, type=member.type) for member in members)


class SavedSources:
    """Stands where a server would. Each table is a temporary view, just above its scan."""

    def __init__(self, sql):
        literals = sanitize(sql_relation(sql))
        self._strings = Strings(literals.strings, literals.changed_strings)

    def leaf(self, form, line, output):
        name = line.parent.arguments.split("`")[1]
        columns = columns_of(TABLES[name])
        return leaves.scan(
            output, ObservedDataset(paths=(f"/{name}",), format="parquet", columns=columns), columns
        )

    def permanent_view(self, view):
        return None

    def context(self, line):
        return LineContext(strings=None if outermost_view(line) else self._strings)


def traced(sql):
    """Return the trace of a saved query, and its columns."""
    schema, _, plan = _saved()[_one_line(sql)].partition("\n")
    sections = ("Analyzed Logical Plan", "Optimized Logical Plan", "Physical Plan")
    text = "== {} ==\n\n{plan}\n== {} ==\n== {} ==\n".format(*sections, plan=plan)
    lowered = TextLowering(SavedSources(sql)).lower(read_explain(text, 0).root)
    return trace_plan(lowered), columns_of(schema)


@cache
def _saved():
    return dict(entry.split("\n", 1) for entry in FILE.read_text().rstrip("\n").split("\n\n"))


def _one_line(sql):
    return " ".join(sql.split())


def main():
    from tests.support.random_values import register_udfs
    from tests.support.sessions import local_session

    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    pairs = (*SAME_LOGIC, *OTHER_VALUES, *OTHER_ROWS)
    queries = [*(case.query for case in LINEAGE), *(case.sql for case in PROOFS), *sum(pairs, ())]
    with tempfile.TemporaryDirectory() as folder:
        spark = local_session(Path(folder), {"spark.sql.debug.maxToStringFields": "999"})
        register_udfs(spark)
        for name, schema in TABLES.items():
            spark.read.schema(schema).parquet(folder).createOrReplaceTempView(name)
        spark.sql("CREATE TEMPORARY VIEW ab AS SELECT * FROM a JOIN b USING (id)")
        entries = {}
        for sql in queries:
            spark.conf.set("spark.sql.ansi.enabled", sql not in (case.sql for case in PROOFS))
            sanitize(request := sql_relation(sql))
            frame = spark.sql(request.sql.query)
            schema = ", ".join(f"`{name.replace('`', '')}` {kind}" for name, kind in frame.dtypes)
            plan = frame._jdf.queryExecution().analyzed().toString()
            entries[_one_line(sql)] = f"{_one_line(sql)}\n{schema}\n{plan}"
    FILE.write_text("\n".join(entries.values()))


if __name__ == "__main__":
    main()
