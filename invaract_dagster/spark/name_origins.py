"""Finds the columns of a plan that Spark named after a value, and the structs that it parses."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field

from invaract_dagster.contract.types import DataType
from invaract_dagster.plan.expressions import ColumnRef, Expression, FunctionCall, LiteralValue
from invaract_dagster.writes.model import NameOrigins

# How Spark starts the name of the array that holds one aggregate for each value of a pivot.
PIVOTED = "__pivot_"
_TRANSPOSED_KEY = "key"


@dataclass
class NameFinder:
    """Collects what a plan shows of where its names come from."""

    values: list[str] = field(default_factory=list)
    parsed_types: list[DataType] = field(default_factory=list)
    pivoted_names: list[str] = field(default_factory=list)
    """The columns that may be a pivot's."""
    pivot_values: set[str] = field(default_factory=set)

    def add_transposed(self, names: Iterable[str]) -> None:
        self.values += (name for name in names if name != _TRANSPOSED_KEY)

    def add_literal(self, name: str, text: str | None) -> None:
        """Note a literal's column if it has the literal as its name. One letter tells nothing."""
        if name == text and len(name) > 1:
            self.values.append(name)

    def add_alias(self, name: str, value: Expression, *, is_aggregate: bool) -> None:
        match value:
            case LiteralValue():
                self.add_literal(name, value.text)
            case FunctionCall("get", [ColumnRef(name=array), *_]) if array.startswith(PIVOTED):
                self.pivoted_names.append(name)
            case _ if is_aggregate:
                self.values += _named_after([name], set(_compared_literals(value)))

    def name_origins(self) -> NameOrigins:
        values = (*self.values, *_named_after(self.pivoted_names, self.pivot_values))
        return NameOrigins(values=values, parsed_types=tuple(dict.fromkeys(self.parsed_types)))


def _named_after(names: Iterable[str], values: Collection[str]) -> Iterator[str]:
    """Yield the names that a pivot on these values gives: `value`, or `value_aggregate`."""
    for name in names if values else ():
        ends = (at for at, character in enumerate(f"{name}_") if character in "_,")
        if any(name[:end] in values for end in ends):
            yield name


def _compared_literals(aggregate: Expression) -> Iterator[str]:
    """Yield the value in each `if(key <=> cast(value), ...)`, which is how a pivot picks rows."""
    for part in aggregate.descendants():
        if part.function == "if" and part.arguments[0].function == "<=>":
            compared = part.arguments[0].arguments[1].descendants()
            yield from (str(value.text) for value in compared if isinstance(value, LiteralValue))
