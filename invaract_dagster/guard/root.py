"""The root of an environment: the folder that relative paths in contracts lie under."""

import os
import re
from pathlib import Path

from invaract_dagster.contract.locations import canonical_location, has_glob
from invaract_dagster.errors import ConfigurationError
from invaract_dagster.text import printable

RootSource = str | os.PathLike[str] | None
"""A URL or a local folder. A `dagster.EnvVar` is a string too."""

_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+:/")
_NOT_A_FOLDER = re.compile(r"^(?:ref|jdbc):|://$|/\.\.(?:/|$)")
_REMEDY = "Name one folder, such as s3://lake-prod or /mnt/lake, or leave root out."


def as_root(source: RootSource, base: Path | None = None) -> str | None:
    """Return the root in its one spelling: absolute, with no credentials or final slash.

    A relative folder starts at `base`, or else at the working directory. Symbolic links are not
    followed, because an engine reports a path as the job spelled it.
    """
    if source is None:
        return None
    root = canonical_location(_text_of(source)) or "."
    if not (_SCHEME.match(root) or root.startswith("jdbc:")):
        root = canonical_location(os.path.normpath((base or Path()).absolute() / root))
    if _NOT_A_FOLDER.search(root) or has_glob(root):
        raise ConfigurationError(printable(f"root cannot be '{root}'. {_REMEDY}"))
    return root


def common_root(first: str | None, second: str | None) -> str | None:
    """Return the root that either side sets. Two different roots are an error."""
    if first and second and first != second:
        message = (
            f"Two different roots are set, '{first}' and '{second}', and a job has only one. "
            "Give the same folder to every `root`, --root and spark.invaract.root, "
            "or set only one of them."
        )
        raise ConfigurationError(printable(message))
    return first or second


def _text_of(source: object) -> str:
    if isinstance(source, os.PathLike):
        path = str(os.fspath(source))
        if _SCHEME.match(path):
            raise ConfigurationError(
                "root is a URL in a Path, which drops one of its slashes. Pass it as a string."
            )
        return path
    if not isinstance(source, str):
        raise ConfigurationError(f"root has a value of type {type(source).__name__}. {_REMEDY}")
    # This package runs where Dagster is not installed, so an EnvVar is known by its attribute.
    variable = getattr(source, "env_var_name", None)
    text = os.environ.get(variable, "") if variable else source
    # An unset variable must not come to mean "any root", or "this folder".
    if not text.strip():
        cause = f": the environment variable {variable} has no value" if variable else ""
        raise ConfigurationError(f"root is empty{cause}. {_REMEDY}")
    return text
