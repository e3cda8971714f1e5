"""Says how a table of plain files stands for a Hive table, so that no metastore is needed."""

from collections.abc import Mapping

from invaract_dagster.check.sandbox.table_definitions import property_list
from invaract_dagster.contract.names import Name, quoted
from invaract_dagster.spark.classic.jvm.session import Session
from invaract_dagster.spark.session_facts import format_name
from invaract_dagster.spark.stand_in_sources import options_standing_for

HIVE_FORMATS = frozenset({"hive", "rcfile", "sequencefile", "textfile"})
"""The formats that only a Hive table has."""


def file_format_of(session: Session, options: Mapping[str, str]) -> str:
    """Return the format that Hive would store a table with these options as."""
    default = session.facts.settings.get("hive.default.fileformat", "textfile")
    stated = options.get("fileformat") or options.get("outputformat") or default
    return format_name(stated).replace("textfile", "text")


def stand_in_provider(session: Session, options: Mapping[str, str]) -> str:
    """Return the data source of the stand-in. Parquet holds every type that Hive's text can."""
    return "orc" if file_format_of(session, options) == "orc" else "parquet"


def stand_in_options(session: Session, options: Mapping[str, str]) -> dict[str, str]:
    """Return the options that make a table of files behave, and look to the guard, as Hive's."""
    stored = {"fileformat": file_format_of(session, options), "serde": options.get("serde", "")}
    # Hive overwrites only the partitions that get rows, whatever the session's mode is.
    return options_standing_for("hive", stored) | {"partitionOverwriteMode": "dynamic"}


def mark_as_hive_table(session: Session, name: Name, options: Mapping[str, str]) -> None:
    """Make an existing table of files stand for a Hive table with these options."""
    properties = property_list(stand_in_options(session, options))
    session.jvm.sql(f"ALTER TABLE {quoted(name)} SET SERDEPROPERTIES {properties}")
    session.catalog.invalidateAllCachedTables()
