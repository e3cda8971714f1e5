"""Runs a lazy frame once, so that the rows that are checked are the rows that are stored."""

from typing import Any
from uuid import uuid4

from invaract_dagster.frames.libraries import library_of


def is_lazy(frame: Any) -> bool:
    library = library_of(frame)
    return library == "duckdb" or (library == "polars" and hasattr(frame, "collect"))


def resolve_plan(frame: Any) -> None:
    """Raise the error of a Polars plan that cannot be resolved, such as a missing column."""
    if library_of(frame) == "polars":
        frame.collect_schema()


def with_rows_kept(frame: Any) -> Any:
    """Return a frame of the same class, which gives the same rows each time that it is read."""
    if not is_lazy(frame):
        return frame
    if library_of(frame) == "polars":
        return frame.collect().lazy()
    # An IO manager may store a relation through its connection, so the rows stay in that one.
    table = f"invaract_rows_{uuid4().hex}"
    view = f"{table}_query"
    frame.query(view, f"CREATE TEMPORARY TABLE {table} AS FROM {view}")
    return frame.query(view, f"FROM {table}")


def without_repeated_names(frame: Any) -> Any:
    """Return a DuckDB relation with the names that it is stored under: a second `id` is `id_1`."""
    is_repeated = library_of(frame) == "duckdb" and len(set(frame.columns)) < len(frame.columns)
    return frame.select("*") if is_repeated else frame
