"""Asks the engine what a write's query proves of the constraints, before the write is verified."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from invaract_dagster.contract import Contract
from invaract_dagster.contract.constraints import FieldConstraint, constraints_of
from invaract_dagster.contract.model import Rule
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.matching import output_of, sole_input
from invaract_dagster.writes.model import ConstraintResult, ObservedWrite

_log = logging.getLogger("invaract_dagster")
_NOT_EMPTY = Rule.model_validate({"type": "length", "min": 1})


def with_proofs(contract: Contract, write: ObservedWrite, settings: GuardSettings) -> ObservedWrite:
    """Return the write with what its query shows of the output's constraints, less that query."""
    query, write = write.query, write.with_query(None)
    if query is None or not settings.options_in_force.needs_proofs or write.operation == "delete":
        return write
    contract = contract.with_root(settings.root)
    output = output_of(contract, write)
    if not (constraints := constraints_of(output) if output else []):
        return write
    prove = partial(query.prove, input_of=partial(sole_input, contract))
    try:
        results = prove(constraints)
        if settings.options_in_force.runtime_data_quality:
            results = [
                it.unproved() if _may_be_stored_as_null(each, it, write, prove) else it
                for each, it in zip(constraints, results, strict=True)
            ]
    except Exception:
        # Each constraint is then not verifiable, which refuses no correct job.
        _log.debug("could not prove the constraints of a write", exc_info=True)
        return write
    results = [
        it.unproved() if it.verdict == "Violated" and _is_left_alone(each.path[0], write) else it
        for each, it in zip(constraints, results, strict=True)
    ]
    return write.model_copy(update={"constraint_results": tuple(results)})


def _may_be_stored_as_null(
    constraint: FieldConstraint,
    result: ConstraintResult,
    write: ObservedWrite,
    prove: Callable[[Sequence[FieldConstraint]], list[ConstraintResult]],
) -> bool:
    """Return whether a partition key that is proved not null may yet be an empty text."""
    texts = (it.name for it in write.target.columns or () if it.type.name == "string")
    keys = [it.lower() for it in texts if write.stores_empty_text_as_null(it)]
    if constraint.rule or result.verdict != "Guaranteed" or constraint.field.lower() not in keys:
        return False
    return not prove([replace(constraint, rule=_NOT_EMPTY)])[0].is_proved_by_plan_alone


def _is_left_alone(column: str, write: ObservedWrite) -> bool:
    """Return whether a MERGE or an UPDATE keeps the column as it finds it, in every row.

    A statement that picks out bad rows, perhaps to mark them, is not what made them bad.
    """
    change = write.row_change
    if change is None or any(it.action == "insert" for it in change.clauses):
        return False
    by_clauses = (name for clause in change.clauses for name in clause.assigned_columns)
    return column.lower() not in map(str.lower, [*(change.assigned_columns or ()), *by_clauses])
