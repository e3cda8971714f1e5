"""Finds what could give another answer when Spark runs a query, or a part of it, again."""

import re
from collections.abc import Iterable, Iterator

from invaract_dagster.spark.lineage.expressions import OUTER_REFERENCES
from invaract_dagster.spark.lineage.trace import Trace
from invaract_dagster.spark.lineage.tree import PlanNode
from invaract_dagster.writes.model import FILE_FORMATS

NONDETERMINISTIC = "nondeterministic"
OWN_CODE, CLOCK, FRAME_OF_ROWS = "udf", "now", "rowframe"
"""The steps that stand for what no name shows: foreign code, a text such as `today` that is cast to
a time, and a window's frame that ends at some number of rows."""
TIMES_BY_THE_CLOCK = ("now", "today", "tomorrow", "yesterday")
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
        v2aggregator appendcolumns cogroup flatmapgroupsinr mapelements mapgroups mappartitions
        typedfilter""",
}
"""These may answer otherwise for the same row, even within one run of a query."""
_STEPS = {
    **_CALLS,
    "a limit or a sample": "globallimit locallimit offset sample tail",
    "the order of its rows": """anyvalue arrayagg asofjoin collectlist collectset deduplicate first
        firstvalue lag last lastvalue lead listagg maxby minby mode monotonicallyincreasingid
        nearestbyjoin nthvalue ntile rowframe rownumber sparkpartitionid stringagg""",
    "an estimate": """approximatepercentile approxpercentile approxtopk histogramnumeric
        percentileapprox""",
    "a function that is not deterministic": NONDETERMINISTIC,
}
_UNREPEATABLE_CALLS = frozenset(" ".join(_CALLS.values()).split())
_USER_DEFINED = re.compile("UD[AT]?F")
# A plan's JSON gives the classes of Spark's own expressions without their common package.
_SPARKS_OWN_CLASS = re.compile(r"(?:(?:aggregate|csv|json|objects|st|variant|xml)\.)?[\w$]+")
# Delta's and Iceberg's plans lie in Spark's package too.
_PLATFORMS_PACKAGES = ("org.apache.spark.", "com.databricks.")
_STORED_FORMATS = FILE_FORMATS | frozenset(
    {"binaryfile", "delta", "hive", "hudi", "iceberg", "image", "libsvm", "view"}
)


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


def steps_in(plan: PlanNode) -> Iterator[str]:
    """Name the operators and functions of a plan of classic Spark, its subqueries included."""
    pending = [plan]
    while pending:
        node = pending.pop()
        pending += (*node.children, *node.expressions())
        yield node.kind
        if _is_foreign_code(node):
            yield OWN_CODE
        elif node.kind == "Cast" and _is_time_by_the_clock(node):
            yield CLOCK
        elif node.kind == "WindowExpression" and _aggregates_some_rows(node):
            yield FRAME_OF_ROWS


def _is_foreign_code(node: PlanNode) -> bool:
    """Recognize a library's own class, and a catalog's function, which is a call of `invoke`."""
    name = node.fields.get("class", node.kind)
    is_sparks = _SPARKS_OWN_CLASS.fullmatch(name) or name.startswith(_PLATFORMS_PACKAGES)
    return not is_sparks or node.fields.get("functionName") == "invoke"


def _aggregates_some_rows(window: PlanNode) -> bool:
    """Return whether an aggregate's frame ends at a row, and so may part rows that tie."""
    function, frame = window.children[0], window.children[1].children[-1]
    is_whole = all(bound.kind.startswith("Unbounded") for bound in frame.children)
    counts_rows = "RowFrame" in str(frame.fields.get("frameType"))
    return function.kind == "AggregateExpression" and counts_rows and not is_whole


def _is_time_by_the_clock(cast: PlanNode) -> bool:
    text = str(cast.children[0].fields.get("value")).strip().lower()
    return text in TIMES_BY_THE_CLOCK and cast.fields["dataType"] != "string"


def unrepeatable_part(steps: Iterable[str], trace: Trace) -> str | None:
    """Name something that the rows depend on, and that may change. `steps` are the plan's."""
    used = {OWN_CODE if _USER_DEFINED.search(step) else plain_name(step) for step in steps}
    for part, names in _STEPS.items():
        if not used.isdisjoint(names.split()):
            return part
    if trace.queried_databases or any(it.dataset.format == "jdbc" for it in trace.reads):
        return "a database"
    if trace.may_hide_reads:
        return "a source that cannot be seen into"
    is_stored = all(read.dataset.format in _STORED_FORMATS for read in trace.reads)
    return None if is_stored else "a source other than files and tables"
