"""The data sources that a sandbox can stand in for. Any other could reach a real system."""

from invaract_dagster.sandbox.jobs import SandboxJob
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.writes.model import FILE_FORMATS

PATH_FORMATS = FILE_FORMATS | {"binaryfile", "delta"}
_LOCAL_SINKS = frozenset({"console", "foreach", "foreachbatch", "memory", "noop"})
_FILE_SOURCE_PACKAGES = ("org.apache.spark.sql.", "io.delta.", "com.databricks.spark.")

TEXT_OPTIONS = frozenset(
    {"charset", "dateformat", "delimiter", "encoding", "escape", "header", "linesep"}
    | {"nullvalue", "quote", "rowtag", "sep", "timestampformat"}
)
"""The options of a text format that mean the same to its writer as to its reader."""

OPT_OUT = (
    'Leave it out with --select, or give the asset metadata={"invaract/check": False}. '
    "It is still verified before each write when it really runs."
)


def require_stand_in_format(job: SandboxJob, provider: str, subject: str) -> str:
    """Return the data source's short name. Stop the job if it is not a format of files."""
    name = format_name(provider)
    is_trusted = "." not in provider or provider.startswith(_FILE_SOURCE_PACKAGES)
    if not (is_trusted and name in PATH_FORMATS | _LOCAL_SINKS):
        job.stop(f"{subject} uses {name}, for which there is no stand-in", OPT_OUT)
    return name
