"""Tells an error that comes of an unfamiliar platform from one that is our own fault."""

import re

from invaract_dagster.patching import UnsupportedLibraryError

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


def _unfamiliar_spark(cause: str) -> UnsupportedLibraryError:
    return UnsupportedLibraryError(
        f"Cannot guard writes on this platform's Spark, which differs from Apache Spark as "
        f"invaract-dagster knows it: {cause}. Run the job on a cluster with open-source Spark's "
        "classes and no limits on JVM calls, or upgrade invaract-dagster."
    )


def as_unsupported(error: Exception) -> UnsupportedLibraryError | None:
    """Return the error in plain words if it shows that the platform lacks or forbids something."""
    if isinstance(error, UnsupportedLibraryError):
        return error
    text = str(error)
    for pattern, cause in _CAUSES.items():
        if found := re.search(pattern, text, re.MULTILINE):
            return _unfamiliar_spark(cause.format(*found.groups()))
    return None
