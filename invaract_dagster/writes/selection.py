"""Describes which rows a statement replaces or removes, by the values that it names.

These are values, so a write only carries them as far as the guard, and none is ever stored.
"""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

Operator = Literal["in", "not in", "<", "<=", ">", ">=", "unknown"]


class ValueTest(NamedTuple):
    """Compares a column with literals. `unknown` is any other use of the column."""

    column: str
    operator: Operator
    values: tuple[str, ...] = ()


Selection = Sequence[Sequence[ValueTest]]
"""Alternatives: a row is selected if it passes every test of any one of them."""

LazySelection = Callable[[], Selection]
"""Works the selection out, which only the write of a partitioned asset needs."""
