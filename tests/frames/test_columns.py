"""The columns of a frame, in a contract's types."""

import subprocess
import sys
from datetime import date, datetime, timezone
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from invaract_dagster.contract.model import Field
from invaract_dagster.frames.columns import schema_of
from invaract_dagster.frames.libraries import library_of

TABLE = pa.table(
    {
        "id": pa.array([1], pa.int32()),
        "shop": ["a"],
        "net": pa.array([Decimal("1.50")], pa.decimal128(9, 2)),
        "day": [date(2024, 1, 1)],
        "at": [datetime(2024, 1, 1, tzinfo=timezone.utc)],
        "tags": [["x"]],
        "place": [{"lat": 1.5}],
    }
)


@pytest.mark.parametrize(
    "convert",
    [
        pa.table,
        pl.from_arrow,
        lambda table: pl.from_arrow(table).lazy(),
        duckdb.from_arrow,
        lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    ],
)
def test_every_library_gives_the_same_types(convert):
    frame = convert(TABLE)
    types = " ".join(str(column.type) for column in schema_of(frame).columns)
    assert types == "integer string decimal(9,2) date timestamp array<string> struct<lat:double>"
    assert library_of(frame)


@pytest.mark.parametrize(
    ("values", "declared", "taken", "is_assumed"),
    [
        ([1, None], "long", "long", True),
        ([1.5, None], "long", "double", False),
        ([1.0, 2.0], "double", "double", False),
        ([1, 2], "integer", "long", False),
        ([1, 2], "double", "long", False),
        ([True, None], "boolean", "boolean", False),
        (["a", np.nan], "string", "string", False),
        (["1"], "long", "string", False),
        (["a", 1], "string", "mixed", False),
        ([None, None], "date", "date", True),
        ([np.nan], "string", "string", True),
        ([], "string", "string", True),
        ([date(2024, 1, 1), None], "date", "date", False),
        ([Decimal("1.5")], "decimal(9,2)", "decimal(9,2)", True),
        ([[1], None, np.array([2])], "array<long>", "array<long>", False),
        ([["a"]], "array<long>", "array<string>", False),
        ([{"a": 1}], "struct<a:int>", "struct<a:integer>", True),
        ([{"a": 1}], "map<string,long>", "map<string,long>", True),
        ([{"b": 1}], "struct<a:int>", "dicts_of_other_keys_or_types", False),
        (pd.Categorical(["a", None]), "string", "string", False),
        (pd.Categorical([1, 2]), "long", "long", False),
        (pd.array([1, None], "Int32"), "integer", "integer", False),
        (np.array([1], "uint32"), "long", "long", False),
        (np.array([1], "uint64"), "long", "long", True),
        (pd.to_datetime(["2024-01-01"]), "date", "date", True),
        (pd.to_datetime(["2024-01-01 10:00"]), "date", "timestamp_ntz", False),
        (pd.to_datetime(["2024-01-01 10:00"]), "timestamp", "timestamp", True),
    ],
)
def test_a_pandas_column_has_the_declared_type_if_it_can(values, declared, taken, is_assumed):
    schema = schema_of(pd.DataFrame({"a": values}), [Field(name="a", type=declared)])
    assert (str(schema.columns[0].type), "a" in schema.assumed_types) == (taken, is_assumed)


def test_an_index_is_a_column_only_if_it_is_declared():
    frame = pd.DataFrame({"shop": ["a"], "n": [1], 0: [2]}).set_index(["shop", "n"])
    schema = schema_of(frame, [Field(name="shop", type="string")])
    assert ([column.name for column in schema.columns], schema.index_columns) == (
        ["shop", "0"],
        ("shop",),
    )


def test_no_frame_library_is_imported():
    code = (
        "import sys; from invaract_dagster.frames import columns, libraries;"
        "assert libraries.library_of([]) is None;"
        "print({'pandas', 'polars', 'pyarrow', 'duckdb', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
