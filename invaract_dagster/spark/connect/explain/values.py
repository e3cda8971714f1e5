"""Reads a printed operator again, for proofs, which need its literals and its functions.

Spark prints a literal with no type and no quotes, so a string can look like anything. Whatever is
not certain becomes an `Unknown`, and a literal's type is left for its use to show.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from functools import partial
from itertools import pairwise

from pyspark.sql import functions

from invaract_dagster.contract.types import TypeSyntaxError, parse_type
from invaract_dagster.spark.connect.explain.expressions import ExpressionText, Span
from invaract_dagster.spark.connect.explain.operators import operator_fields
from invaract_dagster.spark.lineage.tree import PlanNode, UntraceablePlanError
from invaract_dagster.spark.row_checks.repeatability import plain_name

_OPERATORS = {
    "+": "Add",
    "-": "Subtract",
    "*": "Multiply",
    "/": "Divide",
    "%": "Remainder",
    "<": "LessThan",
    "<=": "LessThanOrEqual",
    ">": "GreaterThan",
    ">=": "GreaterThanOrEqual",
    "=": "EqualTo",
    "<=>": "EqualNullSafe",
    "AND": "And",
    "OR": "Or",
}
_OPERATOR = re.compile(f" ({'|'.join(map(re.escape, _OPERATORS))}) ")
_LOOKS_LIKE_SYNTAX = re.compile(
    rf"[][()]|{_OPERATOR.pattern}|\b(CASE|WHEN|THEN|ELSE|NOT|IN|R?LIKE|FILTER|if|else) | END"
)
_NOT_A_STRING = re.compile(r"-?[0-9][0-9.E:\- ]*|true|false")
_SMALL_WHOLE_NUMBER = re.compile(r"-?[0-9]{1,7}")
_WHOLE_NUMBER = re.compile(r"-?[0-9]+")
_RANGE = re.compile(r"\((-?\d+), (-?\d+), step=(-?\d+)")
_CALLED = re.compile(r"([\w$]+)\(")
_NAME_OF_NO_COLUMN = re.compile(r"(?:lambda| AS) \w+#\d+L?")
# What Spark prints before a bracket, besides the functions that PySpark has.
_OTHER_BUILT_INS = """ArrayType atleastnnonnulls between cast CharType checkoverflow currentrow$
DayTimeIntervalType decimal DecimalType DropField gettimestamp knownnotnull knownnullable
lambdafunction map MapType mod precisetimestampconversion Some specifiedwindowframe static_invoke
StructField StructType time try_cast unboundedfollowing$ unboundedpreceding$ unspecifiedframe$
update_fields varchar VarcharType windowspecdefinition WithField YearMonthIntervalType
readSidePadding charTypeWriteSideCheck varcharTypeWriteSideCheck"""
BUILT_INS = frozenset(map(plain_name, [*dir(functions), *_OTHER_BUILT_INS.split()]))

# The kind of each function, and the type of each argument: text, integer, or any. A `*` repeats.
_FUNCTIONS = {
    "isnull": ("IsNull", "a"),
    "isnotnull": ("IsNotNull", "a"),
    "isnan": ("IsNaN", "a"),
    "coalesce": ("Coalesce", "a*"),
    "greatest": ("Greatest", "a*"),
    "least": ("Least", "a*"),
    "abs": ("Abs", "a"),
    "positive": ("UnaryPositive", "a"),
    "pmod": ("Pmod", "aa"),
    "nanvl": ("NaNvl", "aa"),
    "round": ("Round", "ai"),
    "bround": ("BRound", "ai"),
    "floor": ("Floor", "a"),
    "ceil": ("Ceil", "a"),
    "length": ("Length", "a"),
    "upper": ("Upper", "t"),
    "lower": ("Lower", "t"),
    "initcap": ("InitCap", "t"),
    "trim": ("StringTrim", "t"),
    "ltrim": ("StringTrimLeft", "t"),
    "rtrim": ("StringTrimRight", "t"),
    "replace": ("StringReplace", "ttt"),
    "substring": ("Substring", "aii"),
    "substr": ("Substring", "aii"),
    "left": ("Left", "ai"),
    "right": ("Right", "ti"),
    "lpad": ("StringLPad", "ait"),
    "rpad": ("StringRPad", "ait"),
    "concat": ("Concat", "a*"),
    "concat_ws": ("ConcatWs", "ta*"),
    "md5": ("Md5", "a"),
    "sha1": ("Sha1", "a"),
    "sha2": ("Sha2", "ai"),
    "contains": ("Contains", "aa"),
    "rlike": ("RLike", "aa"),
    "startswith": ("StartsWith", "aa"),
    "endswith": ("EndsWith", "aa"),
    "year": ("Year", "a"),
    "quarter": ("Quarter", "a"),
    "month": ("Month", "a"),
    "dayofmonth": ("DayOfMonth", "a"),
    "dayofweek": ("DayOfWeek", "a"),
    "array": ("CreateArray", "a*"),
    "explode": ("Explode", "a"),
    "row_number": ("RowNumber", ""),
    "ntile": ("NTile", "i"),
    "rank": ("Rank", "a*"),
    "dense_rank": ("DenseRank", "a*"),
    "percent_rank": ("PercentRank", "a*"),
    "cume_dist": ("CumeDist", ""),
    "lag": ("Lag", "aia"),
    "lead": ("Lead", "aia"),
}
_AGGREGATES = {
    "count": ("Count", "a*"),
    "sum": ("Sum", "a"),
    "min": ("Min", "a"),
    "max": ("Max", "a"),
    "avg": ("Average", "a"),
    "mean": ("Average", "a"),
    "first": ("First", "aa"),
    "last": ("Last", "aa"),
    "any_value": ("AnyValue", "aa"),
}


class Strings:
    """The string literals of a request, sorted by what their printed text can be taken for."""

    def __init__(self, printed: Collection[str], changed: Collection[str]) -> None:
        self.printed = printed
        self.misleading = [it for it in printed if _LOOKS_LIKE_SYNTAX.search(it) or it == "null"]
        self.with_commas = [it for it in printed if "," in it]
        self.changed = changed


def with_values(operator: PlanNode, strings: Strings | None, *, may_be_collated: bool) -> PlanNode:
    """Return the operator as proofs need it. `strings` is None if its literals are not known."""
    line = operator["line"]
    if operator.kind == "Range" and (found := _RANGE.match(line.arguments)):
        return PlanNode("Range", dict(zip(("start", "end", "step"), found.groups(), strict=True)))
    text = _ValueText(line.arguments, _Names(operator), strings, may_be_collated)
    fields = operator_fields(line, text)
    if operator.kind == "Generate":
        fields["outer"] = "), false, " not in line.arguments
    return PlanNode(operator.kind, fields, operator.children)


class _Names:
    """The columns that lineage found on the operator's line."""

    def __init__(self, operator: PlanNode) -> None:
        self._names: dict[int, set[str]] = {}
        for node in (it for tree in operator.expressions() for it in tree.descendants()):
            if node.kind == "AttributeReference" and "is_new" not in node.fields:
                self._names.setdefault(node.id, set()).add(node["name"])

    def names_of(self, column: int) -> list[str]:
        return sorted(self._names.get(column, ()), key=len, reverse=True)


class _ValueText(ExpressionText):
    def __init__(
        self, text: str, names: _Names, strings: Strings | None, may_be_collated: bool
    ) -> None:
        super().__init__(text, names, lambda: PlanNode("Unknown"))
        self._strings = strings
        self._fields = {"may_be_collated": True} if may_be_collated else {}
        self._has_exact_strings = False
        # `unpivot` makes a string of each column's name.
        self._is_null_certain = all(it["name"] != "null" for it, _ in self._references.values())

    def expression(self, span: Span) -> PlanNode:
        text, strings = self.text[slice(*span)], self._strings
        if strings and any(it in text for it in strings.misleading):
            return self._unknown(span)
        self._has_exact_strings = not (strings and any(it in text for it in strings.with_commas))
        try:
            node = self._value(span)
        except (RecursionError, UntraceablePlanError):
            return self._unknown(span)
        leaves = (it.kind for it in node.descendants() if not it.children or it.kind == "Unknown")
        is_certain = strings is not None or all(it == "AttributeReference" for it in leaves)
        return node if is_certain else self._unknown(span)

    def _unknown(self, span: Span) -> PlanNode:
        """Return a node with the text's columns. It lists the calls if all are Spark's own."""
        columns, pieces, (position, end) = [], [], span
        while position < end:
            reference = self._references.get(position)
            columns += [reference[0]] if reference else []
            pieces.append("\0" if reference else self.text[position])
            position = reference[1] if reference else position + 1
        rest = _NAME_OF_NO_COLUMN.sub("", "".join(pieces))
        calls = _CALLED.findall(rest)
        # An id that is no column's is that of a Python function's result, or of a subquery.
        is_built_in = BUILT_INS.issuperset(map(plain_name, calls)) and not re.search(r"#\d", rest)
        return PlanNode("Unknown", {"built_in_calls": calls} if is_built_in else {}, columns)

    def _node(self, kind: str, *spans: Span, **fields: object) -> PlanNode:
        return PlanNode(kind, {**self._fields, **fields}, list(map(self._value, spans)))

    def _outline(self, span: Span) -> str:
        """Return the text with NULs over each column, and over what brackets and CASE enclose."""
        pieces, (position, end) = [], span
        while position < end:
            after, first = self._after(position), self.text[position]
            if position in self._references:
                pieces.append("\0" * (after - position))
            elif first in "([":
                pieces.append(first + "\0" * (after - position - 2) + self.text[after - 1])
            else:
                pieces.append(first)
            position = after
        return _without_cases("".join(pieces))

    def _value(self, span: Span) -> PlanNode:
        start, end = span
        if (reference := self._references.get(start)) and reference[1] == end:
            return reference[0]
        outline, group = self._outline(span), partial(_group, start)
        if literal := self._literal(outline):
            return literal
        if found := re.fullmatch(r"(.+)(?: AS \w+#\d+L?|(?<=\0): boolean)", outline):
            return self._value(group(found, 1))
        if found := re.fullmatch(r"\((\0+)\)", outline):
            return self._operation(group(found, 1))
        if found := re.fullmatch(r"CASE(\0+)END", outline):
            return self._case(group(found, 1))
        if found := re.fullmatch(r"(\w+)\((\0*)\)(?: FILTER \((\0+)\))?", outline):
            kept = group(found, 3) if found[3] else None
            return self._named_call(found[1].lower(), group(found, 2), kept) or self._unknown(span)
        if found := re.fullmatch(r"(.+) windowspecdefinition\(\0+\)", outline):
            return self._node("WindowExpression", group(found, 1))
        return self._unbracketed(span, outline)

    def _unbracketed(self, span: Span, outline: str) -> PlanNode:
        """Read an operator that Spark prints with nothing around it, if only one reading fits."""
        group = partial(_group, span[0])
        if outline.startswith("if "):
            # An operator after the last value could apply to that, or to the whole IF.
            found = re.fullmatch(
                r"if \((\0+)\) (?!if )(.+?) else (if .+|[^ .[]+|-?[0-9.E]+)", outline
            )
            parts = [group(found, it) for it in (1, 2, 3)] if found else []
            return self._node("If", *parts) if parts else self._unknown(span)
        if found := re.fullmatch(r"NOT (.+)", outline):
            is_plain = len(re.findall(" IN | R?LIKE |if ", outline)) <= ("if " not in outline)
            return self._node("Not", group(found, 1)) if is_plain else self._unknown(span)
        if found := re.fullmatch(r"(\S+) IN \((\0+)\)", outline):
            items = self._between_separators(group(found, 2), ",")
            return self._node("In", group(found, 1), *items)
        if found := re.fullmatch(r"(\S+) LIKE ([^\0]*)", outline):
            return self._node("Like", group(found, 1), group(found, 2))
        if found := re.fullmatch(r"-(\S*\0\S*)", outline):
            return self._node("UnaryMinus", group(found, 1))
        if found := re.fullmatch(r"(\0+(?:\.\w+)*)\.(\w+)", outline):
            return self._node("GetStructField", group(found, 1), name=found[2])
        return self._unknown(span)

    def _literal(self, text: str) -> PlanNode | None:
        if text == "null":
            return PlanNode("Literal") if self._is_null_certain else None
        strings = self._strings
        is_string = strings is not None and text in strings.printed
        if not (is_string or _NOT_A_STRING.fullmatch(text)):
            return None
        is_exact = strings and is_string and self._has_exact_strings and text not in strings.changed
        return PlanNode("Literal", {"value": text, "is_exact_text": bool(is_exact)})

    def _between_separators(self, span: Span, pattern: str) -> list[Span]:
        marks = [it.span() for it in re.finditer(pattern, self._outline(span))]
        ends = pairwise([(0, 0), *marks, (span[1] - span[0], 0)])
        return [(span[0] + left[1], span[0] + right[0]) for left, right in ends]

    def _operation(self, inside: Span) -> PlanNode:
        sides = self._between_separators(inside, _OPERATOR.pattern)
        if len(sides) != 2:
            return self._unknown(inside)
        return self._node(_OPERATORS[self.text[sides[0][1] : sides[1][0]].strip()], *sides)

    def _case(self, inside: Span) -> PlanNode:
        words = "(?: WHEN | THEN | ELSE )"
        span = (inside[0], inside[1] - len(" "))
        initials = "".join(it[1] for it in re.findall(words, self._outline(span)))
        if not re.fullmatch(r"(WT)+E?", initials):
            return self._unknown(inside)
        return self._node("CaseWhen", *self._between_separators(span, words)[1:])

    def _named_call(self, name: str, inside: Span, kept: Span | None) -> PlanNode | None:
        if name in ("cast", "try_cast"):
            return self._cast(inside, "TRY" if name == "try_cast" else None)
        if name in _AGGREGATES:
            return self._aggregate(name, inside, kept)
        arguments = self.split(inside)
        if name == "between" and len(arguments) == 3:
            return self._within(*arguments)
        if name == "atleastnnonnulls":
            count, *tested = arguments
            return self._node("AtLeastNNonNulls", *tested, n=int(self.text[slice(*count)]))
        if name in ("named_struct", "struct"):
            return self._struct(arguments)
        if name.endswith("trim") and self.text.endswith(", None", *inside):
            arguments.pop()
        return self._function(*_FUNCTIONS[name], arguments) if name in _FUNCTIONS else None

    def _function(self, kind: str, signature: str, spans: Sequence[Span]) -> PlanNode | None:
        letters = signature.rstrip("*")
        if signature != letters:
            letters = letters.ljust(len(spans), letters[-1])
        if len(letters) != len(spans):
            return None
        call = self._node(kind, *spans)
        for at, (argument, letter) in enumerate(zip(call.children, letters, strict=True)):
            if argument.kind != "Literal" or letter == "a":
                continue
            # Spark prints some calls, such as `left`, as they were before it cast their arguments.
            if letter == "i" and not _WHOLE_NUMBER.fullmatch(argument.fields.get("value") or ""):
                call.children[at] = self._unknown(spans[at])
            argument.fields["dataType"] = "integer" if letter == "i" else "string"
        return call

    def _aggregate(self, name: str, inside: Span, kept: Span | None) -> PlanNode | None:
        start = inside[0]
        if self.text.startswith("distinct ", start) and start not in self._references:
            start += len("distinct ")
        if not (function := self._function(*_AGGREGATES[name], self.split((start, inside[1])))):
            return None
        tests = [self._value((kept[0] + len("WHERE "), kept[1]))] if kept else []
        return PlanNode("AggregateExpression", children=[function, *tests])

    def _cast(self, inside: Span, mode: str | None) -> PlanNode | None:
        target = self._between_separators(inside, " as ")[-1]
        spelled = self.text[slice(*target)]
        try:
            is_scalar = target != inside and parse_type(spelled).members is None
        except TypeSyntaxError:
            return None
        value = (inside[0], target[0] - len(" as "))
        return self._node("Cast", value, dataType=spelled, eval_mode=mode) if is_scalar else None

    def _within(self, value: Span, low: Span, high: Span) -> PlanNode:
        """Read a BETWEEN. It is printed without Spark's casts, so few bounds are certain."""
        tests = []
        for kind, bound in (("GreaterThanOrEqual", low), ("LessThanOrEqual", high)):
            text, tested = self.text[slice(*bound)], self._value(value)
            is_string = self._strings is None or text in self._strings.printed
            is_certain = _SMALL_WHOLE_NUMBER.fullmatch(text) and not is_string
            limit = self._value(bound) if is_certain else self._unknown(bound)
            tests.append(PlanNode(kind, dict(self._fields), [tested, limit]))
        return PlanNode("And", children=tests)

    def _struct(self, arguments: Sequence[Span]) -> PlanNode | None:
        names = [self.text[slice(*it)] for it in arguments[::2]]
        if len(arguments) % 2 or not (
            self._has_exact_strings and all(map(str.isidentifier, names))
        ):
            return None
        pairs = zip(names, arguments[1::2], strict=True)
        parts = ((PlanNode("Literal", {"value": name}), self._value(it)) for name, it in pairs)
        return PlanNode("CreateNamedStruct", children=[it for pair in parts for it in pair])


def _group(offset: int, found: re.Match[str], number: int) -> Span:
    return offset + found.start(number), offset + found.end(number)


def _without_cases(outline: str) -> str:
    """Put NULs between each outermost CASE and its END."""
    depth = start = 0
    for word in re.finditer(r"\bCASE(?= WHEN )|(?<= )END\b", outline):
        start = start if depth else word.end()
        depth += 1 if word[0] == "CASE" else -bool(depth)
        if word[0] == "END" and not depth and start < word.start():
            outline = outline[:start] + "\0" * (word.start() - start) + outline[word.start() :]
    return outline
