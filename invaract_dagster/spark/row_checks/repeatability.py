"""Finds what could give another answer when Spark runs a query, or a part of it, again."""

import re
from collections.abc import Iterable

from invaract_dagster.spark.lineage.expressions import OUTER_REFERENCES
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import PlanNode

NONDETERMINISTIC = "nondeterministic"
# Operators and functions, as Catalyst's classes and as Spark prints them, less case and `_`.
_CALLS = {
    "a random value": "aesencrypt rand randn random randstr shuffle uniform uuid",
    "the clock": """curdate currentbatchtimestamp currentdate currenttime currenttimestamp
        localtimestamp now""",
    "the job's own code": """applyfunctionexpression callmethodviareflection
        externaluserdefinedfunction flatmapcogroupsinarrow flatmapcogroupsinpandas
        flatmapgroupsinarrow flatmapgroupsinpandas hivegenericudf hivegenericudtf hivesimpleudf
        hiveudaffunction javamethod mapinarrow mapinpandas pythonmapinarrow pythonudaf pythonudf
        pythonudtf reflect scalaaggregator scalaudaf scalaudf scripttransformation tryreflect udf
        v2aggregator""",
}
"""These may answer otherwise for the same row, even within one run of a query."""
_STEPS = {
    **_CALLS,
    "a limit or a sample": "globallimit offset sample tail",
    "the order of its rows": """anyvalue collectlist collectset deduplicate first firstvalue lag
        last lastvalue lead maxby minby monotonicallyincreasingid nthvalue ntile rownumber
        sparkpartitionid""",
    "a function that is not deterministic": NONDETERMINISTIC,
}
_UNREPEATABLE_CALLS = frozenset(" ".join(_CALLS.values()).split())
_USER_DEFINED = re.compile("UD[AT]?F")
# A plan's JSON gives the classes of Spark's own expressions without their common package.
_SPARKS_OWN_CLASS = re.compile(r"(?:(?:aggregate|csv|json|objects|st|variant|xml)\.)?[\w$]+")


def is_repeatable_call(call: PlanNode) -> bool:
    """Return whether an expression certainly gives the same value for the same arguments.

    Spark takes a UDF to be deterministic unless it is told otherwise, so its word is not enough.
    A subquery or an outer column may hold anything. A catalog's own function is a call of `invoke`.
    """
    fields = call.fields
    if "plan" in fields or call.kind in OUTER_REFERENCES or fields.get("functionName") == "invoke":
        return False
    if not _SPARKS_OWN_CLASS.fullmatch(fields.get("class", call.kind)):
        return False
    # The text that Spark Connect prints is an `Unknown`, which lists its calls if all are Spark's.
    names = fields.get("built_in_calls") if call.kind == "Unknown" else [call.kind]
    return names is not None and not any(
        plain_name(name) in _UNREPEATABLE_CALLS or _USER_DEFINED.search(name) for name in names
    )


def plain_name(step: str) -> str:
    """Return the spelling that a Catalyst class shares with the name that Spark prints for it."""
    return step.lower().replace("_", "")


def unrepeatable_part(steps: Iterable[str], trace: Trace) -> str | None:
    """Name something that the rows depend on, and that may change. `steps` are the plan's."""
    used = set(map(plain_name, steps))
    for part, names in _STEPS.items():
        if not used.isdisjoint(names.split()):
            return part
    if trace.queried_databases or any(it.dataset.format == "jdbc" for it in trace.reads):
        return "a database"
    return "a source that cannot be seen into" if trace.may_hide_reads else None
