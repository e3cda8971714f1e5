"""Follows writes that outlive the call that started them, such as streams."""

import sys
from collections.abc import Callable

from invaract_dagster.errors import is_interrupt, logged_and_ignored

OUTCOME_CHECKS: list[Callable[[], None]] = []
"""An engine lists a function here that ends the outcomes of its writes that have finished."""


def refresh_outcomes() -> None:
    """Ask each engine which of its running writes have ended. This waits for none of them.

    A job that is being interrupted must end at once, so its engines are not asked.
    """
    if is_interrupt(sys.exc_info()[1]):
        return
    for check in list(OUTCOME_CHECKS):
        with logged_and_ignored("could not ask the engine how its writes ended"):
            check()
