"""A view of a document's data that tolerates any shape.

Checks of meaning read this rather than a model, so that they still run when another part of the
document is malformed. What has the wrong shape reads as absent, and the model reports it.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from invaract_dagster.documents.problems import Problem, Severity
from invaract_dagster.documents.scalars import as_boolean, as_integer, as_text
from invaract_dagster.documents.source_map import KeyPath
from invaract_dagster.text import choose_from, is_misspelling, nearest

# No verdict depends on these keys, so a misspelling of one switches nothing off.
_UNCHECKED_KEYS = ("description", "status", "purpose")


@dataclass(slots=True)
class Node:
    value: object
    key_path: KeyPath = ()

    def __getitem__(self, key: str) -> Node:
        value = self.value.get(key) if isinstance(self.value, dict | Mapping) else None
        return Node(value, (*self.key_path, key))

    @property
    def is_given(self) -> bool:
        return self.value is not None

    @property
    def keys(self) -> list[str]:
        return list(map(str, self.value)) if isinstance(self.value, dict | Mapping) else []

    @property
    def items(self) -> list[Node]:
        if not isinstance(self.value, list | tuple):
            return []
        return [Node(item, (*self.key_path, index)) for index, item in enumerate(self.value)]

    @property
    def text(self) -> str | None:
        return None if self.value is None else as_text(self.value)

    @property
    def boolean(self) -> bool | None:
        return None if self.value is None else as_boolean(self.value)

    @property
    def integer(self) -> int | None:
        return None if self.value is None else as_integer(self.value)

    def error(self, message: str, remediation: str) -> Problem:
        return Problem(Severity.ERROR, message, remediation, key_path=self.key_path)

    def warning(self, message: str, remediation: str) -> Problem:
        return Problem(Severity.WARNING, message, remediation, key_path=self.key_path)

    def unevaluated(self, message: str, remediation: str) -> Problem:
        """Warn that what is declared here is never evaluated, which turns a lint check yellow."""
        return replace(self.warning(message, remediation), is_unevaluated=True)

    def unknown_name(self, noun: str, known: Collection[str], otherwise: str = "") -> Problem:
        """Report a name that nothing evaluates: as an error, if it is nearly a known one.

        Any other may be meant for another tool, so it is a warning with the fix `otherwise`.
        """
        name = self.text or ""
        if nearest(name, known):
            return self.error(f"the {noun} {name!r} is unknown", choose_from(name, known))
        message = f"the {noun} {name!r} is unknown, so it is never evaluated"
        return self.unevaluated(message, otherwise or choose_from(name, known))

    def unknown_key(self, key: str, known: Collection[str], otherwise: str = "") -> Problem | None:
        """Report a key that has no effect: as an error, if a setting is lost to a misspelling.

        A key that is near to no known one is reported only if it has a fix, `otherwise`.
        """
        message = f"unknown key {key!r} has no effect"
        if not (guess := nearest(key, known)):
            return self[key].warning(message, otherwise) if otherwise else None
        is_lost = is_misspelling(key, guess) and guess not in (*self.keys, *_UNCHECKED_KEYS)
        report = self[key].error if is_lost else self[key].warning
        return report(message, f"Did you mean {guess!r}?")
