"""Invaract's file of pinned settings, which is refused here so that it is never ignored."""

import os

from invaract_dagster.errors import ConfigurationError

_VARIABLE = "INVARACT_PINNED_CONF"


def refuse_pinned_settings() -> None:
    """Raise if the environment pins settings. Whoever did so relies on their being in force."""
    if os.environ.get(_VARIABLE, "").strip():
        raise ConfigurationError(
            f"{_VARIABLE} is set, and invaract-dagster does not support pinned settings. "
            "Put what every job must obey in an organizational policy, under `inject`, and give "
            "that as `org_policy`, --org-policy or spark.invaract.orgPolicy. "
            f"Then unset {_VARIABLE}."
        )
