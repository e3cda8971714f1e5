"""What becomes of a write when the guard itself fails: it is refused, with the true cause."""

import logging

from invaract_dagster.guard.platforms import as_unsupported
from invaract_dagster.verify.observed import Engine, ObservedWrite, Obstacle

_log = logging.getLogger("invaract_dagster")


def faulty_write(engine: Engine, error: Exception) -> ObservedWrite:
    return ObservedWrite(engine=engine, operation="unknown", unverifiable=_fault(error))


def unverified(write: ObservedWrite, error: Exception) -> ObservedWrite:
    return write.model_copy(update={"unverifiable": _fault(error), "lineage": None})


def _fault(error: Exception) -> Obstacle:
    if unsupported := as_unsupported(error):
        _log.debug("the platform is not one that the guard knows", exc_info=error)
        return Obstacle(
            reason=str(unsupported).removesuffix("."),
            remediation='Until then, mode="warn" lets the job run, with its writes unverified.',
        )
    # The error's own text may quote a plan, so neither the log nor the obstacle has it.
    _log.error("invaract-dagster failed while verifying a write", exc_info=error)
    return Obstacle(
        reason=f"invaract-dagster failed while verifying this write ({type(error).__name__}). "
        "The fault is ours, not your job's or your contract's",
        remediation="Please report it, with the traceback from the log. Until it is mended, "
        'mode="warn" lets the write through.',
    )
