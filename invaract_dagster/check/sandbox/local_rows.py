"""Hands a few Python rows to Spark, as a DataFrame or as files, with no Python worker.

Starting a worker, or a Spark job, would cost about as much as the job that is being checked.
"""

from __future__ import annotations

import pickle
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, cast

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from invaract_dagster.spark.classic.jvm.objects import Jvm, has_method, java_class, scala_object
from invaract_dagster.spark.classic.jvm.session import Session

Row = Mapping[str, object]
_SQL = "org.apache.spark.sql"
_MAPREDUCE = "org.apache.hadoop.mapreduce"


def local_frame(spark: SparkSession, schema: StructType, rows: Sequence[Row]) -> DataFrame:
    session = cast(Jvm, spark._jsparkSession)
    context = cast(Jvm, spark._jsc)
    arrays = context.parallelize(_java_rows(session, schema, rows), 1)
    converter = java_class("org.apache.spark.api.python.SerDeUtil", session)
    frame = session.applySchemaToPythonRDD(converter.toJavaArray(arrays).rdd(), schema.json())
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
    types = java_class(f"{_SQL}.types.DataType", jvm).fromJson(schema.json()).asNullable()
    job = java_class(f"{_MAPREDUCE}.Job", jvm).getInstance(session.state.newHadoopConf())
    as_scala = java_class("org.apache.spark.api.python.PythonUtils", jvm).toScalaMap(dict(options))
    writers = _file_format(session, file_format).prepareWrite(jvm, job, as_scala, types)
    attempt = java_class(f"{_MAPREDUCE}.task.TaskAttemptContextImpl", jvm)(
        job.getConfiguration(), java_class(f"{_MAPREDUCE}.TaskAttemptID", jvm)()
    )
    writer = writers.newInstance(path, types, attempt)
    as_row = scala_object(f"{_SQL}.execution.python.EvaluatePython", jvm).makeFromJava(types)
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


def _java_rows(beside: Jvm, schema: StructType, rows: Sequence[Row]) -> Jvm:
    """Return a Java list of the rows, as PySpark's own workers would send them."""
    scala_object(f"{_SQL}.execution.python.EvaluatePython", beside).registerPicklers()
    pickled = pickle.dumps([schema.toInternal(cast(Any, row)) for row in rows], protocol=4)
    return java_class("net.razorvine.pickle.Unpickler", beside)().loads(bytearray(pickled))
