"""Hands a few Python rows to Spark, as a DataFrame or as files, with no Python worker.

Starting a worker, or a Spark job, would cost about as much as the job that is being checked.
"""

from __future__ import annotations

import pickle
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, tzinfo
from functools import lru_cache
from typing import Any, cast
from zoneinfo import ZoneInfo

from pyspark.sql import DataFrame, SparkSession, types
from pyspark.sql.types import StructType

from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, java_class, scala_object
from invaract_dagster.spark.classic.jvm.session import Session

Row = Mapping[str, object]
_SQL = "org.apache.spark.sql"
_DENSE_VECTOR = 1
_MONTHS_TYPE = re.compile(r'([tT]ype":)"interval (?:year|month|year to month)"')
_MAPREDUCE = "org.apache.hadoop.mapreduce"


def local_frame(spark: SparkSession, schema: StructType, rows: Sequence[Row]) -> DataFrame:
    session = cast(Jvm, spark._jsparkSession)
    context = cast(Jvm, spark._jsc)
    arrays = context.parallelize(_java_rows(session, schema, rows), 1)
    converter = java_class("org.apache.spark.api.python.SerDeUtil", session)
    converted = _converted_schema(schema)
    frame = session.applySchemaToPythonRDD(converter.toJavaArray(arrays).rdd(), converted)
    if converted != schema.json():
        row_type = _java_type(session, schema.json())
        frame = session.internalCreateDataFrame(frame.queryExecution().toRdd(), row_type, False)
    return DataFrame(frame, spark)


def write_file(
    session: Session,
    path: str,
    file_format: str,
    options: Mapping[str, str],
    schema: StructType,
    rows: Sequence[Row],
) -> None:
    """Write one file with the format's own writer."""
    jvm = session.jvm
    row_type = _java_type(jvm, schema.json()).asNullable()
    job = java_class(f"{_MAPREDUCE}.Job", jvm).getInstance(session.state.newHadoopConf())
    as_scala = java_class("org.apache.spark.api.python.PythonUtils", jvm).toScalaMap(dict(options))
    writers = _file_format(session, file_format).prepareWrite(jvm, job, as_scala, row_type)
    attempt = java_class(f"{_MAPREDUCE}.task.TaskAttemptContextImpl", jvm)(
        job.getConfiguration(), java_class(f"{_MAPREDUCE}.TaskAttemptID", jvm)()
    )
    writer = writers.newInstance(path, row_type, attempt)
    converter = scala_object(f"{_SQL}.execution.python.EvaluatePython", jvm)
    as_row = converter.makeFromJava(_java_type(jvm, _converted_schema(schema)))
    # py4j ends a loop over a Java list with an exception, which PySpark takes 70 calls to convert.
    for row in _java_rows(jvm, schema, rows).toArray():
        writer.write(as_row.apply(row))
    writer.close()


@lru_cache(maxsize=16)
def _file_format(session: Session, name: str) -> Jvm:
    sources = java_class(f"{_SQL}.execution.datasources.DataSource", session.jvm)
    source = sources.lookupDataSource(name, session.state.conf()).newInstance()
    is_v2 = has_method(source, "fallbackFileFormat")
    return source.fallbackFileFormat().newInstance() if is_v2 else source


def by_partition_folder(
    beside: Jvm, keys: Sequence[str], rows: Sequence[Row]
) -> dict[str, list[Row]]:
    """Group the rows by their folders, such as `day=2026-01-01/`."""
    names = java_class(f"{_SQL}.catalyst.catalog.ExternalCatalogUtils", beside)
    folders: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        values = ((key, None if row[key] is None else str(row[key])) for key in keys)
        folders["".join(f"{names.getPartitionPathString(*pair)}/" for pair in values)].append(row)
    return folders


def session_zone(session: Jvm) -> tzinfo:
    """Return the time zone in which a JVM session reads a timestamp that has no offset."""
    zones = java_class(f"{_SQL}.catalyst.util.DateTimeUtils", session)
    name = zones.getZoneId(session.conf().get("spark.sql.session.timeZone")).normalized().getId()
    is_offset = name == "Z" or name[0] in "+-"
    return cast(tzinfo, datetime.strptime(name, "%z").tzinfo) if is_offset else ZoneInfo(name)


def _java_type(beside: Jvm, type_json: str) -> Jvm:
    return java_class(f"{_SQL}.types.DataType", beside).fromJson(type_json)


def _converted_schema(schema: StructType) -> str:
    """Return the schema's JSON with an integer for each interval of months, as Spark holds those.

    Spark's converter of Python's values makes a null of such an interval.
    """
    return _MONTHS_TYPE.sub(r'\1"integer"', schema.json())


def _internal_value(value: Any, data_type: types.DataType, zone: tzinfo | None) -> object:
    """Return a plain value as the JVM takes it.

    PySpark's own conversion uses the machine's time zone, and takes no interval of months.
    """
    match data_type:
        case _ if value is None:
            return None
        case types.StructType():
            members = map(value.get, data_type.names) if isinstance(value, Mapping) else value
            pairs = zip(members, data_type.fields, strict=True)
            return tuple(_internal_value(member, field.dataType, zone) for member, field in pairs)
        case types.ArrayType():
            return tuple(_internal_value(item, data_type.elementType, zone) for item in value)
        case types.MapType():
            return {
                _internal_value(key, data_type.keyType, zone): _internal_value(
                    item, data_type.valueType, zone
                )
                for key, item in value.items()
            }
        case types.TimestampType():
            value = value.replace(tzinfo=value.tzinfo or zone)
        case types.YearMonthIntervalType():
            return value
        case types.UserDefinedType():
            return _DENSE_VECTOR, None, None, value
    return data_type.toInternal(value)


def _java_rows(session: Jvm, schema: StructType, rows: Sequence[Row]) -> Jvm:
    """Return a Java list of the rows, as PySpark's own workers would send them."""
    scala_object(f"{_SQL}.execution.python.EvaluatePython", session).registerPicklers()
    zone = session_zone(session) if '"timestamp"' in schema.json() else None
    pickled = pickle.dumps([_internal_value(row, schema, zone) for row in rows], protocol=4)
    return java_class("net.razorvine.pickle.Unpickler", session)().loads(bytearray(pickled))
