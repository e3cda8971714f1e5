"""How the lint's cost grows with the number of contracts.

Runs the whole command in a fresh process for each size, and counts CPU time from after the
imports, so that neither start-up nor other load on the machine flatters a ratio.
Exits 1 if ten times the contracts cost more than twelve times the time or the output.
"""

import argparse
import contextlib
import gc
import io
import multiprocessing
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from invaract_dagster.cli import main as command

SIZES = (100, 1_000, 10_000)
LIMIT = 12

POLICY = """
version: "1.0"
policies:
  - {id: typed, type: require_dataset_type}
typeGuarantees:
  enabled: [data_asset_schema_consistency, data_asset_downstream_consumption]
"""
FIELDS = """
        - {name: id, type: long, required: true}
        - {name: day, type: date}
        - {name: amount, type: "decimal(12,2)"}"""


class Cost(NamedTuple):
    seconds: float
    collecting: float
    characters: int


def dataset(name: str, location: str, role: str = "DATA_ASSET", fields: str = FIELDS) -> str:
    return f"""
  - name: {name}
    location: {location}
    type: {role}
    schema:
      fields:{fields}"""


def plain(number: int) -> str:
    return ""


def hot_agreeing(number: int) -> str:
    return dataset("hot", "gold/t00000")


def hot_disagreeing(number: int) -> str:
    """Every reader differs from every other, in one of three ways."""
    if number % 3 == 0:
        return dataset("hot", "gold/t00000", "SOURCE")
    if number % 3 == 1:
        return dataset("hot", f"s3://lake{number:05}/gold/t00000")
    own = f"\n        - {{name: own{number:05}, type: long, required: true}}"
    return dataset("hot", "gold/t00000", fields=FIELDS.replace("long", "string") + own)


def spellings(number: int) -> str:
    """Every contract reads a table of its own and its neighbour's, each spelled another way."""
    other = ("MAIN.GOLD.T{:05}", '"`main`.gold.t{:05}"', "main/gold/t{:05}")[number % 3]
    return dataset("own", f"main.gold.t{number:05}") + dataset("next", other.format(number + 1))


def patterns(number: int) -> str:
    """Every contract reads a pattern of its own, all in one folder, and a batch of the next's."""
    shapes = ("exports/t{:05}_*", "exports/*_t{:05}", "exports/*_t{:05}_*")
    own, other = (shapes[each % 3].format(each) for each in (number, number + 1))
    return dataset("all", own) + dataset("one", other.replace("*", "7"))


def hot_pattern(number: int) -> str:
    """Every contract reads one pattern, which covers the outputs of them all."""
    return dataset("hot", "gold/t*", "SOURCE" if number % 2 else "DATA_ASSET")


def write_project(folder: Path, size: int, further_input) -> None:
    """A chain in which each contract reads the output of the one before."""
    (folder / "policy.yaml").write_text(POLICY)
    for number in range(size):
        inputs = dataset("previous", f"gold/t{(number - 1) % size:05}") + further_input(number)
        outputs = dataset("result", f"gold/t{number:05}")
        text = f"id: c{number:05}\nversion: 1.0.0\ninputs:{inputs}\noutputs:{outputs}\n"
        (folder / f"c{number:05}.yaml").write_text(text)


def measure(folder: Path) -> Cost:
    marks = []
    gc.collect()
    gc.callbacks.append(lambda phase, info: marks.append(time.process_time()))
    with contextlib.redirect_stdout(io.StringIO()) as output:
        start = time.process_time()
        command(["lint", str(folder), "--org-policy", str(folder / "policy.yaml")])
        seconds = time.process_time() - start
    gc.callbacks.clear()
    return Cost(seconds, sum(marks[1::2]) - sum(marks[::2]), len(output.getvalue()))


def least_cost(size: int, scenario, repeats: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        write_project(Path(folder), size, scenario)
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            return min(pool.map(measure, [Path(folder)] * repeats, chunksize=1))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--repeats", type=int, default=3, help="runs of each size; the least counts"
    )
    repeats = parser.parse_args().repeats
    print("scenario          contracts   CPU s  collector  time ratio  output ratio")
    worst = 0.0
    for scenario in (plain, hot_agreeing, hot_disagreeing, spellings, patterns, hot_pattern):
        before = None
        for size in SIZES:
            cost = least_cost(size, scenario, repeats)
            share = cost.collecting / cost.seconds
            row = f"{scenario.__name__:<17} {size:>9,} {cost.seconds:>7.2f} {share:>10.0%}"
            if before:
                ratios = cost.seconds / before.seconds, cost.characters / before.characters
                worst = max(worst, *ratios)
                row += f" {ratios[0]:>11.1f} {ratios[1]:>13.1f}"
            print(row, flush=True)
            before = cost
    return int(worst > LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
