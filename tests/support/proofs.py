"""Asks the proof engine itself, so that a crash in it fails a test and is not just logged."""

from contextlib import contextmanager
from functools import partial

from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.writes.matching import sole_input
from tests.support.random_values import DATABASE_ROWS, DATABASE_SCHEMA
from tests.support.writes import contract

NOT_NULL = {"nullable": False}


def rule(kind, **properties):
    return {"constraints": [{"type": kind, **properties}]}


def between(low=None, high=None):
    bounds = {"gte": low, "lte": high}
    return rule("range", **{key: it for key, it in bounds.items() if it is not None})


def one_of(*values):
    return rule("oneOf", values=list(values))


def length(**bounds):
    return rule("length", **bounds)


@contextmanager
def ansi_mode(spark, is_on):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", is_on)
    try:
        yield
    finally:
        spark.conf.set("spark.sql.ansi.enabled", before)


def database_table(spark):
    """Read a table of a database that takes `a`, `A` and `a ` for the same text."""
    url = "jdbc:derby:memory:lax;create=true;territory=en_US;collation=TERRITORY_BASED:PRIMARY"
    rows = spark.createDataFrame(DATABASE_ROWS, DATABASE_SCHEMA).coalesce(1)
    rows.write.option("createTableColumnTypes", "s VARCHAR(9)").jdbc(url, "lax", "ignore")
    return spark.read.jdbc(url, "lax")


def declared(members, promises, prefix=""):
    """The contract's fields for these columns. `promises` has more keys, by dotted path."""
    return [_declared(it, promises, f"{prefix}{it.name}") for it in members]


def _declared(member, promises, path):
    field = {"name": member.name, "type": str(member.type), **promises.get(path, {})}
    inner = member.type.innermost
    if inner.name == "struct":
        properties = declared(inner.members, promises, f"{path}.")
        field |= {"type": member.type.name, "properties": properties}
    return field


def promising(write, promises, inputs=()):
    """A contract whose output is the write's target, with these promises."""
    schema = {"fields": declared(write.target.columns, promises)}
    return contract(inputs, location=write.target.location, schema=schema)


def proved(write, promises, inputs=()):
    """The result of each promise, for a write that still has its query."""
    against = promising(write, promises, inputs)
    return write.query.prove(constraints_of(against.outputs[0]), partial(sole_input, against))


def summary(result):
    """The verdict, then the fields whose constraints it assumed."""
    assumed = sorted({it.field for it in result.assumptions})
    return f"{result.verdict} given {', '.join(assumed)}" if assumed else result.verdict


def verdicts_of(report):
    return {f"{it.field} {it.constraint}": summary(it) for it in report.constraints}
