"""What each of Catalyst's operators and functions is, for classic Spark and Spark Connect alike.

An operator that is not listed may pass any input to any output, and over Spark Connect its plan
cannot be traced. A function that is not listed depends on all its arguments, and proves nothing.
"""

import re
from functools import lru_cache
from typing import Literal

from invaract_dagster.plan.operators import JoinKind

Form = Literal[
    "aggregate", "alias", "bins", "cte_reference", "distinct", "except", "expand", "filter",
    "generate", "generated_rows", "inline_table", "intersect", "join", "jvm_code", "lateral_join",
    "limit", "local_relation", "local_rows", "moves_rows", "previous_round", "project",
    "python_code", "range", "ranked_join", "rdd", "recursion", "row_index", "same_rows", "sample",
    "sort", "transposed", "union", "unknown", "view", "window", "with_ctes",
]  # fmt: skip
"""How an operator is lowered. Operators of one form have the same fields, and print alike.

These forms read no field by name, and so suit any operator with one input that does as they say:

- `same_rows` yields its input as it is. So does `moves_rows`, whose expressions may read data.
- `sort` orders the rows, `limit` keeps some by their order, and `sample` keeps some by chance.
- `python_code` and `jvm_code` hand the rows to the job's own function.

`union` stacks any number of inputs. `generated_rows` and `local_rows` are leaves, whose rows Spark
makes up or takes from the driver. So is `inline_table`, whose values are expressions. For the
others, see `step` in `lowering.py`, and then `read` in each adapter's `operators.py`.
"""

OPERATORS: dict[str, Form] = {
    "Aggregate": "aggregate",
    "AppendColumns": "jvm_code",
    "AsOfJoin": "ranked_join",
    "AttachDistributedSequence": "row_index",
    "BinBy": "bins",
    "CoGroup": "jvm_code",
    "CollectMetrics": "moves_rows",
    "CommandResult": "local_rows",
    "CTERelationDef": "same_rows",
    "CTERelationRef": "cte_reference",
    "Deduplicate": "distinct",
    "DeduplicateWithinWatermark": "distinct",
    "Distinct": "distinct",
    "EmptyRelation": "generated_rows",
    "EventTimeWatermark": "moves_rows",
    "Except": "except",
    "Expand": "expand",
    "ExternalRDD": "rdd",
    "Filter": "filter",
    "FlatMapCoGroupsInArrow": "python_code",
    "FlatMapCoGroupsInPandas": "python_code",
    "FlatMapGroupsInArrow": "python_code",
    "FlatMapGroupsInPandas": "python_code",
    "FlatMapGroupsInPandasWithState": "python_code",
    "FlatMapGroupsInR": "jvm_code",
    "Generate": "generate",
    "GlobalLimit": "limit",
    "Intersect": "intersect",
    "Join": "join",
    "LateralJoin": "lateral_join",
    "LimitAll": "same_rows",
    "LocalLimit": "limit",
    "LocalRelation": "local_relation",
    "LogicalRDD": "rdd",
    "MapElements": "jvm_code",
    "MapGroups": "jvm_code",
    "MapInArrow": "python_code",
    "MapInPandas": "python_code",
    "MapPartitions": "jvm_code",
    "NearestByJoin": "ranked_join",
    "Offset": "limit",
    "OneRowRelation": "generated_rows",
    "PipeOperator": "same_rows",
    "Project": "project",
    "PythonMapInArrow": "python_code",
    "Range": "range",
    "RebalancePartitions": "moves_rows",
    "Repartition": "moves_rows",
    "RepartitionByExpression": "moves_rows",
    "ResolvedHint": "same_rows",
    "ResolvedInlineTable": "inline_table",
    "ReturnAnswer": "same_rows",
    "Sample": "sample",
    "ScriptTransformation": "python_code",
    "SequentialStreamingUnion": "union",
    "Sort": "sort",
    "SQLFunctionNode": "moves_rows",
    "SQLTableFunction": "moves_rows",
    "SubqueryAlias": "alias",
    "Tail": "limit",
    "Transpose": "transposed",
    "TypedFilter": "jvm_code",
    "Union": "union",
    "UnionLoop": "recursion",
    "UnionLoopRef": "previous_round",
    "UpdateEventTimeWatermarkColumn": "moves_rows",
    "View": "view",
    "Window": "window",
    "WithCTE": "with_ctes",
    "WithWindowDefinition": "same_rows",
}

JOINS: dict[str, JoinKind] = {
    "Cross": "cross",
    "FullOuter": "full",
    "Inner": "inner",
    "LeftAnti": "anti",
    "LeftOuter": "left",
    "LeftSemi": "semi",
    "RightOuter": "right",
}

WRAPPER, JOB_CODE = "wrapper", "job_code"
"""These are no functions of a plan: the first only passes its argument on, and is left out."""

_FUNCTIONS = {
    WRAPPER: """Alias CheckOverflowInTableInsert CheckOverflowInTableWrite KnownNotNull
        KnownNullable PipeExpression positive SQLScalarFunction UnaryPositive""",
    JOB_CODE: """ApplyFunctionExpression CallMethodViaReflection ExternalUserDefinedFunction
        java_method reflect ScalaAggregator try_reflect V2Aggregator""",
    "%": "Remainder",
    "*": "Multiply",
    "+": "Add",
    "-": "Subtract",
    "/": "Divide",
    "<": "LessThan",
    "<=": "LessThanOrEqual",
    "<=>": "EqualNullSafe",
    "=": "EqualTo",
    ">": "GreaterThan",
    ">=": "GreaterThanOrEqual",
    "aggregated": "AggregateExpression",
    "approx_count_distinct": "HyperLogLogPlusPlus",
    "approx_percentile": "ApproximatePercentile percentile_approx",
    "array": "CreateArray",
    "array_exists": "exists",
    "array_filter": "filter",
    "avg": "Average mean",
    "case": "CaseWhen",
    "collect_list": "array_agg",
    "current_date": "curdate",
    "current_timestamp": "CurrentBatchTimestamp Now",
    "date_format": "DateFormatClass",
    "first": "first_value",
    "forall": "ArrayForAll",
    "get": "GetArrayItem",
    "hash": "Murmur3Hash",
    "last": "last_value",
    "listagg": "string_agg",
    "lpad": "StringLPad",
    "ltrim": "StringTrimLeft",
    "map": "CreateMap",
    "map_value": "GetMapValue",
    "named_argument": "NamedArgumentExpression",
    "named_struct": "CreateNamedStruct struct",
    "negative": "UnaryMinus",
    "nvl": "ifnull",
    "over": "WindowExpression",
    "rand": "random",
    "reduce": "aggregate ArrayAggregate",
    "repeat": "StringRepeat",
    "replace": "StringReplace",
    "rpad": "StringRPad",
    "rtrim": "StringTrimRight",
    "substring": "substr",
    "to_date": "ParseToDate",
    "transform": "ArrayTransform",
    "translate": "StringTranslate",
    "trim": "StringTrim",
    "variable": "VariableReference",
    "window_frame": "SpecifiedWindowFrame",
    "window_spec": "WindowSpecDefinition",
    # These differ from their class, or from what Spark prints, only in their underscores.
    **dict.fromkeys(
        """approx_top_k assert_not_null at_least_n_non_nulls current_time datediff dayofmonth
        dayofweek dayofyear drop_field endswith initcap isnan isnotnull isnull localtimestamp nanvl
        posexplode randstr regexp_extract regexp_replace startswith typeof unbounded_following
        unbounded_preceding uniform uuid weekofyear with_field xxhash64""".split(),  # noqa: SIM905
        "",
    ),
}
"""The name of each function in a plan, and the classes and the printed names that stand for it.

Any other function takes the name of its class, in lower case and with underscores.
"""


def plain_name(spelling: str) -> str:
    """Return what a Catalyst class shares with the name that Spark prints for it."""
    return re.sub(r"[_$]", "", spelling.lower())


_BY_PLAIN_NAME = {
    plain_name(spelling): name
    for name, spellings in _FUNCTIONS.items()
    for spelling in (name, *spellings.split())
}


def form_of(operator: str) -> Form:
    return OPERATORS.get(operator, "unknown")


def is_listed_function(spelling: str) -> bool:
    return plain_name(spelling) in _BY_PLAIN_NAME


@lru_cache(maxsize=2048)
def function_name(spelling: str) -> str:
    """Return a function's name in a plan, given its class or the name that Spark prints."""
    if re.search("UD[AT]?F", spelling):
        return JOB_CODE
    own = re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", spelling).lower().rstrip("$")
    return _BY_PLAIN_NAME.get(plain_name(spelling), own)
