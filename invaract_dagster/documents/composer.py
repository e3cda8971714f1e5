"""Builds plain values, and their positions, from YAML events.

PyYAML's own composer recurses (in C, where it can crash the process), forgets how a scalar was
typed and lets a duplicate key win, so the events are walked here, on a stack.
"""

from dataclasses import dataclass, field
from typing import Any

import yaml

from invaract_dagster.documents.problems import InvalidDocumentError, Problem, Severity
from invaract_dagster.documents.scalars import unquoted_scalar
from invaract_dagster.documents.source_map import MarkTree

MAX_DEPTH = 128
MAX_EXPANDED_VALUES = 2_000_000
_CHARACTERS_PER_VALUE = 100

_CORE = "tag:yaml.org,2002:"
_RESOLVED_TAGS = {_CORE + name for name in ("int", "float", "bool", "null")}
_SAFE_TAGS = {None, "!", *_RESOLVED_TAGS} | {
    _CORE + name
    for name in ("str", "timestamp", "binary", "map", "seq", "set", "omap", "pairs", "merge")
}


@dataclass(slots=True)
class Composed:
    """A YAML value and its position. `size` and `height` count it with its aliases expanded."""

    value: Any
    mark: MarkTree
    size: int = 1
    height: int = 0
    text: str | None = None
    is_merge_key: bool = False


@dataclass(slots=True)
class _OpenCollection:
    """A list or a mapping whose end has not been read yet."""

    node: Composed
    marks: dict[str | int, MarkTree]
    anchor: str | None
    key: Composed | None = None
    merges: list[Composed] = field(default_factory=list)


class Composer:
    """Builds one document. It collects the `problems` that it can read past, and raises others."""

    def __init__(self) -> None:
        self.problems: list[Problem] = []
        self._root: Composed | None = None
        self._stack: list[_OpenCollection] = []
        self._anchors: dict[str, Composed] = {}

    def compose(self, content: bytes) -> Composed | None:
        """Return the stream's one document. Empty ones, as after a last `---`, do not count."""
        loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)(content)
        try:
            while (event := loader.get_event()) is not None:
                if isinstance(event, yaml.ScalarEvent):
                    self._add(self._scalar(event))
                elif isinstance(event, yaml.CollectionStartEvent):
                    self._open(event)
                elif isinstance(event, yaml.CollectionEndEvent):
                    self._add(self._close())
                elif isinstance(event, yaml.AliasEvent):
                    self._add(self._alias(event))
        finally:
            loader.dispose()
        return self._root

    def _scalar(self, event: yaml.ScalarEvent) -> Composed:
        text, tag = event.value, event.tag
        if tag is not None:
            self._check_tag(tag, _mark(event))
        unquoted = tag in _RESOLVED_TAGS or (tag is None and not event.style)
        value = unquoted_scalar(text) if unquoted else text
        size = 1 + len(text) // _CHARACTERS_PER_VALUE
        is_merge_key = text == "<<" and (unquoted or tag == _CORE + "merge")
        node = Composed(value, _mark(event), size, 0, text, is_merge_key)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _open(self, event: yaml.CollectionStartEvent) -> None:
        marks: dict[str | int, MarkTree] = {}
        mark = _mark(event, marks)
        self._check_tag(event.tag, mark)
        self._check_depth(1, mark)
        value: object = {} if isinstance(event, yaml.MappingStartEvent) else []
        self._stack.append(_OpenCollection(Composed(value, mark, height=1), marks, event.anchor))

    def _close(self) -> Composed:
        closed = self._stack.pop()
        for merge in closed.merges:
            self._merge(closed, merge.value, merge.mark)
        if closed.anchor:
            self._anchors[closed.anchor] = closed.node
        return closed.node

    def _alias(self, event: yaml.AliasEvent) -> Composed:
        target = self._anchors.get(event.anchor or "")
        if target is None:
            raise self._fatal(
                _mark(event),
                f"the alias *{event.anchor} names no anchor that ends before it",
                f"Define &{event.anchor} above, or quote text that starts with '*'.",
            )
        mark = _mark(event, target.mark[2])
        self._check_depth(target.height, mark)
        return Composed(target.value, mark, target.size, target.height, target.text)

    def _add(self, node: Composed) -> None:
        if not self._stack:
            self._set_root(node)
            return
        parent = self._stack[-1]
        holder = parent.node
        if isinstance(holder.value, list):
            parent.marks[len(holder.value)] = node.mark
            holder.value.append(node.value)
        elif parent.key is None:
            parent.key = node
        else:
            self._set_entry(parent, parent.key, node)
            parent.key = None
        holder.size += node.size
        if node.height >= holder.height:
            holder.height = node.height + 1
        if holder.size > MAX_EXPANDED_VALUES:
            raise self._fatal(
                node.mark,
                f"the document expands to more than {MAX_EXPANDED_VALUES:,} keys and values",
                "Use fewer aliases of aliases, or split the document.",
            )

    def _set_root(self, node: Composed) -> None:
        if node.value is None:
            return
        if self._root is not None:
            raise self._fatal(
                node.mark,
                "a second YAML document starts here",
                "Give each document its own file, or remove the '---' above.",
            )
        self._root = node

    def _set_entry(self, parent: _OpenCollection, key: Composed, node: Composed) -> None:
        if key.is_merge_key:
            parent.merges.append(node)
        elif key.text is None:
            remediation = "Quote text that starts with '{' or '[', and fill in any {{ template }}."
            self._report(key.mark, "a key must be text, not a list or a mapping", remediation)
        elif key.text in parent.marks:
            message = f"duplicate key {key.text!r}, first given on line {parent.marks[key.text][0]}"
            remediation = "Keep one of the two. If this starts a new list item, put '- ' before it."
            self._report(key.mark, message, remediation)
        else:
            parent.node.value[key.text] = node.value
            parent.marks[key.text] = (key.mark[0], key.mark[1], node.mark[2])

    def _merge(self, target: _OpenCollection, source: object, mark: MarkTree) -> None:
        """Apply a `<<` key. A mapping's own keys win, and then those of earlier merges."""
        marks = mark[2] or {}
        if isinstance(source, list):
            for index, item in enumerate(source):
                self._merge(target, item, marks[index])
        elif isinstance(source, dict):
            for key, value in source.items():
                target.node.value.setdefault(key, value)
                target.marks.setdefault(key, marks[key])
        else:
            self._report(mark, "'<<' merges only mappings", "Write '<<: *anchor_of_a_mapping'.")

    def _check_tag(self, tag: str | None, mark: MarkTree) -> None:
        if tag not in _SAFE_TAGS:
            message = f"the YAML tag {str(tag).replace(_CORE, '!!')!r} is not allowed"
            remediation = "Write the plain value, or quote text that starts with '!'."
            self._report(mark, message, remediation)

    def _check_depth(self, height: int, mark: MarkTree) -> None:
        if len(self._stack) + height > MAX_DEPTH:
            raise self._fatal(
                mark, f"the document nests more than {MAX_DEPTH} levels deep", "Flatten it."
            )

    def _report(self, mark: MarkTree, message: str, remediation: str) -> None:
        self.problems.append(Problem(Severity.ERROR, message, remediation, None, *mark[:2]))

    def _fatal(self, mark: MarkTree, message: str, remediation: str) -> InvalidDocumentError:
        self._report(mark, message, remediation)
        return InvalidDocumentError(self.problems)


def _mark(event: yaml.Event, children: dict[str | int, MarkTree] | None = None) -> MarkTree:
    start: Any = event.start_mark
    return (start.line + 1, start.column + 1, children)
