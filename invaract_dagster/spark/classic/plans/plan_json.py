"""Reads a Catalyst tree through `toJSON`, as nodes that can each reach their JVM object."""

from __future__ import annotations

import json
from functools import lru_cache, partial
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext
from pyspark.errors import PySparkException

from invaract_dagster.spark.classic.jvm import scala
from invaract_dagster.spark.classic.jvm.handles import Handles
from invaract_dagster.spark.classic.jvm.objects import (
    Jvm,
    class_name,
    java_class,
    scala_object,
    simple_name,
)
from invaract_dagster.spark.classic.plans.abridged import (
    TYPE_LEFT_OUT,
    abridged,
    scan_in,
    without_wide_types,
)
from invaract_dagster.spark.lineage.tree import PlanNode

_Step = int | tuple[str | int, ...]
"""The way from a node to the next: a child's position, or a field and positions within it."""

_EXPRESSIONS = "org.apache.spark.sql.catalyst.expressions"
_HOLDS_NO_TREE = frozenset({"AttributeReference", "Alias", "Literal", "Cast"})
_EXPRESSION_LISTS = {
    "Aggregate": ("groupingExpressions", "aggregateExpressions"),
    "Expand": ("output",),
    "Generate": ("generatorOutput",),
    "Project": ("projectList",),
    "Window": ("windowExpressions",),
}
# A pattern never splits a surrogate pair, as an index can.
_PIECE = "(?s).{1,7500}"
# py4j is slow to unescape backslashes, so they travel as a character that JSON never holds.
_BACKSLASH = "\x01"


class JvmNode(PlanNode):
    """A node that finds its JVM object on demand, since `toJSON` writes null for many fields."""

    __slots__ = ("_jvm", "_leaves", "parent", "step")

    def __init__(self, fields: dict[str, Any], parent: JvmNode | None, step: _Step) -> None:
        self.kind = fields["class"].rpartition(".")[2]
        self.fields = fields
        self.children = []
        self.parent = parent
        self.step = step
        self._jvm: Jvm = None
        self._leaves: tuple[JvmNode, int] | Jvm = None

    @property
    def jvm(self) -> Jvm:
        if self._jvm is None and isinstance(self._leaves, tuple):
            root, position = self._leaves
            self._jvm = root._all_leaves().apply(position)
        descent, node = [], self
        while node._jvm is None and node.parent is not None:
            descent.append(node)
            node = node.parent
        for below in reversed(descent):
            below._jvm = _follow(node._jvm, below.step)
            node = below
        return self._jvm

    @property
    def eval_mode(self) -> str:
        holder = self.jvm.evalContext() if "evalContext" in self.fields else self.jvm
        return str(holder.evalMode().toString())

    @property
    def shared_id(self) -> int:
        return int(self.jvm.id().id())

    @property
    def python_command(self) -> bytes:
        """Return the pickle of a Python function."""
        return scala.as_bytes(self.jvm.func().command())

    def _all_leaves(self) -> Jvm:
        """Return every leaf of the tree in one call, in place of a descent to each."""
        if self._leaves is None:
            self._leaves = self.jvm.collectLeaves()
        return self._leaves


def read_query(plan: Jvm) -> JvmNode:
    """Read a plan as `read_tree` does, but faster, with a summary in place of each scan."""
    return _read(plan, json_of(abridged(plan)))


def read_tree(tree: Jvm) -> JvmNode:
    return _read(tree, json_of(tree))


def _read(tree: Jvm, text: str) -> JvmNode:
    pending: list[JvmNode] = []
    root = _build(json.loads(text), None, 0, pending)
    root._jvm = tree
    wide_types: dict[int, Any] = {}
    while pending:
        node = pending.pop()
        if node.kind == "AttributeReference":
            if node.id not in wide_types:
                wide_types[node.id] = json.loads(node.jvm.dataType().json())
            node.fields["dataType"] = wide_types[node.id]
            continue
        for name, value in node.fields.items():
            if type(value) is list and value:
                node.fields[name] = _trees_in(value, node, (name,), pending)
        _fill_gaps(node)
    return root


def _build(
    preorder: list[dict[str, Any]], owner: JvmNode | None, step: _Step, pending: list[JvmNode]
) -> JvmNode:
    root = JvmNode(preorder[0], owner, step)
    unfinished, nodes, leaves = [root], [root], 0
    for fields in preorder[1:]:
        while len(unfinished[-1].children) == unfinished[-1].fields["num-children"]:
            unfinished.pop()
        parent = unfinished[-1]
        node = JvmNode(fields, parent, len(parent.children))
        parent.children.append(node)
        nodes.append(node)
        if fields["num-children"]:
            unfinished.append(node)
        else:
            node._leaves, leaves = (root, leaves), leaves + 1
    for node in nodes:
        if node.kind not in _HOLDS_NO_TREE or _lacks_its_type(node):
            pending.append(node)
    return root


def _lacks_its_type(node: JvmNode) -> bool:
    return node.kind == "AttributeReference" and node.fields["dataType"] == TYPE_LEFT_OUT


def _trees_in(
    value: list[Any], owner: JvmNode, path: tuple[str | int, ...], pending: list[JvmNode]
) -> Any:
    first = value[0]
    if type(first) is dict and "num-children" in first:
        return _build(value, owner, path, pending)
    if type(first) is not list:
        return value
    return [
        _trees_in(item, owner, (*path, index), pending) if item else item
        for index, item in enumerate(value)
    ]


def _follow(parent: Jvm, step: _Step) -> Jvm:
    if isinstance(step, int):
        return parent.children().apply(step)
    value = getattr(parent, str(step[0]))()
    if class_name(value) == "scala.Some":
        value = value.get()
    for position in step[1:]:
        value = value.apply(position)
    return value


def _fill_gaps(node: JvmNode) -> None:
    fields = node.fields
    if scan := scan_in(fields):
        node.kind, fields["output"] = "LogicalRelation", scan
    if "joinType" in fields:
        name = (fields["joinType"] or {}).get("object") or class_name(node.jvm.joinType())
        fields["joinType"] = name.rpartition(".")[2].rstrip("$")
    if node.kind == "UpdateFields":
        steps = scala.items(node.jvm.fieldOps())
        fields["steps"] = [(step.name(), simple_name(step) == "WithField") for step in steps]
        fields["names"] = [column.name for column in scala.schema_columns(node.jvm.dataType())]
    elif node.kind == "Expand" and not _is_complete(fields["projections"]):
        rows = scala.items(node.jvm.projections())
        fields["projections"] = [read_expressions(row) for row in rows]
    for name in _EXPRESSION_LISTS.get(node.kind, ()):
        if fields[name] is None:
            fields[name] = read_expressions(getattr(node.jvm, name)())


def _is_complete(rows: list[Any] | None) -> bool:
    return rows is not None and None not in rows


def read_expressions(sequence: Jvm) -> list[PlanNode]:
    """Read many expressions in one call, by giving them a temporary parent."""
    holder = java_class(f"{_EXPRESSIONS}.Coalesce", sequence)
    return read_tree(holder(sequence)).children if sequence.nonEmpty() else []


def json_of(tree: Jvm) -> str:
    """Fetch a tree's JSON in pieces, which is several times faster than all at once.

    py4j sends a reply in writes of 8 kB, on a socket that holds back each small write until the one
    before is acknowledged, and the receiver delays that. On Linux a longer reply waits 40 ms.
    """
    pieces_of_narrowed, pieces_of, next_piece = _functions(SparkContext._gateway)
    try:
        matcher = pieces_of_narrowed.apply(tree)
    except (Py4JJavaError, PySparkException):
        # A node may check its columns' types as it is copied.
        matcher = pieces_of.apply(tree)
    pieces = iter(partial(next_piece.apply, matcher), None)
    return "".join(pieces).replace(_BACKSLASH, "\\")


@lru_cache(maxsize=1)
def _functions(gateway: Jvm) -> tuple[Jvm, ...]:
    handles = Handles(gateway)
    text = "java.lang.CharSequence"
    replace = handles.method("java.lang.String", "replace", text, text)
    matcher = handles.method("java.util.regex.Pattern", "matcher", text)
    jvm_id = scala_object(f"{_EXPRESSIONS}.NamedExpression", matcher).jvmId().toString()
    # These are half of the text. No string can hold one, since its quotes would be escaped.
    shorter = [
        (f'"product-class":"{_EXPRESSIONS}.ExprId",', ""),
        (f',"jvmId":"{jvm_id}"', ""),
        (f'"class":"{_EXPRESSIONS}.', '"class":"'),
        ("\\", _BACKSLASH),
    ]
    pieces_of = handles.chain(
        handles.method("org.apache.spark.sql.catalyst.trees.TreeNode", "toJSON"),
        *(handles.with_arguments(replace, *each) for each in shorter),
        matcher.bindTo(gateway.jvm.java.util.regex.Pattern.compile(_PIECE)),
    )
    next_piece = handles.choice(
        handles.chain(handles.method("java.util.regex.Matcher", "find")),
        handles.method("java.util.regex.Matcher", "group"),
        handles.constant(None),
    )
    pieces_of_narrowed = handles.chain(without_wide_types(handles), pieces_of)
    return tuple(map(handles.function, (pieces_of_narrowed, pieces_of, next_piece)))
