"""Works out the rows that a JDBC reader gets: those of a table, or the result of a query."""

from __future__ import annotations

from collections.abc import Sequence

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.types import NullType, NumericType, StringType, StructField, StructType

from invaract_dagster.check.sandbox.database_queries import (
    DatabaseQuery,
    SelectedColumn,
    is_built_in_name,
)
from invaract_dagster.check.sandbox.databases import (
    JdbcSource,
    StandInDatabases,
    table_folder,
    with_types,
)
from invaract_dagster.check.sandbox.declarations import Declarations, inputs_of, outputs_of
from invaract_dagster.check.sandbox.schemas import struct_type
from invaract_dagster.check.sandbox.stand_ins import Access, StandIns
from invaract_dagster.check.spark_errors import missing_column
from invaract_dagster.contract import Dataset, Field
from invaract_dagster.contract.model import Schema
from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.contract.types import NUMERIC
from invaract_dagster.spark import places
from invaract_dagster.writes.matching import is_in_database
from invaract_dagster.writes.model import ObservedDataset


def folder_for_reader(stand_ins: StandIns, source: JdbcSource, predicates: Sequence[str]) -> str:
    """Return a folder with the rows that this reader would get from its database."""
    source.require_valid_options(stand_ins.catalog.session.jvm)
    databases = StandInDatabases(stand_ins)
    custom_schema = databases.parse_schema(source.options.get("customschema"))
    folder = databases.folder_to_read(table) if (table := source.table) else None
    if folder is None or predicates or custom_schema:
        rows = _QueryResult(stand_ins, source, predicates, custom_schema).rows()
        folder = databases.folder_holding(with_types(rows, custom_schema))
    if column := source.options.get("partitioncolumn"):
        # This raises if there is no such column, as Spark's reader does.
        stand_ins.spark.read.parquet(folder).select(quoted([column.strip('"`[]')]))
    return folder


class _QueryResult:
    """Runs a reader's query on the stand-ins if Spark can, and otherwise makes up its result."""

    def __init__(
        self,
        stand_ins: StandIns,
        source: JdbcSource,
        predicates: Sequence[str],
        custom_schema: StructType,
    ) -> None:
        self._stand_ins, self._source = stand_ins, source
        self._databases = StandInDatabases(stand_ins)
        query = DatabaseQuery.of(_query_text(source, predicates), source.dialect)
        self._query = query.with_functions_as_tables(self._is_declared)
        self._tables = {name: self._table_named(name) for name in self._query.tables}
        self._custom_fields = [_field_of(column) for column in custom_schema]

    def rows(self) -> DataFrame:
        present = {
            name: table_folder(table)
            for name, table in self._tables.items()
            if self._databases.prepare_table(table, Access("read"))
        }
        absent = [name for name in self._tables if name not in present]
        result = None if absent else self._result_from_spark(present)
        if result is None:
            made_up = self._made_up(self._declared_fields(present, absent))
            return made_up.limit(1) if self._query.selects_one_row else made_up
        if not all(map(self._databases.has_made_up_rows, self._tables.values())):
            return result
        # A correct job expects rows, and made-up ones seldom meet a query's conditions. An
        # aggregate of no rows is one row with nulls.
        first = result.take(2)
        if len(first) > 1 or (first and None not in tuple(first[0])):
            return result
        declared = _by_name(self._fields_of_tables(present))
        fields = [declared.get(column.name.lower()) for column in result.schema]
        made_up = self._made_up(list(map(_field_like, result.schema, fields)))
        return made_up.limit(1) if first else made_up

    def _result_from_spark(self, folders: dict[Name, str]) -> DataFrame | None:
        """Return the query's result, or None if Spark cannot run it even without its conditions."""
        if self._query.runs_script() or list(self._query.java_calls()):
            return None
        spark = self._stand_ins.spark
        for query in (self._query, self._query.without_conditions()):
            try:
                result = self._as_from_database(spark.sql(query.on_folders(folders)))
                return spark.read.parquet(self._databases.folder_holding(result))
            except (Py4JJavaError, PySparkException) as error:
                missing = missing_column(error)
                # A column that no table has is a mistake in every dialect.
                if missing and not self._may_be_known_to_database(missing.name, folders):
                    raise
        return None

    def _may_be_known_to_database(self, name: str, folders: dict[Name, str]) -> bool:
        """Return whether a name that Spark cannot resolve is built in, or is out of its scope."""
        known = [*(table[-1] for table in folders), *_by_name(self._fields_of_tables(folders))]
        known += (item.name for item in self._query.selected_columns() if item.name != item.column)
        return is_built_in_name(name) or name.lower() in map(str.lower, known)

    def _as_from_database(self, result: DataFrame) -> DataFrame:
        """Give the columns the database's names, and a computed number its declared type.

        Databases differ from Spark, and from each other, in the type of a count, a sum or a mean.
        """
        selected = self._query.selected_columns()
        if len(selected) == len(result.columns) and all(item.name != "*" for item in selected):
            result = result.toDF(*(item.name for item in selected))
        declared = _by_name(self._own_fields())
        computed = {item.name.lower() for item in selected if item.column is None}
        types = []
        for column in result.schema:
            field = declared.get(column.name.lower()) if column.name.lower() in computed else None
            wanted = struct_type([field])[0].dataType if field else None
            if isinstance(column.dataType, NullType):
                types.append(StructField(column.name, wanted or StringType()))
            elif isinstance(wanted, NumericType) and isinstance(column.dataType, NumericType):
                types.append(StructField(column.name, wanted))
        return with_types(result, StructType(types))

    def _declared_fields(self, present: dict[Name, str], absent: Sequence[Name]) -> list[Field]:
        """Return the result's fields, from the SELECT list and the contracts alone."""
        selected = self._query.selected_columns() or [SelectedColumn("*", "*")]
        of_result: list[Field] = []
        if absent or any(item.name == "*" and not item.table for item in selected):
            of_result += self._input_for_result(absent).fields
        in_tables = _by_name([*self._fields_of_tables(present), *of_result])
        in_job = _by_name(self._own_fields())
        fields: list[Field] = []
        for item in selected:
            if item.name == "*":
                own = {name: folder for name, folder in present.items() if name == item.table}
                fields += self._fields_of_tables(own) if own else of_result
                continue
            name = item.name.lower()
            field = in_tables.get((item.column or "").lower()) or in_job.get(name)
            if item.cast_type and name not in _by_name(self._custom_fields):
                field = _field_of_cast(Field(name=item.name, type=item.cast_type), field)
            if not (field := field or in_tables.get(name)):
                self._stand_ins.job.stop(
                    "Spark cannot run its query in place of the database, and no contract gives "
                    f"the type of column {len(fields) + 1} in the result",
                    "Give that column an alias, and declare a field of that name in the job's "
                    "contract, or give its type in the reader's customSchema option.",
                )
            fields.append(field.model_copy(update={"name": item.name}))
        return list(_by_name(fields).values())

    def _input_for_result(self, absent: Sequence[Name]) -> Dataset:
        """Return the input that declares the query's result, as the guard cannot see into one."""
        others = self._other_inputs_in_database()
        if len(others) != 1 and absent:
            self._stand_ins.job.stop(
                f"its query reads the table {'.'.join(absent[0])}, and no contract gives that "
                "a schema",
                "Declare the table as an input, with the columns that the query uses.",
            )
        if len(others) != 1:
            self._stand_ins.job.stop(
                "its query selects * from a function of the database, and no contract gives that "
                "a schema",
                "Declare an input at the function's name, with the columns that it returns.",
            )
        return others[0]

    def _made_up(self, fields: Sequence[Field]) -> DataFrame:
        schema = Schema.model_construct(fields=tuple(fields))
        result = Dataset(name="query", location="query").model_copy(update={"schema_": schema})
        declared = Declarations([result], is_own_input=True, is_own_output=False)
        return self._stand_ins.frame(declared, Access("read"))

    def _fields_of_tables(self, folders: dict[Name, str]) -> list[Field]:
        fields: list[Field] = []
        for name, folder in folders.items():
            declared = self._stand_ins.declarations_at(self._tables[name])
            if declared and declared.fields:
                fields += declared.fields
            else:
                fields += map(_field_of, self._stand_ins.spark.read.parquet(folder).schema)
        return fields

    def _own_fields(self) -> list[Field]:
        """Return every field that the job itself states, the most specific first."""
        contracts = self._stand_ins.job.contracts
        datasets = (*outputs_of(contracts), *inputs_of(contracts))
        return [*self._custom_fields, *(field for dataset in datasets for field in dataset.fields)]

    def _other_inputs_in_database(self) -> list[Dataset]:
        """Return the job's inputs in this database that are none of the query's tables."""
        database = places.queried_database(self._source.provider, self._source.options) or ""
        found = filter(None, map(self._stand_ins.declarations_at, self._tables.values()))
        named = [dataset for declared in found for dataset in declared.datasets]
        return [
            dataset
            for dataset in inputs_of(self._stand_ins.job.contracts)
            if dataset.fields and dataset not in named and is_in_database(dataset, database)
        ]

    def _is_declared(self, name: Name) -> bool:
        return self._stand_ins.declarations_at(self._table_named(name)) is not None

    def _table_named(self, name: Name) -> ObservedDataset:
        return places.table_in_database(self._source.options, ".".join(name))


def _query_text(source: JdbcSource, predicates: Sequence[str]) -> str:
    """Return the statement that Spark would send, with all its partitions in one."""
    options = source.options
    relation = options.get("dbtable") or f"({options['query'].strip().rstrip(';')}\n) result"
    conditions = " OR ".join(f"({predicate})" for predicate in predicates)
    where = f" WHERE {conditions}" if conditions else ""
    return f"{options.get('preparequery', '')} SELECT * FROM {relation}{where}"


def _by_name(fields: Sequence[Field]) -> dict[str, Field]:
    """Return the first field of each name, by that name in lower case."""
    found: dict[str, Field] = {}
    for field in fields:
        found.setdefault(field.name.lower(), field)
    return found


def _field_of(column: StructField) -> Field:
    return Field(name=column.name, type=column.dataType.simpleString())


def _field_of_cast(cast: Field, declared: Field | None) -> Field:
    """Return the declared field if it has the cast's kind of type, since drivers differ in that."""
    if declared is None:
        return cast
    types = {cast.data_type.name, declared.data_type.name}
    is_same_kind = len(types) == 1 or types <= {*NUMERIC} or types == {"timestamp", "timestamp_ntz"}
    return declared if is_same_kind else cast


def _field_like(column: StructField, declared: Field | None) -> Field:
    """Return a field for the column, with the declared one's constraints if it has its type."""
    if declared and struct_type([declared])[0].dataType == column.dataType:
        return declared.model_copy(update={"name": column.name})
    return _field_of(column)
