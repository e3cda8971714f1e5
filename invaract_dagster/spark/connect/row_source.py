"""Runs a check of rows over Spark Connect: as a request of its own, or as a part of the write."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from pyspark.sql.connect import proto

from invaract_dagster.spark.connect import protos
from invaract_dagster.spark.connect.protos import Proto
from invaract_dagster.spark.connect.server import Server
from invaract_dagster.spark.places import quoted
from invaract_dagster.spark.row_checks.commits import is_atomic_table_write
from invaract_dagster.spark.row_checks.rows import WriteEnded
from invaract_dagster.spark.table_schema import TABLE_FORMATS
from invaract_dagster.writes.model import Column, ObservedWrite
from invaract_dagster.writes.rows import UncheckableRowsError

_CALL = re.compile(r"(\w+)\(")
# Spark prints an id after a Python UDF's call. A column that is named after a call has no id in it.
_PYTHON_UDF = re.compile(r"#\d+L?(?: as [\w(),]+|, [^#()]*)?\)+#\d")


@dataclass(frozen=True)
class RemoteRowSource:
    """The `RowSource` of Spark Connect. `has_table` says that the target is a table that exists."""

    server: Server
    query: Proto
    has_table: bool = False

    @property
    def columns(self) -> Sequence[Column]:
        if self.server.starts_stream:
            raise UncheckableRowsError(
                "a stream's rows are not there when it starts",
                "Run it on classic Spark, and write each batch in foreachBatch.",
            )
        return self.server.columns(self.query)

    def steps(self) -> Iterator[str]:
        for line in self.server.explain(self.query).root.descendants():
            yield line.operator
            yield from _CALL.findall(line.arguments)
            if _PYTHON_UDF.search(line.arguments):
                yield "PythonUDF"

    def aggregate(self, names: Sequence[str], expression: str) -> Callable[[], str]:
        rows = proto.Relation(to_df=proto.ToDF(input=self.query, column_names=names))
        counts = proto.Relation(project=proto.Project(input=rows, expressions=[_sql(expression)]))
        self.server.columns(counts)  # raises if the server cannot plan it
        return lambda: str(self.server.rows_of(counts)[0][0])

    def replace_column(
        self, write: ObservedWrite, name: str, expression: str, ended: WriteEnded
    ) -> bool:
        """A client cannot see the server's file committer, nor change the query in a SQL text."""
        server = self.server
        if server.check_ended or self.query is not server.writer_input:
            return False
        is_table = write.target.format in TABLE_FORMATS and (self.has_table or write.target_exists)
        if not (is_table and is_atomic_table_write(server.facts, write)):
            return False
        metadata = json.dumps(server.schema(self.query)[name].metadata)
        column = proto.Expression.Alias(expr=_sql(expression), name=[name], metadata=metadata)
        self.query.CopyFrom(
            proto.Relation(with_columns=proto.WithColumns(input=self.query, aliases=[column]))
        )
        server.check_ended = ended
        return True


def table_rows(server: Server, name: Sequence[str]) -> RemoteRowSource:
    return RemoteRowSource(server, protos.table_relation(quoted(name)))


def _sql(text: str) -> Proto:
    return proto.Expression(expression_string=proto.Expression.ExpressionString(expression=text))
