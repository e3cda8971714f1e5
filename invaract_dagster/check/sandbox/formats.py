"""The data sources that a sandbox can stand in for. Any other could reach a real system."""

import re

from invaract_dagster.check.sandbox.jobs import SandboxJob
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.writes.model import FILE_FORMATS

PATH_FORMATS = FILE_FORMATS | {"binaryfile", "delta"}
_LOCAL_SINKS = frozenset({"console", "foreach", "foreachbatch", "memory", "noop"})
_FILE_SOURCE_PACKAGES = ("org.apache.spark.sql.", "io.delta.", "com.databricks.spark.")
_HADOOP_FILE_FORMAT = re.compile(
    r"""org\.apache\.(hadoop\.mapred(uce)?|avro|orc|parquet)\.([a-z]+\.)*
    (Avro\w*|Example|FixedLength|MapFile|NLine|Null|Orc|Parquet|\w*SequenceFile\w*|\w*Text)
    (In|Out)putFormat""",
    re.VERBOSE,
)


def require_stand_in_format(job: SandboxJob, provider: str, subject: str) -> str:
    """Return the data source's short name. Stop the job if it is not a format of files."""
    name = format_name(provider)
    is_trusted = "." not in provider or provider.startswith(_FILE_SOURCE_PACKAGES)
    if not (is_trusted and name in PATH_FORMATS | _LOCAL_SINKS):
        job.stop(f"{subject} uses {name}, for which there is no stand-in")
    return name


def require_hadoop_file_format(job: SandboxJob, format_class: str) -> None:
    """Stop the job unless Hadoop's input or output format is one of plain files."""
    if not _HADOOP_FILE_FORMAT.fullmatch(format_class):
        job.stop(f"the job uses {format_class}, for which there is no stand-in")
