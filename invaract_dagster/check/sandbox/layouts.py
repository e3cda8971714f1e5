"""Gives an output's stand-in the layout that the job's writer expects of the existing table.

A contract need not list a table's buckets, its partitioning or all its columns. Spark compares each
of them with the table when it appends, so the table in production has those of the writer.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrameWriter

from invaract_dagster.contract import Field
from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.builders import JvmWriter, held_rows
from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, private_value, simple_name

_EVOLVES_SCHEMA = ("mergeschema", "overwriteschema")


@dataclass(frozen=True)
class WriterLayout:
    """What a writer takes for granted of the table that it writes to."""

    columns: Sequence[Field] = ()
    """The columns that it writes. There are none if it lets Spark change the table's schema."""
    partition_keys: Sequence[str] = ()
    bucket_count: int | None = None
    bucket_keys: Sequence[str] = ()
    sort_keys: Sequence[str] = ()
    cluster_keys: Sequence[str] = ()

    @classmethod
    def of(cls, writer: Jvm) -> WriterLayout:
        """Read a `DataFrameWriter`, or its V2."""
        written = scala.schema_columns(held_rows(writer).schema())
        columns = [Field(name=column.name, type=column.type.text()) for column in written]
        if "V2" in simple_name(writer):
            options = private_value(writer, "options").toString().lower()
            return cls(() if any(key in options for key in _EVOLVES_SCHEMA) else columns)

        def names(field_name: str) -> Sequence[str]:
            listed = scala.optional(private_value(writer, field_name))
            return () if listed is None else scala.texts(listed)

        builder = JvmWriter(writer)
        evolves = any(builder.options.get(key, "").lower() == "true" for key in _EVOLVES_SCHEMA)
        return cls(
            () if evolves else columns,
            builder.partition_keys,
            scala.optional(private_value(writer, "numBuckets")),
            names("bucketColumnNames"),
            names("sortColumnNames"),
            names("clusteringColumns") if has_method(writer, "clusterBy") else (),
        )

    def table_fields(self, declared: Sequence[Field]) -> tuple[Field, ...]:
        """Return the declared fields, with the writer's further columns and its partition keys.

        What the contract does state is kept, so that a write which departs from it is found.
        """
        fields, known = list(declared), {each.name.lower() for each in declared}
        written = {column.name.lower() for column in self.columns}
        if written and all(each.name.lower() in written for each in fields if each.must_be_written):
            for position, column in enumerate(self.columns):
                if column.name.lower() not in known and column.type != "void":
                    fields.insert(position, column)
        if any(each.partitioned for each in fields):
            return tuple(fields)
        positions = {key.lower(): at for at, key in enumerate(self.partition_keys, 1)}
        return tuple(
            each.model_copy(update={"partitioned": True, "partition_key_position": place})
            if (place := positions.get(each.name.lower()))
            else each
            for each in fields
        )

    def with_buckets(self, writer: DataFrameWriter) -> DataFrameWriter:
        """Return the writer of a stand-in, set to the same buckets and clusters."""
        if self.bucket_count:
            writer = writer.bucketBy(self.bucket_count, *self.bucket_keys)
        if self.sort_keys:
            writer = writer.sortBy(*self.sort_keys)
        return writer.clusterBy(*self.cluster_keys) if self.cluster_keys else writer
