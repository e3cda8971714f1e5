"""Contracts and observed writes in one call, for tests that need no engine."""

import pytest

from invaract_dagster.contract import parse_contract
from invaract_dagster.guard import dispatch
from invaract_dagster.guard.statement import Statement
from invaract_dagster.verify import VerificationOptions, verify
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


def submit(writes, **facts):
    """Submit the writes as one statement, as an engine does."""
    dispatch.submit(Statement(writes, **facts))


def types_of(report):
    return [violation.type.value for violation in report.violations]


def with_target(write, **facts):
    return write.model_copy(update={"target": write.target.model_copy(update=facts)})


def with_read(write, **facts):
    """The write, with these facts about the first dataset that it reads."""
    first, *rest = write.reads
    return write.model_copy(update={"reads": (first.model_copy(update=facts), *rest)})


def verify_side(side, declared, actual, write=None, **options):
    """Verify a write whose "INPUT" or "OUTPUT" has the `declared` keys and the `actual` facts."""
    write, options = write or observed(), VerificationOptions(**options)
    if side == "INPUT":
        return verify(contract([{**ORDERS, **declared}]), with_read(write, **actual), options)
    return verify(contract(**declared), with_target(write, **actual), options)


def result_of(report):
    """The types of the violations, or else "unproven" if anything is, or else "passes"."""
    return " ".join(types_of(report)) or ("unproven" if report.unproven else "passes")


def cases(names, rows):
    """Parametrize a test by a mapping from each case's name to its values."""
    return pytest.mark.parametrize(names, rows.values(), ids=list(rows))
