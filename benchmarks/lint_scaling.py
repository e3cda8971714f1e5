"""How the lint's cost grows with the number of contracts.

Times the whole command, less its imports, on one project and on ten projects of a tenth the size.
"""

import argparse
import contextlib
import io
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.results import report
from benchmarks.timing import cpu_seconds_outside_collector, tenfold_growth
from invaract_dagster import cli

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


SCENARIOS = {
    "In a chain": plain,
    "All also read one location, and agree": hot_agreeing,
    "All also read one location, and disagree": hot_disagreeing,
    "Each spells its neighbour's table another way": spellings,
    "Each reads a pattern of its own": patterns,
    "All read one pattern, which covers every output": hot_pattern,
}


def mean_cost(size: int, projects: int, scenario: str) -> tuple[float, float]:
    """Return a lint's CPU seconds and its kilobytes of output. A new folder reuses no parse."""
    seconds = 0.0
    with contextlib.redirect_stdout(io.StringIO()) as output:
        for _ in range(projects):
            with tempfile.TemporaryDirectory() as folder:
                write_project(Path(folder), size, SCENARIOS[scenario])
                command = ["lint", folder, "--org-policy", f"{folder}/policy.yaml"]
                seconds += cpu_seconds_outside_collector(partial(cli.main, command))
    return seconds / projects, len(output.getvalue()) / 1000 / projects


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contracts", type=int, default=200, help="then ten times as many")
    size = parser.parse_args().contracts
    return report(*tenfold_growth(mean_cost, size, SCENARIOS, LIMIT, LIMIT))


if __name__ == "__main__":
    sys.exit(main())
