"""Contracts and observed writes in one call, for tests that need no engine."""

from invaract_dagster.contract import parse_contract
from invaract_dagster.writes.model import (
    Column,
    ColumnLineage,
    Engine,
    ObservedDataset,
    ObservedWrite,
    SourceColumn,
)

ORDERS = {"name": "orders", "location": "lake/orders", "type": "SOURCE"}
CAL = {"name": "cal", "location": "lake/cal", "type": "CONTROL"}


def contract(inputs=(ORDERS,), outputs=None, rules=(), **output):
    outputs = outputs or [{"name": "out", "location": "out", **output}]
    document = {"id": "job", "version": "1.0", "inputs": list(inputs), "outputs": outputs}
    return parse_contract({**document, "rules": list(rules)})


def observed(target="/data/out", reads=("/lake/orders",), **facts):
    """A write whose one column, `id`, comes from the `id` of everything that it reads."""
    columns = (Column(name="id", type="long"),)
    sources = tuple(SourceColumn(read=index, path=("id",)) for index in range(len(reads)))
    return ObservedWrite(
        **{
            "engine": Engine(name="test", run_id="run-1"),
            "target": ObservedDataset(paths=(target,), format="parquet", columns=columns),
            "reads": tuple(ObservedDataset(paths=(path,), columns=columns) for path in reads),
            "lineage": (ColumnLineage(name="id", sources=sources),),
            **facts,
        }
    )


def types_of(report):
    return [violation.type.value for violation in report.violations]
