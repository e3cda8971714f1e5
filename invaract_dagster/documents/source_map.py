"""Where each key of a document stands in its file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

KeyPath = tuple[str | int, ...]

# A value's line and column, and those of what it holds. An alias shares its anchor's subtree.
MarkTree = tuple[int, int, "dict[str | int, MarkTree] | None"]


class Position(NamedTuple):
    """A place in a file, counted from 1."""

    line: int
    column: int


@dataclass(frozen=True, slots=True)
class SourceMap:
    file: Path | None = None
    root: MarkTree | None = field(default=None, repr=False)

    def position(self, key_path: KeyPath) -> Position | None:
        """Return the position of a key, or of the nearest that encloses it. A mapping has none."""
        if self.root is None:
            return None
        line, column, children = self.root
        for key in key_path:
            if not children or key not in children:
                break
            line, column, children = children[key]
        return Position(line, column)


def key_path_text(key_path: KeyPath) -> str:
    """Return a key path as people write it.

    >>> key_path_text(("outputs", 0, "type"))
    'outputs[0].type'
    """
    steps = (f"[{key}]" if isinstance(key, int) else f".{key}" for key in key_path)
    return "".join(steps).removeprefix(".")
