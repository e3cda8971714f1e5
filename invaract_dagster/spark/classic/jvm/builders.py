"""Reads what a job has told a DataFrame's reader or writer, which Spark keeps in private fields."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from invaract_dagster.spark.classic.jvm import objects, scala
from invaract_dagster.spark.classic.jvm.objects import Jvm
from invaract_dagster.spark.classic.jvm.session import Session

READERS = ("DataFrameReader", "DataStreamReader")
WRITERS = ("DataFrameWriter", "DataStreamWriter")


class JvmBuilder:
    """One of the `READERS` or the `WRITERS`."""

    def __init__(self, jvm: Jvm) -> None:
        self.jvm = jvm

    @property
    def source(self) -> str | None:
        """The data source that was given to `format`, if any."""
        source: str | None = objects.private_value(self.jvm, "source")
        return source

    @property
    def options(self) -> dict[str, str]:
        return scala.options_of(self.scala_options)

    @property
    def scala_options(self) -> Jvm:
        """The options as a Scala map, with their keys as the job spelt them."""
        return objects.private_value(self.jvm, "extraOptions")


class JvmReader(JvmBuilder):
    """One of the `READERS`."""

    @property
    def schema(self) -> Jvm | None:
        return scala.optional(objects.private_value(self.jvm, "userSpecifiedSchema"))

    def forget_schema(self) -> None:
        nothing = objects.scala_object("scala.None", self.jvm)
        objects.private_field(self.jvm, "userSpecifiedSchema").set(self.jvm, nothing)


class JvmWriter(JvmBuilder):
    """One of the `WRITERS`."""

    @cached_property
    def dataset(self) -> Jvm:
        return objects.private_value(self.jvm, "df", "ds")

    @cached_property
    def session(self) -> Session:
        return Session(self.dataset.sparkSession())

    @property
    def query(self) -> Jvm:
        return self.dataset.queryExecution().analyzed()

    @property
    def provider(self) -> str:
        return self.source or self.session.facts.default_format

    @property
    def mode(self) -> Jvm:
        """The `SaveMode` of a batch, or the `OutputMode` of a stream."""
        return objects.private_value(self.jvm, "mode", "curmode", "outputMode")

    @property
    def partition_keys(self) -> tuple[str, ...]:
        keys = scala.optional(objects.private_value(self.jvm, "partitioningColumns"))
        return scala.texts(keys) if keys is not None else ()


class JvmWriterV2:
    """The `DataFrameWriterV2` that `writeTo` returns."""

    def __init__(self, jvm: Jvm) -> None:
        self.jvm = jvm

    @property
    def source(self) -> str | None:
        """The data source that was given to `using`, if any."""
        return scala.optional(objects.private_value(self.jvm, "provider"))

    @property
    def table_name(self) -> tuple[str, ...]:
        return scala.texts(objects.private_value(self.jvm, "tableName"))

    @property
    def options(self) -> dict[str, str]:
        return scala.options_of(objects.private_value(self.jvm, "options"))

    def rename_table(self, name: tuple[str, ...]) -> None:
        objects.private_field(self.jvm, "tableName").set(self.jvm, scala.sequence(name, self.jvm))


def held_rows(writer: Jvm) -> Jvm:
    """Return the DataFrame of a `DataFrameWriter` or its V2, or the plan if it has only that."""
    return objects.private_value(writer, "df", "logicalPlan")


def send_with_rows(writer: Jvm, rows: Jvm, send: Callable[[], Any]) -> Any:
    """Make the job's own call with other rows in its writer: Delta looks at who is calling."""
    is_v2 = "V2" in objects.simple_name(writer)
    field = objects.private_field(writer, "logicalPlan" if is_v2 else "df")
    before = field.get(writer)
    field.set(writer, rows.queryExecution().analyzed() if is_v2 else rows)
    try:
        return send()
    finally:
        field.set(writer, before)
