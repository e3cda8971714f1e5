"""What verifying a frame costs: its schema at two sizes, and two constraints beside pandera.

The guard's arm is all that a step does before it calls the IO manager. The arms take turns.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
import pandera.pandas
import pandera.polars
import polars as pl

from benchmarks.results import Ratio, report
from benchmarks.timing import cpu_seconds, interleaved
from invaract_dagster.contract import parse_contract
from invaract_dagster.frames.writes import frame_write
from invaract_dagster.guard import Guard
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.verify import VerificationOptions

REGIONS = [f"region {number}" for number in range(5)]
FIELDS = [
    {"name": "id", "type": "long"},
    {"name": "amount", "type": "double", "constraints": [{"type": "range", "gte": 0}]},
    {"name": "region", "type": "string", "constraints": [{"type": "oneOf", "values": REGIONS}]},
]
OUTPUT = {"name": "orders", "location": "gold/orders", "schema": {"fields": FIELDS}}
CONTRACT = parse_contract({"id": "sales", "version": "1.0.0", "outputs": [OUTPUT]})
SCHEMA_REPEATS = 10


def orders(library: str, rows: int):
    ids = np.arange(rows)
    numbers = {"id": ids, "amount": (ids % 997).astype(float)}
    if library == "Polars":
        return pl.DataFrame({**numbers, "region": pl.Series(REGIONS).gather(ids % 5)})
    return pd.DataFrame({**numbers, "region": np.array(REGIONS, object)[ids % 5]}, copy=False)


def verify(frame, checks_rows: bool) -> None:
    guard = Guard([CONTRACT], GuardSettings(VerificationOptions(runtime_data_quality=checks_rows)))
    verdict = guard.verify_with_rows(frame_write(frame, CONTRACT.outputs[0], lambda: frame))
    assert verdict.passed
    assert [result.bad_rows for result in verdict.constraints] == [0, 0] * checks_rows


def schema_milliseconds(frame) -> float:
    repeat = lambda: [verify(frame, False) for _ in range(SCHEMA_REPEATS)]  # noqa: E731
    return cpu_seconds(repeat) * 1000 / SCHEMA_REPEATS


def pandera_validation(library: str, frame):
    api = pandera.polars if library == "Polars" else pandera.pandas
    # pandera would test the class of every text in a pandas column, which the guard only samples.
    text = str if library == "Polars" else object
    schema = api.DataFrameSchema(
        {
            "id": api.Column(int, nullable=True),
            "amount": api.Column(float, api.Check.ge(0), nullable=True),
            "region": api.Column(text, api.Check.isin(REGIONS), nullable=True),
        }
    )
    return partial(schema.validate, frame, inplace=library == "pandas")


def compare(library: str, rows: int, rounds: int) -> list[Ratio]:
    large, small = orders(library, rows), orders(library, rows // 1000)
    arms = {
        "large": partial(schema_milliseconds, large),
        "small": partial(schema_milliseconds, small),
        "guard": partial(cpu_seconds, partial(verify, large, True)),
        "pandera": partial(cpu_seconds, pandera_validation(library, large)),
    }
    times = interleaved(arms, rounds)
    sizes = f"{library}: the schema of {rows:,} rows, against {rows // 1000:,}"
    checks = f"{library}: two constraints, against pandera"
    return [
        Ratio(sizes, times["large"], times["small"], 1.5, "CPU ms"),
        Ratio(checks, times["guard"], times["pandera"], 1, "CPU s"),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    ratios = (compare(name, arguments.rows, arguments.rounds) for name in ("pandas", "Polars"))
    return report(*(ratio for pair in ratios for ratio in pair))


if __name__ == "__main__":
    sys.exit(main())
