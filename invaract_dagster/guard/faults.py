"""Turns a failure of the guard itself into an unverifiable write that names the cause."""

import logging
import re

from invaract_dagster.patching import UnsupportedLibraryError
from invaract_dagster.writes.model import Engine, ObservedWrite
from invaract_dagster.writes.unknowns import UnknownFact

# Only a name is taken from an error, since the rest of its text may quote the job's values.
# py4j starts a line with the exception that the call itself raised, and its causes do not count.
_THROWN = r"^(?:: )?"
_NAME = r"([\w.$/]+)"
_CAUSES = {
    rf"Py4JSecurityException: [^(\n]*?{_NAME}\(": "it forbids the call to {}",
    rf"{_THROWN}[\w.]*(SecurityException|InaccessibleObjectException)": (
        "it forbids a call that the guard makes ({})"
    ),
    rf"{_THROWN}py4j\.Py4JException: (?:Method|Constructor) {_NAME}\(": "it has no method {}",
    rf"{_THROWN}java\.lang\.(?:ClassNotFoundException|NoClassDefFoundError|NoSuchMethodException"
    rf"|NoSuchFieldException): (?:no such \w+: )?{_NAME}": "it has no {}",
    rf"^{_NAME} does not exist in the JVM": "it has no {}",
    rf"\A{_NAME} has no field (\w+)\Z": "{} has no field {}",
    r"^'JavaPackage' object is not callable": "it lacks a class that the guard calls",
    r"\[CONFIG_NOT_AVAILABLE": "it does not let the guard read the session's settings",
}
_log = logging.getLogger("invaract_dagster")


def unsupported_platform_error(error: Exception) -> UnsupportedLibraryError | None:
    """Return the error in plain words if it shows that the platform lacks or forbids something."""
    if isinstance(error, UnsupportedLibraryError):
        return error
    text = str(error)
    for pattern, cause in _CAUSES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            return UnsupportedLibraryError(
                "Cannot guard writes on this platform's Spark, which differs from Apache Spark as "
                f"invaract-dagster knows it: {cause.format(*found.groups())}. Run the job on a "
                "cluster with open-source Spark's classes and no limits on JVM calls, or upgrade "
                "invaract-dagster."
            )
    return None


def faulty_write(engine: Engine, error: Exception) -> ObservedWrite:
    """Return the write that stands for a statement which the guard failed to describe."""
    return ObservedWrite(engine=engine, operation="unknown", unknowns=(_fault(error),))


def mark_fault(write: ObservedWrite, error: Exception) -> ObservedWrite:
    """Return the write, marked as unverifiable because of this error."""
    return write.with_unknown(_fault(error)).model_copy(update={"lineage": None})


def _fault(error: Exception) -> UnknownFact:
    if unsupported := unsupported_platform_error(error):
        _log.debug("the platform is not one that the guard knows", exc_info=error)
        return UnknownFact(
            reason=str(unsupported).removesuffix("."),
            remediation='Until then, mode="warn" lets the job run, with its writes unverified.',
        )
    # The error's own text may quote a plan, so neither the log nor the message has it.
    _log.error("invaract-dagster failed while verifying a write", exc_info=error)
    return UnknownFact(
        reason=f"invaract-dagster failed while verifying this write ({type(error).__name__}). "
        "The fault is ours, not your job's or your contract's",
        remediation="Please report it, with the traceback from the log. Until it is fixed, "
        'mode="warn" lets the write through.',
    )
