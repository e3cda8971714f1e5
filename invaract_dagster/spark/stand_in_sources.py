"""Lets plain files in a sandbox say which data source of production they stand for.

A sandbox keeps a database's table or a Hive table as files, with the real source in their options.
The guard describes that source, and so sees what it would see in a real run.
"""

from collections.abc import Mapping
from urllib.parse import quote, unquote

from invaract_dagster.guard.environment import environment

STANDS_FOR = "stands_for"
"""The option that names the real source. Each option of that source has it as a prefix."""
PARQUET_CLASS = "org.apache.spark.sql.execution.datasources.parquet.ParquetFileFormat"
"""By its class, Parquet is read through the same API as JDBC, whatever the session prefers."""
_PREFIX = f"{STANDS_FOR}."


def options_standing_for(provider: str, options: Mapping[str, str]) -> dict[str, str]:
    """Return the options that mark files as this source. They need no escaping in SQL."""
    own = {_PREFIX + quote(key, safe=""): quote(value, safe="") for key, value in options.items()}
    return {STANDS_FOR: provider, **own}


def source_in_production(
    provider: str, options: Mapping[str, str]
) -> tuple[str, Mapping[str, str]]:
    """Return the source and the options that these stand for, which outside a sandbox are these."""
    if STANDS_FOR not in options or not environment().has_stand_ins:
        return provider, options
    real = {
        unquote(key.removeprefix(_PREFIX)): unquote(value)
        for key, value in options.items()
        if key.startswith(_PREFIX)
    }
    if "path" in options:
        real["path"] = options["path"]
    return options[STANDS_FOR], real
