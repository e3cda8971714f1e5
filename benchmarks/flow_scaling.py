"""How the cost of following columns grows with the number of contracts, each of 50 columns.

Times the three guarantees that use evidence, the impact of one removed column and the Mermaid
chart, in CPU seconds, on contracts and records that are already loaded. Exits 1 if ten times the
contracts give over 12 times the output, or 15 times the time less garbage collection.
"""

import argparse
import gc
import time
from typing import NamedTuple

from invaract_dagster.cli.graph import flowchart
from invaract_dagster.contract.compatibility import compare_contracts
from invaract_dagster.lint import lint_contracts
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.policy.model import BUILT_IN_GUARANTEES
from invaract_dagster.versioning import Diff
from invaract_dagster.versioning.impact import impact_findings, impacts_of
from tests.support.flows import contract, dataset, field, record
from tests.support.lint import guarantees

SIZES = (100, 1_000)
TIME_LIMIT, OUTPUT_LIMIT = 15, 12
COLUMNS = [f"c{number:02}" for number in range(50)]
POLICY = guarantees(*BUILT_IN_GUARANTEES[2:])


class Shape(NamedTuple):
    name: str
    parents: object
    loses_tags: bool = False


SHAPES = (
    Shape("tree", lambda n: [n // 2]),
    Shape("chain", lambda n: [n - 1]),
    Shape("chain, lost at every hop", lambda n: [n - 1], loses_tags=True),
    Shape("diamonds and cycles", lambda n: [n - 1, max(n - 2, 0), n]),
)


class Cost(NamedTuple):
    working: float
    collecting: float
    characters: int


def table(number: int, *, tagged: bool, columns=COLUMNS, **keys) -> dict:
    fields = (field(name, *["pii"] * tagged) for name in columns)
    return dataset(f"t{number:04}", *fields, **keys)


def project(size: int, shape: Shape):
    """Every column is tagged at the source. Where tags are lost, the source is CONTROL too."""
    flag = dataset("flags", "ready", type="CONTROL")
    source = table(0, tagged=True, type="CONTROL" if shape.loses_tags else "SOURCE")
    contracts, records = [], []
    for number in range(1, size + 1):
        parents = list(dict.fromkeys(shape.parents(number)))
        inputs = [table(each, tagged=False) if each else source for each in parents]
        output = table(number, tagged=not shape.loses_tags)
        contracts.append(contract(f"j{number:04}", output, *inputs, flag))
        lineage = {name: " ".join(f"{n}:{name}" for n in range(len(parents))) for name in COLUMNS}
        reads = [*(each["location"] for each in inputs), "flags"]
        records.append(record(f"j{number:04}", output["location"], reads, lineage))
    edited = contract("j0001", table(1, tagged=True, columns=COLUMNS[1:]), source, flag)
    comparisons = map(compare_contracts, contracts, [edited, *contracts[1:]])
    return contracts, records, Diff(tuple(comparisons), (), (), (), (), ())


def measure(contracts, records, diff) -> Cost:
    marks = []
    gc.collect()
    gc.callbacks.append(lambda phase, info: marks.append(time.process_time()))
    start = time.process_time()
    findings = lint_contracts(contracts, POLICY, evidence=records).findings
    impact = list(impact_findings(impacts_of(diff, records), ()))
    chart = flowchart(FlowGraph(contracts, records), findings)
    seconds = time.process_time() - start
    gc.callbacks.pop()
    collecting = sum(marks[1::2]) - sum(marks[::2])
    characters = len(chart) + sum(len(each.message) for each in (*findings, *impact))
    return Cost(seconds - collecting, collecting, characters)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=2, help="runs a size; the least counts")
    repeats = parser.parse_args().repeats
    print("shape                      100 (s)  1,000 (s)  ratio  with collector  output")
    missed = False
    for shape in SHAPES:
        projects = (project(size, shape) for size in SIZES)
        small, large = (min(measure(*each) for _ in range(repeats)) for each in projects)
        ratio, output = large.working / small.working, large.characters / small.characters
        in_all = (large.working + large.collecting) / (small.working + small.collecting)
        print(
            f"{shape.name:<25} {small.working:>8.2f} {large.working:>10.2f} {ratio:>6.1f} "
            f"{in_all:>15.1f} {output:>7.1f}",
            flush=True,
        )
        missed |= ratio > TIME_LIMIT or output > OUTPUT_LIMIT
    return int(missed)


if __name__ == "__main__":
    raise SystemExit(main())
