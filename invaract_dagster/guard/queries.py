"""Asks the engine what the options need to know of a write's query, before it is verified."""

import logging
from functools import partial

from invaract_dagster.contract import Contract
from invaract_dagster.contract.constraints import constraints_of
from invaract_dagster.guard.settings import GuardSettings
from invaract_dagster.writes.matching import output_of, sole_input
from invaract_dagster.writes.model import ObservedWrite

_log = logging.getLogger("invaract_dagster")


def with_query_results(
    contract: Contract, write: ObservedWrite, settings: GuardSettings
) -> ObservedWrite:
    """Return the write with what its query shows of the output's constraints, less that query."""
    query, write = write.query, write.with_query(None)
    if query is None or not settings.options_in_force.needs_proofs or write.operation == "delete":
        return write
    contract = contract.with_root(settings.root)
    output = output_of(contract, write)
    if not (constraints := constraints_of(output) if output else []):
        return write
    try:
        results = query.prove(constraints, partial(sole_input, contract))
    except Exception:
        # Each constraint is then not verifiable, which refuses no correct job.
        _log.debug("could not prove the constraints of a write", exc_info=True)
        return write
    return write.model_copy(update={"constraint_results": tuple(results)})
