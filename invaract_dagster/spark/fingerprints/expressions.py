"""Hashes an expression, given the hashes of the columns that it may use."""

from __future__ import annotations

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, cast

from invaract_dagster.spark.fingerprints import printed
from invaract_dagster.spark.fingerprints.python_code import hash_of_udf
from invaract_dagster.spark.lineage.tree import PlanNode, Walk
from invaract_dagster.writes.fingerprints import hash_of
from invaract_dagster.writes.run_values import without_run_values

_log = logging.getLogger("invaract_dagster")
_SAME_VALUE = frozenset(
    [
        "Alias",
        "AssertNotNull",
        "CheckOverflowInTableInsert",
        "KnownNotNull",
        "KnownNullable",
        "PipeExpression",
    ]
)
_REFERS_TO = {
    "OuterReference": "e",
    "OuterScopeReference": "e",
    "LateralColumnAliasReference": "ne",
}
_COMMUTATIVE = frozenset({"And", "EqualNullSafe", "EqualTo", "Or"})
_TAKES_A_SEED = frozenset({"CountMinSketchAgg", "Rand", "Randn", "RandStr", "Uniform"})
_JVM_CODE = re.compile(r"Scala(UDF|UDAF|Aggregator)|Hive\w*UD\w+|ApplyFunctionExpression")
# These follow the session's ANSI mode, unless the function is one of the `try_` family.
_ERROR_MODES = frozenset({"ansiEnabled", "evalContext", "evalMode", "failOnError"})
_NOT_LOGIC = _ERROR_MODES | frozenset(
    """class containsNull evalType exprId hideSeed hint isBarrier isStreaming jvmId metadata names
    nullable num-children numSlices output product-class qualifier randomSeed resultId seed
    timeZoneId valueContainsNull""".split()  # noqa: SIM905
)
_MISSING_FROM_JSON = ("escapeChar", "options", "patterns", "pivotColumnValues")
# The plan's JSON also uses whole numbers to point at children, so those that count are listed.
_WHOLE_NUMBERS = ("binWidthMicros", "n", "num", "numResults", "precision")
_SMALLEST_DRAWN_SEED = 10**12
_RUN_VALUES = "the query's dates and UUIDs, which may be the run's own"
_TIME_ZONE, _ANSI_MODE = "the session's time zone", "the session's ANSI mode"
# A plan's text has no types, so any cast to or from a time's text may use the zone.
_SETTINGS_IN_TEXT = {
    _TIME_ZONE: re.compile(rf"{printed.TIME_ZONE}| as (?:date|string|timestamp\w*)\)"),
    _ANSI_MODE: re.compile(r" [-+*/%] |#\d+\[|\b(?:abs|avg|cast|element_at|pmod|sum|to_\w+)\("),
}


@dataclass
class Coverage:
    """What was learnt, while hashing, of how far the hashes reach."""

    has_python: bool = False
    not_covered: dict[str, None] = field(default_factory=dict)
    _udfs: dict[bytes, str | None] = field(default_factory=dict)

    def udf(self, name: str, commands: Sequence[bytes]) -> str:
        """Hash the Python functions of this name. If one cannot be read, note that."""
        for command in set(commands) - self._udfs.keys():
            unseen: set[str] = set()
            try:
                self._udfs[command] = hash_of_udf(command, unseen.add)
                parts = (f"{part} in the function {name}" for part in sorted(unseen))
                self.not_covered |= dict.fromkeys(parts)
            except Exception:
                _log.debug("could not hash the UDF %s", name, exc_info=True)
                self._udfs[command] = None
        hashes = {self._udfs[command] for command in commands}
        if not hashes or None in hashes:
            return self.unseen_function(name)
        self.has_python = True
        return hash_of(*sorted(map(str, hashes)))

    def unseen_function(self, name: str) -> str:
        self.not_covered[f"the body of the function {name}"] = None
        return hash_of(name)

    def without_run_values(self, text: str) -> str:
        """Blank what may differ between runs, and note that, since it may be a cut-off as well."""
        blanked = without_run_values(text)
        if blanked != text:
            self.not_covered[_RUN_VALUES] = None
        return blanked


@dataclass(frozen=True)
class ExpressionHasher:
    columns: Mapping[int, str]
    outer: ExpressionHasher | None
    subquery: Callable[[PlanNode, ExpressionHasher], Walk[str]]
    coverage: Coverage
    udf_commands: Callable[[str], Sequence[bytes]]
    variables: Mapping[int, str] = field(default_factory=dict)

    def each(self, expressions: Iterable[PlanNode]) -> Walk[list[str]]:
        hashes = []
        for expression in expressions:
            if expression.kind == "AttributeReference":  # most are, and need no walk
                hashes.append(self.column(expression.id, expression.fields.get("name", "")))
            else:
                hashes.append((yield self.of(expression)))
        return hashes

    def column(self, column: int, name: str) -> str:
        if column in self.columns:
            return self.columns[column]
        return hash_of("outer", self.outer.column(column, name)) if self.outer else hash_of(name)

    def conditions(self, condition: PlanNode | None) -> Walk[frozenset[str]]:
        """Hash each of the conditions that AND joins."""
        pending, found = [condition] if condition else [], []
        while pending:
            if (each := pending.pop()).kind == "And":
                pending += each.children
            else:
                found.append(each)
        return frozenset((yield from self.each(found)))

    def of(self, node: PlanNode) -> Walk[str]:
        kind, children = node.kind, node.children
        if kind == printed.KIND:
            return (yield from self._printed(node))
        if kind == "Literal":
            return _literal(node, self.coverage)
        if kind == "NamedLambdaVariable":
            return self.variables.get(node.id, kind)
        if kind in _REFERS_TO:
            inner = yield from self.each([node[_REFERS_TO[kind]]])
            return inner[0]
        if kind in _SAME_VALUE or (kind == "Cast" and _changes_no_type(node)):
            return (yield from self.each(children[:1]))[0]
        if "plan" in node.fields:
            return (yield from self.subquery(node, self))
        if kind == "LambdaFunction":
            numbered = enumerate(children[1:], len(self.variables))
            bound = {**self.variables, **{it.id: f"variable {at}" for at, it in numbered}}
            return hash_of(kind, (yield from replace(self, variables=bound).each(children[:1])))
        if kind in _TAKES_A_SEED:
            children = [it for it in children if not _is_drawn_seed(it)]
        arguments = yield from self.each(children)
        return hash_of(kind, self.function(node), *_in_order(node, arguments))

    def function(self, node: PlanNode) -> object:
        """Return what a call does, apart from its arguments."""
        fields = node.fields
        if node.kind.startswith("Python") and "func" in fields:
            body = self.coverage.udf(fields["name"], [cast(Any, node).python_command])
            return body, parameters({"type": fields.get("dataType")})
        if _JVM_CODE.fullmatch(node.kind):
            name = fields.get("udfName") or fields.get("name") or node.kind
            return self.coverage.unseen_function(str(name))
        if node.kind == "GetStructField":
            return str(fields.get("name") or _jvm(node).extractFieldName()).lower()
        self._note_settings(node)
        missing = (it for it in _MISSING_FROM_JSON if fields.get(it, "") is None)
        asked = [_asked(node, it, self.coverage) for it in missing]
        return parameters(fields), asked, _is_try(node)

    def _note_settings(self, call: PlanNode) -> None:
        """List the session's settings that decide a call's result, since no hash has them."""
        not_covered = self.coverage.not_covered
        if call.fields.keys() & _ERROR_MODES:
            not_covered[_ANSI_MODE] = None
        may_add_zone = "timeZoneId" in call.fields and _TIME_ZONE not in not_covered
        if may_add_zone and (call.kind != "Cast" or _jvm(call).needsTimeZone()):
            not_covered[_TIME_ZONE] = None

    def _printed(self, node: PlanNode) -> Walk[str]:
        pieces: list[str] = []
        used = (it for it, found in _SETTINGS_IN_TEXT.items() if found.search(node["text"]))
        self.coverage.not_covered |= dict.fromkeys(used)
        for piece in printed.pieces(node):
            if isinstance(piece, str):
                pieces.append(printed.text_hash(self.coverage.without_run_values(piece)))
            elif piece.kind == "PythonUDF":
                pieces.append(self.coverage.udf(piece["name"], self.udf_commands(piece["name"])))
            else:
                pieces += yield from self.each([piece])
        return printed.joined(pieces)


def parameters(fields: Mapping[str, Any]) -> list[object]:
    """List the fields that are neither trees, nor ids, nor settings of the session."""
    seed = fields.get("seed", fields.get("randomSeed"))
    given = [seed] if isinstance(seed, int) and abs(seed) < _SMALLEST_DRAWN_SEED else []
    numbers = [(it, fields[it]) for it in _WHOLE_NUMBERS if isinstance(fields.get(it), int)]
    return [*given, *numbers, *_plain_values(fields)]


def _plain_values(value: Any) -> Iterator[object]:
    if isinstance(value, bool | float | str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _plain_values(item)
    elif isinstance(value, dict):
        for key, item in value.items():
            if key not in _NOT_LOGIC and key != "branches" and (found := [*_plain_values(item)]):
                yield key, found


def _in_order(node: PlanNode, arguments: list[str]) -> list[str]:
    """Sort the arguments whose order means nothing."""
    if node.kind in _COMMUTATIVE:
        return sorted(arguments)
    if node.kind == "In":
        return [arguments[0], *sorted(set(arguments[1:]))]
    if node.kind == "WindowSpecDefinition":
        keys = sum(it.kind != "SortOrder" for it in node.children[:-1])
        return [*sorted(arguments[:keys]), *arguments[keys:]]
    return arguments


def _literal(node: PlanNode, coverage: Coverage) -> str:
    value, data_type = node.fields.get("value"), node.fields.get("dataType")
    if value is not None and (data_type == "binary" or isinstance(data_type, dict)):
        value = _jvm(node).sql()  # the JSON may have an object's address
    text = None if value is None else coverage.without_run_values(str(value))
    return hash_of("Literal", text, parameters({"type": data_type}))


def _is_drawn_seed(node: PlanNode) -> bool:
    """Return whether this is a seed that Spark drew. Only its size tells it from a user's."""
    if node.kind != "Literal" or node.fields.get("dataType") != "long":
        return False
    return abs(int(node.fields.get("value") or 0)) >= _SMALLEST_DRAWN_SEED


def _changes_no_type(node: PlanNode) -> bool:
    """Return whether a cast is to the type that its value has, as those over a view are."""
    value = node.children[0]
    if value.kind in ("AttributeReference", "Literal"):
        own, wanted = (parameters({"type": it.fields.get("dataType")}) for it in (value, node))
        return own == wanted
    return bool(_jvm(node).child().dataType().sameType(_jvm(node).dataType()))


def _is_try(node: PlanNode) -> bool:
    # `try_add` and its kin are nodes of their own, so arithmetic need not be asked.
    is_arithmetic = "right" in node.fields and not node.fields.keys() & {"failOnError"}
    if is_arithmetic or not node.fields.keys() & _ERROR_MODES:
        return False
    return bool(_jvm(node).prettyName().startswith("try_"))


def _asked(node: PlanNode, name: str, coverage: Coverage) -> object:
    value = getattr(_jvm(node), name)()
    if name == "options":
        return sorted(value.mkString("\0").split("\0"))
    return value if isinstance(value, str) else coverage.without_run_values(value.mkString("\0"))


def _jvm(node: PlanNode) -> Any:
    """Return the JVM's object for a node of classic Spark. Connect's expressions are text."""
    return cast(Any, node).jvm
