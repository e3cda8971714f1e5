"""Tells why an asset's run stopped, from the error that Dagster raised."""

from __future__ import annotations

import re
from typing import Any

import dagster as dg

from invaract_dagster.check.assets import isolation
from invaract_dagster.check.error_text import error_text
from invaract_dagster.check.jobs import Failure
from invaract_dagster.check.spark_errors import causes_of
from invaract_dagster.orchestration.binding.model import CHECK_KEY
from invaract_dagster.text import first_few, quoted_list

_OPT_OUT = f'give the asset the metadata "{CHECK_KEY}": False'
_PROBLEMS_NAMED = 3
_VARIABLE = re.compile(r'(?:fetch the environment|stored in env) variable "(\w+)"')


def failure_of(raised: BaseException) -> Failure | None:
    """Return the failure behind an error of a run, or None if it says nothing against the asset."""
    causes = list(causes_of(raised))
    wrappers = (dg.DagsterUserCodeExecutionError, dg.RetryRequested)
    error = next((each for each in causes if not isinstance(each, wrappers)), causes[-1])
    if isinstance(error, isolation.AssetEndedError):
        return None
    if isinstance(error, isolation.AssetCheckFailedError):
        # The asset's own checks judge its rows, which here are made up.
        return None
    if isinstance(error, dg.DagsterInvalidConfigError):
        problems = first_few(list(map(_config_problem, error.errors)), _PROBLEMS_NAMED, "; ")
        return Failure(
            error,
            f"its configuration is incomplete or wrong: {problems}",
            "Give run configuration with --config FILE. Set each environment variable that "
            "it names; for a credential, any value will do.",
        )
    if isinstance(raised, dg.DagsterResourceFunctionError):
        return Failure(
            error,
            f"one of its resources did not start: {error_text(error)}",
            "Have the resource connect when it is first used, set what it needs in the "
            f"environment or with --config FILE, or {_OPT_OUT}.",
        )
    return Failure(error)


def _config_problem(problem: Any) -> str:
    """Return which entry is wrong, and how. Dagster's own message quotes the entry's value."""
    # The keys of a map are values too, and have no `field_name`.
    path = ".".join(getattr(entry, "field_name", "*") for entry in problem.stack.entries)
    place = f"'{path}'" if path else "the root"
    reason, details = problem.reason.name, problem.error_data
    if reason.startswith("MISSING_REQUIRED_FIELD") or reason.endswith("_NOT_DEFINED"):
        entries = quoted_list(getattr(details, "field_names", None) or [details.field_name])
        return f"{place} {'lacks' if reason.startswith('MISSING') else 'does not take'} {entries}"
    if reason == "FAILED_POST_PROCESSING" and (variable := _VARIABLE.search(details.message)):
        return f"{place} needs a valid value in the environment variable '{variable[1]}'"
    expected = getattr(getattr(details, "config_type_snap", None), "given_name", None)
    return f"{place} is not a valid {expected or 'value'}"
