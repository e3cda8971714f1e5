"""One table of either format, and the two trials that every change to it goes through."""

from pathlib import Path

import pytest

from invaract_dagster.spark import enforce
from tests.support.format_builds import SPARK_LINE
from tests.support.spark import files_under, refused
from tests.support.writes import CAL, ORDERS, contract, types_of

DELTA, ICEBERG = "delta", "iceberg"
DELTA_PATH = "delta by path"
DELTA_VECTORS, ICEBERG_DELTAS = "delta merge-on-read", "iceberg merge-on-read"
OLD_ROWS = [(0, "old"), (1, "old")]

_PROPERTIES = {
    DELTA_VECTORS: {"delta.enableDeletionVectors": "true"},
    ICEBERG_DELTAS: {f"write.{it}.mode": "merge-on-read" for it in ("merge", "update", "delete")},
}
spark_4 = pytest.mark.skipif(SPARK_LINE == "3.5", reason="new in Spark 4")


def on(*kinds):
    return pytest.mark.parametrize("table", kinds, indirect=True)


def cases(names, by_name):
    """Parameters from `{name: (kinds of table, *values)}`."""
    rows = [
        pytest.param(kind, *values, id=f"{kind}: {name}")
        for name, (kinds, *values) in by_name.items()
        for kind in kinds
    ]
    return pytest.mark.parametrize(f"table, {names}", rows, indirect=["table"])


class Table:
    def __init__(self, spark, kind, warehouse, name):
        self.spark, self.kind, self.format = spark, kind, kind.split()[0]
        self.df = spark.table("orders")
        if self.format == ICEBERG:
            self.name, self.path = f"ice.db.{name}", str(warehouse.parent / "ice/db" / name)
        else:
            self.name, self.path = f"spark_catalog.default.{name}", str(warehouse / name)
        self.location = self.name
        if kind == DELTA_PATH:
            self.name, self.location = f"delta.`{self.path}`", self.path

    def create(self, partitioned=False, **properties):
        old = self.spark.sql("SELECT id, 'old' cust FROM range(0, 2, 1, 1)")
        writer = old.writeTo(self.name).using(self.format)
        for key, value in {**_PROPERTIES.get(self.kind, {}), **properties}.items():
            writer = writer.tableProperty(key, value)
        (writer.partitionedBy("cust") if partitioned else writer).create()
        return self

    def in_memory_catalog(self):
        """Move to an Iceberg catalog that can rename, which the Hadoop one cannot."""
        catalog, settings = "spark.sql.catalog.mem", self.spark.conf
        settings.set(catalog, "org.apache.iceberg.spark.SparkCatalog")
        settings.set(f"{catalog}.catalog-impl", "org.apache.iceberg.inmemory.InMemoryCatalog")
        settings.set(f"{catalog}.warehouse", self.path)
        self.run("CREATE NAMESPACE IF NOT EXISTS mem.db")
        self.name = self.location = self.name.replace("ice.", "mem.")
        return self

    def run(self, change):
        """SQL in which `{t}` is this table, or a function of it."""
        if callable(change):
            return change(self)
        short = self.name.partition(".")[2]
        return self.spark.sql(change.format(t=self.name, short=short, using=self.format))

    @property
    def writer(self):
        return self.df.write.format(self.format)

    @property
    def delta(self):
        from delta.tables import DeltaTable

        if self.kind == DELTA_PATH:
            return DeltaTable.forPath(self.spark, self.path)
        return DeltaTable.forName(self.spark, self.name.partition(".")[2])

    def rows(self):
        return sorted(map(tuple, self.spark.table(self.name).collect()))

    def state(self):
        """Both formats keep a table's rows, schema and history in its folder."""
        folder = Path(self.path)
        is_listed = self.kind != DELTA_PATH and self.spark.catalog.tableExists(self.name)
        return is_listed, folder.exists(), files_under(folder)

    def guard(self, inputs=(ORDERS,), rules=(), **output):
        output = {"location": self.location, "format": self.format, **output}
        terms = contract(inputs, rules=rules, **output)
        return enforce(self.spark, terms, role_consistency=True, reject_undeclared_inputs=True)

    def blocked(self, change, inputs=(ORDERS,), **terms):
        """The types of the violations, once it is sure that nothing changed."""
        before = self.state()
        with self.guard(inputs, **terms) as guard:
            report = refused(lambda: self.run(change))
        assert len(guard.reports) == 1
        assert "fault" not in str(report.write.unverifiable)
        assert self.state() == before
        return types_of(report)

    def allowed(self, change, inputs=(ORDERS,), **terms):
        """The one report."""
        with self.guard(inputs, **terms) as guard:
            self.run(change)
        (report,) = guard.reports
        assert report.write.untraced is None
        return report


BOTH_INPUTS = (ORDERS, CAL)
