"""The stored models of the package that is on the path, under the names that the files use."""

import inspect
import typing
from importlib import import_module

import pydantic

from invaract_dagster.writes.stored import Stored

# The name of a class is not stored, so it may change. These are the names that a release had.
_FORMER_NAMES = {"StoredFinding": "Finding"}

# The files list these too. They only travel through Pipes, between two sides of one release.
PIPES_MODELS = {"Ending", "JobTerms", "News", "Statement", "StatementOutcome", "_Part"}

# Fields that a release stored, and that are skipped on reading. The sensor reads from the
# instance what these remembered, which `test_stored_files` holds it to.
RETIRED_FIELDS = {("_Cursor", "reported"), ("_Cursor", "gists"), ("_Cursor", "answered")}

# Keys of a write in formats 1 and 2, which are read into `unknowns`. `Obstacle` was their type.
MIGRATED_KEYS = {
    *("hasNoQuery", "lacks", "mayHideReads", "trustedSteps"),
    *("uncheckableRows", "unchecked", "untraced", "unverifiable"),
}


def stored_models():
    """Return each `Stored` class by its name."""
    import_module("invaract_dagster.orchestration.govern")
    return {released_name(model): model for model in Stored.__subclasses__()}


def released_name(model):
    return _FORMER_NAMES.get(model.__name__, model.__name__)


def stored_fields():
    """Map each stored model, and each model inside one, to the keys that it stores."""
    found, pending = {}, list(stored_models().values())
    while pending:
        kind = pending.pop()
        pending += typing.get_args(kind)
        is_class = inspect.isclass(kind) and not typing.get_origin(kind)
        if is_class and issubclass(kind, pydantic.BaseModel) and released_name(kind) not in found:
            fields = {name: each for name, each in kind.model_fields.items() if not each.exclude}
            found[released_name(kind)] = [each.alias or name for name, each in fields.items()]
            pending += [each.annotation for each in fields.values()]
    return found
