"""Handles what only a pandas frame has: an index, labels that are not text, and loose types."""

import sys
from collections.abc import Collection, Sequence
from typing import Any

SAMPLED_ROWS = 1000
"""How many rows are looked at for the type of a column whose dtype does not say it."""


def sample_of(frame: Any) -> Any:
    """Return at most `SAMPLED_ROWS` rows, spread evenly over the frame."""
    return frame.iloc[:: len(frame) // SAMPLED_ROWS + 1]


def declared_index_levels(frame: Any, declared_names: Collection[str]) -> tuple[str, ...]:
    """Return the levels of the index that the contract names, in lower case, and no column has."""
    left = set(declared_names) - {str(label).lower() for label in frame.columns}
    names = (name for name in frame.index.names if isinstance(name, str))
    return tuple(name for name in names if name.lower() in left)


def named_series(frame: Any, index_levels: Sequence[str]) -> list[tuple[str, Any]]:
    """Return these levels of the index and then each column, under the names that Arrow gives."""
    levels = [(name, frame.index.get_level_values(name).to_series()) for name in index_levels]
    return [*levels, *((str(label), series) for label, series in frame.items())]


def without_categories(series: Any) -> Any:
    """Return the values of a categorical or sparse column in their own dtype."""
    if str(series.dtype).startswith("Sparse"):
        return series.sparse.to_dense()
    if series.dtype.name != "category":
        return series
    values = series.cat.categories.array.take(series.cat.codes.to_numpy(), allow_fill=True)
    return type(series)(values)


def may_hold_other_type(series: Any) -> bool:
    """Return whether pandas puts values of another type into a column of this dtype.

    A null turns integers into doubles, a column with no value is double, and dates are timestamps.
    """
    return series.dtype.name == "float64" or (
        series.dtype.name.startswith("datetime64") and series.dt.tz is None
    )


def select(frame: Any, names: Sequence[str], index_levels: Sequence[str]) -> Any:
    """Return these columns or levels of the index, as a frame with no index of its own."""
    positions = {str(label): at for at, label in reversed(list(enumerate(frame.columns)))}
    selected = {}
    for name in names:
        if name in index_levels:
            series = frame.index.get_level_values(name).to_series()
        else:
            series = frame.iloc[:, positions[name]].copy(deep=False)
        series.index = range(len(series))
        # A categorical column of texts is compared faster as it is.
        is_text = (
            series.dtype.name == "category" and series.cat.categories.inferred_type == "string"
        )
        selected[name] = series if is_text else without_categories(series)
    return sys.modules["pandas"].DataFrame(selected, copy=False)


def has_nan_for_null(frame: Any) -> bool:
    """Return whether NaN is a null in this frame. In a column that Arrow holds, it is a value."""
    return not all(hasattr(dtype, "pyarrow_dtype") for dtype in frame.dtypes)
