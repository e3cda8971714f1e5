"""Finds the fields that a contract declares for a column of the flow graph."""

from __future__ import annotations

from invaract_dagster.contract import Field
from invaract_dagster.contract.model import walk_fields
from invaract_dagster.documents import KeyPath
from invaract_dagster.lint.declarations import Declaration
from invaract_dagster.lint.flow.places import ColumnPath, Place


class DeclaredFields:
    def __init__(self, declaration: Declaration, place: Place) -> None:
        self._place = place
        self._found = {
            place.key(path): (field, keys)
            for path, field, keys in walk_fields(declaration.dataset.fields)
        }

    def around(self, path: ColumnPath) -> list[Field]:
        """Return the declared fields from the column down to this member, as far as they go."""
        return [field for field, _ in self._along(path)]

    def key_path(self, path: ColumnPath) -> KeyPath:
        return next((keys for _, keys in reversed(self._along(path))), ("schema",))

    def _along(self, path: ColumnPath) -> list[tuple[Field, KeyPath]]:
        key = self._place.key(path)
        prefixes = (key[:length] for length in range(1, len(key) + 1))
        return [self._found[prefix] for prefix in prefixes if prefix in self._found]
