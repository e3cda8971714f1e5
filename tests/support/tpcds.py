"""The TPC-DS corpus, ready for any session: its tables, its queries and their right lineage."""

import json
from dataclasses import dataclass
from pathlib import PurePosixPath

from tests.support.corpora import CORPORA

FOLDER = CORPORA / "tpcds"


@dataclass(frozen=True)
class Query:
    name: str
    text: str
    columns: list[set[str]]
    """For each output column, the `table.column`s that must be found to reach it."""
    optional: list[set[str]]
    """Window keys and `grouping()` arguments, which may be listed too."""
    feeds: list[str]
    gates: list[str]
    keys_only: list[str]

    def frame(self, spark):
        """Columns are renamed by position, since some queries repeat a name or give none."""
        return spark.sql(self.text).toDF(*(f"c{n}" for n in range(len(self.columns))))

    @property
    def tables(self):
        return [*self.feeds, *self.gates, *self.keys_only]

    @property
    def control_verdicts(self):
        """The verdict on each table, were all of them declared CONTROL."""
        return {
            **dict.fromkeys(self.feeds, "Contradicts"),
            **dict.fromkeys(self.gates, "Conforms"),
            **dict.fromkeys(self.keys_only, "CannotDetermine"),
        }

    def inputs(self, role):
        return [{"name": it, "location": f"tpcds/{it}", "type": role} for it in self.tables]


def queries():
    """All of them, or none where the corpus is absent."""
    if not FOLDER.is_dir():
        return []
    expected = json.loads((FOLDER / "expected.json").read_text())
    return [_query(name, facts) for name, facts in expected.items()]


def _query(name, facts):
    return Query(
        name=name,
        text=(FOLDER / f"{name}.sql").read_text(),
        columns=[set(it) for it in facts["columns"]],
        optional=[set(it) for it in facts.get("optional") or [()] * len(facts["columns"])],
        feeds=facts.get("feeds", []),
        gates=facts.get("gates", []),
        keys_only=facts.get("keys_only", []),
    )


def create_tables(spark, root, using=None):
    """Create each table, empty, in `root/tpcds/NAME`, and return the names.

    Each is a table of the catalog in the format `using`, or else a view of a Parquet folder.
    """
    schemas = json.loads((FOLDER / "schema.json").read_text())
    for table, columns in schemas.items():
        folder = root / "tpcds" / table
        folder.mkdir(parents=True)
        schema = ", ".join(f"{name} {data_type}" for name, data_type in columns.items())
        if using:
            spark.sql(f"CREATE TABLE {table} ({schema}) USING {using} LOCATION '{folder}'")
        else:
            spark.read.schema(schema).parquet(str(folder)).createOrReplaceTempView(table)
    return list(schemas)


def source_names(write, sources):
    """Each source as `folder.column`, or `folder.column.field`."""
    folders = [PurePosixPath(read.paths[0]).name for read in write.reads]
    return {".".join((folders[source.read], *source.path)) for source in sources}
