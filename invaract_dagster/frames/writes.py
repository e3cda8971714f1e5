"""Describes a frame that an IO manager is about to store as an `ObservedWrite`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from invaract_dagster.contract.constraints import FieldConstraint
from invaract_dagster.contract.model import Dataset
from invaract_dagster.contract.types import clashing_names
from invaract_dagster.frames.columns import FrameSchema, schema_of
from invaract_dagster.frames.libraries import library_of
from invaract_dagster.frames.places import declared_place
from invaract_dagster.frames.rows import FrameRows
from invaract_dagster.text import quoted_list
from invaract_dagster.writes.model import (
    ConstraintResult,
    DeclaredInput,
    Engine,
    IdentifyRead,
    NameOrigins,
    ObservedDataset,
    ObservedWrite,
)
from invaract_dagster.writes.unknowns import FROM_FRAME, NO_QUERY, UnknownFact


def engine_of(frame: Any) -> Engine:
    library = str(library_of(frame))
    return Engine(name=library, lineage="none", version=sys.modules[library].__version__)


def frame_write(frame: Any, output: Dataset, keep_rows: Callable[[], Any]) -> ObservedWrite:
    """Describe the frame as a write of the output.

    `keep_rows` is called only if rows are checked. It returns the frame that will be stored.
    """
    schema, engine = schema_of(frame, output.fields), engine_of(frame)
    names = tuple(column.name for column in schema.columns or ())
    origin = f"the {engine.name} frame that the asset returned"
    # pandas gives the labels of the columns a name where they were values, as after a pivot.
    is_pivoted = engine.name == "pandas" and any(frame.columns.names)
    write = ObservedWrite(
        engine=engine,
        target=declared_place(output).model_copy(update={"columns": schema.columns}),
        case_sensitive=bool(clashing_names(names)),
        opaque_sources=(origin,),
        name_origins=NameOrigins(values=names if is_pivoted else ()),
        unknowns=(
            NO_QUERY,
            FROM_FRAME,
            UnknownFact(about="lineage", reason=f"{engine.name} does not show how a frame is made"),
            *(UnknownFact(about="detail", reason=text) for text in _assumptions(schema, output)),
        ),
    )
    return write.with_query(_FrameQuery(FrameRows(schema, keep_rows, write.case_sensitive)))


def _assumptions(schema: FrameSchema, output: Dataset) -> Iterator[str]:
    yield f"that the IO manager stores the frame at the location of output '{output.name}'"
    types = {column.name: column.type for column in schema.columns or ()}
    for name, dtype in schema.assumed_types.items():
        yield f"that the IO manager stores '{name}' as {types[name]}: the frame has it as {dtype}"
    if schema.index_columns:
        yield f"that the IO manager stores the index, which has {quoted_list(schema.index_columns)}"


@dataclass(frozen=True)
class _FrameQuery:
    """The `WrittenQuery` of a frame, which has rows and no plan."""

    rows: FrameRows

    def fingerprints(self, identify: IdentifyRead) -> None:
        return None

    def is_empty_given(self, is_empty: Callable[[ObservedDataset], bool]) -> bool:
        return False

    def prove(
        self, constraints: Sequence[FieldConstraint], input_of: DeclaredInput
    ) -> list[ConstraintResult]:
        return [ConstraintResult(field=each.field, constraint=each.text) for each in constraints]
