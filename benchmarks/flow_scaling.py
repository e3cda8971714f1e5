"""How the cost of following columns grows with the number of contracts, each of 50 columns.

Times the three guarantees that use evidence, the impact of one removed column and the Mermaid
chart, on contracts and records that are already loaded. One project is compared with ten projects
of a tenth the size.
"""

import argparse
import sys
from collections.abc import Callable
from typing import NamedTuple

from benchmarks.results import report
from benchmarks.timing import cpu_seconds_outside_collector, tenfold_growth
from invaract_dagster.cli.graph import flowchart
from invaract_dagster.contract.compatibility import compare_contracts
from invaract_dagster.lint import lint_contracts
from invaract_dagster.lint.flow.graph import FlowGraph
from invaract_dagster.policy.model import BUILT_IN_GUARANTEES
from invaract_dagster.versioning import Diff
from invaract_dagster.versioning.impact import impact_findings, impacts_of
from tests.support.flows import contract, dataset, field, record
from tests.support.lint import guarantees

TIME_LIMIT, OUTPUT_LIMIT = 15, 12
COLUMNS = [f"c{number:02}" for number in range(50)]
POLICY = guarantees(*BUILT_IN_GUARANTEES[2:])


class Shape(NamedTuple):
    parents: Callable[[int], list[int]]
    loses_tags: bool = False


SHAPES = {
    "In a tree": Shape(lambda n: [n // 2]),
    "In one chain": Shape(lambda n: [n - 1]),
    "In one chain, with a lost tag and CONTROL data in every column": Shape(
        lambda n: [n - 1], loses_tags=True
    ),
    "Each reads the two before it, and itself": Shape(lambda n: [n - 1, max(n - 2, 0), n]),
}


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


def mean_cost(size: int, projects: int, shape: str) -> tuple[float, float]:
    """Return the CPU seconds that one project takes, and its kilobytes of output."""
    loaded, texts = [project(size, SHAPES[shape]) for _ in range(projects)], []

    def follow_columns():
        for contracts, records, diff in loaded:
            findings = lint_contracts(contracts, POLICY, evidence=records).findings
            impact = list(impact_findings(impacts_of(diff, records), ()))
            texts.append(flowchart(FlowGraph(contracts, records), findings))
            texts.extend(finding.message for finding in (*findings, *impact))

    seconds = cpu_seconds_outside_collector(follow_columns)
    return seconds / projects, sum(map(len, texts)) / 1000 / projects


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--contracts", type=int, default=100, help="then ten times as many")
    size = parser.parse_args().contracts
    return report(*tenfold_growth(mean_cost, size, SHAPES, TIME_LIMIT, OUTPUT_LIMIT))


if __name__ == "__main__":
    sys.exit(main())
