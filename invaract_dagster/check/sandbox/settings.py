"""The Spark settings that a sandbox fixes, and those that it keeps a job from changing."""

import re

DEFAULT_CATALOG = "spark.sql.defaultCatalog"
HIVE_BY_DEFAULT = "spark.sql.legacy.createHiveTableByDefault"
HAS_HIVE_SUPPORT = "set_aside.hiveSupport"
"""It is set once the job's builder has asked for Hive, which the session itself never gets."""
SANDBOX_SETTINGS = {
    # Spark 3.5 would make a Hive table of a CREATE TABLE with no USING.
    HIVE_BY_DEFAULT: "false",
}
_REACHES_OUTSIDE = re.compile(
    r"""(?<!set_aside\.)
    (?: fs\.(?:[\w+-]+\.impl|AbstractFileSystem\.|viewfs\.)
      | spark\.sql\.(?:catalog\.|defaultCatalog|sources\.(?:commitProtocol|outputCommitter)Class)
      | spark\.sql\.(?:parquet\.output\.committer\.class|streaming\.checkpointFileManagerClass)
      | mapreduce\.outputcommitter\.factory | delta\.logStore\. )""",
    re.VERBOSE,
)


def set_aside(text: str) -> str:
    """Rename, within any text, each setting that selects a file system, a committer or a catalog.

    The job can set and read it as before, and Spark ignores it.
    """
    return _REACHES_OUTSIDE.sub(r"set_aside.\g<0>", text)
