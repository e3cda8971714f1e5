"""Finds what could make a query give other rows when it runs a second time."""

from collections.abc import Iterable

from invaract_dagster.spark.lineage.trace import Trace

NONDETERMINISTIC = "nondeterministic"
# Operators and functions, as Catalyst's classes and as Spark prints them, less case and `_`.
_STEPS = {
    "a random value": "rand randn random randstr shuffle uniform uuid",
    "the clock": "curdate currentdate currenttime currenttimestamp localtimestamp now",
    "the job's own code": """flatmapcogroupsinarrow flatmapcogroupsinpandas flatmapgroupsinarrow
        flatmapgroupsinpandas hivegenericudf hivesimpleudf mapinarrow mapinpandas pythonmapinarrow
        pythonudaf pythonudf pythonudtf scalaudf scripttransformation udf""",
    "a limit or a sample": "globallimit offset sample tail",
    "the order of its rows": """anyvalue collectlist collectset deduplicate first firstvalue lag
        last lastvalue lead maxby minby monotonicallyincreasingid nthvalue ntile rownumber
        sparkpartitionid""",
    "a function that is not deterministic": NONDETERMINISTIC,
}


def unrepeatable_part(steps: Iterable[str], trace: Trace) -> str | None:
    """Name something that the rows depend on, and that may change. `steps` are the plan's."""
    used = {each.lower().replace("_", "") for each in steps}
    for part, names in _STEPS.items():
        if not used.isdisjoint(names.split()):
            return part
    if trace.queried_databases or any(it.dataset.format == "jdbc" for it in trace.reads):
        return "a database"
    return "a source that cannot be seen into" if trace.may_hide_reads else None
