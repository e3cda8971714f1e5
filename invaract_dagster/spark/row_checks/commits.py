"""Tells which writes commit all of their rows or none, and so can be stopped halfway."""

from collections.abc import Callable

from invaract_dagster.spark.session_facts import SessionFacts
from invaract_dagster.writes.model import FILE_FORMATS, ObservedWrite

_RENAMING_SCHEMES = frozenset({"file", "hdfs"})
_ATOMIC_CATALOGS = ("org.apache.spark.sql.delta.catalog.DeltaCatalog", "org.apache.iceberg.spark.")
# Each may also be unset.
_SAFE_COMMITTER = {
    "mapreduce.outputcommitter.factory.class": None,
    "mapreduce.outputcommitter.factory.scheme.file": None,
    "mapreduce.outputcommitter.factory.scheme.hdfs": None,
    "spark.sql.parquet.output.committer.class": "org.apache.parquet.hadoop.ParquetOutputCommitter",
    "spark.sql.sources.commitProtocolClass": (
        "org.apache.spark.sql.execution.datasources.SQLHadoopMapReduceCommitProtocol"
    ),
    "spark.sql.sources.outputCommitterClass": None,
}


def is_atomic_table_write(facts: SessionFacts, write: ObservedWrite) -> bool:
    """Return whether a write to a Delta or an Iceberg table that exists is one commit.

    Some catalogs replace a table by dropping it first.
    """
    if write.save_mode == "overwrite" and write.target.table:
        catalog = facts.settings.get(f"spark.sql.catalog.{write.target.table[0]}", "")
        return catalog.startswith(_ATOMIC_CATALOGS)
    return write.save_mode in ("append", "overwrite")


def is_atomic_file_write(write: ObservedWrite, setting: Callable[[str], str | None]) -> bool:
    """Return whether a write to a folder that exists moves no file until every task has ended.

    `setting` looks a key up in the Hadoop configuration that the write runs with.
    """
    target = write.target
    # Any other overwrite deletes the old files before it runs the query.
    is_dynamic = write.partition_overwrite_mode == "dynamic" and bool(write.partition_keys)
    return (
        (write.save_mode == "append" or is_dynamic)
        and target.format in FILE_FORMATS
        and not target.other_formats
        and all(path.partition(":")[0] in _RENAMING_SCHEMES for path in target.paths)
        and setting("mapreduce.fileoutputcommitter.algorithm.version") == "1"
        and all(setting(key) in (None, safe) for key, safe in _SAFE_COMMITTER.items())
    )
